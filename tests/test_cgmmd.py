"""Everything that the paper offers, through the one class."""

import numpy as np
import pytest
import torch
from torch import nn

import cgmmd

SHORT = {"steps": 300, "depth": 2, "members": 1}


class OwnGenerator(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3 + 1, 32), nn.SiLU(), nn.Linear(32, 1))

    def forward(self, noise, x):
        return self.net(torch.cat((noise, x), dim=1))


def parabola(n=1500, discrete=False):
    """A law that the least-squares start cannot fit: y = 2x² + 0.5 noise."""
    x = torch.randint(-1, 2, (n, 1)).float() if discrete else 3 * torch.rand(n, 1) - 1.5
    return x, 2 * x**2 + 0.5 * torch.randn(n, 1)


VARIANTS = {
    "defaults": {},
    "chain": {"generator": "chain"},
    "gaussian, sqrt_p": {"kernel": "gaussian", "bandwidth": "sqrt_p"},
    "laplace, median": {"kernel": "laplace", "bandwidth": "median"},
    "rational quadratic": {"kernel": "rational_quadratic", "bandwidth": 0.5},
    "distance": {"kernel": "distance", "bandwidth": 1},
    "fourier": {"kernel": "fourier", "bandwidth": 0.7, "fourier_features": 32},
    "sum": {"kernel": ["gaussian", "laplace"], "bandwidth": [0.3, 1], "kernel_weights": [1, 2]},
    "batch graph": {"graph": "batch", "draws": 1, "kernel": "distance"},
    "derandomised": {"graph": "batch", "draws": 4, "kernel": "distance"},
    "global graph": {"graph": "global", "kernel": "distance"},
    "approximate": {"graph": "global", "search": "approximate", "kernel": "distance"},
    "discrete": {"graph": "discrete", "draws": 1, "batch_size": 64, "kernel": "distance"},
    "fixed uniform noise": {"fixed_noise": True, "noise": "uniform", "generator": "mlp"},
    "mlp": {"generator": "mlp", "bandwidth": 0.3},
    "residual": {"generator": "residual", "bandwidth": 0.3},
    "plain mixture": {"components": 3, "curved": False},
    "own generator": {"generator": OwnGenerator(), "kernel": "distance", "learning_rate": 0.02},
    "adamw": {"optimizer": "adamw", "generator": "residual"},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_learns(variant):
    options = SHORT | ({} if "generator" in VARIANTS[variant] else {"components": 6})
    options |= {"depth": 3} if variant == "own generator" else {}  # which refuses another
    sampler = cgmmd.CGMMD(**options | VARIANTS[variant]).fit(
        *parabola(discrete=variant == "discrete")
    )
    spread, mean = torch.std_mean(sampler.sample(torch.tensor([-1.0, 0, 1]), 4000), dim=(1, 2))

    assert mean.tolist() == pytest.approx([2, 0, 2], abs=0.25)
    assert spread.tolist() == pytest.approx([0.5] * 3, abs=0.15)


@pytest.mark.slow
def test_the_ensemble_learns_it_at_its_own_budget():
    sampler = cgmmd.CGMMD().fit(*parabola())
    spread, mean = torch.std_mean(sampler.sample(torch.tensor([-1.0, 0, 1]), 4000), dim=(1, 2))

    assert sampler.options.members == 3
    assert mean.tolist() == pytest.approx([2, 0, 2], abs=0.25)
    assert spread.tolist() == pytest.approx([0.5] * 3, abs=0.15)


def test_the_papers_loss_is_equation_2_3():
    x, y = torch.randn(50, 3), torch.randn(50, 4)
    sampler = cgmmd.make("cgmmd_paper", steps=1).fit(x, y)
    noise = torch.randn(50, 1, sampler.network.noise_features)
    loss = sampler._discrepancy(noise, x, y, sampler._graph(x)(torch.arange(50)))

    assert torch.isclose(loss, cgmmd.ecmmd(x, y, sampler.network(noise, x), 5, 2.0), atol=1e-6)


def test_neighbours_come_from_the_embedding():
    """Thirty columns of noise blind the graph, unless an embedding drops them."""
    x, y = parabola()
    x = torch.cat((100 * x, torch.randn(len(x), 30)), dim=1)
    sampler = cgmmd.CGMMD(steps=1, graph="global", embedding=lambda x: x[:, :1]).fit(x, y)
    edges = sampler.members[0]._graph(sampler.encoding.x.encode(x))(torch.arange(len(x)))

    assert (x[edges.rows[edges.source], 0] - x[edges.rows[edges.target], 0]).abs().max() < 5


def test_the_l1_term_pulls_draws_together():
    x, y = parabola()
    draws = cgmmd.CGMMD(**SHORT, l1=30, validation=0).fit(x, y).sample([1.0], 1000)

    assert draws.std() < 0.2
    assert draws.mean() == pytest.approx(2, abs=0.2)


def test_without_x():
    y = np.random.default_rng(0).exponential(size=3000)
    draws = cgmmd.CGMMD(**SHORT | {"steps": 800}).fit(None, y).sample(n=5000)
    levels = [0.1, 0.5, 0.9]

    assert draws.shape == (5000,)
    assert np.quantile(draws, levels) == pytest.approx(-np.log1p(-np.array(levels)), abs=0.15)


def test_the_mixture_learns_its_weights_by_mmd():
    y = torch.where(torch.rand(2000) < 0.8, 2.0, -2.0) + 0.2 * torch.randn(2000)
    sampler = cgmmd.CGMMD(**SHORT | {"components": 2}).fit(None, y)

    assert (sampler.sample(n=4000) > 0).float().mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("bulk", "rare", "share", "bounds"),
    [
        (lambda x, noise: noise, lambda x, noise: 8 + noise, 0.05, None),
        (lambda x, noise: noise, lambda x, noise: 20 + noise, 0.015, None),
        (lambda x, noise: 0 * x, lambda x, noise: 1 + 0 * x, 0.05, None),
        (lambda x, noise: 0 * x, lambda x, noise: (3 + noise / 2).exp(), 0.05, (0, None)),
        (lambda x, noise: 2 * x**2 + noise / 3, lambda x, noise: 2 * x**2 + 8, 0.05, None),
    ],
    ids=["near", "far", "binary", "claims", "beside a curve"],
)
@pytest.mark.parametrize(
    "options",
    [
        {"steps": 600, "members": 1, "generator": "mixture"},
        pytest.param({}, marks=pytest.mark.slow),
    ],
    ids=["one network", "ensemble"],
)
def test_a_rare_mode_keeps_its_share(bulk, rare, share, bounds, options):
    x, noise = 4 * torch.rand(4000) - 2, torch.randn(4000)
    y = torch.where(torch.arange(4000) < share * 4000, rare(x, noise), bulk(x, noise))
    draws = cgmmd.CGMMD(**options).fit(x, y, bounds).sample(x, 100)
    divide = bulk(x, 0 * x).lerp(rare(x, 0 * x), 0.4)

    assert (draws > divide[:, None]).float().mean() == pytest.approx(share, rel=0.3)


