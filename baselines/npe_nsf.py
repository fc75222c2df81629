r"""sbi's neural posterior estimation with a spline flow."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sbi.neural_nets import NSFConfig

from baselines.sbi_training import SbiSampler
from baselines.snpe import FlowOptions
from cgmmd.options import Count, Positive, SearchSpace

__all__ = ["SplineNPE", "SplineOptions"]

SBI_DEFAULTS = {"layers": 5, "width": 50, "batch_size": 200, "learning_rate": 5e-4}


@dataclass(frozen=True)
class SplineOptions(FlowOptions):
    r"""
    Arguments:
        bins: The number of pieces of each spline.
    """

    bins: Count = 10

    layers: Count = 6
    width: Count = 100
    batch_size: Count = 500
    learning_rate: Positive = 8e-4

    search_space: ClassVar[SearchSpace] = {**FlowOptions.search_space, "bins": (5, 8, 10, 16)}


class SplineNPE(SbiSampler):
    r"""Maximises :math:`E \log q(Y \mid X)` over coupling layers of rational-quadratic splines.

    References:
        | Neural Spline Flows (Durkan et al., 2019)
        | https://arxiv.org/abs/1906.04032
    """

    label = "sbi NPE, spline flow, one round"
    tuning = "24 trials on two_moons and random problem 112"

    options: SplineOptions

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return self.options.layers

    def _image_options(self) -> dict[str, Any]:
        return dict(SBI_DEFAULTS)

    def _config(self) -> NSFConfig:
        o = self.options

        return NSFConfig(hidden_features=o.width, num_transforms=o.layers, num_bins=o.bins)
