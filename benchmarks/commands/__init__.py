r"""What the commands share. They exit with 0 for success, 1 for a failed cell, 2 for a bad call."""

import signal
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from threading import current_thread, main_thread

from benchmarks.plugins import forget_files
from cgmmd.notices import heard

__all__ = ["count", "run_command"]


def run_command(execute: Callable[[Namespace], int], arguments: Namespace) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has arrows

    forget_files()

    try:
        with _stopping_cleanly(), heard(lambda text: print(f"note: {text}", file=sys.stderr)):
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
def _stopping_cleanly() -> Iterator[None]:
    r"""Treats a request to end as Ctrl-C, so that no temporary file is left behind."""

    with ExitStack() as stack:
        if current_thread() is main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)

        yield


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")

    return int(text)
