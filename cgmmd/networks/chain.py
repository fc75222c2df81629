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

UNITS = 16  # in each layer of a head
SPREAD = 0.8  # of the first centres, in deviations of the residuals
SLOPE_PACE, SCALE_RANGE, FARTHEST = 0.5, 5.0, 100.0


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
        p = y_features
        super().__init__(x_features, p, (p, p, p * p, 2 * UNITS * p), width, depth, walls)
        zeroed(self.encoder, sum(self.sizes[:3]))

        self.noise_features, self.components = 2 * p, components

        inputs = 2 * torch.arange(p).clamp(min=1)[:, None, None]
        self.first = nn.Parameter(
            torch.empty(p, 2 * UNITS, 2 * p).uniform_(-1, 1) * (3 / inputs).sqrt()
        )
        self.second = nn.Parameter(torch.empty(p, 2 * UNITS, UNITS).uniform_(-1, 1) / UNITS**0.5)
        self.last = nn.Parameter(torch.zeros(p, 3 * components, UNITS))

        places = SPREAD * torch.special.ndtri((torch.arange(components) + 0.5) / components)
        log_width = (1 - places.square().mean()).log().expand(components) / 2

        # Flat, so that the optimiser neither rotates nor decays them.
        self.second_bias = nn.Parameter(torch.zeros(p * 2 * UNITS))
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

        logits, offset, log_width = self._heads(h, slice(None))
        mean, scale = _component(center[:, None], scale[:, None], offset, log_width)

        if self.walls is None:
            return Conditionals(logits.log_softmax(dim=1), mean, scale)

        cut = TruncatedNormal.between(mean, scale, self.walls[..., None, None])

        return Conditionals(logits.log_softmax(dim=1), mean.new_zeros(()), mean.new_ones(()), cut)

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        return self.conditionals(x, y).log_prob(y).sum(dim=0)

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        center, scale, slopes, context = self._trunk(x)
        noise, picks = noise.permute(2, 1, 0).chunk(2)
        picks, n = torch.special.ndtr(picks), noise.shape[1]

        centers, draws, seen = center[:, None], [], []

        for j, h in enumerate(context[:, :, None]):
            if j:  # the first head sees only x, and so runs once for each condition
                h = (self.first[j, :, : 2 * j] @ torch.cat(seen).flatten(1)).view(-1, n, len(x)) + h

            outputs = self._heads(h.flatten(1)[None], slice(j, j + 1))
            logits, *own = (part.view(self.components, -1, len(x)) for part in outputs)
            chosen = picked(logits, picks[j])[None]

            own = [part.expand(-1, n, -1).gather(0, chosen)[0] for part in own]
            mean, deviation = _component(centers[0], scale[j], *own)

            if self.walls is None:
                y = torch.addcmul(mean, deviation, noise[j])
            else:
                y = TruncatedNormal.between(mean, deviation, self.walls[:, j]).transport(noise[j])

            draws.append(y)

            if len(centers) > 1:
                seen.append(asinh(torch.stack((y, (y - centers[0]) / scale[j]))))
                centers = torch.addcmul(centers[1:], slopes[j + 1 :, j, None], y - center[j])

        return torch.stack(draws).permute(2, 1, 0)

    @property
    def _values_per_draw(self) -> int:
        return 16 * UNITS

    def _trunk(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        r"""Returns :math:`\mu`, :math:`\sigma`, :math:`a` and the contexts, with rows last."""

        guess, shift, log_scale, slopes, context = self._outputs(x)
        p, unit = len(guess), self.start_factor.diagonal()[:, None]

        pace = self.earlier * (unit / self.features.start.scale)[..., None]
        slopes = torch.addcmul(self.start_slopes, slopes.view(p, p, -1), pace, value=SLOPE_PACE)
        scale = unit * soft_exp(log_scale, SCALE_RANGE)

        return self._center(guess, shift), scale, slopes, context.view(p, -1, len(x))

    def _heads(self, h: Tensor, heads: slice) -> tuple[Tensor, Tensor, Tensor]:
        r"""Maps first layers :math:`(heads, 2 U, N)` to logits, offsets and log-widths."""

        def layer(bias: Tensor, weight: Tensor, h: Tensor) -> Tensor:
            return torch.baddbmm(bias.view(len(weight), -1, 1)[heads], weight[heads], h)

        gate, value = h.chunk(2, dim=1)
        h = F.silu(gate) * value
        gate, value = layer(self.second_bias, self.second, h).chunk(2, dim=1)
        h = torch.addcmul(h, F.silu(gate), value)
        logits, offset, log_width = layer(self.last_bias, self.last, h).chunk(3, dim=1)

        return self._pruned(logits), offset, log_width


def _component(
    center: Tensor, scale: Tensor, offset: Tensor, log_width: Tensor
) -> tuple[Tensor, Tensor]:
    mean = torch.addcmul(center, scale, F.hardtanh(offset, -FARTHEST, FARTHEST))

    return mean, scale * F.hardtanh(log_width, -7, 7).exp()
