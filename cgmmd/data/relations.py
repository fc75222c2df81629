r"""Relations among targets that hold in every training row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import gcd
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cgmmd.data.inference import MANY
from cgmmd.data.kinds import MOST_LABELS, Kind

__all__ = ["Linear", "Order", "Relations", "Shares"]

MOST_DECIMALS = 8
MOST_ROUNDING = 0.02  # of a target's deviation: a coarser rounding hides whether it is exact
RELATIVE_ERROR, SPREAD_ERROR = 1e-6, 1e-5  # of values that were printed with six or seven digits
MOST_RESCALING = 0.3
PROBED_ROWS = 200


class Linear(NamedTuple):
    r"""A target that is :math:`c + \sum_i w_i y_i`. It is computed, and not learnt."""

    target: int
    terms: tuple[int, ...]
    weights: tuple[float, ...]
    constant: float
    is_whole: bool = False

    @property
    def total(self) -> float:
        r"""What it adds up to with its terms, if that is fixed and positive. Otherwise 0."""

        return max(self.constant, 0) if {*self.weights} == {-1} else 0


class Shares(NamedTuple):
    r"""Parts of a fixed total, any of which may be small or zero.

    Real parts are learnt times a random factor, whose logarithm has the deviation `rescaling`, so
    that they have a density. A draw is scaled to the total, and whole parts are rounded to their
    common `step`. If that is the total, the one part that has it is learnt as a label.
    """

    parts: tuple[int, ...]
    total: float
    rescaling: float
    step: int

    @property
    def is_label(self) -> bool:
        return self.step == self.total


class Order(NamedTuple):
    r"""A target that is never below some others.

    If `by_gap`, its excess over the largest of them is learnt in its place. Otherwise it has
    constraints of its own, and a draw that is out of order is drawn again.
    """

    target: int
    lower: tuple[int, ...]
    by_gap: bool


@dataclass(frozen=True)
class Relations:
    r"""All relations. Values are float64, with shape :math:`(p, N)`."""

    linear: tuple[Linear, ...] = ()
    shares: tuple[Shares, ...] = ()
    orders: tuple[Order, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.linear or self.shares or self.orders)

    @classmethod
    def infer(cls, y: np.ndarray, kinds: Sequence[Kind], free: Sequence[int], eps: float) -> Self:
        r"""
        Arguments:
            y: The distinct rows, with shape :math:`(p, N)`.
            kinds: The kind of each target.
            free: The targets that may be related.
            eps: The relative precision of the type that they came in.
        """

        def freedom(j: int) -> tuple[float, ...]:
            k = kinds[j]
            return not k.levels, not any(k.atoms), not k.step, k.low == -np.inf, abs(y[j]).mean()

        if len(free) < 2:
            return cls()

        linear, shares, shared = [], [], set[int]()

        # The last of some related targets is the computed one, so the least constrained go last.
        for found in _linear(y, sorted(free, key=freedom), eps):
            parts = tuple(sorted((*found.terms, found.target)))
            are_shares = bool(found.total and y[[*parts]].min() >= 0)
            steps = [kinds[j].step for j in parts]

            # Scaling would move parts off their levels, or off whole numbers if only some are.
            has_levels = any(kinds[j].levels for j in parts)
            can_scale = (
                2 < len(parts) <= MOST_LABELS if all(steps) else not (any(steps) or has_levels)
            )

            if are_shares and can_scale and shared.isdisjoint(parts):
                variation = np.median(y[[*parts]].std(axis=1) / y[[*parts]].mean(axis=1))
                rescaling = 0.0 if any(steps) else float(min(variation, MOST_RESCALING))
                shares.append(Shares(parts, found.constant, rescaling, gcd(*steps)))
                shared.update(parts)
            else:
                linear.append(found._replace(is_whole=kinds[found.target].step > 0))

        orders, computed = [], {found.target for found in linear}
        sums = [{r.target, *r.terms} for r in linear if min(r.weights) > 0]
        copies = {r.target for r in linear if len(r.terms) == 1}

        for j, lower in _orders(y, [j for j in free if j not in copies]).items():
            if lower := [i for i in lower if not any({i, j} <= group for group in sums)]:
                kind, others = kinds[j], [kinds[i] for i in lower]
                by_gap = j not in shared and computed.isdisjoint((j, *lower)) and not kind.levels
                by_gap &= all(a == 0 and any(k.low == 0 for k in others) for a in kind.atoms)
                by_gap &= not kind.step or all(k.step and k.step % kind.step == 0 for k in others)
                orders.append(Order(j, tuple(lower), by_gap))

        return cls(tuple(linear), tuple(shares), tuple(orders))

    @property
    def replaced(self) -> list[int]:
        r"""The targets in whose place something else is learnt."""

        parts = [j for s in self.shares if s.rescaling or s.is_label for j in s.parts]

        return parts + [o.target for o in self.orders if o.by_gap] + [r.target for r in self.linear]

    def encode(self, y: Tensor) -> Tensor:
        r"""Returns what is learnt: rescaled shares, gaps, and zero for a computed target."""

        learnt, source = y.clone(), torch.Generator().manual_seed(0)  # the same factors each time

        for shares in self.shares:
            noise = torch.randn(y.shape[1], generator=source, dtype=y.dtype).to(y.device)
            learnt[[*shares.parts]] *= (shares.rescaling * noise).exp() * (not shares.is_label)

            if shares.is_label:
                learnt[shares.parts[0]] = y[[*shares.parts]].argmax(dim=0)

        for j, lower, by_gap in self.orders:
            if by_gap:
                learnt[j] -= _largest(y, lower)
        for relation in self.linear:
            learnt[relation.target] = 0

        return learnt

    def decode(self, y: Tensor, is_encoded: bool) -> Tensor:
        r"""Inverts :meth:`encode` in place, or makes values that it never saw keep the sums."""

        for shares in self.shares:
            (parts, total, _, step), amounts = shares, [y[j] for j in shares.parts]

            if shares.is_label:
                label = amounts[0].clone() if is_encoded else y[[*parts]].argmax(dim=0)

                for k, amount in enumerate(amounts):
                    amount.copy_(label == k)

            if not (whole := reduce(torch.add, amounts)).all():  # an empty draw splits evenly
                whole = reduce(torch.add, [amount.add_(whole == 0) for amount in amounts])

            for amount in amounts:
                amount.div_(whole).mul_(total)

            if step:  # rounding the running sums keeps the total and the zeros
                sums = y[[*parts]].cumsum(dim=0).div_(step).round_().mul_(step)
                y[[*parts]] = sums.diff(dim=0, prepend=torch.zeros_like(sums[:1]))

        for j, lower, by_gap in self.orders:
            if by_gap:
                y[j].add_(_largest(y, lower))

        for j, terms, weights, constant, is_whole in self.linear:
            target = y[j].fill_(constant)

            for i, weight in zip(terms, weights, strict=True):
                target.add_(y[i], alpha=weight)
            if is_whole:
                target.round_()

        return y

    def out_of_order(self, y: Tensor) -> list[Tensor]:
        r"""Marks the draws that break each order that :meth:`decode` does not keep."""

        return [y[j] < _largest(y, lower) for j, lower, by_gap in self.orders if not by_gap]

    def put_in_order(self, y: Tensor) -> None:
        r"""Lowers each value that is still above one that it should not pass."""

        for j, lower, _ in reversed(self.orders):
            for i in lower:
                y[i].clamp_(max=y[j])


def _largest(y: Tensor, rows: Sequence[int]) -> Tensor:
    return reduce(torch.maximum, (y[i] for i in rows))


def _linear(y: np.ndarray, order: Sequence[int], eps: float) -> list[Linear]:
    r"""Regresses each target on the earlier ones that are not computed themselves."""

    size = abs(y).max(axis=1).clip(1e-300)  # keeps squares within float64
    mean, scale = (f(y / size[:, None], axis=1) * size for f in (np.mean, np.std))
    standard = (y[order] - mean[order, None]) / scale[order, None]
    correlation = standard @ standard.T / y.shape[1]
    kept, found = list[int](), list[Linear]()

    def error_of(j: int) -> np.ndarray:
        printing = np.minimum(RELATIVE_ERROR * abs(y[j]), SPREAD_ERROR * scale[j])
        return _rounding(y[j], eps) + printing + 4 * eps * abs(y[j])

    for k, j in enumerate(order):
        slopes = np.linalg.solve(correlation[np.ix_(kept, kept)], correlation[kept, k])
        unexplained, relation = 1 - slopes @ correlation[kept, k], None

        if unexplained < MOST_ROUNDING**2:
            terms = [order[i] for i, b in zip(kept, slopes, strict=True) if abs(b) > 1e-9]
            weights = slopes[abs(slopes) > 1e-9] * scale[j] / scale[terms]
            informative = y.shape[1] - np.unique(y[j], return_counts=True)[1].max()

            if informative >= MANY + len(terms):
                errors = np.stack([error_of(i) for i in (j, *terms)])
                relation = _exact(y, j, terms, weights, errors, MOST_ROUNDING * scale[j])

        if relation:
            found.append(relation)
        elif unexplained > 1e-12:
            kept.append(k)

    return found


def _exact(
    y: np.ndarray, j: int, terms: list[int], fitted: np.ndarray, errors: np.ndarray, most: float
) -> Linear | None:
    r"""Returns the relation with the roundest numbers that holds within the values' errors."""

    for weights in _roundings(fitted):
        rest = y[j] - weights @ y[terms]
        error = np.minimum(errors[0] + abs(weights) @ errors[1:], most)
        least, largest = (rest - error).max(), (rest + error).min()

        if least <= largest and weights.any():
            constant = next(c for c in _roundings((least + largest) / 2) if least <= c <= largest)
            used = {i: float(w) for i, w in sorted(zip(terms, weights, strict=True)) if w}

            return Linear(j, tuple(used), tuple(used.values()), float(constant) + 0.0)

    return None


