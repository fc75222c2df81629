r"""Reading a column as numbers, dates or categories.

A column's `attrs` may hold its file's `decimal` mark, the order of its `dates`, and further words
for `missing` values.
"""

import re
import unicodedata
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

__all__ = [
    "TEXT",
    "Kind",
    "are_measures",
    "as_categories",
    "as_days",
    "as_labels",
    "as_numbers",
    "days_and_order",
    "decimal_mark",
    "folded",
    "is_nested",
    "kind_of",
    "looks_numeric",
    "present",
    "refuse",
]

Kind = Literal["number", "date", "category"]

TEXT = pd.StringDtype("pyarrow")
GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
MORE_GAPS = ("none", "?", ".", "-", "--", "–", "—")  # among categories, these are values
BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
PROBED_ROWS, FEW_LABELS = 2000, 10

NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[ '{g}]\d{{3}})+)(?:[{d}]\d*)?|[{d}]\d+)(?:e[-+]?\d+)?"
NUMBERS = {".": NUMBER.format(d=".", g=","), ",": NUMBER.format(d=",", g=".")}
GROUPS = {".": "[ ',]", ",": "[ '.]"}
EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # thousands, or three decimals
MEASURE = r"(?:[^\w\s]{0,3}|[a-z]{3} ) ?[-+]?\d[\d.,' ]*(?:[^\d]{1,10}[23]?)?"  # $12, 3 kg, (4.5)

CLOCK = r"\d+:\d\d(?::\d\d(?:\.\d+)?)?"
ISO_DATE = r"\d{4}[-/]\d\d?(?:[-/]\d\d?(?:[t ].*)?)?|\d{4}\.\d\d?\.\d\d?"
LOCAL_DATE = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)((?:,? .*)?)"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WORDED_DATE = rf"(?:\d\d?[-. ]+{MONTH}|{MONTH}\.? \d\d?)[-,. ]+\d{{2,4}}(?:,? .*)?"
WORDED_DATE += rf"|{MONTH}[- ]\d{{4}}"


