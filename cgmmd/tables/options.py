r"""What a user can say about a table, and the limits on its size."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from cgmmd.options import Options

__all__ = [
    "MOST_CATEGORIES",
    "MOST_COLUMNS",
    "MOST_DRAWS",
    "MOST_TARGETS",
    "MOST_UNPACKED",
    "MOST_VALUES",
    "Format",
    "Selection",
]

MOST_TARGETS = 500
MOST_CATEGORIES = 1000  # in one column
MOST_COLUMNS = 5000  # in a file, and also once each category has a column
MOST_VALUES = 5 * 10**8  # likewise
MOST_UNPACKED = 2**30  # bytes from a compressed file
MOST_DRAWS = 10**9  # in one output, times the number of targets


@dataclass(frozen=True)
class Format(Options):
    r"""How a file is written. Whatever is not set is found from the file.

    Arguments:
        header: The line that names the columns, from 1, or 0 if there is none.
        delimiter: The character between fields, or `"tab"` or `"space"`.
        decimal: The decimal mark.
        dates: The order of day, month and year in dates such as 01/02/2024.
        missing: Further words that stand for a missing value, between commas.
        encoding: The encoding, if it is not UTF-8.
        sheet: The name of a workbook's sheet.
    """

    header: Annotated[int, Field(ge=0)] | None = None
    delimiter: Annotated[str, Field(pattern=r'^([^"\r\n]|tab|space|\\t)$')] | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    missing: str = ""
    encoding: str | None = None
    sheet: str | None = None

    @property
    def missing_words(self) -> tuple[str, ...]:
        return tuple(word.strip().lower() for word in self.missing.split(",") if word.strip())


@dataclass(frozen=True)
class Selection(Format):
    r"""What is learned from what. Columns go by name or by position from 0, between commas.

    Arguments:
        path: The file.
        target: The columns to draw. In an `.npz` file, they are `y` unless this is set.
        features: The conditions. By default, all other columns but identifiers and free text.
        ignore: The columns to leave out.
        categories: The conditions that are categories, whatever they look like.
        bounds: The ranges of targets as `COLUMN=LOW:HIGH`, between commas. Either end may be
            blank, and a range without a column holds for all targets.
        kind: What targets are, in place of what they show, as `COLUMN=KIND` between commas. A kind
            without a column holds for all targets.
    """

    path: str | None = None
    target: str = ""
    features: str = ""
    ignore: str = ""
    categories: str = ""
    bounds: str = ""
    kind: str = ""
