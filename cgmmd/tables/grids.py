r"""The cells of a text file or a workbook, before any row is known to be the header.

A grid has no empty rows. Its index holds the lines of the file, from 1.
"""

import csv
import io
from collections.abc import Collection, Iterator
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from clevercsv import Detector
from python_calamine import CalamineWorkbook, SheetTypeEnum

from cgmmd.names import check_name
from cgmmd.notices import notify
from cgmmd.tables.options import MOST_COLUMNS, Format
from cgmmd.tables.values import TEXT, folded

__all__ = ["check_width", "sheet_grid", "text_grid"]

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DELIMITERS = {",": ",", ";": ";", "tab": "\t", "\\t": "\t", "|": "|", "space": " "}
SNIFFED_LINES, SNIFFED_CHARACTERS = 60, 400
BATCH_CELLS = 2**15


def text_grid(path: Path, options: Format) -> tuple[pd.DataFrame, str]:
    r"""Returns the grid and the delimiter. Cells beyond the end of a short line are null."""

    data = path.read_bytes()
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]

    def lines() -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(data), options.encoding or found or "utf-8")
        return (line.replace("\0", "") for line in text)

    try:
        delimiter = DELIMITERS.get(options.delimiter or "", options.delimiter) or _sniff(lines())
        rows = (
            (line.replace("\t", " ").strip() for line in lines()) if delimiter == " " else lines()
        )
        reader = csv.reader(rows, delimiter=delimiter, skipinitialspace=True)
        grid = pa.concat_tables(_batches(reader), promote_options="default")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read as text ({error}). Set --encoding.") from None
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}. Is a quote open?") from None

    return _tidied(grid.to_pandas(types_mapper={pa.large_string(): TEXT}.get)), delimiter


def sheet_grid(path: Path, options: Format, wanted: Collection[str]) -> pd.DataFrame:
    r"""Returns the sheet that is named, else that with the `wanted` columns, else the largest."""

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]

        if options.sheet is not None:
            check_name(options.sheet, names, "sheet")

        grids = {
            name: _tidied(_cells(book, name))
            for name in (names if options.sheet is None else [options.sheet])
        }

    def merit(name: str) -> tuple[int, int]:
        top = {folded(cell) for cell in grids[name][:SNIFFED_LINES].to_numpy().flat}
        return len(top & {*map(folded, wanted)}), grids[name].size

    best = max(grids, key=merit)

    if len(rivals := [name for name in grids if merit(name)[0] == merit(best)[0] > 0]) > 1:
        raise ValueError(f"The sheets {rivals} of {path} have the same columns. Set --sheet.")
    if sum(grid.size > 0 for grid in grids.values()) > 1:
        notify(f"Of the sheets {names}, {best!r} is read. --sheet picks another.")

    check_width(grids[best].shape[1])

    return grids[best]


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


def _cells(book: CalamineWorkbook, name: str) -> pd.DataFrame:
    r"""Of merged cells, the first has the value, so that a merged title stays one cell."""

    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)

    return pd.DataFrame([[*map(_typed, row)] for row in rows], dtype=object)


def _typed(cell: Any) -> Any:
    r"""Undoes two habits of workbooks: whole numbers are floats, and midnight has no time."""

    if isinstance(cell, float) and cell.is_integer():
        return int(cell)

    return datetime.combine(cell, time()) if type(cell) is date else cell


def _sniff(lines: Iterator[str]) -> str:
    sample = "".join(
        line[:SNIFFED_CHARACTERS].strip(" \n") + "\n" for line in islice(lines, SNIFFED_LINES)
    )
    dialect = Detector().detect(sample, delimiters=[*DELIMITERS.values()])

    if dialect is None:
        raise ValueError("The first lines do not show what separates the fields. Set --delimiter.")

    return dialect.delimiter or "\t"  # a file of one column has none


def _batches(rows: Iterator[list[str]]) -> Iterator[pa.Table]:
    r"""Moves rows to Arrow a few at a time, as Python's strings take ten times the memory."""

    size = SNIFFED_LINES
    yield pa.table({"0": pa.array([], pa.large_string())})

    while batch := list(islice(rows, size)):
        check_width(width := max(1, *map(len, batch)))
        padded = (row if len(row) == width else row + [None] * (width - len(row)) for row in batch)
        columns = (pa.array(column, pa.large_string()) for column in zip(*padded, strict=True))
        size = max(SNIFFED_LINES, BATCH_CELLS // width)

        yield pa.table({str(i): pc.utf8_trim_whitespace(cells) for i, cells in enumerate(columns)})


def _tidied(grid: pd.DataFrame) -> pd.DataFrame:
    grid.index = pd.RangeIndex(1, len(grid) + 1, name="line")
    grid.columns = pd.RangeIndex(grid.shape[1])
    filled = np.zeros(len(grid), bool)

    for _, column in grid.items():
        filled |= (column != "").to_numpy(bool, na_value=False)

    if grid.shape[1] == 1:  # there, a gap is written as "", and an empty line has no field
        filled = grid[0].notna().to_numpy() & (filled | (grid[0].dtype == TEXT))

    return grid if filled.all() else grid[filled]
