r"""Conditions that are series or sets, of equal or of unequal lengths."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cgmmd.data.arrays import as_tensor, describe_rows, is_finite
from cgmmd.data.images import Shape

__all__ = ["Sequences", "is_list"]


@dataclass(frozen=True)
class Sequences:
    r"""The steps of all rows, one after another, so that padding takes no memory.

    Arguments:
        values: The steps or the trials, with shape :math:`(T, C)`.
        lengths: How many each row has, with shape :math:`(N,)`.
        starts: Where each row begins, likewise.
        step: The shape of one step, as the user gave it.
    """

    values: Tensor
    lengths: Tensor
    starts: Tensor
    step: Shape

    @classmethod
    def of(cls, x: Any, device: torch.device, step: Shape | None = None) -> Self:
        r"""Takes an array :math:`(N, L, *)`, or a list of arrays :math:`(L_i, *)`.

        Given the shape of a `step`, it also takes a single row :math:`(L, *)`.
        """

        if x is None:
            raise ValueError("A summary needs x.")

        rows = [as_tensor(row, "Each row of x") for row in x] if is_list(x) else []
        is_single = step is not None and all(row.shape == step for row in rows)

        if rows and not is_single:
            if (first := rows[0]).ndim == 0:
                raise ValueError("Each row of x must be a series or a set, not a single number.")
            if odd := [
                i for i, r in enumerate(rows) if r.ndim == 0 or r.shape[1:] != first.shape[1:]
            ]:
                raise ValueError(
                    f"The rows of x may differ only in length, but row 0 has the shape "
                    f"{tuple(first.shape)}, and row {odd[0]} has {tuple(rows[odd[0]].shape)}."
                )

            values, lengths = torch.cat(rows), torch.tensor([len(row) for row in rows])
        else:
            array = as_tensor(x, "x")
            array = array[None] if step is not None and array.ndim == 1 + len(step) else array

            if array.ndim < 2 or len(array) == 0:
                raise ValueError(f"x has the shape {tuple(array.shape)}, and so no series or sets.")

            values, lengths = array.flatten(0, 1), torch.full((len(array),), array.shape[1])

        return cls._checked(values.detach().to(device), lengths.to(device), step)

    @classmethod
    def _checked(cls, values: Tensor, lengths: Tensor, step: Shape | None) -> Self:
        if (found := tuple(values.shape[1:])) != step and step is not None:
            raise ValueError(f"A step of x has the shape {found}, but had {step} in training.")
        if not lengths.all():
            raise ValueError(f"x is empty in {describe_rows(lengths == 0)}.")

        values = values.reshape(len(values), prod(found))

        if not is_finite(values):
            owners = torch.repeat_interleave(lengths)[~values.isfinite().all(dim=1)]
            is_odd = owners.bincount(minlength=len(lengths)) > 0

            raise ValueError(
                f"x has NaN or an infinity in {describe_rows(is_odd)}. "
                "For unequal lengths, pass a list of arrays without padding."
            )

        return cls(values, lengths, lengths.cumsum(dim=0) - lengths, found)

    def __len__(self) -> int:
        return len(self.lengths)

    def keys(self) -> Tensor:
        r"""Returns a number :math:`(N, 1)` for each row, which its copies share."""

        weights = torch.arange(1, self.values.shape[1] + 1, device=self.values.device).sin()
        steps = (self.values.double() @ weights.double()).sin()

        return torch.segment_reduce(steps, "sum", lengths=self.lengths)[:, None]

    def subset(self, rows: Tensor) -> Self:
        return replace(self, lengths=self.lengths[rows], starts=self.starts[rows])

    def padded(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        r"""Returns some rows :math:`(B, L, C)` with zeros after their ends, and their lengths."""

        lengths = self.lengths[rows]
        places = torch.arange(int(lengths.max()), device=rows.device)
        taken = (self.starts[rows, None] + places).clamp_(max=len(self.values) - 1)
        values = self.values.index_select(0, taken.flatten()).view(*taken.shape, -1)

        return values * (places < lengths[:, None])[..., None], lengths


def is_list(x: Any) -> bool:
    r"""Tells whether rows may differ in length: in a list, a tuple or an array of objects."""

    return isinstance(x, list | tuple) or (getattr(x, "ndim", 0) == 1 and x.dtype == np.object_)
