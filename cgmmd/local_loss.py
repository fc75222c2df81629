r"""The conditional MMD of a mixture, in the units of its own spread at each condition.

A kernel may depend on the condition and still tell any two conditional laws apart. One that is
whitened by the generator's covariance weighs a thin direction as much as a long one. No gradient
flows through those units, so the true law remains the fixed point of training.
"""

from functools import partial
from typing import Literal

import torch
from torch import Tensor

from cgmmd.kernels import Kernel
from cgmmd.mixture import Components, MixtureGenerator

__all__ = ["Units", "mixture_loss"]

Units = Literal["local", "residual", "standard"]

RESIDUAL_ZOOM = 10.0  # a fitted law can be this much narrower than the least-squares residuals


def mixture_loss(
    generator: MixtureGenerator,
    x: Tensor,
    y: Tensor,
    kernel: Kernel,
    draws: int,
    units: Units = "local",
    marginals: float = 0.0,
    l1: float = 0.0,
) -> Tensor:
    r"""Estimates :math:`\sum_{k, l} \pi_k \pi_l E K(Z_k, Z'_l) - 2 \sum_k \pi_k E K(Z_k, Y)`.

    Drawing from every component makes the gradient of the weights exact. Each noise is also used
    with the other sign, which cancels most of the noise in the gradients of the widths.

    Arguments:
        generator: The mixture.
        x: The conditions, with shape :math:`(B, d)`.
        y: The targets, with shape :math:`(B, p)`.
        kernel: A kernel of differences.
        draws: The independent draws from each component, at least two.
        units: Whether differences are whitened by the components' mean covariance, by that of the
            least-squares residuals, which lets losses of two generators be compared, or not at all.
        marginals: The weight of the mean loss of single targets. Among many targets, the joint
            loss hardly sees a gap in one of them.
        l1: The weight of the mean absolute difference between a draw and its target.
    """

    (rows, p), (log_weight, components) = y.shape, generator.mixture(x)
    noise = torch.randn(draws, rows, p + 1, generator.components, device=x.device)
    z = components.draws(torch.cat((noise, -noise)), generator.walls)

    errors, weight = (z - y[..., None]).permute(1, 2, 0, 3).flatten(2), log_weight.exp()
    score = partial(_score, weight=weight.T.contiguous(), draws=draws)
    joint, single = _in_units(errors, generator, components, weight.detach(), units)
    loss = score(kernel, joint)

    if marginals and p > 1:
        loss = loss + marginals * score(partial(_on_each_target, kernel), single)
    if l1:
        loss = (
            loss
            + l1 * (errors.abs().view(rows, -1, weight.shape[1]).mean(1) * weight).sum(1).mean()
        )

    return loss


def _in_units(
    errors: Tensor,
    generator: MixtureGenerator,
    components: Components,
    weight: Tensor,
    units: Units,
) -> tuple[Tensor, Tensor]:
    r"""Returns errors :math:`(B, p, M)` whitened to a mean square norm of 1, and only rescaled."""

    if units == "standard":
        return errors, errors

    with torch.no_grad():
        if units == "local":
            squares = components.width.square() + components.axis.square()
            scale, variance = components.scale, squares @ weight[..., None]
            frame = components._replace(slopes=components.slopes.detach())
        else:
            scale, variance = (
                generator.start_scale / RESIDUAL_ZOOM,
                torch.ones_like(errors[0, :, :1]),
            )
            frame = components._replace(slopes=generator.start_slopes)

        deviation = scale * (frame.slopes.square() @ variance).sqrt()

        if generator.walls is not None:  # no law between walls is much wider than the uniform one
            shrink = (1 + 12 * (deviation / generator.walls.diff(dim=0).T).square()).rsqrt()
            scale, deviation = scale * shrink, deviation * shrink

        norm = (errors.shape[1] * variance).rsqrt()

    return frame.unmixed(errors / scale.detach()) * norm, errors / deviation


def _score(kernel: Kernel, errors: Tensor, weight: Tensor, draws: int) -> Tensor:
    r"""Takes errors :math:`(B, p, 2 \cdot draws \cdot K)` and weights :math:`(K, B)`."""

    # With rows last in memory, sums over the few targets are vectorised.
    z = errors.permute(1, 2, 0).contiguous().unflatten(1, (2, draws, -1)).movedim(0, -1)
    first, second = z.tensor_split(2, dim=1)

    among = kernel(first[:, :, :, None, None], second[:, None, None]).mean(dim=(0, 1, 3))
    against = kernel(z, z.new_zeros(())).mean(dim=(0, 1))

    return (((among * weight).sum(dim=1) - 2 * against) * weight).sum(dim=0).mean()


def _on_each_target(kernel: Kernel, a: Tensor, b: Tensor) -> Tensor:
    return kernel(a[..., None], b[..., None]).mean(dim=-1)
