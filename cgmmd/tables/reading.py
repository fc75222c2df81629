r"""From a file to a data frame with named columns, whose text is not yet interpreted."""

import csv
import io
import json
import os
import re
from collections.abc import Collection
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from cgmmd.names import check_name
from cgmmd.notices import notify
from cgmmd.tables.files import DAMAGE, check_size, format_of, in_utf8, measured, opened
from cgmmd.tables.header import HEAD_BYTES, HEAD_ROWS, delimiter_of, first_rows, head_of, locate
from cgmmd.tables.options import Format
from cgmmd.tables.values import TEXT, folded

__all__ = ["NOT_CSV", "TABLE_SUFFIXES", "Cells", "read_cells"]

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
ARROW, JSON = (".feather", ".arrow"), (".json", ".jsonl", ".ndjson")
NOT_CSV = (*WORKBOOKS, *PARQUET, *ARROW, *JSON, ".npz")
TABLE_SUFFIXES = (*NOT_CSV, ".csv", ".tsv", ".txt", ".data")
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}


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


def read_cells(
    path: str | os.PathLike, options: Format, wanted: Collection[str], has_header: bool | None
) -> Cells:
    r"""Reads a table in any format. See :func:`cgmmd.tables.header.locate` for the arguments."""

    path = Path(path).expanduser()

    try:
        suffix, lines = format_of(path), measured(path)

        if suffix in JSON:
            cells = Cells(_from_json(path, options))
        elif suffix not in NOT_CSV:
            cells = _from_text(path, lines, options, wanted, has_header)
        else:
            with opened(path) as file:
                data = io.BytesIO(file.read())

            if suffix in WORKBOOKS:
                cells = _from_workbook(data, options, wanted, has_header)
            else:
                cells = _from_arrays(data) if suffix == ".npz" else Cells(_from_arrow(data, suffix))
    except (*DAMAGE, CalamineError, json.JSONDecodeError, pa.ArrowException) as error:
        if getattr(error, "errno", None):  # the system's own, such as a missing file
            raise

        raise ValueError(f"{path} is damaged, or is no {path.suffix} file: {error}") from None

    if cells.frame.empty:
        raise ValueError(f"{path} has no rows of data.")

    check_size(*cells.frame.shape)

    return cells


def _from_text(
    path: Path, lines: int, options: Format, wanted: Collection[str], has_header: bool | None
) -> Cells:
    def delimiter_in(text: str) -> str:
        stated = options.delimiter or ""
        return DELIMITER_NAMES.get(stated, stated) or delimiter_of(text, wanted)

    with opened(path) as file:  # a first look, so that a table past the limits is never in memory
        start = head_of(file.read(HEAD_BYTES))

    check_size(lines, max(map(len, first_rows(start, delimiter := delimiter_in(start))), default=0))
    data = in_utf8(path, options.encoding)
    delimiter = delimiter_in(head_of(data)) if options.encoding else delimiter
    mark = re.escape(delimiter.encode())

    if delimiter == " ":
        data = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", re.sub(rb"\r\n?", b"\n", data)))
    elif f'{delimiter} "' in head_of(data):
        data = re.sub(b"(" + mark + b') +"', rb'\1"', data)

    rows = first_rows(head := head_of(data), delimiter)
    names, above = locate(rows, options.header, wanted, has_header)
    width = max(
        lengths := [len(row) for row in rows[above:] if row] or [len(names or "1")],
        key=lengths.count,
    )
    columns, uneven = [*map(str, range(width))], {}

    def set_aside(row: Any) -> str:
        uneven[row.number] = row.text
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(memoryview(data)[_end_of(head, above, delimiter) :] or b"\n"),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2**24, column_names=columns),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(columns, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=width > 1,  # else, "" is a gap and an empty line is no row
        ),
    )
    body = table.to_pandas(types_mapper={pa.large_string(): TEXT}.get).rename(columns=int)
    body.index = above + np.delete(np.arange(len(body) + len(uneven) + 1), [0, *uneven])
    uneven = {above + n: next(iter(first_rows(row, delimiter)), [row]) for n, row in uneven.items()}

    return _under(names, _with_uneven(body, uneven, names), has_header)._replace(
        delimiter=delimiter
    )


def _end_of(head: str, rows: int, delimiter: str) -> int:
    r"""Returns how many bytes the first rows take."""

    lines = io.StringIO(head, newline="")
    list(islice(csv.reader(iter(lines.readline, ""), delimiter=delimiter), rows))

    return len(head[: lines.tell()].encode())


def _with_uneven(
    body: pd.DataFrame, uneven: dict[int, list[str]], names: list[str] | None
) -> pd.DataFrame:
    r"""Takes in lines that differ only by empty cells at their end, and refuses any other."""

    width, filled = body.shape[1], body.notna()
    named = width if names is None else len(np.trim_zeros([*map(bool, names)], "b"))
    last = body.index[filled.any(axis=1)].max()

    # Values beyond the header, in most lines, mean that its names are shifted.
    if width < named or filled.iloc[:, named:].any(axis=1).mean() > 0.5:
        wrong = {int(body.index[filled.any(axis=1).argmax()]): width} if len(body) else {}
    else:
        uneven = {line: row for line, row in uneven.items() if any(row)}
        notes = [line for line, row in uneven.items() if line > last and len(row) == 1 < named - 1]
        uneven = {line: row for line, row in uneven.items() if line not in notes}
        wrong = {n: len(row) for n, row in uneven.items() if len(row) < named or any(row[width:])}

        if notes:
            notify(f"The table ends on line {last}. Lines left out below: {len(notes)}.")

    for line, length in wrong.items():
        raise ValueError(
            f"Line {line} has {length} fields, but the table has {named} columns. Mend or remove "
            "it, close its quote, or set --delimiter or --header."
        )

    rows = [[cell or None for cell in row[:width]] for row in uneven.values()]

    return (
        pd.concat((body, pd.DataFrame(rows, [*uneven], dtype=TEXT))).sort_index() if rows else body
    )


