r"""Draws from a model at each row of a table, and writes the draws or their quantiles as CSV."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from benchmarks.commands import count
from benchmarks.commands.table_flags import add_format_flags, check_output, table_options
from benchmarks.plugins import method_class

__all__ = ["add_arguments", "execute"]

DRAWS_FOR_QUANTILES = 1000
OTHER_ARCHIVES = (".7z", ".br", ".lz4", ".rar", ".tar", ".tgz", ".zst")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("model", type=Path, metavar="MODEL", help="the file that `cgmmd fit` wrote")
    add("file", type=Path, metavar="FILE", help="the conditions, in any order of columns")
    add("--out", type=Path, required=True, metavar="FILE.csv", help="may end in .gz, .zip, ...")
    add("-n", type=count, help="the draws at each row (default: 1, or 1000 for quantiles)")
    add("--quantiles", type=_levels, default=[], metavar="Q[,Q]", help="such as 0.05,0.5,0.95")
    add("--keep", action="append", default=[], metavar="COL[,COL]", help="columns to copy over")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--device", default="cpu", metavar="auto|cpu|cuda", help="default: cpu")
    add("--method", metavar="FILE.py:CLASS", help="the model's class, if it is not registered")
    add_format_flags(parser)


def execute(arguments: Namespace) -> int:
    a = arguments
    check_output(a.out, a.model, a.file)

    from cgmmd.registry import load
    from cgmmd.tables.drawing import read_query, write_draws  # imports torch and pandas
    from cgmmd.tables.files import format_of
    from cgmmd.tables.options import Format
    from cgmmd.tables.reading import NOT_CSV

    if (suffix := format_of(a.out)) in (*NOT_CSV, ".safetensors", ".py", *OTHER_ARCHIVES):
        raise ValueError(f"Draws are written as CSV, so --out cannot end in {suffix}.")

    sampler = load(a.model, a.device, a.method and method_class(a.method))
    options, keep = Format(**table_options(a)), ",".join(a.keep)
    query, copied = read_query(sampler, a.file, options, bool(a.quantiles), keep)
    n = a.n or (DRAWS_FOR_QUANTILES if a.quantiles else 1)

    write_draws(sampler, query, copied, a.out, n, a.seed, a.quantiles, sys.stderr.isatty())
    print(f"Wrote {a.out}, from {n:,} draw{'s' * (n > 1)} at each of {len(query):,} rows.")

    return 0


def _levels(text: str) -> list[float]:
    try:
        levels = list(dict.fromkeys(map(float, text.split(","))))
    except ValueError:
        levels = [0]

    if not all(0 < level < 1 for level in levels):
        raise ArgumentTypeError(f"{text!r} is not a list of numbers between 0 and 1")

    return levels