def folded(name: Any) -> str:
    r"""Returns a column's name without the differences that people overlook."""

    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def kind_of(column: pd.Series) -> Kind:
    r"""Tells what most values are. The rest are then errors, and never categories."""

    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    if _is_typed(column):
        return "number"

    text = present(column)
    text = _normal(text.iloc[:: 1 + len(text) // PROBED_ROWS])
    numeric = looks_numeric(text)

    if text.isin(BOOLEANS).all() or (numeric | _matches(text, CLOCK)).mean() >= 0.5:
        return "number"
    if _matches(text, f"{ISO_DATE}|{LOCAL_DATE}|{WORDED_DATE}").mean() >= 0.5:
        return "date"

    are_labels = text.nunique() <= min(FEW_LABELS, len(text) / 2) and not numeric.any()

    return "number" if are_measures(text) and not are_labels else "category"


def are_measures(text: pd.Series) -> bool:
    r"""Tells whether most values are numbers with a unit or a sign, or labels such as 2nd."""

    return bool(_matches(text.str.lower(), MEASURE).mean() >= 0.5)


def present(column: pd.Series) -> pd.Series:
    r"""Returns the values that are not gaps, as text."""

    return _text(column, GAPS + MORE_GAPS).dropna()


def is_nested(column: pd.Series) -> bool:
    r"""Tells whether a column holds lists, records or bytes."""

    first: Any = column.dropna().iloc[:1] if types.is_object_dtype(column) else []

    return any(isinstance(value, bytes) or types.is_list_like(value) for value in first)


def looks_numeric(text: pd.Series) -> np.ndarray:
    return _matches(text.str.lower(), "|".join(NUMBERS.values()))


def decimal_mark(frame: pd.DataFrame, usual: str | None) -> str | None:
    r"""Returns the mark that a table's numbers show, or `usual` if none has a clear one."""

    head = frame.iloc[:PROBED_ROWS]
    untyped = head.loc[:, [not (_is_typed(c) or is_nested(c)) for _, c in head.items()]]
    cells = _normal(pd.Series(untyped.to_numpy().ravel(), dtype=object).astype(TEXT).dropna())
    point, comma = (_matches(cells, pattern) for pattern in NUMBERS.values())

    if (point & ~comma).any() != (comma & ~point).any():
        return "." if (point & ~comma).any() else ","

    return None if (comma & cells.str.contains(",").to_numpy(bool)).any() else usual


def as_numbers(column: pd.Series) -> np.ndarray:
    r"""Returns float64, with NaN for gaps. Booleans are 0 and 1, and durations are seconds."""

    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()

    numbers = column.to_numpy(float, na_value=np.nan) if _is_typed(column) else _parsed(column)

    if codes := column.attrs.get("missing"):  # such as -999, however it is spelt
        numbers = np.where(np.isin(numbers, pd.to_numeric(codes, errors="coerce")), np.nan, numbers)

    if np.isinf(numbers).any():
        refuse(column, np.isinf(numbers), "is infinite. Mend it, or name it with --missing.")

    return numbers


def as_days(column: pd.Series) -> np.ndarray:
    r"""Returns the days since 1970 in UTC, with NaN for gaps."""

    return days_and_order(column)[0]


def days_and_order(column: pd.Series) -> tuple[np.ndarray, str | None]:
    r"""Also returns the order of day and month, where that was stated or the dates show it."""

    order = column.attrs.get("dates")

    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if types.is_datetime64_any_dtype(column):
        return _days(pd.to_datetime(column, utc=True)), order

    codes, distinct = _text(column, GAPS + MORE_GAPS).factorize()
    text = pd.Series(distinct, dtype=TEXT).str.normalize("NFKC")
    is_iso, is_local = (_matches(text.str.lower(), form) for form in (ISO_DATE, LOCAL_DATE))

    def parsed(values: pd.Series, form: str) -> np.ndarray:
        return _days(pd.to_datetime(values, format=form, utc=True, errors="coerce"))

    days = parsed(text.where(is_iso), "ISO8601")
    rest = np.isnan(days) & (is_iso | _matches(text.str.lower(), WORDED_DATE))
    days[rest] = parsed(text[rest], "mixed")

    if is_local.any():
        first, second, year, time = (p for _, p in text[is_local].str.extract(LOCAL_DATE).items())
        year = year.where(year.str.len() == 4, np.where(year < "69", "20", "19") + year)
        dmy = parsed(
            year + "-" + second.where(second.astype(int) <= 12) + "-" + first + time, "mixed"
        )
        mdy = parsed(
            year + "-" + first.where(first.astype(int) <= 12) + "-" + second + time, "mixed"
        )
        faults = np.isnan(dmy).sum(), np.isnan(mdy).sum()

        if not order and (_matches(text[is_local], r"\d+\..*").all() or any(faults)):
            order = "dmy" if faults[0] <= faults[1] else "mdy"
        if not order and (dmy != mdy).any():
            unclear = np.isin(codes, np.flatnonzero(is_local)[dmy != mdy])
            refuse(column, unclear, "may start with the day or the month. Set --dates dmy or mdy.")

        days[is_local] = mdy if order == "mdy" else dmy

    if np.isnan(days).any():
        wrong = np.isin(codes, np.flatnonzero(np.isnan(days)))
        refuse(column, wrong, "is not a date like the others. Mend it, or use --dates or --ignore.")

    return np.append(days, np.nan)[codes], order


def as_categories(column: pd.Series) -> pd.Categorical:
    r"""Returns one spelling of each value, and `""` for gaps.

    Case and a final stop do not count in words of over three letters. They do in codes like Aa.
    """

    codes, distinct = _text(column, GAPS).factorize()
    text = (
        pd.Series(distinct, dtype=TEXT).str.normalize("NFKC").str.replace(r"\s+", " ", regex=True)
    )
    text = text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    word = text.str.rstrip(".").str.lower()
    names = pd.Categorical([*word.where((word.str.len() > 3) | word.isin(BOOLEANS), text), ""])

    return names[codes].remove_unused_categories()


def as_labels(column: pd.Series) -> pd.Categorical:
    r"""Returns the commonest spelling of each category, and NaN for gaps."""

    categories = np.asarray(as_categories(column), object)
    spellings = pd.DataFrame({"category": categories, "text": _text(column, GAPS).to_numpy()})
    commonest = spellings.value_counts().index.to_frame(index=False).drop_duplicates("category")

    return pd.Categorical(spellings.category.map(dict(commonest.to_numpy())))


def refuse(column: pd.Series, wrong: np.ndarray, reason: str) -> NoReturn:
    r"""Raises a `ValueError` that names the first of the `wrong` values, and counts the others."""

    first, others = int(wrong.argmax()), int(wrong.sum()) - 1
    place = f"line {column.index[first]}" if column.index.name == "line" else f"row {first}"
    value = repr(str(column.iloc[first])[:60]) + f" (and {others:,} more)" * bool(others)

    raise ValueError(f"In column {column.name!r}, {place}, the value {value} {reason}")


def _parsed(column: pd.Series) -> np.ndarray:
    text, mark = _text(column, GAPS + MORE_GAPS), column.attrs.get("decimal")

    if (
        text.iloc[:PROBED_ROWS].str.contains(":").any()
        and (_matches(text, CLOCK) | text.isna()).all()
    ):
        whole = text.where(text.str.count(":") == 2, text + ":00")
        return pd.to_timedelta(whole).dt.total_seconds().to_numpy(float)

    if mark != "." or not (_matches(text, r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?") | text.isna()).all():
        text = _normal(text)
        text = text.replace(BOOLEANS) if text.isin(BOOLEANS).any() else text
        wrong = {m: ~_matches(text, form) & text.notna().to_numpy() for m, form in NUMBERS.items()}
        counts = {m: int(rows.sum()) for m, rows in wrong.items()}

        if min(counts.values()):
            advice = "Mend it, or use --missing (a gap), --categories or --ignore (the column)."
            refuse(column, min(wrong.values(), key=np.sum), f"is not a plain number. {advice}")
        if max(counts.values()):
            mark = min(counts, key=counts.__getitem__)
        elif mark is None and (unclear := _matches(text, EITHER)).any():
            refuse(column, unclear, "may have thousands or decimals. Set --decimal . or ,")

        text = text.str.replace(GROUPS[mark or "."], "", regex=True).str.replace(",", ".")

    return pc.cast(pa.array(text), pa.float64()).to_numpy(zero_copy_only=False)


def _is_typed(column: pd.Series) -> bool:
    is_real = types.is_numeric_dtype(column) and not types.is_complex_dtype(column)

    return is_real or types.is_timedelta64_dtype(column)


def _text(column: pd.Series, gaps: tuple[str, ...]) -> pd.Series:
    text = column.astype(TEXT).str.strip()

    return text.mask(text.str.lower().isin([*gaps, *column.attrs.get("missing", ())]))


def _normal(text: pd.Series) -> pd.Series:
    return text.str.normalize("NFKC").str.lower().str.replace("−", "-").str.replace("\u2019", "'")


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$")

    return found.fill_null(False).to_numpy(zero_copy_only=False)


def _days(times: pd.Series) -> np.ndarray:
    microseconds = times.dt.tz_localize(None).to_numpy("datetime64[us]")

    return (microseconds - np.datetime64(0, "s")) / np.timedelta64(1, "D")
