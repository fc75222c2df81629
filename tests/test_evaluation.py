"""Tasks and scores from Python, and the split of finite data."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import benchmarks
import cgmmd
from benchmarks import Task
from benchmarks.metrics.calibration import coverage
from benchmarks.metrics.scores import crps
from benchmarks.tasks.splits import split

PRIOR = torch.distributions.Normal(torch.zeros(2), 1)


def values(frame):
    return frame.set_index("metric").value


def gaussian(seed, rows=400, draws=30, shift=0.0, spread=1.0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(rows, 1)), rng.normal(size=(rows, 1 + draws))

    return x, x[:, 0] + noise[:, 0], x + shift + spread * noise[:, 1:]


def test_crps_is_the_naive_sum_and_the_gaussian_formula():
    y, z = torch.randn(5, 2), torch.randn(5, 7, 2)
    among = (z[:, None] - z[:, :, None]).abs().sum(dim=(1, 2)) / (7 * 6)

    assert crps(y, z) == pytest.approx(float(((z - y[:, None]).abs().mean(1) - among / 2).mean()))
    assert crps(torch.zeros(20_000, 1), torch.randn(20_000, 4, 1)) == pytest.approx(
        (math.sqrt(2) - 1) / math.sqrt(math.pi), abs=0.005
    )


@given(st.integers(3, 300), st.floats(0.01, 0.99))
def test_flat_ranks_have_the_nominal_coverage_for_any_number_of_draws(ranks, level):
    assert coverage(torch.ones(ranks), level) == pytest.approx(level)


@pytest.mark.parametrize(("method", "is_bound"), [("quantile_forest", True), ("oracle", False)])
def test_the_c2st_of_a_few_repeated_draws_is_marked(method, is_bound):
    options = {"trees": 50, "leaf_size": 50} if is_bound else {}
    found = values(benchmarks.evaluate(method, "circle", preset="smoke", **options))

    assert ("c2st_is_a_bound" in found) == is_bound


def test_the_tests_pass_right_draws_and_catch_wrong_ones():
    right = pd.concat([values(benchmarks.score(*gaussian(seed))) for seed in range(8)], axis=1)
    shifted = values(benchmarks.score(*gaussian(0, shift=1.0)))
    narrow = values(benchmarks.score(*gaussian(0, spread=0.3)))

    assert right.mean(axis=1)[["joint_c2st", "coverage_90"]].tolist() == pytest.approx(
        [0.5, 0.9], abs=0.02
    )
    assert (right.loc["ecmmd_pvalue"] < 0.05).sum() <= 2
    assert shifted["ecmmd_pvalue"] < 1e-6
    assert min(shifted["joint_c2st"], narrow["joint_c2st"]) > 0.6


def test_scores_are_free_of_units_and_of_the_order_of_draws():
    x, y, z = gaussian(0)
    plain = values(benchmarks.score(x, y, z))
    other = values(benchmarks.score(pd.DataFrame(x), 1e3 * y, 1e3 * np.sort(z)[..., None]))

    assert other["crps"] == pytest.approx(plain["crps"], rel=1e-4)
    assert other["joint_c2st"] < 0.56

    with pytest.raises(ValueError, match="two or more"):
        benchmarks.score(x, y, z[:, 0])


@pytest.mark.parametrize(
    "prior", [PRIOR, stats.multivariate_normal([0, 0]), lambda n: np.random.randn(n, 2)]
)
@pytest.mark.parametrize("raises", [False, True])
def test_failed_simulations_are_dropped_and_counted(prior, raises):
    def simulator(y):
        if raises and (y[:, 0] > 1).any():
            raise RuntimeError("The solver diverged.")
        return np.where(y[:, :1] > 1, np.nan, y.mul_(2))  # which changes its input

    task = Task.from_simulator(prior, simulator)

    with pytest.warns(cgmmd.Notice, match="simulations failed"):
        x, y = task.pairs(2000)

    assert len(y) == task.simulations - task.failures == 2000
    assert torch.equal(x, 2 * y)
    assert task.failures / task.simulations == pytest.approx(stats.norm.sf(1), abs=0.03)


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        (lambda y: y / 0, "simulations failed"),
        (lambda y: y.missing, "always raises AttributeError"),
        (lambda y: y.sum(dim=0), "a row for each"),
    ],
)
def test_a_simulator_that_cannot_work_is_explained(simulator, message):
    with pytest.raises(ValueError, match=message):
        Task.from_simulator(PRIOR, simulator).pairs(500)


@pytest.mark.parametrize("limit", [-np.inf, 1], ids=["always", "at times"])
def test_the_user_sees_their_own_traceback(limit):
    def solve(y):
        return y if (y < limit).all() else {}["rate"]

    task = Task.from_simulator(PRIOR, lambda y: solve(y))
    frames = r"test_evaluation.py.*in <lambda>.*in solve.*KeyError: 'rate'"
    counts = r"(\d+) of \d+ simulations failed: \1 raised an error, and 0 held NaN"

    with (
        pytest.warns(cgmmd.Notice, match=f"(?s){counts}.*{frames}")
        if limit == 1
        else pytest.raises(ValueError, match=f"(?s){frames}")
    ):
        task.pairs(300)


def test_evaluate_takes_names_classes_and_samplers():
    task = Task.from_simulator(PRIOR, lambda y: y + 0.1 * torch.randn_like(y))
    sampler, quick = cgmmd.make("cgmmd", preset="smoke"), {"preset": "smoke"}
    forms = ("cgmmd", quick), (cgmmd.CGMMD, quick), (sampler, {})
    found = {values(benchmarks.evaluate(m, task, **options))["crps"] for m, options in forms}

    assert len(found) == 1
    assert not sampler.fitted
    assert found.pop() < 0.2 * values(benchmarks.evaluate("marginal", task, **quick))["crps"]
    assert "c2st" in values(benchmarks.evaluate("oracle", "helix", **quick))


def test_a_fitted_sampler_is_scored_as_it_is_unless_it_may_know_the_answers():
    simulated = Task.from_simulator(PRIOR, lambda y: y + torch.randn_like(y))
    x, y = simulated.pairs(300)
    wrong = cgmmd.make("quantile_forest", preset="smoke", leaf_size=1).fit(x, y + 9)

    assert values(benchmarks.evaluate(wrong, simulated))["crps"] > 5

    with pytest.warns(cgmmd.Notice, match="fitted afresh"):
        assert 0.3 < values(benchmarks.evaluate(wrong, Task.from_arrays(x, y)))["crps"] < 0.7


@given(st.lists(st.integers(1, 6), min_size=25), st.integers(0, 99))
def test_copies_stay_on_one_side_and_every_seed_has_the_same_sizes(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    train, held = split(groups, seed)

    assert sorted({*groups[train]} | {*groups[held]}) == list(range(len(sizes)))
    assert not {*groups[train]} & {*groups[held]}
    assert (len(train), len(held)) == (len(split(groups, 0)[0]), len(sizes) // 5)


def test_copies_cannot_be_looked_up_but_chance_repeats_are_kept():
    rng = np.random.default_rng(0)
    copies = np.tile(rng.normal(size=(2, 100)), 5)
    coins = rng.integers(2, size=(2, 500))

    with pytest.warns(cgmmd.Notice, match="400 rows are copies"):
        found = values(benchmarks.evaluate("quantile_forest", Task.from_arrays(*copies)))
    assert found["crps"] > 0.5

    with pytest.warns(cgmmd.Notice, match="by chance"):
        found = values(benchmarks.evaluate("marginal", Task.from_arrays(*coins)))
    assert found["crps"] == pytest.approx(0.5, abs=0.03)  # that of a fair coin, in its deviations


def test_nothing_is_learned_from_held_out_rows():
    x = pd.DataFrame({"dose": [None, *range(1, 100)], "ward": ["a", "b"] * 50})
    y, held = np.arange(100.0) + 0.5, split(np.arange(100), 0)[1]
    other_x, other_y = x.copy(), y.copy()
    other_x.loc[held], other_y[held] = [1e6, "new"], -y[held]
    first, second = Task.from_arrays(x, y), Task.from_arrays(other_x, other_y)

    assert torch.equal(first.pairs(80)[0], second.pairs(80)[0])
    assert torch.equal(first.units_of(0).y.scale, second.units_of(0).y.scale)
    assert torch.equal(first.units_of(0).x.center, second.units_of(0).x.center)
    assert (second.pairs(20, split="held out")[0][:, 0] == 1e6).all()
