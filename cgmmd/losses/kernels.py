r"""Kernels on targets.

A kernel takes two tensors with broadcastable shapes :math:`(*, p)`, and returns :math:`(*)`.
Below, :math:`r = \|a - b\|` and :math:`h` is the bandwidth.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from cgmmd.randomness import normal

__all__ = [
    "FourierFeatures",
    "Kernel",
    "KernelName",
    "distance",
    "gaussian",
    "laplace",
    "logarithmic",
    "make_kernel",
    "median_distance",
    "patchwise",
    "rational_quadratic",
    "weighted_sum",
]

Kernel = Callable[[Tensor, Tensor], Tensor]
KernelName = Literal[
    "gaussian", "laplace", "rational_quadratic", "distance", "log", "fourier", "patches"
]

MEDIAN_ROWS = 1000
WHOLE_WEIGHT, EDGE_WEIGHT, LOG_WEIGHT, SMOOTHING = 6.0, 4.0, 0.3, 1e-5


def gaussian(a: Tensor, b: Tensor, bandwidth: float = 1.0) -> Tensor:
    r"""Returns :math:`\exp(-r^2 / 2h^2)`."""

    return torch.exp(_squared_distance(a, b) * (-0.5 / bandwidth**2))


def laplace(a: Tensor, b: Tensor, bandwidth: float = 1.0) -> Tensor:
    r"""Returns :math:`\exp(-r / 2h)`."""

    return torch.exp(distance(a, b, 2 * bandwidth))


def rational_quadratic(a: Tensor, b: Tensor, bandwidth: float = 1.0) -> Tensor:
    r"""Returns :math:`(1 + r^2 / 2h^2)^{-1}`."""

    return torch.reciprocal(1 + _squared_distance(a, b) * (0.5 / bandwidth**2))


def distance(a: Tensor, b: Tensor, bandwidth: float = 1.0) -> Tensor:
    r"""Returns :math:`-r / h`, whose MMD is the energy distance."""

    return torch.linalg.vector_norm(a - b, dim=-1) / -bandwidth


def logarithmic(a: Tensor, b: Tensor, bandwidth: float = 1.0) -> Tensor:
    r"""Returns :math:`-\frac{1}{2} \log(r^2 + h^2)`, which sees every scale above :math:`h`.

    Up to a constant it is an integral of Gaussian kernels over bandwidths. Like the distance
    kernel, it is unbounded and only conditionally positive definite.
    """

    return _Logarithmic.apply(a, b, bandwidth**2)


def patchwise(a: Tensor, b: Tensor, shape: Sequence[int], bandwidth: float = 1.0) -> Tensor:
    r"""Returns :math:`-(6 r + \overline{r_4} + \overline{r_{16}} + 4 \overline{e_4}
    + 0.3 \, \overline{\log(r_4^2 + h^2)})` for flat images of shape :math:`(C, H, W)`.

    Here :math:`r` is the root mean square of :math:`a - b`, :math:`r_s` is that within one
    patch of side :math:`s`, and a bar is the mean over patches. :math:`e_4` is :math:`r_4` after
    each pixel has lost the mean of the 3 × 3 around it. The first term tells any two laws apart,
    but among so many pixels it hardly sees speckle or blur, which the others do.
    """

    def pooled(squares: Tensor, side: int) -> Tensor:
        return F.avg_pool2d(squares, [min(side, n) for n in squares.shape[2:]], ceil_mode=True)

    def mean_root(squares: Tensor) -> Tensor:
        return (squares + SMOOTHING).sqrt().mean(dim=(1, 2, 3))

    flat = a - b
    difference = flat.reshape(-1, *shape)
    edges = difference - F.avg_pool2d(F.pad(difference, (1, 1, 1, 1)), 3, stride=1)
    fine, edges = (pooled(t.square().mean(dim=1, keepdim=True), 4) for t in (difference, edges))

    whole = mean_root(fine.mean(dim=(2, 3), keepdim=True))
    total = WHOLE_WEIGHT * whole + mean_root(fine) + mean_root(pooled(fine, 4))
    logarithms = (fine + bandwidth**2).log().mean(dim=(1, 2, 3))

    return -(total + EDGE_WEIGHT * mean_root(edges) + LOG_WEIGHT * logarithms).view(flat.shape[:-1])


class FourierFeatures:
    r"""Approximates the Gaussian kernel by :math:`\frac{1}{F} \sum_f \cos(\omega_f^T (a - b))`.

    References:
        | Random Features for Large-Scale Kernel Machines (Rahimi and Recht, 2007)

    Arguments:
        frequencies: The frequencies :math:`\omega_f \sim N(0, I / h^2)`, with shape :math:`(p, F)`.
    """

    def __init__(self, frequencies: Tensor) -> None:
        self.frequencies = frequencies

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cos((a - b) @ self.frequencies).mean(dim=-1)


def weighted_sum(kernels: Sequence[Kernel], weights: Sequence[float]) -> Kernel:
    r"""Returns the kernel :math:`\sum_m w_m K_m`."""

    return kernels[0] if list(weights) == [1] else partial(_weighted_sum, kernels, weights)


def make_kernel(
    name: KernelName,
    bandwidth: float | Literal["sqrt_p", "median"],
    y: Tensor,
    features: int,
    shape: Sequence[int] = (),
) -> Kernel:
    r"""Returns a kernel by name, for targets with shape :math:`(N, p)`.

    Arguments:
        name: The kernel's name.
        bandwidth: A number, `"sqrt_p"` for :math:`\sqrt{p}`, or `"median"`.
        y: The targets.
        features: The number of random features of the kernel `"fourier"`.
        shape: The shape of one target, which the kernel `"patches"` needs.
    """

    if isinstance(bandwidth, str):
        bandwidth = median_distance(y) if bandwidth == "median" else y.shape[1] ** 0.5

    if name == "fourier":
        return FourierFeatures(normal(y.shape[1], features, device=y.device).to(y) / bandwidth)
    if name == "patches":
        if len(shape) != 3:
            raise ValueError("kernel='patches' needs y to be images, with the shape (N, C, H, W).")
        return partial(patchwise, shape=shape, bandwidth=bandwidth)

    return partial(_RADIAL[name], bandwidth=bandwidth)


def median_distance(y: Tensor) -> float:
    r"""Returns the median distance between distinct rows of :math:`(N, p)`, or 1 without any."""

    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    distances = torch.pdist(y.detach()[order[:MEDIAN_ROWS]].double())
    distances = distances[distances > 0]

    return float(distances.median()) if len(distances) else 1.0


class _Logarithmic(torch.autograd.Function):
    r"""The kernel's gradient is written out, which halves the passes over all pairs."""

    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, floor: float) -> Tensor:
        difference = a - b
        squares = difference * difference
        squares = (squares if squares.shape[-1] == 1 else squares.sum(-1, keepdim=True)).add_(floor)

        context.save_for_backward(difference.div_(squares))
        context.shapes = a.shape, b.shape

        return squares[..., 0].log().mul_(-0.5)

    @staticmethod
    @once_differentiable
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor | None, None]:
        gradient, (a, b) = context.saved_tensors[0] * outer[..., None], context.shapes
        of_b = gradient.sum_to_size(b) if context.needs_input_grad[1] else None

        return -gradient.sum_to_size(a), of_b, None


def _weighted_sum(
    kernels: Sequence[Kernel], weights: Sequence[float], a: Tensor, b: Tensor
) -> Tensor:
    first, *rest = (w * k(a, b) for k, w in zip(kernels, weights, strict=True))

    return sum(rest, first)


def _squared_distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(dim=-1)


_RADIAL = {
    "gaussian": gaussian,
    "laplace": laplace,
    "rational_quadratic": rational_quadratic,
    "distance": distance,
    "log": logarithmic,
}
