r"""Discrepancies and proper scores on held-out pairs, which need no reference."""

from functools import partial

from benchmarks.trial import Trial
from cgmmd.discrepancy import ecmmd, kernel_score
from cgmmd.kernels import Kernel, distance, gaussian, logarithmic

__all__ = ["measure"]

NEIGHBORS, VALUES_AT_ONCE = 5, 2**18
FINEST = 0.01  # the least scale that the logarithmic kernel sees, in standard units


def measure(trial: Trial) -> dict[str, float]:
    if not trial.is_amortised:
        return {}

    (x, y, z), bandwidth = trial.held_out, trial.task.units.bandwidth

    def score(kernel: Kernel) -> float:
        rows = 1 + VALUES_AT_ONCE // z[0].numel()
        parts = zip(y.split(rows), z.split(rows), strict=True)
        return sum(len(a) * float(kernel_score(kernel, a, b)) for a, b in parts) / len(y)

    return {
        "ecmmd": float(ecmmd(x, y, z, min(NEIGHBORS, len(x) - 1), bandwidth)),
        "kernel_score": score(partial(gaussian, bandwidth=bandwidth)),
        "log_kernel_score": score(partial(logarithmic, bandwidth=FINEST)),
        "energy_score": score(distance) / 2,
    }
