r"""The conditions, targets and bounds that a user picks from a table."""

import csv
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgmmd.names import check_name
from cgmmd.tables.columns import find_column, typed
from cgmmd.tables.options import Selection
from cgmmd.tables.reading import read_table
from cgmmd.tables.targets import with_targets
from cgmmd.tables.values import as_categories, refuse

__all__ = ["Pairs", "read_pairs"]


class Pairs(NamedTuple):
    r"""The arguments of :meth:`cgmmd.Sampler.fit`."""

    x: pd.DataFrame
    y: pd.DataFrame
    bounds: tuple[list[float], list[float]] | None


def read_pairs(selection: Selection) -> Pairs:
    r"""Reads a file, and returns typed conditions and the rows that have all their targets."""

    s = selection
    frame = read_table(s.path or "", s, [s.target, *_split(s.target)])
    arrays = frame.attrs.pop("targets", None)

    if not (targets := (s.target in ("", "y") and arrays) or _picked(s.target, frame)):
        raise ValueError(f"--target must name the columns to draw, among {[*frame][:50]}.")

    features, ignored, categories = (
        _picked(t, frame) for t in (s.features, s.ignore, s.categories)
    )

    if both := [name for name in targets if name in features + ignored + categories]:
        raise ValueError(f"The targets {both} cannot be in --features, --ignore or --categories.")

    frame.attrs["chosen"] = bool(features)
    names = [n for n in frame if n not in targets + ignored and n in (features or frame)]
    x, y = with_targets(frame[list(dict.fromkeys(names))], frame[targets])

    for name in set(categories).intersection(names):
        x[name] = as_categories(x[name])

    return Pairs(typed(x), y, _bounds(s.bounds, y) if s.bounds else None)


def _split(text: str) -> list[str]:
    return [part.strip() for part in next(csv.reader([text], skipinitialspace=True), [])]


def _picked(text: str, frame: pd.DataFrame) -> list[str]:
    r"""Returns the columns that a list names. A name with a comma stands alone, or in quotes."""

    names = list(frame.columns)
    parts = [text] if text and find_column(text, names) else _split(text)

    return list(dict.fromkeys(_named(part, names, "positions" in frame.attrs) for part in parts))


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


def _bounds(text: str, y: pd.DataFrame) -> tuple[list[float], list[float]]:
    box = pd.DataFrame(np.tile([[-inf], [inf]], y.shape[1]), columns=y.columns)
    parts = _split(text if ":" in text else text.replace(",", ":"))

    for name, _, ends in sorted(part.rpartition("=") for part in parts):
        try:
            low, high = ends.split(":")
            sides = [[float(low.strip() or -inf)], [float(high.strip() or inf)]]
        except ValueError:
            raise ValueError(f"--bounds takes [COLUMN=]LOW:HIGH, not {text!r}.") from None

        if name and find_column(name, y.columns) is None:
            check_name(name, [*y], "target in --bounds:")

        for target in [find_column(name, y.columns)] if name else y.columns:
            box[target] = np.ravel(sides)

    for column, (low, high) in box.items():
        if (outside := ~y[column].between(low, high).to_numpy()).any():
            refuse(y[column], outside, f"lies outside the bounds {low:g}:{high:g}.")

    return box.iloc[0].tolist(), box.iloc[1].tolist()
