r"""The layers and networks that all our methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

__all__ = ["MLP", "ClosedForm", "LeastSquares", "ResidualMLP", "asinh", "zeroed"]

LEAST_SPARE = 0.1  # of the degrees of freedom


class MLP(nn.Sequential):
    r"""A perceptron with `depth` hidden ReLU layers, which leak if `slope` is not zero."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int, slope: float = 0) -> None:
        layers: list[nn.Module] = []

        for features in [inputs] + [width] * (depth - 1):
            layers += [nn.Linear(features, width), nn.LeakyReLU(slope)]

        super().__init__(*layers, nn.Linear(width, outputs))


class ResidualMLP(nn.Module):
    r"""A perceptron of blocks :math:`h \mapsto h + W_2 \phi(W_1 \mathrm{LayerNorm}(h))`.

    Arguments:
        inputs: The number of input features.
        outputs: The number of output features.
        width: The size of :math:`h`.
        depth: The number of blocks.
        gated: Whether :math:`\phi` is SwiGLU, which can multiply features, or SiLU.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        depth: int,
        gated: bool = False,
    ) -> None:
        super().__init__()

        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(_Block(width, gated) for _ in range(depth))
        self.last = nn.Linear(width, outputs)

    def forward(self, inputs: Tensor, context: Tensor | None = None) -> Tensor:
        r"""
        Arguments:
            inputs: The inputs, with shape :math:`(*, inputs)`.
            context: A shift of the first layer, which broadcasts to :math:`(*, width)`.
        """

        return self.last(self.hidden(inputs, context))

    def hidden(self, inputs: Tensor, context: Tensor | None = None) -> Tensor:
        r"""Returns what the last layer sees."""

        h = self.first(inputs) if context is None else self.first(inputs) + context
        shape, h = h.shape, h.flatten(0, -2)

        for block in self.blocks:
            h = block(h)

        return h.view(shape)


class _Block(nn.Module):
    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()

        self.inner, self.outer = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Linear(width, width) if gated else None

    def forward(self, h: Tensor) -> Tensor:
        normal = F.layer_norm(h, h.shape[-1:])
        active = F.silu(self.inner(normal))

        return h + self.outer(active if self.gate is None else active * self.gate(normal))


class ClosedForm(nn.Module):
    r"""A module that takes some values straight from the training pairs, before any step."""

    def start_from(self, x: Tensor, y: Tensor) -> None:
        r"""Takes conditions with shape :math:`(N, d)` and targets with shape :math:`(N, p)`."""

        raise NotImplementedError


class LeastSquares(ClosedForm):
    r"""The ridge regression :math:`y = W^T x + b + \sigma \odot C \epsilon`, as a fixed start.

    The penalty is chosen by generalised cross-validation. :math:`\sigma` holds the deviations
    of the residuals, and :math:`C` is the Cholesky factor of their correlation.
    """

    weight: Tensor
    bias: Tensor
    scale: Tensor
    correlation: Tensor

    def __init__(self, x_features: int, y_features: int) -> None:
        super().__init__()

        self.register_buffer("weight", torch.zeros(x_features, y_features))
        self.register_buffer("bias", torch.zeros(y_features))
        self.register_buffer("scale", torch.ones(y_features))
        self.register_buffer("correlation", torch.eye(y_features))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)

    def start_from(self, x: Tensor, y: Tensor) -> None:
        x_mean, y_mean = x.mean(dim=0), y.mean(dim=0)
        x, y = (x - x_mean).double(), (y - y_mean).double()

        spectrum, basis = torch.linalg.eigh(x.T @ x)
        spectrum, projected = spectrum.clamp(min=0)[:, None], basis.T @ (x.T @ y)

        # One row for each penalty, one column for each target.
        shrunk = spectrum + len(x) * torch.logspace(-7, 3, 21).to(x)[:, None, None]
        explained = (projected.square() * (2 * shrunk - spectrum) / shrunk.square()).sum(dim=1)
        spare = (len(x) - 1 - (spectrum / shrunk).sum(dim=1)).clamp(min=1e-3)
        error = (y.square().sum(dim=0) - explained).clamp(min=0) * len(x) / spare.square()

        # A fit that nearly interpolates leaves too little to estimate its own error from.
        error, best = error.where(spare >= LEAST_SPARE * (len(x) - 1), torch.inf).min(dim=0)

        weight = basis @ (projected / shrunk[best, :, 0].T)
        residuals = F.normalize(y - x @ weight, dim=0)
        identity, doubt = torch.eye(y.shape[1]).to(y), min(1.0, y.shape[1] / len(y))

        self.weight.copy_(weight)
        self.bias.copy_(y_mean - x_mean @ self.weight)
        self.scale.copy_(error.sqrt().clamp(min=1e-5))
        self.correlation.copy_(
            torch.linalg.cholesky((residuals.T @ residuals).lerp(identity, doubt))
        )


def zeroed(network: ResidualMLP, outputs: int | None = None) -> ResidualMLP:
    r"""Returns the network with its first `outputs` at zero, so that they start as no change."""

    nn.init.zeros_(network.last.weight[:outputs])
    nn.init.zeros_(network.last.bias[:outputs])

    return network


def asinh(x: Tensor) -> Tensor:
    r"""Several times faster on a CPU than `torch.asinh`, which is not vectorised there."""

    return (x.abs() + (x.square() + 1).sqrt()).log().copysign(x)
