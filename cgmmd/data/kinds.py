r"""What is known of the values that one target can take."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Literal, NamedTuple, get_args

__all__ = ["KIND_NAMES", "MOST_LABELS", "Kind", "KindName", "Piece"]

KindName = Literal["real", "integer", "positive", "levels", "labels"]

KIND_NAMES: tuple[KindName, ...] = get_args(KindName)
MOST_LABELS = 100


class Piece(NamedTuple):
    r"""A piece :math:`y = a + b z` of a quantile function, in the normal score :math:`z`.

    Arguments:
        share: The share of the training rows in this piece and the earlier ones.
        edge: A value above all of those rows, and below all others.
        intercept: :math:`a`.
        slope: :math:`b`, which is zero for an atom or a level.
    """

    share: float
    edge: float
    intercept: float
    slope: float


@dataclass(frozen=True)
class Kind:
    r"""The constraints on one target. The default has none.

    Arguments:
        low: Its lower bound.
        high: Its upper bound.
        step: The whole number that all its values are multiples of, or 0.
        knee: The value below which it is learnt on a logarithmic scale, or 0.
        shift: What is added first, so that a zero has a logarithm.
        dither: The share of a step over which a whole value is spread.
        pieces: Its quantile function, if it has atoms or levels.
        is_label: Whether its levels have no order.
    """

    low: float = -inf
    high: float = inf
    step: int = 0
    knee: float = 0.0
    shift: float = 0.0
    dither: float = 0.99
    pieces: tuple[Piece, ...] = ()
    is_label: bool = False

    @property
    def atoms(self) -> dict[float, float]:
        r"""The values that are drawn exactly, with their shares of the training rows."""

        below = [0.0, *(piece.share for piece in self.pieces)]
        pairs = zip(self.pieces, below, strict=False)

        return {piece.intercept: piece.share - start for piece, start in pairs if not piece.slope}

    @property
    def levels(self) -> list[float]:
        r"""All its values, if it has only a few."""

        return list(self.atoms) if len(self.atoms) == len(self.pieces) else []

    @property
    def walls(self) -> list[bool]:
        r"""Whether each bound cuts the distribution off, where others hold a share of it."""

        return [
            isfinite(b) and not self.step and b not in self.atoms for b in (self.low, self.high)
        ]
