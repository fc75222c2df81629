"""Scaling, truncation, the mixture, least squares and the optimiser, against other libraries."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import nn

import cgmmd
from cgmmd.mixture import MixtureGenerator
from cgmmd.modes import separate_modes
from cgmmd.networks import LeastSquares
from cgmmd.optimizer import SOAP
from cgmmd.scaling import Scaler
from cgmmd.truncation import TruncatedNormal


@given(st.integers(0, 1000), st.floats(-8, 8), st.floats(-1e6, 1e6), st.booleans())
def test_scaling_round_trips_and_keeps_order(seed, log_scale, offset, heavy):
    rng = np.random.default_rng(seed)
    noise = rng.standard_cauchy((300, 1)) if heavy else rng.normal(size=(300, 1))
    values = torch.tensor(np.sort(noise + offset, axis=0) * 10**log_scale)
    scaler = Scaler.fit(values)
    u = scaler.encode(values)

    assert (u.diff(dim=0) >= 0).all()
    assert scaler.decode(u) / 10**log_scale - offset == pytest.approx(
        np.sort(noise, axis=0), rel=1e-4, abs=1e-4
    )


def test_scaling_is_the_z_score_without_outliers():
    values = torch.randn(500, 3, dtype=torch.float64) * 5 + 2

    assert Scaler.fit(values).encode(values) == pytest.approx(stats.zscore(values), abs=1e-5)


@pytest.mark.parametrize("walls", [(-1, 2), (0.5, np.inf), (-np.inf, -2), (2.5, 2.6)])
def test_the_truncated_normal(walls):
    u = torch.linspace(-4, 4, 41)
    law = TruncatedNormal.between(torch.tensor(0.0), torch.tensor(1.0), torch.tensor(walls).float())

    assert law.transport(u) == pytest.approx(
        stats.truncnorm.ppf(stats.norm.cdf(u), *walls), abs=1e-3
    )
    assert law.transport(law.noise_of(law.transport(u))) == pytest.approx(
        law.transport(u), abs=1e-3
    )
    assert law.mass() == pytest.approx(np.diff(stats.norm.cdf(walls))[0], rel=1e-3)


@pytest.mark.parametrize("walls", [None, torch.tensor([[-1.0, -0.5], [1.0, 2.0]])])
def test_the_mixture_draws_from_its_density(walls):
    mixture, x = MixtureGenerator(1, 2, 8, 1, 3, walls).requires_grad_(False), torch.ones(1, 1)
    nn.init.normal_(mixture.encoder.last.bias, std=0.4)

    edges = np.linspace(-8, 8, 801)
    centers = torch.tensor(edges[1:] - 0.01).float()
    grid = torch.cartesian_prod(centers, centers)
    inside = 1 if walls is None else ((walls[0] < grid) & (grid < walls[1])).all(dim=1)
    mass = mixture.log_prob(x.expand(len(grid), 1), grid).exp() * inside * 0.02**2
    counts = np.histogram2d(*mixture.draw(x, 200_000)[0].T, bins=edges[::25])[0]

    assert float(mass.sum()) == pytest.approx(1, abs=0.003)
    assert mass.view(32, 25, 32, 25).sum((1, 3)) == pytest.approx(counts / 200_000, abs=0.003)


def test_far_values_survive_a_distant_wall():
    law = TruncatedNormal.between(
        torch.tensor(0.0), torch.tensor(1.0), torch.tensor([-1, np.inf]).float()
    )
    y = torch.tensor([-0.999, 0, 4.9, 5.1, 7, 12])

    assert law.transport(law.noise_of(y)) == pytest.approx(y, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_only_separate_modes_stay_apart(seed):
    torch.manual_seed(seed)
    points = torch.randn(2000, 2)

    assert separate_modes(points, 8)[0].tolist() == [1]

    points[:100, 0] += 8
    points[100:500, 1] -= 10

    assert sorted(separate_modes(points, 8)[0].tolist()) == pytest.approx(
        [0.05, 0.2, 0.75], abs=0.005
    )


def test_least_squares_recovers_a_linear_law():
    x, factor = torch.randn(20_000, 3), torch.tensor([[1.0, 0], [0.6, 0.8]])
    y = x @ torch.randn(3, 2) + 1 + 0.3 * torch.randn(20_000, 2) @ factor.T
    (start := LeastSquares(3, 2)).start_from(x, y)

    assert start.weight == pytest.approx(np.linalg.lstsq(x, y - 1)[0], abs=0.005)
    assert start.scale.tolist() == pytest.approx([0.3, 0.3], abs=0.01)
    assert start.correlation == pytest.approx(factor, abs=0.02)


def test_without_rotation_the_optimiser_is_torchs_adamw():
    ours = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
    theirs, x = copy.deepcopy(ours), torch.randn(16, 3)
    optimizer = SOAP(ours.parameters(), (0.9, 0.99), 0.1, rotate=False)
    peer = torch.optim.AdamW(theirs.parameters(), 0.01, (0.9, 0.99), weight_decay=0.1)

    for count in range(1, 30):
        peer.zero_grad()
        (ours(x).square().sum() + theirs(x).square().sum()).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 2.0)
        optimizer.step(count, 0.01, clip=2.0)
        peer.step()

    assert torch.allclose(ours(x), theirs(x), atol=1e-4)


def test_rotation_solves_an_ill_conditioned_problem_far_sooner():
    x = torch.randn(256, 12) * torch.logspace(0, -2.5, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    y, start = x @ torch.randn(12, 12), nn.Linear(12, 12, bias=False)

    def final_loss(rotate):
        layer = copy.deepcopy(start)
        optimizer = SOAP(layer.parameters(), (0.9, 0.99), 0.0, rotate)
        for count in range(1, 301):
            (loss := (layer(x) - y).square().mean()).backward()
            optimizer.step(count, 0.1 * (1 - count / 301))
        return loss.item()

    assert final_loss(True) < final_loss(False) / 10


@pytest.mark.parametrize("rows", [30, 200])
def test_a_flow_of_many_targets_does_not_explode_on_few_rows(rows):
    x = torch.randn(rows, 10)
    sampler = cgmmd.make("maf", steps=100).fit(x, x + torch.randn(rows, 10))

    assert sampler.sample(torch.randn(100, 10), 100).abs().max() < 50


def test_a_wall_cuts_a_law_off_but_a_pile_stays_on_its_bound():
    noise = torch.randn(4000)
    cut, piled = (
        cgmmd.make("mdn", steps=300).fit(None, y, bounds=(0, None)).sample(n=4000)
        for y in (noise.abs(), noise.clamp(min=0))
    )

    assert stats.kstest(cut, "halfnorm").statistic < 0.04
    assert (cut == 0).float().mean() < 0.002
    assert (piled < 0.01).float().mean() == pytest.approx(0.5, abs=0.06)
