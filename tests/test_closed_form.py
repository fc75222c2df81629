"""The closed-form loss and the conditionals behind it, against integrals and draws."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from torch import nn

from cgmmd.data.truncation import TruncatedNormal
from cgmmd.losses.closed_form import log_kernel_loss
from cgmmd.methods.closed_form import conditional_mmd
from cgmmd.networks.blend import Blend
from cgmmd.networks.chain import ChainGenerator
from cgmmd.networks.conditionals import Conditionals
from cgmmd.networks.mixture import MixtureGenerator

WALLS = torch.tensor([[-1.0, -0.5], [1.0, 2.0]])
PARTS = torch.tensor([[0.5, -1.0, 0.2], [0.3, -1.5, 6.0], [-0.2, 0.4, -1.6]], dtype=torch.double)
kinds = pytest.mark.parametrize("kind", [MixtureGenerator, ChainGenerator])
with_walls = pytest.mark.parametrize("walls", [None, WALLS], ids=["open", "walls"])


def closed_form(parts):
    logits, error, log_scale = parts[..., None]
    return log_kernel_loss(logits.log_softmax(dim=0), error, log_scale.exp())[0]


def integrated(parts):
    def mean_log(m, s):
        def integrand(z):
            return math.log(abs(z)) * math.exp(-(((z - m) / s) ** 2) / 2) / s / math.tau**0.5

        return sum(
            integrate.quad(integrand, 0, end, points=[m])[0] * np.sign(end) for end in (-30, 30)
        )

    logits, errors, log_scales = parts.tolist()
    weights, scales = np.exp(logits) / np.exp(logits).sum(), np.exp(log_scales)
    each = list(zip(weights, errors, scales, strict=True))
    among = sum(w * v * mean_log(m - n, math.hypot(s, t)) for w, m, s in each for v, n, t in each)

    return 2 * sum(w * mean_log(m, s) for w, m, s in each) - among


def value_and_gradient(loss):
    value = loss(parts := PARTS.clone().requires_grad_())
    return value.item(), torch.autograd.grad(value, parts)[0].flatten().tolist()


def test_the_loss_and_its_gradient_are_those_of_numerical_integration():
    value, gradient = value_and_gradient(closed_form)
    steps = 1e-3 * torch.eye(9).double().view(9, 3, 3)
    slopes = [(integrated(PARTS + step) - integrated(PARTS - step)) / 2e-3 for step in steps]

    assert value == pytest.approx(integrated(PARTS), abs=1e-3)
    assert gradient == pytest.approx(slopes, abs=3e-3)


def test_the_loss_and_its_gradient_are_those_of_the_sampled_estimator():
    def sampled(parts):
        weights, first, second = parts[0].softmax(dim=0), *torch.randn(2, 400_000, 3).double()
        z, other = (parts[1] + parts[2].exp() * noise for noise in (first, second))

        def mean_log(differences):  # a slight bandwidth gives the gradient a finite variance
            return (differences.square() + 0.003**2).log().mean(dim=0) / 2

        return weights @ (2 * mean_log(z) - mean_log(z[:, None] - other[..., None]) @ weights)

    (value, gradient), (estimate, slopes) = map(value_and_gradient, (closed_form, sampled))

    assert value == pytest.approx(estimate, abs=0.01)
    assert gradient == pytest.approx(slopes, abs=0.04)


@given(st.integers(1, 5), st.floats(-6, 6))
def test_the_written_out_gradient_and_a_change_of_units(components, log_unit):
    log_weight, error, log_scale = torch.randn(3, components, 4, dtype=torch.double)
    parts, unit = [log_weight.log_softmax(dim=0), error, log_scale.exp()], math.exp(log_unit)
    rescaled = log_kernel_loss(parts[0], unit * parts[1], unit * parts[2])

    assert torch.allclose(rescaled, log_kernel_loss(*parts) + log_unit)
    assert torch.autograd.gradcheck(log_kernel_loss, [part.requires_grad_() for part in parts])


def random_generator(kind, walls, p=2):
    generator = kind(1, p, 8, 1, 3, walls)
    nn.init.normal_(generator.encoder.last.bias, std=0.3)

    if kind is ChainGenerator:
        nn.init.normal_(generator.last, std=0.2)

    return generator.eval()


@with_walls
@pytest.mark.parametrize("kind", ["chain", "pruned and widened", "blend"])
@torch.no_grad()
def test_draws_follow_the_density(kind, walls):
    generator, x = random_generator(ChainGenerator, walls), torch.ones(1, 1)

    if kind == "blend":
        generator = Blend([generator, random_generator(MixtureGenerator, walls)])
    if kind == "pruned and widened":
        generator.least_logit.fill_(-0.05), generator.log_widening.fill_(0.3)

    edges = np.linspace(-8, 8, 641)
    grid = torch.cartesian_prod(*[torch.tensor(edges[1:] - 0.0125).float()] * 2)
    inside = 1 if walls is None else ((walls[0] < grid) & (grid < walls[1])).all(dim=1)
    mass = generator.log_prob(x.expand(len(grid), 1), grid).exp() * inside * 0.025**2
    counts = np.histogram2d(*generator.draw(x, 200_000)[0].T, bins=edges[::20])[0]

    assert float(mass.sum()) == pytest.approx(1, abs=0.005)
    assert mass.view(32, 20, 32, 20).sum((1, 3)) == pytest.approx(counts / 200_000, abs=0.003)


@with_walls
@torch.no_grad()
def test_the_conditionals_of_a_mixture_multiply_to_its_density(walls):
    walls = walls if walls is None else walls.repeat(1, 2)
    mixture, x, y = (
        random_generator(MixtureGenerator, walls, 4),
        torch.randn(50, 1),
        torch.rand(50, 4),
    )

    assert mixture.conditionals(x, y).log_prob(y).sum(dim=0) == pytest.approx(
        mixture.log_prob(x, y), abs=1e-3
    )


@kinds
@torch.no_grad()
def test_a_target_does_not_see_itself_or_later_ones(kind):
    generator, x, y = random_generator(kind, None, 4), torch.randn(9, 1), torch.randn(9, 4)
    before, after = (generator.conditionals(x, y + s * (torch.arange(4) >= 2)) for s in (0, 1))

    for first, second in zip(before[:3], after[:3], strict=True):
        assert torch.allclose(first[:3], second[:3], atol=1e-5)

    assert not torch.allclose(before.mean[3], after.mean[3], atol=1e-3)


@kinds
@with_walls
def test_the_gradient_vanishes_at_the_true_distribution_and_not_beside_it(kind, walls):
    generator, x = random_generator(kind, walls), torch.ones(40_000, 1)
    y = generator.draw(x, 1)[:, 0].detach()

    def gradient(y):
        loss = conditional_mmd([generator], x, y, gaussians=12).mean()
        return torch.autograd.grad(loss, generator.encoder.last.bias)[0].norm()

    assert gradient(y) < gradient(0.8 * y) / 8


@torch.no_grad()
def test_the_loss_of_two_gaussians_together_is_that_of_their_mixture():
    whole, *halves = (MixtureGenerator(1, 2, 8, 1, components) for components in (2, 1, 1))
    own, x, y = torch.randn(6, 2), torch.zeros(30, 1), torch.randn(30, 2)
    whole.encoder.last.bias[-12:] = own.flatten()

    for half, values in zip(halves, own.T, strict=True):
        half.encoder.last.bias[-6:] = values

    assert conditional_mmd(halves, x, y) == pytest.approx(conditional_mmd([whole], x, y), abs=1e-3)


@torch.no_grad()
def test_between_walls_the_gaussians_are_close_to_the_truncated_normal():
    generator = MixtureGenerator(1, 1, 8, 1, 1, torch.tensor([[-0.5], [2.0]]))
    conditionals = generator.conditionals(torch.zeros(1, 1), torch.zeros(1, 1))
    log_weight, mean, scale = (part.flatten().numpy() for part in conditionals.gaussians(12))
    y = np.linspace(-0.5, 2, 50)

    assert stats.norm.cdf(y[:, None], mean, scale) @ np.exp(log_weight) == pytest.approx(
        stats.truncnorm.cdf(y, -0.5, 2), abs=0.02
    )


def test_a_component_that_lies_on_a_wall_has_no_wild_gradient():
    mean = torch.linspace(0, 12, 50).view(1, 1, -1).requires_grad_()
    cut = TruncatedNormal.between(
        torch.zeros(1, 1, 1), torch.ones(1, 1, 1), torch.tensor([-1, 1.0])
    )
    parts = Conditionals(0 * mean.detach(), mean, torch.ones_like(mean), cut).gaussians(4)
    log_kernel_loss(*(part[0] for part in parts)).sum().backward()

    assert mean.grad.abs().max() < 20
