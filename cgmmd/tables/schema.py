r"""What each column of a table is, and how its values are spelt."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from cgmmd.notices import notify
from cgmmd.tables import values
from cgmmd.tables.dates import COMPACT_DATE, DATE, as_dates
from cgmmd.tables.options import Format
from cgmmd.tables.values import Spelling, as_categories, as_numbers, matches, probed

__all__ = ["Field", "Schema", "code_for_missing", "find_column", "kind_of", "typed"]

Kind = Literal["number", "date", "category", "left out"]

FEW_VALUES, SENTENCE, LEAST_ROWS = 10, 4, 20
MEASURE = r"(?:[^\w\s]{0,3}|[a-z]{3} ) ?[-+]?\d[\d.,' ]*(?:[^\d]{1,10}[23]?)?"  # $12, 3 kg, (4.5)
VERSION = r"\d+(?:\.\d+){2,}"
SHORT_DATE = r"(?:(?:0[1-9]|[12]\d|3[01])\.){2}\d\d"
LONG_DATE = r"\d\d?\.\d\d?\.(?:19|20)\d\d|(?:19|20)\d\d\.\d\d?\.\d\d?"
REFERENCE = r"[a-z].*\d|\d{5,}[a-z]{1,2}"

ID_NAME = r"(?i:(?:^|[\W_])(?:id|uuid|guid|key))$|[a-z]I[dD]$"
SERIAL_NAME = r"(?i)^unnamed: \d+$|(?:^|[\W_])(?:index|idx|rows?|rownames|number|no|nr)\.?$|^#$"
TIME_NAME = r"(?i)^(?:t|x\d*)$|time|year|month|week|day|hour|minute|second|step|period|\bage"
CODE_NAME = r"(?i)(?:^|[\W_])(?:zip|plz|fips)\d?$|(?:zip|post|postal|pin)[\W_]?code(?:$|\W|_prefix)"
VERSION_NAME = r"(?i)version|release|build|firmware"


@dataclass(frozen=True)
class Field:
    r"""One column. Booleans are numbers."""

    name: str
    kind: Kind
    spelling: Spelling

    def read(self, column: pd.Series) -> tuple[Any, "Field"]:
        r"""Returns the column's values, and the field with what they show of their spelling."""

        if self.kind == "category":
            return as_categories(column, self.spelling.missing), self

        found, spelling = (as_dates if self.kind == "date" else as_numbers)(column, self.spelling)

        return found, replace(self, spelling=spelling)

    def __str__(self) -> str:
        decimal, dates, first_year, missing = self.spelling
        is_number, is_date = self.kind == "number", self.kind == "date"
        words: list[Any] = [
            self.kind,
            is_number and decimal == "," and "decimal comma",
            is_date and dates,
        ]
        words.append(first_year and f"two-digit years from {first_year}")
        words.append(self.kind != "left out" and missing and f"missing: {', '.join(missing)}")

        return f"{self.name}: {', '.join(map(str, filter(None, words)))}"


@dataclass(frozen=True)
class Schema:
    r"""The conditions of a table. A model keeps it, and reads its queries by it.

    Arguments:
        fields: The columns.
        positions: How many columns its file had, if that had no header.
    """

    fields: tuple[Field, ...]
    positions: int | None = None

    @property
    def used(self) -> list[Field]:
        return [field for field in self.fields if field.kind != "left out"]

    def for_query(
        self, frame: pd.DataFrame, delimiter: str = "", told: Format | None = None
    ) -> "Schema":
        r"""Returns the schema of a query: this one, unless that shows or is told otherwise."""

        numbers = {values.folded(field.name) for field in self.used if field.kind == "number"}
        frame = frame.loc[:, [values.folded(name) in numbers for name in frame]]
        told, (shown, assumed) = told or Format(), values.decimal_marks(frame, delimiter)
        marks = {field.spelling.decimal for field in self.used if field.kind == "number"}
        is_unclear = delimiter == ";" and not (
            told.decimal or shown or values.decimal_marks(frame)[1]
        )

        def adapted(own: Spelling) -> Spelling:
            mark = told.decimal or ({".", ","} - marks and shown) or own.decimal or assumed

            # Between semicolons, 1,250 may well be decimal, whatever training had.
            if mark == "." and is_unclear:
                mark = None

            dates, missing = told.dates or own.dates, own.missing + told.missing_words

            return Spelling(mark, dates, own.first_year, missing)

        fields = (replace(field, spelling=adapted(field.spelling)) for field in self.fields)

        return replace(self, fields=tuple(fields))


