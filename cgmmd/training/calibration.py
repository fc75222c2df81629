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
BLUR = 3.0  # the factor on the widths, within which a row vouches for a component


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
    r"""Sets the least weight that empties the places with the most draws and the fewest rows.

    An MMD charges misplaced mass by its square, and so leaves a little on idle components. A place
    is emptied if its density falls to under a third. It must have held over twice the share of the
    draws that it holds of the pairs :math:`(N, d)` and :math:`(N, p)`. These include the training
    pairs, since the held-out ones are too few to vouch for a rare mode.
    """

    rows = permutation(len(x), x.device)[: min(MOST_ROWS, 1 + MOST_VALUES // y.shape[1])]
    x, y = x[rows], y[rows]
    targets = torch.cat((y, generator.draw(x, DRAWS).transpose(0, 1).flatten(0, 1)))

    widening = float(trunks(generator)[0].log_widening)
    _fill(generator, "log_widening", widening + math.log(BLUR))

    def log_prob(least_logit: float) -> Tensor:
        _fill(generator, "least_logit", least_logit)

        return generator.log_prob(x.repeat(1 + DRAWS, 1), targets)

    whole, gains = log_prob(-math.inf), {-math.inf: 1 / len(y)}

    for least_logit in map(math.log, LEAST_WEIGHTS):
        is_emptied = (log_prob(least_logit) < whole - math.log(3)).float()
        gains[least_logit] = float(is_emptied[len(y) :].mean() - 2 * is_emptied[: len(y)].mean())

    _fill(generator, "least_logit", max(gains, key=gains.__getitem__))
    _fill(generator, "log_widening", widening)


def _fill(generator: DensityGenerator, name: str, value: float) -> None:
    for trunk in trunks(generator):
        trunk.get_buffer(name).fill_(value)
