r"""Keeping text from being run as a formula."""

import re

__all__ = ["FORMULA", "inert"]

FORMULA = r"(?s:\s*[-=+@].*)"


def inert(text: str) -> str:
    r"""Returns a cell of a CSV file that a spreadsheet shows as text."""

    return f"'{text}" if re.match(FORMULA, text) else text