def typed(
    frame: pd.DataFrame,
    spelling: Spelling | None = None,
    chosen: Collection[str] = (),
    kinds: Mapping[str, Kind] = {},
) -> tuple[pd.DataFrame, Schema]:
    r"""Returns the conditions as numbers, dates and categories, less those that say nothing.

    Arguments:
        frame: The cells.
        spelling: That of their file. In a file, whole numbers may turn out to be dates, codes or
            the numbers of the rows. In a frame from Python, they are what their type says.
        chosen: The columns that stay whatever they look like, as categorical ones do.
        kinds: The kinds that were stated.
    """

    columns, fields, is_file = {}, [], spelling is not None
    spelling = spelling or values.spelling_of(frame)

    for doubled in frame.columns[frame.columns.duplicated()]:
        find_column(doubled, frame.columns)

    for name, column in zip(map(str, frame), (column for _, column in frame.items()), strict=True):
        stays = name in (*chosen, *kinds) or isinstance(column.dtype, pd.CategoricalDtype)
        reason = _reason_not_to_read(column, stays, spelling)

        if not reason:
            kind = kinds.get(name) or kind_of(column, spelling, is_file)
            found, field = Field(name, kind, spelling).read(column)
            reason = not stays and _reason_to_leave_out(name, found, is_file and frame.shape[1] > 1)

        if reason:
            notify(f"Column {name!r} is left out: it {reason}.")
            fields.append(Field(name, "left out", Spelling()))
            continue

        while is_file and kind == "number" and (code := code_for_missing(found)) is not None:
            notify(f"In column {name!r}, {code:.15g} is taken for a missing value.")
            found = np.where(found == code, np.nan, found)
            missing = (*field.spelling.missing, f"{code:.15g}")
            field = replace(field, spelling=field.spelling._replace(missing=missing))

        if kind == "category" and not stays and matches(probed(column), MEASURE).mean() >= 0.5:
            notify(f"Column {name!r} is taken as categories, and not as quantities.")

        columns[name], fields = found, [*fields, field]

    if not columns:
        raise ValueError("No column is left to be a condition. --features names some.")

    return pd.DataFrame(columns, copy=False).set_axis(frame.index), Schema(tuple(fields))


def kind_of(column: pd.Series, spelling: Spelling, is_file: bool = False) -> Kind:
    r"""Tells what most values are. The rest are then errors, and never categories."""

    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    if types.is_timedelta64_dtype(column) or (values.is_typed(column) and not is_file):
        return "number"

    name = str(column.name)

    if values.is_plainly_numeric(column) and not re.search(CODE_NAME, name):
        return "number"

    text = probed(column, spelling.missing)
    numeric, dotted = values.looks_numeric(text), matches(text, VERSION)

    if is_file and len(text):
        are_digits = matches(text, r"\d+(?:\.0)?|\d{5}-\d{4}").all()
        is_padded = are_digits and matches(text, r"0\d{4,}").any() and text.str.len().nunique() == 1

        if matches(text, COMPACT_DATE).all() and (text.nunique() > 1 or "date" in name.lower()):
            return "date"
        if is_padded or re.search(CODE_NAME, name):
            return "category"

    if (dotted & ~numeric).any() and (re.search(VERSION_NAME, name) or dotted.mean() >= 0.5):
        may_be_short = "date" in name.lower() or not re.search(VERSION_NAME, name)
        is_date = matches(text[dotted], f"{LONG_DATE}|{SHORT_DATE}" if may_be_short else LONG_DATE)
        return (
            "date"
            if is_date.all() or (spelling.dates and may_be_short and is_date.mean() > 0.1)
            else "category"
        )
    if text.isin(values.BOOLEANS).all() or (numeric | matches(text, values.CLOCK)).mean() >= 0.5:
        return "number"
    if text[numeric].nunique() > FEW_VALUES * text[~numeric].nunique():  # a word for missing
        return "number"
    if matches(text, DATE).mean() >= 0.5:
        return "date"

    are_labels = text.nunique() <= min(FEW_VALUES, len(text) / 2) and not numeric.any()

    return "number" if matches(text, MEASURE).mean() >= 0.5 and not are_labels else "category"