def _from_workbook(
    data: io.BytesIO, options: Format, wanted: Collection[str], has_header: bool | None
) -> Cells:
    r"""Reads the sheet that is named, else that with the wanted columns, else the largest."""

    def typed(cell: Any) -> Any:  # whole numbers come as floats, and midnight without its time
        if isinstance(cell, float) and cell.is_integer():
            return int(cell)
        return (
            datetime.combine(cell, time()) if type(cell) is date else None if cell == "" else cell
        )

    with CalamineWorkbook.from_filelike(data) as book:
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        check_name(options.sheet or names[0], names, "sheet")

        # Of merged cells, the first has the value, so that a merged title stays one cell.
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in ([options.sheet] if options.sheet else names)
        }

    def merit(name: str) -> tuple[int, int]:
        top = {folded(cell) for row in sheets[name][:HEAD_ROWS] for cell in row}
        return len(top & {*map(folded, wanted)}), sum(map(len, sheets[name]))

    best = max(sheets, key=merit)

    if len(rivals := [name for name in sheets if merit(name)[0] == merit(best)[0] > 0]) > 1:
        raise ValueError(f"The sheets {rivals} have the same columns. Set --sheet.")
    if sum(map(bool, sheets.values())) > 1:
        notify(f"Of the sheets {names}, {best!r} is read. --sheet picks another.")

    rows = [[*map(typed, row)] for row in sheets[best]]
    head = [["" if c is None else str(c).strip() for c in row] for row in rows[:HEAD_ROWS]]
    header, above = locate(head, options.header, wanted, has_header)
    body = pd.DataFrame(rows[above:], range(above + 1, len(rows) + 1), dtype=object)
    cells = _under(header, body, has_header)

    return cells._replace(frame=cells.frame.infer_objects())


def _under(names: list[str] | None, body: pd.DataFrame, has_header: bool | None) -> Cells:
    r"""Names the columns, and leaves out empty lines, padding and a last line of totals."""

    filled = body.notna().to_numpy()
    body = (body if filled.any(axis=1).all() else body[filled.any(axis=1)]).rename_axis("line")

    if body.empty:
        return Cells(body)
    if has_header is not None and (empty := body.index[-1] - body.index[0] + 1 - len(body)):
        notify(f"{empty:,} empty lines are left out, and `row` does not count them.")

    totals = (i for i, cell in body.iloc[-1].items() if folded(cell).rstrip(":") in TOTALS)

    if any((body[i] == body[i].iloc[-1]).sum() == 1 for i in totals):
        notify(f"Line {body.index[-1]} holds totals, and is left out.")
        body = body.iloc[:-1]

    if names is None:
        return Cells(body.rename(columns=str), positions=body.shape[1])

    titles = dict(enumerate(names))
    body = body.loc[:, [bool(titles.get(i)) or used for i, used in enumerate(filled.any(axis=0))]]

    return Cells(body.rename(columns=lambda i: titles.get(i) or f"Unnamed: {i}"))


def _from_arrow(data: io.BytesIO, suffix: str) -> pd.DataFrame:
    if suffix in PARQUET:
        size = pyarrow.parquet.read_metadata(data)
        check_size(size.num_rows, size.num_columns)

    frame = pd.read_parquet(data) if suffix in PARQUET else pd.read_feather(data)
    is_data = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
    is_data &= {*frame.index.names}.isdisjoint(frame.columns)

    return frame.reset_index(drop=not is_data).rename(columns=str)


def _from_json(path: Path, options: Format) -> pd.DataFrame:
    text = in_utf8(path, options.encoding).decode().strip()
    records = json.loads(
        text if text[:1] == "[" else "[" + re.sub(r"}\s*\n\s*{", "},\n{", text) + "]"
    )

    if not all(
        isinstance(r, dict) and not all(map(pd.api.types.is_list_like, r.values() or [0]))
        for r in records
    ):
        raise ValueError(f"{path} must hold one object for each row, in a list or one a line.")

    check_size(len(records), len({name for record in records for name in record}))

    return pd.DataFrame(records)


def _from_arrays(data: io.BytesIO) -> Cells:
    r"""Names the columns `x0`, `x1`, … and `y0`, …, or `y` if that is flat."""

    with np.lib.npyio.NpzFile(data) as archive:
        if "x" not in archive:
            raise ValueError(f"The file needs the arrays x and y, but has {archive.files}.")

        arrays = {name: np.atleast_1d(archive[name]) for name in "xy" if name in archive}

    if len({len(array) for array in arrays.values()}) > 1:
        raise ValueError(f"The array x has {len(arrays['x'])} rows, and y has {len(arrays['y'])}.")

    parts = {n: pd.DataFrame(a.reshape(len(a), -1)).add_prefix(n) for n, a in arrays.items()}
    parts |= {"y": pd.DataFrame({"y": arrays["y"]})} if np.ndim(arrays.get("y")) == 1 else {}
    shape = arrays["x"].shape[1:] if arrays["x"].ndim == 3 else None

    return Cells(pd.concat(parts.values(), axis=1), targets=[*parts.get("y", ())], x_shape=shape)
