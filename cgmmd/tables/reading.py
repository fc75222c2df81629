r"""From a file to a data frame with named columns, whose text is not yet interpreted."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pyarrow import ArrowException
from python_calamine import CalamineError

from cgmmd.notices import notify
from cgmmd.tables.grids import check_width, sheet_grid, text_grid
from cgmmd.tables.options import Format
from cgmmd.tables.values import TEXT, decimal_mark, folded, looks_numeric, present

__all__ = ["BINARY_SUFFIXES", "TABLE_SUFFIXES", "read_table"]

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
BINARY_SUFFIXES = (*WORKBOOKS, *PARQUET, ".npz")
TABLE_SUFFIXES = (*BINARY_SUFFIXES, ".csv", ".tsv", ".txt", ".data")
HEAD_ROWS = 100
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}


def read_table(
    path: str | os.PathLike,
    options: Format,
    wanted: Collection[str] = (),
    has_header: bool | None = None,
) -> pd.DataFrame:
    r"""Reads delimited text, a workbook, Parquet or `.npz`.

    Without a header, the columns are named `"0"`, `"1"` and so on, and `attrs["positions"]`
    counts them. The other `attrs` are those that :mod:`cgmmd.tables.values` reads.

    Arguments:
        path: The file.
        options: What is known of its format.
        wanted: Names of columns, which show where the header is.
        has_header: Whether it has one, if a model says so.
    """

    path, usual_mark = Path(path).expanduser(), "."
    suffix = path.suffix.lower()

    try:
        if suffix in PARQUET:
            frame = pd.read_parquet(path)
            is_data = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
            is_data &= {*frame.index.names}.isdisjoint(frame.columns)
            frame = frame.reset_index(drop=not is_data).rename(columns=str)
        elif suffix == ".npz":
            frame = _read_arrays(path)
        elif suffix in WORKBOOKS:
            frame = _under_header(sheet_grid(path, options, wanted), options, wanted, has_header)
        else:
            grid, delimiter = text_grid(path, options)
            frame = _under_header(grid, options, wanted, has_header)
            usual_mark = "" if delimiter == ";" else "."
    except (ArrowException, BadZipFile, CalamineError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or is no {suffix} file: {error}") from None

    if frame.empty:
        raise ValueError(f"{path} has no rows of data.")

    check_width(frame.shape[1])
    missing = [word.strip().lower() for word in options.missing.split(",") if word.strip()]

    frame.attrs |= {
        "decimal": options.decimal or decimal_mark(frame, usual_mark or None),
        "dates": options.dates,
        "missing": missing,
    }

    return frame


def _read_arrays(path: Path) -> pd.DataFrame:
    r"""Names the columns `x0`, `x1`, … and `y0`, …, or `y` if that is flat."""

    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if "x" not in archive:
            raise ValueError(f"{path} needs the arrays x and y, but has {archive.files}.")

        arrays = {name: np.atleast_1d(archive[name]) for name in "xy" if name in archive}

    if len({len(array) for array in arrays.values()}) > 1:
        raise ValueError(f"In {path}, x has {len(arrays['x'])} rows and y has {len(arrays['y'])}.")

    parts = {
        name: pd.DataFrame({name: array})
        if array.ndim == 1 and name == "y"
        else pd.DataFrame(array.reshape(len(array), -1)).add_prefix(name)
        for name, array in arrays.items()
    }
    frame = pd.concat(parts.values(), axis=1)
    frame.attrs["targets"] = list(parts.get("y", ()))

    if arrays["x"].ndim == 3:  # series or sets, with channels
        frame.attrs["x_shape"] = arrays["x"].shape[1:]

    return frame


def _under_header(
    grid: pd.DataFrame, options: Format, wanted: Collection[str], has_header: bool | None
) -> pd.DataFrame:
    if grid.empty:
        return grid
    if options.header and options.header not in grid.index:
        raise ValueError(f"--header is {options.header}, but that line is empty.")

    head = grid.iloc[:HEAD_ROWS].astype(TEXT).fillna("")
    line = _header_line(head, wanted, has_header) if options.header is None else options.header
    is_title = ((head != "").sum(axis=1) == 1) & ~looks_numeric(head.max(axis=1).astype(TEXT))
    is_title &= grid.iloc[:HEAD_ROWS].isna().any(axis=1) | (has_header is None)
    titles = 0 if is_title.all() else int(is_title.to_numpy().argmin())
    body = grid.loc[line + 1 :] if line else grid.iloc[titles:]

    if above := len(grid) - len(body) - bool(line):
        notify(f"The table starts on line {line or body.index[0]}. Lines left out above: {above}.")
    if body.empty:
        return body
    if not line and options.header is None and has_header is None:
        notify("No header was found, so columns go by position from 0. --header names its line.")
    if has_header is not None and (empty := body.index[-1] - body.index[0] + 1 - len(body)):
        notify(f"{empty:,} empty lines are left out, and `row` does not count them.")

    for name, cell in body.iloc[-1].items():
        if folded(cell).rstrip(":") in TOTALS and (body[name] == cell).sum() == 1:
            notify(f"Line {body.index[-1]} holds totals, and is left out.")
            body = body.iloc[:-1]
            break

    names = grid.loc[line].astype(TEXT).fillna("").str.strip() if line else None
    _check_lengths(body, names)
    body = body.loc[:, body.notna().any()]

    if names is None:
        body = body.rename(columns=str)
        body.attrs["positions"] = body.shape[1]
    else:
        body = body.loc[:, (names[body.columns] != "") | (body.fillna("") != "").any()]
        body = body.rename(columns=lambda i: names[i] or f"Unnamed: {i}")

    return body.mask(body == "").infer_objects() if (body.dtypes == "object").any() else body


def _header_line(head: pd.DataFrame, wanted: Collection[str], has_header: bool | None) -> int:
    r"""Returns the line that has the wanted names, or words above numbers, or else 0."""

    def is_position(name: str) -> bool:
        return not has_header and name.lstrip("-").isdecimal() and abs(int(name)) <= head.shape[1]

    first = [cell for cell in head.iloc[0] if cell]

    if len(first) > 2 and first == [str(i) for i in range(len(first))]:  # as pandas writes arrays
        return int(head.index[0])
    if has_header is False:
        return 0

    filled, names = (head != "").sum(axis=1), {folded(n) for n in wanted if not is_position(n)}
    hits = head.map(folded).isin(names).sum(axis=1)

    if hits.any():
        return int(filled[hits == hits.max()].idxmax())

    cells = pd.Series(head.to_numpy().ravel(), dtype=TEXT)
    numbers = looks_numeric(cells).reshape(head.shape)
    words = cells.index.isin(present(cells).index).reshape(head.shape) & ~numbers
    lower = slice(len(head) // 2, None)
    numeric = numbers[lower].sum(axis=0) > words[lower].sum(axis=0)
    line = 0

    # The header is the first of the fullest lines above the first numbers.
    for i, row in enumerate(head.index):
        if numbers[i, numeric].sum() > words[i, numeric].sum() and filled[row] > filled.max() / 2:
            break
        if filled[row] > filled.get(line, 0) and (words[i, numeric].any() or not numeric.any()):
            line = int(row) if filled[row] > filled.median() / 2 else line

    return line


def _check_lengths(body: pd.DataFrame, names: pd.Series | None) -> None:
    r"""Refuses a line whose values could land in the wrong columns."""

    lengths: Any = body.notna().sum(axis=1)
    usual = int(lengths.mode().iloc[0])
    named = usual if names is None else len(np.trim_zeros((names != "").to_numpy(bool), "b"))
    width = max(usual, named)
    wrong = (lengths < named) | (body.iloc[:, width:].fillna("") != "").any(axis=1)

    # Values beyond the header, in most lines, mean that its names are shifted.
    if (body.iloc[:, named:].fillna("") != "").any(axis=1).mean() > 0.5:
        wrong, width = lengths > named, named

    if wrong.any():
        raise ValueError(
            f"Line {wrong.idxmax()} has {lengths[wrong.idxmax()]} fields, but the table has "
            f"{width} columns. Mend or remove it, or set --delimiter or --header."
        )
