r"""Telling the user what was left out or assumed."""

import warnings

__all__ = ["Notice", "notify"]


class Notice(UserWarning):
    r"""Says that rows or columns were left out, or how an unclear input was taken."""


def notify(text: str) -> None:
    warnings.warn(text, Notice, stacklevel=2)
