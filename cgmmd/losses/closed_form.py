r"""The MMD of a mixture of Gaussians on the line, under the kernel :math:`-\log |a - b|`.

Each of its terms is :math:`E \log |N(m, v)| = \frac{1}{2} \log v + G(m / \sqrt{v})`, where
:math:`G(0) = -(\gamma + \log 2) / 2` and :math:`G'(s) = \sqrt{2} \, \mathrm{Dawson}(s / \sqrt{2})`.
What :math:`G(s)` has over :math:`\frac{1}{2} \log(s^2 + 4)` is smooth in
:math:`t = s^2 / (s^2 + 4)`, and is taken from a polynomial.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor
from torch.autograd.function import once_differentiable

__all__ = ["log_kernel_loss"]

DEGREE = 7
LEAST_LOG_WEIGHT = -20.0  # products of smaller weights would be subnormal numbers, which are slow


def log_kernel_loss(log_weight: Tensor, error: Tensor, scale: Tensor) -> Tensor:
    r"""Returns :math:`2 E \log |Z - y| - E \log |Z - Z'|`, for
    :math:`Z, Z' \sim \sum_k w_k N(\mu_k, \sigma_k^2)`.

    Its mean over :math:`y` is MMD² plus a constant. The kernel has no bandwidth: a change of units
    only adds another constant.

    Arguments:
        log_weight: :math:`\log w`, with shape :math:`(K, N)`.
        error: :math:`\mu - y`, likewise.
        scale: :math:`\sigma`, likewise.

    Returns:
        The losses, with shape :math:`(N,)`.
    """

    return _Loss.apply(log_weight, error, scale)


class _Loss(torch.autograd.Function):
    r"""Has one row for each pair of components, and for each component against the target."""

    @staticmethod
    def forward(ctx: Any, log_weight: Tensor, error: Tensor, scale: Tensor) -> Tensor:
        differences, sums, counts = _pairs(len(error), error.dtype, error.device)
        values, _ = _polynomials(error.dtype, error.device)

        m, v = differences @ error, sums @ (scale * scale)
        weight = (sums @ log_weight.clamp(min=LEAST_LOG_WEIGHT)).exp_().mul_(counts)
        square = m * m
        total = square.add(v, alpha=4)
        t = square.div_(total)
        terms = _horner(values, t).add_(total.log(), alpha=0.5).mul_(weight)

        ctx.save_for_backward(scale, m, weight, total, t, terms)

        return terms.sum(dim=0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scale, m, weight, total, t, terms = ctx.saved_tensors
        differences, sums, _ = _pairs(len(scale), m.dtype, m.device)
        _, slopes = _polynomials(m.dtype, m.device)

        # With the slope P' of the polynomial, a term's derivative in v is (2 - 4 t P') / total.
        slope, weight = _horner(slopes, t), weight / total
        in_v = slope * t
        in_m = slope.sub_(in_v).add_(0.5).mul_(weight).mul_(m)
        in_v = torch.addcmul(weight, weight, in_v, value=-2)

        return (
            (sums.T @ terms).mul_(outer),
            (differences.T @ in_m).mul_(2 * outer),
            (sums.T @ in_v).mul_(scale).mul_(4 * outer),
        )


def _horner(coefficients: tuple[Tensor, ...], t: Tensor) -> Tensor:
    result = torch.addcmul(coefficients[-2], t, coefficients[-1])

    for coefficient in coefficients[-3::-1]:
        torch.addcmul(coefficient, result, t, out=result)

    return result


@cache
@torch.inference_mode(False)
def _pairs(components: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    r"""Returns the matrices of each term's difference and sum, and its factor in the loss."""

    single = torch.eye(components, dtype=dtype)
    first, second = single[torch.triu_indices(components, components)]
    counts = torch.cat(((first * second).sum(dim=1) - 2, 2 * single.diagonal()))[:, None]
    parts = torch.cat((first - second, single)), torch.cat((first + second, single)), counts

    return tuple(part.to(device) for part in parts)


@cache
@torch.inference_mode(False)
def _polynomials(dtype: torch.dtype, device: torch.device) -> list[tuple[Tensor, ...]]:
    r"""Returns the coefficients of the polynomial and of its slope, from the constant upwards."""

    def excess(t: np.ndarray) -> np.ndarray:
        # N(s, 1) squared is a Poisson mixture of chi-squares, whose mean logarithms are known.
        rate, j = torch.tensor(2 * t / (1 - t)), torch.arange(2000.0).double()[:, None]
        poisson = (j * rate.log() - rate - (j + 1).lgamma()).exp()

        return ((poisson * (j + 0.5).digamma()).sum(dim=0) - (rate + 2).log()).numpy() / 2

    fit = Chebyshev.interpolate(excess, DEGREE, (0, 1)).convert(kind=Polynomial)

    return [tuple(torch.tensor(p.coef, dtype=dtype, device=device)) for p in (fit, fit.deriv())]
