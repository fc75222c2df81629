r"""The exit status of a command: 0 for success, 1 for a failed cell, 2 for a wrong call."""

import sys
import warnings
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import Any

from cgmmd.notices import Notice

__all__ = ["count", "printed_notices", "run_command"]


def run_command(execute: Callable[[Namespace], int], arguments: Namespace) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has arrows

    try:
        with printed_notices():
            return execute(arguments)
    except (ValueError, OSError, ImportError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except FloatingPointError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        return 130


@contextmanager
def printed_notices() -> Iterator[None]:
    r"""Prints each notice once, as a plain line."""

    show, seen = warnings.showwarning, set()

    def show_notice(message: Any, category: type[Warning], *place: Any) -> None:
        if category is not Notice:
            show(message, category, *place)
        elif str(message) not in seen:
            seen.add(str(message))
            print(f"note: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=Notice):
        warnings.showwarning = show_notice  # type: ignore[assignment]
        yield


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")

    return int(text)
