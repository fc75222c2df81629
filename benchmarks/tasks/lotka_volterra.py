r"""The rates at which prey and predators meet."""

import torch
from torch import Tensor
from torch.distributions import Independent, LogNormal

from benchmarks.tasks.ode import solve
from benchmarks.tasks.sbibm import SbibmTask

__all__ = ["LotkaVolterra"]


class LotkaVolterra(SbibmTask):
    r"""The posterior of :math:`Y = (\alpha, \beta, \gamma, \delta)` in
    :math:`u' = \alpha u - \beta u v`, :math:`v' = \delta u v - \gamma v` from :math:`(30, 1)`,
    given both populations at times 0, 2.1, ..., 18.9, with log-normal noise of deviation 0.1.
    """

    version = 1
    folder = "lotka_volterra"
    bounds = (0.0, None)
    prior = Independent(LogNormal(torch.tensor([-0.125, -3.0, -0.125, -3.0]), 0.5), 1)

    def populations(self, y: Tensor) -> Tensor:
        r"""Returns the prey at ten times and then the predators, with shape :math:`(n, 20)`."""

        alpha, beta, gamma, delta = y.double().T
        growth, meeting = torch.stack((alpha, -gamma)), torch.stack((-beta, delta))

        def slope(logs: Tensor) -> Tensor:
            return torch.addcmul(growth, meeting, logs.exp().flip(0))

        start = alpha.new_tensor([[30.0], [1.0]]).log().expand(2, len(y))

        return solve(slope, start, 2.1, times=10, substeps=140).exp().transpose(0, 1).flatten(1)

    def simulator(self, y: Tensor) -> Tensor:
        populations = self.populations(y).clamp(1e-10, 1e4).float()

        return populations * (0.1 * torch.randn_like(populations)).exp()
