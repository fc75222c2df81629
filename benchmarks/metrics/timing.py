r"""How long a method takes to draw. The runner measures this with nothing else running."""

from collections.abc import Callable
from statistics import median
from typing import Any

import torch

from benchmarks.environment import describe_hardware
from benchmarks.trial import Trial
from cgmmd.devices import clock

__all__ = ["measure", "median_seconds"]

BATCH = 128
LEAST_REPEATS, LEAST_SECONDS = 5, 0.1


def measure(trial: Trial) -> dict[str, Any]:
    sampler, x = trial.samplers[0], trial.exam.x[:BATCH]

    if not trial.is_amortised and trial.exam.reference is not None:
        x = trial.exam.reference.observations[:1].repeat_interleave(BATCH, dim=0)

    if not trial.exam.quick:
        x = x[torch.arange(BATCH) % len(x)]  # a small task has fewer rows than a batch

    x, effort = x.to(sampler.device), (0, 1) if trial.exam.quick else (LEAST_SECONDS, LEAST_REPEATS)
    seconds = median_seconds(lambda: sampler.sample(x, seed=trial.seed), sampler.device, *effort)

    return {
        "seconds_per_batch": seconds,
        "seconds_per_sample": seconds / len(x),
        "timing": {"batch": len(x), **describe_hardware(sampler.device)},
    }


def median_seconds(
    work: Callable[[], Any], device: torch.device, least: float, repeats: int = LEAST_REPEATS
) -> float:
    r"""Times `work` after a first call, at least `repeats` times and for `least` seconds."""

    work()
    times: list[float] = []

    while len(times) < repeats or sum(times) < least:
        start = clock(device)
        work()
        times.append(clock(device) - start)

    return median(times)
