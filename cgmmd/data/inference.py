r"""Inferring a target's kind from its training values.

A constraint needs evidence: without it, about `MANY` rows would have broken the constraint.
"""

from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr, ndtri

from cgmmd.data.kinds import MOST_LABELS, Kind, KindName, Piece

__all__ = ["MANY", "distinct_rows", "infer_kind"]

MANY = 10  # a count with this mean is zero once in 22,000 times
LARGEST_WHOLE = 2**53  # beyond it, every float is whole
MOST_LEVELS, MOST_IN_A_ROW, LEVEL_SHARE, RARE_SHARE = 50, 12, 0.005, 0.02
STEEP = 0.05  # of an end's rows over its neighbour's: the tail of a rounded bell
ATOM_SHARE, ATOM_RATIO, BESIDE = 0.002, 5, 4
FEW_ATOMS, LARGE_SHARE = 4, 0.05
FEW_COUNTS = 8  # whole values, which need neither atoms nor a logarithm
DOMINANT = 0.7  # the blurred edge of a value with that share would swamp a rare one beside it
KNOTS, KNOT_ROWS = ndtr(np.arange(-4, 4.1, 1 / 3)), 5
KNEES, LEAST_GAIN = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0), 0.02  # in nats a row
PROBED_COLUMNS = 32


def distinct_rows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    r"""Marks the rows of two matrices that count as evidence: copies of a row count once.

    A condition that comes with several targets is a category. Its rows repeat by chance, and all
    of them count.
    """

    _, first, group = np.unique(_hashes(x), return_index=True, return_inverse=True)

    if len(first) == len(x):
        return np.ones(len(x), bool)

    of_y = _hashes(y)
    kept = np.isin(group, group[of_y != of_y[first][group]])
    kept[first] = True

    return kept


