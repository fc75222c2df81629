r"""The maps that turn targets of each kind into values with a density on the real line.

Values are float64, with shape :math:`(p, N)`. A map acts on all the targets that need it at once.
"""

from collections.abc import Sequence
from math import inf, pi, sqrt

import torch
import torch.nn.functional as F
from torch import Tensor

from cgmmd.data.kinds import Kind, Piece
from cgmmd.randomness import normal, uniform

__all__ = ["Transform"]

LABEL_NOISE = 0.22
FEW_PIECES = 8  # up to here, comparing with each beats a search
MARGIN = 1e-3  # of an atom's interval, so that float32 cannot round a value out of it
LINEAR = 37.0  # knees, from which the softplus is the identity in float64


class Transform:
    r"""The maps of all targets, from :math:`(p, N)` to :math:`(q, N)` and back.

    - A whole value is spread evenly over the interval that rounds to it.
    - A target with a knee :math:`s` becomes :math:`\log(e^{y / s} - 1)`: a logarithm where it is
      small, and linear above, so that no draw overflows.
    - A target with atoms or levels becomes its normal score, which within an atom is
      :math:`\Phi^{-1}(F(y-) + U P(y))`.
    - Labels, if there are `least_labels`, become an indicator each, with noise. The first takes
      the place of the target, and the others come last. The largest one names the label.

    Attributes:
        acts: Whether any target has a map.
        owners: The target that each of the :math:`q` rows belongs to.
        is_random: Which targets get noise, with shape :math:`(p,)`.

    References:
        | Randomized Quantile Residuals (Dunn and Smyth, 1996)
    """

    def __init__(self, kinds: Sequence[Kind], device: torch.device, least_labels: int) -> None:
        def column(values: Sequence[float]) -> Tensor:
            return torch.tensor(values, dtype=torch.float64, device=device)[:, None]

        def places(marked: Sequence[object]) -> tuple[Tensor | slice | None, list[Kind]]:
            found = [j for j, mark in enumerate(marked) if mark]

            if found and found[-1] - found[0] == len(found) - 1:  # a view, where a list would copy
                return slice(found[0], found[-1] + 1), [kinds[j] for j in found]

            return torch.tensor(found, device=device) if found else None, [kinds[j] for j in found]

        self.targets, self.owners = len(kinds), list(range(len(kinds)))
        self.labels: list[tuple[int, Tensor, Tensor]] = []

        for j, kind in enumerate(kinds):
            if kind.is_label and len(levels := kind.levels) >= least_labels:
                rows = [j, *range(len(self.owners), len(self.owners) + len(levels) - 1)]
                self.labels.append((j, torch.tensor(rows, device=device), column(levels)))
                self.owners += [j] * (len(levels) - 1)

        self.is_random = torch.tensor([bool(k.step or k.pieces) for k in kinds], device=device)
        self.is_whole = torch.tensor([k.step > 0 for k in kinds], device=device)[:, None]

        self.whole, own = places([k.step and not k.levels for k in kinds])
        self.step, self.dither = column([k.step for k in own]), column([k.dither for k in own])
        self.has_steps = any(k.step > 1 for k in own)

        self.warped, own = places([k.knee for k in kinds])
        self.knee, self.shift = column([k.knee for k in own]), column([k.shift for k in own])

        indicated = {j for j, *_ in self.labels}
        self.scored, own = places([k.pieces and j not in indicated for j, k in enumerate(kinds)])

        if own:
            most, padding = max(len(k.pieces) for k in own), Piece(1.0, inf, 0.0, 0.0)
            table = [[*k.pieces, *[padding] * (most - len(k.pieces))] for k in own]
            parts = torch.tensor(table, dtype=torch.float64, device=device).permute(2, 0, 1)
            self.shares, self.edges, self.intercepts, self.slopes = parts.contiguous()
            self.scores, self.below = torch.special.ndtri(self.shares), F.pad(self.shares, (1, 0))
            self.has_slopes = bool(self.slopes.any())

        self.acts = bool(self.labels) or any(k.step or k.knee or k.pieces for k in kinds)

    def encode(self, y: Tensor, noise: bool = True, dither: bool = True) -> Tensor:
        r"""Maps values forward. Without `dither`, whole ones get no noise."""

        def centered(like: Tensor) -> Tensor:
            return uniform(*like.shape, device=y.device) - 0.5

        t = y.clone()

        if self.whole is not None and noise and dither:
            t[self.whole] += self.step * self.dither * centered(t[self.whole])

        if self.warped is not None:
            ratio = (t[self.warped] + self.shift).clamp_(min=0) / self.knee
            t[self.warped] = ratio + (-(-ratio).expm1()).log()

        if self.scored is not None:
            piece = torch.searchsorted(self.edges, y[self.scored].contiguous())
            tables = self.below, self.shares, self.intercepts, self.slopes
            start, end, intercept, slope = (table.gather(1, piece) for table in tables)
            place = (
                centered(piece) * (noise & (dither | ~self.is_whole[self.scored])) if noise else 0
            )
            share = start + (end - start) * (0.5 + (1 - 2 * MARGIN) * place)
            score = (t[self.scored] - intercept) / slope
            t[self.scored] = score.where(slope > 0, torch.special.ndtri(share))

        if self.labels:
            t = F.pad(t, (0, 0, 0, len(self.owners) - self.targets))

        for j, rows, levels in self.labels:
            t[rows] = (y[j] == levels).double()

            if noise:
                blur = LABEL_NOISE * normal(len(rows), y.shape[1], device=y.device)
                t[rows] += blur.clamp_(-0.49, 0.49)

        return t

    def decode(self, t: Tensor) -> Tensor:
        r"""Maps values back, and overwrites its argument."""

        for j, rows, levels in self.labels:
            t[j] = levels[:, 0][t[rows].max(dim=0).indices]

        if self.scored is not None:
            piece = self._piece_of(z := t[self.scored].contiguous())
            y = self.intercepts.gather(1, piece)
            t[self.scored] = y.addcmul_(self.slopes.gather(1, piece), z) if self.has_slopes else y

        if self.warped is not None:
            ratio = F.softplus(t[self.warped], threshold=LINEAR)
            t[self.warped] = ratio.mul_(self.knee).sub_(self.shift)

        if self.whole is not None:
            y = t[self.whole]
            y = y.div_(self.step).round_().mul_(self.step) if self.has_steps else y.round_()
            t[self.whole] = y.add_(0.0)  # and not -0.0

        return t[: self.targets] if self.labels else t

    def log_slope(self, t: Tensor) -> Tensor:
        r"""Returns :math:`\log |\det \partial t / \partial y|` up to a constant.

        Subtracted from the log-density of y, or from an atom's log-probability, it gives that of t.
        """

        total = torch.zeros_like(t[0])

        if self.warped is not None:
            total -= F.logsigmoid(t[self.warped]).sum(dim=0)
        if self.scored is not None:
            piece = self._piece_of(z := t[self.scored].contiguous())
            slope, mass = (table.gather(1, piece) for table in (self.slopes, self.below.diff()))
            density = (-z.square() / 2).exp() / sqrt(2 * pi)
            total -= slope.where(slope > 0, density / mass).log().sum(dim=0)

        return total

    def _piece_of(self, z: Tensor) -> Tensor:
        if self.scores.shape[1] > FEW_PIECES:
            return torch.searchsorted(self.scores, z)

        return (z[:, None] > self.scores[:, :-1, None]).sum(dim=1, dtype=torch.uint8).long()
