r"""Writing a report: `scores.csv`, the page, the tables and the figures."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.cells import IDENTITY, Setting
from benchmarks.report import latex
from benchmarks.report.comparison import Comparison, comparisons, worth_showing
from benchmarks.report.document import Plot, Section
from benchmarks.report.entries import Column
from benchmarks.report.figures import write_figure
from benchmarks.report.ownership import claim, files_of
from benchmarks.report.page import as_page
from benchmarks.report.sections import matrix, provenance, setting_section, unscored, winners
from benchmarks.report.suite_table import SuiteTable
from benchmarks.report.text import as_markdown, print_section
from benchmarks.store import Record, Store
from benchmarks.store.beside import Beside
from benchmarks.suites import StoredTable
from cgmmd.storage.atomic import replacing
from cgmmd.tables.spreadsheets import inert

__all__ = ["write_report"]

TITLE = "Conditional samplers, compared"
COLUMNS = (*IDENTITY, "metric", "value", "status", "reason", "source", "under_load")


def write_report(
    store: Store, folder: Path, ran: Sequence[Record] | None = None, beside: Beside | None = None
) -> None:
    r"""Reports on every record of a store, and prints the tables of those that just `ran`."""

    if not (records := store.read_all()):
        raise ValueError(f"There are no records in {store.folder / 'records'}.")

    _write_csv(_score_rows(records), store.folder / "scores.csv")

    while records != (records := store.read_all()):  # another run has added some
        _write_csv(_score_rows(records), store.folder / "scores.csv")

    others = beside.matching(records) if beside else []
    found, stored = comparisons(records + others), sorted(store.read_tables(), key=_natural_order)
    tables = [table for own in stored if (table := SuiteTable.of(own, found)).found]
    shown, fresh = worth_showing(found), {record.setting for record in ran or records}
    of_suites, of_settings = [t.section() for t in tables], [*map(setting_section, shown)]

    # The terminal gets a suite's table in place of those of its settings.
    for comparison in worth_showing([c for c in found if c.setting in fresh]):
        if not _is_all_in(comparison, tables):
            print_section(setting_section(comparison))

    for table, section in zip(tables, of_suites, strict=True):
        if any(c.setting in fresh for c in table.found):
            print_section(section)

    for section in of_settings:
        section.plots = [plot for plot in section.plots if not _is_pictured(plot, tables)]

    figures = [plot.name for section in of_suites + of_settings for plot in section.plots]
    alone = {f"{section.name}.tex": section for section in of_settings if section.formats}
    claim(folder, [*files_of([section.name for section in of_suites], figures), *alone])
    sizes = _write_figures(of_suites + of_settings, store.folder, folder)

    for table, section in zip(tables, of_suites, strict=True):
        _write(as_markdown([section]), folder / f"{section.name}.md")
        _write(latex.as_tables(section), folder / f"{section.name}.tex")
        _write_csv(table.csv_rows(), folder / f"{section.name}.csv")

    for name, section in alone.items():
        _write(latex.as_tables(section), folder / name)

    first = [section for section in [winners(shown)] if section.sheets] + of_suites
    last = [matrix(records), unscored(records), provenance(records + others)]
    sections = first + of_settings + last

    _write_csv(_summary_rows(shown), folder / "report.csv")
    _write(as_markdown(sections, TITLE), folder / "report.md")
    _write(latex.as_document(sections), folder / "report.tex")
    _write(as_page(sections, TITLE, first + last, sizes), folder / "index.html")

    print(f"\nWrote {store.folder / 'scores.csv'} and {folder / 'index.html'}.")


def _write_figures(
    sections: Sequence[Section], results: Path, folder: Path
) -> dict[str, tuple[int, int]]:
    r"""Returns the size of each figure, and takes those with nothing to show from their section."""

    drawn = {p.name: write_figure(p, results, folder) for part in sections for p in part.plots}

    for section in sections:
        empty = [plot for plot in section.plots if not drawn[plot.name]]
        section.plots = [plot for plot in section.plots if drawn[plot.name]]
        remarks = (f"These cells have nothing to show in the figure {p.kind!r}." for p in empty)
        section.notes = [*section.notes, *remarks]

    return {name: size for name, size in drawn.items() if size}


def _is_all_in(comparison: Comparison, tables: Sequence[SuiteTable]) -> bool:
    own = (c for table in tables for c in table.found if c.setting == comparison.setting)

    return {row.key for row in comparison.rows} <= {row.key for c in own for row in c.rows}


def _is_pictured(plot: Plot, tables: Sequence[SuiteTable]) -> bool:
    r"""Tells whether the suites' figures already show all that this one would."""

    alike = [table for table in tables if table.table.figure == plot.kind]

    return plot.kind in ("draws", "grids", "seeds") and _is_all_in(plot.found[0], alike)


def _natural_order(table: StoredTable) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), table.name)


def _score_rows(records: Sequence[Record]) -> Iterator[Sequence[Any]]:
    yield COLUMNS

    for record in records:
        start, end = record.identity.values(), (record.status, record.reason, record.source)
        for metric, value in record.scores.items() or [("", "")]:
            under_load = bool(metric == "fit_seconds" and record.under_load)
            yield *start, metric, value, *end, under_load


def _summary_rows(found: Sequence[Comparison]) -> Iterator[Sequence[Any]]:
    names = "method", "method_variant", "metric", "mean", "standard_error", "seeds", "tied"
    yield *Setting._fields, *names, "older_code", "is_a_bound", "beside", "other_machine"

    for comparison in found:
        for metric in comparison.metrics:
            for row, entry in zip(comparison.rows, Column(metric).entries(comparison), strict=True):
                if estimate := row.estimate(metric):
                    numbers = (v if v is None else float(f"{v:.6g}") for v in estimate)
                    rest = len(row.values(metric)), entry.is_tied, comparison.older_exam
                    marks = row.is_bound(metric), row.beside, metric in row.elsewhere
                    yield *comparison.setting, *row.key[:2], metric, *numbers, *rest, *marks


def _write_csv(rows: Iterable[Sequence[Any]], path: Path) -> None:
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        cells = ([inert(v) if isinstance(v, str) else v for v in row] for row in rows)
        csv.writer(file, lineterminator="\n").writerows(cells)


def _write(text: str, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")
