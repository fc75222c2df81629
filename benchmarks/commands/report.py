r"""Writes a page, tables and figures from a folder of results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("results", type=Path, metavar="RESULTS_DIR", help="the folder that a run wrote")
    add("--reports", type=Path, default="reports/local", metavar="DIR", help="default: %(default)s")


def execute(arguments: Namespace) -> int:
    from benchmarks.report.writing import write_report
    from benchmarks.store import Store

    write_report(Store(arguments.results), arguments.reports)

    return 0
