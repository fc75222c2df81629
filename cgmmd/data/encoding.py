r"""The way between a user's pairs and the matrices that methods see."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor

from cgmmd.data.arrays import as_rows, check_lengths, dense, has_integers, has_text, is_frame
from cgmmd.data.conditions import Conditions
from cgmmd.data.constraints import Constraints
from cgmmd.data.images import Shape, check_layout, is_image
from cgmmd.data.layout import Kinds, Layout
from cgmmd.data.support import check_bounds, stated_bounds
from cgmmd.data.targets import Targets, TargetUnits

if TYPE_CHECKING:
    from cgmmd.tables.columns import Columns
    from cgmmd.tables.schema import Schema

__all__ = ["Encoding", "Pairs"]

PROBED_ROWS = 2000


class Pairs(NamedTuple):
    r"""Checked pairs as numbers, still in the user's units.

    Arguments:
        x: The conditions, with shape :math:`(N, d)`: a column of zeros if there are none.
        y: The targets, with shape :math:`(N, p)`. Labels are their positions in the layout.
        x_shape: The shape of one condition, or `None`.
        columns: The columns of x, if that was a data frame.
        layout: The form of y.
    """

    x: Tensor
    y: Tensor
    x_shape: Shape | None
    columns: "Columns | None"
    layout: Layout

    @classmethod
    def of(
        cls, x: Any, y: Any, kinds: Kinds, device: torch.device, schema: "Schema | None" = None
    ) -> Self:
        r"""Takes the arguments of :meth:`cgmmd.Sampler.fit`."""

        x, is_tensor, is_integer = dense(x), isinstance(y, Tensor), has_integers(y)
        columns, layout, is_table = None, Layout(()), is_frame(y) or has_text(y)

        if is_table or is_frame(x):
            from cgmmd.tables.columns import Columns, as_frame  # these import pandas
            from cgmmd.tables.schema import typed
            from cgmmd.tables.targets import numeric_targets

            x = as_frame(x) if is_frame(x) else x

            if is_table:
                x, y, layout = numeric_targets(x, y, kinds)
            if is_frame(x):
                frame, schema = (x, schema) if schema else typed(x)
                x = (columns := Columns.fit(frame, schema, [*x])).encode(frame)

        y = as_rows(y, "y", compact=True).detach()

        if x is not None:
            check_lengths(x=(x := as_rows(x, "x", compact=True).detach()), y=y)
        if len(y) < 2:
            raise ValueError("Fitting needs at least 2 rows, but there is only 1.")

        x_shape = None if x is None else tuple(x.shape[1:])
        x = y.new_zeros(len(y), 1) if x is None else x
        check_layout(x, "x")
        check_layout(y, "y")

        layout = replace(
            layout, shape=tuple(y.shape[1:]), is_tensor=is_tensor, is_integer=is_integer
        )

        x, y = (part.reshape(len(part), -1).to(device) for part in (x, y))

        return cls(x, y, x_shape, columns, layout)


@dataclass(frozen=True)
class Encoding:
    r"""The maps from a user's x and y to clean tensors, and back. `fit` makes it, once.

    Arguments:
        x: That of the conditions.
        y: That of the targets.
        rows: The number of pairs that it was made from.
    """

    x: Conditions
    y: Targets
    rows: int

    @classmethod
    def fit(
        cls, pairs: Pairs, bounds: Any = None, kinds: Kinds = None, units: TargetUnits = "encoded"
    ) -> Self:
        x, y, x_shape, columns, layout = pairs
        conditions = Conditions.fit(x, x_shape, columns)
        box, constraints = stated_bounds(bounds, y.view(-1, *layout.shape)), Constraints()

        box[:, list(layout.text)] = box.new_tensor([[-torch.inf], [torch.inf]])
        check_bounds(box, y)

        if is_image(layout.shape):
            if kinds not in (None, "real"):
                raise ValueError("kinds is for vectors, but y holds images.")

            layout = layout.with_reals(range(y.shape[1]))
        else:
            stated, probed = layout.kinds(kinds), conditions.encode(x[:: 1 + len(x) // PROBED_ROWS])
            constraints = Constraints.infer(
                x, probed, y, box, stated, layout.columns, units == "encoded"
            )
            layout = layout.with_reals([j for j, kind in enumerate(stated) if kind == "real"])

        return cls(conditions, Targets.fit(y, layout, units, constraints, box), len(y))

    @property
    def image_shape(self) -> Shape | None:
        r"""The shape of y if that is an image, else that of x if that is one."""

        return next(filter(is_image, (self.y.layout.shape, self.x.shape)), None)

    def describe(self) -> list[str]:
        r"""Returns a line for each target, which says what its draws keep to."""

        return self.y.constraints.describe(self.y.layout) if self.y.constraints.kinds else []
