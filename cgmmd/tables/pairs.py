r"""The conditions, targets and bounds that a user picks from a table."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from cgmmd.data.kinds import KIND_NAMES
from cgmmd.data.layout import CATEGORICAL, Layout
from cgmmd.names import check_name
from cgmmd.tables.cells import Cells
from cgmmd.tables.options import Selection
from cgmmd.tables.reading import read_cells
from cgmmd.tables.schema import Schema, code_for_missing, find_column, kind_of, typed
from cgmmd.tables.targets import numeric_targets
from cgmmd.tables.values import as_labels, refuse, spelling_of

__all__ = ["Table", "picked", "read_pairs"]


class Table(NamedTuple):
    r"""The arguments of :meth:`cgmmd.Sampler.fit`, and the shape of a series or a set in x."""

    x: pd.DataFrame
    y: pd.DataFrame
    bounds: tuple[list[float], list[float]] | None
    kinds: dict[str | int, str]
    schema: Schema
    x_shape: tuple[int, ...] | None

    @property
    def with_channels(self) -> Any:
        r"""x as the array :math:`(N, L, C)` that its file held, if all of that is there."""

        x, shape = self.x, self.x_shape or ()
        is_whole = shape and [*x] == [f"x{j}" for j in range(prod(shape))]

        return x.to_numpy(float).reshape(-1, *shape) if is_whole and x.notna().all(axis=None) else x


def read_pairs(selection: Selection) -> Table:
    r"""Reads a file, and returns typed conditions and the rows that have all their targets."""

    s = selection
    cells = read_cells(s.path or "", s, [s.target, *_split(s.target)], None)
    frame = cells.frame
    features, ignored, categories = (picked(t, cells) for t in (s.features, s.ignore, s.categories))

    if not (targets := (s.target in ("", "y") and cells.targets) or picked(s.target, cells)):
        raise ValueError(f"--target must name the columns to draw, among {[*frame][:50]}.")
    if both := [name for name in targets if name in features + ignored]:
        raise ValueError(f"The targets {both} cannot be in --features or --ignore.")

    names = [n for n in frame if n not in targets + ignored and n in (features or frame)]
    x, y = frame[list(dict.fromkeys(names))], frame[targets]
    read = frame.loc[:, [n in (*names, *targets) and n not in categories for n in frame]]
    spelling = spelling_of(read, cells.delimiter, s)
    text = [name for name in targets if kind_of(y[name], spelling) == "category"]
    kinds = _kinds(s.kind, targets, text) | {n: "labels" for n in targets if n in categories}

    for name, column in y.items():
        is_text = not (types.is_numeric_dtype(column) or column.dtype == "category")

        if is_text and (name in text or kinds.get(str(name)) == "labels"):
            y[name] = as_labels(column, spelling.missing)

    x, numbers, layout = numeric_targets(x, y, kinds, spelling)
    y = pd.DataFrame(numbers, x.index, targets)
    bounds = _bounds(s.bounds, y, layout) if s.bounds else None

    for j, (name, column_type) in enumerate(zip(targets, layout.types, strict=True)):
        is_stated = name in kinds or (bounds and np.isfinite([bounds[0][j], bounds[1][j]]).any())

        if column_type.name in CATEGORICAL:
            y[name] = column_type.restore(numbers[:, j])
        elif not is_stated and (code := code_for_missing(numbers[:, j])) is not None:
            advice = f"Set --missing {code:.15g} to drop them, or give --bounds if it is a value."
            refuse(y[name], numbers[:, j] == code, f"looks like a code for a missing one. {advice}")

    x, schema = typed(x, spelling, features, dict.fromkeys(categories, "category"))

    return Table(x, y, bounds, kinds, replace(schema, positions=cells.positions), cells.x_shape)


def _split(text: str) -> list[str]:
    return [part.strip() for part in next(csv.reader([text], skipinitialspace=True), [])]


def picked(text: str, cells: Cells) -> list[str]:
    r"""Returns the columns that a list names. A name with a comma stands alone, or in quotes."""

    names = list(cells.frame.columns)
    parts = [text] if text and find_column(text, names) else _split(text)

    return list(dict.fromkeys(_named(part, names, bool(cells.positions)) for part in parts))


def _named(name: str, names: Sequence[str], has_no_header: bool = False) -> str:
    if (found := find_column(name, names)) is not None:
        return found
    if name.removeprefix("-").isdecimal() and -len(names) <= int(name) < len(names):
        return names[int(name)]
    if has_no_header:
        raise ValueError(
            f"There is no column {name!r}. No header was found, so the columns are 0 to "
            f"{len(names) - 1}, and -1 is the last. If there is one, give its line as --header."
        )

    check_name(name, names[:200], "column")

    return name


def _targets(name: str, targets: Sequence[str], flag: str) -> list[str]:
    r"""Returns the target that a part of a flag names, or all if it names none."""

    if not name:
        return list(targets)
    if (found := find_column(name, targets)) is None:
        check_name(name, targets, f"target in {flag}:")

    return [found or name]


def _kinds(text: str, targets: Sequence[str], labels: Sequence[str]) -> dict[str | int, str]:
    kinds: dict[str | int, str] = {}

    for name, _, kind in sorted(part.rpartition("=") for part in _split(text)):
        check_name(kind.strip(), KIND_NAMES, "kind")
        named = _targets(name, targets, "--kind")
        kinds |= {target: kind.strip() for target in named if name or target not in labels}

    return kinds


def _bounds(text: str, y: pd.DataFrame, layout: Layout) -> tuple[list[float], list[float]]:
    box = pd.DataFrame(np.tile([[-inf], [inf]], y.shape[1]), columns=y.columns)
    parts = _split(text if ":" in text else text.replace(",", ":"))

    for name, _, ends in sorted(part.rpartition("=") for part in parts):
        try:
            low, high = ends.split(":")
            sides = [[float(low.strip() or -inf)], [float(high.strip() or inf)]]
        except ValueError:
            raise ValueError(f"--bounds takes [COLUMN=]LOW:HIGH, not {text!r}.") from None

        for target in _targets(name, [*y], "--bounds"):
            if y.columns.get_loc(target) not in layout.text:
                box[target] = np.ravel(sides)
            elif name:
                raise ValueError(f"The target {target!r} holds labels, which have no bounds.")

    for column, (low, high) in box.items():
        if (outside := ~y[column].between(low, high).to_numpy()).any():
            refuse(y[column], outside, f"lies outside the bounds {low:g}:{high:g}.")

    return box.iloc[0].tolist(), box.iloc[1].tolist()
