r"""Several generators as one, of which each draw picks one at random."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cgmmd.networks.trunk import DensityGenerator, picked

__all__ = ["Blend", "InterleavedBlend", "routed"]

FEW_DRAWS = 200


class Blend(DensityGenerator):
    r"""The mixture of generators with equal weights.

    The last noise value picks a generator, and what is left of it serves that generator's own pick.
    """

    def __init__(self, generators: Sequence[DensityGenerator]) -> None:
        super().__init__()

        self.generators: Any = nn.ModuleList(generators)
        self.noise_features = max(generator.noise_features for generator in generators)

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        r"""Runs every generator on every draw, and so has fixed shapes."""

        choices, noise = self._choose(noise, x)
        draws = torch.stack([g(noise[..., -g.noise_features :], x) for g in self.generators])

        return draws.take_along_dim(choices[None, ..., None], dim=0)[0]

    def draw(self, x: Tensor, n: int) -> Tensor:
        if x.is_cuda or len(x) * n <= FEW_DRAWS:  # idle arithmetic then costs less than routing
            return super().draw(x, n)

        choices, noise = self._choose(self._noise(x, n), x)
        noise = noise.permute(2, 1, 0).flatten(1)

        def draw(member: int, rows: Tensor, columns: Tensor) -> Tensor:
            generator, places = self.generators[member], rows.add(columns.T, alpha=len(x))
            own = noise[-generator.noise_features :].index_select(1, places.flatten())

            return generator(own.view(-1, *places.shape).permute(2, 1, 0), x[rows])

        return routed(choices, draw)

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        each = torch.stack([generator.log_prob(x, y) for generator in self.generators])

        return each.logsumexp(dim=0) - math.log(len(each))

    def chunk(self, n: int, rows: int) -> int:
        least = min(generator.chunk(n, rows) for generator in self.generators)

        return least if next(self.parameters()).is_cuda else least * len(self.generators)

    def _choose(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        level = torch.special.ndtr(noise[..., -1]).clamp(max=1 - 1e-7) * len(self.generators)
        choices = level.long().clamp(max=len(self.generators) - 1)

        return choices, _with_level(noise, level - choices)


class InterleavedBlend(Blend):
    r"""Mixtures whose components take turns in one list, as in model files of format 1.

    The distribution is that of :class:`Blend`, but a given noise makes another draw.
    """

    def chunk(self, n: int, rows: int) -> int:
        return self.generators[0].chunk(n, rows, len(self.generators))

    def _choose(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        logits = torch.stack([generator.mixture(x)[0] for generator in self.generators], dim=1)
        logits, weights = logits.flatten(0, 1), logits.exp()

        chosen = picked(logits[..., None], torch.special.ndtr(noise[..., -1]))
        middles = (weights.cumsum(dim=0) - weights / 2).flatten(0, 1).T

        return chosen % len(self.generators), _with_level(noise, middles.gather(1, chosen))


def routed(choices: Tensor, draw: Callable[[int, Tensor, Tensor], Tensor]) -> Tensor:
    r"""Returns draws :math:`(B, n, p)`, each made only by the member that it chose.

    Arguments:
        choices: The member of each draw, with shape :math:`(B, n)`.
        draw: A map from a member, its rows :math:`(R,)` and its columns in each of those
            :math:`(R, M)`, which are padded, to draws :math:`(R, M, p)`.
    """

    result, n = None, choices.shape[1]

    for member in torch.bincount(choices.flatten()).nonzero()[:, 0].tolist():
        rows = (is_own := choices == member).any(dim=1).nonzero()[:, 0]
        row, column = (is_own := is_own[rows]).nonzero(as_tuple=True)

        counts = is_own.sum(dim=1)
        width = int(counts.max())
        padding = (width - counts).cumsum(dim=0) - (width - counts)
        slots = torch.arange(len(row), device=row.device) + padding.index_select(0, row)

        columns = row.new_zeros(len(rows) * width).index_copy_(0, slots, column)
        draws = draw(member, rows, columns.view(-1, width)).movedim(2, 0).flatten(1)

        result = draws.new_empty(len(draws), choices.numel()) if result is None else result
        places = column.add(rows.index_select(0, row), alpha=n)
        result.index_copy_(1, places, draws.index_select(1, slots))

    assert result is not None

    return result.view(-1, *choices.shape).movedim(0, 2)


def _with_level(noise: Tensor, level: Tensor) -> Tensor:
    r"""Replaces the last noise value by the normal quantile of a level, and keeps rows last."""

    last = math.sqrt(2) * (2 * level - 1).clamp(1e-7 - 1, 1 - 1e-7).erfinv()

    return torch.cat((noise.permute(2, 1, 0)[:-1], last.T[None])).permute(2, 1, 0)
