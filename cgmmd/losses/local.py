r"""The conditional MMD of a mixture, in the units of its own spread at each condition.

A kernel may depend on the condition and still tell any two conditional laws apart. One that is
whitened by the generator's covariance weighs a thin direction as much as a long one. No gradient
flows through those units, so the true law remains the fixed point of training.
"""

from typing import Literal

import torch
from torch import Tensor

from cgmmd.losses.kernels import Kernel
from cgmmd.networks.components import Components, mixed, unmixed
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.randomness import normal, uniform

__all__ = ["Units", "mixture_loss"]

Units = Literal["local", "residual", "standard"]

MOST_MARGINALS = 16  # of more targets, each step takes so many at random
LEAST_UNIT = 0.02  # in residuals: finer units would weigh an atom by how exactly it is placed
RESIDUAL_ZOOM = 4.0  # a fitted law can be this much narrower than the least-squares residuals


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
    noise = normal(draws, p + 1, generator.components, rows, device=x.device)
    errors = (
        components.draws(torch.cat((noise, -noise)), generator.walls) - y.T.contiguous()[:, None]
    )
    weight = log_weight.exp()

    joint, single = _in_units(errors, generator, components, weight, units)
    loss = _score(kernel, joint.unflatten(0, (2, draws)).movedim(2, -1), weight)

    if marginals:
        if p > MOST_MARGINALS:
            chosen = uniform(p, device=y.device).topk(MOST_MARGINALS).indices
            single = single.index_select(1, chosen)

        each = single.unflatten(0, (2, draws)).transpose(1, 2).flatten(0, 1)[..., None]
        loss = loss + marginals * _score(kernel, each, weight)
    if l1:
        loss = loss + l1 * (errors.abs().mean(dim=(0, 1)) * weight).sum() / rows

    return loss


def _in_units(
    errors: Tensor,
    generator: MixtureGenerator,
    components: Components,
    weight: Tensor,
    units: Units,
) -> tuple[Tensor, Tensor]:
    r"""Returns errors :math:`(M, p, K, B)` whitened to a mean square norm of 1, and just scaled."""

    if units == "standard":
        return errors, errors

    with torch.no_grad():
        if units == "local":
            squares = components.width.square() + components.axis.square()
            scale, slopes = components.scale.detach(), components.slopes.detach()
            floor = LEAST_UNIT * generator.start_scale / scale
            variance = (squares * weight).sum(dim=1, keepdim=True).addcmul_(floor, floor)
        else:
            scale, slopes = generator.start_scale / RESIDUAL_ZOOM, generator.start_slopes
            variance = torch.ones_like(scale)

        deviation = scale * mixed(slopes.square(), variance).sqrt()

        if generator.walls is not None:  # no law between walls is much wider than the uniform one
            room = generator.walls.diff(dim=0).view(-1, 1, 1)
            shrink = (1 + 12 * (deviation / room).square()).rsqrt()
            scale, deviation = scale * shrink, deviation * shrink

    return unmixed(slopes, errors / scale) * (len(scale) * variance).rsqrt(), errors / deviation


def _score(kernel: Kernel, errors: Tensor, weight: Tensor) -> Tensor:
    r"""Averages over groups of errors :math:`(G, draws, K, B, p)`, with weights :math:`(K, B)`."""

    first, second = errors.tensor_split(2, dim=1)
    among = kernel(first[:, :, None, :, None], second[:, None, :, None]).sum(dim=(0, 1, 2))
    against = kernel(errors, errors.new_zeros(())).sum(dim=(0, 1))

    ratio = 2 * first.shape[1] * second.shape[1] / errors.shape[1]
    total = ((among * weight).sum(dim=1).sub(against, alpha=ratio) * weight).sum()

    return total / (len(errors) * first.shape[1] * second.shape[1] * weight.shape[1])
