r"""What the metrics know of a task, which is the same for every method."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from cgmmd.data.constraints import Constraints
from cgmmd.data.encoding import Encoding, Pairs
from cgmmd.data.layout import Kinds
from cgmmd.data.scaling import Scaler
from cgmmd.losses.kernels import median_distance

__all__ = ["UNIT_PAIRS", "Units"]

UNIT_PAIRS = 2000


class Units(NamedTuple):
    r"""
    Arguments:
        x: The map of x to standard units.
        y: That of y.
        bandwidth: The median distance between targets in those units.
        constraints: What the targets show about the values that they can take.
    """

    x: Scaler
    y: Scaler
    bandwidth: float
    constraints: Constraints = Constraints()

    @classmethod
    def of(cls, x: Tensor, y: Tensor, bounds: Any = None, kinds: Kinds = None) -> "Units":
        encoding = Encoding.fit(Pairs.of(x, y, kinds, y.device), bounds, kinds, "original")
        x, y = x.flatten(1), y.flatten(1)
        units = cls(Scaler.fit(x), Scaler.fit(y), 0.0, encoding.y.constraints)

        return units._replace(bandwidth=median_distance(units.of_targets(y[:UNIT_PAIRS])))

    def of_targets(self, y: Tensor) -> Tensor:
        r"""Scales the numbers among targets :math:`(*, p)`, and gives each label an indicator."""

        scaled, kinds = self.y.to(y.device).encode(y), self.constraints.kinds

        if not any(kind.is_label for kind in kinds):
            return scaled

        columns = (
            y[..., j, None] == y.new_tensor(kind.levels) if kind.is_label else scaled[..., j, None]
            for j, kind in enumerate(kinds)
        )

        return torch.cat(list(columns), dim=-1).float()
