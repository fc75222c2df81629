r"""Fits and scores methods on tasks, and writes records, tables and plots."""

import shlex
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from secrets import token_hex
from threading import TIMEOUT_MAX
from typing import TYPE_CHECKING, Any

from benchmarks.cells import Cell, Setting
from benchmarks.commands import count
from benchmarks.commands.grid_flags import add_grid_flags, suites_of
from benchmarks.commands.report import add_report_flags
from benchmarks.commands.table_flags import (
    add_format_flags,
    add_selection_flags,
    check_output,
)
from benchmarks.downloads import downloads
from benchmarks.plugins import Kind, located
from benchmarks.report.ownership import claim, files_of

if TYPE_CHECKING:
    from benchmarks.store import Store
    from benchmarks.suites import Suite
    from benchmarks.sweep.conduct import Workers
    from benchmarks.sweep.plan import Plan

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add_grid_flags(parser, takes_suites=True)
    add("--seeds", type=count, metavar="N", help="the number of seeds (default: 1)")
    add("--first-seed", type=int, default=0, metavar="S", help="the first seed (default: 0)")
    add("--results", type=Path, default="results/local", metavar="DIR", help="default: %(default)s")
    add_report_flags(parser)
    add("--force", action="store_true", help="run again what could be reused")
    add("--retime", action="store_true", help="time the draws of kept models, on any device")
    add("--dry-run", action="store_true", help="list what would be run, reused or fetched")
    add("--timeout", type=_seconds, metavar="SECONDS", help="fail a cell that takes longer")

    where = parser.add_mutually_exclusive_group().add_argument
    where("--jobs", type=_jobs, default=1, metavar="N", help="cells at a time (default: 1)")
    where("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run the cells on")

    add_selection_flags(parser)
    add_format_flags(parser)


def execute(arguments: Namespace) -> int:
    from benchmarks.store import Store
    from benchmarks.store.beside import Beside

    a, suites, since = arguments, suites_of(arguments), time.time() * arguments.force
    store, beside = Store(a.results), a.beside and Beside.read(a.beside)

    if a.dry_run:
        with downloads(allowed=False):
            print(_planned(a, suites, store, since)[0])
            return 0

    from benchmarks.report.writing import write_report

    with closing(_workers(a)) as workers:
        plan, cells = _planned(a, suites, store, since)

        from benchmarks.sweep.conduct import conduct
        from benchmarks.sweep.jobs import Job

        if beside:
            beside.check(_problems(plan))

        _prepare_folders(store, a.reports, suites, plan)
        settings = {"since": since, "retime": a.retime, "timeout": a.timeout}
        settings |= {"progress": sys.stderr.isatty(), "command": shlex.join(["cgmmd", *a.words])}
        template = Job(plan.steps[0].cell, a.results, token_hex(8), **settings)
        records = conduct(plan, workers, template)

    for suite, own in zip(suites, cells, strict=True):
        if suite.table:
            store.write_table(suite.table, own, is_whole=not (a.methods or a.n_train or a.set))

    write_report(store, a.reports, records, beside)

    return int(any(record.status == "failed" for record in records))


def _planned(
    arguments: Namespace, suites: "list[Suite]", store: "Store", since: float
) -> "tuple[Plan, list[list[Cell]]]":
    r"""Returns the plan, and each suite's cells as it spells them."""

    # These take seconds to import, and so come after the checks that need none of them.
    from benchmarks.suites.expansion import cells_of
    from benchmarks.sweep.plan import plan
    from cgmmd.devices import resolve_device

    a, device = arguments, arguments.device

    if not (a.scheduler and device == "cuda"):  # the GPUs of a cluster cannot be seen from here
        device = str(resolve_device(device)).removesuffix(":0")

    asked: dict[Kind, str] = {"task": a.task, "method": a.methods}
    optional = [kind for kind, names in asked.items() if "all" in (names or "").split(",")]
    cells = [cells_of(suite.grids, a.first_seed, a.preset, device, optional) for suite in suites]
    found = plan(chain(*cells), store, since, a.retime)
    spelt = (step.cell for step in found.steps)

    return found, [list(islice(spelt, len(own))) for own in cells]


def _problems(plan: "Plan") -> Iterator[tuple[Any, ...]]:
    from benchmarks.store.beside import problem_of
    from benchmarks.sweep.keys import task_of

    for cell in (step.cell for step in plan.steps if step.action != "unavailable"):
        task = task_of(cell)
        yield problem_of(Setting.of(cell.identity), task.dataset, task.options.as_dict())


def _prepare_folders(store: "Store", reports: Path, suites: "list[Suite]", plan: "Plan") -> None:
    r"""Refuses, before any training, to write over a file of the user's."""

    tables = [*store.read_tables(), *(suite.table for suite in suites if suite.table)]
    names = files_of([table.name for table in tables])
    paths = {s.cell.task_options.get("path") for s in plan.steps if s.cell.task == "table"}
    inputs = [path for path in map(located, filter(None, paths)) if path.exists()]

    for output in (store.folder / "scores.csv", *(reports / name for name in names)):
        check_output(output, *inputs)

    claim(reports, names)
    store.folder.mkdir(parents=True, exist_ok=True)


def _workers(arguments: Namespace) -> "Workers":
    from benchmarks.sweep.local import Local

    if arguments.scheduler is None:
        if arguments.jobs == 0 and arguments.timeout:
            raise ValueError("--timeout needs a worker process, which --jobs 0 does without.")

        return Local(arguments.jobs, arguments.force or not arguments.results.exists())

    if find_spec("distributed") is None:
        raise ImportError("--scheduler needs Dask, which the extra `dask` of cgmmd installs.")

    from benchmarks.sweep.cluster import Cluster

    return Cluster(arguments.scheduler)


def _jobs(text: str) -> int:
    return 0 if text == "0" else count(text)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < TIMEOUT_MAX:
            return float(text)

    raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
