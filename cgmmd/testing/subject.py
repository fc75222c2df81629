r"""The method under test, and the problems that it is given."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal

from cgmmd.randomness import seeded
from cgmmd.sampler import Sampler

__all__ = ["Problem", "Subject", "expect", "expect_error", "linear"]


@dataclass(frozen=True)
class Problem:
    r"""A joint law, with all that a method may declare in `needs`.

    Arguments:
        prior: The law of the targets.
        simulator: A map from targets to conditions.
        conditional: A map from conditions :math:`(B, d)` and a count to exact draws.
    """

    prior: Distribution
    simulator: Callable[[Tensor], Tensor]
    conditional: Callable[[Tensor, int], Tensor]

    def pairs(self, n: int) -> tuple[Tensor, Tensor]:
        with seeded(0):
            y = self.prior.sample(torch.Size([n]))
            return self.simulator(y), y


def linear(slope: list[float], noise: list[float]) -> Problem:
    r"""Returns :math:`Y = a \odot X + \sigma \odot \epsilon`, with a standard normal X."""

    a, sigma = torch.tensor(slope), torch.tensor(noise)
    spread = a.hypot(sigma)

    def simulator(y: Tensor) -> Tensor:
        y = y.reshape(len(y), -1).float()
        return (a * y / spread + sigma * torch.randn_like(y)) / spread

    def conditional(x: Tensor, n: int) -> Tensor:
        return a * x.reshape(len(x), 1, -1) + sigma * torch.randn(len(x), n, len(a))

    return Problem(Independent(Normal(0 * a, spread), 1), simulator, conditional)


@dataclass(frozen=True)
class Subject:
    r"""A class of samplers, and the arguments with which checks create one."""

    cls: type[Sampler]
    arguments: Mapping[str, Any]

    @property
    def is_amortised(self) -> bool:
        return "observation" not in self.cls.needs

    @property
    def ignores_x(self) -> bool:
        return "follows_x" in self.cls.exempt

    def make(self, problem: Problem, query: Any) -> Sampler:
        r"""Returns a sampler that will be able to answer for the first row of the query."""

        offered = {**vars(problem), "observation": query[:1]}

        return self.cls(**self.arguments, **{need: offered[need] for need in self.cls.needs})

    def askable(self, query: Any) -> Any:
        r"""Returns the query, or copies of its first row if the method answers for one only."""

        return query if self.is_amortised else query[[0] * len(query)]

    def fit_for(self, problem: Problem, query: Tensor, rows: int) -> list[tuple[Sampler, Tensor]]:
        r"""Returns fitted samplers that cover a query, each with its part of it."""

        parts = [query] if self.is_amortised else query.split(1)

        return [(self.make(problem, part).fit(*problem.pairs(rows)), part) for part in parts]


def expect(condition: Any, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


@contextmanager
def expect_error(pattern: str, cause: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError) as error:
        expect(re.search(pattern, str(error)), f"The error for {cause} hides it: {error}")
    else:
        raise AssertionError(f"There is no error for {cause}.")
