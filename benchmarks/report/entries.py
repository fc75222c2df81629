r"""Scores as the entries and headings of tables."""

import math
from typing import NamedTuple

from benchmarks.metrics import METRICS
from benchmarks.report.comparison import Comparison, Estimate, Row
from benchmarks.report.document import Entry

__all__ = ["Column", "format_estimate", "heading_of", "name_entry", "place_of", "seeds_entry"]

HEADINGS = {
    "c2st": "C2ST",
    "mmd": "MMD²",
    "crps": "CRPS",
    "brier": "Brier score",
    "stray_share": "stray draws",
    "impossible_share": "impossible draws",
    "atom_error": "atom error",
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "psnr_of_mean": "PSNR of mean",
    "fit_seconds": "fit, s",
    "seconds_per_batch": "s / batch",
    "seconds_per_sample": "s / sample",
}
UNRANKED = ("ecmmd_pvalue", "network_calls", "parameters", "training_pairs")


class Column(NamedTuple):
    r"""A metric, or C2ST at one observation."""

    metric: str
    observation: int | None = None

    def entries(self, comparison: Comparison) -> list[Entry]:
        r"""Returns one entry for each row. A method that has no rival is not marked as the best."""

        is_ranked = comparison.rivals(self.metric) > 1 and self.metric not in UNRANKED
        tied = {row.key for row in comparison.tied(*self)} if is_ranked else set()

        entries = ((row, self.entry(row, row.key in tied)) for row in comparison.rows)

        return [
            entry._replace(text=entry.text + " !")
            if self.observation is None and comparison.loses_to_marginal(row, self.metric)
            else entry
            for row, entry in entries
        ]

    def entry(self, row: Row, is_tied: bool = False) -> Entry:
        if (estimate := row.estimate(*self)) is None:
            return Entry("–")

        if row.is_bound(self.metric):
            return Entry(f"≥ {format_estimate(estimate, self.metric)}")
        if self.metric in row.elsewhere:
            return Entry(f"{format_estimate(estimate, self.metric)} ‡")

        mark = " (busy)" * (self.metric == "fit_seconds" and row.was_under_load)
        rank = METRICS[self.metric].shortfall(estimate.mean)

        return Entry(format_estimate(estimate, self.metric) + mark, rank, is_tied)


def format_estimate(estimate: Estimate, metric: str) -> str:
    decimals = METRICS[metric].decimals

    if METRICS[metric].is_cost:
        is_whole = float(estimate.mean).is_integer()
        decimals = 0 if is_whole else max(0, 2 - math.floor(math.log10(estimate.mean)))

    shown = [estimate.mean, estimate.error] if estimate.error else [estimate.mean]

    return " ± ".join(f"{value:z,.{decimals}f}" for value in shown)


def heading_of(metric: str, in_words: bool = True) -> str:
    r"""Returns a metric's name, with its best value or direction."""

    best = METRICS[metric].best
    aim = {"lower": "↓", "higher": "↑"}[best] if isinstance(best, str) else f"→ {best:g}"

    return f"{HEADINGS.get(metric, metric.replace('_', ' ')) if in_words else metric} {aim}"


def place_of(view: dict) -> str:
    r"""Names a pictured observation."""

    return f"x = {view['x']}" if view["x"] else f"observation {view['observation'] + 1}"


def name_entry(row: Row) -> Entry:
    return Entry(row.name, method=row.method)


def seeds_entry(row: Row) -> Entry:
    scored, tried = len(row.scored), len(row.records)

    return Entry(str(tried) if scored == tried else f"{scored} of {tried}", -scored)
