r"""Figures of scores: against time, against the number of pairs, and seed by seed."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean, geometric_mean
from typing import Any, Literal, NamedTuple

import pandas as pd
import seaborn as sns
from adjustText import adjust_text
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.metrics import METRICS
from benchmarks.report.colors import color_of
from benchmarks.report.comparison import Comparison, Estimate, Row, labels
from benchmarks.report.document import Plot
from benchmarks.report.entries import heading_of
from benchmarks.report.plots.titles import entitle
from benchmarks.report.printed import printed_c2st

__all__ = ["Point", "front", "pareto", "seeds", "sizes"]

TIMES = {"seconds_per_batch": "seconds to draw a batch", "fit_seconds": "seconds to fit"}
MARKERS = {False: "o", True: "X"}  # by whether a time is from another machine
PRINTED = {"NPE": "-", "NLE": "--", "SNLE": ":"}
MOST_LABELS, LONGEST_LABEL, LEGEND_COLUMNS = 30, 40, 3  # the columns are for each panel


class Point(NamedTuple):
    r"""A method's time and score, as means over settings, and its row in one of them."""

    seconds: float
    score: Estimate
    row: Row
    is_elsewhere: bool = False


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

    shown = rivals[times[0]][:MOST_LABELS]
    keys = {_short(p.row.name): {"color": color_of(p.row.method), "marker": "o"} for p in shown}

    if any(point.is_elsewhere for time in times for point in rivals[time]):
        keys["timed on another machine"] = {"color": "0.4", "marker": MARKERS[True]}

    columns = LEGEND_COLUMNS * len(times)
    height = 3.1 + 0.1 * len(shown) + 0.17 * math.ceil(len(keys) / columns)
    figure = Figure((5.5 * len(times), height), layout="constrained")
    grid = figure.subplots(1, len(times), sharey=True, squeeze=False)[0]
    _legend(
        figure, {n: key | {"ls": ""} for n, key in keys.items()}, "outside lower center", columns
    )

    for axes, time in zip(grid, times, strict=True):
        _against_time(axes, points[time], plot.metric, time, show_seeds=not found[1:])

    noun = "tasks" if len({c.setting.task for c in found}) == len(found) else "settings"
    grid[0].set_ylabel(heading_of(plot.metric) + f", mean of {len(found)} {noun}" * bool(found[1:]))
    rows = (row for c in plot.found for row in c.rows if row.scored and not row.is_reference)
    present = {point.row.key for point in rivals[times[0]]}

    if absent := dict.fromkeys(row.name for row in rows if row.key not in present):
        note = f"Left out, for lack of a time or a comparable score: {', '.join(absent)}"
        grid[0].set_title(textwrap.shorten(note, 110), loc="left", color="0.35", size="small")

    FigureCanvasAgg(figure)
    entitle(figure, plot.title)
    figure.draw_without_rendering()  # labels are placed in the final layout

    for axes, time in zip(grid, times, strict=True):
        _label(axes, rivals[time][:MOST_LABELS])

    return figure


def sizes(plot: Plot) -> Figure | None:
    r"""Shows a panel for each task, with a line for each method against the number of pairs."""

    titles = labels([replace(c, setting=c.setting._replace(n_train=0)) for c in plot.found])
    settings = {title: c.setting for c, title in zip(plot.found, titles, strict=True)}
    runs = _runs(plot, titles)

    if runs.empty:
        return None

    columns, rows = min(runs.label.nunique(), 3), math.ceil(runs.label.nunique() / 3)
    figure = Figure((2.2 + 3.6 * columns, 3.8 * rows), layout="constrained")
    colors = dict(zip(runs.name, runs.color, strict=True))
    shapes = dict(zip(colors, cycle("os^D")))
    keys: dict[str, Any] = {n: {"color": colors[n], "marker": shapes[n]} for n in colors}

    for place, (title, own) in enumerate(runs.groupby("label", sort=False), 1):
        axes = figure.add_subplot(rows, columns, place, title=title if columns > 1 else "")
        style = {"hue": "name", "palette": colors, "style": "name", "markers": shapes}
        sns.lineplot(
            own,
            x="pairs",
            y="score",
            errorbar=("pi", 100),
            dashes=False,
            legend=False,
            ax=axes,
            **style,
        )

        for name, scores in printed_c2st(settings[str(title)]).items():
            if name in PRINTED and plot.metric == "c2st":
                keys[label := f"{name}, as printed"] = {
                    "color": "0.6",
                    "ls": PRINTED[name],
                    "lw": 1,
                }
                axes.plot(list(scores), list(scores.values()), **keys[label])

        axes.set(xscale="log", xlabel="training pairs", ylabel=heading_of(plot.metric))
        axes.set_xticks(sorted({*runs.pairs}))
        _plain_ticks(axes, "x")

        if axes.dataLim.y0 > 0 and METRICS[plot.metric].best == "lower":
            axes.set_yscale("log")
            _plain_ticks(axes, "y")

    _legend(figure, {_short(name): key for name, key in keys.items()}, "outside right center", 1)

    return figure


