r"""What the tasks of series and of sets share: raw data from a linear model, with exact draws."""

from abc import abstractmethod
from functools import cached_property

import torch
from torch import Tensor
from torch.distributions import Chi2, Independent, Uniform

from benchmarks.tasks.base import SimulatorTask
from benchmarks.tasks.rejection import draw_until_valid

__all__ = ["LinearModelTask"]

OBSERVATIONS = 10


class LinearModelTask(SimulatorTask):
    r"""The posterior of :math:`Y = (\beta, \log \sigma)` in :math:`v = A \beta + \sigma \epsilon`,
    under a uniform prior on a box.

    With the least-squares fit :math:`\hat\beta` of :math:`L` rows and its sum of squares :math:`S`,
    it is :math:`\sigma^2 = S / \chi^2_{L - k}` and
    :math:`\beta \sim N(\hat\beta, \sigma^2 (A^T A)^{-1})`, cut off at the box.

    References:
        | Bayesian Data Analysis, section 14.2 (Gelman et al., 2013)
    """

    is_pure = True
    bounds: tuple[Tensor, Tensor]

    @abstractmethod
    def _regression(self, x: Tensor) -> tuple[Tensor, Tensor]:
        r"""Returns :math:`A` and :math:`v`, with shapes :math:`(B, L, k)` and :math:`(B, L)`."""

    @cached_property
    def prior(self) -> Independent:  # type: ignore[override]
        return Independent(Uniform(*self.bounds, validate_args=False), 1, validate_args=False)

    @cached_property
    def observations(self) -> Tensor:  # type: ignore[override]
        return self.pairs(OBSERVATIONS, split="observations")[0]

    def conditional(self, x: Tensor, n: int) -> Tensor:
        design, v = self._regression(x.double())
        (length, k), (q, r) = design.shape[1:], torch.linalg.qr(design)

        inverse, projected = torch.linalg.inv(r), q.mT @ v[..., None]
        squares = (v - (q @ projected)[..., 0]).square().sum(dim=1)

        def propose(rows: Tensor) -> tuple[Tensor, Tensor]:
            scale = (squares[rows] / Chi2(float(length - k)).sample(rows.shape)).sqrt()[:, None]
            noise = scale[..., None] * torch.randn(len(rows), k, 1)
            y = torch.cat(((inverse[rows] @ (projected[rows] + noise))[..., 0], scale.log()), 1)

            return y.float(), ((self.bounds[0] < y) & (y < self.bounds[1])).all(dim=1)

        return draw_until_valid(propose, torch.arange(len(x)), n)
