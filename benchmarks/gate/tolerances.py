r"""How much worse than its baseline a score may be."""

from collections.abc import Sequence
from itertools import chain, count
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit

__all__ = ["FALSE_ALARMS", "LEAST_SEEDS", "LIMITS", "Tolerance", "seeds_needed", "tolerance"]

FALSE_ALARMS = 0.01  # over the whole gate
LEAST_SEEDS, MANY_SEEDS = 3, 30


class Limits(NamedTuple):
    r"""The least and the most tolerance, each as a constant plus a share of the baseline's mean."""

    floor: float
    cap: float
    floor_share: float = 0.0
    cap_share: float = 0.0


# A shift by a quarter of a deviation adds 0.012 or more to MMD², and 0.1 to the rank error.
LIMITS = {
    "c2st": Limits(0.02, 0.15),
    "mmd": Limits(0.003, 0.01, 0.05, 0.25),
    "crps": Limits(1e-4, 1e-4, 0.03, 0.25),
    "rank_error": Limits(0.04, 0.08, 0.0, 0.1),
    "impossible_share": Limits(0.001, 0.005, 0.05, 0.25),
    "atom_error": Limits(0.03, 0.1),
    "brier": Limits(0.005, 0.01, 0.03, 0.25),
    "speed": Limits(0.4, 1.1),  # in the logarithm of a ratio: factors of 1.5 and 3
}


class Tolerance(NamedTuple):
    r"""The tolerance that the baseline's noise calls for, and the limits on it."""

    needed: float
    floor: float
    cap: float

    @property
    def value(self) -> float:
        return min(max(self.needed, self.floor), self.cap)


def tolerance(metric: str, values: Sequence[float], seeds: int, checks: int) -> Tolerance:
    r"""Returns the one-sided prediction bound :math:`t_{n - 1} \, s \sqrt{1 / n + 1 / m}`.

    The chance of a false alarm is split evenly among the checks (Bonferroni).

    Arguments:
        metric: The name of the limits.
        values: The :math:`n` scores of the baseline.
        seeds: The number :math:`m` of scores whose mean is checked.
        checks: The number of checks in the gate.
    """

    limits, size = LIMITS[metric], abs(fmean(values))
    needed = stdev(values) * _in_deviations(len(values), seeds, checks)

    return Tolerance(
        needed, limits.floor + limits.floor_share * size, limits.cap + limits.cap_share * size
    )


def seeds_needed(metric: str, values: Sequence[float], seeds: int, checks: int) -> tuple[int, int]:
    r"""Returns the fewest seeds of a baseline, and of later runs, that bring it under the cap."""

    room = tolerance(metric, values, seeds, checks).cap / (stdev(values) or 1e-30)
    own = [(n, seeds) for n in range(len(values), max(MANY_SEEDS, len(values) + 1))]
    both = ((n, n) for n in (round(LEAST_SEEDS * 1.1**i) for i in count()) if n >= len(values))

    return next(pair for pair in chain(own, both) if _in_deviations(*pair, checks) <= room)


def _in_deviations(n: int, seeds: int, checks: int) -> float:
    return float(stdtrit(n - 1, 1 - FALSE_ALARMS / checks)) * (1 / n + 1 / seeds) ** 0.5
