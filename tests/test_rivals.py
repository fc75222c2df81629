"""What is particular to MeanFlow, boosted trees, engression and the GANs."""

import math

import pytest
import torch
from engression.engression import Engressor
from scipy import stats

import cgmmd
from baselines.boosted_trees import REACH, from_quantiles
from baselines.meanflow import mean_velocity_target
from benchmarks.metrics.c2st import c2st

CORNERS = torch.tensor([[2.0, 0], [-1, 1.7], [-1, -1.7]])


def test_the_exact_mean_velocity_of_a_gaussian_is_its_own_target():
    def deviation(t):  # of (1 - t) y + t noise, where y has a deviation of 0.5
        return (0.25 * (1 - t) ** 2 + t**2).sqrt()

    def u(z, times):
        r, t = times.chunk(2, dim=2)
        instant = (t - 0.25 * (1 - t)) / deviation(t) ** 2
        return z * instant.where(r == t, (1 - deviation(r) / deviation(t)) / (t - r))

    z, times = torch.randn(200, 1, 3).double(), torch.rand(200, 1, 2).double().sort().values
    velocity = u(z, times[..., 1:].expand_as(times))

    assert torch.allclose(mean_velocity_target(u, z, times, velocity), u(z, times), atol=1e-4)
    assert not torch.allclose(velocity, u(z, times), atol=0.1)


def test_quantiles_in_any_order_give_their_distribution():
    levels = stats.norm.cdf(torch.linspace(-REACH, REACH, 21))
    exact = [stats.norm(3, 2), stats.gamma(2)]
    quantiles = torch.tensor([each.ppf(levels).tolist() for each in exact])[:, torch.randperm(21)]
    draws = from_quantiles(quantiles, noise := torch.randn(2, 20_000))

    assert torch.allclose(draws[0], 3 + 2 * noise[0], atol=1e-4)  # in the tails too
    assert stats.kstest(draws[1], exact[1].cdf).statistic < 0.012


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("rows", [200, 257, 400, 513, 514, 769])
def test_engression_gets_its_least_updates_at_any_size(monkeypatch, rows, batch_norm):
    updates = []
    monkeypatch.setattr(Engressor, "train_one_iter", lambda *_: updates.append(1))
    monkeypatch.setattr(torch.optim.Adam, "step", lambda *_: updates.append(1))
    options = {"epochs": 1, "least_steps": 12, "validation": 0, "batch_size": 256, "width": 4}
    cgmmd.make("engression", batch_norm=batch_norm, **options).fit(*torch.randn(2, rows, 1))

    assert len(updates) == 12


def test_a_loaded_flow_matching_model_knows_its_network_calls(tmp_path):
    sampler = cgmmd.make("fmpe", preset="smoke").fit(*torch.randn(2, 50, 1))
    sampler.save(tmp_path / "model")
    loaded = cgmmd.load(tmp_path / "model")

    assert 1 < loaded.network_calls < math.inf
    assert torch.equal(loaded.sample(torch.ones(2, 1)), sampler.sample(torch.ones(2, 1)))


def three_modes(x, n):
    mode = torch.stack((x[:, 0], -x[:, 0], x[:, 1]), dim=1).softmax(dim=1).multinomial(n, True)

    return CORNERS[mode] + 0.25 * x[:, None] + 0.2 * torch.randn(len(x), n, 2)


NARROWLY = pytest.mark.xfail(strict=True, raises=AssertionError, reason="wins by 0.04, not 0.05")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gcds", "wgan", pytest.param("wgr", marks=NARROWLY)])
def test_a_gan_beats_ignoring_x_on_three_modes(method):
    x = torch.randn(10_000, 2)
    y, query = three_modes(x, 1)[:, 0], torch.randn(4, 2)
    exact = three_modes(query, 3000)
    own, marginal = (
        float(c2st(exact, cgmmd.make(name).fit(x, y).sample(query, 3000)).mean())
        for name in (method, "marginal")
    )
    print(f"\n{method}: {own:.3f}, against {marginal:.3f}")

    if own >= marginal:  # not an AssertionError, so never an expected failure
        pytest.fail(f"{method} is no better than ignoring x.")

    assert own < marginal - 0.05
