r"""The default CGMMD on vectors: conditional MMD in closed form, one target at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cgmmd.losses.closed_form import log_kernel_loss
from cgmmd.methods.selection import Selection
from cgmmd.networks.trunk import TrunkGenerator

__all__ = ["ClosedFormCGMMD", "conditional_mmd"]

GAUSSIANS, LEAST_GAUSSIANS = 12, 4  # that stand for a target's mixture between walls


class ClosedFormCGMMD(Selection):
    r"""Minimises :math:`\sum_j E \mathrm{MMD}^2(P_{Y_j \mid X, Y_{<j}}, P_{Z_j \mid X, Y_{<j}})`,
    which is zero only for the true joint distribution.

    Under every candidate, a target given the earlier ones is a mixture of Gaussians on the line.
    Its MMD under the kernel :math:`-\log |a - b|` has a closed form, so training draws no noise.
    """

    component_budget = 24
    has_own_generator = True

    def _losses(self, generators: Sequence[TrunkGenerator], x: Tensor, y: Tensor) -> Tensor:
        shared = y.shape[1] if generators[0].training else 1  # so that a step stays cheap

        return conditional_mmd(generators, x, y, max(GAUSSIANS // shared, LEAST_GAUSSIANS))


def conditional_mmd(
    generators: Sequence[TrunkGenerator], x: Tensor, y: Tensor, gaussians: int = GAUSSIANS
) -> Tensor:
    r"""Returns the loss :math:`(B,)` of the equal mixture of generators, summed over the targets.

    Arguments:
        generators: One generator, or several.
        x: The conditions, with shape :math:`(B, d)`.
        y: The targets, with shape :math:`(B, p)`.
        gaussians: Between walls, few components are split into about so many pieces in all.
    """

    each = [generator.conditionals(x, y) for generator in generators]
    parts = [c.gaussians(max(gaussians // c.log_weight.shape[1], 1)) for c in each]

    if len(each) > 1:  # the earlier targets tell which generator a draw is from
        log_probs = torch.stack([c.log_prob(y) for c in each]).clamp(min=-1e3)
        shares = (log_probs.cumsum(dim=1) - log_probs).log_softmax(dim=0)[:, :, None]
        parts = [(w + share, m, s) for (w, m, s), share in zip(parts, shares, strict=True)]

    log_weight, mean, scale = (
        torch.cat([part.transpose(0, 1) for part in group]).flatten(1)
        for group in zip(*parts, strict=True)
    )

    return log_kernel_loss(log_weight, mean - y.T.flatten(), scale).view(-1, len(y)).sum(dim=0)
