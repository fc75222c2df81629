"""The task of random problems, and the defaults on some of them."""

import numpy as np
import pytest
import torch
from scipy import stats

import cgmmd
from benchmarks.metrics.c2st import c2st
from benchmarks.metrics.strays import stray_share
from benchmarks.tasks.base import make_task

# About 0.03 above the C2ST of cgmmd with the seed 100. Release 0.1.0 has 0.81 and 0.77 on the last.
LIMITS = {200: 0.545, 201: 0.735, 202: 0.63}


def test_the_seed_fixes_a_problem_and_every_trait_varies():
    tasks = [make_task("random", problem=problem) for problem in [*range(100, 130), 100]]

    assert torch.equal(tasks[0].pairs(9)[1], tasks[-1].pairs(9)[1])
    assert all(len({task.traits[name] for task in tasks}) > 1 for name in tasks[0].traits)


@pytest.mark.parametrize("problem", range(100, 108))
def test_pairs_follow_the_exact_draws_and_keep_the_bounds(problem):
    task = make_task("random", problem=problem)
    x, y = task.pairs(2000)
    draws = task.conditional(x, 99)
    ranks = ((draws < y[:, None]).sum(dim=1) + torch.rand(y.shape)) / 100
    low, high = map(torch.tensor, task.bounds or (-np.inf, np.inf))

    assert ((low <= draws) & (draws <= high) & draws.isfinite()).all()
    assert min(stats.kstest(column, "uniform").pvalue for column in ranks.T) > 1e-4
    assert (draws.mean(dim=1).std(dim=0) > 0.3 * draws.std(dim=1).median(dim=0).values).any()


@pytest.mark.parametrize("p", [1, 2, 8])
def test_strays_are_counted_in_any_units_and_between_modes(p):
    exact, draws = torch.randn(2, 5000, p)
    exact[:, 0], draws[:, 0] = (0.1 * z[:, 0] + torch.randn(5000).sign() for z in (exact, draws))
    units = torch.logspace(-3, 3, p)
    astray = torch.cat((draws[:-50], 30 + draws[-50:] if p > 2 else 0 * draws[-50:]))

    assert stray_share(units * exact, units * draws) < 1e-3
    assert stray_share(units * exact, units * astray) == pytest.approx(0.01, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("problem", LIMITS)
@pytest.mark.parametrize("method", ["cgmmd", "mdn"])
def test_the_defaults_stay_sharp(method, problem):
    task = make_task("random", problem=problem)
    sampler = cgmmd.make(method).fit(*task.pairs(10_000), task.bounds)
    score = c2st(task.reference.draws, sampler.sample(task.observations, 10_000, seed=0)).mean()
    print(f"\n{method} on problem {problem}: {score:.3f}")

    assert score < LIMITS[problem]
