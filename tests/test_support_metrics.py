"""The harness sees draws that the data could never take."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.metrics import brier_score_loss
from torch import distributions as laws

import benchmarks
import cgmmd
from benchmarks.metrics.support import brier
from benchmarks.tasks.base import make_task
from benchmarks.tasks.insurance import Insurance

RNG, INF = np.random.default_rng(0), np.inf


def values(frame):
    return frame.set_index("metric").value


def test_the_brier_score_is_that_of_the_probabilities_behind_the_draws():
    chances = torch.randn(20_000, 4).softmax(dim=1)
    y, z = chances.roll(1, 1).multinomial(1)[:, 0], chances.multinomial(3, replacement=True)

    assert brier(y, z) == pytest.approx(brier_score_loss(y, chances), abs=0.015)


def test_negative_draws_and_missing_zeros_are_counted():
    x, latent = RNG.normal(size=2000), RNG.normal(size=(2000, 21))
    y, exact = latent[:, 0].clip(0), latent[:, 1:].clip(0)
    right, wrong = (values(benchmarks.score(x, y, z)) for z in (exact, latent[:, 1:]))

    assert (right.impossible_share, wrong.impossible_share) == pytest.approx((0, 0.5), abs=0.01)
    assert (right.atom_error, wrong.atom_error) == pytest.approx((0, 0.5), abs=0.03)


@pytest.mark.parametrize(
    ("draw", "spoil"),
    [
        (lambda *size: RNG.choice([12, 24, 60.0], (*size, 1)), lambda z: z + 12 * (z == 24) + 1),
        (lambda *size: RNG.poisson(3, (*size, 1)) + 0.0, lambda z: z + 0.5),
        (lambda *size: RNG.dirichlet([1, 1, 1], size), lambda z: 1.01 * z),
        (lambda *size: RNG.normal(size=(*size, 1)) * [1, 2], lambda z: z + 0.01),
        (lambda *size: np.sort(RNG.normal(size=(*size, 2))), lambda z: z[..., ::-1]),
    ],
    ids=["levels", "counts", "shares", "a multiple", "an order"],
)
def test_each_broken_constraint_is_seen(draw, spoil):
    y, z = draw(300), draw(300, 4)
    z[:, 0] = spoil(z[:, 0])

    assert values(benchmarks.score(RNG.normal(size=300), y, z)).impossible_share == 0.25


def test_plain_targets_have_none_of_these_scores():
    found = values(benchmarks.score(None, RNG.normal(size=200), RNG.normal(size=(200, 5))))

    assert {"brier", "atom_error", "impossible_share"}.isdisjoint(found.index)


def test_the_scores_of_labels_do_not_depend_on_their_names():
    y, z = RNG.integers(3, size=300), RNG.integers(4, size=(300, 9))
    first, second = (
        values(benchmarks.score(None, names[y], names[z]))
        for names in (np.array([*"abcd"]), np.array([*"bdca"]))
    )

    assert first[["crps", "brier"]].tolist() == pytest.approx(second[["crps", "brier"]].tolist())
    assert first.impossible_share == (z == 3).mean()


def test_a_table_of_labels_is_scored():
    x = RNG.normal(size=1000)
    task = benchmarks.Task.from_arrays(
        x, pd.Series(np.array([*"abc"])[np.digitize(x, [-0.43, 0.43])])
    )
    forest, blind = (values(benchmarks.evaluate(m, task)) for m in ("quantile_forest", "marginal"))

    assert (forest.brier, blind.brier) == pytest.approx((0, 2 / 3), abs=0.03)


class AsReals(Insurance):
    kinds = dict.fromkeys(range(3), "real") | Insurance.kinds


def test_the_task_tells_encoded_draws_from_plain_ones():
    sampler = cgmmd.make("mdn", steps=200, members=1)
    oracle = values(benchmarks.evaluate("oracle", "insurance", n_train=100))
    encoded, plain = (
        values(benchmarks.evaluate(sampler, task, n_train=2000))
        for task in ("insurance", AsReals())
    )

    assert oracle.impossible_share == encoded.impossible_share == 0
    assert max(oracle.atom_error, encoded.atom_error) < 0.04
    assert plain.impossible_share > 0.99


def test_the_task_follows_its_formulas():
    claim, premium, term, region = make_task("insurance").conditional(torch.ones(1, 4), 50_000)[0].T
    has_claim = 1 / (1 + np.exp(-0.5))
    shares = [claim == 0, claim == 1e4, premium < np.exp(7.3), term == 60, region == 2]
    expected = [1 - has_claim, has_claim * stats.norm.sf(np.log(1e4) - 8.5), 0.841, 0.5, 0.063]

    assert [share.float().mean() for share in shares] == pytest.approx(expected, abs=0.01)


ONES = torch.ones(2)


@pytest.mark.parametrize(
    ("prior", "bounds"),
    [
        (laws.Independent(laws.Uniform(-ONES, torch.tensor([1.0, 3.0])), 1), [[-1, -1], [1, 3]]),
        (laws.LogNormal(0.0, 1.0), [[0], [INF]]),
        (laws.Dirichlet(ONES), [[0, 0], [1, 1]]),
        (
            laws.MixtureSameFamily(laws.Categorical(ONES), laws.Uniform(ONES.cumsum(0), 5)),
            [[1], [5]],
        ),
        ([stats.uniform(2, 3), torch.randn, laws.Beta(2, 2)], [[2, -INF, 0], [5, INF, 1]]),
        (laws.Normal(ONES, 1), None),
        (stats.multivariate_normal([0, 0]), None),
        (torch.rand, None),
    ],
)
def test_a_simulated_task_has_the_bounds_of_its_prior(prior, bounds):
    task = benchmarks.Task.from_simulator(prior, lambda y: y + torch.randn_like(y))

    assert (task.bounds and [side.tolist() for side in task.bounds]) == bounds
    assert cgmmd.make("marginal").fit(*task.pairs(50), task.bounds).fitted
    assert benchmarks.Task.from_simulator(prior, abs, (-9, 9)).bounds == (-9, 9)


def test_draws_of_another_type_are_scored_as_the_same_values():
    latent = RNG.normal(size=(1000, 6))
    capped, words = latent.clip(max=0.3), pd.Series(np.where(latent[:, 0] > 0, "Yes", "No"))

    assert values(benchmarks.score(None, capped[:, 0], np.float32(capped[:, 1:]))).atom_error < 0.05
    assert values(benchmarks.score(None, words, latent[:, 1:] > 0)).impossible_share == 0
