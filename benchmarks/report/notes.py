r"""What a reader of a table must know."""

from collections.abc import Iterator, Sequence

from benchmarks.report.comparison import Comparison, Row
from benchmarks.store import Record

__all__ = ["TIES", "larger_budgets", "notes"]

TIES = (
    "Marked entries are the best, or tied with it: a paired t-test over the seeds cannot tell them "
    "from it at 5%, or their single seeds are very close. Reference rows do not compete."
)


def notes(found: Sequence[Comparison], metrics: Sequence[str]) -> list[str]:
    r"""Returns the notes for a table of some metrics."""

    return list(dict.fromkeys(note for comparison in found for note in _notes(comparison, metrics)))


def larger_budgets(rows: Sequence[Row]) -> Iterator[str]:
    r"""Names the rows that had more pairs than their table says, as sequential methods do."""

    for row in rows:
        if (pairs := row.estimate("training_pairs")) and pairs.mean > row.scored[0]["n_train"]:
            yield (
                f"{row.name} had {row.scored[0]['n_train']:,} pairs for each observation, "
                f"and {pairs.mean:,.0f} in all."
            )


def _notes(comparison: Comparison, metrics: Sequence[str]) -> Iterator[str]:
    rows, scored = comparison.rows, [r for row in comparison.rows for r in row.scored]
    counts = next(filter(None, (row.detail("images") for row in rows)), None)

    if any(row.scored[1:] for row in rows):
        yield "An entry with ± is a mean and its standard error over the seeds."
    if sum(bool(row.scored) and not row.is_reference for row in rows) > 1:
        yield TIES
    if "c2st" in metrics and any(row.is_bound("c2st") for row in rows):
        yield "A C2ST after ≥ does not compete: the draws repeat few values, which flatters it."
    if "fit_seconds" in metrics and any(row.was_under_load for row in rows):
        yield "A fit time marked (busy) was taken under load, while other cells ran."
    if counts and any(name.startswith(("psnr", "ssim")) for name in metrics):
        yield (
            f"PSNR and SSIM are means over images, with pixels in [0, 1] and a data range of 1: of "
            f"one draw on {counts['one_draw']:,} test images, and of the mean of 16 draws on a "
            f"fixed {counts['many_draws']:,}, which the other scores use too. "
            f"Seeds: {len({record['seed'] for record in scored})}."
        )
        yield "PSNR and SSIM reward a collapsed sampler: read them beside the spread ratio."

    for row in rows:
        yield from _of_a_row(row, comparison.setting.task)

    yield from larger_budgets(rows)

    if any("seconds" in name for name in metrics):
        yield from (_of_times(record) for record in scored if "timing" in record["details"])


def _of_a_row(row: Row, task: str) -> Iterator[str]:
    if row.scored and row.scored[0].get("label"):
        yield f"{row.name} is {row.scored[0]['label']}."
    if any(record.get("fitted_elsewhere") for record in row.scored):
        yield f"{row.name} was fitted on another device, whose table has the fit time."
    if row.outdated:
        yield f"{row.name}: {row.outdated} more seeds ran on older code, and are left out."

    for record in row.records:
        if record["status"] == "failed":
            yield f"{row.name}, seed {record['seed']}, failed on {task}. {record['reason']}"
        elif record["status"] == "skipped":
            yield f"{row.name} is skipped on {task}. {record['reason']}"


def _of_times(record: Record) -> str:
    hardware = record["hardware"]
    timing = hardware | record["details"]["timing"]
    names = dict.fromkeys(part["gpu"] or part["processor"] for part in (hardware, timing))

    return (
        f"Times on {', and draws on '.join(names)}. Threads: {hardware['threads']} to fit, "
        f"{timing['threads']} to draw. A batch is one draw at each of {timing['batch']} rows."
    )
