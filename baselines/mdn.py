r"""The mixture density network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from cgmmd.methods.ensemble import Ensemble, EnsembleOptions
from cgmmd.methods.selection import Selection, SelectionOptions
from cgmmd.networks.trunk import TrunkGenerator
from cgmmd.sampler import Sampler

__all__ = ["MDN"]


class SingleMDN(Selection):
    r"""Fits CGMMD's candidates by maximising :math:`E \log q(Y \mid X)`."""

    component_budget = 96  # a likelihood costs in proportion to the components, not to their pairs
    fits_density = has_own_generator = True

    def _losses(self, generators: Sequence[TrunkGenerator], x: Tensor, y: Tensor) -> Tensor:
        each = torch.stack([generator.log_prob(x, y) for generator in generators])

        return math.log(len(each)) - each.logsumexp(dim=0)

    def _image_options(self) -> dict[str, Any]:
        options = {"generator": "mixture", "components": 4, "batch_size": 64, "patience": 10}
        options |= {"learning_rate": 5e-3, "clip": None, "validate_every": 100}

        return options | ({"steps": 2000, "tolerance": 1.5} if self.preset == "cpu" else {})


@dataclass(frozen=True)
class MDNOptions(EnsembleOptions, SelectionOptions):
    r"""They are those of `cgmmd` on vectors."""


class MDN(Ensemble):
    r"""The generators, the choice among them and the ensemble of `cgmmd`, trained by likelihood.

    References:
        | Mixture Density Networks (Bishop, 1994)
    """

    tuning = "about 550 fits, on sbibm's tasks among others"
    presets: ClassVar[dict[str, dict[str, Any]]] = Selection.presets
    has_own_generator = True

    options: MDNOptions

    def _method(self, name: str | None = None) -> type[Sampler]:
        return SingleMDN
