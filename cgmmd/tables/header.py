r"""Finding the table among the first lines of a file: its delimiter, and its header."""

import csv
import io
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from cgmmd.notices import notify
from cgmmd.tables.files import check_size
from cgmmd.tables.values import GAPS, MORE_GAPS, TEXT, folded, looks_numeric

__all__ = ["HEAD_BYTES", "HEAD_ROWS", "delimiter_of", "first_rows", "head_of", "locate"]

HEAD_ROWS, HEAD_BYTES = 100, 2**20
DELIMITERS = "\t;|, "  # in order, where several fit


def head_of(data: bytes) -> str:
    return data[:HEAD_BYTES].decode("utf-8-sig", errors="ignore")


def first_rows(text: str, delimiter: str) -> list[list[str]]:
    lines, rows = io.StringIO(text, newline=""), []

    with suppress(csv.Error):  # an open quote, which is named when the rows are read
        for row in islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEAD_ROWS):
            rows.append([cell.strip() for cell in row])

    return rows


def delimiter_of(text: str, wanted: Collection[str]) -> str:
    r"""Takes the one that sets the wanted names apart, gives most lines one length, and numbers."""

    names = {folded(name) for name in wanted if not name.lstrip("-").isdecimal()}

    def merit(delimiter: str) -> tuple[int, float, float]:
        spaced = " ".join(text.split("\t")).replace(" \n", "\n") if delimiter == " " else text
        rows = [row for row in first_rows(spaced, delimiter) if any(row)] or [[]]
        lengths = Counter(map(len, rows))
        usual = max(lengths, key=lambda length: (lengths[length], length))

        headers = (row[:9999] for row in rows[:30] if abs(len(row) - usual) <= (usual > 1))
        hits = len(names & {folded(cell) for row in headers for cell in row})
        fitting = [count for length, count in lengths.items() if length > 1 or hits]
        numeric = looks_numeric(pd.Series(rows[-1][:99] or [""], dtype=TEXT)).mean()

        return (
            hits,
            max(fitting, default=0) / len(rows),
            numeric * (numeric > 0.5 and bool(fitting)),
        )

    return max(DELIMITERS, key=merit)


def locate(
    rows: list[list[str]], line: int | None, wanted: Collection[str], has_header: bool | None
) -> tuple[list[str] | None, int]:
    r"""Returns the names of the columns if there are any, and how many lines precede the data.

    Arguments:
        rows: The cells of the first lines.
        line: The line of the header if it was stated, or 0 for none.
        wanted: Names of columns, which show where the header is.
        has_header: Whether there is one, if a model says so.
    """

    check_size(0, width := max(map(len, rows), default=0))
    padded = [row + [""] * (width - len(row)) for row in rows]
    head = pd.DataFrame(
        np.array(padded, object).reshape(len(rows), width), range(1, len(rows) + 1), dtype=object
    )

    if (head := head[(head != "").any(axis=1)]).empty:
        return None, 0
    if line and line not in head.index:
        raise ValueError(f"--header is {line}, but that line is empty or not among the first 100.")

    if line is None and not (line := _header_line(head, wanted, has_header)) and has_header is None:
        notify("No header was found, so columns go by position from 0. --header names its line.")

    def is_title(row: list[str]) -> bool:
        cells = pd.Series([*filter(None, row)], dtype=TEXT)
        is_short = has_header is None or len(row) < width
        return is_short and len(cells) == 1 and not looks_numeric(cells).any()

    start = line or next((i for i in head.index if not is_title(rows[i - 1])), 1)

    if above := (head.index < start).sum():
        notify(f"The table starts on line {start}. Lines left out above: {above}.")

    return (rows[line - 1], line) if line else (None, start - 1)


def _header_line(head: pd.DataFrame, wanted: Collection[str], has_header: bool | None) -> int:
    r"""Returns the line that has the wanted names, or words above numbers, or else 0."""

    def is_position(name: str) -> bool:
        return not has_header and name.lstrip("-").isdecimal() and abs(int(name)) <= head.shape[1]

    first = [cell for cell in head.iloc[0] if cell]

    if len(first) > 2 and first == [str(i) for i in range(len(first))]:  # as pandas writes arrays
        if has_header is False:
            notify(f"Line {head.index[0]} counts the columns, and is taken for a header.")

        return int(head.index[0])
    if has_header is False:
        return 0

    names = {folded(name) for name in wanted if not is_position(name)}
    hits = head.map(folded).apply(lambda row: len(names.intersection(row)), axis=1)

    # A name may be a value further down too, so the first of the longest such lines counts.
    if hits.any():
        extents = ((head != "") * np.arange(1, head.shape[1] + 1)).max(axis=1)[hits == hits.max()]
        return int(extents.index.to_numpy()[extents.argmax()])

    cells, filled = pd.Series(head.to_numpy().ravel(), dtype=TEXT), (head != "").sum(axis=1)
    numbers = looks_numeric(cells).reshape(head.shape)
    words = ~np.reshape(cells.str.lower().isin(GAPS + MORE_GAPS), head.shape) & ~numbers
    lower = slice(len(head) // 2, None)
    numeric, line = numbers[lower].sum(axis=0) > words[lower].sum(axis=0), 0

    # The header is the first of the fullest lines above the first numbers.
    for i, row in enumerate(head.index):
        if numbers[i, numeric].sum() > words[i, numeric].sum() and filled[row] > filled.max() / 2:
            break
        if filled[row] > filled.get(line, 0) and (words[i, numeric].any() or not numeric.any()):
            line = int(row) if filled[row] > filled.median() / 2 else line

    return line
