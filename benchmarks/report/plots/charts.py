r"""Figures of scores: against time, against the number of pairs, and run by run."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, pairwise, product
from statistics import fmean, geometric_mean
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from matplotlib.transforms import Bbox

from benchmarks.metrics import METRICS
from benchmarks.report.colors import color_of
from benchmarks.report.comparison import Comparison, Estimate, Row, labels
from benchmarks.report.document import Plot
from benchmarks.report.entries import heading_of

__all__ = ["Point", "front", "pareto", "seeds", "sizes"]

TIMES = {"seconds_per_batch": "seconds to draw a batch", "fit_seconds": "seconds to fit"}
LINES = ("o-", "s--", "^:", "D-.")
MOST_LABELS, LONGEST_LABEL = 25, 40


class Point(NamedTuple):
    r"""A method's time and score, as means over settings, and its row in one of them."""

    seconds: float
    score: Estimate
    row: Row


def pareto(points: Sequence[Point], metric: str) -> list[Point]:
    r"""Returns, from the fastest, the points that no other is both better and faster than."""

    shortfall, kept = METRICS[metric].shortfall, list[Point]()

    for point in sorted(points, key=lambda p: (p.seconds, shortfall(p.score.mean))):
        if not kept or shortfall(point.score.mean) < shortfall(kept[-1].score.mean):
            kept.append(point)

    return kept


def front(plot: Plot) -> Figure | None:
    r"""Shows quality against time, for the methods that have scores in all the settings."""

    found = [comparison for comparison in plot.found if not comparison.older_exam]
    points = {time: _points(found, plot.metric, time) for time in TIMES}
    rivals = {t: [p for p in own if not p.row.is_reference] for t, own in points.items()}

    if not (times := [time for time in TIMES if rivals[time]]):
        return None

    figure = Figure((5.3 * len(times), 2.9 + 0.1 * min(15, len(points[times[0]]))))
    figure.subplots_adjust(0.07 * (3 - len(times)), 0.14, 0.985, 0.88, wspace=0.04)
    grid = figure.subplots(1, len(times), sharey=True, squeeze=False)[0]
    noun = "tasks" if len({c.setting.task for c in found}) == len(found) else "settings"
    grid[0].set_ylabel(heading_of(plot.metric) + f", mean of {len(found)} {noun}" * bool(found[1:]))
    shown = {point.row.key for point in rivals[times[0]]}
    rows = (row for c in plot.found for row in c.rows if row.scored and not row.is_reference)

    if absent := dict.fromkeys(row.name for row in rows if row.key not in shown):
        note = f"Left out, for lack of a time or a comparable score: {', '.join(absent)}"
        figure.text(0.5, 0.895, textwrap.shorten(note, 150), ha="center", color="0.35")

    for axes, time in zip(grid, times, strict=True):
        best, seconds = pareto(rivals[time], plot.metric), [p.seconds for p in rivals[time]]
        axes.set(xscale="log", xlabel=TIMES[time], xlim=(min(seconds) / 2.5, max(seconds) * 4))
        _plain_ticks(axes, "x")
        edge = [*(p.seconds for p in best), axes.get_xlim()[1]]
        axes.step(edge, [p.score.mean for p in (*best, best[-1])], "0.7", where="post", lw=1)

        for _, (level, _), row in points[time]:
            if row.method in ("oracle", "marginal"):
                axes.axhline(level, color=color_of(row.method), ls=":", lw=0.8)
                place = axes.get_yaxis_transform()
                axes.text(0.01, level, row.method, transform=place, va="bottom", color="0.35")

        for at, score, row in rivals[time]:
            axes.errorbar(at, *score, fmt="o", color=color_of(row.method), ms=5, elinewidth=1)

        axes.margins(y=0.1)

    for axes, time in zip(grid, times, strict=True):
        ordered = sorted(rivals[time], key=lambda p: METRICS[plot.metric].shortfall(p.score.mean))
        _label(axes, ordered[:MOST_LABELS])

    return figure


def sizes(plot: Plot) -> Figure | None:
    r"""Shows a panel for each task, with a line for each method against the number of pairs."""

    found = sorted(plot.found, key=lambda c: c.setting.n_train)
    titles = labels([replace(c, setting=c.setting._replace(n_train=0)) for c in found])
    panels: dict[tuple[str, str], dict] = defaultdict(lambda: defaultdict(list))

    for comparison, title in zip(found, titles, strict=True):
        for row in comparison.rows:
            if (score := row.estimate(plot.metric)) and not row.is_bound(plot.metric):
                point = comparison.setting.n_train, score.mean, score.error or 0
                panels[comparison.setting.task, title][row.key[0], row.name].append(point)

    if not panels:
        return None

    columns, rows = min(len(panels), 3), math.ceil(len(panels) / 3)
    figure = Figure((2.0 + 3.6 * columns, 3.8 * rows), layout="constrained")

    for place, ((task, title), lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=title if len(panels) > 1 else "")

        for ((method, name), points), shape in zip(lines.items(), cycle(LINES)):
            counts, means, errors = zip(*points, strict=True)
            axes.errorbar(counts, means, errors, fmt=shape, color=color_of(method), label=name)
        for (name, points), shape in zip(plot.printed.get(task, {}).items(), cycle(LINES)):
            style: dict = {"color": "0.6", "fillstyle": "none", "linewidth": 0.8}
            axes.plot(*zip(*points, strict=True), shape, label=f"{name}, as printed", **style)

        axes.set(xscale="log", xlabel="training pairs", ylabel=heading_of(plot.metric))
        axes.set_xticks(sorted({c.setting.n_train for c in plot.found}))
        _plain_ticks(axes, "x")
        axes.legend()

        if axes.dataLim.y0 > 0 and METRICS[plot.metric].best == "lower":
            axes.set_yscale("log")
            _plain_ticks(axes, "y")

    return figure


