r"""Whether held-out targets fall among the draws as one more draw would.

References:
    | Validating Bayesian Inference Algorithms with Simulation-Based Calibration
    | (Talts et al., 2018)
    | https://arxiv.org/abs/1804.06788
"""

from typing import Any

import torch
from torch import Tensor

from benchmarks.trial import Trial

__all__ = ["coverage", "measure", "ranks", "spread_ratio"]


def measure(trial: Trial) -> dict[str, Any]:
    if not trial.is_amortised:
        return {}

    _, y, z = trial.held_out
    counts = ranks(y, z).flatten().bincount(minlength=z.shape[1] + 1)

    return {
        "coverage_50": coverage(counts, 0.5),
        "coverage_90": coverage(counts, 0.9),
        "spread_ratio": spread_ratio(y, z),
        "rank_counts": counts.tolist(),
    }


def ranks(y: Tensor, z: Tensor) -> Tensor:
    r"""Counts the draws :math:`(N, M, p)` below each target :math:`(N, p)`. Ties go at random."""

    below, ties = (z < y[:, None]).sum(dim=1), (z == y[:, None]).sum(dim=1)
    chance = torch.rand(y.shape, generator=torch.Generator().manual_seed(0)).to(y.device)

    return below + (chance * (ties + 1)).long()


def coverage(counts: Tensor, level: float) -> float:
    r"""Returns the share of targets between the order statistics that should hold `level`."""

    tail = round(len(counts) * (1 - level) / 2)

    return float(counts[tail:-tail].sum() / counts.sum())


def spread_ratio(y: Tensor, z: Tensor) -> float:
    r"""Returns :math:`\sqrt{(1 + 1/M) \, \mathrm{Var}(Z) / E (\bar Z - Y)^2}`, or 1 for 0 / 0."""

    spread, error = z.var(dim=1).mean() * (1 + 1 / z.shape[1]), (z.mean(dim=1) - y).square().mean()

    return 1.0 if spread == error else float((spread / error).sqrt())
