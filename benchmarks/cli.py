r"""The installed command `cgmmd`."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from benchmarks.commands import check, fit, listing, report, run, run_command, sample, tune

__all__ = ["main"]

COMMANDS = {
    "run": run,
    "tune": tune,
    "report": report,
    "check": check,
    "fit": fit,
    "sample": sample,
    "list": listing,
}


def main(words: Sequence[str] | None = None) -> int:
    parser = ArgumentParser("cgmmd", description="A benchmark for conditional samplers.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(execute=module.execute)
        module.add_arguments(command)

    arguments = parser.parse_args(words)
    arguments.words = sys.argv[1:] if words is None else words

    return run_command(arguments.execute, arguments)
