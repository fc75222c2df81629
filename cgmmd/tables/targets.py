r"""Targets in a data frame."""

from typing import Any

import numpy as np
import pandas as pd

from cgmmd.notices import notify
from cgmmd.tables.columns import as_frame
from cgmmd.tables.options import MOST_TARGETS
from cgmmd.tables.values import as_numbers, kind_of

__all__ = ["with_numbers", "with_targets"]


def with_targets(x: Any, y: Any) -> tuple[Any, Any]:
    r"""Returns the targets as numbers, and only the rows of x and y that have all of them."""

    frame = as_frame(y)

    if frame.shape[1] > MOST_TARGETS:
        raise ValueError(f"There are {frame.shape[1]:,} targets, and the limit is {MOST_TARGETS}.")
    if x is not None and len(x) != len(frame):
        raise ValueError(f"The lengths do not match: x has {len(x)} rows, y has {len(frame)} rows.")

    index = x.index if isinstance(x, pd.DataFrame) else frame.index

    if not index.equals(frame.index) and index.isin(frame.index).all():
        raise ValueError("x and y have one index in two orders. Align it, or reset both.")

    for name, column in frame.items():
        if (kind := kind_of(column)) != "number" and not _are_numbers(column):
            raise ValueError(f"The target {name!r} is a {kind}, but targets must be numbers.")

    numbers = with_numbers(frame)
    y, kept = (
        numbers if np.ndim(y) > 1 else numbers.iloc[:, 0],
        numbers.notna().all(axis=1).to_numpy(),
    )

    if kept.all():
        return x, y
    if not kept.any():
        raise ValueError(f"None of the {len(y):,} rows has a value for each of {[*frame]}.")

    notify(f"{(~kept).sum():,} of {len(y):,} rows are dropped, as a target is missing.")

    return x if x is None else (np.asarray(x) if isinstance(x, list) else x)[kept], y[kept]


def with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    numbers = [as_numbers(column) for _, column in frame.items()]

    return pd.DataFrame(np.array(numbers).T, frame.index, frame.columns)


def _are_numbers(column: pd.Series) -> bool:
    return kind_of(column.astype(object)) == "number"
