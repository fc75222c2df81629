r"""Fits and scores methods on tasks, and writes records, tables and plots."""

import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.cells import Cell, grid, parse_settings, select
from benchmarks.command import run_command
from cgmmd.names import PRESETS

if TYPE_CHECKING:
    from benchmarks.store import Record

__all__ = ["add_arguments", "execute"]

N_TRAIN, SMOKE_N_TRAIN = 10_000, 500


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("--task", required=True, metavar="T[,T]|all", help="the tasks: see `cgmmd list`")
    add("--methods", required=True, metavar="M[,M]|all", help="the methods: see `cgmmd list`")
    add("--seeds", type=_count, default=1, metavar="N", help="the number of seeds (default: 1)")
    add("--first-seed", type=int, default=0, metavar="S", help="the first seed (default: 0)")
    add("--preset", choices=PRESETS, default="cpu", help="the training budget (default: cpu)")
    add(
        "--n-train",
        type=_counts,
        metavar="N[,N]",
        help=f"the numbers of training pairs (default: {N_TRAIN}, or {SMOKE_N_TRAIN} for smoke)",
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


def execute(arguments: Namespace) -> int:
    tasks = select(arguments.task, "cgmmd.tasks", "task")
    methods = select(arguments.methods, "cgmmd.samplers", "method")
    options = parse_settings(arguments.set, [*tasks, *methods])

    # These take seconds to import, and so come after the checks that need none of them.
    from tqdm.auto import tqdm

    from benchmarks.report.writing import write_report
    from benchmarks.runner import Runner, checked_cell
    from benchmarks.store import Store
    from cgmmd.devices import resolve_device

    sizes = arguments.n_train or [SMOKE_N_TRAIN if arguments.preset == "smoke" else N_TRAIN]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    device = str(resolve_device(arguments.device)).removesuffix(":0")

    store, interactive = Store(arguments.results), sys.stderr.isatty()
    runner = Runner(store, arguments.force, progress=interactive)
    cells: dict[str, tuple[Cell, str | None]] = {}

    for cell in grid(tasks, methods, sizes, seeds, options, arguments.preset, device):
        try:
            cell, obstacle = checked_cell(cell), None
        except (ModuleNotFoundError, FileNotFoundError) as error:
            asked = arguments.methods if isinstance(error, ImportError) else arguments.task

            if asked != "all":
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

    write_report(store, arguments.reports, records)

    return int(any(record["status"] == "failed" for record in records))


def _outcome(record: "Record", reused: bool, seconds: float) -> str:
    if record["status"] != "ok":
        return f"{record['status']}. {record['reason']}"

    return "reused" if reused else f"done in {seconds:.1f} s"


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")

    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


if __name__ == "__main__":
    parser = ArgumentParser("python -m benchmarks.run", description=__doc__)
    add_arguments(parser)
    sys.exit(run_command(execute, parser.parse_args()))
