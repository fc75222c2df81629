r"""What a network is shown of a vector condition."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cgmmd.networks.committee import StackedLinear
from cgmmd.networks.layers import ClosedForm, LeastSquares
from cgmmd.randomness import permutation

__all__ = ["Features", "depends", "fit_warps"]

START_VALUES, LEAST_START_ROWS = 2**22, 4096  # further rows would only cost time and memory
WARP_ROWS, WARP_WIDTHS = 2048, (10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
MOST_WARPED = 256  # more columns than this are pixels or the like, which share one scale
SPREADS, PROJECTIONS = 16, 4
WAVES, FALSE_ALARMS = 4, 0.2
FULL_COLUMNS = 8  # beyond this many relevant columns, each starts with a smaller gate


class Features(ClosedForm):
    r"""Maps conditions :math:`(B, d)` to features, and to a least-squares guess of the targets.

    The features are:

    - each column, and a copy :math:`\mathrm{asinh}((x_j - c_j) / s_j)` that is nearly normal,
      times gates that are learned, and start small where the targets show no dependence on it;
    - the guess, which gathers what many columns say linearly;
    - the logarithms of a few learned quadratic forms, which is how a spread shows in a sample.

    In a committee, each of the `members` has its own gates, forms and guess, through which it
    would otherwise see the rows that it holds out.

    Attributes:
        size: The number of features.
        start: The least-squares fit.
    """

    warps: Tensor
    gates: Tensor
    guess_scale: Tensor

    def __init__(self, x_features: int, y_features: int, members: int = 1) -> None:
        super().__init__()

        d, self.is_warped = x_features, x_features <= MOST_WARPED
        columns = d * (1 + self.is_warped)
        self.size = columns + y_features + SPREADS

        self.start = LeastSquares(columns, y_features)
        self.log_gates = nn.Parameter(torch.zeros(members * columns))
        self.members, outputs = members, PROJECTIONS * SPREADS

        if members == 1:
            self.projections: nn.Module = nn.Linear(d, outputs, bias=False)
        else:
            self.projections = StackedLinear(d, outputs, members, bias=False)
            self.guesses = StackedLinear(columns, y_features, members).requires_grad_(False)

        self.register_buffer("warps", torch.ones(4, d))  # the slope and offset inside, then outside
        self.register_buffer("gates", torch.ones(columns))
        self.register_buffer("guess_scale", torch.ones(y_features))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        columns = self.columns(x)

        if self.members == 1:
            guess, gated = self.start(columns), columns * (self.gates * self.log_gates.exp())
        else:
            gates = self.gates * self.log_gates.view(self.members, 1, -1).exp()
            guess = self.guesses(columns)
            gated = (columns.unflatten(0, (self.members, -1)) * gates).flatten(0, 1)

        squares = self.projections(gated[:, : x.shape[1]]).square().view(-1, PROJECTIONS, SPREADS)
        spreads = 0.5 * (2 * squares.sum(dim=1) + 1e-3).log()

        return torch.cat((gated, guess * self.guess_scale, spreads), dim=1), guess

    def start_from(self, x: Tensor, y: Tensor) -> None:
        rows = max(LEAST_START_ROWS, START_VALUES // (WAVES * (x.shape[1] + 2 * y.shape[1])))
        chosen = permutation(len(x), x.device)[:rows]
        x, y = x[chosen], y[chosen]

        if self.is_warped:
            self.warps.copy_(fit_warps(x))

        columns = self.columns(x)
        self.start.start_from(columns, y)

        if self.is_warped:
            self._screen(columns, y)

        self.guess_scale.copy_(1 / self.start(columns).std(dim=0, correction=0).clamp(min=0.1))
        self.gates.mul_(
            (FULL_COLUMNS * (1 + self.is_warped) / (self.gates == 1).sum()).clamp(max=1)
        )

    def start_members(self, x: Tensor, y: Tensor, rows: Tensor) -> None:
        r"""Fits each member's guess to its own rows :math:`(E, M)`, after :meth:`start_from`."""

        columns, used = self.columns(x), self.start.weight.any(dim=1)
        fit = LeastSquares(*self.start.weight.shape).to(x.device)

        for member, own in enumerate(rows):
            fit.start_from(columns[own] * used, y[own])
            self.guesses.weight[member] = fit.weight.T * used
            self.guesses.bias.view(self.members, -1)[member] = fit.bias

    def _screen(self, columns: Tensor, y: Tensor) -> None:
        r"""Narrows the gates of idle columns, and drops them from the guess if that improves it."""

        x, residuals = columns.chunk(2, dim=1)[0], y - self.start(columns)
        relevant = depends(x, torch.cat((y, residuals), dim=1)).repeat(2)

        if relevant.all() or not relevant.any():
            return

        idle_gate = (0.5 / (~relevant).sum()).sqrt().clamp(max=0.3)
        self.gates.copy_(torch.where(relevant, 1, idle_gate))

        fewer = LeastSquares(*self.start.weight.shape).to(y.device)
        fewer.start_from(columns * relevant, y)
        fewer.weight.mul_(relevant[:, None])

        if fewer.scale.log().sum() <= self.start.scale.log().sum():
            self.start.load_state_dict(fewer.state_dict())

    def columns(self, x: Tensor) -> Tensor:
        if not self.is_warped:
            return x

        slope, offset, outer_slope, outer_offset = self.warps
        warped = _asinh(torch.addcmul(offset, x, slope))

        return torch.cat((x, torch.addcmul(outer_offset, warped, outer_slope)), dim=1)


