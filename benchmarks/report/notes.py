r"""What a reader of a table must know."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.report.comparison import Comparison, Row
from benchmarks.report.document import Sheet
from benchmarks.store import Record

__all__ = ["larger_budgets", "legend", "notes"]

BLIND = "† This metric cannot tell marginal, which ignores x, from the best row."
TIES = (
    "Marked entries are the best, or tied with it: a paired t-test over the seeds cannot tell them "
    "from it at 5%, or their single seeds are very close. Reference rows do not compete."
)
MARKS = {
    "±": "An entry with ± is a mean and its standard error over the seeds.",
    "!": "A score with ! is worse than that of marginal, which ignores x.",
    "≥": "A C2ST after ≥ does not compete: the draws repeat few values, which flatters it.",
    "(busy)": "A fit time marked (busy) was taken under load, while other cells ran.",
    "‡": "A time with ‡ is from another machine, and is not ranked with the others.",
}


def legend(sheets: Sequence[Sheet]) -> list[str]:
    r"""Explains the marks that some tables have."""

    entries = [entry for sheet in sheets for row in sheet.rows for entry in row[sheet.labels :]]
    is_blind = any(heading.endswith(" †") for sheet in sheets for heading in sheet.header)
    marks = [note for mark, note in MARKS.items() if any(mark in entry.text for entry in entries)]

    return [BLIND] * is_blind + [TIES] * any(entry.is_tied for entry in entries) + marks


def notes(found: Sequence[Comparison], metrics: Sequence[str]) -> list[str]:
    r"""Returns the notes for a table of some metrics."""

    rows = [row for comparison in found for row in comparison.rows]
    of_each = (note for comparison in found for note in _notes(comparison, metrics))

    return list(dict.fromkeys([*_origins(rows), *_tuning(rows), *of_each]))


def larger_budgets(rows: Sequence[Row]) -> Iterator[str]:
    r"""Names the rows that had more pairs than their table says, as sequential methods do."""

    for row in rows:
        if (pairs := row.estimate("training_pairs")) and pairs.mean > row.scored[0].n_train:
            yield (
                f"{row.name} had {row.scored[0].n_train:,} pairs for each observation, "
                f"and {pairs.mean:,.0f} in all."
            )


def _origins(rows: Sequence[Row]) -> Iterator[str]:
    own = ", ".join(dict.fromkeys(row.name for row in rows if not row.beside))

    for name in dict.fromkeys(row.beside for row in rows if row.beside):
        yield f"This folder's own rows: {own}. The others are from {name}."


def _tuning(rows: Sequence[Row]) -> Iterator[str]:
    methods = defaultdict(list)

    for row in (row for row in rows if row.scored and row.scored[0].tuning):
        methods[row.scored[0].tuning].append(row.method)

    for tuning, names in sorted(methods.items()):
        yield f"Tuning of {', '.join(sorted({*names}))}: {tuning}."


def _notes(comparison: Comparison, metrics: Sequence[str]) -> Iterator[str]:
    rows, scored = comparison.rows, [r for row in comparison.rows for r in row.scored]
    counts = next(filter(None, (row.detail("images") for row in rows)), None)

    if counts and any(name.startswith(("psnr", "ssim")) for name in metrics):
        yield (
            f"PSNR and SSIM are means over images, with pixels in [0, 1] and a data range of 1: of "
            f"one draw on {counts['one_draw']:,} test images, and of the mean of 16 draws on a "
            f"fixed {counts['many_draws']:,}, which the other scores use too. "
            f"Seeds: {len({record.seed for record in scored})}."
        )
        yield "PSNR and SSIM reward a collapsed sampler: read them beside the spread ratio."

    for row in rows:
        yield from _of_a_row(row, comparison.setting.task)

    yield from larger_budgets(rows)

    if any("seconds" in name for name in metrics):
        yield from (_of_times(record) for record in scored if "timing" in record.details)


def _of_a_row(row: Row, task: str) -> Iterator[str]:
    if row.scored and row.scored[0].label:
        yield f"{row.name} is {row.scored[0].label}."
    if any(record.fitted_elsewhere for record in row.scored):
        yield f"{row.name} was fitted on another device, whose table has the fit time."
    if row.outdated:
        yield f"{row.name}: {row.outdated} more seeds ran on older code, and are left out."
    if row.superseded:
        yield f"{row.name} has an older version of {', '.join(row.superseded)}, which is left out."

    for record in row.records:
        if record.status == "failed":
            yield f"{row.name}, seed {record.seed}, failed on {task}. {record.reason}"
        elif record.failure:
            yield f"{row.name}, seed {record.seed}, could not be measured again. {record.failure}"
        elif record.status == "skipped":
            yield f"{row.name} is skipped on {task}. {record.reason}"


def _of_times(record: Record) -> str:
    fitted, drawn = map(record.hardware_of, ("fit_seconds", "seconds_per_batch"))
    names = dict.fromkeys(part.gpu or part.processor for part in (fitted, drawn))
    whose = f" of {record.beside}" * bool(record.beside)

    return (
        f"Times{whose} on {', and draws on '.join(names)}. Threads: {fitted.threads} to fit, "
        f"{drawn.threads} to draw. "
        f"A batch is one draw at each of {record.details['timing']['batch']} rows."
    )
