r"""Times sbi and engression through `fit` and `sample`, against calling them directly.

    python experiments/overhead.py

Both sides train the same network for the same number of epochs, and take turns. Neither
rejects draws at bounds, where the worst condition would set the pace.
"""

import time
from collections.abc import Callable
from contextlib import chdir
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
from engression import engression
from sbi.utils import BoxUniform
from tabulate import tabulate
from torch import Tensor

import cgmmd
from baselines.sbi_training import quiet
from benchmarks.tasks.base import make_task

PAIRS, EPOCHS, REPEATS = 10_000, 4, 3

Draw = Callable[[Tensor, int], Any]


def fit_sbi(sampler: Any, x: Tensor, y: Tensor) -> Draw:
    o, prior = sampler.options, BoxUniform(-torch.ones(2), torch.ones(2))
    trainer = sampler.trainer_class(prior, sampler._config(), show_progress_bars=False)
    trainer.append_simulations(y, x).train(
        training_batch_size=o.batch_size, learning_rate=o.learning_rate, max_num_epochs=EPOCHS
    )
    posterior = trainer.build_posterior(sampler.network)  # an adaptive solver's cost depends on it

    settings = {"show_progress_bars": False, "reject_outside_prior": False}

    return lambda x, n: posterior.sample_batched((n,), x, **settings)


def fit_engression(sampler: Any, x: Tensor, y: Tensor) -> Draw:
    o = sampler.options
    network = {"num_layer": o.layers, "hidden_dim": o.width, "noise_dim": o.noise_features}
    loop = {"lr": o.learning_rate, "num_epochs": o.epochs, "batch_size": o.batch_size}
    engressor = engression(x, y, add_bn=o.batch_norm, verbose=False, **network, **loop)

    return lambda x, n: engressor.sample(x, sample_size=n)


def ratio(ours: Callable[[], Any], direct: Callable[[], Any], repeats: int) -> float:
    r"""Returns the median ratio of two calls' times, after one call of each."""

    def seconds(work: Callable[[], Any]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return median([seconds(ours) / seconds(direct) for _ in range(1 + repeats)][1:])


def ratios(name: str) -> list[float]:
    x, y = ((v - v.mean(0)) / v.std(0) for v in make_task("two_moons").pairs(PAIRS))

    if name == "engression":  # whose epochs are short
        fit, sampler = fit_engression, cgmmd.make(name, epochs=4 * EPOCHS, least_steps=0)
    else:
        fit, sampler = fit_sbi, cgmmd.make(name, max_epochs=EPOCHS)

    draws: list[Draw] = []

    return [
        ratio(lambda: sampler.fit(x, y), lambda: draws.append(fit(sampler, x, y)), REPEATS),
        ratio(lambda: sampler.sample(x[:128]), lambda: draws[-1](x[:128], 1), 3 * REPEATS),
        ratio(lambda: sampler.sample(x[:1], 10_000), lambda: draws[-1](x[:1], 10_000), REPEATS),
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder), quiet():  # sbi writes logs where it runs
        rows = [[name, *ratios(name)] for name in ("snpe", "npe_nsf", "fmpe", "engression")]

    header = "ours / direct", "fit", "1 draw at 128 conditions", "10,000 draws at 1"
    print(tabulate(rows, header, "github", floatfmt=".2f"))
