"""Held-out rows choose the generator, stop the losers, and correct what is kept."""

import math

import pytest
import torch

import cgmmd
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.training.calibration import prune, widen
from cgmmd.training.loop import Training
from cgmmd.training.validation import hold_out

both = pytest.mark.parametrize("method", ["cgmmd", "mdn"])


@pytest.fixture
def steps(monkeypatch):
    """The steps that each candidate took."""
    taken, finish = {}, Training.finish
    monkeypatch.setattr(Training, "finish", lambda t: (taken.update({t.stage: t.step}), finish(t)))

    return taken


@both
def test_a_linear_problem_gets_the_linear_gaussian_soon(method, steps):
    x = torch.randn(10_000, 6)
    sampler = cgmmd.make(method).fit(x, x + torch.randn(10_000, 6))

    assert sampler.members[0].kept == ["linear"]
    assert sum(steps.values()) < sampler.options.steps


@both
def test_more_modes_than_components_get_the_chain(method, steps):
    y = torch.randn(5000, 5).sign() + 0.2 * torch.randn(5000, 5)
    sampler = cgmmd.make(method, steps=400).fit(None, y)

    assert sampler.members[0].kept == ["chain"]
    assert (sampler.sample(n=5000).abs() < 0.3).float().mean() < 0.01
    assert steps["smooth"] < steps["chain"]


@pytest.mark.parametrize("generator", ["linear", "smooth", "mixture", "chain"])
@both
def test_each_generator_keeps_the_interface(method, generator):
    for check in ("shapes", "constant_columns", "bounds", "saving"):
        cgmmd.testing.run_check(check, method, generator=generator)


def test_without_held_out_rows_nothing_is_chosen():
    x = torch.randn(50, 2)
    fits = cgmmd.CGMMD(steps=5, validation=0).fit(x, x), cgmmd.CGMMD().fit(x[:6], x[6:12])

    assert [fit.members[0].kept for fit in fits] == [["chain"], ["linear"]]


def two_components(weight, place):
    mixture = MixtureGenerator(1, 1, 8, 1, 2).eval()
    mixture.encoder.last.bias.data[[1, -5]] = torch.tensor([math.log(weight / (1 - weight)), place])

    return mixture


@pytest.mark.parametrize("is_real", [False, True])
def test_a_light_component_is_pruned_unless_rows_use_it(is_real):
    mixture, x = two_components(0.015, 10.0), torch.zeros(1000, 1)
    prune(mixture, x, torch.randn(1000, 1) + 10 * is_real * (torch.arange(1000) < 15)[:, None])

    assert (mixture.draw(x, 100) > 5).float().mean() == pytest.approx(0.015 * is_real, rel=0.1)


@pytest.mark.parametrize(("deviation", "expected"), [(0.7, 1), (1, 1), (1.5, 1.5)])
@torch.no_grad()
def test_too_narrow_a_spread_is_widened(deviation, expected):
    mixture, x, y = two_components(0.5, 0.0), torch.zeros(3000, 1), deviation * torch.randn(3000, 1)
    widen(mixture, lambda: -mixture.log_prob(x, y).mean(), len(x))

    assert mixture.draw(x, 10).std() == pytest.approx(expected, rel=0.02)


def test_copies_of_a_condition_are_held_out_together_but_classes_are_not():
    copies, classes = torch.randn(400, 2).repeat(2, 1), torch.arange(800.0)[:, None] % 20
    trained, _, (held, _) = hold_out(copies, copies, 0.1)

    assert (len(held), torch.isin(held[:, 0], trained[:, 0]).any()) == (80, False)
    assert len(hold_out(classes, classes, 0.1)[0].unique()) == 20


@pytest.mark.parametrize(
    ("method", "options", "unused"),
    [
        ("cgmmd", {"generator": "chain", "kernel": "gaussian"}, "kernel"),
        ("mdn", {"generator": "linear", "steps": 9}, "steps"),
        ("cgmmd", {"generator": "mlp", "components": 3}, "components"),
        ("cgmmd_paper", {"curved": True}, "curved"),
        ("cgmmd_paper", {"fourier_features": 9}, "fourier_features"),
        ("cgmmd_paper", {"tolerance": 2}, "tolerance"),
    ],
)
def test_an_option_that_would_not_act_is_refused(method, options, unused):
    with pytest.raises(ValueError, match=f"{unused} would have no effect"):
        cgmmd.make(method, **options).fit(torch.randn(50, 2), torch.randn(50, 2))


@pytest.mark.parametrize("rows", [100, 200])
@pytest.mark.slow
@both
def test_intervals_hold_with_more_columns_than_rows(method, rows):
    x = torch.randn(rows + 1000, 400)
    y = x[:, 5] - x[:, 9] + 0.5 * torch.randn(len(x))
    draws = cgmmd.make(method).fit(x[:rows], y[:rows]).sample(x[rows:], 200)
    low, high = draws.quantile(torch.tensor([0.05, 0.95]), dim=1)

    assert 0.85 <= ((low < y[rows:]) & (y[rows:] < high)).float().mean() <= 0.96
    assert (draws.mean(dim=1) - y[rows:]).square().mean() < 0.5


def test_options_at_their_listed_defaults_keep_the_closed_form():
    x = torch.randn(50, 2)
    first = cgmmd.CGMMD(steps=2, members=1, l1=0, embedding=None).fit(x, x.sin())
    again = cgmmd.CGMMD(**first.options.as_dict()).fit(x, x.sin())

    assert first.members[0].kept == again.members[0].kept
    assert torch.equal(first.sample(x, seed=0), again.sample(x, seed=0))
