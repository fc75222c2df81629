r"""What a method costs to fit and to keep: time, network calls, parameters and data."""

from benchmarks.trial import Trial

__all__ = ["measure"]


def measure(trial: Trial) -> dict[str, float]:
    return {
        "fit_seconds": sum(sampler.fit_seconds for sampler in trial.samplers),
        "network_calls": trial.samplers[0].network_calls,
        "parameters": trial.samplers[0].parameter_count,
        "training_pairs": sum(sampler.n_train for sampler in trial.samplers),
    }
