r"""A model of the prior and of the simulator, from which any number of pairs can be drawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from cgmmd.data.conditions import Conditions
from cgmmd.data.encoding import Encoding, Pairs
from cgmmd.networks.features import MOST_PRODUCTS, depends, interacts
from cgmmd.randomness import fresh_seed, integers
from cgmmd.sampler import Sampler

__all__ = ["Emulator", "Fit", "Roles"]

PROBED_ROWS = 20_000

# Fits a sampler, given the name of the stage, an encoding, and pairs in the user's units.
Fit = Callable[[str, Encoding, Tensor, Tensor], Sampler]


class Roles(NamedTuple):
    r"""Masks :math:`(d,)` of the columns of x. A column in neither is idle.

    Arguments:
        is_dependent: Those that depend on y.
        is_setting: Those that do not, but bear on the dependent ones, as a dose does.
    """

    is_dependent: Tensor
    is_setting: Tensor

    @classmethod
    def of(cls, encoding: Encoding, x: Tensor, y: Tensor) -> Self:
        r"""Finds them by rank tests, on shuffled pairs in the user's units."""

        x, y = encoding.x.encode(x[:PROBED_ROWS]), encoding.y.encode(y[:PROBED_ROWS])
        found = depends(x, y)

        # Only among the others: in a product with a dependent column, a setting would stand out.
        if (rest := int((~found).sum())) > 1 and rest**2 * y.shape[1] <= MOST_PRODUCTS:
            found[~found] = interacts(x[:, ~found], y)

        if encoding.x.columns and not encoding.x.summary:  # a category has several features
            names = {name for name, is_in in zip(encoding.x.names, found, strict=True) if is_in}
            found = found.new_tensor([name in names for name in encoding.x.names])

        is_setting = torch.zeros_like(found)

        if found.any() and not found.all():
            is_setting[~found] = depends(x[:, ~found], x[:, found])

        return cls(found, is_setting)


@dataclass(frozen=True)
class Emulator:
    r"""The joint distribution :math:`p(y) \, p(x_S, x_I) \, p(x_D \mid y, x_S)`, of the dependent
    columns :math:`x_D`, the settings :math:`x_S` and the idle columns :math:`x_I`.

    Arguments:
        prior: A sampler of y.
        likelihood: A sampler of :math:`x_D`.
        roles: Which columns are which.
    """

    prior: Sampler
    likelihood: Sampler
    roles: Roles

    @classmethod
    def fit(cls, fit: Fit, encoding: Encoding, x: Tensor, y: Tensor, roles: Roles) -> Self:
        r"""Learns from pairs :math:`(N, d)` and :math:`(N, p)` in the user's units."""

        nothing = y.new_zeros(len(y), 1)
        prior = fit("prior", replace(encoding, x=Conditions.fit(nothing, None, None)), nothing, y)

        given = torch.cat((y.double(), x[:, roles.is_setting]), dim=1)
        reverse = Pairs.of(given, x[:, roles.is_dependent], None, x.device)

        return cls(prior, fit("likelihood", Encoding.fit(reverse), reverse.x, reverse.y), roles)

    def pairs(self, n: int, real: Tensor) -> tuple[Tensor, Tensor]:
        r"""Returns x :math:`(n, d)` and y :math:`(n, p)`. Settings and idle columns are those of
        random rows of the `real` x.
        """

        y = self.prior._seeded_draws(self.prior._query(None), n, fresh_seed())[0]
        x = real[integers(len(real), n, device=y.device)]

        given = torch.cat((y.double(), x[:, self.roles.is_setting]), dim=1)
        draws = self.likelihood._seeded_draws(given, 1, fresh_seed())
        x[:, self.roles.is_dependent] = draws[:, 0].to(x)

        return x, y