def seeds(plot: Plot) -> Figure | None:
    r"""Shows every run's score, with a bar of one deviation around their mean."""

    lines = [
        (f"{row.name}, {label}" if plot.found[1:] else row.name, row)
        for c, label in zip(plot.found, labels(plot.found), strict=True)
        for row in c.rows
        if row.values(plot.metric) and not row.is_bound(plot.metric)
    ]

    if not lines:
        return None

    axes = (figure := Figure((6.4, 1.2 + 0.6 * len(lines)), layout="constrained")).subplots()

    for i, (_, row) in enumerate(lines):
        values = [*row.values(plot.metric).values()]
        mean, error = Estimate.of(values)
        axes.plot(values, [i] * len(values), "o", color=color_of(row.method), alpha=0.7)
        axes.errorbar(mean, i + 0.2, xerr=(error or 0) * len(values) ** 0.5, fmt="|", color="0.2")

    axes.set_yticks(range(len(lines)), [textwrap.fill(name, 30) for name, _ in lines])
    axes.set(ylim=(len(lines) - 0.4, -0.5))
    axes.set_xlabel(f"{heading_of(plot.metric)}, and its mean ± one deviation")

    return figure


def _points(settings: Sequence[Comparison], metric: str, time: str) -> list[Point]:
    found = defaultdict(list)

    for row in (row for comparison in settings for row in comparison.rows):
        if row.is_bound(metric):
            continue
        if (score := row.estimate(metric)) and (cost := row.estimate(time)) and cost.mean > 0:
            found[row.key].append(Point(cost.mean, score, row))

    def mean_of(own: list[Point]) -> Point:
        errors = [point.score.error for point in own if point.score.error is not None]
        error = math.hypot(*errors) / len(own) if len(errors) == len(own) else None
        score = Estimate(fmean(point.score.mean for point in own), error)

        return Point(geometric_mean(point.seconds for point in own), score, own[0].row)

    return [mean_of(own) for own in found.values() if len(own) == len(settings)]


def _plain_ticks(axes: Axes, side: Literal["x", "y"]) -> None:
    r"""Writes the ticks of a logarithmic axis as numbers, since text is never read as formulas."""

    axis = axes.xaxis if side == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    plain = FuncFormatter(lambda value, _: f"{value:,g}")
    some = FuncFormatter(lambda v, _: f"{v:,g}" * (f"{v:e}"[0] in "25"))
    axis.set_major_formatter(plain)
    axis.set_minor_formatter(some if high < 30 * low else NullFormatter())


def _label(axes: Axes, points: Sequence[Point]) -> None:
    r"""Writes each name at the nearest place around its point where it covers the least."""

    frame, _ = axes.get_window_extent(), axes.get_ylim()  # asking for the limits settles them
    centers = axes.transData.transform([(p.seconds, p.score.mean) for p in points])
    taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in centers]

    for curve in axes.lines:  # the front and the levels of the reference rows
        corners = curve.get_transform().transform(curve.get_path().vertices)
        taken += [
            Bbox([np.minimum(a, b), np.maximum(a, b)]).padded(1) for a, b in pairwise(corners)
        ]

    def cost(box: Bbox) -> float:
        shared = filter(None, (Bbox.intersection(box, other) for other in taken))
        is_outside = not (frame.contains(*box.min) and frame.contains(*box.max))
        return sum(part.width * part.height for part in shared) + 1e4 * is_outside

    for point, (x, y) in zip(points, centers, strict=True):
        at = point.seconds, point.score.mean
        name = textwrap.shorten(point.row.name, LONGEST_LABEL, placeholder=" …")
        name = name if name != "…" else "…" + point.row.name[-LONGEST_LABEL:]
        width, height = axes.annotate(name, at).get_window_extent().size
        axes.texts[-1].remove()
        rises = (0, 0.6, -0.6, 1.2, -1.2, 2, -2, 3, -3, 4, -4, 5, -5)
        places = product(rises, (6, -6 - width))
        boxes = [
            Bbox.from_bounds(x + dx, y + (r - 0.5) * height, width, height) for r, dx in places
        ]
        taken.append(box := min(boxes, key=cost))
        is_far = abs(box.y0 + height / 2 - y) > height
        line = {"arrowstyle": "-", "color": "0.6", "lw": 0.5, "shrinkA": 0} if is_far else None
        where = tuple(axes.transData.inverted().transform(box.min))
        axes.annotate(name, at, where, va="bottom", arrowprops=line)
