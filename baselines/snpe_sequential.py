r"""sbi's sequential neural posterior estimation (SNPE-C), for one observation."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from sbi.inference.posteriors import DirectPosterior
from torch import Tensor
from torch.distributions import Distribution, constraints

from baselines.npe_nsf import SplineNPE, SplineOptions
from baselines.sbi_training import quiet
from cgmmd.data.targets import Targets
from cgmmd.options import Absent, Count
from cgmmd.training.checkpoint import Checkpoint

__all__ = ["SequentialSNPE"]


@dataclass(frozen=True)
class SequentialOptions(SplineOptions):
    r"""
    Arguments:
        rounds: The number of rounds, which share the budget evenly.
        prior: The law of the targets, as a torch distribution.
        simulator: A map from targets :math:`(N, *)` to simulated conditions :math:`(N, *)`.
        observation: The one condition to answer for.
    """

    summary: ClassVar[None] = None  # type: ignore[misc]
    rounds: Count = 4
    prior: Distribution | Absent | None = None
    simulator: Callable[[Tensor], Tensor] | None = None
    observation: Any = None


class SequentialSNPE(SplineNPE):
    r"""Simulates each round from the last estimate of :math:`P_{Y \mid X = x_o}`, and corrects for
    that proposal by the atomic loss.

    The budget of simulations is the number of pairs that `fit` is given. They set the units, and
    the first round trains on its share of them. A stopped fit starts again.

    References:
        | Automatic Posterior Transformation for Likelihood-Free Inference (Greenberg et al., 2019)
        | https://arxiv.org/abs/1905.07488
    """

    label = "sbi SNPE-C, spline flow, fitted for each observation"
    needs = ("prior", "simulator", "observation")
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"max_epochs": 1, "rounds": 2},
        "full": {"rounds": 10},
    }

    options: SequentialOptions

    def _train(self, x: Tensor, y: Tensor) -> None:
        share, simulator = len(x) // self.options.rounds, self._needed("simulator")
        prior = _StandardPrior(self._needed("prior"), self.encoding.y, y)
        observation = self._observation()

        with quiet():
            trainer = self._trainer(x[:share], y[:share], prior)
            self._run(trainer, Checkpoint())

            for _ in range(self.options.rounds - 1):
                proposal = DirectPosterior(deepcopy(self.network), prior, enable_transform=False)

                with torch.no_grad():
                    y = self._make_drawing().valid(observation, share)[0][0]
                    y = y[prior.log_prob(y).isfinite()]
                    x = torch.as_tensor(simulator(prior.given(y))).to(self.device)

                x = self.encoding.x.encode(x.reshape(len(y), -1))
                trainer.append_simulations(y, x, proposal.set_default_x(observation))
                self._run(trainer, Checkpoint())

    def _draw(self, x: Tensor, n: int) -> Tensor:
        if not torch.allclose(x, self._observation(), atol=1e-5):
            raise ValueError("This sampler answers only for the observation that it was given.")

        return super()._draw(x, n)

    def _observation(self) -> Tensor:
        conditions = self.encoding.x
        observation = conditions.encode_query(conditions.query(self._needed("observation")))

        if len(observation) != 1:
            raise ValueError(f"The observation must be one condition, not {len(observation)}.")

        return observation


class _StandardPrior(Distribution):
    r"""A prior as a density in standard units, up to a constant."""

    def __init__(self, prior: Distribution, targets: Targets, draws: Tensor) -> None:
        super().__init__(event_shape=draws.shape[1:], validate_args=False)

        self.prior, self.targets, self.draws = prior, targets, draws

    def given(self, value: Tensor) -> Tensor:
        r"""Returns targets as the user's functions expect them: units, shape, type, the CPU."""

        y = self.targets.decode(value).to("cpu", self.targets.dtype)

        return y.reshape(-1, *self.targets.layout.shape)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.real_vector

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.draws[torch.randint(len(self.draws), tuple(sample_shape))]

    def log_prob(self, value: Tensor) -> Tensor:
        y = self.given(value).reshape(-1, *self.prior.batch_shape, *self.prior.event_shape)
        inside = self.prior.support.check(y).reshape(len(y), -1).all(dim=1)  # type: ignore[union-attr]

        density = torch.full((len(y),), -torch.inf)
        density[inside] = self.prior.log_prob(y[inside])[..., None].flatten(1).sum(dim=1).float()

        return density.to(value) - self.targets.log_slope(value.reshape(len(y), -1)).float()
