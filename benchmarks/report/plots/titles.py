r"""The heading of a figure."""

import textwrap

from matplotlib.figure import Figure

__all__ = ["entitle"]

LETTERS_PER_INCH = 12


def entitle(figure: Figure, title: str) -> None:
    r"""Wraps the title here, since matplotlib's own wrapping reads `$…$` as a formula."""

    figure.suptitle(textwrap.fill(title, int(LETTERS_PER_INCH * figure.get_figwidth())))
