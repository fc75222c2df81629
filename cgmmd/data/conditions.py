r"""From a user's conditions to standard units."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from cgmmd.data.arrays import as_tensor, check_finite, dense, is_finite
from cgmmd.data.images import Shape, is_image
from cgmmd.data.scaling import Scaler
from cgmmd.devices import in_float32
from cgmmd.notices import listed, notify
from cgmmd.randomness import integers

if TYPE_CHECKING:
    from cgmmd.networks.summaries import Summary
    from cgmmd.tables.columns import Columns

__all__ = ["Conditions"]

MAX_CONDITION = 1e4  # in standard units, where networks are still far from overflow
DECADES, PROBED_ROWS = 300.0, 2000


@dataclass(frozen=True)
class Conditions:
    r"""The encoding of x.

    A column whose deviation is over 300 times the distance :math:`s` of its smallest tenth from its
    smallest value :math:`c` becomes :math:`\mathrm{asinh}((x - c) / s)` before it is scaled.

    Arguments:
        shape: The shape of one condition, or `None` if there is none.
        columns: The columns of the data frame that it came from, if any.
        is_double: Whether it came in double precision.
        warps: :math:`c` and :math:`s` with shape :math:`(2, d)`. Elsewhere, :math:`s` is 0.
        scaler: The map to standard units.
        seen: The least and the largest training values, with shape :math:`(2, d)`.
        summary: The network that first maps series or sets to :math:`d` features, if any.
    """

    shape: Shape | None
    columns: "Columns | None"
    is_double: bool
    warps: Tensor
    scaler: Scaler
    seen: Tensor
    summary: "Summary | None" = None

    @classmethod
    def fit(cls, x: Tensor, shape: Shape | None, columns: "Columns | None") -> Self:
        r"""Learns from conditions with shape :math:`(N, d)`."""

        warps = x.new_zeros(2, x.shape[1], dtype=torch.float64)

        if is_image(shape):
            scaler = Scaler.fit_channels(x.view(-1, *shape or ()))
            seen = warps + warps.new_tensor([[-inf], [inf]])
        else:
            scaler, seen = Scaler.fit(x), torch.stack(x.aminmax(dim=0)).double()
            some = x[:: 1 + len(x) // PROBED_ROWS].double()
            center = some.gather(0, some.abs().argmin(dim=0, keepdim=True))[0]
            width = (some - center).abs().where(some != center, torch.nan).nanquantile(0.1, dim=0)

            if (is_wide := scaler.scale > DECADES * width).any():
                warps = torch.stack((center, width)).where(is_wide, 0)
                scaler = Scaler.fit(_warped(x, warps))

        return cls(shape, columns, x.dtype == torch.float64, warps, scaler, seen)

    @property
    def features(self) -> int:
        return prod(self.shape or ())

    @cached_property
    def is_warped(self) -> bool:
        return bool(self.warps.any())

    @cached_property
    def names(self) -> list[str]:
        r"""The column that each feature comes from."""

        if self.summary is not None:
            return ["the summary of x"] * self.features
        if self.columns is None:
            return [f"x{j}" for j in range(self.features)]

        pairs = zip(self.columns.names, self.columns.used, strict=True)

        return [name for name, column in pairs for _ in range(column.width)]

    def query(self, x: Any, row_by_row: bool = False) -> Tensor:
        r"""Returns the conditions of a call as a checked matrix, still in the user's units.

        With `row_by_row`, not even the rounding of a summary depends on the other rows.
        """

        if self.shape is None:
            if x is not None:
                raise ValueError("This sampler was fitted without x: call sample(n=...).")
            return torch.zeros(1, 1, device=self.seen.device)
        if x is None:
            raise ValueError("This sampler was fitted with conditions, so sample needs x.")

        x = dense(x)
        numbers = self.columns.encode_query(x) if self.columns else x

        return self.checked(numbers, row_by_row, may_be_unknown=numbers is not x)

    def checked(self, x: Any, row_by_row: bool, may_be_unknown: bool) -> Tensor:
        r"""Finishes :meth:`query`. From a table, NaN marks a value that training never saw."""

        if self.summary is not None:
            with in_float32(self.seen.device):
                check_finite(query := self.summary.of_query(x, 1 if row_by_row else inf), "x")

            self._notice_far(query)
            return query

        query = as_tensor(x, "x").detach()
        shape = tuple(query.shape)

        if self.features == 1 and prod(shape[1:]) == 1:
            query = query.reshape(-1, 1)
        elif shape[1:] == self.shape or shape == self.shape:
            query = query.reshape(-1, self.features)
        elif query.numel() > 0:
            raise ValueError(
                f"x has the wrong width: its shape is {shape}, but the sampler was fitted on rows "
                f"of shape {self.shape or (1,)}."
            )

        if not (may_be_unknown and len(query)):
            check_finite(query, "x")

        if not is_image(self.shape):
            self._notice_far(query)

        return query

    def encode(self, x: Tensor) -> Tensor:
        r"""Returns standard units in float32, with shape :math:`(*, d)`."""

        return self.scaler.encode(_warped(x, self.warps) if self.is_warped else x)

    def encode_query(self, query: Tensor) -> Tensor:
        x = self.encode(query.to(self.seen.device)).clamp_(-MAX_CONDITION, MAX_CONDITION)

        return x if self.columns is None else x.nan_to_num_()

    def unknown_rows(self, query: Tensor) -> list[int]:
        r"""Returns the rows that have a value that training never saw."""

        if self.columns is None or is_finite(query):
            return []

        return query.isnan().any(dim=1).nonzero()[:, 0].tolist()

    def completed(self, query: Tensor) -> Tensor:
        r"""Replaces each unknown value by one from training, at random."""

        columns = self.columns.used if self.columns else ()
        parts = (query := query.clone()).split([column.width for column in columns], dim=1)

        for column, part in zip(columns, parts, strict=True):
            if (rows := part[:, 0].isnan()).any():
                usual = part.new_tensor(column.features(np.array(column.usual)))
                part[rows] = usual[
                    integers(len(usual), int(rows.sum()), device=self.seen.device).to(part.device)
                ]

        return query

    def decode(self, u: Tensor) -> Tensor:
        r"""Returns conditions as a user's function expects them: units, shape, type, the CPU."""

        x, dtype = self.scaler.decode(u), torch.float64 if self.is_double else torch.float32

        if self.is_warped:
            x = _unwarped(x, self.warps)

        return x.to("cpu", dtype).view(-1, *self.shape or ())

    @cached_property
    def _limits(self) -> tuple[Tensor, Tensor]:
        r"""The training range, widened by its own length on each side."""

        low, high = _warped(self.seen, self.warps)
        slack = torch.where(low < high, high - low, 1e-6 * low.abs())  # a constant may be rounded
        low, high = _unwarped(torch.stack((low - slack, high + slack)), self.warps)

        return low, high

    def _notice_far(self, query: Tensor) -> None:
        low, high = (side.to(query.device) for side in self._limits)

        if (is_far := (query < low) | (query > high)).any():
            far = {self.names[j]: j for j in reversed(is_far.any(dim=0).nonzero()[:, 0].tolist())}
            kinds = {f.name: f.kind for f in self.columns.schema.used} if self.columns else {}
            ranges = [
                repr(name)
                + " ({:g} to {:g})".format(*self.seen[:, j]) * (kinds.get(name) != "date")
                for name, j in reversed(far.items())
            ]
            notify(
                f"{int(is_far.any(dim=1).sum()):,} of {len(query):,} rows lie far outside the "
                f"training range of {listed(ranges)}. Check the units: draws there are guesses."
            )


def _warped(x: Tensor, warps: Tensor) -> Tensor:
    center, width = warps

    return torch.where(width > 0, ((x - center) / width).asinh(), x)


def _unwarped(x: Tensor, warps: Tensor) -> Tensor:
    center, width = warps

    return torch.where(width > 0, center + width * x.sinh(), x)
