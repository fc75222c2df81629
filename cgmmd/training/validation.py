r"""The rows that are held out of training, to choose weights and candidates on."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from torch import Tensor

from cgmmd.data.images import Pixels, Rows, Shape, is_image
from cgmmd.losses.discrepancy import kernel_score
from cgmmd.losses.kernels import distance, logarithmic
from cgmmd.randomness import permutation

__all__ = [
    "MAX_VALIDATION_ROWS",
    "VALIDATION_PARTS",
    "held_out_last",
    "hold_out",
    "in_parts",
    "score_of_draws",
]

MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 5, 4096
VALIDATION_PARTS = 11
SCORED_DRAWS, FINEST = 8, 0.01
MOST_COPIES = 8  # a condition with more rows is a class, which training must see too


def hold_out[AnyRows: Rows](
    x: AnyRows, y: AnyRows, share: float, most: int = MAX_VALIDATION_ROWS
) -> tuple[AnyRows, AnyRows, tuple[Tensor, Tensor] | None]:
    r"""Returns the training pairs, and a random share of the pairs unless there are too few."""

    if share == 0 or len(x) < 2 * MIN_VALIDATION_ROWS:
        return x, y, None

    count = min(max(int(share * len(x)), MIN_VALIDATION_ROWS), most, len(x) - 2)
    order = permutation(len(x), x.device)
    held, kept = (order if isinstance(x, Pixels) else _copies_together(x, order)).tensor_split(
        [count]
    )

    x_kept, y_kept = (r.subset(kept) if isinstance(r, Pixels) else r[kept] for r in (x, y))

    return cast(AnyRows, x_kept), cast(AnyRows, y_kept), (x[held], y[held])


def held_out_last(x: Tensor, y: Tensor, share: float) -> tuple[Tensor, Tensor, int]:
    r"""Moves the pairs that :func:`hold_out` picks to the end, and counts them."""

    x, y, held_out = hold_out(x, y, share)
    held_x, held_y = held_out or (x[:0], y[:0])

    return torch.cat((x, held_x)), torch.cat((y, held_y)), len(held_x)


def in_parts(losses: Tensor) -> Tensor:
    r"""Returns the means of a few parts of the held-out losses, whose spread shows their noise."""

    parts = losses.tensor_split(min(len(losses), VALIDATION_PARTS))

    return torch.stack([part.mean() for part in parts])


def score_of_draws(
    draw: Callable[[Tensor, int], Tensor], x: Tensor, y: Tensor, y_shape: Shape
) -> Tensor:
    r"""Scores a method whose own loss cannot compare two sets of weights.

    The energy score hardly sees whether modes are kept apart, so vectors get a logarithmic kernel.
    """

    kernel = distance if is_image(y_shape) else partial(logarithmic, bandwidth=FINEST)

    return kernel_score(kernel, y, draw(x, SCORED_DRAWS))


def _copies_together(x: Tensor, order: Tensor) -> Tensor:
    r"""Moves the copies of a condition up to its first, so that none vouches for another."""

    keys = (x * torch.arange(1, x.shape[1] + 1, device=x.device).sin()).sum(dim=1)
    _, group, sizes = keys[order].unique(return_inverse=True, return_counts=True)
    places = torch.arange(len(x), device=x.device)
    first = torch.full_like(sizes, len(x)).scatter_reduce_(0, group, places, "amin")
    is_class = sizes > min(MOST_COPIES, len(x) // 100)

    return order[places.where(is_class[group], first[group]).argsort(stable=True)]
