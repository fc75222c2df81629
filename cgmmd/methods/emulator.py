r"""A model of the prior and of the simulator, from which any number of pairs can be drawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from cgmmd.data.conditions import Conditions
from cgmmd.data.encoding import Encoding, Pairs
from cgmmd.networks.features import depends, interacts
from cgmmd.randomness import fresh_seed, integers
from cgmmd.sampler import Sampler

__all__ = ["Emulator", "Fit", "dependent_columns"]

PROBED_ROWS, MOST_PRODUCTS = 20_000, 2**18

# Fits a sampler, given the name of the stage, an encoding, and pairs in the user's units.
Fit = Callable[[str, Encoding, Tensor, Tensor], Sampler]


@dataclass(frozen=True)
class Emulator:
    r"""The joint distribution :math:`p(y) \, p(x_I) \, p(x_D \mid y, x_I)`.

    The columns :math:`x_D` depend on y. The others are drawn from the real rows, and may still
    bear on :math:`x_D`, as the settings of an experiment do.

    Arguments:
        prior: A sampler of y.
        likelihood: A sampler of :math:`x_D`.
        is_dependent: Marks :math:`x_D` among the columns, with shape :math:`(d,)`.
        independent: The real :math:`x_I`, with shape :math:`(N, *)`.
    """

    prior: Sampler
    likelihood: Sampler
    is_dependent: Tensor
    independent: Tensor

    @classmethod
    def fit(cls, fit: Fit, encoding: Encoding, x: Tensor, y: Tensor, is_dependent: Tensor) -> Self:
        r"""Learns from pairs :math:`(N, d)` and :math:`(N, p)` in the user's units."""

        nothing, independent = y.new_zeros(len(y), 1), x[:, ~is_dependent]
        prior = fit("prior", replace(encoding, x=Conditions.fit(nothing, None, None)), nothing, y)

        given = torch.cat((y.double(), independent), dim=1)
        reverse = Pairs.of(given, x[:, is_dependent], None, x.device)
        likelihood = fit("likelihood", Encoding.fit(reverse), reverse.x, reverse.y)

        return cls(prior, likelihood, is_dependent, independent)

    def pairs(self, n: int) -> tuple[Tensor, Tensor]:
        r"""Returns x and y in the user's units, with shapes :math:`(n, d)` and :math:`(n, p)`."""

        y = self.prior._seeded_draws(self.prior._query(None), n, fresh_seed())[0]
        independent = self.independent[integers(len(self.independent), n, device=y.device)]
        given = torch.cat((y.double(), independent), dim=1)

        x = independent.new_empty(n, len(self.is_dependent))
        x[:, ~self.is_dependent] = independent
        x[:, self.is_dependent] = self.likelihood._seeded_draws(given, 1, fresh_seed())[:, 0].to(x)

        return x, y


def dependent_columns(x: Tensor, y: Tensor) -> Tensor:
    r"""Marks the columns of :math:`(N, d)` that depend on :math:`(N, p)`, alone or in a product."""

    x, y = x[:PROBED_ROWS], y[:PROBED_ROWS]
    found = depends(x, y)

    # Two columns of which only the product depends on y are both marked. With a column that
    # depends on y by itself, a setting of the experiment would be marked too.
    if (rest := int((~found).sum())) > 1 and rest**2 * y.shape[1] <= MOST_PRODUCTS:
        found[~found] = interacts(x[:, ~found], y)

    return found