def infer_kind(
    values: np.ndarray,
    distinct: np.ndarray,
    x: np.ndarray,
    low: float = -inf,
    high: float = inf,
    stated: KindName | None = None,
) -> Kind:
    r"""Returns the kind of one target.

    Arguments:
        values: Its values, with shape :math:`(N,)`.
        distinct: The result of :func:`distinct_rows`.
        x: The conditions of `len(x)` evenly spaced rows, in standard units.
        low: Its stated lower bound.
        high: Its stated upper bound.
        stated: Its kind, if the user gave one.
    """

    seen, counts = np.unique(values + 0.0, return_counts=True)  # and no -0.0
    evidence = counts if distinct.all() else np.unique(values[distinct], return_counts=True)[1]
    step = _step(seen, evidence, stated)
    least, most = float(seen[0]), float(seen[-1])
    _check_stated(stated, seen, step)

    if least == most:
        return Kind(least, most, step and 1, dither=0.0)
    if stated == "real":
        return Kind(low, high)

    if step:
        low, high = (
            float(f(bound / step) * step) for f, bound in ((np.ceil, low), (np.floor, high))
        )

    is_run = step == 1 and most - least == len(seen) - 1
    has_room = -inf < low <= least - 1 or most + 1 <= high < inf
    has_levels = stated is None and _has_levels(seen, evidence, step)

    if stated in ("levels", "labels") or (has_levels and not (is_run and has_room)):
        pieces = _pieces(seen, counts, np.ones(len(seen), bool))
        return Kind(least, most, step, pieces=pieces, is_label=stated == "labels")

    is_fine = stated != "integer" and (not step or len(seen) > FEW_COUNTS)
    is_atom = _atoms(seen, evidence, step) & is_fine
    is_small = is_fine and min(least, low if low > -inf else 0) >= 0
    is_small = is_small and (stated == "positive" or _nears_zero(values[distinct] + step / 2))

    closed = is_atom[[0, -1]] | has_levels

    if low == -inf and (closed[0] or (least >= 0 and (is_small or step or stated == "positive"))):
        low = least if closed[0] else 0.0
    if high == inf and closed[1]:
        high = most

    kind = Kind(low, high, step)

    if is_atom.any():
        return replace(kind, pieces=_pieces(seen, counts, is_atom))
    if step and counts.max() > DOMINANT * len(values):
        kind = replace(kind, dither=0.5)

    shift, some = float(step or seen[1] / 2 * (least == 0)), values[:: -(-len(values) // len(x))]
    knee = _best_knee(some + shift, x) if is_small else 0

    return replace(kind, knee=knee, shift=shift) if knee else kind


def _check_stated(stated: KindName | None, seen: np.ndarray, step: int) -> None:
    if stated == "integer" and not step:
        raise ValueError("not all of its values are whole")
    if stated == "positive" and seen[0] < 0:
        raise ValueError(f"it has the value {seen[0]:g}")
    if stated in ("levels", "labels") and len(seen) > MOST_LABELS:
        raise ValueError(f"it has {len(seen):,} different values, and the limit is {MOST_LABELS}")


def _step(seen: np.ndarray, counts: np.ndarray, stated: KindName | None) -> int:
    r"""Returns the common divisor of whole values, and 0 for others."""

    if stated == "real" or (seen != seen.round()).any() or abs(seen).max() >= LARGEST_WHOLE:
        return 0
    if stated == "integer" or counts.sum() - counts.max() < 2 * MANY:
        return 1

    # A large float32 is a multiple of a power of two, whatever it stands for.
    return int(np.gcd.reduce(seen.astype(np.int64))) if abs(seen).max() < 2**24 else 1


def _has_levels(seen: np.ndarray, counts: np.ndarray, step: int) -> bool:
    r"""Tells a few levels from counts and from rounded values, whose tails thin out evenly."""

    if step and [*seen] == [0, 1]:
        return True

    is_common = counts >= max(MANY, LEVEL_SHARE * counts.sum())

    if len(seen) > MOST_LEVELS or is_common.sum() < 2:
        return False

    gaps, rare = np.diff(seen[is_common]), counts[~is_common]
    is_even = gaps.max() < 1.05 * gaps.min()

    if len(rare):
        offsets = (seen[~is_common] - seen[is_common][0]) / gaps.min()
        are_tails = is_even and np.allclose(offsets, offsets.round(), atol=0.05)
        are_few = len(rare) <= len(seen) / 3 and rare.sum() <= RARE_SHARE * counts.sum()

        return are_few and not are_tails and not (step and gaps.min() == 1)
    if not is_even or len(seen) == 2:
        return True

    decays = counts[[0, -1]] / counts[[1, -2]]

    if (decays < STEEP).all() and len(seen) > 3:
        return False
    if step != 1 or gaps.max() > 1:
        return True

    # A count's tail would go on thinning out, unless many more rows were due.
    is_count = seen[0] == 0 or counts.argmax() == 0

    return len(seen) <= MOST_IN_A_ROW and (not is_count or counts[-1] * min(1, decays[1]) >= MANY)


def _atoms(seen: np.ndarray, counts: np.ndarray, step: int) -> np.ndarray:
    r"""Marks the values that far outnumber those beside them."""

    is_atom = counts >= max(MANY, ATOM_SHARE * counts.sum())
    is_atom[[0, -1]] |= counts[[0, -1]] >= max(
        MANY / 2, ATOM_SHARE * counts.sum()
    )  # two tests only
    padded = (np.pad(part.astype(float), BESIDE, constant_values=np.nan) for part in (seen, counts))
    windows = [sliding_window_view(part, 2 * BESIDE + 1) for part in padded]

    for i in np.flatnonzero(is_atom):
        near, rows = (window[i] for window in windows)
        gaps = np.diff(near)
        beside = [np.nanmedian(np.delete(rows, BESIDE))]

        # A logarithm cannot take a zero, so one that merely outnumbers its neighbour will do.
        is_zero = i == 0 and seen[0] == 0 and not step
        is_large = not is_zero and counts[i] >= 2 * LARGE_SHARE * counts.sum()  # and so will this

        for side, gap in ((-1, gaps[BESIDE - 1]), (1, gaps[BESIDE])):
            if gap <= 3 * np.nanmedian(gaps):  # rounding would space them evenly
                first, second = rows[BESIDE + side], np.fmax(rows[BESIDE + 2 * side], 1)
                peak = 0 if is_zero else 2 * first**2 / second  # if their slope went on
                beside += [first * (2 / ATOM_RATIO if is_large else 1), peak / ATOM_RATIO]

        is_atom[i] = counts[i] >= (2 if is_zero else ATOM_RATIO) * max(beside)

    if is_atom.sum() > FEW_ATOMS:  # some rows are rounded more coarsely than others
        least = min(ATOM_RATIO * np.median(counts[is_atom]), LARGE_SHARE * counts.sum())
        is_atom[1:-1] &= counts[1:-1] >= least

    return is_atom


def _nears_zero(values: np.ndarray) -> bool:
    r"""Tells whether values press against zero, or are skewed away from it over a decade."""

    count = min(2 * MANY, len(values) // 2)
    reach = np.partition(values, count)[count]
    below, above = (values <= reach).sum(), ((values > reach) & (values <= 2 * reach)).sum()

    if values.min() <= reach / 4 and below * min(1, below / max(above, 1)) >= MANY:
        return True

    scaled = values / values.max()
    mean, deviation = scaled.mean(), max(scaled.std(), 1e-12)
    negatives = len(values) * ndtr(-mean / deviation)  # under a normal fit
    skewness = (((scaled - mean) / deviation) ** 3).mean()

    if negatives >= 2 * MANY and (scaled <= deviation / 5).sum() >= MANY:
        return True

    return negatives >= MANY / 2 and scaled.min() <= 0.1 and skewness >= 0.5


def _best_knee(values: np.ndarray, x: np.ndarray) -> float:
    r"""Returns the knee under which a linear Gaussian model of the values is likeliest, or 0.

    As in Box and Cox (1964), the likelihood counts the slope of the warp.
    """

    knees, unit = np.quantile(values, KNEES), values.max()
    ratios = (values[:, None] / knees).clip(1e-300)
    log_slopes = -np.log(-np.expm1(-ratios))
    warped = np.c_[values / unit, (ratios - log_slopes) * (knees / unit)]

    x, ranks = x - x.mean(axis=0), values.argsort().argsort()
    x = x[:, np.argsort(-abs(ranks @ x))[: min(PROBED_COLUMNS, len(x) // MANY)]]
    residuals = warped - x @ np.linalg.lstsq(x, warped - warped.mean(axis=0))[0]

    scores = np.r_[0, log_slopes.mean(axis=0)] - np.log(residuals.std(axis=0) + 1e-300)
    gains = scores[1:] - scores[0]

    return float(knees[gains.argmax()]) if gains.max() > max(LEAST_GAIN, 5 / len(values)) else 0.0


def _pieces(seen: np.ndarray, counts: np.ndarray, is_atom: np.ndarray) -> tuple[Piece, ...]:
    r"""Returns a quantile function that is flat at each atom, and has open tails elsewhere."""

    shares, others = (
        np.r_[0, counts.cumsum()] / counts.sum(),
        np.r_[0, (counts * ~is_atom).cumsum()],
    )
    rows = np.unique((KNOTS * others[-1]) // KNOT_ROWS * KNOT_ROWS)
    rows = rows[(rows > 0) & (rows <= others[-1] - KNOT_ROWS)]
    atoms = np.flatnonzero(is_atom)
    cuts = np.unique(np.r_[0, others.searchsorted(rows), atoms, atoms + 1, len(seen)])

    # A piece ends halfway to the next value. It does not reach across the void around an atom.
    halves = np.diff(seen) / 2
    edges, outer = np.r_[seen[:-1] + halves, inf], np.r_[inf, halves, inf]
    nearest = np.minimum(outer[:-1], outer[1:])
    starts = seen - np.where(np.r_[True, is_atom[:-1]], nearest, outer[:-1])
    ends = seen + np.where(np.r_[is_atom[1:], True], nearest, outer[1:])
    pieces = []

    for i, j in pairwise(cuts):
        intercept, slope = seen[i], 0.0

        if not is_atom[i]:
            points = [(shares[i], starts[i]), (shares[j], ends[j - 1])]

            if i == 0 or j == len(seen):  # an open tail passes through its median
                middle = (shares[i] + shares[j]) / 2
                points[int(i > 0)] = middle, seen[shares.searchsorted(middle) - 1]

            (z, y), (last_z, last_y) = ((ndtri(share), value) for share, value in points)
            slope = (last_y - y) / (last_z - z)
            intercept = y - slope * z

        pieces.append(Piece(*map(float, (shares[j], edges[j - 1], intercept, slope))))

    return tuple(pieces)


def _hashes(rows: np.ndarray) -> np.ndarray:
    bits = np.ascontiguousarray(rows).view(f"u{rows.itemsize}")
    factors = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) | 1
    parts = np.array_split(bits, 1 + bits.size // 2**20)

    return np.concatenate([(part ^ part >> 4 * rows.itemsize) @ factors for part in parts])
