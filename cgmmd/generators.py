r"""Networks that turn noise and a condition into a draw, in one pass."""

import copy

import torch
from torch import Tensor, nn

from cgmmd.networks import LeastSquares, ResidualMLP, zeroed
from cgmmd.truncation import TruncatedNormal

__all__ = ["Generator", "JoinedGenerator", "LocationScaleGenerator", "UserGenerator", "soft_exp"]

LOG_SCALE_LIMIT = 9.0


class Generator(nn.Module):
    r"""A map :math:`g(\eta, x)` from shapes :math:`(B, M, m)` and :math:`(B, d)` to
    :math:`(B, M, p)`, which makes :math:`M` draws at each of :math:`B` conditions.

    Attributes:
        noise_features: The number :math:`m` of noise values in one draw.
    """

    noise_features: int

    def with_choices(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor | None]:
        r"""Returns the draws, and the log-probabilities of any discrete choices behind them."""

        return self(noise, x), None

    def draw(self, x: Tensor, n: int) -> Tensor:
        r"""Makes `n` draws at each condition from fresh Gaussian noise."""

        return self(torch.randn(len(x), n, self.noise_features, device=x.device), x)


class JoinedGenerator(Generator):
    r"""Applies a network with :math:`m + d` inputs to the noise joined to the condition."""

    def __init__(self, network: nn.Module, noise_features: int) -> None:
        super().__init__()

        self.network, self.noise_features = network, noise_features

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        return self.network(torch.cat((noise, x[:, None].expand(-1, noise.shape[1], -1)), dim=-1))


class LocationScaleGenerator(Generator):
    r"""The generator :math:`\mu(x, s_1) + \sigma(x, s_1) \odot (C \eta_{1:p} + f(\eta, s, x))`,
    where :math:`s` holds the signs of the noise.

    It starts as the least-squares fit with Gaussian residuals, and learns offsets from that. The
    condition is encoded once for all its draws. The signs let it cut that Gaussian into modes
    with no bridge between them. Walls cut the draws off smoothly.

    Arguments:
        x_features: The number :math:`d` of conditions.
        y_features: The number :math:`p` of targets.
        width: The width of the encoder and of the shape network.
        depth: The number of residual blocks in each.
        extra_noise: The number of noise values beyond :math:`p`.
        walls: The lower and upper walls with shape :math:`(2, p)`, if there are any.
    """

    walls: Tensor | None

    def __init__(
        self,
        x_features: int,
        y_features: int,
        width: int,
        depth: int,
        extra_noise: int,
        walls: Tensor | None = None,
    ) -> None:
        super().__init__()

        self.noise_features = y_features + extra_noise
        self.sizes = (2 * y_features, 2 * y_features, width)

        self.start = LeastSquares(x_features, y_features)
        self.encoder = ResidualMLP(x_features, sum(self.sizes), width, depth, gated=True)
        self.shape = zeroed(ResidualMLP(2 * self.noise_features, y_features, width, depth))
        self.register_buffer("walls", walls, persistent=False)

        zeroed(self.encoder, 4 * y_features)

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        common, by_sign, context = self.encoder(x)[:, None].split(self.sizes, dim=-1)
        signs = noise.sign()

        shift, log_scale = torch.addcmul(common, signs[..., :1], by_sign).chunk(2, dim=-1)
        center = torch.addcmul(self.start(x)[:, None], shift, self.start.scale)
        scale = self.start.scale * soft_exp(log_scale)

        gaussian = noise[..., : shift.shape[-1]] @ self.start.correlation.T
        u = gaussian + self.shape(torch.cat((noise, signs), dim=-1), context)

        if self.walls is None:
            return torch.addcmul(center, scale, u)

        return TruncatedNormal.between(center, scale, self.walls).transport(u)


class UserGenerator(Generator):
    r"""Trains a copy of a module that maps noise :math:`(N, m)` and conditions :math:`(N, *)` to
    one draw for each row. The module works in standard units.
    """

    def __init__(
        self, module: nn.Module, noise_features: int, x_shape: tuple[int, ...], y_features: int
    ) -> None:
        super().__init__()

        self.module, self.noise_features = copy.deepcopy(module), noise_features
        self.x_shape, self.y_features = x_shape, y_features

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        rows, draws, _ = noise.shape
        x = x.repeat_interleave(draws, dim=0).view(-1, *self.x_shape)
        z = self.module(noise.flatten(0, 1), x)

        if len(z) != len(x) or z[0].numel() != self.y_features:
            raise ValueError(
                f"The generator must return {self.y_features} values for each of {len(x)} rows, "
                f"but returned the shape {tuple(z.shape)}."
            )

        return z.reshape(rows, draws, -1)


def soft_exp(log_scale: Tensor) -> Tensor:
    r"""Returns an exponential that levels off, so that no condition can overflow it."""

    return torch.exp(LOG_SCALE_LIMIT * torch.tanh(log_scale / LOG_SCALE_LIMIT))
