r"""The reference row that knows the answer."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cgmmd.options import Options
from cgmmd.sampler import Sampler

__all__ = ["Oracle"]


@dataclass(frozen=True)
class OracleOptions(Options):
    r"""
    Arguments:
        conditional: A map from conditions :math:`(B, *)` and a count :math:`n` to exact draws
            :math:`(B, n, *)`, in the user's units.
    """

    conditional: Callable[[Tensor, int], Tensor] | None = None


class Oracle(Sampler):
    r"""Draws from :math:`P_{Y \mid X}` itself, which shows the best score and its noise."""

    needs = ("conditional",)
    target_units = "original"
    network_calls = 0

    options: OracleOptions

    def _build(self) -> nn.Module:
        return nn.Identity()

    def _train(self, x: Tensor, y: Tensor) -> None:
        self.network = self._build()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        draws = self._needed("conditional")(self.encoding.x.decode(x), n)
        draws = torch.as_tensor(draws).to(self.device).reshape(len(x) * n, -1)

        return self.encoding.y.encode(draws, noise=False).view(len(x), n, -1)
