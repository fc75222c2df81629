r"""The reference row that ignores the condition."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from cgmmd.sampler import Sampler

__all__ = ["Marginal"]


class Marginal(Sampler):
    r"""Draws training targets at random, from :math:`P_Y` instead of :math:`P_{Y \mid X}`."""

    exempt: ClassVar[dict[str, str]] = dict.fromkeys(
        ("follows_x", "first_target_follows_x", "awkward_columns", "repeated_conditions"),
        "It ignores x.",
    )
    network_calls = 0

    def _build(self) -> nn.Module:
        store = nn.Module()
        store.register_buffer("targets", torch.zeros(self.n_train, self.y_features))

        return store

    def _train(self, x: Tensor, y: Tensor) -> None:
        self.network = self._build().to(self.device)
        self.network.get_buffer("targets").copy_(y)

    def _draw(self, x: Tensor, n: int) -> Tensor:
        rows = torch.randint(self.n_train, (len(x), n), device=self.device)

        return self.network.get_buffer("targets")[rows]
