r"""The sections of every report: the winners, each setting in full, and how the cells ran."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product

from benchmarks.metrics import METRICS
from benchmarks.report.comparison import REFERENCE_ROWS, Comparison, labels
from benchmarks.report.document import Entry, Plot, Section, Sheet
from benchmarks.report.entries import Column, heading_of, name_entry, seeds_entry
from benchmarks.report.notes import larger_budgets, legend, notes
from benchmarks.report.printed import SOURCE, printed_sheets
from benchmarks.store import Record

__all__ = ["matrix", "provenance", "setting_section", "unscored", "winners"]


def winners(found: Sequence[Comparison]) -> Section:
    r"""Names the best method of each setting that has rivals, with its costs and its ties."""

    rows, remarks, costs = [], list[str](), ("fit_seconds", "seconds_per_batch")

    for comparison, label in zip(found, labels(found), strict=True):
        if (metric := comparison.leading_metric) and (rivals := comparison.rivals(metric)) > 1:
            tied = comparison.tied(metric)
            remarks += larger_budgets(tied)
            rows.append([
                Entry(label, link=comparison.file_name),
                name_entry(tied[0]),
                Entry(", ".join(row.name for row in tied[1:]) or "–"),
                Entry(heading_of(metric)),
                *(Column(name).entry(tied[0]) for name in (metric, *costs)),
                seeds_entry(tied[0]),
                Entry(str(rivals), -rivals),
            ])  # fmt: skip

    header = ["task", "best", "tied with it", "by", "score", *map(heading_of, costs)]
    sheets = [Sheet("", [*header, "seeds", "methods"], rows, labels=4)] if rows else []
    caption = "The best method of each table, and what it costs. A batch has 128 draws."

    if any(comparison.setting.preset == "smoke" for comparison in found):
        caption += " These are smoke runs, whose scores mean nothing."

    remarks = [*legend(sheets), *dict.fromkeys(remarks)]

    return Section("winners", "Which method wins where", caption, sheets, remarks)


def setting_section(comparison: Comparison) -> Section:
    r"""Gives every score of one setting: those of quality and of calibration, and the costs."""

    sheets, rows, metrics = [], comparison.rows, comparison.metrics
    remarks, blind = notes([comparison], metrics), list(filter(comparison.is_blind, metrics))

    for part in ("quality", "calibration", "cost"):
        if own := [name for name in metrics if _part_of(name) == part]:
            header, words = (
                ["method", "seeds", *(heading_of(m, in_words) + " †" * (m in blind) for m in own)]
                for in_words in (False, True)
            )
            columns = [Column(name).entries(comparison) for name in own]
            lines = zip(map(name_entry, rows), map(seeds_entry, rows), *columns, strict=True)
            sheets.append(Sheet("", header, [*map(list, lines)], words=words))

    if "c2st" in metrics and (printed := printed_sheets([comparison])):
        sheets[1:1], remarks = printed, [*remarks, SOURCE]
    if metrics and not any(row.is_reference for row in rows):
        remarks.append(f"For reference rows, add {','.join(REFERENCE_ROWS)} to the methods.")

    name, title, leading = comparison.file_name, comparison.title, comparison.leading_metric
    timed = {row.method for row in rows if not row.is_reference and row.values("seconds_per_batch")}
    kinds = {
        "seeds": leading
        and comparison.rivals(leading) > 1
        and any(r.beside or r.scored[1:] for r in rows),
        "front": leading and len(timed) > 1,
        "draws": comparison.views,
        "grids": any(row.detail("grid") for row in rows),
        "ranks": any(row.detail("rank_counts") for row in rows),
    }
    plots = [Plot(f"{name}-{k}", k, title, [comparison], leading or "") for k in kinds if kinds[k]]

    return Section(name, title, "", sheets, legend(sheets) + remarks, plots, ["tex"] * bool(sheets))


def matrix(records: Sequence[Record]) -> Section:
    r"""Tells for each task and method how far it has been run, at any size and with any options."""

    reasons, pairs = list(_by_reason(records)), defaultdict(list)

    for record in records:
        pairs[record.task, record.method].append(record)

    def state(record: Record) -> Entry:
        if record.status == "ok":
            return Entry("smoke", 2) if record.preset == "smoke" else Entry("full", 0, True)

        word, rank = ("failed", 1) if record.status == "failed" else ("skip", 3)
        number = reasons.index((record.status, record.reason)) + 1

        return Entry(f"{word} {number}", rank, link="unscored")

    tasks, methods = (sorted({pair[i] for pair in pairs}) for i in (0, 1))
    rows = {task: [Entry(task)] for task in tasks}

    for task, method in product(tasks, methods):
        states = map(state, pairs[task, method])
        rows[task].append(min(states, key=lambda entry: entry.rank or 0, default=Entry("–")))

    caption = (
        "A full result has the preset cpu or full. A smoke run only proves that the pair runs. "
        "A number is that of a reason below, and a dash means that this report has no such cell."
    )
    sheet = Sheet("", ["task", *methods], list(rows.values()))

    return Section("matrix", "What has been run", caption, [sheet])


def unscored(records: Sequence[Record]) -> Section:
    rows = []

    for number, ((status, reason), own) in enumerate(_by_reason(records).items(), 1):
        methods, tasks = (
            ", ".join(sorted({r.identity[part] for r in own})) for part in ("method", "task")
        )
        texts = map(Entry, (status, reason, methods, tasks))
        rows.append([Entry(str(number), number), *texts, Entry(str(len(own)), -len(own))])

    sheet = Sheet("", ["number", "status", "reason", "methods", "tasks", "cells"], rows, labels=5)
    content = ("", [sheet]) if rows else ("There are none.", [])

    return Section("unscored", "Failed and skipped cells", *content)


def provenance(records: Sequence[Record]) -> Section:
    r"""Counts the cells by their command, their code, their libraries and their hardware."""

    counts = Counter[tuple[str, str]]()

    for record in records:
        counts.update({
            ("command", record.command),
            ("commit", record.commit or ""),
            ("hardware", _spelt(record.hardware.model_dump())),
            ("versions", _spelt(record.versions)),
        })  # fmt: skip

    known = sorted((what, text, n) for (what, text), n in counts.items() if text)
    rows = [[Entry(what), Entry(text), Entry(str(n), -n)] for what, text, n in known]
    sheet = Sheet("", ["what", "value", "cells"], rows, labels=2)

    return Section("provenance", "Commands, versions and hardware", "", [sheet])


def _part_of(name: str) -> str:
    metric = METRICS[name]

    if metric.is_cost:
        return "cost"

    return "calibration" if metric.module in ("calibration", "support") else "quality"


def _by_reason(records: Sequence[Record]) -> dict[tuple[str, str], list[Record]]:
    groups = defaultdict(list)

    for record in records:
        if record.status != "ok":
            groups[record.status, record.reason].append(record)

    return dict(sorted(groups.items()))


def _spelt(values: dict) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items() if value is not None)
