r"""The share of draws that fall far outside the true distribution, which C2ST hardly sees."""

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from benchmarks.trial import Trial

__all__ = ["measure", "stray_share"]

LEVEL, FACTOR, LEAST_DISTANCE, PROBES = 0.999, 2.0, 0.25, 4000


def measure(trial: Trial) -> dict[str, float]:
    if trial.exam.reference is None:
        return {}

    shares = list(map(stray_share, trial.exam.reference.draws, trial.draws))

    return {"stray_share": float(np.mean(shares))}


def stray_share(reference: Tensor, draws: Tensor) -> float:
    r"""Returns the share of draws :math:`(M, p)` that are far from all exact ones :math:`(N, p)`.

    Distances are whitened by the exact draws. Far is over a quarter, and over twice the distance
    within which 99.9% of the exact draws have another.
    """

    exact, others = (t.flatten(1).double().cpu().numpy() for t in (reference, draws))
    center, deviation = exact.mean(axis=0), exact.std(axis=0)
    exact, others = ((a - center) / np.where(deviation > 0, deviation, 1) for a in (exact, others))

    variances, axes = np.linalg.eigh(exact.T @ exact / len(exact))
    exact, others = (a @ axes / np.sqrt(variances.clip(min=1e-8)) for a in (exact, others))

    tree = KDTree(exact, leafsize=64)
    usual = np.quantile(tree.query(exact[:PROBES], k=2)[0][:, 1], LEVEL)
    far = max(FACTOR * usual, LEAST_DISTANCE)

    # A rough search is quick and never too near, so it clears most draws.
    doubtful = others[tree.query(others, eps=4)[0] > far]

    return float(np.sum(tree.query(doubtful, distance_upper_bound=far)[0] > far) / len(others))
