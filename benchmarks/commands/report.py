r"""Writes a page, tables and figures from a folder of results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

__all__ = ["add_arguments", "add_report_flags", "execute"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("results", type=Path, metavar="RESULTS_DIR", help="the folder that a run wrote")
    add_report_flags(parser)


def add_report_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("--reports", type=Path, default="reports/local", metavar="DIR", help="default: %(default)s")
    add("--beside", metavar="published|DIR", help="other records to show in the same tables")


def execute(arguments: Namespace) -> int:
    from benchmarks.report.writing import write_report
    from benchmarks.store import Store
    from benchmarks.store.beside import Beside

    a = arguments
    write_report(Store(a.results), a.reports, beside=a.beside and Beside.read(a.beside))

    return 0
