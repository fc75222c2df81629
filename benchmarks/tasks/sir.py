r"""The rates of an epidemic."""

import torch
from torch import Tensor
from torch.distributions import Binomial, Independent, LogNormal

from benchmarks.tasks.ode import solve
from benchmarks.tasks.sbibm import SbibmTask

__all__ = ["SIR"]

POPULATION, TESTED = 1e6, 1000


class SIR(SbibmTask):
    r"""The posterior of :math:`Y = (\beta, \gamma)` in :math:`s' = -\beta s i`,
    :math:`i' = \beta s i - \gamma i`, given the infected among 1,000 people on days 0, 17, ...,
    153. One person in a million is infected at first.
    """

    version = 1
    folder = "sir"
    bounds = (0.0, None)
    prior = Independent(LogNormal(torch.tensor([0.4, 0.125]).log(), torch.tensor([0.5, 0.2])), 1)

    def infected(self, y: Tensor) -> Tensor:
        r"""Returns the infected share on each day of testing, with shape :math:`(n, 10)`."""

        contact, recovery = y.double().T.contiguous()

        def slope(logs: Tensor) -> Tensor:
            susceptible, infected = contact * logs.exp()
            return torch.stack((-infected, susceptible - recovery))

        start = contact.new_tensor([[1 - 1 / POPULATION], [1 / POPULATION]]).log()

        return solve(slope, start.expand(2, len(y)), 17.0, times=10, substeps=68)[1].exp()

    def simulator(self, y: Tensor) -> Tensor:
        return Binomial(TESTED, self.infected(y).clamp(0, 1)).sample().float()
