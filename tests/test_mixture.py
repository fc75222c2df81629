"""The mixture, its loss and its features, against closed forms and naive estimates."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import nn

from cgmmd.losses.components import mixture_loss
from cgmmd.losses.discrepancy import kernel_score
from cgmmd.losses.kernels import logarithmic
from cgmmd.networks.components import Components, mixed, unmixed
from cgmmd.networks.features import Features, depends, fit_warps, interacts
from cgmmd.networks.mixture import MixtureGenerator

WALLS = torch.tensor([[-1.0, -0.5], [1.0, 2.0]])
KERNEL = partial(logarithmic, bandwidth=0.3)


def random_mixture(p, walls=None, curved=False, components=3):
    mixture = MixtureGenerator(1, p, 8, 1, components, walls, curved)
    nn.init.normal_(mixture.encoder.last.bias, std=0.3)
    mixture.encoder.last.bias.data[:components] *= 3

    return mixture


@pytest.mark.parametrize("walls", [None, WALLS])
@torch.no_grad()
def test_the_mixture_draws_from_its_density(walls):
    mixture, x = random_mixture(2, walls), torch.ones(1, 1)

    edges = np.linspace(-8, 8, 801)
    centers = torch.tensor(edges[1:] - 0.01).float()
    grid = torch.cartesian_prod(centers, centers)
    inside = 1 if walls is None else ((walls[0] < grid) & (grid < walls[1])).all(dim=1)
    mass = mixture.log_prob(x.expand(len(grid), 1), grid).exp() * inside * 0.02**2
    counts = np.histogram2d(*mixture.draw(x, 200_000)[0].T, bins=edges[::25])[0]

    assert float(mass.sum()) == pytest.approx(1, abs=0.003)
    assert mass.view(32, 25, 32, 25).sum((1, 3)) == pytest.approx(counts / 200_000, abs=0.003)


@pytest.mark.parametrize("p", [1, 4, 9, 40])
@torch.no_grad()
def test_a_component_is_scipys_gaussian(p):
    mixture, x, y = random_mixture(p, components=1), torch.ones(5, 1), torch.randn(5, p)
    c = mixture.mixture(x)[1]
    factor = c.scale[:, :, 0] * c.slopes.reshape(p, p, -1)[..., 0]
    inner = c.width[:, 0, 0].square().diag() + c.axis[:, 0, 0].outer(c.axis[:, 0, 0])
    law = stats.multivariate_normal(c.center[:, 0, 0], (factor @ inner @ factor.T).double())

    assert mixture.log_prob(x, y) == pytest.approx(law.logpdf(y), rel=1e-3)


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_mixing_is_a_product_for_each_row_and_can_be_undone(p, components, rows, shared):
    slopes = (0.3 * torch.randn(rows, p, p).tril(-1) + torch.eye(p)).movedim(0, 2)
    u, matrix = torch.randn(2, p, components, rows), slopes[..., 0] if shared else slopes
    naive = torch.stack([slopes[..., 0 if shared else b] @ u[..., b] for b in range(rows)], -1)

    assert torch.allclose(mixed(matrix, u), naive, atol=1e-5)
    assert torch.allclose(unmixed(matrix, naive), u, atol=1e-4)


@pytest.mark.parametrize("draws", [2, 3])
@pytest.mark.parametrize("walls", [None, WALLS])
@torch.no_grad()
def test_the_sum_over_components_is_the_loss_of_random_draws(walls, draws):
    mixture = random_mixture(2, walls, curved=True)
    x, y = torch.ones(150_000, 1), torch.rand(150_000, 2)
    z = mixture.draw(x, 6)
    naive = kernel_score(KERNEL, y, z) + 0.5 * (z - y[:, None]).abs().mean()
    loss = mixture_loss(mixture, x, y, KERNEL, draws, l1=0.5)

    assert float(loss) == pytest.approx(float(naive), abs=0.015)


def test_the_written_out_gradient_of_the_log_kernel():
    for p in (1, 3):
        a, b = (torch.randn(s, dtype=torch.double, requires_grad=True) for s in [(4, 1, p), (5, p)])

        assert torch.autograd.gradcheck(KERNEL, (a, b))


def test_warps_make_skewed_and_heavy_columns_normal():
    normal = torch.randn(4000)
    x = torch.stack((normal, (2 * normal).exp(), -normal.exp(), (2 * normal).sinh()), dim=1)
    x = (x - x.mean(dim=0)) / x.std(dim=0)
    a, b, c, e = fit_warps(x)

    assert ((c * torch.asinh(a * x + b) + e).T @ normal / 4000).abs().min() > 0.97


def test_dependence_is_found_in_means_and_in_spreads_and_not_in_noise():
    x = torch.cat((torch.randn(3000, 40), torch.randint(2, (3000, 2)), torch.zeros(3000, 1)), dim=1)
    y = torch.stack((x[:, 3].square() + x[:, 40], x[:, 9].exp() * torch.randn(3000)), dim=1)

    assert depends(x, y).nonzero().flatten().tolist() in ([3, 9, 40],)


def test_columns_that_matter_only_together_stay_in_the_guess():
    common, signal = torch.randn(2, 2000, 1)
    x = torch.cat((common + 0.03 * signal, common, torch.randn(2000, 10)), dim=1)
    y = signal + x[:, 2:3]
    (features := Features(12, 1)).start_from(x, y)

    assert (features(x)[1] - y).std() < 0.1


def test_columns_that_matter_only_by_their_product_are_found():
    x = torch.randn(3000, 40)
    x[:, 1] += x[:, 0]
    y = (x[:, 7] * x[:, 22]).sign()[:, None] + torch.randn(3000, 1)

    assert interacts(x, y).nonzero().flatten().tolist() == [7, 22]


def test_a_very_long_and_thin_component_keeps_its_density_in_float32():
    axis, ones = 30 * torch.randn(2, 1, 200), torch.ones(2, 1, 200)
    parts = 0 * ones, ones, torch.eye(2), 1e-3 * ones, axis
    t = torch.randn(200)
    exact = -0.5 * t**2 - (2 * np.pi * 1e-3 * axis.norm(dim=0)).log()

    assert Components(*parts).log_prob(axis * t, None) == pytest.approx(exact, abs=0.01)


@torch.no_grad()
def test_a_component_past_a_wall_has_the_weight_of_a_truncated_mixture():
    mixture, x = MixtureGenerator(1, 1, 8, 1, 2, torch.tensor([[-100.0], [0.0]])), torch.ones(1, 1)
    mixture.encoder.last.bias[-6:-4] = centers = torch.tensor([-6.0, 2.0])
    inside = stats.norm.cdf(0, centers)
    draws = mixture.draw(x, 200_000).flatten()

    def cdf(y):
        return stats.norm.cdf(y[:, None], centers).sum(axis=1) / inside.sum()

    assert mixture.mixture(x)[0].exp()[:, 0] == pytest.approx(inside / inside.sum(), rel=1e-4)
    assert stats.kstest(draws, cdf).statistic < 0.005
