r"""Users' priors: distributions of torch or SciPy, functions of a count, or lists of those."""

from contextlib import suppress
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, MixtureSameFamily, constraints

from cgmmd.data.arrays import as_tensor
from cgmmd.randomness import seeded

__all__ = ["from_prior", "support_of"]


def from_prior(prior: Any, n: int) -> Tensor:
    if isinstance(prior, list | tuple):
        return torch.cat([from_prior(part, n) for part in prior], dim=1)

    if hasattr(prior, "rvs"):
        drawn = prior.rvs(size=n)
    else:
        drawn = prior.sample((n,)) if hasattr(prior, "sample") else prior(n)

    y = as_tensor(drawn, "The prior's draws").detach().cpu()

    return y.reshape(n, -1) if y.ndim < 2 else y


def support_of(prior: Any) -> tuple[Tensor, Tensor] | None:
    r"""Returns the least box that a prior says its draws lie in, unless that has no bounds."""

    parts = prior if isinstance(prior, list | tuple) else [prior]
    supports = [_support(part) for part in parts]

    if not any(supports):
        return None

    with seeded(0):
        rows = [from_prior(part, 2)[0] for part in parts]

    low, high = torch.cat(list(map(_box, supports, rows)), dim=1)

    return (low, high) if low.isfinite().any() or high.isfinite().any() else None


def _support(prior: Any) -> Any:
    if isinstance(prior, list | tuple):
        return support_of(prior)
    if isinstance(prior, MixtureSameFamily):
        box, components = support_of(prior.component_distribution), len(prior.batch_shape)
        return box and (box[0].amin(dim=components), box[1].amax(dim=components))
    if isinstance(prior, Distribution):
        with suppress(NotImplementedError):
            return prior.support

    return prior.support() if hasattr(prior, "rvs") and hasattr(prior, "support") else None


def _box(support: Any, row: Tensor) -> Tensor:
    r"""Returns the lows and the highs of a support, each with the shape of a row."""

    while isinstance(support, constraints.independent):
        support = support.base_constraint

    if isinstance(support, constraints.cat):
        return torch.cat(list(map(_box, support.cseq, row.split(support.lengths))), dim=1)

    if isinstance(support, tuple):
        sides = support
    elif support is constraints.simplex:
        sides = 0, 1
    else:
        sides = getattr(support, "lower_bound", -inf), getattr(support, "upper_bound", inf)

    ends = (as_tensor(side, "A bound").detach().cpu().double() for side in sides)

    return torch.stack([end.expand_as(row) for end in ends])
