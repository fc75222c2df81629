r"""SLCP, hidden among columns that say nothing."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from benchmarks.tasks.slcp import SLCP

__all__ = ["SLCPDistractors"]

COMPONENTS, DISTRACTORS = 20, 92


class SLCPDistractors(SLCP):
    r"""SLCP's 8 columns, shuffled among 92 from an even mixture of 20 multivariate Student laws
    with 2 degrees of freedom. The posterior is that of SLCP.
    """

    version = 1
    observation_file = "observation_distractors.csv"

    def simulator(self, y: Tensor) -> Tensor:
        centers, factors, order = distractor_law()
        chosen, noise = torch.randint(COMPONENTS, (len(y),)), torch.randn(len(y), DISTRACTORS)

        # A chi-square with 2 degrees of freedom, over 2, is a standard exponential.
        noise /= torch.empty(len(y), 1).exponential_().sqrt()

        for k in range(COMPONENTS):
            noise[chosen == k] = centers[k] + noise[chosen == k] @ factors[k].T

        return torch.cat((super().simulator(y), noise), dim=1)[:, order]


@cache
def distractor_law() -> tuple[Tensor, Tensor, Tensor]:
    r"""Returns the centres, the scale factors and the column order that sbibm's seed gives."""

    stream = np.random.RandomState(42)

    centers = 15 * stream.normal(size=(COMPONENTS, DISTRACTORS))
    values = torch.tensor(stream.normal(size=(COMPONENTS, DISTRACTORS + 1, DISTRACTORS)))
    factors = 3 * (values[:, :-1].tril() + values[:, -1].exp().diag_embed())
    order = stream.permutation(DISTRACTORS + 8)

    return torch.tensor(centers).float(), factors.float(), torch.tensor(order)
