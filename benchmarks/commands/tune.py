r"""Searches for each method's best options on validation pairs, and writes them as a suite."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from benchmarks.cells import Cell, spell
from benchmarks.commands import count
from benchmarks.commands.grid_flags import add_grid_flags, suites_of
from benchmarks.commands.table_flags import add_format_flags, add_selection_flags, check_output
from benchmarks.plugins import method_class
from cgmmd.notices import notify
from cgmmd.storage.atomic import replacing

if TYPE_CHECKING:
    from benchmarks.suites import Grid
    from benchmarks.tuning.search import Search
    from benchmarks.tuning.trials import TrialResult

__all__ = ["add_arguments", "execute"]

METRICS = ("log_kernel_score", "crps", "energy_score", "kernel_score")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add_grid_flags(parser, takes_suites=False)
    add("--out", type=Path, required=True, metavar="SUITE.toml", help="the suite to write")
    add("--trials", type=count, default=24, metavar="N", help="for each method (default: 24)")
    add(
        "--seeds",
        type=count,
        metavar="N",
        help="keep the test rows of N seeds unseen (1)",
    )
    add("--metric", choices=METRICS, help="default: crps on tables and images, else the first")
    add_selection_flags(parser)
    add_format_flags(parser)


def execute(arguments: Namespace) -> int:
    a, log = arguments, arguments.out.with_suffix(".trials.jsonl")

    if a.methods is None:
        raise ValueError("tune needs --methods.")
    if a.out.suffix.lower() != ".toml":
        raise ValueError(f"A suite is a TOML file, so --out must end in .toml, not {a.out.name}.")

    if any(setting.strip().endswith(("=None", "=null")) for setting in a.set):
        raise ValueError("A suite cannot hold None, so --set cannot give it here.")

    for output in (a.out, log):
        check_output(output, *filter(None, [a.data]))

    (grid,), lines = suites_of(a)[0].grids, []

    for search in _searches(a, grid):
        results = _searched(search, log, a.trials)
        name, scored = search.cell.method, [r for r in results if r.status == "ok"]

        if not scored:
            print(f"error: No trial of {name} gave a score. {results[0].reason}", file=sys.stderr)
            return 1

        best = min(scored, key=lambda result: fmean(result.scores))
        before = fmean(results[0].scores) if results[0].status == "ok" else None
        grid.options[name] |= best.options
        lines.append((name, len(results), before, fmean(best.scores), spell(best.options)))

    from tabulate import tabulate

    header = "method", "trials", "defaults", "tuned", "options"
    summary = tabulate(lines, header, floatfmt=".4f", missingval="failed")
    _write_suite(grid, a.preset, a.out)

    print(f"\n{search.metric} on validation pairs, where lower is better\n\n{summary}\n")
    print(f"Wrote {a.out} and {log}. `cgmmd run --suite {a.out}` tests these options.")

    return 0


def _searches(arguments: Namespace, grid: "Grid") -> "list[Search]":
    r"""Checks every method and task before any training."""

    from benchmarks.suites.expansion import cells_of
    from benchmarks.sweep.keys import forget
    from benchmarks.tuning.search import Search  # imports torch
    from benchmarks.tuning.validation import validations
    from cgmmd.devices import resolve_device

    forget()
    a, searches = arguments, []
    cells = cells_of([grid], 0, a.preset, str(resolve_device(a.device)), ())
    first: list[Cell] = [cell for cell in cells if cell.seed == 0]
    splits = [v for c in first if c.method == grid.methods[0] for v in validations(c, grid.seeds)]
    metric = a.metric or METRICS[all(split.task.available() for split in splits)]

    for cell in first[: len(grid.methods)]:
        if (needs := method_class(cell.method).needs) and "observation" in needs:
            notify(f"{cell.method} is fitted to the test observations, and so is not tuned.")
        elif (search := Search(cell, splits, metric)).space:
            searches.append(search)
        else:
            notify(f"{cell.method} has no options to search, and keeps its own.")

    if not searches:
        raise ValueError("No method has a search_space that --set leaves open.")

    return searches


def _searched(search: "Search", log: Path, trials: int) -> "list[TrialResult]":
    from benchmarks.tuning.trials import append, read

    found = {result.number: result for result in read(log) if result.key == search.key}
    results, name = [found[number] for number in sorted(found)], search.cell.method

    if all(result.status == "failed" for result in results):  # perhaps for a cause that has passed
        results = []
    else:
        print(f"{name}: {len(results)} trials are reused from {log}.", file=sys.stderr)

    for result in search.run(results, trials, sys.stderr.isatty()):
        append(log, result)
        results.append(result)

        score = f"{fmean(result.scores):.4f}" if result.status == "ok" else result.status
        words = score, f"in {result.fit_seconds:.1f} s, with", spell(result.options) or "defaults"
        print(f"[{len(results)}/{trials}] {name}:", *words, result.reason, file=sys.stderr)

    return results


def _write_suite(grid: "Grid", preset: Any, path: Path) -> None:
    from tomli_w import dumps

    grid.options = {name: options for name, options in grid.options.items() if options}
    grid.preset = None if preset == "cpu" else preset

    with replacing(path) as temporary:
        text = dumps({"grids": [grid.model_dump(exclude_defaults=True)]})
        temporary.write_text(text, encoding="utf-8")
