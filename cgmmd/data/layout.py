r"""The form that a user's targets came in, which their draws get back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from torch import Tensor

from cgmmd.data.images import Shape
from cgmmd.data.kinds import KIND_NAMES, KindName
from cgmmd.names import check_name

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["CATEGORICAL", "Kinds", "Label", "Layout", "TargetType"]

CATEGORICAL = ("category", "ordered")

Label = bool | int | float | str
Kinds = str | Mapping[str | int, str] | None


class TargetType(NamedTuple):
    r"""The type of one column of a data frame.

    Arguments:
        name: What it holds. A `"switch"` holds two words such as no and yes, drawn as 0 and 1.
        values: Its categories, labels or words. Unless these are numbers, it is learnt by their
            positions.
    """

    name: Literal[
        "float32", "float64", "int64", "bool", "duration", "switch", "labels", "category", "ordered"
    ]
    values: tuple[Label, ...] = ()

    @property
    def has_text(self) -> bool:
        return self.name != "switch" and any(isinstance(value, str) for value in self.values)

    def restore(self, numbers: np.ndarray) -> Any:
        r"""Returns the numbers that stand for a column's values as those values."""

        import pandas as pd

        name, values = self

        if name == "duration":
            return pd.to_timedelta(numbers, "s")
        if self.has_text or name == "switch":
            column = np.array(values, object)[numbers.astype(int).clip(0, len(values) - 1)]
        else:
            column = numbers.astype(np.array(values).dtype if values else name)

        return pd.Categorical(column, values, name == "ordered") if name in CATEGORICAL else column


@dataclass(frozen=True)
class Layout:
    r"""
    Arguments:
        shape: The shape of one row of targets.
        names: Their names, if they came in a data frame.
        types: Their types, if they came in one or hold labels.
        is_tensor: Whether they came as a tensor.
        is_integer: Whether they all had an integer type.
    """

    shape: Shape
    names: tuple[str, ...] | None = None
    types: tuple[TargetType, ...] = ()
    is_tensor: bool = False
    is_integer: bool = False

    @property
    def columns(self) -> list[str]:
        r"""The names of the targets in a table."""

        return list(self.names or (f"y{j}" if self.shape else "y" for j in range(prod(self.shape))))

    @property
    def header(self) -> list[str]:
        r"""The columns of a table of draws."""

        return ["row", "draw", *(n + " (target)" * (n in ("row", "draw")) for n in self.columns)]

    @property
    def text(self) -> dict[int, np.ndarray]:
        r"""The labels of each target that is learnt by their positions."""

        return {j: np.array(t.values, object) for j, t in enumerate(self.types) if t.has_text}

    @property
    def unordered(self) -> list[int]:
        r"""The targets that hold text without an order."""

        return [j for j in self.text if self.types[j].name != "ordered"]

    def kinds(self, stated: Kinds) -> list[KindName | None]:
        r"""Returns the kind of each target, where the user or its type has stated one."""

        columns = self.columns
        of_types = {"labels": "labels", "category": "labels", "ordered": "levels"}
        kinds: list[Any] = [of_types.get(t.name) for t in self.types] or [None] * len(columns)

        if isinstance(stated, str):
            check_name(stated, KIND_NAMES, "kind")
            stated = {j: stated for j in range(len(columns)) if j not in self.text}
        if not isinstance(stated, Mapping | None):
            raise ValueError(f"kinds must be one kind, or a dictionary of them, not {stated!r}.")

        for column, kind in (stated or {}).items():
            check_name(kind, KIND_NAMES, "kind")

            if not isinstance(column, int | np.integer) or not -len(columns) <= column < len(
                columns
            ):
                check_name(str(column), columns, "target in kinds:")
                column = columns.index(str(column))
            if column % len(columns) in self.text and kind not in ("labels", "levels"):
                raise ValueError(f"The target {columns[column]!r} holds text, so it is not {kind}.")

            kinds[column] = kind

        return kinds

    def with_reals(self, targets: Collection[int]) -> Self:
        r"""Returns the layout in which some targets are not whole, whatever their type."""

        types = (
            TargetType("float64") if j in targets and t.name not in ("float32", "duration") else t
            for j, t in enumerate(self.types)
        )

        return replace(self, types=tuple(types), is_integer=self.is_integer and not targets)

    def as_array(self, draws: Tensor, x: Any) -> Any:
        r"""Gives draws :math:`(B, n, p)` their shape, their type, and the query's container."""

        if text := self.text:
            numbers = draws.cpu().numpy()
            result: Any = numbers.astype(object)

            for j, labels in text.items():
                places = np.nan_to_num(numbers[..., j], nan=-1).astype(int)
                result[..., j] = np.append(labels, np.array([None]))[places]
        else:
            result = draws.long() if self.is_integer else draws

            if isinstance(x, Tensor):
                result = result.to(x.device)
            elif x is not None or not self.is_tensor:
                result = result.cpu().numpy()

        result = result.reshape(*draws.shape[:2], *self.shape)

        return result[0] if x is None else result

    def as_frame(self, draws: Tensor) -> "pd.DataFrame":
        r"""Returns draws :math:`(B, n, p)` as a table, in which each target has its own type."""

        import pandas as pd

        (rows, n, p), numbers = draws.shape, draws.flatten(0, 1).T.cpu().numpy()
        usual: Any = "int64" if self.is_integer else numbers.dtype.name
        targets = map(TargetType.restore, self.types or [TargetType(usual)] * p, numbers)
        columns = np.arange(rows).repeat(n), np.tile(np.arange(n), rows), *targets

        return pd.DataFrame(dict(enumerate(columns))).set_axis(self.header, axis=1)