def test_images_keep_their_shape():
    x, y = torch.rand(40, 1, 4, 4), torch.rand(40, 3, 2, 2)

    assert cgmmd.CGMMD(preset="smoke").fit(x, y).sample(x[:5], 2).shape == (5, 2, 3, 2, 2)


def test_the_callers_generator_is_not_trained_in_place():
    generator = OwnGenerator()
    before = generator.net[0].weight.clone()
    cgmmd.CGMMD(generator=generator, steps=5, validation=0).fit(*parabola())

    assert torch.equal(generator.net[0].weight, before)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cgmdd", {}, "Did you mean 'cgmmd'"),
        ("cgmmd", {"bandwith": 1}, "Did you mean 'bandwidth'"),
        ("cgmmd", {"preset": "fast"}, "Unknown preset"),
        ("cgmmd", {"device": "tpu"}, "Unknown device"),
        ("cgmmd", {"steps": 0}, "'steps' is 0"),
        ("cgmmd", {"kernel": "cosine"}, "'kernel' is 'cosine'"),
        ("cgmmd", {"steps": True}, "should be a number"),
        ("cgmmd", {"k": 20}, "k counts neighbours"),
        ("cgmmd", {"draws": 1}, "draws must be over 1"),
        ("cgmmd", {"bandwidth": [1, 2], "kernel_weights": [1, 2, 3]}, "differ in length"),
    ],
)
def test_wrong_names_and_values_are_explained(name, options, message):
    with pytest.raises(ValueError, match=message):
        cgmmd.make(name, **options)
