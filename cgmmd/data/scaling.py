r"""The map between a user's units and the standard units that methods work in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

__all__ = ["Scaler"]

FENCE = 30.0  # in interdecile ranges from the median: rows beyond it do not set the scale
TAIL = 8.0  # in standard units: values beyond it are compressed
SCALE_ROWS, SCALE_VALUES = 100_000, 2**21


@dataclass(frozen=True)
class Scaler:
    r"""Maps each column by :math:`u = (v - \mu) / \sigma`, and compresses its far tails.

    The mean and the deviation leave out gross outliers, which would flatten the other rows.
    Beyond :math:`|u| = 8`, an excess :math:`e` becomes :math:`\log(1 + e)` as far as the data
    reach, and continues linearly from there. The map is invertible, and is affine for a column
    without such tails. It works in float64, so that a large offset costs no precision.

    Arguments:
        center: The means, with shape :math:`(D,)`.
        scale: The deviations, zero for constant columns, with shape :math:`(D,)`.
        reach: The largest excesses in the data, with shape :math:`(D,)`.
    """

    center: Tensor
    scale: Tensor
    reach: Tensor

    @classmethod
    def fit(cls, rows: Tensor) -> Self:
        r"""Learns the map from rows with shape :math:`(N, D)`."""

        least, most = (extreme.double() for extreme in rows.aminmax(dim=0))

        # The extremes stay in a subsample, so that a rare value keeps its column from being flat.
        if len(rows) > SCALE_ROWS:
            order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
            rows = torch.cat((rows[order[:SCALE_ROWS]], least[None], most[None]))

        rows = rows.double().sort(dim=0).values
        tenth = len(rows) // 10
        median, spread = rows[len(rows) // 2], rows[-1 - tenth] - rows[tenth]

        offsets = rows - median
        offsets = offsets.where((offsets.abs() <= FENCE * spread) | (spread == 0), torch.nan)
        mean = offsets.nanmean(dim=0)
        center, scale = median + mean, (offsets - mean).square().nanmean(dim=0).sqrt()

        furthest = torch.maximum(most - center, center - least) / scale

        return cls(center, scale, (furthest - TAIL).where(scale > 0, 0).clamp(min=0))

    @classmethod
    def fit_channels(cls, images: Tensor) -> Self:
        r"""Learns one map for each channel of :math:`(N, C, H, W)`, to apply to flat images.

        The map is affine. Maps of single pixels would blow up those that are nearly always
        background, and leaving out outliers would leave out the ink on a page.
        """

        extremes = torch.stack((images.amin(dim=(0, 2, 3)), images.amax(dim=(0, 2, 3))))
        some = images[:: 1 + images.numel() // SCALE_VALUES].movedim(1, -1).flatten(0, 2)
        scale, center = torch.std_mean(torch.cat((some, extremes)).double(), dim=0)
        channels = center, scale.where(extremes[0] < extremes[1], 0), torch.zeros_like(scale)

        return cls(*(values.repeat_interleave(images[0, 0].numel()) for values in channels))

    @classmethod
    def affine(cls, center: Tensor, scale: Tensor) -> Self:
        return cls(center, scale, torch.zeros_like(scale))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.center.to(device), self.scale.to(device), self.reach.to(device))

    @cached_property
    def constant(self) -> Tensor:
        return self.scale == 0

    @cached_property
    def has_tails(self) -> bool:
        return bool(self.reach.any())

    @cached_property
    def _inverse_scale(self) -> Tensor:
        return self.scale.reciprocal().masked_fill(self.constant, 0)

    def encode(self, values: Tensor) -> Tensor:
        r"""Returns standard units in float32, with shape :math:`(*, D)`."""

        u = (values - self.center) * self._inverse_scale

        if self.has_tails:
            excess = (u.abs() - TAIL).clamp(min=0)
            seen = excess.minimum(self.reach)
            tail = seen.log1p() + (excess - seen) / (1 + self.reach)
            u = u.clamp(-TAIL, TAIL) + u.sign() * tail

        return u.float()

    def decode(self, u: Tensor) -> Tensor:
        r"""Returns the user's units in float64, with shape :math:`(*, D)`."""

        u = u.double()

        if self.has_tails:
            tail = (u.abs() - TAIL).clamp(min=0)
            seen = tail.minimum(self.reach.log1p())
            excess = seen.expm1() + (tail - seen) * (1 + self.reach)
            u = u.clamp(-TAIL, TAIL) + u.sign() * excess

        return torch.addcmul(self.center, u, self.scale)

    def decode_(self, u: Tensor) -> Tensor:
        r"""Does the same for float64 values, which it may overwrite."""

        return self.decode(u) if self.has_tails else u.mul_(self.scale).add_(self.center)

    def log_slope(self, values: Tensor) -> Tensor:
        r"""Returns :math:`\log |\det \partial u / \partial v|`, up to a constant."""

        excess = ((values - self.center).abs() * self._inverse_scale - TAIL).clamp(min=0)

        return -excess.minimum(self.reach).log1p().sum(dim=-1)
