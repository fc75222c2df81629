r"""The standard normal law, cut off at walls."""

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

__all__ = ["inside", "truncate"]

FAR = 20.0  # stands for an infinite wall, which would spoil gradients
MARGIN = 3.0  # how many deviations a centre may lie beyond a wall


def inside(center: Tensor, scale: Tensor, low: Tensor, high: Tensor) -> Tensor:
    r"""Moves a centre to within three deviations of the walls, so that mass stays between them."""

    low, high = low.clamp(min=-1e9), high.clamp(max=1e9)

    return center.clamp(low - MARGIN * scale, high + MARGIN * scale)


def standard_walls(center: Tensor, scale: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    r"""Returns the walls in deviations from the centre."""

    low, high = low.clamp(min=-1e9), high.clamp(max=1e9)

    return ((low - center) / scale).clamp(min=-FAR), ((high - center) / scale).clamp(max=FAR)


def truncate(u: Tensor, a: Tensor, b: Tensor) -> Tensor:
    r"""Returns :math:`\Phi^{-1}(\Phi(a) + (\Phi(b) - \Phi(a)) \Phi(u))`.

    This increasing map takes a standard normal to one that is cut off at :math:`a` and :math:`b`.
    """

    # Work in the nearer tail, where probabilities keep their precision.
    upper = u > 0
    sign = 1 - 2 * upper.to(u.dtype)
    outer = torch.where(upper, ndtr(-b), ndtr(a))
    mass = ndtr(b) - ndtr(a)
    core = (sign * u).clamp(min=-5)

    return sign * (ndtri((outer + mass * ndtr(core)).clamp(1e-12, 1 - 1e-7)))
