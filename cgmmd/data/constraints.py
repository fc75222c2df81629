r"""All that the training targets show about the values that they can take."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cgmmd.data.inference import distinct_rows, infer_kind
from cgmmd.data.kinds import Kind, KindName
from cgmmd.data.layout import Layout
from cgmmd.data.relations import Linear, Relations
from cgmmd.notices import listed

__all__ = ["Constraints"]


@dataclass(frozen=True)
class Constraints:
    r"""
    Arguments:
        kinds: The kind of each target.
        relations: The relations among the targets.
        learnt: The kind of each gap or rescaled share that is learnt in the place of a target.
    """

    kinds: tuple[Kind, ...] = ()
    relations: Relations = field(default_factory=Relations)
    learnt: tuple[Kind, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.relations) or any(kind != Kind(dither=kind.dither) for kind in self.kinds)

    @classmethod
    def infer(
        cls,
        x: Tensor,
        probed: Tensor,
        y: Tensor,
        bounds: Tensor,
        stated: Sequence[KindName | None],
        names: Sequence[str],
        replaces: bool,
    ) -> Self:
        r"""
        Arguments:
            x: The conditions, with shape :math:`(N, d)`.
            probed: Evenly spaced rows of them, in standard units.
            y: The targets, with shape :math:`(N, p)`.
            bounds: The stated bounds, with shape :math:`(2, p)`.
            stated: The stated kind of each target.
            names: The names of the targets.
            replaces: Whether gaps and rescaled shares may be learnt in the place of targets.
        """

        values, some = y.T.double().contiguous().cpu().numpy(), probed.double().cpu().numpy()
        distinct = distinct_rows(x.cpu().numpy(), values.T)

        def kind_of(j: int, column: np.ndarray, low: float, high: float) -> Kind:
            try:
                return infer_kind(column, distinct, some, low, high, stated[j])
            except ValueError as error:
                raise ValueError(
                    f"The target {names[j]!r} cannot be {stated[j]}: {error}."
                ) from None

        kinds = [kind_of(j, values[j], *sides) for j, sides in enumerate(bounds.T.tolist())]
        free = [
            j for j, k in enumerate(stated) if k not in ("real", "labels") and np.ptp(values[j])
        ]
        relations = Relations.infer(values[:, distinct], kinds, free, torch.finfo(bounds.dtype).eps)

        # Values that are never negative and have a fixed sum are shares, however far from zero.
        groups = [(shares.parts, shares.total) for shares in relations.shares]
        groups += [((r.target, *r.terms), r.total) for r in relations.linear if r.total]

        for parts, total in groups:
            for j in parts if values[[*parts]].min() >= 0 else ():
                low, high = kinds[j].low, kinds[j].high
                high = (
                    total if high == inf and len(parts) == 2 and total >= values[j].max() else high
                )
                kinds[j] = replace(kinds[j], low=0.0 if low == -inf else low, high=high)

        if not replaces:
            orders = tuple(order._replace(by_gap=False) for order in relations.orders)
            return cls(tuple(kinds), replace(relations, orders=orders))

        learnt = relations.encode(torch.from_numpy(values)).numpy()
        labels: dict[int, KindName] = {s.parts[0]: "labels" for s in relations.shares if s.is_label}
        others = (
            infer_kind(learnt[j], distinct, some, 0.0, inf, labels.get(j))
            for j in relations.replaced
        )

        return cls(tuple(kinds), relations, tuple(others))

    @property
    def learnt_kinds(self) -> list[Kind]:
        r"""The kind of each target, or of what is learnt in its place."""

        replaced = dict(zip(self.relations.replaced, self.learnt, strict=False))

        return [replaced.get(j, kind) for j, kind in enumerate(self.kinds)]

    @property
    def whole(self) -> set[int]:
        r"""The targets whose draws are whole numbers."""

        return {j for j, kind in enumerate(self.kinds) if kind.step}

    def describe(self, layout: Layout) -> list[str]:
        r"""Returns a line for each target, which says what its draws keep to."""

        names, text = layout.columns, layout.text
        facts = [_facts(kind, text.get(j)) for j, kind in enumerate(self.kinds)]

        for relation in self.relations.linear:
            facts[relation.target] = [f"equal to {_formula(relation, names)}"]
        for parts, total, *_ in self.relations.shares:
            for j in parts:
                others = listed([names[i] for i in parts if i != j])
                facts[j].append(f"adds up to {total:g} with {others}")
        for j, lower, _ in self.relations.orders:
            facts[j].append(f"never below {listed([names[i] for i in lower])}")

        return [f"{name}: {'; '.join(own)}" for name, own in zip(names, facts, strict=True)]


def _formula(relation: Linear, names: Sequence[str]) -> str:
    terms = [
        (weight, names[i] if abs(weight) == 1 else f"{abs(weight):g} × {names[i]}")
        for i, weight in zip(relation.terms, relation.weights, strict=True)
    ]
    terms += [(relation.constant, f"{abs(relation.constant):g}")] * bool(relation.constant)

    return " ".join(f"{'+' if sign > 0 else '-'} {text}" for sign, text in terms).removeprefix("+ ")


def _facts(kind: Kind, labels: np.ndarray | None) -> list[str]:
    if levels := kind.levels:
        words = [f"{v:.12g}" if labels is None else str(labels[int(v)]) for v in levels]
        return [f"{'labels' if kind.is_label else 'levels'} {listed(words, 20)}"]
    if (low := kind.low) == (high := kind.high):
        return [f"always {low:.12g}" if labels is None else f"always {labels[int(low)]}"]

    facts = ["whole numbers" if kind.step else "real numbers"]
    facts += [f"multiples of {kind.step}"] * (kind.step > 1)
    facts += ["never negative" if low == 0 else f"at least {low:.12g}"] * (low > -inf)
    facts += [f"at most {high:.12g}"] * (high < inf)
    facts += ["learnt on a log scale"] * bool(kind.knee)

    if atoms := sorted(kind.atoms.items(), key=lambda atom: -atom[1]):
        facts.append("exactly " + listed([f"{v:.12g} in {share:.1%}" for v, share in atoms], 5))

    return facts
