r"""Carrying out a plan: the cells side by side, and then their generation times one by one."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from benchmarks.cells import Cell
from benchmarks.store import Record, Store
from benchmarks.sweep.jobs import Job, Outcome
from benchmarks.sweep.plan import Plan
from benchmarks.sweep.runner import Runner
from cgmmd.notices import notify

__all__ = ["Workers", "conduct"]


class Workers(Protocol):
    def is_crowded(self, cells: int) -> bool: ...

    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]: ...

    def close(self) -> None: ...


def conduct(plan: Plan, workers: Workers, template: Job) -> list[Record]:
    r"""Returns the record of each distinct step. Every job is `template`, with its own cell."""

    steps, store, records = plan.distinct, Store(template.results), dict[str, Record]()
    runner = Runner(store, command=template.command)

    def announce(cell: Cell, record: Record, success: str) -> None:
        records[cell.name] = record
        text = success if record.status == "ok" else f"{record.status}. {record.reason}"
        log = f" The log is {store.log_path(cell)}" if record.status == "failed" else ""
        print(f"[{len(records)}/{len(steps)}] {cell}: {text}{log}", file=sys.stderr)

    def settle(job: Job, outcome: Outcome) -> Record:
        for text in outcome.notices:
            notify(text)

        record = outcome.record or runner.fail(job.cell, outcome.crash)
        is_failed = record.status == "failed"
        store.write_log(job.cell, f"{outcome.log}\n{record.reason}\n" if is_failed else None)

        return record

    for cell, action, why, record, _ in steps:
        if action in ("unavailable", "skip"):
            announce(cell, runner.skip(cell, why, action == "skip"), "")
        elif action == "reuse" and record:
            if cell.title not in ("", record.title):
                store.write(cell, record := record.changed(title=cell.title))

            announce(cell, record, "reused")

    # A cell that only lacks its times has no work to do under load.
    untimed, cells = list[Cell](), list[Cell]()

    for step in (step for step in steps if step.action in ("fit", "measure")):
        (untimed if (step.action, step.stale) == ("measure", ("timing",)) else cells).append(
            step.cell
        )

    under_load = workers.is_crowded(len(cells))
    first = replace(template, under_load=under_load, progress=template.progress and not under_load)

    for job, outcome in workers.map([replace(first, cell=cell) for cell in cells]) if cells else ():
        announce(job.cell, record := settle(job, outcome), f"done in {outcome.seconds:.1f} s")

        if record.status == "ok" and "timing" not in record.measured:
            untimed.append(job.cell)

    if untimed:
        print(f"Timing the draws of {len(untimed)} cells, one at a time.", file=sys.stderr)

    for cell in untimed:
        for job, outcome in workers.map([replace(template, cell=cell, since=0, progress=False)]):
            if (record := settle(job, outcome)).status != "ok" or cell.name not in records:
                announce(cell, record, "timed")

            records[cell.name] = record

    return [records[step.cell.name] for step in steps]
