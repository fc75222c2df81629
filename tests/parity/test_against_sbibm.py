"""Our simulators and our C2ST against sbibm's own. `tox -e parity` runs this."""

import sys
from unittest.mock import Mock

import numpy as np
import pytest
import sbibm
import torch
from scipy import stats
from scipy.integrate import solve_ivp
from stand_ins import CASES, references_and_draws, remembered_sbibm_c2st

import cgmmd
from benchmarks.metrics.c2st import c2st
from benchmarks.tasks.base import make_task

NAMES = sorted(sbibm.get_available_tasks())
SLOPES = {
    "sir": lambda t, u, b, g: [-b * u[0] * u[1] / 1e6, (b * u[0] / 1e6 - g) * u[1], g * u[1]],
    "lotka_volterra": lambda t, u, a, b, g, d: [(a - b * u[1]) * u[0], (d * u[0] - g) * u[1]],
}


@pytest.fixture
def theirs(name, monkeypatch):
    """sbibm's task. scipy stands in for its Julia solver, and nothing else is replaced."""
    monkeypatch.setitem(sys.modules, "diffeqtorch", Mock())
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # sbibm pickles its distractors
    task = sbibm.get_task(name)

    def solve(start, span, rates):
        times = np.linspace(0, task.days, round(task.days / task.saveat) + 1)
        settings = {"args": rates.tolist(), "rtol": 1e-7, "atol": 1e-12}
        solution = solve_ivp(SLOPES[name], span.tolist(), start, "LSODA", times, **settings)
        return torch.tensor(solution.y), times

    solve.jl = Mock()
    monkeypatch.setattr(type(task), "de", staticmethod(solve), raising=False)

    return task


def assert_same_law(first, second):
    """Compares every column, and random projections of their ranks, which see dependence."""
    both = torch.from_numpy(stats.rankdata(torch.cat((first, second)), axis=0)).float()
    both = torch.cat((both, both @ torch.randn(both.shape[1], 30)), dim=1)
    pvalues = stats.ks_2samp(both[: len(first)], both[len(first) :], method="asymp").pvalue

    assert pvalues.min() > 1e-3 / len(pvalues)


@pytest.mark.parametrize("name", NAMES)
def test_priors_and_simulators(name, theirs):
    ours, n = make_task(name), 2000 if name in (*SLOPES, "slcp_distractors") else 20_000
    y = theirs.get_prior()(n)

    def simulate(y):  # sbibm's distractors take over a megabyte for each row
        return torch.cat([theirs.get_simulator()(part) for part in y.split(250)])

    assert_same_law(torch.cat(ours.pairs(n), dim=1), torch.cat((simulate(y), y), 1))

    for number in (1, 2):
        y = theirs.get_true_parameters(number).expand(n, -1)
        assert_same_law(ours.simulator(y), simulate(y))


@pytest.mark.parametrize("name", NAMES)
def test_observations_and_references(name, theirs):
    observations, draws = make_task(name).reference

    for i in (0, 9):
        assert torch.allclose(observations[i], theirs.get_observation(i + 1)[0])
        assert torch.allclose(draws[i], theirs.get_reference_posterior_samples(i + 1))


@pytest.mark.parametrize(("task", "quality"), CASES)
def test_c2st(task, quality, request):
    references, draws = references_and_draws(task, quality)
    folder = request.config.cache.mkdir("sbibm_c2st")
    theirs = [remembered_sbibm_c2st(*pair, folder) for pair in zip(references, draws, strict=True)]
    ours = c2st(references, draws)

    print(f"\n{task}, {quality}: ours {ours.mean():.4f}, sbibm's {np.mean(theirs):.4f}")

    assert ours.mean() == pytest.approx(np.mean(theirs), abs=0.015 if task == "two_moons" else 0.02)


def test_cgmmd_is_sharp_on_two_moons_by_sbibms_classifier(request):
    task, folder = make_task("two_moons"), request.config.cache.mkdir("sbibm_c2st")
    observations, references = task.reference
    draws = cgmmd.CGMMD().fit(*task.pairs(10_000), task.bounds).sample(observations, 10_000)
    theirs = [remembered_sbibm_c2st(*pair, folder) for pair in zip(references, draws, strict=True)]

    print(f"\ncgmmd: ours {c2st(references, draws).mean():.4f}, sbibm's {np.mean(theirs):.4f}")

    assert np.mean(theirs) <= 0.55
