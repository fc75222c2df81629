"""What tables need of samplers: whole targets, committees, and the forest."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import cgmmd
from baselines.quantile_forest import Trees
from cgmmd.networks.committee import StackedLinear, folds
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.registry import sampler_class
from cgmmd.training.optimizer import SOAP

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
    cgmmd.make("cgmmd").fit(x, RNG.poisson(0.5 + 3 * x)).save(tmp_path / "model")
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

    with pytest.warns(cgmmd.Notice, match="'a' has gaps in 1 rows"):
        assert sampler.sample([[None, "on"]], 4).shape == (1, 4)


def test_stacked_layers_train_like_separate_ones():
    stacked, rows = StackedLinear(4, 3, members=2).double(), torch.randn(2, 9, 4).double()
    separate = nn.ModuleList(nn.Linear(4, 3) for _ in range(2)).double()

    for layer, weight, bias in zip(separate, stacked.weight, stacked.bias.view(2, 3), strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})

    def outputs(module):
        if module is stacked:
            return stacked(rows.flatten(0, 1))
        return torch.cat([layer(own) for layer, own in zip(separate, rows, strict=True)])

    for module in (stacked, separate):
        optimizer = SOAP(module.parameters(), (0.9, 0.99), 0.1)

        for count in range(1, 6):
            outputs(module).sin().sum().backward()
            optimizer.update(optimizer.factors(count, 0.1), None, count == 4)

    assert torch.allclose(outputs(stacked), outputs(separate), atol=1e-6)


def test_no_member_trains_on_what_it_holds_out_or_on_its_copies():
    x = torch.randn(400, 2).repeat(2, 1)
    trained, held = folds(x, 8)

    assert sorted(held.flatten().tolist()) == list(range(800))
    assert all(not torch.isin(a % 400, b % 400).any() for a, b in zip(trained, held, strict=True))


def test_a_member_learns_nothing_from_the_rows_of_another():
    generator = MixtureGenerator(3, 2, 8, 1, 2, members=2)
    nn.init.normal_(generator.encoder.last.weight, std=0.1)
    generator.log_prob(torch.randn(10, 3), torch.randn(10, 2))[:5].sum().backward()
    gradients = {n: p.grad for n, p in generator.named_parameters() if p.grad is not None}

    assert [n for n, g in gradients.items() if g.view(2, -1)[1].any()] == ["gain"]
    assert all(g.view(2, -1)[0].any() for g in gradients.values())


def test_a_committee_draws_from_the_mean_of_its_members_densities():
    generator, x = MixtureGenerator(1, 2, 8, 1, 2, members=3), torch.tensor([[-1.0], [2.0]])
    nn.init.normal_(generator.encoder.last.weight, std=0.1)
    nn.init.normal_(generator.encoder.last.bias, std=0.3)
    grid = torch.cartesian_prod(*[torch.linspace(-15, 15, 200)] * 2)

    with torch.no_grad():
        for condition, draws in zip(x, generator.draw(x, 100_000), strict=True):
            log_density = generator.log_prob(condition.expand(3 * len(grid), 1), grid.repeat(3, 1))
            mass = log_density.view(3, -1).exp().mean(dim=0) * (30 / 199) ** 2

            for test in (torch.sin, torch.cos, lambda y: y.sum(1, keepdim=True).tanh()):
                assert torch.allclose(test(draws).mean(0), mass @ test(grid), atol=0.01)


@pytest.mark.parametrize("targets", [1, 2])
def test_the_forest_has_the_quantiles_of_its_package(targets):
    x, y, query = torch.randn(200, 3), torch.randn(200, targets), torch.randn(20, 3)
    forest = cgmmd.make("quantile_forest", trees=21)._grown(x, y)
    trees = Trees.of(forest, y)
    kept = trees(query, trees.roots.expand(20, -1))
    expected = forest.predict(query.numpy(), quantiles=[0.1, 0.5, 0.9]).reshape(20, targets, 3)

    assert np.allclose(np.quantile(kept, [0.1, 0.5, 0.9], axis=1).transpose(1, 2, 0), expected)
