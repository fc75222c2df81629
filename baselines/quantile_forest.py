r"""The quantile regression forest, by the package quantile-forest."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from quantile_forest import RandomForestQuantileRegressor
from torch import Tensor, nn

from cgmmd.data.images import is_image
from cgmmd.data.scaling import Scaler
from cgmmd.options import Count, Options, SearchSpace
from cgmmd.randomness import fresh_seed, integers
from cgmmd.sampler import Sampler

__all__ = ["QuantileForest"]


@dataclass(frozen=True)
class ForestOptions(Options):
    r"""
    Arguments:
        trees: The number of trees.
        leaf_size: The fewest rows in a leaf.
        column_share: The share of the columns that each split may choose from.
    """

    trees: Count = 200
    leaf_size: Count = 3
    column_share: Annotated[float, Field(gt=0, le=1)] = 1.0

    search_space: ClassVar[SearchSpace] = {
        "leaf_size": (1, 2, 3, 5, 10, 20, 50, 100),
        "column_share": (0.3, 0.5, 0.7, 1.0),
    }


class QuantileForest(Sampler):
    r"""Draws from :math:`\frac{1}{T} \sum_t \delta_{y_{i(t, x)}}`, where :math:`i(t, x)` is the
    training row that tree :math:`t` keeps in the leaf of :math:`x`.

    The package grows the trees, and its quantiles are those of this law. They are then kept as
    tensors, so that a model file needs no pickle.

    References:
        | Quantile Regression Forests (Meinshausen, 2006)
        | https://jmlr.org/papers/v7/meinshausen06a.html
    """

    tuning = "4 trials on public tables"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"smoke": {"trees": 10}, "full": {"trees": 1000}}
    has_own_generator = True
    target_units = "original"
    image_limit = 256, "Each split weighs every pixel of x against every pixel of y."
    network_calls = 0

    options: ForestOptions
    network: "Trees"

    def _build(self) -> "Trees":
        return Trees()

    def _train(self, x: Tensor, y: Tensor) -> None:
        self.network = Trees.of(self._grown(x, self._scaled(y)), y).to(self.device)

    def _scaled(self, y: Tensor) -> Tensor:
        r"""Gives the targets equal weight in the splits, as pixels and indicators have."""

        if is_image(self.y_shape):
            return y

        kinds = self.encoding.y.constraints.kinds
        is_number = [j < len(kinds) and not kinds[j].is_label for j in range(y.shape[1])]

        return Scaler.fit(y).encode(y).where(torch.tensor(is_number, device=y.device), 2 * y)

    def _grown(self, x: Tensor, y: Tensor) -> RandomForestQuantileRegressor:
        return RandomForestQuantileRegressor(
            self.options.trees,
            min_samples_leaf=self.options.leaf_size,
            max_features=self.options.column_share,
            random_state=fresh_seed() % 2**32,
            n_jobs=torch.get_num_threads(),
        ).fit(x.cpu().numpy(), y.squeeze(1).double().cpu().numpy())

    def _draw(self, x: Tensor, n: int) -> Tensor:
        roots = self.network.roots
        trees = integers(len(roots), len(x), n, device=x.device)

        if n < len(roots):
            return self.network(x, roots[trees])

        kept = self.network(x, roots.expand(len(x), -1))

        return kept.take_along_dim(trees[..., None], dim=1)


class Trees(nn.Module):
    r"""The nodes of all trees. A leaf is its own child, and names a row of the targets."""

    roots: Tensor
    branches: Tensor
    columns: Tensor
    thresholds: Tensor
    rows: Tensor
    targets: Tensor

    def __init__(self) -> None:
        super().__init__()

        for name in Trees.__annotations__:
            self.register_buffer(name, torch.empty(0))

    @classmethod
    def of(cls, forest: RandomForestQuantileRegressor, y: Tensor) -> "Trees":
        trees = [estimator.tree_ for estimator in forest.estimators_]
        counts = [tree.node_count for tree in trees]
        roots, leaves = np.cumsum([0, *counts[:-1]]), np.asarray(forest.forest_.y_train_leaves)

        branches = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
        own, first = np.arange(len(branches))[:, None], roots.repeat(counts)[:, None]
        ranks = np.concatenate([leaves[i, :count, 0, 0] for i, count in enumerate(counts)])
        arrays = {
            "roots": roots.astype(np.int32),
            "branches": np.where(branches < 0, own, branches + first).astype(np.int32),
            "columns": np.concatenate([t.feature.clip(min=0) for t in trees]).astype(np.int32),
            "thresholds": np.concatenate([t.threshold for t in trees]),
            "rows": forest.sorter_[ranks - 1, 0].astype(np.int32),  # its ranks count from 1
        }

        module = cls()
        module.load_state_dict({"targets": y, **{k: torch.tensor(v) for k, v in arrays.items()}})

        return module

    def forward(self, x: Tensor, nodes: Tensor) -> Tensor:
        r"""Walks from nodes :math:`(B, M)` to the leaves, and returns targets :math:`(B, M, p)`."""

        while True:
            goes_right = x.gather(1, self.columns[nodes].long()) > self.thresholds[nodes]
            below = self.branches[nodes, goes_right.int()]

            if torch.equal(below, nodes):
                return self.targets[self.rows[nodes]]

            nodes = below

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:  # type: ignore[override]
        for name in Trees.__annotations__:  # their sizes depend on the data
            setattr(self, name, state[prefix + name])
