r"""From a method's raw draws to valid ones in the user's units."""

from collections.abc import Callable
from typing import NamedTuple, cast

import torch
from torch import Tensor

from cgmmd.data.arrays import is_finite
from cgmmd.data.encoding import Encoding
from cgmmd.training.replay import Replay

__all__ = ["Drawing"]

MAX_REDRAWS, COMPLETED_ROWS = 40, 4096


class Drawing(NamedTuple):
    r"""
    Arguments:
        name: The method's name, for errors.
        draw: Its map from conditions :math:`(B, d)` and a count to draws :math:`(B, n, q)`.
        encoding: The encoding that it was trained under.
        respects_walls: Whether its draws pass no wall.
        replay: What records its draws as CUDA graphs, if they allow that.
    """

    name: str
    draw: Callable[[Tensor, int], Tensor]
    encoding: Encoding
    respects_walls: bool
    replay: Replay | None

    def in_chunks(self, query: Tensor, n: int, chunk_size: int) -> Tensor:
        r"""Returns draws :math:`(B, n, p)` for conditions in the user's units."""

        targets, rows, columns = self.encoding.y, max(1, chunk_size // n), min(n, chunk_size)
        draws = targets.support.bounds.new_empty((len(query), n, targets.support.bounds.shape[1]))

        for i in range(0, len(query), rows):
            x = self.encoding.x.encode_query(query[i : i + rows])

            for j in range(0, n, columns):
                _, y = self.valid(x, min(columns, n - j))
                draws[i : i + rows, j : j + columns] = targets.within_bounds(y)

        # These come last, so that they do not change the draws of the other rows.
        if unknown := (conditions := self.encoding.x).unknown_rows(query):
            places = torch.tensor(unknown)[:, None] * n + torch.arange(n)

            for part in places.flatten().split(min(chunk_size, COMPLETED_ROWS)):
                _, y = self.valid(
                    conditions.encode_query(conditions.completed(query[part // n])), 1
                )
                draws.flatten(0, 1)[part] = targets.within_bounds(y)[:, 0].to(draws.dtype)

        return draws

    def valid(self, x: Tensor, n: int) -> tuple[Tensor, Tensor]:
        r"""Returns draws in both units. One that is rejected is made again, up to 40 times."""

        targets, walls = self.encoding.y, not self.respects_walls
        y = targets.decode(u := self._checked(x, n, self.replay))

        if (rejected := targets.rejects(u, y, walls)) is None or not rejected.any():
            return u, y

        u = u.clone(memory_format=torch.contiguous_format)
        rows, columns = rejected.nonzero(as_tuple=True)

        for _ in range(MAX_REDRAWS):
            u[rows, columns] = again = self._checked(x[rows], 1)[:, 0]
            y[rows, columns] = decoded = targets.decode(again)
            rejected = cast(Tensor, targets.rejects(again, decoded, walls))
            rows, columns = rows[rejected], columns[rejected]

            if len(rows) == 0:
                break

        return u, y

    def _checked(self, x: Tensor, n: int, replay: Replay | None = None) -> Tensor:
        draws = replay(lambda x: self.draw(x, n), x, key=n) if replay else self.draw(x, n)
        name, shape = self.name, (len(x), n, self.encoding.y.features)

        if not isinstance(draws, Tensor) or draws.shape != shape:
            found = tuple(draws.shape) if isinstance(draws, Tensor) else type(draws)
            raise TypeError(f"{name}._draw must return a tensor of shape {shape}, not {found}.")
        if not is_finite(draws):
            raise FloatingPointError(f"{name} drew NaN or infinite values.")

        return draws
