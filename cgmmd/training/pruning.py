r"""Dropping the light components that held-out rows do not use.

An MMD charges misplaced mass by its square, and so leaves a little on components that are idle.
"""

import math

import torch
from torch import Tensor

from cgmmd.networks.trunk import DensityGenerator, TrunkGenerator

__all__ = ["prune"]

LEAST_WEIGHTS = (0.003, 0.01, 0.03, 0.1)  # as shares of the heaviest component's
MOST_ROWS, DRAWS = 1024, 2


@torch.no_grad()
def prune(generator: DensityGenerator, x: Tensor, y: Tensor) -> None:
    r"""Sets the least weight that empties the places with the most draws and the fewest rows.

    A place is emptied if its density falls to under a third. It must have held over twice the
    share of the draws that it holds of the held-out pairs :math:`(N, d)` and :math:`(N, p)`.
    """

    trunks = [module for module in generator.modules() if isinstance(module, TrunkGenerator)]
    x, y = x[:MOST_ROWS], y[:MOST_ROWS]
    targets = torch.cat((y, generator.draw(x, DRAWS).transpose(0, 1).flatten(0, 1)))

    def log_prob(least_logit: float) -> Tensor:
        for trunk in trunks:
            trunk.least_logit.fill_(least_logit)

        return generator.log_prob(x.repeat(1 + DRAWS, 1), targets)

    whole, gains = log_prob(-math.inf), {-math.inf: 1 / len(y)}

    for least_logit in map(math.log, LEAST_WEIGHTS):
        is_emptied = (log_prob(least_logit) < whole - math.log(3)).float()
        gains[least_logit] = float(is_emptied[len(y) :].mean() - 2 * is_emptied[: len(y)].mean())

    for trunk in trunks:
        trunk.least_logit.fill_(max(gains, key=gains.__getitem__))
