r"""What a report consists of, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.report.comparison import Comparison

__all__ = ["FORMATS", "Entry", "Plot", "Section", "Sheet"]

FORMATS = {"md": "Markdown", "csv": "CSV", "tex": "LaTeX"}


class Entry(NamedTuple):
    r"""One place in a table.

    Arguments:
        text: What it says.
        rank: The number by which it sorts, lower for a better one.
        is_tied: Whether it is the best, or cannot be told from that.
        method: The method that it names, whose colour it gets.
        link: The name of the section that it leads to.
    """

    text: str
    rank: float | None = None
    is_tied: bool = False
    method: str = ""
    link: str = ""


class Sheet(NamedTuple):
    r"""One table, whose first `labels` columns hold text. `words` is its header for a paper."""

    title: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int = 1
    words: Sequence[str] = ()


class Plot(NamedTuple):
    r"""A figure to draw.

    Arguments:
        name: The name of its files.
        kind: The name of its function in :mod:`benchmarks.report.plots`.
        title: Its heading.
        found: The comparisons that it shows.
        metric: The score that it shows.
        observations: The most observations at which it shows draws.
    """

    name: str
    kind: str
    title: str
    found: Sequence[Comparison]
    metric: str = ""
    observations: int = 2


@dataclass
class Section:
    r"""A heading, and what stands below it. It is also written on its own, in its `formats`."""

    name: str
    title: str
    caption: str = ""
    sheets: Sequence[Sheet] = ()
    notes: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    formats: Sequence[str] = ()
