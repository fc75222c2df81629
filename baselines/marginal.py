r"""The reference row that ignores the condition."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from cgmmd.data.images import Rows, is_image
from cgmmd.randomness import integers, permutation
from cgmmd.sampler import Sampler

__all__ = ["Marginal"]

IMAGE_VALUES = 2**24  # images beyond this many values in all are left out at random


class Marginal(Sampler):
    r"""Draws training targets at random, from :math:`P_Y` instead of :math:`P_{Y \mid X}`."""

    exempt: ClassVar[dict[str, str]] = dict.fromkeys(
        ("follows_x", "first_target_follows_x", "awkward_columns", "repeated_conditions"),
        "It ignores x.",
    )
    has_own_generator = True
    target_units = "original"
    network_calls = 0

    def _reads_batches(self) -> bool:
        return True

    def _build(self) -> nn.Module:
        store, most = nn.Module(), IMAGE_VALUES // self.y_features
        rows = min(self.n_train, max(2, most)) if is_image(self.y_shape) else self.n_train
        store.register_buffer(
            "targets", torch.zeros(rows, self.y_features, dtype=self.encoding.y.dtype)
        )

        return store

    def _train(self, x: Rows, y: Rows) -> None:
        self.network = self._build().to(self.device)
        targets = self.network.get_buffer("targets")
        targets.copy_(y[permutation(len(y), y.device)[: len(targets)]])

    def _draw(self, x: Tensor, n: int) -> Tensor:
        targets = self.network.get_buffer("targets")

        return targets[integers(len(targets), len(x), n, device=self.device)]
