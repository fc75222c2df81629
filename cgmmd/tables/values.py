r"""Reading a column as numbers or as categories."""

import re
import unicodedata
from contextlib import suppress
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from cgmmd.tables.options import Format

__all__ = [
    "TEXT",
    "Spelling",
    "as_categories",
    "as_labels",
    "as_numbers",
    "as_text",
    "decimal_marks",
    "folded",
    "is_nested",
    "is_plainly_numeric",
    "is_typed",
    "looks_numeric",
    "matches",
    "probed",
    "refuse",
    "spelling_of",
]

TEXT = pd.StringDtype("pyarrow")
GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
MORE_GAPS = ("none", "?", ".", "..", ":", "-", "--", "–", "—")  # among categories, these are values
BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
PROBED_ROWS = 2000

NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[ '{g}]\d{{3}})+)(?:[{d}]\d*)?|[{d}]\d+)(?:e[-+]?\d+)?"
NUMBERS = {".": NUMBER.format(d=".", g=","), ",": NUMBER.format(d=",", g=".")}
GROUPS = {".": "[ ',]", ",": "[ '.]"}
EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # thousands, or three decimals
CLOCK = r"\d+:\d\d(?::\d\d(?:\.\d+)?)?"


class Spelling(NamedTuple):
    r"""How the values of a column are written.

    Arguments:
        decimal: The decimal mark of numbers that show none.
        dates: The order of day, month and year.
        first_year: The first of the hundred years in which a year of two digits lies.
        missing: Further words or numbers that stand for a missing value, in lower case.
    """

    decimal: str | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    first_year: int | None = None
    missing: tuple[str, ...] = ()


def folded(name: Any) -> str:
    r"""Returns a column's name without the differences that people overlook."""

    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def is_typed(column: pd.Series) -> bool:
    is_real = types.is_numeric_dtype(column) and not types.is_complex_dtype(column)

    return is_real or types.is_timedelta64_dtype(column)


def is_nested(column: pd.Series) -> bool:
    first: Any = column.dropna().iloc[:1] if types.is_object_dtype(column) else []

    return any(isinstance(value, bytes) or types.is_list_like(value) for value in first)


def is_plainly_numeric(column: pd.Series) -> bool:
    r"""Tells quickly that text is numbers, and not all of them long enough to be codes or dates."""

    with suppress(pa.ArrowInvalid):
        if column.dtype == TEXT:
            some = pa.array(column.iloc[:PROBED_ROWS]).drop_null()
            numbers = some.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return bool(
                (numbers != numbers.round()).any() or (np.array(pc.binary_length(some)) < 5).any()
            )

    return False


def as_text(column: pd.Series, missing: tuple[str, ...]) -> pd.Series:
    r"""Returns trimmed text, without the usual words for a missing value or the given ones."""

    text = column.astype(TEXT).str.strip()

    return text.mask(text.str.lower().isin([*GAPS, *missing]))


def probed(column: pd.Series, missing: tuple[str, ...] = ()) -> pd.Series:
    r"""Returns up to a few thousand values from all over a column, as text in a normal form."""

    some = _normal(as_text(column.iloc[:: 1 + len(column) // PROBED_ROWS], MORE_GAPS + missing))
    is_sparse = some.count() < 20 < len(column) // 100

    return probed(as_text(column, MORE_GAPS + missing).dropna()) if is_sparse else some.dropna()


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$")

    return found.fill_null(False).to_numpy(zero_copy_only=False)


def looks_numeric(text: pd.Series) -> np.ndarray:
    return matches(text.str.lower(), "|".join(NUMBERS.values()))


def decimal_marks(frame: pd.DataFrame, delimiter: str = "") -> tuple[str | None, str | None]:
    r"""Returns the mark that a table's numbers show, and the one to assume if nothing is known."""

    head = frame.iloc[: max(20, 10 * PROBED_ROWS // max(1, frame.shape[1]))]
    untyped = head.loc[:, [not (is_typed(c) or is_nested(c)) for _, c in head.items()]]
    cells = _normal(as_text(pd.Series(untyped.to_numpy().ravel(), dtype=object), MORE_GAPS))
    patterns = (*NUMBERS.values(), r".*\..*", ".*,.*", ".+")
    point, comma, dotted, has_comma, known = (
        matches(cells, p).reshape(untyped.shape) for p in patterns
    )

    # Only columns of numbers count, and not the odd address or list among text.
    numeric = (point | comma).sum(axis=0) >= 0.9 * known.sum(axis=0)
    shown = "." * bool((point & ~comma & numeric).any()) + "," * bool(
        (comma & ~point & numeric).any()
    )

    if delimiter == shown == "," and (dotted & numeric).any():
        shown = ""

    is_unclear = delimiter == ";" or (comma & has_comma & numeric).any()

    return shown if len(shown) == 1 else None, None if is_unclear else "."


def spelling_of(
    frame: pd.DataFrame, delimiter: str = "", options: Format | None = None
) -> Spelling:
    told, (shown, assumed) = options or Format(), decimal_marks(frame, delimiter)

    return Spelling(told.decimal or shown or assumed, told.dates, None, told.missing_words)


def as_numbers(column: pd.Series, spelling: Spelling) -> tuple[np.ndarray, Spelling]:
    r"""Returns float64 with NaN for missing values, and the spelling with the column's own mark.

    Booleans are 0 and 1, and durations are seconds.
    """

    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()

    if is_typed(column):
        numbers = column.to_numpy(float, na_value=np.nan)
    else:
        numbers, mark = _parsed(column, spelling)
        spelling = spelling._replace(decimal=mark)

    if spelling.missing:  # such as -999, however it is spelt
        codes = pd.to_numeric([word.replace(",", ".") for word in spelling.missing], "coerce")
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)

    if np.isinf(numbers).any():
        refuse(column, np.isinf(numbers), "is infinite. Mend it, or name it with --missing.")

    return numbers, spelling


def as_categories(column: pd.Series, missing: tuple[str, ...] = ()) -> pd.Categorical:
    r"""Returns one spelling of each value, and `""` for missing ones.

    Case and a final stop do not count in words of over three letters. They do in codes like Aa.
    Nor do the leading zeros of a postcode, which spreadsheets drop.
    """

    codes, distinct = column.factorize()
    text = as_text(pd.Series(distinct), missing).fillna("").str.normalize("NFKC")
    text = text.str.replace(r"\s+", " ", regex=True).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    text = text.mask(matches(text, r"0\d*[1-9]\d*") & (text.str.len() > 4), text.str.lstrip("0"))
    word = text.str.rstrip(".").str.lower()
    names = pd.Categorical([*word.where((word.str.len() > 3) | word.isin(BOOLEANS), text), ""])

    return (names if (codes < 0).any() else names[:-1].remove_unused_categories())[codes]


def as_labels(column: pd.Series, missing: tuple[str, ...]) -> pd.Categorical:
    r"""Returns the commonest spelling of each category, and NaN for missing values."""

    categories = np.asarray(as_categories(column, missing), object)
    spellings = pd.DataFrame({"category": categories, "text": as_text(column, missing).to_numpy()})
    commonest = spellings.value_counts().index.to_frame(index=False).drop_duplicates("category")

    return pd.Categorical(spellings.category.map(dict(commonest.to_numpy())))


def refuse(column: pd.Series, wrong: np.ndarray, reason: str) -> NoReturn:
    r"""Raises a `ValueError` that names the first of the `wrong` values, and counts the others."""

    first, others = int(wrong.argmax()), int(wrong.sum()) - 1
    place = f"line {column.index[first]}" if column.index.name == "line" else f"row {first}"
    value = repr(str(column.iloc[first])[:60]) + f" (and {others:,} more)" * bool(others)

    raise ValueError(f"In column {column.name!r}, {place}, the value {value} {reason}")


def _parsed(column: pd.Series, spelling: Spelling) -> tuple[np.ndarray, str | None]:
    def cast(text: pd.Series) -> np.ndarray:
        return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)

    # A float among text has no thousands, and an exponent says so.
    text = (
        column.map(lambda v: f"{v:.17e}" if isinstance(v, float) else v)
        if column.dtype == object
        else column
    )
    text, mark = text.astype(TEXT), spelling.decimal

    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return cast(text), mark

    codes, distinct = text.factorize()
    text = as_text(pd.Series(distinct), MORE_GAPS + spelling.missing)

    if mark and not text.str.contains("," if mark == "." else ".", regex=False).any():
        with suppress(pa.ArrowInvalid):
            return np.append(cast(text.str.replace(",", ".")), np.nan)[codes], mark

    text = _normal(text)
    text, known = text.replace(BOOLEANS) if text.isin(BOOLEANS).any() else text, text.notna()
    wrong = {
        m: np.append(known & ~matches(text, form), False)[codes] for m, form in NUMBERS.items()
    }

    if known.any() and matches(text[known], CLOCK).all():
        if (is_short := matches(text, r"\d+:\d\d")).any() and not is_short[known].all():
            reason = "may be hours or minutes, beside values with seconds. Write all three."
            refuse(column, np.append(is_short, False)[codes], reason)

        whole = text.mask(is_short, text + ":00")
        return np.append(pd.to_timedelta(whole).dt.total_seconds(), np.nan)[codes], mark

    if not (fitting := [m for m in NUMBERS if not wrong[m].any()]):
        advice = "Mend it, or use --missing (the value), --categories or --ignore (the column)."
        refuse(column, min(wrong.values(), key=np.sum), f"is not a plain number. {advice}")
    if len(fitting) == 1:
        mark = fitting[0]
    elif mark is None and (unclear := np.append(matches(text, EITHER), False)[codes]).any():
        refuse(column, unclear, "may have thousands or decimals. Set --decimal . or ,")

    text = text.str.replace(GROUPS[mark or "."], "", regex=True).str.replace(",", ".")

    return np.append(cast(text), np.nan)[codes], mark


def _normal(text: pd.Series) -> pd.Series:
    if text.str.isascii().all():
        return text.str.lower()

    return text.str.normalize("NFKC").str.lower().str.replace("−", "-").str.replace("\u2019", "'")
