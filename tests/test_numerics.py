"""Scaling, truncation, least squares and the optimiser, against other libraries."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import nn

import cgmmd
from cgmmd.data.scaling import Scaler
from cgmmd.data.truncation import TruncatedNormal
from cgmmd.networks.layers import LeastSquares
from cgmmd.training.optimizer import SOAP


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
    assert law.mass == pytest.approx(np.diff(stats.norm.cdf(walls))[0], rel=1e-3)


def test_far_values_survive_a_distant_wall():
    law = TruncatedNormal.between(
        torch.tensor(0.0), torch.tensor(1.0), torch.tensor([-1, np.inf]).float()
    )
    y = torch.tensor([-0.999, 0, 4.9, 5.1, 7, 12])

    assert law.transport(law.noise_of(y)) == pytest.approx(y, abs=0.05)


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
        optimizer.update(optimizer.factors(count, 0.01), 2.0, optimizer.refreshes(count))
        peer.step()

    assert torch.allclose(ours(x), theirs(x), atol=1e-4)


def test_a_stack_of_matrices_trains_like_separate_ones():
    start, rows = torch.randn(2, 3, 4).double(), torch.randn(2, 4, 9).double()
    stacked, separate = [nn.Parameter(start.clone())], [nn.Parameter(w.clone()) for w in start]

    for weights in (stacked, separate):
        optimizer = SOAP(weights, (0.9, 0.99), 0.1)

        for count in range(1, 6):
            (torch.stack(weights).view(2, 3, 4) @ rows).sin().sum().backward()
            optimizer.update(optimizer.factors(count, 0.1), None, count == 4)

    assert torch.allclose(stacked[0], torch.stack(separate), atol=1e-6)


def test_least_squares_knows_its_error_with_more_columns_than_rows():
    x = torch.randn(1100, 300)
    y = x @ torch.randn(300, 4) / 10 + torch.randn(1100, 4)
    (start := LeastSquares(300, 4)).start_from(x[:100], y[:100])

    assert start.scale == pytest.approx((start(x[100:]) - y[100:]).std(dim=0), rel=0.25)


def test_rotation_solves_an_ill_conditioned_problem_far_sooner():
    x = torch.randn(256, 12) * torch.logspace(0, -2.5, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    y, start = x @ torch.randn(12, 12), nn.Linear(12, 12, bias=False)

    def final_loss(rotate):
        layer = copy.deepcopy(start)
        optimizer = SOAP(layer.parameters(), (0.9, 0.99), 0.0, rotate)
        for count in range(1, 301):
            (loss := (layer(x) - y).square().mean()).backward()
            factors = optimizer.factors(count, 0.1 * (1 - count / 301))
            optimizer.update(factors, None, optimizer.refreshes(count))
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
