r"""Several networks that train as one batch, each without a fold of the rows.

On few rows, one network is sure of its own errors, and a tenth of the rows is too few to tell when
to stop. The members' disagreement widens the law where the data leave it open, and every row is
held out by one of them.

References:
    | Neural Network Ensembles, Cross Validation, and Active Learning (Krogh and Vedelsby, 1995)
"""

import torch
from torch import Tensor, nn

from cgmmd.randomness import uniform

__all__ = ["StackedLinear", "folds"]

COPIES = 0.01  # a condition with a larger share of the rows is a class, and not a copy


class StackedLinear(nn.Module):
    r"""One linear layer for each of :math:`E` members, for the rows of each member in turn."""

    def __init__(self, inputs: int, outputs: int, members: int, bias: bool = True) -> None:
        super().__init__()

        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        offsets = torch.empty(members * outputs).uniform_(-bound, bound) * bias
        self.bias = nn.Parameter(offsets, requires_grad=bias)

    def forward(self, h: Tensor) -> Tensor:
        r"""Maps :math:`(E B, inputs)` to :math:`(E B, outputs)`."""

        members, outputs, inputs = self.weight.shape
        bias, h = self.bias.view(members, 1, outputs), h.view(members, -1, inputs)

        return torch.baddbmm(bias, h, self.weight.mT).view(-1, outputs)


def folds(x: Tensor, members: int) -> tuple[Tensor, Tensor]:
    r"""Returns the rows that each member trains on and holds out, with shapes :math:`(E, *)`.

    Copies of a condition are neighbours in the shuffle, so that they cannot vouch for each other.
    """

    _, group, sizes = x.unique(dim=0, return_inverse=True, return_counts=True)
    own, shared = (uniform(len(rows), device=x.device) for rows in (group, sizes))
    order = own.where(sizes[group] > COPIES * len(x), shared[group]).argsort(stable=True)

    size = len(x) // members
    rolled = torch.stack([order.roll(-member * size) for member in range(members)])

    return rolled[:, size:], rolled[:, :size]
