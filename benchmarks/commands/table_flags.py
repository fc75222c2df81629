r"""The flags of the commands that read a user's table."""

import os
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

__all__ = ["add_format_flags", "add_selection_flags", "check_output", "table_options"]

SELECTION = {
    "target": ("COL[,COL]", "the columns to draw, by name or by position from 0 (-1 is the last)"),
    "features": ("COL[,COL]", "the conditions (default: the others, but no identifiers or text)"),
    "ignore": ("COL[,COL]", "the columns to leave out"),
    "categories": (
        "COL[,COL]",
        "the conditions that are categories, though they look like numbers",
    ),
    "bounds": ("[COL=]LOW:HIGH[,…]", "the range of a target, such as price=0: or share=0:1"),
    "kind": (
        "[COL=]KIND[,…]",
        "what a target is, whatever it shows: real, integer, positive, levels or labels",
    ),
}
FORMAT = {
    "header": ("LINE", "the line that names the columns, or 0 if none does"),
    "delimiter": ("CHAR|tab|space", "what separates the fields"),
    "decimal": (".|,", "the decimal mark"),
    "dates": ("dmy|mdy|ymd", "the order in dates such as 01/02/2024"),
    "missing": ("WORD[,WORD]", "further words for a missing value, such as -999"),
    "encoding": ("NAME", "the encoding, unless it is UTF-8: such as cp1252 or utf-16"),
    "sheet": ("NAME", "the sheet of a workbook"),
}


def add_selection_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("columns")

    for name, (metavar, text) in SELECTION.items():
        group.add_argument(
            f"--{name}", action="append", metavar=metavar.replace("…", "..."), help=text
        )


def add_format_flags(parser: ArgumentParser) -> None:
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # -1:1 is a value, and no flag
    group = parser.add_argument_group("the file's format, where it cannot be told from the file")

    for name, (metavar, text) in FORMAT.items():
        group.add_argument(f"--{name}", metavar=metavar, help=text)


def table_options(arguments: Namespace) -> dict[str, Any]:
    r"""Returns the fields of :class:`cgmmd.tables.options.Selection` that flags have set."""

    given = {name: getattr(arguments, name, None) for name in (*SELECTION, *FORMAT)}

    return {n: ",".join(v) if n in SELECTION else v for n, v in given.items() if v is not None}


def check_output(path: Path, *inputs: Path) -> None:
    r"""Refuses, before any work, an output that cannot be written or would replace an input."""

    path = path.expanduser()

    if path.exists() and not path.is_file():
        raise ValueError(f"The output {path} exists, and is not a plain file.")
    if path.exists() and any(path.samefile(source.expanduser()) for source in inputs):
        raise ValueError(f"The output {path} is also an input, which would be lost.")

    folder = next(parent for parent in path.resolve().parents if parent.exists())

    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PermissionError(f"The output {path} cannot be written in {folder}.")
