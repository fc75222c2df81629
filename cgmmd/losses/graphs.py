r"""The edges on which a batch of training rows is compared."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cgmmd.data.images import Rows
from cgmmd.losses.neighbors import nearest_neighbors
from cgmmd.randomness import integers

__all__ = ["Edges", "Graph", "batch_graph", "discrete_graph", "global_graph"]


class Edges(NamedTuple):
    r"""Weighted edges between some rows of the data.

    Arguments:
        rows: The rows that need draws, with shape :math:`(R,)`.
        source: The position in `rows` at which each edge starts, with shape :math:`(E,)`.
        target: The position at which it ends, with shape :math:`(E,)`.
        weight: The weights, with shape :math:`(E,)` or one for all.
    """

    rows: Tensor
    source: Tensor
    target: Tensor
    weight: Tensor | float


Graph = Callable[[Tensor], Edges]


def batch_graph(x: Rows, k: int) -> Graph:
    r"""Joins each row to its :math:`k` nearest within the batch (Algorithm 1)."""

    def edges(rows: Tensor) -> Edges:
        own = torch.arange(len(rows), device=x.device)
        points = x[rows].double()
        points = points - points[0]

        # Each row looks round a ring from itself, so that among ties none becomes a hub.
        others = (own[:, None] + own[1:]) % len(rows)
        distances = torch.addmm(points.square().sum(dim=1), points, points.T, alpha=-2)
        nearest = distances.gather(1, others).topk(min(k, len(rows) - 1), largest=False).indices
        neighbors, source = others.gather(1, nearest), own[:, None].expand_as(nearest).flatten()

        return Edges(rows, source, neighbors.flatten(), 1 / len(source))

    return edges


def global_graph(x: Tensor, k: int, approximate: bool) -> Graph:
    r"""Joins each row to a random one of its :math:`k` nearest among all the data."""

    neighbors = nearest_neighbors(x, min(k, len(x) - 1), approximate)

    def edges(rows: Tensor) -> Edges:
        partners = neighbors[rows, integers(neighbors.shape[1], len(rows), device=rows.device)]
        source = torch.arange(len(rows), device=x.device)

        return Edges(torch.cat((rows, partners)), source, source + len(rows), 1 / len(rows))

    return edges


def discrete_graph(x: Tensor) -> Graph:
    r"""Joins each row to all others of the batch with the same condition (Appendix D).

    The paper's sum also joins a row to itself. That term rewards collapse, and is left out.
    """

    values, labels = torch.unique(x, dim=0, return_inverse=True)

    if len(values) == len(x):
        raise ValueError("graph='discrete' needs conditions that repeat, but all rows of x differ.")

    def edges(rows: Tensor) -> Edges:
        same = (labels[rows, None] == labels[rows]).fill_diagonal_(False)
        source, target = same.nonzero(as_tuple=True)

        return Edges(rows, source, target, 1 / (len(rows) * same.sum(dim=1)[source]))

    return edges
