r"""A few draws at two observations, so that reports can show them without the model."""

from typing import Any

from torch import Tensor

from benchmarks.trial import Trial

__all__ = ["measure"]

POINTS = 500


def measure(trial: Trial) -> dict[str, Any]:
    if trial.exam.reference is None:
        return {}

    observations, targets = trial.task.pictured_observations, list(trial.task.pictured_targets)

    def as_text(draws: Tensor) -> list[str]:
        points = (draws[i, :POINTS, targets].flatten().tolist() for i in observations)
        return [" ".join(f"{value:.4g}" for value in values) for values in points]

    picture = {
        "observations": observations,
        "targets": targets,
        "reference": as_text(trial.exam.reference.draws),
        "draws": as_text(trial.draws),
    }

    return {"picture": picture}
