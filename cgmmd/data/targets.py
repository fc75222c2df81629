r"""From a user's targets to standard units, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import inf, isfinite
from typing import Literal, Self

import torch
from torch import Tensor

from cgmmd.data.constraints import Constraints
from cgmmd.data.kinds import Kind
from cgmmd.data.layout import Layout
from cgmmd.data.relations import Relations
from cgmmd.data.scaling import Scaler
from cgmmd.data.support import Support, piles_up
from cgmmd.data.transforms import Transform
from cgmmd.notices import listed, notify
from cgmmd.randomness import seeded_locally

__all__ = ["TargetUnits", "Targets"]

TargetUnits = Literal["encoded", "standard", "original"]

UNLIKELY = 1e-6


@dataclass(frozen=True)
class Targets:
    r"""The encoding of y: the relations, then each target's own map, then the scaler.

    Arguments:
        layout: The form that the targets came in.
        units: What the method sees. Only `"encoded"` targets pass through all the maps.
            `"standard"` ones are only scaled, so that a mean stays a mean, and `"original"` ones
            not even that. Labels become indicators in all three.
        constraints: What the training targets showed. Images have none.
        scaler: The map to standard units.
        support: The bounds.
    """

    layout: Layout
    units: TargetUnits
    constraints: Constraints
    scaler: Scaler
    support: Support

    @classmethod
    def fit(
        cls, y: Tensor, layout: Layout, units: TargetUnits, constraints: Constraints, bounds: Tensor
    ) -> Self:
        r"""Learns the scales and the walls of targets :math:`(N, p)` with stated bounds."""

        if not constraints.kinds:
            scaler = _scaler_in(units, Scaler.fit_channels(y.view(-1, *layout.shape)))
            support = Support(bounds, _no_walls(scaler), torch.ones_like(bounds).float())

            return cls(layout, units, constraints, scaler, support)

        transform, is_encoded = _transform(constraints, units, y.device), units == "encoded"
        learnt = constraints.relations.encode(y.T.double()) if is_encoded else y.T.double()

        with seeded_locally(0, y.device):  # so that the encoding depends on the pairs alone
            values = transform.encode(learnt, noise=is_encoded).T

        if units == "standard":  # which neither leaves out nor compresses what a mean counts
            scaler = Scaler.affine(*torch.std_mean(values, dim=0, correction=0)[::-1])
        else:
            scaler = _scaler_in(units, Scaler.fit(values))

        walls = _no_walls(scaler)

        if is_encoded:
            kinds = constraints.learnt_kinds
            box = _bounds_of(kinds, y.device)
            is_piled = torch.stack([piles_up(learnt.T, side) for side in box]) & (box == bounds)
            is_wall = torch.tensor([kind.walls for kind in kinds], device=y.device).T & ~is_piled
            mapped = scaler.encode(transform.encode(box.T, noise=False).T)
            walls = mapped.where(is_wall[:, transform.owners] & ~scaler.constant, walls)

        # A method that draws in the original units may know better than what was inferred.
        inferred = _bounds_of(constraints.kinds, y.device).to(bounds.dtype)
        bounds = inferred.where((inferred[0] == inferred[1]) | (units != "original"), bounds)

        shares = torch.stack([(y == side).float().mean(dim=0) for side in bounds])
        shares[:, sorted(constraints.whole)] += 0.5 / len(y)  # rounding can reach any bound
        shares[:, [j for j, kind in enumerate(constraints.kinds) if kind.levels]] = 1

        return cls(layout, units, constraints, scaler, Support(bounds, walls, shares))

    def as_encoded(self, y: Tensor) -> Self:
        r"""Returns the map that a model of a density needs, whichever units this one has."""

        if self.units == "encoded":
            return self

        return self.fit(y, self.layout, "encoded", self.constraints, self.support.bounds)

    @property
    def features(self) -> int:
        return len(self.scaler.center)

    @property
    def dtype(self) -> torch.dtype:
        return self.support.bounds.dtype

    @property
    def standard_bounds(self) -> Tensor:
        r"""The bounds in standard units, with shape `(2, *shape)`, or :math:`(2, q)` if mapped."""

        if self._is_mapped:
            return self.support.walls

        bounds = self.scaler.encode(self.support.bounds).nan_to_num(0, inf, -inf)

        return bounds.view(2, *self.layout.shape)

    def encode(self, y: Tensor, noise: bool = True, dither: bool = True) -> Tensor:
        r"""Maps targets :math:`(N, p)` to what the method learns, with shape :math:`(N, q)`."""

        if self._is_mapped:
            y, noise = y.T.double(), noise and self.units == "encoded"
            y = self._relations.encode(y) if self.units == "encoded" else y
            y = self._transform.encode(y, noise, dither).T.contiguous()

        return y.to(self.dtype) if self.units == "original" else self.scaler.encode(y)

    def with_fresh_noise(self, u: Tensor) -> Tensor:
        r"""Gives encoded targets :math:`(N, q)` other noise, so that a method cannot learn it."""

        if self._is_random is None:
            return u

        y = self._transform.decode(self.scaler.decode(u).T)

        return (
            self.scaler.encode(self._transform.encode(y).T).where(self._is_random, u).contiguous()
        )

    def decode(self, u: Tensor) -> Tensor:
        r"""Maps draws :math:`(*, q)` to the user's units :math:`(*, p)`, in float64."""

        if not self._is_mapped:
            return self.scaler.decode(u)

        t = u.movedim(-1, 0).to(torch.float64, memory_format=torch.contiguous_format, copy=True)
        y = self._transform.decode(self.scaler.decode_(t.view(len(t), -1).T).T)

        if self._relations:
            y = self._relations.decode(y.clamp_(*self._own_bounds), self.units == "encoded")

        return y.view(-1, *u.shape[:-1]).movedim(0, -1)

    def rejects(self, u: Tensor, y: Tensor, walls: bool) -> Tensor | None:
        r"""Marks the draws to make again, given in both units. Unless `walls`, none passes one."""

        if self.units != "encoded":
            return None

        faults = self._relations.out_of_order(y.movedim(-1, 0))
        faults += [
            y[..., j] < bound if side == 0 else y[..., j] > bound
            for side, j, bound in self._outer_walls
        ]

        if walls and self.support.has_walls:
            faults.append(self.support.beyond_walls(u))

        return reduce(torch.logical_or, faults) if faults else None

    @property
    def may_reject(self) -> bool:
        r"""Whether :meth:`rejects` can mark a draw that lies within the walls."""

        return bool(self._outer_walls) or not all(order.by_gap for order in self._relations.orders)

    def within_bounds(self, y: Tensor) -> Tensor:
        r"""Moves draws :math:`(*, p)` onto the bounds that they pass, in place."""

        self._relations.put_in_order(y.movedim(-1, 0))

        return y.clamp_(*self.support.limits)

    def log_slope(self, u: Tensor) -> Tensor:
        r"""Returns :math:`\log |\det \partial u / \partial y|` up to a constant."""

        t = self.scaler.decode(u)

        return self.scaler.log_slope(t) + (self._transform.log_slope(t.T) if self._is_mapped else 0)

    def notice_bounds(self, draws: Tensor) -> None:
        r"""Tells if all draws :math:`(B, n, p)` of a target lie on a bound that few rows had."""

        stuck = [
            f"{self.layout.columns[j]!r} ({bound:g})"
            for j, bound, share in self._watched_bounds
            if max(share, 0.1) ** draws.shape[:2].numel() < UNLIKELY
            and float(draws[0, 0, j]) == bound
            and (draws[..., j] == bound).all()
        ]

        if stuck:
            notify(
                f"All draws lie on the bound of {listed(stuck)}. Check the query and the bounds."
            )

    @cached_property
    def _is_mapped(self) -> bool:
        return bool(self._relations) or self._transform.acts

    @cached_property
    def _transform(self) -> Transform:
        return _transform(self.constraints, self.units, self.support.bounds.device)

    @cached_property
    def _relations(self) -> Relations:
        return Relations() if self.units == "original" else self.constraints.relations

    @cached_property
    def _is_random(self) -> Tensor | None:
        marks = self._transform.is_random[self._transform.owners]

        return marks if self.units == "encoded" and marks.any() else None

    @cached_property
    def _own_bounds(self) -> tuple[Tensor, ...]:
        return tuple(
            _bounds_of(self.constraints.learnt_kinds, self.support.bounds.device)[..., None]
        )

    @cached_property
    def _outer_walls(self) -> list[tuple[int, int, float]]:
        r"""The side, target and value of each bound that only a decoded draw can show."""

        bounds, relations = self.support.bounds.tolist(), self._relations

        for j in (j for shares in relations.shares for j in shares.parts if bounds[0][j] <= 0):
            bounds[0][j] = -inf  # a share cannot come out negative

        return [
            (side, j, bounds[side][j])
            for j in relations.replaced
            for side in (0, 1)
            if isfinite(bounds[side][j])
        ]

    @cached_property
    def _watched_bounds(self) -> list[tuple[int, float, float]]:
        if self.units != "encoded":
            return []

        limits, shares = torch.stack(self.support.limits), self.support.shares
        places = (self.support.bounds.isfinite() & (shares < 1)).nonzero().tolist()

        return [(j, float(limits[side, j]), float(shares[side, j])) for side, j in places]


def _transform(constraints: Constraints, units: TargetUnits, device: torch.device) -> Transform:
    if units == "encoded":
        return Transform(constraints.learnt_kinds, device, least_labels=3)

    parts = {j for shares in constraints.relations.shares for j in shares.parts}  # rounded together
    kinds = [
        kind if kind.is_label else Kind(step=min(kind.step, int(j not in parts)))
        for j, kind in enumerate(constraints.kinds)
    ]

    return Transform(kinds, device, least_labels=2)


def _scaler_in(units: TargetUnits, scaler: Scaler) -> Scaler:
    zeros = torch.zeros_like(scaler.scale)

    return Scaler.affine(zeros, zeros + 1) if units == "original" else scaler


def _no_walls(scaler: Scaler) -> Tensor:
    return torch.tensor([[-inf], [inf]], device=scaler.scale.device).repeat(1, len(scaler.scale))


def _bounds_of(kinds: Sequence[Kind], device: torch.device) -> Tensor:
    return torch.tensor([(k.low, k.high) for k in kinds], dtype=torch.float64, device=device).T
