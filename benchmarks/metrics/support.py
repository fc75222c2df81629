r"""Whether draws take the values that the data take. CRPS hardly sees that."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.trial import Trial
from cgmmd.data.constraints import Constraints

__all__ = ["atom_errors", "brier", "is_possible", "measure", "score"]

SLACK = 1e-5  # of a relation's largest term, for the rounding of float32


def measure(trial: Trial) -> dict[str, Any]:
    if trial.exam.reference is not None or trial.task.pixel_range is not None:
        return {}

    constraints = trial.task.units_of(trial.seed).constraints
    y, z = trial.exam.y.flatten(1), trial.many_draws.flatten(2)

    return score(y, z, constraints, getattr(trial.task, "is_possible", None))


def score(
    y: Tensor, z: Tensor, constraints: Constraints, known: Callable[[Tensor], Tensor] | None = None
) -> dict[str, Any]:
    r"""Returns the scores that apply to targets with some constraints.

    Arguments:
        y: The held-out targets, with shape :math:`(N, p)`.
        z: The draws, with shape :math:`(N, M, p)`.
        constraints: What other rows of the data show.
        known: Marks the possible draws, if the task knows them.
    """

    found: dict[str, Any] = {}
    labels = [j for j, kind in enumerate(constraints.kinds) if kind.is_label]

    if known or constraints:
        possible = known(z) if known else is_possible(z, y, constraints)
        found["impossible_share"] = float((~possible).double().mean())
    if errors := atom_errors(y, z, constraints):
        found |= {"atom_error": max(abs(error) for *_, error in errors), "atom_errors": errors}
    if labels:
        found["brier"] = sum(brier(y[:, j], z[..., j]) for j in labels) / len(labels)

    return found


def is_possible(z: Tensor, y: Tensor, constraints: Constraints) -> Tensor:
    r"""Marks the draws :math:`(*, p)` that keep every constraint as well as held-out targets do."""

    relations, z, y = constraints.relations, z.to(y.dtype).double(), y.double()
    sums = [((r.target, *r.terms), (-1, *r.weights), -r.constant) for r in relations.linear]
    sums += [(shares.parts, (1,) * len(shares.parts), shares.total) for shares in relations.shares]
    kept = [z[..., o.target] >= z[..., o.lower].amax(dim=-1) for o in relations.orders]

    for kind, values, real in zip(constraints.kinds, z.unbind(dim=-1), y.T, strict=True):
        kept += [values >= min(kind.low, real.min()), values <= max(kind.high, real.max())]

        if kind.levels:
            kept.append(torch.isin(values, torch.cat((real.new_tensor(kind.levels), real))))
        elif kind.step and not (real % kind.step).any():
            kept.append(values % kind.step == 0)

    for targets, weights, total in sums:
        drawn, real = (part[..., targets] * y.new_tensor(weights) for part in (z, y))
        rounding = (real.sum(dim=-1) - total).abs().max() + SLACK * drawn.abs().amax(dim=-1)
        kept.append((drawn.sum(dim=-1) - total).abs() <= rounding)

    return torch.stack(kept).all(dim=0)


def atom_errors(y: Tensor, z: Tensor, constraints: Constraints) -> list[list[float]]:
    r"""Returns each atom or level as its target, its value, and its share of z less that of y."""

    def share(values: Tensor, atom: float) -> float:
        return float((values == atom).double().mean())  # which rounds the atom to their type

    return [
        [j, atom, round(share(z[..., j], atom) - share(y[:, j], atom), 6)]
        for j, kind in enumerate(constraints.kinds)
        for atom in kind.atoms
    ]


def brier(y: Tensor, z: Tensor) -> float:
    r"""Returns :math:`E \sum_k (p_k - 1_{Y = k})^2 = 1 - 2 P(Z = Y) + P(Z = Z')` without bias.

    Arguments:
        y: The labels, with shape :math:`(N,)`.
        z: The drawn ones, with shape :math:`(N, M)`.
    """

    m, ordered = z.shape[1], z.sort(dim=1).values.contiguous()
    earlier = torch.arange(m, device=z.device) - torch.searchsorted(ordered, ordered)  # and equal

    return float(1 - 2 * (z == y[:, None]).double().mean() + 2 * earlier.double().mean() / (m - 1))
