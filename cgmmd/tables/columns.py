r"""How the columns of a data frame become the numbers that samplers see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from cgmmd.data.arrays import is_frame
from cgmmd.notices import listed, notify
from cgmmd.tables.files import check_size
from cgmmd.tables.options import MOST_CATEGORIES
from cgmmd.tables.schema import Field, Schema, find_column

__all__ = ["Column", "Columns", "as_frame"]

YEAR, WEEK = 365.2425, 7.0
QUANTILES = (np.arange(64) + 0.5) / 64


@dataclass(frozen=True)
class Column:
    r"""One condition. A date counts as days since 1970, and a category as its place in `levels`.

    Arguments:
        fill: What stands in for a missing value: the median, or the commonest category.
        has_gaps: Whether values were missing in training, so that they have a marker of their own.
        usual: Equally likely training values, over which the draws at an unknown one average.
        levels: Its categories.
        periods: The cycles in days whose phases a date also gives.
    """

    fill: float
    has_gaps: bool
    usual: tuple[float, ...]
    levels: tuple[str, ...] = ()
    periods: tuple[float, ...] = ()

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        levels, periods = tuple[str, ...](), tuple[float, ...]()
        seen: Any
        fill: Any

        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.remove_unused_categories()
            levels, seen = tuple(column.cat.categories), column.cat.codes.to_numpy()
            fill, has_gaps = np.bincount(seen).argmax(), "" in levels

            if len(levels) > MOST_CATEGORIES:
                raise ValueError(
                    f"Column {column.name!r} has {len(levels):,} categories, and the limit is "
                    f"{MOST_CATEGORIES:,}. Group them, or --ignore the column."
                )
            if (alike := pd.Index(levels).str.lower().str.rstrip(".").duplicated(False)).any():
                notify(
                    f"In column {column.name!r}, {[*pd.Index(levels)[alike]]} count as different."
                )
        else:
            seen = _numbers(column.dropna().to_numpy()) if column.count() else np.zeros(1)
            fill, has_gaps = np.median(seen), column.hasnans

            if column.dtype.kind == "M":  # a cycle counts where the data run through it twice
                periods = tuple(
                    p for p in (YEAR, WEEK, 1) if np.ptp(seen) >= 2 * p and np.ptp(seen % p)
                )

        usual = np.sort(seen)[(QUANTILES * len(seen)).astype(int)]

        return cls(float(fill), has_gaps, tuple(usual.tolist()), levels, periods)

    @property
    def width(self) -> int:
        if self.levels:
            return len(self.levels) if len(self.levels) > 2 else 1

        return 1 + 2 * len(self.periods) + self.has_gaps

    def features(self, numbers: np.ndarray) -> np.ndarray:
        r"""Maps the shape :math:`(N,)`, with NaN for missing values, to `(N, width)`."""

        gaps = np.isnan(numbers)
        filled = np.where(gaps, 0 if self.levels and self.has_gaps else self.fill, numbers)[:, None]

        if self.levels:
            return filled if self.width == 1 else filled == np.arange(self.width)

        phases = [2 * np.pi * (filled % period) / period for period in self.periods]
        waves = [wave(phase) * ~gaps[:, None] for phase in phases for wave in (np.cos, np.sin)]

        return np.hstack([filled, *waves, *[gaps[:, None]] * self.has_gaps])

    def encode(self, field: Field, column: pd.Series, out: np.ndarray, is_query: bool) -> None:
        r"""Writes the features. In a query, they are NaN where training saw nothing like it."""

        found, _ = field.read(column)

        if self.levels:
            places = pd.Index(self.levels).get_indexer(found.categories)
            numbers = np.where(places < 0, np.nan, places)[found.codes]
        else:
            numbers = _numbers(found)

        out[:] = self.features(numbers)

        if is_query and (self.levels or not self.has_gaps) and (unknown := np.isnan(numbers)).any():
            out[unknown] = np.nan
            values = pd.unique(np.asarray(found[unknown])) if self.levels else [""]
            new = listed([repr(value) if value else "a missing value" for value in values])
            notify(
                f"In column {field.name!r}, {unknown.sum():,} of {len(out):,} rows have what "
                f"training never saw: {new}. Their draws average over the values that it did see."
            )


@dataclass(frozen=True)
class Columns:
    r"""The conditions of a model.

    Arguments:
        schema: How their values are read.
        used: The encoding of each that it uses.
        given: The names of all that it was given, which say what the columns of an array are.
    """

    schema: Schema
    used: tuple[Column, ...]
    given: tuple[str, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, schema: Schema, given: Sequence[str] = ()) -> Self:
        r"""Takes what :func:`cgmmd.tables.schema.typed` returns."""

        used = tuple(Column.fit(column) for _, column in frame.items())

        return cls(schema, used, tuple(given or frame.columns))

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.schema.used]

    @property
    def is_plain(self) -> bool:
        r"""Whether the encoding leaves an array as it is."""

        are_numbers = all(field.kind == "number" for field in self.schema.used)

        return are_numbers and sum(column.width for column in self.used) == len(self.given) == len(
            self.used
        )

    def encode_query(self, x: Any) -> Any:
        r"""Takes a frame, one of its rows or columns, or an array with the given columns."""

        if isinstance(x, pd.Series):
            is_row = len(self.given) > 1 or self.given[0] in x.index
            x = x.to_frame().T.infer_objects() if is_row else x.to_frame(self.given[0])

        if not is_frame(x):
            if self.is_plain:
                return x

            rows = np.asarray(x.detach().cpu() if hasattr(x, "detach") else x, dtype=object)
            rows = np.atleast_2d(
                rows.reshape(-1, 1) if rows.ndim < 2 and not self.given[1:] else rows
            )

            if rows.shape[1:] != (len(self.given),):
                raise ValueError(f"x has the wrong width: it needs the columns {[*self.given]}.")

            x = pd.DataFrame(rows, columns=list(self.given)).infer_objects()

        return self.encode(x := as_frame(x), self.schema.for_query(x))

    def encode(self, frame: pd.DataFrame, query: Schema | None = None) -> np.ndarray:
        r"""Finds the columns by name, and returns a float64 matrix. A query has its own schema."""

        single = set(frame.columns[~frame.columns.duplicated(keep=False)])
        found = {n: n if n in single else find_column(n, frame.columns) for n in self.names}
        ends = np.cumsum([column.width for column in self.used])

        if missing := [name for name, match in found.items() if match is None]:
            raise ValueError(f"The columns {missing} are missing. There are {[*frame][:50]}.")

        check_size(len(frame), ends[-1], "With a column for each category, there are")
        parts = np.split(matrix := np.empty((ends[-1], len(frame))).T, ends[:-1], axis=1)

        for field, column, part in zip((query or self.schema).used, self.used, parts, strict=True):
            column.encode(field, frame[found[field.name]], part, query is not None)

        return np.ascontiguousarray(matrix)


def as_frame(values: Any) -> pd.DataFrame:
    r"""Returns a series or any library's data frame as one of pandas, with names that are text."""

    if not isinstance(values, pd.DataFrame | pd.Series):
        other = values if hasattr(values, "columns") else values.to_frame()
        names = getattr(other, "column_names", other.columns)
        values = {name: np.asarray(other[name]) for name in names}

    return pd.DataFrame(values).rename(columns=str)


def _numbers(found: np.ndarray) -> np.ndarray:
    if found.dtype.kind != "M":
        return found

    return (found - np.datetime64(0, "s")) / np.timedelta64(1, "D")
