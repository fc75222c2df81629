r"""Tables of mean ± standard error, for the terminal and as Markdown."""

import math
import re
import shutil
from collections.abc import Iterator

from tabulate import tabulate

from benchmarks.metrics import METRICS, Metric
from benchmarks.report.comparison import REFERENCE_ROWS, Comparison, Estimate, Row

__all__ = ["as_markdown", "escape", "format_estimate", "load_mark", "notes", "print_comparison"]

WIDEST = 120  # where there is no terminal


def as_markdown(comparison: Comparison) -> str:
    parts = [f"## {escape(comparison.title)}"]

    for metrics in _quality_and_cost(comparison):
        header, *rows = ([escape(text) for text in row] for row in _cells(comparison, metrics))
        parts.append(tabulate(rows, header, "github", disable_numparse=True))

    parts.append("\n".join(f"- {escape(note)}" for note in notes(comparison)))

    return "\n\n".join(parts)


def print_comparison(comparison: Comparison) -> None:
    r"""Prints as many tables as it takes to fit the terminal without cutting a number."""

    width, parts = shutil.get_terminal_size((WIDEST, 0)).columns, [comparison.title]

    def table(metrics: list[str]) -> str:
        return tabulate(_cells(comparison, metrics), "firstrow", disable_numparse=True)

    for metrics in _quality_and_cost(comparison):
        while metrics:
            count = len(metrics)

            while count > 1 and len(table(metrics[:count]).splitlines()[1]) > width:
                count -= 1

            parts.append(table(metrics[:count]))
            metrics = metrics[count:]

    print("", "\n\n".join([*parts, "\n".join(notes(comparison))]), sep="\n")


def _quality_and_cost(comparison: Comparison) -> list[list[str]]:
    kinds = (
        [m for m in comparison.metrics if METRICS[m].is_cost == cost] for cost in (False, True)
    )

    return [metrics for metrics in kinds if metrics]


def _cells(comparison: Comparison, metrics: list[str]) -> list[list[str]]:
    def heading(name: str) -> str:
        best = METRICS[name].best
        aim = {"lower": "↓", "higher": "↑"}[best] if isinstance(best, str) else f"→ {best:g}"
        return f"{name} {aim}{' †' * comparison.is_blind(name)}"

    cells = [["method", "seeds", *map(heading, metrics)]]

    for row in comparison.rows:
        scored, tried = len(row.scored), len(row.records)
        seeds = str(tried) if scored == tried else f"{scored} of {tried}"
        values = (format_estimate(row.estimate(n), METRICS[n]) + load_mark(row, n) for n in metrics)
        cells.append([row.name, seeds, *values])

    return cells


def load_mark(row: Row, metric: str) -> str:
    return " (busy)" * (metric == "fit_seconds" and row.was_under_load)


def format_estimate(estimate: Estimate | None, metric: Metric) -> str:
    if estimate is None:
        return "–"

    decimals = metric.decimals

    if metric.is_cost:
        is_whole = float(estimate.mean).is_integer()
        decimals = 0 if is_whole else max(0, 2 - math.floor(math.log10(estimate.mean)))

    shown = [estimate.mean, estimate.error] if estimate.error else [estimate.mean]

    return " ± ".join(f"{value:z,.{decimals}f}" for value in shown)


def notes(comparison: Comparison, flags: bool = True) -> Iterator[str]:
    r"""Yields what a reader of its table must know. With `flags`, the table marks blind metrics."""

    scored = [record for row in comparison.rows for record in row.scored]

    if any(len(row.scored) > 1 for row in comparison.rows):
        yield "Each entry is a mean ± its standard error over the seeds."
    if flags and any(map(comparison.is_blind, comparison.metrics)):
        yield "† This metric cannot tell marginal, which ignores x, from the best row."
    if any(row.was_under_load for row in comparison.rows):
        yield "A fit time marked (busy) was taken under load, while other cells ran."
    if not any(row.method in REFERENCE_ROWS for row in comparison.rows):
        yield f"For reference rows, add {','.join(REFERENCE_ROWS)} to the methods."
    if counts := next((r["details"]["images"] for r in scored if "images" in r["details"]), None):
        seeds = len({record["seed"] for record in scored})
        yield (
            f"PSNR and SSIM are means over images, with pixels in [0, 1] and a data range of 1: of "
            f"one draw on {counts['one_draw']:,} test images, and of the mean of 16 draws on a "
            f"fixed {counts['many_draws']:,}, which the other scores use too. Seeds: {seeds}."
        )
        yield "PSNR and SSIM reward a collapsed sampler: read them beside the spread ratio."

    for row in comparison.rows:
        if row.scored and row.scored[0].get("label"):
            yield f"{row.name} is {row.scored[0]['label']}."
        if any(record.get("fitted_elsewhere") for record in row.scored):
            yield f"{row.name} was fitted on another device, whose table has the fit time."
        if row.outdated:
            yield f"{row.name}: {row.outdated} more seeds ran on older code, and are left out."

        for record in row.records:
            if record["status"] != "ok":
                yield f"{row.name}, seed {record['seed']}, {record['status']}. {record['reason']}"

    timed = (record for record in scored if "timing" in record["details"])

    yield from dict.fromkeys(_timing_note(record) for record in timed)


def _timing_note(record: dict) -> str:
    hardware = record["hardware"]
    timing = hardware | record["details"]["timing"]
    names = dict.fromkeys(part["gpu"] or part["processor"] for part in (hardware, timing))
    place = ", and draws on ".join(names)

    return (
        f"Times on {place}. Threads: {hardware['threads']} to "
        f"fit, {timing['threads']} to draw. A batch is one draw at each of {timing['batch']} rows."
    )


def escape(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
