"""Conditional laws that are no part of the benchmark, on which the defaults were developed."""

import math

import torch
from torch.distributions import Beta, Categorical, Gamma, StudentT

from benchmarks.tasks.base import Task


class Law(Task):
    columns = 2

    def conditional(self, x, n):
        return self.draw(x.repeat_interleave(n, dim=0)).unflatten(0, (len(x), n))

    def _pairs(self, n):
        x = torch.randn(n, self.columns)
        return x, self.draw(x)


class ShiftingWeights(Law):
    """Three modes of unequal widths, whose weights and places depend on x."""

    def draw(self, x):
        a, b = x.T
        mode = Categorical(logits=torch.stack((1.5 * a, 0 * a + 0.5, b - 1.5), dim=1)).sample()
        centers = torch.tensor([[-3.0, 0.0], [2.0, 2.0], [3.0, -4.0]])[mode]
        widths = torch.tensor([0.1, 0.6, 0.3])[mode, None]
        return centers + 0.5 * x.tanh() * (mode[:, None] - 1) + widths * torch.randn_like(x)


class RareMode(Law):
    """One draw in forty lies far from the others."""

    def draw(self, x):
        far = torch.rand(len(x), 1) < 0.025
        return x[:, :1] + 12 * far + 0.3 * torch.randn(len(x), 1)


class Spiral(Law):
    """One turn of a thin spiral, which x rotates and stretches."""

    def draw(self, x):
        t = torch.rand(len(x))
        angle, radius = 2 * math.pi * t + 0.5 * x[:, 0], (0.5 + t) * (1 + 0.2 * x[:, 1].tanh())
        curve = radius[:, None] * torch.stack((angle.cos(), angle.sin()), dim=1)
        return curve + 0.03 * torch.randn_like(x)


class HeavyTails(Law):
    """A Cauchy target and a Student one, with scales that depend on x."""

    def draw(self, x):
        noise = StudentT(torch.tensor([1.0, 2.5])).sample((len(x),))
        return 2 * x.sin() + 0.3 * (0.5 * x.flip(1)).exp() * noise


class Bounded(Law):
    """A share that can pile up at either end, and an amount that depends on it."""

    bounds = ([0.0, 0.0], [1.0, math.inf])

    def draw(self, x):
        a, b = (0.6 * x).exp().T
        share = Beta(a, 1.5 * b).sample()
        return torch.stack((share, Gamma(1 + 2 * share, b).sample()), dim=1)


class Irrelevant(Law):
    """Four columns of fifty matter, and two of them only through their product's sign."""

    columns = 50

    def draw(self, x):
        first = x[:, 7].square() + 0.3 * torch.randn(len(x))
        second = (x[:, 20] * x[:, 33]).tanh() + 0.3 * x[:, 41].sigmoid() * torch.randn(len(x))
        return torch.stack((first, second), dim=1)


LAWS = {law.__name__: law for law in Law.__subclasses__()}
