r"""Targets in a data frame, or in an array that holds text."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from cgmmd.data.arrays import is_frame
from cgmmd.data.kinds import MOST_LABELS
from cgmmd.data.layout import Kinds, Layout, TargetType
from cgmmd.notices import notify
from cgmmd.tables.columns import as_frame
from cgmmd.tables.options import MOST_TARGETS
from cgmmd.tables.schema import kind_of
from cgmmd.tables.values import BOOLEANS, Spelling, as_numbers, probed, spelling_of

__all__ = ["check_index", "numeric_targets"]


def numeric_targets(
    x: Any, y: Any, kinds: Kinds = None, spelling: Spelling | None = None
) -> tuple[Any, np.ndarray, Layout]:
    r"""Returns x, the targets as numbers, and the layout that gives them their form back.

    A label becomes its position among those of its column. In a frame, text that spells numbers is
    numbers, and a row that lacks a target is dropped.
    """

    if not is_frame(y):
        cells = np.atleast_1d(np.asarray(y, object))
        frame = pd.DataFrame(cells.reshape(len(cells), -1), columns=Layout(cells.shape[1:]).columns)
        is_text = [any(isinstance(cell, str) for cell in column) for _, column in frame.items()]
        numbers, found = _typed(frame.infer_objects(), is_text, spelling)

        return x, numbers.reshape(cells.shape), Layout(cells.shape[1:], None, found)

    frame, shape = as_frame(y), np.shape(y)[1:]
    _check_rows(x, frame)

    stated = kinds if isinstance(kinds, Mapping) else dict.fromkeys(frame, kinds)
    are_labels = [
        "labels" in (stated.get(str(name)), stated.get(j), stated.get(j - frame.shape[1]))
        for j, name in enumerate(frame)
    ]
    numbers, found = _typed(frame, are_labels, spelling)

    if not (kept := ~np.isnan(numbers).any(axis=1)).all():
        if not kept.any():
            raise ValueError(f"None of the {len(y):,} rows has a value for each of {[*frame]}.")

        notify(f"{(~kept).sum():,} of {len(y):,} rows are dropped, as a target is missing.")
        x = x if x is None else (np.asarray(x) if isinstance(x, list) else x)[kept]

    return x, numbers[kept].reshape(-1, *shape), Layout(shape, tuple(frame.columns), found)


def _check_rows(x: Any, y: pd.DataFrame) -> None:
    if y.shape[1] > MOST_TARGETS:
        raise ValueError(f"There are {y.shape[1]:,} targets, and the limit is {MOST_TARGETS}.")
    if x is not None and len(x) != len(y):
        raise ValueError(f"The lengths do not match: x has {len(x)} rows, y has {len(y)} rows.")
    if isinstance(x, pd.DataFrame):
        check_index(x, y)


def check_index(x: Any, y: Any) -> None:
    are_pandas = all(isinstance(part, pd.DataFrame | pd.Series) for part in (x, y))

    if are_pandas and not x.index.equals(y.index) and x.index.isin(y.index).all():
        raise ValueError("x and y have one index in two orders. Align it, or reset both.")


def _typed(
    frame: pd.DataFrame, are_labels: list[bool], spelling: Spelling | None
) -> tuple[np.ndarray, tuple[TargetType, ...]]:
    read = partial(_column, spelling or spelling_of(frame))
    numbers, found = zip(*map(read, (c for _, c in frame.items()), are_labels), strict=True)

    return np.stack(numbers, axis=1), found


def _column(spelling: Spelling, column: pd.Series, is_label: bool) -> tuple[np.ndarray, TargetType]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _labels(column, "ordered" if column.cat.ordered else "category")
    if (is_label and not types.is_numeric_dtype(column)) or (
        kind := kind_of(column, spelling)
    ) == "category":
        return _labels(column, "labels")
    if kind == "date":
        raise ValueError(f"The target {column.name!r} is a date, but must be numbers or labels.")

    numbers, _ = as_numbers(column, spelling)

    if types.infer_dtype(column) == "boolean":
        return numbers, TargetType("bool")
    if types.is_timedelta64_dtype(column):
        return numbers, TargetType("duration")
    if types.is_float_dtype(column):
        return numbers, TargetType("float32" if column.dtype == np.float32 else "float64")

    if types.is_integer_dtype(column):
        return numbers, TargetType("int64")
    if probed(column).isin(BOOLEANS).any():
        words = (str(next(iter(column[numbers == bit].mode()), bit)) for bit in (0, 1))
        return numbers, TargetType("switch", tuple(words))

    return numbers, TargetType("float64")


def _labels(
    column: pd.Series, name: Literal["labels", "category", "ordered"]
) -> tuple[np.ndarray, TargetType]:
    labels, count = pd.Categorical(column), column.nunique()
    values = labels.categories.tolist()

    if all(isinstance(value, int | float) for value in values):  # which stand for themselves
        found = TargetType(name, tuple(values)) if count <= MOST_LABELS else TargetType("float64")
        return np.append(np.array(values, float), np.nan)[labels.codes], found
    if count > MOST_LABELS:
        raise ValueError(
            f"The target {column.name!r} has {count:,} labels, and the limit is {MOST_LABELS}. "
            f"Its commonest is {column.mode()[0]!r}. If that is no label, mend it."
        )

    plain = tuple(value if isinstance(value, int | float) else str(value) for value in values)

    return np.where(labels.codes < 0, np.nan, labels.codes), TargetType(name, plain)
