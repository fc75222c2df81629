r"""Discrepancies and proper scores on held-out pairs, which need no reference."""

from functools import partial

from benchmarks.trial import Trial
from cgmmd.discrepancy import ecmmd, kernel_score
from cgmmd.kernels import distance, gaussian, logarithmic

__all__ = ["measure"]

NEIGHBORS = 5
FINEST = 0.01  # the least scale that the logarithmic kernel sees, in standard units


def measure(trial: Trial) -> dict[str, float]:
    if not trial.is_amortised:
        return {}

    (x, y, z), bandwidth = trial.held_out, trial.task.units.bandwidth

    return {
        "ecmmd": float(ecmmd(x, y, z, NEIGHBORS, bandwidth)),
        "kernel_score": float(kernel_score(partial(gaussian, bandwidth=bandwidth), y, z)),
        "log_kernel_score": float(kernel_score(partial(logarithmic, bandwidth=FINEST), y, z)),
        "energy_score": float(kernel_score(distance, y, z)) / 2,
    }
