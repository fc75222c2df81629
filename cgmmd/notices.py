r"""Telling the user what was left out or assumed."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

__all__ = ["Notice", "heard", "listed", "notify"]


class Notice(UserWarning):
    r"""Says that rows or columns were left out, or how an unclear input was taken."""


def notify(text: str) -> None:
    warnings.warn(text, Notice, stacklevel=2)


def listed(words: Sequence[str], most: int = 10) -> str:
    r"""Joins the first words of a list, and counts the others."""

    return ", ".join(words[:most]) + f" and {len(words) - most:,} more" * (len(words) > most)


@contextmanager
def heard(listener: Callable[[str], Any]) -> Iterator[None]:
    r"""Passes each distinct notice to a function, in place of a warning."""

    show, seen = warnings.showwarning, set()

    def divert(message: Any, category: type[Warning], *place: Any) -> None:
        if category is not Notice:
            show(message, category, *place)
        elif str(message) not in seen:
            seen.add(str(message))
            listener(str(message))

    with warnings.catch_warnings(action="always", category=Notice):
        warnings.showwarning = divert  # type: ignore[assignment]
        yield
