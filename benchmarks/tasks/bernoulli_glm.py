r"""The filter of a spiking neuron, from sufficient statistics."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import MultivariateNormal

from benchmarks.tasks.sbibm import SbibmTask

__all__ = ["BernoulliGLM"]

BINS, LAGS = 100, 9


def _design() -> Tensor:
    r"""Returns a column of ones, and a fixed white stimulus at each lag."""

    stimulus = torch.tensor(np.random.RandomState(42).randn(BINS)).float()
    lagged = torch.cat((torch.zeros(LAGS - 1), stimulus)).unfold(0, LAGS, 1).flip(1)

    return torch.cat((torch.ones(BINS, 1), lagged), dim=1)


def _precision() -> Tensor:
    r"""Returns the prior's precision, which penalises the second differences of the filter."""

    difference = torch.eye(LAGS) - torch.ones(LAGS - 1).diag(-1)
    penalty = difference @ difference + (torch.arange(LAGS) / LAGS).sqrt().diag()

    return torch.block_diag(torch.tensor(0.5), penalty.T @ penalty)


class BernoulliGLM(SbibmTask):
    r"""The posterior of an offset and a filter :math:`Y \in R^{10}` given :math:`X = V^T s`, where
    :math:`s \sim \mathrm{Bernoulli}(\mathrm{sigmoid}(V Y))` are spikes in 100 bins and :math:`V`
    is the design matrix.
    """

    version = 1
    folder = "bernoulli_glm"
    prior = MultivariateNormal(torch.zeros(LAGS + 1), precision_matrix=_precision())
    design = _design()

    def spikes(self, y: Tensor) -> Tensor:
        return torch.bernoulli(torch.sigmoid(y @ self.design.T))

    def simulator(self, y: Tensor) -> Tensor:
        return self.spikes(y) @ self.design