def _roundings(values: np.ndarray) -> list[np.ndarray]:
    return [0 * values, *(values.round(digits) for digits in range(MOST_DECIMALS)), values]


def _rounding(values: np.ndarray, eps: float) -> float:
    r"""Returns half the last decimal place of some values. Whole ones are taken as exact."""

    some = values[:: 1 + len(values) // PROBED_ROWS]

    for decimals in range(MOST_DECIMALS):
        if np.allclose(some.round(decimals), some, rtol=4 * eps, atol=0):
            return 0.5 * 10.0**-decimals * (decimals > 0)

    return 0.0


def _orders(y: np.ndarray, free: Sequence[int]) -> dict[int, list[int]]:
    r"""Returns the nearest targets below each one, from the lowest target up."""

    ranked, some = sorted(free, key=lambda j: y[j].mean()), y[:, :: 1 + y.shape[1] // PROBED_ROWS]
    nearest, below = dict[int, list[int]](), dict[int, set[int]]()

    for k, j in enumerate(ranked):
        nearest[j], below[j] = [], set()
        may_be_lower = (some <= some[j]).all(axis=1)

        for i in reversed(ranked[:k]):
            if i in below[j] or not may_be_lower[i] or (y[i] > y[j]).any():
                continue

            # Targets whose ranges hardly overlap would be in order however they were paired.
            if np.sort(y[j]).searchsorted(np.sort(y[i])).mean() >= MANY:
                nearest[j].append(i)
                below[j] |= {i, *below[i]}

    return nearest
