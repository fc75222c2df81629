r"""Networks that turn noise and a condition into a draw, in one pass."""

import copy

import torch
from torch import Tensor, nn

from cgmmd.randomness import normal

__all__ = ["Generator", "JoinedGenerator", "UserGenerator", "soft_exp"]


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

        return self(normal(len(x), n, self.noise_features, device=x.device), x)


class JoinedGenerator(Generator):
    r"""Applies a network with :math:`m + d` inputs to the noise joined to the condition."""

    def __init__(self, network: nn.Module, noise_features: int) -> None:
        super().__init__()

        self.network, self.noise_features = network, noise_features

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        return self.network(torch.cat((noise, x[:, None].expand(-1, noise.shape[1], -1)), dim=-1))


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


def soft_exp(log_scale: Tensor, limit: float = 9.0) -> Tensor:
    r"""Returns an exponential that levels off, so that no condition can overflow it."""

    return torch.exp(limit * torch.tanh(log_scale / limit))