def seeds(plot: Plot) -> Figure | None:
    r"""Shows every run's score, with a bar of one deviation around their mean."""

    if (runs := _runs(plot, labels(plot.found))).empty:
        return None

    runs["line"] = runs.name + ", " + runs.label if plot.found[1:] else runs.name
    colors = dict(zip(runs.line, runs.color, strict=True))
    axes = (figure := Figure((6.4, 1.3 + 0.24 * len(colors)), layout="constrained")).subplots()
    places = {"data": runs, "x": "score", "y": "line", "order": list(colors), "ax": axes}

    sns.stripplot(hue="line", palette=colors, jitter=False, size=7, legend=False, **places)
    sns.pointplot(errorbar="sd", color="0.2", marker="|", linestyle="none", lw=0.8, **places)

    axes.set_yticks(range(len(colors)), map(_short, colors))
    axes.set(xlabel=f"{heading_of(plot.metric)} of each seed, and the mean ± one deviation")
    axes.set(ylabel="", axisbelow=True)
    axes.grid(color="0.92")

    return figure


def _runs(plot: Plot, names: Sequence[str]) -> pd.DataFrame:
    r"""Returns a row for each setting, method and seed that has a comparable score."""

    runs = [
        (label, comparison.setting.n_train, row.name, color_of(row.method), score)
        for comparison, label in zip(plot.found, names, strict=True)
        for row in comparison.rows
        if not row.is_bound(plot.metric)
        for score in row.values(plot.metric).values()
    ]

    return pd.DataFrame(runs, columns=["label", "pairs", "name", "color", "score"])


def _points(settings: Sequence[Comparison], metric: str, time: str) -> list[Point]:
    r"""Returns the methods that are in all the settings, from the best."""

    found = defaultdict(list)

    for row in (row for comparison in settings for row in comparison.rows):
        if row.is_bound(metric):
            continue
        if (score := row.estimate(metric)) and (cost := row.estimate(time)) and cost.mean > 0:
            found[row.key].append(Point(cost.mean, score, row, time in row.elsewhere))

    def mean_of(own: list[Point]) -> Point:
        errors = [point.score.error for point in own if point.score.error is not None]
        error = math.hypot(*errors) / len(own) if len(errors) == len(own) else None
        score = Estimate(fmean(point.score.mean for point in own), error)
        seconds = geometric_mean(point.seconds for point in own)

        return Point(seconds, score, own[0].row, any(point.is_elsewhere for point in own))

    points = (mean_of(own) for own in found.values() if len(own) == len(settings))

    return sorted(points, key=lambda point: METRICS[metric].shortfall(point.score.mean))


def _against_time(
    axes: Axes, points: Sequence[Point], metric: str, time: str, show_seeds: bool
) -> None:
    rivals = [point for point in points if not point.row.is_reference]
    seconds, colors = [p.seconds for p in rivals], [color_of(p.row.method) for p in rivals]
    means, palette = [p.score.mean for p in rivals], {color: color for color in colors}
    style = {"palette": palette, "legend": False, "linewidth": 0, "ax": axes}

    axes.set(xscale="log", xlim=(min(seconds) / 2.5, max(seconds) * 4))
    axes.margins(y=0.1)

    # Times from two machines are never ranked together, so only this one's make the front.
    if (here := [point for point in rivals if not point.is_elsewhere])[1:]:
        best = pareto(here, metric)
        edge = [*(p.seconds for p in best), axes.get_xlim()[1]]
        axes.step(
            edge, [p.score.mean for p in (*best, best[-1])], "0.7", where="post", lw=1, zorder=0
        )

    for point in points:
        if (method := point.row.method) in ("oracle", "marginal"):
            place, level = axes.get_yaxis_transform(), point.score.mean
            axes.axhline(level, color=color_of(method), ls=":", lw=0.8)
            axes.text(0.01, level, method, transform=place, va="bottom", color="0.35")

    for point, color in zip(rivals, colors, strict=True):
        axes.errorbar(point.seconds, *point.score, fmt="none", color=color, elinewidth=1)

        if show_seeds and len(scores := point.row.values(metric)) > 1:
            at = [point.row.values(time).get(seed, point.seconds) for seed in scores]
            axes.plot(at, list(scores.values()), ".", color=color, ms=3, alpha=0.5)

    machines = [point.is_elsewhere for point in rivals]
    sns.scatterplot(x=seconds, y=means, hue=colors, style=machines, markers=MARKERS, s=36, **style)
    axes.set_xlabel(TIMES[time])
    _plain_ticks(axes, "x")


def _legend(
    figure: Figure, keys: Mapping[str, Mapping[str, Any]], place: Any, columns: int
) -> None:
    r"""Names each key itself, since seaborn's legends leave out a name that starts with `_`."""

    handles = [Line2D([], [], **key) for key in keys.values()]
    figure.legend(handles, list(keys), loc=place, ncols=columns)


def _plain_ticks(axes: Axes, side: Literal["x", "y"]) -> None:
    r"""Writes the ticks of a logarithmic axis as numbers, since text is never read as formulas."""

    axis = axes.xaxis if side == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    plain = FuncFormatter(lambda value, _: f"{value:,g}")
    some = FuncFormatter(lambda v, _: f"{v:,g}" * (f"{v:e}"[0] in "25"))
    axis.set_major_formatter(plain)
    axis.set_minor_formatter(some if high < 30 * low else NullFormatter())


def _label(axes: Axes, points: Iterable[Point]) -> None:
    texts = [axes.text(p.seconds, p.score.mean, _short(p.row.name)) for p in points]
    line = {"arrowstyle": "-", "color": "0.6", "lw": 0.5}

    adjust_text(texts, ax=axes, expand=(1.15, 1.3), iter_lim=300, arrowprops=line, min_arrow_len=8)


def _short(name: str) -> str:
    half = LONGEST_LABEL // 2

    return name if len(name) <= LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"
