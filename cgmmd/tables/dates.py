r"""Reading a column as instants in UTC."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from cgmmd.tables.values import MORE_GAPS, TEXT, Spelling, as_text, matches, refuse

__all__ = ["COMPACT_DATE", "DATE", "as_dates"]

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"

COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?"
YEAR_FIRST = rf"\d{{4}}[-/]\d\d?(?:[-/]\d\d?(?:[t ].*)?)?|\d{{4}}\.\d\d?\.\d\d?|{MONTH}[- ]\d{{4}}"
YEAR_LAST = rf"(\d\d?|{MONTH})[-/. ]+(\d\d?|{MONTH})[-/., ]+(\d{{4}}|\d\d)((?:,? .*)?)"
DATE = f"{YEAR_FIRST}|{YEAR_LAST}"
LAST_YEAR, LEAST_BREAK = 2049, 10


def as_dates(column: pd.Series, spelling: Spelling) -> tuple[np.ndarray, Spelling]:
    r"""Returns `datetime64[us]`, and the spelling with the order and the years that they show."""

    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()

    if types.is_datetime64_any_dtype(column):
        dates = _in_utc(column)
    else:
        dates, spelling = _parsed(column, spelling)

    if spelling.first_year is None and len(known := dates[~np.isnat(dates)]):
        ends = np.array([known.min(), known.max()], "datetime64[Y]").astype(int)
        spelling = spelling._replace(first_year=1970 + int(ends.sum()) // 2 - 49)

    return dates, spelling


def _parsed(column: pd.Series, spelling: Spelling) -> tuple[np.ndarray, Spelling]:
    with suppress(pa.ArrowException):  # plain ISO 8601
        if not spelling.missing:
            instants = pa.array(column.astype(TEXT)).cast(pa.timestamp("us"))
            return instants.to_numpy(zero_copy_only=False), spelling

    codes, distinct = as_text(column, MORE_GAPS + spelling.missing).factorize()
    text = pd.Series(distinct, dtype=TEXT).str.normalize("NFKC").str.lower()

    # In GMT+2, pandas would take the sign to mean the opposite of that in +02:00.
    text = text.str.replace(r"\s*(?:utc|gmt)\s*([-+])", r" \1", regex=True)
    text = text.mask(
        matches(text, COMPACT_DATE), text.str[:4] + "-" + text.str[4:6] + "-" + text.str[6:8]
    )
    is_local = matches(text, YEAR_LAST)
    dates = _in_utc(text.where(matches(text, YEAR_FIRST)))

    def refuse_at(places: np.ndarray, reason: str) -> None:
        if len(places):
            refuse(column, np.isin(codes, places), reason)

    if is_local.any():
        first, second, year, time = (p for _, p in text[is_local].str.extract(YEAR_LAST).items())
        places, order = np.flatnonzero(is_local), spelling.dates

        if order == "ymd":
            first, year = year, first
        elif (
            not order
            and (year.astype(int) <= 31).all()
            and year.nunique() > max(20, first.nunique())
        ):
            refuse_at(places, "may start with the year. Set --dates ymd, dmy or mdy.")

        years = year.astype(int).to_numpy()

        if (is_short := years < 100).any():
            if not (start := spelling.first_year or _first_year(years[is_short])):
                refuse_at(places[is_short], "could be in either century. Write all four digits.")

            years = np.where(is_short, (start or 0) + (years - (start or 0)) % 100, years)

        def read(day: pd.Series, month: pd.Series) -> np.ndarray:
            is_swapped = day.str.isalpha()  # a month in words leaves no doubt
            day, month = day.mask(is_swapped, month), month.mask(is_swapped, day)
            month = month.str[:3].replace({m: str(i) for i, m in enumerate(MONTHS, 1)})
            month = month.where(month.astype(int) <= 12)
            return _in_utc(years.astype(str) + ("-" + month + "-" + day + time))

        dmy, mdy = read(first, second), read(second, first)
        faults = np.isnat(dmy).sum(), np.isnat(mdy).sum()

        if not order and (matches(text[is_local], r"\d+\..*").all() or any(faults)):
            order = "dmy" if faults[0] <= faults[1] else "mdy"
        if not order:
            refuse_at(
                places[dmy != mdy], "may start with the day or the month. Set --dates dmy or mdy."
            )

        dates[is_local], spelling = mdy if order == "mdy" else dmy, spelling._replace(dates=order)

    advice = "Mend it, or use --dates, --categories or --ignore."
    refuse_at(np.flatnonzero(np.isnat(dates)), f"is not a date like the others. {advice}")

    return np.append(dates, np.datetime64("NaT", "us"))[codes], spelling


def _first_year(years: np.ndarray) -> int | None:
    r"""Lets years of two digits start after their longest break, so that they stay together."""

    seen = np.unique(years)
    breaks = np.diff(seen, append=seen[0] + 100)
    last = LAST_YEAR - (LAST_YEAR - int(seen[breaks.argmax()])) % 100

    return last - 99 if breaks.max() >= LEAST_BREAK else None


def _in_utc(values: pd.Series) -> np.ndarray:
    values = values.str.upper() if values.dtype == TEXT else values
    instants = pd.to_datetime(values, format="mixed", utc=True, errors="coerce")

    return instants.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
