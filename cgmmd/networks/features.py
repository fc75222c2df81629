r"""What a network is shown of a vector condition."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cgmmd.networks.layers import ClosedForm, LeastSquares, asinh
from cgmmd.randomness import permutation

__all__ = ["MOST_PRODUCTS", "Features", "depends", "fit_warps", "interacts"]

START_VALUES, LEAST_START_ROWS = 2**22, 4096  # further rows would only cost time and memory
WARP_ROWS, WARP_WIDTHS = 2048, (10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
MOST_WARPED = 256  # more columns than this are pixels or the like, which share one scale
SPREADS, PROJECTIONS = 16, 4
WAVES, FALSE_ALARMS, MOST_PRODUCTS = 4, 0.2, 2**18
FULL_COLUMNS = 8  # beyond this many relevant columns, each starts with a smaller gate


class Features(ClosedForm):
    r"""Maps conditions :math:`(B, d)` to features, and to a least-squares guess of the targets.

    The features are:

    - each column, and a copy :math:`\mathrm{asinh}((x_j - c_j) / s_j)` that is nearly normal,
      times gates that are learned, and start small where the targets show no dependence on it;
    - the guess, which gathers what many columns say linearly;
    - the logarithms of a few learned quadratic forms, which is how a spread shows in a sample.

    Attributes:
        size: The number of features.
        start: The least-squares fit.
    """

    warps: Tensor
    gates: Tensor
    guess_scale: Tensor

    def __init__(self, x_features: int, y_features: int) -> None:
        super().__init__()

        d, self.is_warped = x_features, x_features <= MOST_WARPED
        columns = d * (1 + self.is_warped)
        self.size = columns + y_features + SPREADS

        self.start = LeastSquares(columns, y_features)
        self.log_gates = nn.Parameter(torch.zeros(columns))
        self.projections = nn.Linear(d, PROJECTIONS * SPREADS, bias=False)

        self.register_buffer("warps", torch.ones(4, d))  # the slope and offset inside, then outside
        self.register_buffer("gates", torch.ones(columns))
        self.register_buffer("guess_scale", torch.ones(y_features))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        columns = self.columns(x)
        guess, gated = self.start(columns), columns * (self.gates * self.log_gates.exp())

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

        if min(x.shape[1], y.shape[1]) <= MOST_WARPED:
            self._screen(columns, y)

        self.guess_scale.copy_(1 / self.start(columns).std(dim=0, correction=0).clamp(min=0.1))
        self.gates.mul_(
            (FULL_COLUMNS * (1 + self.is_warped) / (self.gates == 1).sum()).clamp(max=1)
        )

    def _screen(self, columns: Tensor, y: Tensor) -> None:
        r"""Narrows the gates of idle columns, and drops them from the guess if that improves it."""

        x, residuals = columns[:, : self.warps.shape[1]], y - self.start(columns)
        relevant = depends(x, torch.cat((y, residuals), dim=1))

        if not relevant.all() and x.shape[1] ** 2 * y.shape[1] <= MOST_PRODUCTS:
            relevant |= interacts(x, residuals)

        if relevant.all() or not relevant.any():
            return

        # Among many columns, a weak one stands out only once the strong ones are accounted for.
        relevant |= depends(x, y - self._fit_to(relevant, columns, y)(columns))
        fewer, idle_gate = self._fit_to(relevant, columns, y), (0.5 / (~relevant).sum()).sqrt()
        self.gates.copy_(
            torch.where(relevant, 1, idle_gate.clamp(max=0.3)).repeat(1 + self.is_warped)
        )

        if fewer.scale.log().sum() <= self.start.scale.log().sum():
            self.start.load_state_dict(fewer.state_dict())

    def _fit_to(self, relevant: Tensor, columns: Tensor, y: Tensor) -> LeastSquares:
        used, fit = relevant.repeat(1 + self.is_warped), LeastSquares(*self.start.weight.shape)
        fit.to(y.device).start_from(columns * used, y)
        fit.weight.mul_(used[:, None])

        return fit

    def columns(self, x: Tensor) -> Tensor:
        if not self.is_warped:
            return x

        slope, offset, outer_slope, outer_offset = self.warps
        warped = asinh(torch.addcmul(offset, x, slope))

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
            fit = normal @ _unit(asinh((some - c) / w))
            kept = fit <= best + 1e-3  # a milder warp wins a near tie
            best, center, width = best.where(kept, fit), center.where(kept, c), width.where(kept, w)

    deviation, mean = torch.std_mean(asinh((x - center) / width), dim=0, correction=0)
    outer_slope = deviation.reciprocal().where(deviation > 1e-6, 0)

    return torch.stack((1 / width, -center / width, outer_slope, -mean * outer_slope))


def depends(x: Tensor, y: Tensor) -> Tensor:
    r"""Marks the columns of :math:`(N, d)` on which some column of :math:`(N, p)` depends.

    It correlates the first cosines of their ranks. Under independence, :math:`N r^2` is a
    chi-square, and the threshold is a union bound over all the correlations.
    """

    squares = len(x) * (_waves(x, WAVES).T @ _waves(y, WAVES)).square()

    return _stands_out(squares.view(x.shape[1], -1))


def interacts(x: Tensor, y: Tensor) -> Tensor:
    r"""Does the same for the products of two columns of x, and marks both."""

    waves = _waves(x, 1)
    powers = waves.square()

    def squares(target: Tensor) -> Tensor:
        sums, variances = (waves.T * target) @ waves, (powers.T * target.square()) @ powers
        return (sums.square() / (variances + 1e-30)).fill_diagonal_(0)

    return _stands_out(torch.cat([squares(target) for target in _waves(y, 2).T], dim=1))


def _stands_out(squares: Tensor) -> Tensor:
    return squares.amax(dim=1) > 2 * math.log(squares.numel() / FALSE_ALARMS)


def _waves(columns: Tensor, count: int) -> Tensor:
    r"""Returns the first cosines of the ranks of each column, centred and of unit length."""

    ordered, order = columns.T.contiguous().sort(dim=1)
    ranks = sum(torch.searchsorted(ordered, ordered, right=side) for side in (False, True))
    ranks = torch.empty_like(order).scatter_(1, order, ranks)
    frequencies = torch.arange(1, count + 1).to(columns) * (math.pi / 2 / len(columns))

    return _unit((ranks[:, None] * frequencies[:, None]).cos().flatten(0, 1).T)


def _unit(columns: Tensor) -> Tensor:
    return F.normalize(columns - columns.mean(dim=0), dim=0, eps=1e-3)
