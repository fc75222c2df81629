r"""The flags that say which methods to fit on which tasks, for `run` and `tune`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.cells import parse_settings, select
from benchmarks.commands import count
from benchmarks.commands.table_flags import table_options
from cgmmd.names import PRESETS

if TYPE_CHECKING:
    from benchmarks.suites import Suite

__all__ = ["add_grid_flags", "suites_of"]

TABLE_METHODS = "cgmmd,quantile_forest,marginal"


def add_grid_flags(parser: ArgumentParser, takes_suites: bool) -> None:
    add, what = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument

    what("--task", metavar="T[,T]|all", help="the tasks: see `cgmmd list`")
    what("--data", type=Path, metavar="FILE", help="a table of your own, with --target")

    if takes_suites:
        what("--suite", metavar="NAME|FILE", help="a suite, such as paper; other flags override it")

    add("--methods", metavar="M[,M]|all", help="see `cgmmd list`, or FILE.py:CLASS for your own")
    add("--preset", choices=PRESETS, default="cpu", help="the training budget (default: cpu)")
    add(
        "--n-train",
        type=lambda text: [count(part) for part in text.split(",")],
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


def suites_of(arguments: Namespace) -> "list[Suite]":
    r"""Returns the suites that were named, or the one that the flags spell, with those applied."""

    from benchmarks.suites import Grid, Suite, read_suites

    if getattr(arguments, "suite", None) is not None:
        suites = read_suites(arguments.suite)
    elif arguments.data is not None:
        grid = Grid(tasks=["table"], methods=[arguments.methods or TABLE_METHODS])
        grid.options["table"] = {"path": arguments.data.as_posix(), **table_options(arguments)}
        suites = [Suite(grids=[grid])]
    elif arguments.methods is None:
        raise ValueError("--task needs --methods.")
    else:
        suites = [Suite(grids=[Grid(tasks=[arguments.task], methods=[arguments.methods])])]

    if arguments.data is None and (flags := table_options(arguments)):
        raise ValueError(f"--{next(iter(flags))} needs --data.")

    for grid in (grids := [grid for suite in suites for grid in suite.grids]):
        grid.tasks = select(",".join(grid.tasks), "task")
        grid.title *= arguments.methods in (None, ",".join(grid.methods))  # it named other methods
        grid.methods = select(arguments.methods or ",".join(grid.methods), "method")
        grid.n_train, grid.seeds = arguments.n_train or grid.n_train, arguments.seeds or grid.seeds

    owners = dict.fromkeys(name for grid in grids for name in grid.tasks + grid.methods)
    options = parse_settings(arguments.set, list(owners))

    for grid in grids:
        grid.options = {name: grid.options.get(name, {}) | options[name] for name in owners}
        grid.vary = {
            name: {option: v for option, v in varied.items() if option not in options.get(name, ())}
            for name, varied in grid.vary.items()
        }

    return suites
