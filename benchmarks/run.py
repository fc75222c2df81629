r"""Fits and scores methods on tasks, and writes records, tables and plots."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.cells import Cell, cells_of, parse_settings, select
from benchmarks.command import count, run_command
from benchmarks.table_flags import (
    add_format_flags,
    add_selection_flags,
    check_output,
    table_options,
)
from cgmmd.names import PRESETS

if TYPE_CHECKING:
    from benchmarks.store import Record
    from benchmarks.suites import Suite

__all__ = ["add_arguments", "execute"]

TABLE_METHODS = "cgmmd,quantile_forest,marginal"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("--task", metavar="T[,T]|all", help="the tasks: see `cgmmd list`")
    what("--suite", metavar="NAME|FILE", help="a suite, such as table1; other flags override it")
    what("--data", type=Path, metavar="FILE", help="a table of your own, with --target")

    add("--methods", metavar="M[,M]|all", help="see `cgmmd list`, or FILE.py:CLASS for your own")
    add("--seeds", type=count, metavar="N", help="the number of seeds (default: 1)")
    add("--first-seed", type=int, default=0, metavar="S", help="the first seed (default: 0)")
    add("--preset", choices=PRESETS, default="cpu", help="the training budget (default: cpu)")
    add(
        "--n-train",
        type=_counts,
        metavar="N[,N]",
        help="the numbers of training pairs (default: 10000, or all images; 500 for smoke)",
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="METHOD_OR_TASK.OPTION=VALUE",
        help="an option, such as helix.sigma=0.4; may be repeated",
    )
    add("--device", default="auto", metavar="auto|cpu|cuda", help="where to train (default: auto)")
    add("--results", type=Path, default="results/local", metavar="DIR", help="default: %(default)s")
    add("--reports", type=Path, default="reports/local", metavar="DIR", help="default: %(default)s")
    add("--force", action="store_true", help="run again what could be reused")
    add("--retime", action="store_true", help="take the generation times of kept models again")
    add_selection_flags(parser)
    add_format_flags(parser)


def execute(arguments: Namespace) -> int:
    suite = _suite(arguments)

    # These take seconds to import, and so come after the checks that need none of them.
    from tqdm.auto import tqdm

    from benchmarks.report.comparison import Setting
    from benchmarks.report.writing import write_report
    from benchmarks.runner import Runner, checked_cell, forget_tasks, lacks_task
    from benchmarks.store import Store
    from cgmmd.devices import resolve_device

    device = str(resolve_device(arguments.device)).removesuffix(":0")

    forget_tasks()
    store, interactive = Store(arguments.results), sys.stderr.isatty()
    runner = Runner(store, arguments.force, progress=interactive, retime=arguments.retime)
    cells: dict[str, tuple[Cell, str | None]] = {}

    for cell in cells_of(suite.grids, arguments.first_seed, arguments.preset, device):
        try:
            cell, obstacle = checked_cell(cell), None
        except (ImportError, FileNotFoundError) as error:
            if (arguments.task if lacks_task(cell) else arguments.methods) != "all":
                raise

            obstacle = str(error)

        cells[cell.name] = cell, obstacle

    for folder in (arguments.results, arguments.reports):
        folder.mkdir(parents=True, exist_ok=True)

    store.read_all()  # a damaged record should stop the run now, and not its report
    records = []

    for cell, obstacle in (bar := tqdm(cells.values(), leave=False, disable=not interactive)):
        bar.set_description(str(cell))
        start = time.perf_counter()
        record, reused = runner.skip(cell, obstacle) if obstacle else runner.run(cell)
        tqdm.write(f"{cell}: {_outcome(record, reused, time.perf_counter() - start)}", sys.stderr)
        records.append(record)

    if suite.table:
        settings = list(dict.fromkeys(map(Setting.of, records)))
        store.write_table({**suite.table.model_dump(), "settings": settings})

    write_report(store, arguments.reports, records)

    return int(any(record["status"] == "failed" for record in records))


def _suite(arguments: Namespace) -> "Suite":
    r"""Returns the suite that was named, or that the flags spell, with the flags applied."""

    from benchmarks.suites import Grid, Suite, read_suite

    if arguments.suite is not None:
        suite = read_suite(arguments.suite)
    elif arguments.data is not None:
        suite = Suite(grids=[Grid(tasks=["table"], methods=[arguments.methods or TABLE_METHODS])])
        suite.grids[0].options["table"] = {"path": str(arguments.data), **table_options(arguments)}
        check_output(arguments.results / "scores.csv", arguments.data)
    elif arguments.methods is None:
        raise ValueError("--task needs --methods.")
    else:
        suite = Suite(grids=[Grid(tasks=[arguments.task], methods=[arguments.methods])])

    if arguments.data is None and (flags := table_options(arguments)):
        raise ValueError(f"--{next(iter(flags))} needs --data.")

    for grid in suite.grids:
        grid.tasks = select(",".join(grid.tasks), "task")
        grid.methods = select(arguments.methods or ",".join(grid.methods), "method")
        grid.n_train, grid.seeds = arguments.n_train or grid.n_train, arguments.seeds or grid.seeds

    owners = dict.fromkeys(name for grid in suite.grids for name in grid.tasks + grid.methods)
    options = parse_settings(arguments.set, list(owners))

    for grid in suite.grids:
        grid.options = {name: grid.options.get(name, {}) | options[name] for name in owners}

    return suite


def _outcome(record: "Record", reused: bool, seconds: float) -> str:
    if record["status"] != "ok":
        return f"{record['status']}. {record['reason']}"

    return "reused" if reused else f"done in {seconds:.1f} s"


def _counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


if __name__ == "__main__":
    parser = ArgumentParser("python -m benchmarks.run", description=__doc__)
    add_arguments(parser)
    sys.exit(run_command(execute, parser.parse_args()))
