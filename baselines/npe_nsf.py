r"""sbi's neural posterior estimation with a spline flow."""

from dataclasses import dataclass
from typing import ClassVar

from sbi.neural_nets import NSFConfig

from baselines.sbi_training import SbiSampler
from baselines.snpe import FlowOptions
from cgmmd.options import Count, SearchSpace

__all__ = ["SplineNPE", "SplineOptions"]


@dataclass(frozen=True)
class SplineOptions(FlowOptions):
    r"""
    Arguments:
        bins: The number of pieces of each spline.
    """

    bins: Count = 10

    search_space: ClassVar[SearchSpace] = {**FlowOptions.search_space, "bins": (5, 8, 10, 16)}


class SplineNPE(SbiSampler):
    r"""Maximises :math:`E \log q(Y \mid X)` over coupling layers of rational-quadratic splines.

    References:
        | Neural Spline Flows (Durkan et al., 2019)
        | https://arxiv.org/abs/1906.04032
    """

    label = "sbi NPE, spline flow, one round"
    tuning = "24 trials on two_moons and random problem 112, which did not beat sbi's defaults"

    options: SplineOptions

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return self.options.layers

    def _config(self) -> NSFConfig:
        o = self.options

        return NSFConfig(hidden_features=o.width, num_transforms=o.layers, num_bins=o.bins)
