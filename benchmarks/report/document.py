r"""What a report consists of, whatever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.report.comparison import Comparison

__all__ = ["Entry", "Plot", "Section", "Sheet"]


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
    r"""One table, in which the first `labels` columns hold text."""

    title: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int = 1


class Plot(NamedTuple):
    r"""A figure to draw.

    Arguments:
        name: The name of its files.
        kind: The name of its function in :mod:`benchmarks.report.plots`.
        title: Its heading.
        found: The comparisons that it shows.
        metric: The score that it shows.
        observations: The most observations at which it shows draws.
        printed: Published scores against the number of pairs, by task and method.
    """

    name: str
    kind: str
    title: str
    found: Sequence[Comparison]
    metric: str = ""
    observations: int = 2
    printed: Mapping[str, Mapping[str, Sequence[Sequence[float]]]] = {}


@dataclass
class Section:
    r"""A heading, and what stands below it. One that `has_files` is also written on its own."""

    name: str
    title: str
    caption: str = ""
    sheets: Sequence[Sheet] = ()
    notes: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    has_files: bool = False
