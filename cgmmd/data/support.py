r"""The bounds of the targets."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import torch
from torch import Tensor

from cgmmd.data.arrays import as_tensor, describe_rows
from cgmmd.data.images import is_image
from cgmmd.data.truncation import TruncatedNormal

__all__ = ["Support", "check_bounds", "piles_up", "stated_bounds"]


@dataclass(frozen=True)
class Support:
    r"""A box that holds every draw. Each tensor has two rows: lows, then highs.

    Where the data pile up on a bound, a draw beyond it belongs on it. Any other bound is a wall,
    which cuts the law off: a draw beyond it is drawn again. Whole targets have no walls, and nor
    have images, since some pixel of every draw would pass one.

    Arguments:
        bounds: All bounds, in the user's units and type.
        walls: The walls, in standard units, and infinite elsewhere.
        shares: The share of the training rows on each bound.
    """

    bounds: Tensor
    walls: Tensor
    shares: Tensor

    @cached_property
    def limits(self) -> tuple[Tensor, Tensor]:
        r"""The bounds within their type's range, and above a zero that no training row has."""

        numbers = torch.finfo(self.bounds.dtype)
        low, high = self.bounds.double().clamp(numbers.min, numbers.max)

        return low.where((low != 0) | (self.shares[0] > 0), numbers.tiny), high

    @cached_property
    def has_walls(self) -> bool:
        return bool(self.walls.isfinite().any())

    @property
    def walls_if_any(self) -> Tensor | None:
        return self.walls if self.has_walls else None

    def unfold(self, u: Tensor) -> Tensor:
        r"""Stretches the walls away, for a method whose draws cannot stop at one."""

        return self._cut_normal.noise_of(u) if self.has_walls else u

    def fold(self, u: Tensor) -> Tensor:
        r"""Inverts :meth:`unfold`."""

        return self._cut_normal.transport(u) if self.has_walls else u

    @cached_property
    def _cut_normal(self) -> TruncatedNormal:
        ones = torch.ones_like(self.walls[0])

        return TruncatedNormal.between(0 * ones, ones, self.walls)

    def beyond_walls(self, u: Tensor) -> Tensor:
        r"""Marks the draws to reject, from shape :math:`(*, D)` to :math:`(*)`."""

        return ((u < self.walls[0]) | (u > self.walls[1])).any(dim=-1)


def stated_bounds(bounds: Any, y: Tensor) -> Tensor:
    r"""Checks `(low, high)` against targets :math:`(N, *)`, and returns the shape :math:`(2, p)`.

    Each side is a number, an array with the shape of one target, or `None` for no bound. Images
    without any have their least and their largest value, if the pixels pile up on those.
    """

    if bounds is None and is_image(y.shape[1:]):
        some = y[:: 1 + len(y) // 1000]
        bounds = [end if piles_up(some.flatten(), end) else None for end in y.aminmax()]

    dtype = torch.promote_types(y.dtype, torch.float32)

    try:
        low, high = (None, None) if bounds is None else bounds
        sides = _side(low, -inf), _side(high, inf)
        box = torch.stack(
            [as_tensor(s, "bounds").to(y.device, dtype).expand_as(y[:1]) for s in sides]
        )
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            "bounds must be (low, high), each None, a number or an array with the shape "
            f"{tuple(y.shape[1:])} of one target, not {bounds!r}."
        ) from None

    return box.reshape(2, -1)


def check_bounds(box: Tensor, y: Tensor) -> None:
    r"""Raises a `ValueError` unless targets :math:`(N, p)` lie within bounds :math:`(2, p)`."""

    if not (box[0] <= box[1]).all():
        raise ValueError(f"bounds must be (low, high) with low <= high, not {box.tolist()}.")
    if (y.amin(dim=0) < box[0]).any() or (y.amax(dim=0) > box[1]).any():
        outside = (y < box[0]) | (y > box[1])
        raise ValueError(f"y lies outside its bounds in {describe_rows(outside)}.")


def piles_up(rows: Tensor, value: Tensor) -> Tensor:
    return (rows == value).sum(dim=0) > max(1, len(rows) // 1000)


def _side(side: Any, end: float) -> Any:
    if isinstance(side, list | tuple):
        return [_side(part, end) for part in side]

    return end if side is None else side
