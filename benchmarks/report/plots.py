r"""Pictures of each method's draws beside the reference, and of its ranks."""

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import binom

from benchmarks.report.comparison import Comparison

__all__ = ["STYLE", "plot_draws", "plot_grids", "plot_ranks"]

STYLE = {**sns.axes_style("ticks"), **sns.plotting_context("paper"), "text.parse_math": False}
COLUMNS, PANEL = 6, 2.1
GRID_COLUMNS, GRID_PANEL = 3, 4.4
COLOR, REFERENCE_COLOR = sns.color_palette("colorblind")[0], "0.25"


def plot_draws(comparison: Comparison) -> Figure | None:
    r"""Shows the first seed at two observations, on the axes of the reference (Figure 10)."""

    pictures = {
        row.name: row.scored[0]["details"]["picture"]
        for row in comparison.rows
        if row.scored and "picture" in row.scored[0]["details"]
    }

    if not pictures:
        return None

    first = next(iter(pictures.values()))
    panels = {"reference": first["reference"]} | {n: p["draws"] for n, p in pictures.items()}
    figure, grid = _panels(comparison, len(panels), height=2)

    for i, observation in enumerate(first["observations"]):
        exact = _points(first["reference"][i])
        center, reach = (exact.max(0) + exact.min(0)) / 2, 0.7 * np.ptp(exact, axis=0)
        low, high = center - reach, center + reach

        for place, (name, texts) in enumerate(panels.items()):
            axes, points = grid[2 * (place // COLUMNS) + i, place % COLUMNS], _points(texts[i])
            color = COLOR if place else REFERENCE_COLOR

            sns.scatterplot(
                x=points[:, 0], y=points[:, 1], s=5, lw=0, alpha=0.6, color=color, ax=axes
            )
            axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), visible=True)
            axes.locator_params(nbins=3)

            if outside := ((points < low) | (points > high)).any(axis=1).mean():
                note = f"{outside:.0%} outside" if outside >= 0.01 else "<1% outside"
                axes.text(0.98, 0.02, note, transform=axes.transAxes, ha="right", size="small")
            if i == 0:
                axes.set_title(textwrap.fill(name, 26))
            else:
                axes.set_xlabel(f"y{first['targets'][0] + 1}")
            if place % COLUMNS == 0:
                axes.set_ylabel(f"y{first['targets'][1] + 1} at observation {observation + 1}")

    return figure


def plot_ranks(comparison: Comparison) -> Figure | None:
    r"""Shows where held-out targets rank among the draws, over all targets and seeds.

    A calibrated method is flat. The band holds 99% of a flat histogram's bars, if ranks are
    independent.
    """

    counts = {
        row.name: np.sum([record["details"]["rank_counts"] for record in row.scored], axis=0)
        for row in comparison.rows
        if row.scored and "rank_counts" in row.scored[0]["details"]
    }

    if not counts:
        return None

    figure, grid = _panels(comparison, len(counts), height=1)

    for axes, (name, count) in zip(grid.flat, counts.items(), strict=False):
        flat = count.mean()
        low, high = binom.interval(0.99, count.sum(), 1 / len(count))

        axes.stairs(count / flat, np.arange(len(count) + 1) - 0.5, fill=True, color=COLOR)
        axes.axhspan(low / flat, high / flat, color=REFERENCE_COLOR, alpha=0.3, lw=0)
        axes.set(title=textwrap.fill(name, 26), xlabel="rank of the target", visible=True)
        axes.set_ylim(0, max(2, 1.05 * count.max() / flat))

    for axes in grid[:, 0]:
        axes.set_ylabel("count / count if flat")

    return figure


def plot_grids(comparison: Comparison, grids: Mapping[str, tuple[Path, list[str]]]) -> Figure:
    r"""Shows each method's grid of test images, given its file and the names of its columns."""

    rows, columns = math.ceil(len(grids) / GRID_COLUMNS), min(len(grids), GRID_COLUMNS)
    figure = Figure((GRID_PANEL * columns, 1.25 * GRID_PANEL * rows + 0.3), layout="constrained")
    figure.suptitle(comparison.title, wrap=True)

    for place, (name, (path, labels)) in enumerate(grids.items(), 1):
        axes = figure.add_subplot(rows, columns, place)

        with Image.open(path) as grid:
            axes.imshow(grid.convert("RGB"), interpolation="nearest")
            axes.set_xticks((np.arange(len(labels)) + 0.5) * grid.width / len(labels), labels)

        axes.set(title=textwrap.fill(name, 60), yticks=[])
        axes.tick_params(length=0, labeltop=True, labelbottom=False)

    return figure


def _panels(comparison: Comparison, count: int, height: int) -> tuple[Figure, np.ndarray]:
    r"""Returns a figure with hidden axes, `height` above each other for each of `count` names."""

    rows, columns = height * math.ceil(count / COLUMNS), min(count, COLUMNS)
    figure = Figure((max(4.4, PANEL * columns), PANEL * rows + 0.4), layout="constrained")
    figure.suptitle(comparison.title, wrap=True)
    grid = figure.subplots(rows, columns, squeeze=False)

    for axes in grid.flat:
        axes.set_visible(False)

    return figure, grid


def _points(text: str) -> np.ndarray:
    return np.array(text.split(), dtype=float).reshape(-1, 2)
