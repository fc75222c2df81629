r"""Whether held-out targets fall among the draws as one more draw would.

References:
    | Validating Bayesian Inference Algorithms with Simulation-Based Calibration
    | (Talts et al., 2018)
    | https://arxiv.org/abs/1804.06788
"""

from typing import Any

import torch
from torch import Tensor

from benchmarks.trial import HeldOut, Trial

__all__ = ["coverage", "measure", "rank_error", "ranks", "score", "spread_ratio"]

BINS = 20


def measure(trial: Trial) -> dict[str, Any]:
    return score(trial.held_out) if trial.is_amortised else {}


def score(held_out: HeldOut) -> dict[str, Any]:
    _, y, z, _ = held_out
    counts = ranks(y, z).flatten().bincount(minlength=z.shape[1] + 1)

    return {
        "coverage_50": coverage(counts, 0.5),
        "coverage_90": coverage(counts, 0.9),
        "rank_error": rank_error(counts),
        "spread_ratio": spread_ratio(y, z),
        "rank_counts": [int(part.sum()) for part in counts.tensor_split(BINS)],
    }


def ranks(y: Tensor, z: Tensor) -> Tensor:
    r"""Counts the draws :math:`(N, M, p)` below each target :math:`(N, p)`. Ties go at random."""

    below, ties = (z < y[:, None]).sum(dim=1), (z == y[:, None]).sum(dim=1)
    chance = torch.rand(y.shape, generator=torch.Generator().manual_seed(0)).to(y.device)

    return below + (chance * (ties + 1)).long()


def coverage(counts: Tensor, level: float) -> float:
    r"""Returns the share of ranks in the central `level`. A rank on its edge counts in part."""

    edges = torch.linspace(-0.5, 0.5, len(counts) + 1, dtype=torch.float64, device=counts.device)
    inside = len(counts) * edges.clamp(-level / 2, level / 2).diff()

    return float((counts * inside).sum() / counts.sum())


def rank_error(counts: Tensor) -> float:
    r"""Returns the largest gap between the ranks' distribution function and the uniform one."""

    return float((counts / counts.sum() - 1 / len(counts)).cumsum(dim=0).abs().max())


def spread_ratio(y: Tensor, z: Tensor) -> float:
    r"""Returns :math:`\sqrt{(1 + 1/M) \, \mathrm{Var}(Z) / E (\bar Z - Y)^2}`, or 1 for 0 / 0."""

    spread, error = z.var(dim=1).mean() * (1 + 1 / z.shape[1]), (z.mean(dim=1) - y).square().mean()

    return 1.0 if spread == error else float((spread / error).sqrt())
