r"""A generator that draws the targets in turn, each from a small head on a shared trunk."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cgmmd.data.truncation import TruncatedNormal
from cgmmd.networks.conditionals import Conditionals
from cgmmd.networks.generators import soft_exp
from cgmmd.networks.layers import asinh, zeroed
from cgmmd.networks.trunk import TrunkGenerator, picked

__all__ = ["ChainGenerator"]

SPREAD = 0.8  # of the first centres, in deviations of the residuals
SLOPE_PACE, SCALE_RANGE, FARTHEST = 0.5, 5.0, 100.0

# The conditions and the draws of a chunk. Strides of a power of two would share lines of the cache.
CHUNKS = {"cpu": (3000, 10_400), "cuda": (60_000, 300_000)}


class ChainGenerator(TrunkGenerator):
    r"""Draws :math:`y_j = \mu_j + \sum_{i < j} a_{ji} (y_i - \mu_i) + \sigma_j u_j` for each
    :math:`j` in turn, where :math:`u_j` comes from a mixture of :math:`K` Gaussians.

    The trunk gives :math:`\mu`, :math:`a`, :math:`\sigma` and a context for each head. A head has
    two SwiGLU layers, and maps its context and the earlier :math:`y_i` and :math:`u_i` to that
    mixture. So the joint distribution can have :math:`K^p` modes, and bend. Walls truncate each
    component. A draw is a fixed function of x and of two noise values for each target.

    References:
        | RNADE: The real-valued neural autoregressive density-estimator (Uria et al., 2013)
        | https://arxiv.org/abs/1306.0186

    Arguments:
        components: The number :math:`K`. The others are those of :class:`TrunkGenerator`.
    """

    earlier: Tensor
    start_slopes: Tensor

    def __init__(
        self,
        x_features: int,
        y_features: int,
        width: int,
        depth: int,
        components: int,
        walls: Tensor | None = None,
    ) -> None:
        p, units = y_features, max(width // 2, 1)  # in each layer of a head
        super().__init__(x_features, p, (p, p, p * p, 2 * units * p), width, depth, walls)
        zeroed(self.encoder, sum(self.sizes[:3]))

        self.noise_features, self.components = 2 * p, components
        self.has_walls = [] if walls is None else walls.isfinite().any(dim=0).tolist()

        inputs = 2 * torch.arange(p).clamp(min=1)[:, None, None]
        self.first = nn.Parameter(
            torch.empty(p, 2 * units, 2 * p).uniform_(-1, 1) * (3 / inputs).sqrt()
        )
        self.second = nn.Parameter(torch.empty(p, 2 * units, units).uniform_(-1, 1) / units**0.5)
        self.last = nn.Parameter(torch.zeros(p, 3 * components, units))

        places = SPREAD * torch.special.ndtri((torch.arange(components) + 0.5) / components)
        log_width = (1 - places.square().mean()).log().expand(components) / 2

        # Flat, so that the optimiser neither rotates nor decays them.
        self.second_bias = nn.Parameter(torch.zeros(p * 2 * units))
        self.last_bias = nn.Parameter(torch.cat((0 * places, places, log_width)).repeat(p))

        self.register_buffer("earlier", torch.ones(p, p).tril(-1)[..., None], persistent=False)
        self.register_buffer("start_slopes", torch.zeros(p, p, 1))

    def start_from(self, x: Tensor, y: Tensor) -> None:
        super().start_from(x, y)

        unit_triangle = self.start_factor / self.start_factor.diagonal()
        self.start_slopes.copy_(-torch.linalg.inv(unit_triangle).tril(-1)[..., None])

    def conditionals(self, x: Tensor, y: Tensor) -> Conditionals:
        (center, scale, slopes, context), y = self._trunk(x), y.T.contiguous()
        center = center + (slopes * (y - center)).sum(dim=1)

        seen = asinh(torch.stack((y, (y - center) / scale), dim=1).flatten(0, 1))
        first = self.first * self.earlier.repeat_interleave(2, dim=1).mT
        h = torch.addmm(context.flatten(0, 1), first.flatten(0, 1), seen).view(context.shape)

        logits, own = self._head(h, *self._layers())
        mean, scale = self._component(center[:, None], scale[:, None], *own.chunk(2, dim=1))

        if self.walls is None:
            return Conditionals(logits.log_softmax(dim=1), mean, scale)

        cut = TruncatedNormal.between(mean, scale, self.walls[..., None, None])

        return Conditionals(logits.log_softmax(dim=1), mean.new_zeros(()), mean.new_ones(()), cut)

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        return self.conditionals(x, y).log_prob(y).sum(dim=0)

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        center, scale, slopes, context = self._trunk(x)
        noise, levels = noise.permute(2, 1, 0).chunk(2)
        (_, n, rows), levels = noise.shape, torch.special.ndtr(levels)

        centers, draws, seen = center[:, None], list[Tensor](), list[Tensor]()
        heads = zip(context[:, :, None], scale, noise, levels, *self._layers(), strict=True)

        for j, (h, unit, eta, level, *layers) in enumerate(heads):
            if j:  # the first head sees only x, and so runs once for each condition
                h = torch.mm(self.first[j, :, : 2 * j], torch.cat(seen)).view(-1, n, rows).add_(h)

            logits, own = self._head(h.flatten(1), *layers)
            chosen = picked(logits.view(self.components, -1, rows), level).expand(2, 1, n, rows)
            own = own.view(2, self.components, -1, rows).expand(-1, -1, n, -1).gather(1, chosen)
            mean, deviation = self._component(middle := centers[0], unit, *own.view(2, n, rows))

            if self.walls is None or not self.has_walls[j]:
                y = torch.addcmul(mean, deviation, eta)
            else:
                y = TruncatedNormal.between(mean, deviation, self.walls[:, j]).transport(eta)

            draws.append(y)

            if len(centers) > 1:
                seen.append(asinh(torch.stack((y, (y - middle) / unit)).view(2, -1)))
                centers = torch.addcmul(centers[1:], slopes[j + 1 :, j, None], y - center[j])

        return torch.stack(draws).permute(2, 1, 0)

    def chunk(self, n: int, rows: int) -> int:
        most_rows, most_draws = CHUNKS[self.gain.device.type]

        return min(n * min(rows, most_rows), most_draws)

    def _trunk(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        r"""Returns :math:`\mu`, :math:`\sigma`, :math:`a` and the contexts, with rows last."""

        guess, shift, log_scale, slopes, context = self._outputs(x)
        p, unit = len(guess), self.start_factor.diagonal()[:, None]

        pace = self.earlier * (unit / self.features.start.scale)[..., None]
        slopes = torch.addcmul(self.start_slopes, slopes.view(p, p, -1), pace, value=SLOPE_PACE)
        scale = unit * soft_exp(log_scale, SCALE_RANGE)

        return self._center(guess, shift), scale, slopes, context.view(p, -1, len(x))

    def _layers(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        p = len(self.first)

        return (
            self.second,
            self.second_bias.view(p, -1, 1),
            self.last,
            self.last_bias.view(p, -1, 1),
        )

    def _head(
        self, h: Tensor, second: Tensor, second_bias: Tensor, last: Tensor, last_bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        r"""Maps first layers :math:`(*, 2 U, N)` to logits, and to offsets above log-widths."""

        gate, value = h.chunk(2, dim=-2)
        h = F.silu(gate).mul_(value)
        gate, value = (second @ h).add_(second_bias).chunk(2, dim=-2)
        outputs = (last @ torch.addcmul(h, F.silu(gate), value)).add_(last_bias)
        logits, own = outputs.tensor_split([self.components], dim=-2)

        return self._pruned(logits), own

    def _component(
        self, center: Tensor, scale: Tensor, offset: Tensor, log_width: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean = torch.addcmul(center, scale, F.hardtanh(offset, -FARTHEST, FARTHEST))

        return mean, scale * (F.hardtanh(log_width, -7, 7) + self.log_widening).exp()
