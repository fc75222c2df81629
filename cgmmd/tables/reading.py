r"""From a file to a data frame with named columns, whose text is not yet interpreted."""

import io
import json
import os
import re
from collections.abc import Collection
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from pandas.api.types import infer_dtype
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from cgmmd.names import check_name
from cgmmd.notices import notify
from cgmmd.tables.cells import Cells, named
from cgmmd.tables.delimited import read_delimited
from cgmmd.tables.files import DAMAGE, check_size, format_of, in_utf8, measured, opened
from cgmmd.tables.header import HEAD_ROWS, locate
from cgmmd.tables.options import Format
from cgmmd.tables.values import folded

__all__ = ["NOT_CSV", "TABLE_SUFFIXES", "read_cells"]

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
ARROW, JSON = (".feather", ".arrow"), (".json", ".jsonl", ".ndjson")
NOT_CSV = (*WORKBOOKS, *PARQUET, *ARROW, *JSON, ".npz")
TABLE_SUFFIXES = (*NOT_CSV, ".csv", ".tsv", ".txt", ".data")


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
            cells = read_delimited(path, lines, options, wanted, has_header)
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
    cells = named(header, body, has_header is not None)

    return cells._replace(frame=_inferred(cells.frame))


def _from_arrow(data: io.BytesIO, suffix: str) -> pd.DataFrame:
    if suffix in PARQUET:
        size = pyarrow.parquet.read_metadata(data)
        check_size(size.num_rows, size.num_columns)

    frame = (pd.read_parquet if suffix in PARQUET else pd.read_feather)(
        data, dtype_backend="numpy_nullable"
    )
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

    return _inferred(pd.DataFrame(records, dtype=object))


def _inferred(frame: pd.DataFrame) -> pd.DataFrame:
    r"""Gives objects their type, but no float to whole numbers among missing values."""

    return frame.apply(
        lambda c: c if infer_dtype(c) == "integer" and c.hasnans else c.infer_objects()
    )


def _from_arrays(data: io.BytesIO) -> Cells:
    r"""Names the columns `x0`, `x1`, … and `y0`, …, or `y` if that is flat."""

    with np.lib.npyio.NpzFile(data) as archive:
        if "x" not in archive:
            raise ValueError(f"The file needs the arrays x and y, but has {archive.files}.")

        arrays = {name: np.atleast_1d(archive[name]) for name in "xy" if name in archive}

    if len({len(array) for array in arrays.values()}) > 1:
        raise ValueError(f"The array x has {len(arrays['x'])} rows, and y has {len(arrays['y'])}.")

    parts = {n: pd.DataFrame(a.reshape(len(a), -1)).add_prefix(n) for n, a in arrays.items()}
    parts |= (
        {"y": pd.DataFrame({"y": arrays["y"]})} if "y" in arrays and arrays["y"].ndim == 1 else {}
    )
    shape = arrays["x"].shape[1:] if arrays["x"].ndim == 3 else None

    return Cells(pd.concat(parts.values(), axis=1), targets=[*parts.get("y", ())], x_shape=shape)