def code_for_missing(numbers: np.ndarray) -> float | None:
    r"""Returns a value such as -999 or 9999 that is in many rows, and far from all the others."""

    for code in (np.fmin.reduce(numbers), np.fmax.reduce(numbers)):
        is_nines = bool(re.fullmatch(r"-9+(?:\.9+)?|99+(?:\.9+)?", f"{code:.12g}"))

        if (is_nines or (code <= -99 and code % 1 == 0)) and (numbers == code).sum() > max(
            2, len(numbers) / 500
        ):
            rest = numbers[(numbers != code) & ~np.isnan(numbers)]
            are_prices = code > 0 and 2 * (rest % 10 == 9).sum() > len(rest)  # 49, 99 and 999
            spread = np.ptp(rest) if len(rest) and not are_prices else 0

            if spread and (abs(rest - code).min() > 3 * spread or code <= -99 < 0 <= rest.min()):
                return float(code)

    return None


def find_column(name: str, names: Collection[str]) -> str | None:
    r"""Returns the column with a name, in any case if need be, unless two have it."""

    found = [n for n in names if n == name]
    found = found or [n for n in names if values.folded(n) == values.folded(name)]

    if found[1:]:
        raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")

    return found[0] if found else None


def _reason_not_to_read(column: pd.Series, stays: bool, spelling: Spelling) -> str | bool:
    if values.is_nested(column):
        return "holds lists, records or bytes"
    if stays:
        return False

    if re.search(ID_NAME, str(column.name)) and column.nunique() > len(column) / 2:
        has_fractions = (pd.to_numeric(column.iloc[:1000], errors="coerce") % 1 > 0).any()
        return not has_fractions and "looks like an identifier"
    if (
        values.is_typed(column)
        or values.is_plainly_numeric(column)
        or re.search(CODE_NAME, str(column.name))
    ):
        return False

    text = probed(column, spelling.missing)
    digits, lettered = matches(text, r"\d+"), text[matches(text, REFERENCE)]
    are_references = lettered.nunique() > 2 and digits.mean() >= 0.5

    return (
        are_references
        and text.nunique() > FEW_VALUES
        and "looks like references, some with letters"
    )


def _reason_to_leave_out(name: str, found: Any, may_count_rows: bool) -> str | bool:
    if isinstance(found, pd.Categorical):
        counts = found.value_counts().drop("", errors="ignore").loc[lambda counts: counts > 0]
        words = np.mean([len(text.split()) for text in counts.index[:1000]] or 0)

        if words >= SENTENCE and (counts == 1).mean() >= 1 / 3:
            return "looks like free text"

        return len(counts) > max(FEW_VALUES, counts.sum() / 2) and "looks like an identifier"

    if found.dtype != float or np.isnan(found).all():
        return bool(pd.isna(found).all()) and "is empty"

    if re.search(SERIAL_NAME, name):
        is_serial = (
            np.ptp(found) < 2 * len(found) and (found % 1 == 0).all() and pd.Index(found).is_unique
        )
    else:
        is_serial = may_count_rows and len(found) >= LEAST_ROWS and not re.search(TIME_NAME, name)
        is_serial = is_serial and found[0] in (0, 1) and (np.diff(found) == 1).all()

    return bool(is_serial) and "only numbers the rows"
