r"""The cells of a table, once the lines around it are left out."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgmmd.notices import notify
from cgmmd.tables.values import TEXT, folded

__all__ = ["FOOTNOTE", "Cells", "named"]

TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}
FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?|quelle|last updated|data from)\b.*:|[*©]")


class Cells(NamedTuple):
    r"""
    Arguments:
        frame: The cells. From text or a workbook, its index holds their lines.
        delimiter: What separated them, if they were text.
        positions: The number of columns if there was no header, when they are named `"0"` on.
        targets: The columns of the array y, if the file held arrays.
        x_shape: The shape of one condition, if that is a series or a set with channels.
    """

    frame: pd.DataFrame
    delimiter: str = ""
    positions: int | None = None
    targets: list[str] | None = None
    x_shape: tuple[int, ...] | None = None


def named(names: list[str] | None, body: pd.DataFrame, is_query: bool) -> Cells:
    r"""Names the columns, and leaves out empty lines, padding, footnotes and a line of totals."""

    filled, first = body.notna().to_numpy(), body.index.min()
    body = (body if filled.any(axis=1).all() else body[filled.any(axis=1)]).rename_axis("line")

    while len(body) > 1 and (what := _what_follows_the_data(body, is_query)):
        notify(f"Line {body.index[-1]} holds {what}, and is left out.")
        body = body.iloc[:-1]

    if body.empty:
        return Cells(body)
    if is_query and (empty := body.index[-1] - first + 1 - len(body)):
        notify(f"{empty:,} empty lines are left out, and `row` does not count them.")

    if names is None:
        return Cells(body.rename(columns=str), positions=body.shape[1])

    titles = dict(enumerate(names))
    body = body.loc[:, [bool(titles.get(i)) or used for i, used in enumerate(filled.any(axis=0))]]

    return Cells(body.rename(columns=lambda i: titles.get(i) or f"Unnamed: {i}"))


def _what_follows_the_data(body: pd.DataFrame, is_query: bool) -> str | None:
    (place, first), *others = body.iloc[-1].dropna().items()

    if not others and body.shape[1] > 1 and FOOTNOTE.match(str(first)):
        return "a footnote"
    if folded(first).rstrip(":") not in TOTALS or (body[place] == first).sum() > 1:
        return None

    # In a query, the word may be a category like any other.
    text = (body[i].astype(TEXT).str.replace(",", ".") for i, _ in others)
    numbers = (pd.to_numeric(column, errors="coerce").astype(float) for column in text)
    sums = (len(n) > 2 and np.isclose(n.iloc[:-1].sum(), n.iloc[-1], 1e-3) for n in numbers)

    return "totals" if not is_query or any(sums) else None
