r"""Two corrections of a trained generator, each one number that the data choose."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from cgmmd.networks.trunk import DensityGenerator, trunks
from cgmmd.randomness import permutation

__all__ = ["prune", "widen"]

LEAST_WEIGHTS = (0.003, 0.01, 0.03, 0.1)  # as shares of the heaviest component's
WIDENINGS = (1.1, 1.25, 1.5, 2.0, 3.0)
PRIOR_DEVIATION = 0.15
MOST_ROWS, MOST_VALUES, DRAWS = 4096, 2**15, 2


def widen(generator: DensityGenerator, loss: Callable[[], float], rows: int) -> None:
    r"""Widens all components step by step, as long as the held-out loss falls.

    A network errs less on the rows that it was trained on, and so learns too narrow a spread. The
    mean loss of so many `rows` is joined by a normal prior on the factor's logarithm.
    """

    best, least = 1.0, loss()

    for factor in WIDENINGS:
        _fill(generator, "log_widening", math.log(factor))

        if not (value := loss() + (math.log(factor) / PRIOR_DEVIATION) ** 2 / (2 * rows)) < least:
            break

        best, least = factor, value

    _fill(generator, "log_widening", math.log(best))


@torch.no_grad()
def prune(generator: DensityGenerator, x: Tensor, y: Tensor) -> None:
    r"""Sets the least weight that removes the most draws, less twice the rows, from any place.

    An MMD charges misplaced mass by its square, and so leaves a little on idle components. A draw
    or a row counts by the share of its density that is lost. The pairs :math:`(N, d)` and
    :math:`(N, p)` include the training pairs, as the held-out ones may lack a rare mode.
    """

    rows = permutation(len(x), x.device)[: min(MOST_ROWS, 1 + MOST_VALUES // y.shape[1])]
    x, y = x[rows], y[rows]
    targets = torch.cat((y, generator.draw(x, DRAWS).transpose(0, 1).flatten(0, 1)))

    def log_prob(least_logit: float) -> Tensor:
        _fill(generator, "least_logit", least_logit)

        return generator.log_prob(x.repeat(1 + DRAWS, 1), targets)

    # Some mass is too little for the draws to show, so a tie goes to pruning.
    whole, gains = log_prob(-math.inf), {-math.inf: -0.5 / len(y)}

    for least_logit in map(math.log, LEAST_WEIGHTS):
        lost = -(log_prob(least_logit) - whole).clamp(max=0).expm1().nan_to_num(0)
        gains[least_logit] = float(lost[len(y) :].mean() - 2 * lost[: len(y)].mean())

    _fill(generator, "least_logit", max(gains, key=gains.__getitem__))


def _fill(generator: DensityGenerator, name: str, value: float) -> None:
    for trunk in trunks(generator):
        trunk.get_buffer(name).fill_(value)
