r"""The distribution of each target, given x and the targets before it."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cgmmd.data.truncation import TruncatedNormal

__all__ = ["Conditionals"]

QUANTILE = (
    0.5  # in deviations: the log kernel matches the middle of a distribution, not its moments
)


class Conditionals(NamedTuple):
    r"""Mixtures :math:`\sum_k w_k N(\mu_k, \sigma_k^2)` on the line, one for each target and row.

    Arguments:
        log_weight: :math:`\log w`, with shape :math:`(p, K, B)`.
        mean: :math:`\mu`, likewise.
        scale: :math:`\sigma`, likewise.
        cut: What transports each component to within the walls, if there are any.
    """

    log_weight: Tensor
    mean: Tensor
    scale: Tensor
    cut: TruncatedNormal | None = None

    def log_prob(self, y: Tensor) -> Tensor:
        r"""Returns the log-density :math:`(p, B)` of each target of :math:`(B, p)`."""

        (log_weight, mean, scale, cut), y = self, y.T[:, None]

        if cut is not None:
            y, log_slope = cut.inverse(y)
            log_weight = log_weight + log_slope - cut.scale.log()

        u = (y - mean) / scale
        terms = torch.addcmul(log_weight - scale.log(), u, u, value=-0.5)

        return terms.logsumexp(dim=1) - math.log(2 * math.pi) / 2

    def gaussians(self, pieces: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns the log-weights, means and scales of plain Gaussians.

        Between walls, each component is split into narrower `pieces`, and each of these gives way
        to the Gaussian that shares two of its quantiles.
        """

        log_weight, mean, scale, cut = self

        if cut is None:
            return log_weight, mean, scale

        points, log_shares = _pieces(pieces, mean.dtype, mean.device)
        ends = cut.transport(torch.addcmul(mean, scale, points))

        # A piece on a wall has no width, and a gradient would be divided by that.
        low, high = ends.where((cut.walls[0] < ends) & (ends < cut.walls[1]), ends.detach())
        parts = log_weight + log_shares, low.lerp(high, 0.5), (high - low) / (2 * QUANTILE) + 1e-6

        return tuple(part.transpose(0, 1).flatten(1, 2) for part in parts)  # type: ignore[return-value]


@cache
@torch.inference_mode(False)
def _pieces(count: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    r"""Splits the standard normal at Gauss-Hermite nodes. Returns quantiles, and log-weights."""

    (nodes, weights), width = np.polynomial.hermite_e.hermegauss(count), math.sqrt(2 / (count + 1))
    points = nodes * math.sqrt(1 - width**2) + QUANTILE * width * np.array([[-1], [1]])
    parts = points, np.log(weights / weights.sum())

    return tuple(torch.tensor(a, dtype=dtype, device=device)[..., None, None, None] for a in parts)  # type: ignore[return-value]
