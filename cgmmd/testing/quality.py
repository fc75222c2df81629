r"""Checks that a method learns small laws on which samplers are known to go wrong."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributions import (
    Categorical,
    Independent,
    LogNormal,
    MixtureSameFamily,
    Normal,
    constraints,
)

from cgmmd.testing.subject import Problem, Subject, expect, linear

__all__ = ["QUALITY_CHECKS"]

ROWS, DRAWS = 2000, 2000


def follows_x(subject: Subject) -> None:
    r"""With y = x + 0.01 noise, each block of draws centres on its own x, however it is chunked."""

    base = linear([4.0], [0.01])
    problem = Problem(
        base.prior, lambda y: 4 * base.simulator(y), lambda x, n: base.conditional(x / 4, n)
    )

    for sampler, x in subject.fit_for(problem, torch.tensor([[-5.0], [0.0], [5.0]]), ROWS):
        for n, chunk_size in ((3, 1), (3, 7), (7, 2), (7, 16), (7, 4096)):
            centers = sampler.sample(x, n, seed=0, chunk_size=chunk_size).median(dim=1).values
            expect((centers - x).abs().max() < 1, f"Draws at {x.T} centre on {centers.T}.")


def two_modes(subject: Subject) -> None:
    r"""With y = ±2 + 0.1 noise, a single query row gets both modes and little between them."""

    prior = _mixture([-2.0, 2.0], 0.1)
    problem = Problem(prior, torch.randn_like, lambda x, n: prior.sample(torch.Size([len(x), n])))
    draws = _draws(subject, problem, [[0.0]])
    low, high = (float(((draws - mode).abs() < 0.75).float().mean()) for mode in (-2, 2))

    expect(min(low, high) > 0.3 and low + high > 0.8, f"The modes hold {low:.0%} and {high:.0%}.")


def first_target_follows_x(subject: Subject) -> None:
    r"""The first of two targets, 5x + noise, follows x."""

    means = _draws(subject, linear([5.0, 0.0], [1.0, 1.0]), [[-1.0, 0.0], [1.0, 0.0]]).mean(dim=1)
    error = means - torch.tensor([[-5.0, 0.0], [5.0, 0.0]])

    expect(error.abs().max() < 1, f"The means should be (∓5, 0), but are {means.tolist()}.")


def tails(subject: Subject) -> None:
    r"""About 32% of the draws of a standard normal target lie beyond ±1."""

    share = float((_draws(subject, linear([0.0], [1.0]), [[0.0]]).abs() > 1).float().mean())

    expect(0.22 < share < 0.42, f"{share:.0%} of the draws lie beyond ±1, and not about 32%.")


def awkward_columns(subject: Subject) -> None:
    r"""Offsets of 1e9, scales of 1e-8, a constant and rare wild values hide no signal in x."""

    base = linear([3.0, 3e-8, 3.0], [0.5, 0.5e-8, 0.5])
    scale, offset = torch.tensor([[1, 1e-8, 1.5], [1e9, 0, 5]], dtype=torch.float64)

    def disguise(x: Tensor) -> Tensor:
        return torch.cat((x * scale + offset, torch.full((len(x), 1), 7.0)), dim=1)

    def simulator(y: Tensor) -> Tensor:
        x = disguise(base.simulator(y))
        x[::1000, 2] = 1e9
        return x

    def conditional(x: Tensor, n: int) -> Tensor:
        return base.conditional(((x[:, :3] - offset) / scale).float(), n)

    plain = torch.tensor([[1.0, -1.0, 1.0]])
    draws = _draws(subject, Problem(base.prior, simulator, conditional), disguise(plain))
    found = draws.mean(dim=1) / torch.tensor([3.0, 3e-8, 3.0])

    expect((found - plain).abs().max() < 0.35, f"x is {plain}, but the draws point to {found}.")


def repeated_conditions(subject: Subject) -> None:
    r"""When x takes only three values, each gets its own centre and keeps its spread."""

    problem = Problem(
        _mixture([0.0, 4.0, 8.0], 0.5),
        lambda y: (y / 4).round().clamp(0, 2),
        lambda x, n: 4 * x[:, None] + 0.5 * torch.randn(len(x), n, 1),
    )
    draws = _draws(subject, problem, [[0.0], [2.0]])[..., 0]
    low, middle, high = draws.quantile(torch.tensor([0.16, 0.5, 0.84]), dim=1)
    spread = (high - low) / 2

    expect((middle - torch.tensor([0, 8])).abs().max() < 0.5, f"0 and 8 came as {middle}.")
    expect((spread / 0.5).log2().abs().max() < 1, f"The deviations of 0.5 came as {spread}.")


def atoms(subject: Subject) -> None:
    r"""With y = max(0, 2x + noise), no draw is negative, and exact zeros follow x."""

    base, spread = linear([2.0], [1.0]), 5**0.5
    problem = Problem(
        _Censored(torch.zeros(1), spread),
        lambda y: base.simulator(y.where(y > 0, -spread * torch.randn_like(y).abs())),
        lambda x, n: base.conditional(x, n).relu(),
    )
    draws = _draws(subject, problem, [[-1.0], [1.0]])[..., 0]
    many, few = (draws == 0).float().mean(dim=1).tolist()
    is_right = abs(many + few - 1) < 0.2 and (many - few > 0.5 or subject.ignores_x)

    expect(draws.min() >= 0, f"{(draws < 0).float().mean():.1%} of the draws are negative.")
    expect(is_right, f"Shares of 98% and 2% zeros came as {many:.0%} and {few:.0%}.")


def positivity(subject: Subject) -> None:
    r"""With y = exp(2x + 0.5 noise), draws are positive, and right in relative terms if small."""

    base = linear([2.0], [0.5])
    problem = Problem(
        Independent(LogNormal(torch.zeros(1), 4.25**0.5), 1),
        lambda y: base.simulator(y.log()),
        lambda x, n: base.conditional(x, n).exp(),
    )
    draws = _draws(subject, problem, [[-1.5]])
    is_right = abs(draws.median().log() + 3) < 0.5 or subject.ignores_x

    expect(draws.min() > 0, f"{(draws <= 0).float().mean():.1%} of the draws are not positive.")
    expect(is_right, f"A median of 0.05 came as {draws.median():.3g}.")


class _Censored(Normal):
    r"""The law of :math:`\max(0, Z)`, where :math:`Z` is normal with mean 0."""

    support = constraints.nonnegative  # type: ignore[assignment]

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return super().sample(sample_shape).relu()

    def log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value).where(value > 0, math.log(0.5))


def _mixture(centers: list[float], deviation: float) -> MixtureSameFamily:
    components = Independent(Normal(torch.tensor(centers)[:, None], deviation), 1)

    return MixtureSameFamily(Categorical(torch.ones(len(centers))), components)


def _draws(subject: Subject, problem: Problem, query: Tensor | list[list[float]]) -> Tensor:
    fits = subject.fit_for(problem, torch.as_tensor(query), ROWS)

    return torch.cat([sampler.sample(x, DRAWS, seed=0) for sampler, x in fits])


QUALITY_CHECKS = {
    check.__name__: check
    for check in (
        follows_x,
        two_modes,
        first_target_follows_x,
        tails,
        awkward_columns,
        repeated_conditions,
        atoms,
        positivity,
    )
}
