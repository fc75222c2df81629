r"""The section that a suite asks for: all its settings in one table, and one figure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any, Self

from benchmarks.metrics import METRICS
from benchmarks.report.comparison import Comparison, Estimate, Row, labels, named, worth_showing
from benchmarks.report.document import FORMATS, Entry, Plot, Section, Sheet
from benchmarks.report.entries import (
    Column,
    format_estimate,
    heading_of,
    name_entry,
    place_of,
    seeds_entry,
)
from benchmarks.report.notes import legend, notes
from benchmarks.report.printed import SOURCE, printed_sheets
from benchmarks.suites import StoredTable

__all__ = ["SuiteTable"]


@dataclass
class SuiteTable:
    r"""A suite's table, and the comparisons that it shows, cut down to its own rows."""

    table: StoredTable
    found: list[Comparison]

    @classmethod
    def of(cls, table: StoredTable, found: Sequence[Comparison]) -> Self:
        titles, shown = {(m, variant, ""): title for m, variant, title in table.rows}, []

        for comparison in (c for setting in table.settings for c in found if c.setting == setting):
            titles |= {row.key: "" for row in comparison.rows if row.beside}
            rows = named(replace(r, name=titles[r.key]) for r in comparison.rows if r.key in titles)

            if table.figure in ("draws", "seeds"):  # these follow the suite, and not the scores
                rows.sort(key=lambda row: list(titles).index(row.key))
            if rows:
                shown.append(replace(comparison, rows=rows))

        return cls(table, worth_showing(shown))

    def section(self) -> Section:
        t, scored = self.table, [c for c in self.found if c.metrics]
        title, remarks = t.title or t.name, notes(self.found, t.metrics)

        if t.blocks == "metrics" and scored:
            sheets = [self._of_a_column(*item, scored) for item in self._columns(scored).items()]
            counts = sorted({len(row.scored) for c in scored for row in c.rows} - {0})
            remarks.insert(0, f"Seeds: {' or '.join(map(str, counts))}.")
        else:
            sheets = [*map(self._of_a_setting, scored), *self._printed()]

        if "c2st" in t.metrics and (printed := printed_sheets(scored)):
            place = 1 if t.blocks == "metrics" else len(sheets)
            sheets[place:place], remarks = printed, [*remarks, SOURCE]
        if scored and (absent := [m for m in t.metrics if not any(m in c.metrics for c in scored)]):
            remarks.append(f"These cells have no {' and no '.join(absent)}.")

        kinds = filter(None, [t.figure] if scored else [])
        shown = scored, t.metrics[0], t.observations or 2
        plots = [Plot(t.name, kind, title, *shown) for kind in kinds]

        return Section(
            t.name, title, t.caption, sheets, legend(sheets) + remarks, plots, [*FORMATS]
        )

    def csv_rows(self) -> Iterator[list[Any]]:
        metrics = self.table.metrics
        rows = [(comparison, row) for comparison in self.found for row in comparison.rows]
        bounded = [m for m in metrics if any(row.is_bound(m) for _, row in rows)]
        apart = [m for m in metrics if any(m in row.elsewhere for _, row in rows)]
        extras = [f"{m}_error" for m in metrics] + [f"{m}_is_a_bound" for m in bounded]
        extras += [f"{m}_other_machine" for m in apart]

        yield ["source", "setting", "method", *metrics, *extras]

        for comparison, row in rows:
            means, errors = zip(*(row.estimate(m) or (None, None) for m in metrics), strict=True)
            flags = *map(row.is_bound, bounded), *(m in row.elsewhere for m in apart)
            yield [row.beside or "measured", comparison.title, row.name, *means, *errors, *flags]

        for method, values in self.table.printed.items():
            yield ["printed", self._printed_title, method, *map(values.get, metrics)]

    @property
    def _printed_title(self) -> str:
        return f"As printed in {self.table.printed_in}"

    def _columns(self, found: Sequence[Comparison]) -> dict[str, Column]:
        r"""Returns C2ST at the pictured observations that all settings share, and the metrics."""

        views = [[(place_of(view), view["observation"]) for view in c.views] for c in found]
        shared = [
            view for view in views[0][: self.table.observations] if all(view in v for v in views)
        ]
        columns = {f"C2ST at {place}": Column("c2st", number) for place, number in shared}

        return columns | {heading_of(metric): Column(metric) for metric in self.table.metrics}

    def _of_a_setting(self, comparison: Comparison) -> Sheet:
        rows, columns = comparison.rows, {}

        for heading, column in self._columns([comparison]).items():
            columns[heading] = column.entries(comparison)
            if self.table.figure == "seeds" and column.observation is None:
                columns[f"deviation of {column.metric}"] = [_spread(r, column.metric) for r in rows]

        lines = zip(map(name_entry, rows), map(seeds_entry, rows), *columns.values(), strict=True)

        return Sheet(comparison.title, ["method", "seeds", *columns], [*map(list, lines)])

    def _of_a_column(self, heading: str, column: Column, found: Sequence[Comparison]) -> Sheet:
        r"""Sets the methods against the settings, with whichever are more down the side."""

        rows, names = self._distinct_rows(found), labels(found)
        columns = [
            dict(zip((row.key for row in c.rows), column.entries(c), strict=True)) for c in found
        ]
        lines = [[own.get(row.key, Entry("–")) for own in columns] for row in rows]

        if len(rows) >= len(found):
            lines = [[name_entry(row), *line] for row, line in zip(rows, lines, strict=True)]
            return Sheet(heading, ["method", *names], lines)

        sides = [Entry(name, link=c.file_name) for name, c in zip(names, found, strict=True)]
        lines = [*map(list, zip(sides, *lines, strict=True))]

        return Sheet(heading, ["task", *(row.name for row in rows)], lines)

    def _distinct_rows(self, found: Sequence[Comparison]) -> list[Row]:
        r"""Returns one row for each method, in the order of their mean scores, references last."""

        rows, first = [row for c in found for row in c.rows], Column(self.table.metrics[0])

        def place(row: Row) -> tuple[bool, float]:
            ranks = (first.entry(other).rank for other in rows if other.key == row.key)
            return row.is_reference, fmean([r for r in ranks if r is not None] or [math.inf])

        distinct = list({row.key: row for row in rows}.values())

        return distinct if self.table.figure == "draws" else sorted(distinct, key=place)

    def _printed(self) -> list[Sheet]:
        def entry(metric: str, value: float | None) -> Entry:
            return (
                Entry("–")
                if value is None
                else Entry(f"{value:g}", METRICS[metric].shortfall(value))
            )

        metrics = [
            m for m in self.table.metrics if any(m in v for v in self.table.printed.values())
        ]
        rows = [
            [Entry(method, method=method), *(entry(m, values.get(m)) for m in metrics)]
            for method, values in self.table.printed.items()
        ]

        return [Sheet(self._printed_title, ["method", *map(heading_of, metrics)], rows)] * bool(
            rows
        )


def _spread(row: Row, metric: str) -> Entry:
    r"""Returns the deviation over the seeds, with the standard error that normal scores give it."""

    if len(values := row.values(metric)) < 2:
        return Entry("–")

    deviation = stdev(values.values())
    estimate = Estimate(deviation, deviation / math.sqrt(2 * (len(values) - 1)))

    return Entry(format_estimate(estimate, metric), deviation)
