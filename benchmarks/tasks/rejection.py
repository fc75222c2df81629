r"""Exact draws by rejection."""

from collections.abc import Callable

import torch
from torch import Tensor

__all__ = ["draw_until_valid"]

MAX_ROUNDS, MAX_PROPOSALS = 100, 2**20


def draw_until_valid(
    propose: Callable[[Tensor], tuple[Tensor, Tensor]], x: Tensor, n: int
) -> Tensor:
    r"""Returns :math:`n` valid proposals at each condition, with shape :math:`(B, n, p)`.

    Arguments:
        propose: A map from conditions :math:`(N, d)` to proposals :math:`(N, p)` and a mask
            :math:`(N,)` of the valid ones.
        x: The conditions, with shape :math:`(B, d)`.
        n: The number of draws at each.
    """

    x = x.repeat_interleave(n, dim=0)
    draws, valid = propose(x)
    missing = (~valid).nonzero()[:, 0]

    for attempt in range(MAX_ROUNDS):
        if len(missing) == 0:
            return draws.unflatten(0, (-1, n))

        tries = max(1, min(2**attempt, MAX_PROPOSALS // len(missing)))
        proposals, valid = propose(x[missing].repeat_interleave(tries, dim=0))
        found, first = valid.view(-1, tries).max(dim=1)

        draws[missing] = proposals[torch.arange(len(missing)) * tries + first]
        missing = missing[~found]

    raise ValueError(f"The condition {x[missing[0]].tolist()} is next to impossible in this task.")
