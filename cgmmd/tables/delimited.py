r"""Delimited text, by Arrow."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cgmmd.notices import notify
from cgmmd.tables.cells import FOOTNOTE, Cells, named
from cgmmd.tables.files import check_size, in_utf8, opened
from cgmmd.tables.header import HEAD_BYTES, delimiter_of, first_rows, head_of, locate
from cgmmd.tables.options import Format
from cgmmd.tables.values import TEXT

__all__ = ["read_delimited"]

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_delimited(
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
    rows = first_rows(head := head_of(data := _tidied(data, delimiter)), delimiter)
    names, above = locate(rows, options.header, wanted, has_header)
    lengths = [len(row) for row in rows[above:] if row] or [len(names or "1")]
    width, uneven = max(lengths, key=lengths.count), {}
    columns, firsts = [*map(str, range(width))], [row[0] for row in rows[above:] if row]

    # R's write.table gives the rows' names no name of their own.
    if names and len(names) == width - 1 and delimiter in " \t" and len({*firsts}) == len(firsts):
        names = ["", *names] if f'\n"{firsts[0]}"' in head else names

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

    last = body.iloc[-1:, -1].fillna("")

    if last.str.contains("\n").any() and not data[-99:].rstrip().endswith(b'"'):
        raise ValueError(f"Line {last.index[0]} opens a quote that never closes. Mend it.")

    cells = named(names, _with_uneven(body, uneven, names), has_header is not None)

    return cells._replace(delimiter=delimiter)


def _tidied(data: bytes, delimiter: str) -> bytes:
    r"""Removes the spaces that Arrow would take for fields, or for the start of one."""

    if delimiter == " ":
        data = re.sub(rb"[ \t]+", b" ", re.sub(rb"\r\n?", b"\n", data.removeprefix(b"# ")))
        return re.sub(rb"(?m)^ | $", b"", data)
    if f'{delimiter} "' in head_of(data):
        return re.sub(rb'("[^"]*")|(%s) +(?=")' % re.escape(delimiter.encode()), rb"\1\2", data)

    return data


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
    titled = width if names is None else len(np.trim_zeros([*map(bool, names)], "b"))
    last = body.index[filled.any(axis=1)].max()

    # Values beyond the header, in most lines, mean that its names are shifted.
    if width < titled or filled.iloc[:, titled:].any(axis=1).mean() > 0.5:
        wrong = (
            {int(body.index.to_numpy()[filled.any(axis=1).argmax()]): width} if len(body) else {}
        )
    else:
        uneven = {line: row for line, row in uneven.items() if any(row)}
        below = ((line, row) for line, row in uneven.items() if line > last)
        notes = [n for n, row in below if len(row) == 1 < titled - 1 or FOOTNOTE.match(row[0])]
        uneven = {line: row for line, row in uneven.items() if line not in notes}
        wrong = {n: len(row) for n, row in uneven.items() if len(row) < titled or any(row[width:])}

        if notes:
            notify(f"The table ends on line {last}. Lines left out below: {len(notes)}.")

    for line, length in wrong.items():
        raise ValueError(
            f"Line {line} has {length} fields, but the table has {titled} columns. Mend or remove "
            "it, close its quote, or set --delimiter or --header."
        )

    rows = [[cell or None for cell in row[:width]] for row in uneven.values()]

    return (
        pd.concat((body, pd.DataFrame(rows, [*uneven], dtype=TEXT))).sort_index() if rows else body
    )
