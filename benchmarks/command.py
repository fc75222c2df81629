r"""The exit status of a command: 0 for success, 1 for a failed cell, 2 for a wrong call."""

import sys
from argparse import Namespace
from collections.abc import Callable
from io import TextIOWrapper

__all__ = ["run_command"]


def run_command(execute: Callable[[Namespace], int], arguments: Namespace) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has arrows

    try:
        return execute(arguments)
    except (ValueError, OSError, ImportError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130
