r"""The loss for images whose conditions repeat, such as class labels.

There, a draw can be compared with hundreds of targets of its own condition, and not just one.
"""

from collections.abc import Callable
from math import ceil

import torch
from torch import Tensor

from cgmmd.data.images import Shape
from cgmmd.networks.patches import Patches
from cgmmd.randomness import integers

__all__ = ["fellows", "group_loss", "repeats_often"]

LEAST_REPEATS = 32
TILINGS = (1, 2, 4)  # the tiles along the longer side of an image


def repeats_often(x: Tensor) -> bool:
    r"""Tells whether most rows of :math:`(N, d)` have a condition that occurs 32 times or more."""

    _, group, sizes = torch.unique(x, dim=0, return_inverse=True, return_counts=True)

    return bool(sizes[group].median() >= LEAST_REPEATS)


def fellows(x: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    r"""Returns a map from rows :math:`(B,)` to `count` random rows with the condition of each."""

    _, group, sizes = torch.unique(x, dim=0, return_inverse=True, return_counts=True)
    order, starts = group.argsort(stable=True), sizes.cumsum(0) - sizes

    def choose(rows: Tensor) -> Tensor:
        own = group[rows, None]
        places = integers(2**62, len(rows), count, device=x.device) % sizes[own]

        return order[starts[own] + places]

    return choose


def group_loss(z: Tensor, y: Tensor, shape: Shape, bandwidth: float) -> Tensor:
    r"""Returns the unbiased estimate of :math:`E K(Z, Z') - 2 E K(Z, Y)` over all pairs in a group.

    :math:`K` is the mean of :math:`-\log(r^2 + h^2)` over tiles, where :math:`r^2` is the mean
    squared difference in a tile, summed over the tilings 1 × 1, 2 × 2 and 4 × 4. Matrix products
    give all the distances at once.

    Arguments:
        z: The draws, with shape :math:`(B, M, C H W)`.
        y: The targets of the same :math:`B` conditions, with shape :math:`(B, T, C H W)`.
        shape: The shape :math:`(C, H, W)`.
        bandwidth: The bandwidth :math:`h`.
    """

    def tiles(images: Tensor, patches: Patches) -> Tensor:
        return patches.cut(images).flatten(2).unflatten(0, images.shape[:2]).permute(0, 3, 1, 2)

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        squares = a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * a @ b.mT
        return -(squares.clamp(min=0) / a.shape[-1] + bandwidth**2).log()

    others = (1 - torch.eye(z.shape[1], device=z.device)) * z.shape[1] / (z.shape[1] - 1)
    loss = z.new_zeros(())

    for count in TILINGS:
        patches = Patches(shape, ceil(max(shape[1:]) / count))
        a, b = tiles(z, patches), tiles(y, patches)
        loss = loss + (kernel(a, a) * others).mean() - 2 * kernel(a, b).mean()

    return loss
