r"""The paper's SNPE: one round of sbi's neural posterior estimation with an affine flow."""

from dataclasses import dataclass
from typing import ClassVar

from sbi.neural_nets import MAFConfig

from baselines.sbi_training import SbiOptions, SbiSampler
from cgmmd.options import Count, Positive

__all__ = ["SNPE", "FlowOptions"]


@dataclass(frozen=True)
class FlowOptions(SbiOptions):
    r"""
    Arguments:
        layers: The number of transforms.
        width: The width of each transform's network.
    """

    layers: Count = 5
    width: Count = 50


@dataclass(frozen=True)
class SNPEOptions(FlowOptions):
    r"""A search of four candidates chose these over sbi's defaults."""

    width: Count = 100
    learning_rate: Positive = 1e-3


class SNPE(SbiSampler):
    r"""Maximises :math:`E \log q(Y \mid X)` over sbi's masked autoregressive flow, in one round.

    References:
        | Automatic Posterior Transformation for Likelihood-Free Inference (Greenberg et al., 2019)
        | https://arxiv.org/abs/1905.07488
    """

    label = "sbi NPE, MAF, one round"
    tuning = "4 trials on two_moons and gaussian_linear_uniform"
    exempt: ClassVar[dict[str, str]] = {"two_modes": "An affine flow of one target is a Gaussian."}

    options: SNPEOptions

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return self.options.layers * self.y_features

    def _config(self) -> MAFConfig:
        return MAFConfig(hidden_features=self.options.width, num_transforms=self.options.layers)
