r"""Files of tables, which may be compressed, within limits that hold before they are in memory."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, is_zipfile

from cgmmd.tables.options import MOST_COLUMNS, MOST_UNPACKED, MOST_VALUES

__all__ = ["DAMAGE", "check_size", "format_of", "in_utf8", "measured", "opened"]

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGE = (BadZipFile, EOFError, OSError, lzma.LZMAError, zlib.error)


def format_of(path: Path) -> str:
    r"""Returns the suffix of what a file holds: `.csv` for `t.csv.gz`, or for a zip of `t.csv`."""

    if (suffix := path.suffix.lower()) == ".zip" and is_zipfile(path):
        with ZipFile(path) as archive:
            return Path(_only_file(archive)).suffix.lower()

    return Path(path.stem).suffix.lower() if suffix in (*OPENERS, ".zip") else suffix


@contextmanager
def opened(path: Path, mode: str = "r", name: str = "") -> Iterator[Any]:
    r"""Opens a file for bytes, compressed as its suffix says, or as that of `name` does."""

    if (suffix := Path(name or path).suffix.lower()) == ".gz" and name:  # which stores its name
        with path.open("wb") as raw, gzip.GzipFile(name, "wb", 6, raw) as file:
            yield file
    elif suffix != ".zip":
        with OPENERS.get(suffix, open)(path, mode + "b") as file:
            yield file
    else:
        with ZipFile(path, mode, ZIP_DEFLATED) as archive:  # type: ignore[call-overload]
            inner = Path(name).stem if mode == "w" else _only_file(archive)

            with archive.open(inner, mode, force_zip64=True) as file:
                yield file


def measured(path: Path) -> int:
    r"""Refuses a file that unpacks to too much, and counts its lines if they may be too many."""

    size, lines, most = 0, 0, max(MOST_UNPACKED, path.stat().st_size)

    if is_zipfile(path):  # as workbooks and arrays are too
        with ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.filelist) * (path.suffix != ".zip")

    if (
        path.suffix.lower() not in (*OPENERS, ".zip")
        and max(size, path.stat().st_size) < MOST_VALUES
    ):
        return 0

    with opened(path) as file:
        while size <= most and (block := file.read(2**22)):
            size, lines = size + len(block), lines + (block.count(b"\n") or block.count(b"\r"))

    if size > most:
        raise ValueError(f"{path} unpacks to over {MOST_UNPACKED:,} bytes, which is the limit.")

    return lines


def check_size(rows: int, columns: int, what: str = "The table has") -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"{what} {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if rows * columns > MOST_VALUES:
        raise ValueError(f"{what} {rows * columns:,} values, and the limit is {MOST_VALUES:,}.")


def in_utf8(path: Path, encoding: str | None) -> bytes:
    r"""Returns a file's text without a byte-order mark, as the bytes that Arrow reads."""

    with opened(path) as file:
        data = file.read()

    try:
        text = data.decode(encoding or "utf-8")
        line = text.count("\n", 0, text.find("\0")) + 1 if "\0" in text else 0
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown.") from None

    if line:
        raise ValueError(
            f"{path}, line {line}, is not text in {encoding or 'UTF-8'}. Mend it, or name the "
            "file's encoding, as in --encoding cp1252 or --encoding utf-16."
        )

    return (text.encode() if encoding else data).removeprefix(codecs.BOM_UTF8)


def _only_file(archive: ZipFile) -> str:
    names = [n for n in archive.namelist() if not (n.endswith("/") or "/." in f"/{n}")]

    if len(names) != 1:
        raise ValueError(f"{archive.filename} must hold one file, but holds {names[:20]}.")

    return names[0]
