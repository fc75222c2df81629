r"""The catalogue of metrics. It loads without torch, so that reports can read it.

Each module named here has a function `measure(trial)`. It returns numbers, which are scores,
and other plain values or PNG bytes, which are details. Where it does not apply, it returns
nothing.
"""

from typing import Literal, NamedTuple

__all__ = ["METRICS", "MODULES", "Metric"]


class Metric(NamedTuple):
    r"""
    Arguments:
        module: The module of this package that measures it.
        best: The best value, or the direction in which values are better.
        is_cost: Whether it measures a cost, and not the quality of draws.
        resolution: The difference below which one run cannot tell two methods apart.
        decimals: The decimals that tables show. A cost has three significant digits instead.
        version: It rises whenever the same draws would get another score.
    """

    module: str
    best: float | Literal["lower", "higher"]
    is_cost: bool = False
    resolution: float = 0.0
    decimals: int = 4
    version: int = 1

    def shortfall(self, value: float) -> float:
        r"""Returns a number that is lower for a better value."""

        if isinstance(self.best, str):
            return value if self.best == "lower" else -value

        return abs(value - self.best)


METRICS = {
    "c2st": Metric("c2st", 0.5, resolution=0.01),
    "mmd": Metric("mmd", "lower", resolution=0.001),
    "stray_share": Metric("strays", "lower", resolution=0.001),
    "psnr": Metric("pixels", "higher", resolution=0.2, decimals=2),
    "ssim": Metric("pixels", "higher", resolution=0.01, decimals=3),
    "psnr_of_mean": Metric("pixels", "higher", resolution=0.3, decimals=2),
    "ssim_of_mean": Metric("pixels", "higher", resolution=0.02, decimals=3),
    "crps": Metric("scores", "lower", resolution=0.005),
    "ecmmd": Metric("scores", "lower", resolution=0.003),
    "kernel_score": Metric("scores", "lower", resolution=0.003),
    "log_kernel_score": Metric("scores", "lower", resolution=0.01),
    "energy_score": Metric("scores", "lower", resolution=0.01),
    "brier": Metric("support", "lower", resolution=0.01),
    "impossible_share": Metric("support", "lower", resolution=0.001),
    "atom_error": Metric("support", "lower", resolution=0.02),
    "coverage_50": Metric("calibration", 0.5, resolution=0.025),
    "coverage_90": Metric("calibration", 0.9, resolution=0.015),
    "rank_error": Metric("calibration", "lower", resolution=0.02),
    "spread_ratio": Metric("calibration", 1.0, resolution=0.04),
    "joint_c2st": Metric("joint", 0.5, resolution=0.02, decimals=3),
    "ecmmd_pvalue": Metric("joint", "higher", resolution=0.05, decimals=3),
    "fit_seconds": Metric("costs", "lower", is_cost=True),
    "seconds_per_batch": Metric("timing", "lower", is_cost=True),
    "seconds_per_sample": Metric("timing", "lower", is_cost=True),
    "network_calls": Metric("costs", "lower", is_cost=True),
    "parameters": Metric("costs", "lower", is_cost=True),
    "training_pairs": Metric("costs", "lower", is_cost=True),
}

MODULES = (*dict.fromkeys(metric.module for metric in METRICS.values()), "picture", "grid")
