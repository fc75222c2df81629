r"""Keeping text from being run as a formula."""

__all__ = ["inert"]


def inert(text: str) -> str:
    r"""Returns a cell of a CSV file that a spreadsheet shows as text."""

    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
