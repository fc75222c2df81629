r"""sbi's flow matching posterior estimation (FMPE)."""

from dataclasses import dataclass
from typing import Any

import torch
from sbi import inference
from sbi.neural_nets import FlowMatchingConfig, MLPConfig
from sbi.samplers.ode_solvers import build_neural_ode
from torch import Tensor

from baselines.sbi_training import SbiOptions, SbiSampler
from cgmmd.options import Count, Positive

__all__ = ["FMPE"]

PROBES = 128


@dataclass(frozen=True)
class FMPEOptions(SbiOptions):
    r"""
    Arguments:
        layers: The number of layers of the vector field.
        width: Their width.
    """

    layers: Count = 5
    width: Count = 100

    batch_size: Count = 350
    learning_rate: Positive = 9.3e-4


class FMPE(SbiSampler):
    r"""Regresses the velocity :math:`\epsilon - Y` on :math:`((1 - t) Y + t \epsilon, t, X)`, and
    draws by sbi's adaptive ODE solver. `network_calls` is the mean over all draws so far.

    References:
        | Flow Matching for Scalable Simulation-Based Inference (Dax et al., 2023)
        | https://arxiv.org/abs/2305.17161
    """

    label = "sbi flow matching"
    tuning = "24 trials on two_moons and random problem 112"
    trainer_class = inference.FMPE
    fits_density = False
    image_limit = None

    options: FMPEOptions

    _calls = _draws = 0

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        if self.fitted and not self._draws:  # as just after loading
            with self._seeded_generators(self.seed), torch.no_grad():
                self._draw(torch.zeros(1, self.x_features, device=self.device), PROBES)

        return self._calls / self._draws if self._draws else float("nan")

    def _image_options(self) -> dict[str, Any]:
        return {"width": 64, "batch_size": 200, "learning_rate": 1e-3}

    def _config(self) -> FlowMatchingConfig:
        o = self.options

        return FlowMatchingConfig(MLPConfig(hidden_features=o.width, num_layers=o.layers))

    def _draw(self, x: Tensor, n: int) -> Tensor:
        field = self.network
        self._draws += len(x) * n

        def velocity(*arguments: Tensor) -> Tensor:
            self._calls += len(x) * n
            return field.ode_fn(*arguments)

        parts = field.net, field.mean_base, field.std_base, field.condition_shape
        ode = build_neural_ode(velocity, *parts, t_min=field.t_min, t_max=field.t_max)

        return ode(x).sample((n,)).transpose(0, 1)