def fit_warps(x: Tensor) -> Tensor:
    r"""Returns :math:`(a, b, c, e)` for each column of :math:`(N, d)`, such that
    :math:`c \, \mathrm{asinh}(a x + b) + e` is standardised, and is nearest to normal quantiles.

    Centred on the median, this pulls in both tails. Centred on an extreme, it is a logarithm.
    """

    some = x[:WARP_ROWS].sort(dim=0).values
    normal = _unit(torch.special.ndtri((torch.arange(len(some)).to(x) + 0.5) / len(some)))
    best = torch.full_like(x[0], -2)
    center, width = torch.zeros_like(best), torch.ones_like(best)

    for c in (some[len(some) // 2], *x.aminmax(dim=0)):
        for w in WARP_WIDTHS:
            fit = normal @ _unit(_asinh((some - c) / w))
            kept = fit <= best + 1e-3  # a milder warp wins a near tie
            best, center, width = best.where(kept, fit), center.where(kept, c), width.where(kept, w)

    deviation, mean = torch.std_mean(_asinh((x - center) / width), dim=0, correction=0)
    outer_slope = deviation.reciprocal().where(deviation > 1e-6, 0)

    return torch.stack((1 / width, -center / width, outer_slope, -mean * outer_slope))


def depends(x: Tensor, y: Tensor) -> Tensor:
    r"""Marks the columns of :math:`(N, d)` on which some column of :math:`(N, p)` depends.

    It correlates the first cosines of their ranks. Under independence, :math:`N r^2` is a
    chi-square, and the threshold is a union bound over all the correlations.
    """

    def waves(columns: Tensor) -> Tensor:
        values = columns.T.contiguous()
        ordered, order = values.sort(dim=1)
        ranks = sum(torch.searchsorted(ordered, ordered, right=side) for side in (False, True))
        ranks = torch.empty_like(order).scatter_(1, order, ranks)
        frequencies = torch.arange(1, WAVES + 1).to(values) * (math.pi / 2 / len(columns))

        return _unit((ranks[:, None] * frequencies[:, None]).cos().flatten(0, 1).T)

    squares = len(x) * (waves(x).T @ waves(y)).square()

    return squares.view(x.shape[1], -1).amax(dim=1) > 2 * math.log(squares.numel() / FALSE_ALARMS)


def _unit(columns: Tensor) -> Tensor:
    return F.normalize(columns - columns.mean(dim=0), dim=0, eps=1e-3)


def _asinh(x: Tensor) -> Tensor:
    r"""Several times faster on a CPU than `torch.asinh`, which is not vectorised there."""

    return (x.abs() + (x.square() + 1).sqrt()).log().copysign(x)
