"""What tables need of samplers: whole targets, and the forest."""

import numpy as np
import pandas as pd
import pytest
import torch

import cgmmd
from baselines.quantile_forest import Trees
from cgmmd.registry import sampler_class

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", [n for n in cgmmd.available() if not sampler_class(n).needs])
def test_whole_targets_come_back_whole_and_others_do_not(name):
    x = np.linspace(0, 1, 100)
    y = pd.DataFrame(
        {"coin": x * 97 % 1 < 0.5, "count": (x * 9).round(), "real": np.sin(9 * x + 1)}
    )
    coin, count, real = cgmmd.make(name, preset="smoke").fit(x, y).sample(x, 3).T

    assert {*coin.flat} <= {0, 1}
    assert ((count % 1 == 0) & (count >= 0)).all()
    assert (real % 1 != 0).all()


def test_counts_keep_their_type_and_their_law(tmp_path):
    x = RNG.integers(2, size=1500)
    cgmmd.make("cgmmd", steps=300).fit(x, RNG.poisson(0.5 + 3 * x)).save(tmp_path / "model")
    draws = cgmmd.load(tmp_path / "model").sample([0, 1], 20_000)

    assert (draws.dtype, draws.min()) == (np.int64, 0)
    assert (draws == 0).mean(axis=1) == pytest.approx(np.exp([-0.5, -3.5]), abs=0.04)
    assert draws.mean(axis=1) == pytest.approx([0.5, 3.5], abs=0.15)


def test_rare_ends_hold_for_booleans_and_counts():
    rows = np.arange(200)
    sampler = cgmmd.make("gcds", preset="smoke").fit(None, np.c_[rows < 3, np.sqrt(rows) // 2])

    assert sampler.support.bounds.tolist() == [[0, 0], [1, np.inf]]
    assert sampler.sample(n=5000).min() == 0


def test_rows_in_two_orders_are_refused():
    frame = pd.DataFrame({"a": np.arange(9.0)})

    with pytest.raises(ValueError, match="one index in two orders"):
        cgmmd.make("marginal").fit(frame, frame.a[::-1])


def test_a_gap_that_training_never_had_is_announced():
    frame = pd.DataFrame({"a": np.arange(50.0), "b": ["on", "off"] * 25})
    sampler = cgmmd.make("marginal").fit(frame, frame.a)

    with pytest.warns(cgmmd.Notice, match="'a', 1 of 1 rows have what training never saw"):
        assert sampler.sample([[None, "on"]], 4).shape == (1, 4)


@pytest.mark.parametrize("targets", [1, 2])
def test_the_forest_has_the_quantiles_of_its_package(targets):
    x, y, query = torch.randn(200, 3), torch.randn(200, targets), torch.randn(20, 3)
    forest = cgmmd.make("quantile_forest", trees=21)._grown(x, y)
    trees = Trees.of(forest, y)
    kept = trees(query, trees.roots.expand(20, -1))
    expected = forest.predict(query.numpy(), quantiles=[0.1, 0.5, 0.9]).reshape(20, targets, 3)

    assert np.allclose(np.quantile(kept, [0.1, 0.5, 0.9], axis=1).transpose(1, 2, 0), expected)
