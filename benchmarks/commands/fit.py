r"""Fits a method to a table, and writes a model file."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from benchmarks.cells import parse_settings
from benchmarks.commands.table_flags import (
    add_format_flags,
    add_selection_flags,
    check_output,
    table_options,
)
from benchmarks.plugins import method_class, short_name
from cgmmd.names import PRESETS

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("file", type=Path, metavar="FILE", help="text, xlsx, Parquet, Feather, JSON or npz")
    add("--out", type=Path, required=True, metavar="MODEL", help="the safetensors file to write")
    add("--method", default="cgmmd", metavar="M", help="a name or FILE.py:CLASS (default: cgmmd)")
    add("--preset", choices=PRESETS, default="cpu", help="the training budget (default: cpu)")
    add("--set", action="append", default=[], metavar="OPTION=VALUE", help="a method's option")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--device", default="auto", metavar="auto|cpu|cuda", help="default: auto")
    add_selection_flags(parser)
    add_format_flags(parser)


def execute(arguments: Namespace) -> int:
    a = arguments
    check_output(a.out, a.file)

    from cgmmd.tables.files import format_of
    from cgmmd.tables.options import Selection
    from cgmmd.tables.pairs import read_pairs  # imports pandas
    from cgmmd.tables.reading import TABLE_SUFFIXES

    if {a.out.suffix.lower(), format_of(a.out)} & {*TABLE_SUFFIXES, ".py"}:
        raise ValueError(f"A model is a safetensors file, so --out cannot end in {a.out.suffix}.")

    table = read_pairs(Selection(path=str(a.file), **table_options(a)))
    settings = [s if "." in s.partition("=")[0] else f"{short_name(a.method)}.{s}" for s in a.set]
    method, options = method_class(a.method), parse_settings(settings, [a.method])[a.method]

    if method.needs:
        raise ValueError(f"{a.method} needs a task's {method.needs[0]}, which a table lacks.")
    if not method.can_save():
        raise ValueError(f"{a.method} cannot be saved, as it has no _build.")

    sampler = method(seed=a.seed, device=a.device, preset=a.preset, **options)
    x, y = table.with_channels if options.get("summary") else table.x, table.y
    told: dict[str, Any] = {"kinds": table.kinds, "schema": table.schema}
    sampler.fit(x, y, table.bounds, **told, progress=sys.stderr.isatty()).save(a.out)

    print(f"Fitted {a.method} to {len(y):,} rows in {sampler.fit_seconds:.1f} s.")
    print("Targets:", *sampler.encoding.describe(), sep="\n  ")
    print("Conditions:", *table.schema.fields, sep="\n  ")
    print(f"Wrote {a.out}.")

    return 0
