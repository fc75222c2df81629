r"""Figures with a panel for each method: its draws, its images and its ranks."""

import math
import textwrap
from base64 import b64decode
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from scipy.special import bdtrik

from benchmarks.report.colors import color_of
from benchmarks.report.comparison import Estimate, Row, labels
from benchmarks.report.document import Plot
from benchmarks.report.entries import format_estimate, place_of

__all__ = ["draws", "grids", "ranks"]

COLUMNS, PANEL, MOST_PANELS = 6, 1.75, 35
GRID_COLUMNS, GRID_PANEL = 3, 3.4


def draws(plot: Plot) -> Figure | None:
    r"""Shows the reference and each method side by side, for each setting and observation."""

    lines = [
        (label if plot.found[1:] else "", i, view, [r for r in c.rows if r.detail("picture")])
        for c, label in zip(plot.found, labels(plot.found), strict=True)
        for i, view in enumerate(c.views[: plot.observations])
    ]

    if not (names := {row.key: row.name for *_, rows in lines for row in rows[:MOST_PANELS]}):
        return None

    (figure, panel), places = _panels(1 + len(names), len(lines), 0.25), list(names)

    for line, (label, i, view, rows) in enumerate(lines):
        axes, targets = panel(0, line), rows[0].detail("picture")["targets"]
        _scatter(axes, view["reference"], view["window"], "0.2")
        axes.set_title("reference" * (line == 0))
        axes.set_xlabel(f"y{targets[0] + 1}")
        side = f"y{targets[1] + 1}" if targets[1:] else "share below"
        axes.set_ylabel("\n".join(filter(None, (label, f"{side} at {place_of(view)}"))))
        axes.locator_params(nbins=3)

        for row in (row for row in rows if row.key in places):
            axes = panel(1 + places.index(row.key), line)
            own = row.detail("picture")["views"][i]
            _scatter(axes, own["draws"], own["window"], color_of(row.method))
            axes.set(xticks=[], yticks=[], title=textwrap.fill(names.pop(row.key, ""), 24))

            if score := row.estimate("c2st", view["observation"]):
                start = "C2ST ≥ " if row.is_bound("c2st") else "C2ST "
                axes.set_xlabel(start + " ± ".join(f"{v:.3f}" for v in score if v is not None))

    return figure


def ranks(plot: Plot) -> Figure | None:
    r"""Shows where held-out targets rank among the draws, over all targets and seeds."""

    rows = [row for row in plot.found[0].rows if row.detail("rank_counts")][:MOST_PANELS]
    figure, panel = _panels(len(rows), 1, -0.45)

    for place, row in enumerate(rows):
        count = np.sum([record.details["rank_counts"] for record in row.scored], axis=0)
        axes, flat, bins = panel(place, 0), count.mean(), len(count)
        low, high = bdtrik([0.005, 0.995], count.sum(), 1 / bins) / flat
        color = color_of(row.method)
        axes.axhspan(low, high, color="0.8", lw=0)
        axes.stairs(
            count / flat, np.linspace(0, 1, bins + 1), fill=True, fc=(color, 0.3), ec=color, lw=1.5
        )
        axes.set(title=textwrap.fill(row.name, 24), xticks=[], xlim=(0, 1))
        axes.set_ylim(0, top := max(2, math.ceil(count.max() / flat)))
        axes.set_yticks([1, top] if top < 8 else [top])

    figure.supxlabel("rank of the target among the draws", size="medium")
    figure.supylabel("count / flat count", size="medium")

    return figure


def grids(plot: Plot, results: Path) -> Figure | None:
    r"""Shows each method's grid of test images, if its file is in the folder of results."""

    lines = []  # each setting starts a new one

    for comparison, label in zip(plot.found, labels(plot.found), strict=True):
        rows = [r for r in comparison.rows if r.detail("grid")][:MOST_PANELS]
        rows = [row for row in rows if (results / row.detail("grid")).exists()]
        shown = [(f"{row.name} on {label}" if plot.found[1:] else row.name, row) for row in rows]
        lines += [shown[i : i + GRID_COLUMNS] for i in range(0, len(shown), GRID_COLUMNS)]

    if not lines:
        return None

    columns = max(map(len, lines))
    size = max(4.4, GRID_PANEL * columns), 1.33 * GRID_PANEL * len(lines) + 0.3
    places = (figure := Figure(size, layout="constrained")).add_gridspec(len(lines), columns)
    panels = ((places[i, j], *own) for i, line in enumerate(lines) for j, own in enumerate(line))

    for place, title, row in panels:
        axes, heads = figure.add_subplot(place), row.detail("grid_columns")

        with Image.open(results / row.detail("grid")) as grid:
            axes.imshow(np.asarray(grid), "gray", vmin=0, vmax=255, interpolation="none")
            axes.set_xticks((np.arange(len(heads)) + 0.5) * grid.width / len(heads), heads)

        axes.set(title=textwrap.fill(title, 48), yticks=[], xlabel=_image_scores(row))
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set(color=color_of(row.method), linewidth=2.5)

    return figure


def _image_scores(row: Row) -> str:
    scores, errors = row.scored[0].scores, row.detail("errors_over_images") or {}
    psnr, ssim, spread = (
        format_estimate(Estimate(scores[name], errors.get(name)), name)
        for name in ("psnr", "ssim", "spread_ratio")
    )

    return f"PSNR {psnr} dB, SSIM {ssim}\nspread ratio {spread}"


def _panels(count: int, lines: int, extra: float) -> tuple[Figure, Any]:
    r"""Returns a figure, and a function that adds the axes of a place and a line.

    Places wrap round, and each has its `lines` above each other, `extra` inches higher than wide.
    """

    rows, columns = lines * math.ceil(count / COLUMNS), min(count, COLUMNS)
    size = max(4.4, PANEL * columns + 0.4), (PANEL + extra) * rows + 0.6
    grid = (figure := Figure(size, layout="constrained")).add_gridspec(rows, columns)

    def panel(place: int, line: int) -> Axes:
        return figure.add_subplot(grid[lines * (place // COLUMNS) + line, place % COLUMNS])

    return figure, panel


def _scatter(axes: Axes, text: str, window: str, color: str) -> None:
    r"""Shows points as :mod:`benchmarks.metrics.picture` stored them."""

    levels = np.frombuffer(b64decode(text), np.uint8).reshape(-1, 2)
    low, high = np.array(window.split(), float).reshape(2, 2)
    inside = ((levels > 0) & (levels < 255)).all(axis=1)
    points = low + (high - low) * (np.unique(levels[inside], axis=0) - 0.5) / 254

    axes.plot(*points.T, "o", markersize=1.6, markeredgewidth=0, color=color)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))

    if outside := 1 - inside.mean():
        note = f"{outside:.0%} outside" if outside >= 0.01 else "<1% outside"
        ground = {"color": "white", "alpha": 0.8, "pad": 1, "linewidth": 0}
        axes.text(0.97, 0.03, note, transform=axes.transAxes, ha="right", size="small", bbox=ground)
