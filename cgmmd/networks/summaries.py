r"""Networks that map a series or a set to a few numbers, on which a sampler is then conditioned."""

import copy
import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cgmmd.data.images import Shape
from cgmmd.data.scaling import Scaler
from cgmmd.data.sequences import Sequences
from cgmmd.networks.features import fit_warps
from cgmmd.networks.layers import ResidualMLP, asinh
from cgmmd.notices import notify
from cgmmd.options import Absent
from cgmmd.randomness import integers

__all__ = ["SeriesSummary", "SetSummary", "Summary", "make_summary"]

CHUNK_VALUES, PROBED_STEPS = 2**16, 100_000
FILTERS, UNITS, WIDTH = 8, 32, 48
LEAST_POWER = 1e-4
REGRESSORS, RIDGE = 4, 1e-3
PEAK_VALUES = 4


class Summary(nn.Module):
    r"""Maps padded rows :math:`(B, L, C)` in standard units, and their lengths, to :math:`(B, k)`.

    Arguments:
        step: The shape of one step or trial.
        lengths: The least and the largest length in training.
        features: The number :math:`k`.
    """

    scaling: Tensor
    warps: Tensor

    def __init__(self, step: Shape, lengths: tuple[int, int], features: int) -> None:
        super().__init__()

        self.step, self.lengths, self.features = tuple(step), tuple(lengths), features
        self.channels = math.prod(step)

        self.register_buffer("scaling", torch.zeros(3, self.channels, dtype=torch.float64))
        self.register_buffer("warps", torch.ones(4, self.channels))

    @property
    def sizes(self) -> dict[str, Any]:
        r"""The arguments of :func:`make_summary` that come from the data."""

        return {"step": self.step, "lengths": self.lengths, "features": self.features}

    def start_from(self, x: Sequences) -> None:
        r"""Learns each channel's units. Steps with several axes share one."""

        scaler = Scaler.fit(x.values if len(self.step) < 2 else x.values.view(-1, 1))
        self.scaling.copy_(torch.stack((scaler.center, scaler.scale, scaler.reach)))

        some = x.values[integers(len(x.values), PROBED_STEPS, device=x.values.device)]
        self.warps.copy_(fit_warps(Scaler(*self.scaling).encode(some)))

    def encoded(self, x: Sequences) -> Sequences:
        parts = map(Scaler(*self.scaling).encode, x.values.split(CHUNK_VALUES))

        return replace(x, values=torch.cat(list(parts)).clamp_(-1e4, 1e4))

    def of(self, x: Sequences, rows_at_once: float = math.inf) -> Tensor:
        r"""Returns the summaries :math:`(N, k)` of rows in standard units.

        Rows of like lengths go together, so that a long one does not pad all the others.
        """

        (lengths, order), parts, start = x.lengths.sort(descending=True, stable=True), [], 0

        while start < len(x):
            count = int(min(1 + CHUNK_VALUES // int(lengths[start] * self.channels), rows_at_once))
            parts.append(self(*x.padded(order[start : (start := start + count)])))

        return torch.cat(parts)[order.argsort()]

    @torch.no_grad()
    def of_query(self, x: Any, rows_at_once: float = math.inf) -> Tensor:
        r"""Does the same for what a user passes."""

        rows, (least, most) = Sequences.of(x, self.scaling.device, self.step), self.lengths

        if outside := int((rows.lengths.clamp(least, most) != rows.lengths).sum()):
            notify(
                f"{outside:,} of {len(rows):,} rows have a length outside the training range of "
                f"{least:,} to {most:,}. Draws there are guesses."
            )

        return self.of(self.encoded(rows), rows_at_once)

    def _with_warped(self, x: Tensor) -> Tensor:
        r"""Adds a nearly normal copy of each channel, as :class:`Features` does."""

        slope, offset, outer_slope, outer_offset = self.warps
        warped = asinh(torch.addcmul(offset, x, slope))

        return torch.cat((x, torch.addcmul(outer_offset, warped, outer_slope)), dim=-1)

    def _log_length(self, lengths: Tensor) -> Tensor:
        return (lengths[:, None] / math.sqrt(math.prod(self.lengths))).log()


class SetSummary(Summary):
    r""":math:`\rho(\mathrm{mean}_i \, \phi(x_i), \log L)`, which the order of the trials cannot
    change. :math:`\rho` also sees the mean, the log-variance and the extremes of each channel,
    and a regression among learnt features of the trials.

    References:
        | Deep Sets (Zaheer et al., 2017)
        | https://arxiv.org/abs/1703.06114
    """

    def __init__(self, step: Shape, lengths: tuple[int, int], features: int) -> None:
        super().__init__(step, lengths, features)

        self.first = nn.Linear(2 * self.channels, 2 * UNITS)
        self.second = nn.Linear(UNITS, UNITS)
        self.regressed = nn.Linear(UNITS + 2 * self.channels, REGRESSORS + 1, bias=False)

        pooled = 2 * UNITS + 6 * self.channels + 2 * REGRESSORS + 4
        self.head = ResidualMLP(pooled, features, WIDTH, 2, gated=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        is_trial = (torch.arange(x.shape[1], device=x.device) < lengths[:, None])[..., None]
        x, shares = self._with_warped(x), (is_trial / lengths[:, None, None]).mT

        def mean(h: Tensor) -> Tensor:  # in float64, the order of the terms is lost in rounding
            return shares @ h if self.training else (shares.double() @ h.double()).float()

        gate, value = self.first(x).chunk(2, dim=-1)
        h, center = F.silu(gate) * value, mean(x)

        spread = 0.5 * (mean((x - center).square()) + LEAST_POWER).log()
        warped = x[..., self.channels :]
        extremes = warped.where(is_trial, warped[:, :1]).aminmax(dim=1, keepdim=True)
        pooled = torch.cat((mean(h), mean(F.silu(self.second(h))), center, spread, *extremes), 2)

        fits = _regression(self.regressed(torch.cat((h, x), dim=2)), shares)

        return self.head(torch.cat((asinh(pooled[:, 0]), fits, self._log_length(lengths)), dim=1))


class SeriesSummary(Summary):
    r"""Gated convolutions that each halve the length, so that all take time in proportion to it.

    Each level gives the mean of its outputs and the log-power of its filters. A perceptron combines
    these with the log-length, the highest peak of each channel's periodogram, and a regression
    among learnt filters of five steps. The first channel's peak is also passed on as it is, since
    a frequency can be known more finely than a perceptron keeps it.
    """

    def __init__(self, step: Shape, lengths: tuple[int, int], features: int) -> None:
        super().__init__(step, lengths, features)

        levels = max(math.ceil(math.log2(lengths[1])) - 1, 1)
        widths = [2 * self.channels + 1, *(min(FILTERS * (2 + i), UNITS) for i in range(levels))]

        self.levels = nn.ModuleList(
            nn.Linear(4 * inputs, 2 * outputs) for inputs, outputs in pairwise(widths)
        )
        self.regressed = nn.Linear((REGRESSORS + 1) * 2 * self.channels, REGRESSORS + 1, bias=False)
        self.frequencies = 2 ** (levels + 3)

        pooled = 2 * sum(widths[1:]) + 8 * self.channels + 2 * REGRESSORS + 4
        self.head = ResidualMLP(pooled, features - PEAK_VALUES, WIDTH, 2, gated=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        places = torch.arange(x.shape[1], device=x.device)[:, None]
        is_step, x = places < lengths[:, None, None], self._with_warped(x)

        center, spread = _moments(x, is_step)
        peak = self._peak(((x - center[:, None]) * is_step)[..., self.channels :], lengths)
        lags = F.pad(x, (0, 0, REGRESSORS, 0)).unfold(1, REGRESSORS + 1, 1).flatten(2)
        fit = _regression(self.regressed(lags), (is_step / lengths[:, None, None]).mT)
        pooled = [center, spread, peak, fit, self._log_length(lengths)]

        times = (2 * places / self.lengths[1] - 1).expand(len(x), -1, -1)
        h = torch.cat((x, times), dim=2) * is_step

        for level in self.levels:
            pairs = F.pad(h, (0, 0, 1, 1 + h.shape[1] % 2)).unflatten(1, (-1, 2)).flatten(2)
            gate, value = level(torch.cat((pairs[:, :-1], pairs[:, 1:]), dim=2)).chunk(2, dim=2)

            is_step = is_step[:, ::2]
            shares = (is_step / is_step.sum(dim=1, keepdim=True)).mT
            h = F.silu(gate) * F.hardtanh(value, -10, 10) * is_step

            power = 0.5 * (shares @ value.square() + LEAST_POWER).log()
            pooled += [asinh(shares @ h)[:, 0], power[:, 0]]

        return torch.cat((self.head(torch.cat(pooled, dim=1)), peak[:, :PEAK_VALUES]), dim=1)

    def _peak(self, x: Tensor, lengths: Tensor) -> Tensor:
        r"""Returns the frequency, the log-amplitude and the phase of each channel's peak."""

        # Folding keeps the frequencies the same for every length.
        n = self.frequencies
        folded = F.pad(x.mT, (0, -x.shape[1] % n)).unflatten(2, (-1, n)).sum(dim=2)
        spectrum = torch.view_as_real(torch.fft.rfft(folded)) / lengths[:, None, None, None]
        power = (spectrum[..., 0].square() + spectrum[..., 1].square() + 1e-12).log()

        # A parabola through the highest three values finds the top between them.
        top = power[..., 1:-1].argmax(dim=2, keepdim=True) + 1
        left, middle, right = (power.gather(2, top + shift) for shift in (-1, 0, 1))
        offset = 0.5 * (right - left) / (2 * middle - left - right).clamp(min=1e-3)
        frequency = (top + offset.clamp(-0.5, 0.5)) * (2 / n)

        angles = math.pi * frequency * torch.arange(x.shape[1], device=x.device)
        wave = (torch.stack((angles.cos(), angles.sin()), dim=2) * x.mT[:, :, None]).sum(dim=3)
        parts = 4 * frequency - 1, 0.5 * middle + 2, F.normalize(wave, dim=2)

        return torch.cat(parts, dim=2).flatten(1)


class OwnSummary(Summary):
    r"""A copy of the user's module. It sees no padding: rows go through it length by length."""

    def __init__(
        self, module: nn.Module, step: Shape, lengths: tuple[int, int], features: int
    ) -> None:
        super().__init__(step, lengths, features)

        self.module = copy.deepcopy(module).float()

    def start_from(self, x: Sequences) -> None:
        super().start_from(x)

        with torch.no_grad():
            self.features = self.eval().of(self.encoded(x).subset(x.lengths.argsort()[:2])).shape[1]

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        distinct, groups = lengths.unique(return_inverse=True)
        parts = []

        for group, length in enumerate(distinct.tolist()):
            rows = x[groups == group, :length].view(-1, length, *self.step)
            self.module.train(self.training and len(rows) > 1)  # one row has no batch statistics

            if not isinstance(part := self.module(rows), Tensor) or part.shape[:-1] != (len(rows),):
                found = tuple(part.shape) if isinstance(part, Tensor) else type(part).__name__
                raise ValueError(
                    f"The summary must map {tuple(rows.shape)} to a tensor of the shape "
                    f"({len(rows)}, features), but returned {found}."
                )

            parts.append(part.float())

        return torch.cat(parts)[groups.argsort(stable=True).argsort()]


def make_summary(choice: str | nn.Module | Absent, **sizes: Any) -> Summary:
    r"""Returns an untrained network for the option `summary`."""

    if isinstance(choice, Absent):
        choice()
    if isinstance(choice, nn.Module):
        return OwnSummary(choice, **sizes)

    return {"series": SeriesSummary, "set": SetSummary}[choice](**sizes)


def _moments(x: Tensor, is_step: Tensor) -> tuple[Tensor, Tensor]:
    shares = (is_step / is_step.sum(dim=1, keepdim=True)).mT
    center = shares @ x

    return center[:, 0], 0.5 * (shares @ (x - center).square() + LEAST_POWER).log()[:, 0]


def _regression(z: Tensor, shares: Tensor) -> Tensor:
    r"""Within each row, regresses the last of the features :math:`(B, L, m + 1)` on the others.

    Returns the coefficients, the log-deviation of each feature given the earlier ones, and the last
    one's mean: :math:`2 m + 3` values. From means alone, a head would have to invert a matrix.
    """

    z = F.pad(z, (1, 0), value=1.0)
    gram = ((z.mT * shares).double() @ z.double()) + RIDGE * torch.eye(z.shape[2], device=z.device)
    factor = torch.linalg.cholesky_ex(gram).L
    slopes = torch.linalg.solve_triangular(
        factor[:, :-1, :-1].mT, factor[:, -1, :-1, None], upper=True
    )
    parts = asinh(slopes[..., 0]), factor.diagonal(0, 1, 2)[:, 1:].log(), asinh(factor[:, -1, :1])

    return torch.cat(parts, dim=1).float()
