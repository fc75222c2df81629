r"""What the mixture and the chain share: one pass over x, which all draws at that x reuse."""

import math

import torch
from torch import Tensor, nn

from cgmmd.networks.conditionals import Conditionals
from cgmmd.networks.features import Features
from cgmmd.networks.generators import Generator
from cgmmd.networks.layers import ClosedForm, ResidualMLP
from cgmmd.randomness import normal

__all__ = ["DensityGenerator", "TrunkGenerator", "picked", "trunks"]

PRUNED = 20.0  # what a pruned component's logit loses, so that every density stays positive


class DensityGenerator(Generator):
    r"""A generator that keeps within the walls, and whose last noise value picks a component."""

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the log-densities :math:`(B,)` of pairs :math:`(B, d)` and :math:`(B, p)`."""

        raise NotImplementedError

    def chunk(self, n: int, rows: int) -> int:
        r"""Returns how many draws to make at once, `n` at each of at most `rows` conditions."""

        raise NotImplementedError

    def draw(self, x: Tensor, n: int) -> Tensor:
        return self(self._noise(x, n), x)

    def _noise(self, x: Tensor, n: int) -> Tensor:
        return normal(self.noise_features, n, len(x), device=x.device).permute(2, 1, 0)


class TrunkGenerator(DensityGenerator, ClosedForm):
    r"""Maps x to the parameters of a distribution, as offsets from the least-squares fit.

    Arguments:
        x_features: The number :math:`d` of conditions.
        y_features: The number :math:`p` of targets.
        sizes: The sizes of the groups of outputs.
        width: The width of the encoder.
        depth: Its number of residual blocks.
        walls: The lower and upper walls with shape :math:`(2, p)`, if there are any.

    Attributes:
        least_logit: Outside training, a component is pruned if its log-weight relative to the
            heaviest is below this.
        log_widening: The logarithm of a factor on the width of every component.
    """

    walls: Tensor | None
    start_factor: Tensor
    least_logit: Tensor
    log_widening: Tensor

    def __init__(
        self,
        x_features: int,
        y_features: int,
        sizes: tuple[int, ...],
        width: int,
        depth: int,
        walls: Tensor | None,
    ) -> None:
        super().__init__()

        self.sizes, self.features = sizes, Features(x_features, y_features)
        self.encoder = ResidualMLP(self.features.size, sum(sizes), width, depth, gated=True)

        # Where only the weights shift with x, the guess moves, and the modes must not follow it.
        self.gain = nn.Parameter(torch.zeros(y_features))

        self.register_buffer("walls", walls, persistent=False)
        self.register_buffer("start_factor", torch.eye(y_features))
        self.register_buffer("least_logit", torch.tensor(-math.inf))
        self.register_buffer("log_widening", torch.tensor(0.0))

    def conditionals(self, x: Tensor, y: Tensor) -> Conditionals:
        r"""Returns the distribution of each target of :math:`(B, p)`, given the earlier ones."""

        raise NotImplementedError

    def start_from(self, x: Tensor, y: Tensor) -> None:
        self.start_factor.copy_(
            self.features.start.scale[:, None] * self.features.start.correlation
        )

    def _outputs(self, x: Tensor) -> tuple[Tensor, ...]:
        r"""Returns the least-squares guess and each group of outputs, with rows last."""

        (features, guess), last = self.features(x), self.encoder.last
        outputs = torch.addmm(last.bias[:, None], last.weight, self.encoder.hidden(features).T)

        return guess.T, *outputs.split_with_sizes(self.sizes)

    def _center(self, guess: Tensor, shift: Tensor) -> Tensor:
        return torch.addmm(guess.addcmul(guess, self.gain[:, None]), self.start_factor, shift)

    def _pruned(self, logits: Tensor) -> Tensor:
        r"""Takes logits with shape :math:`(*, K, B)`."""

        if self.training:
            return logits

        margin = logits - (logits.amax(dim=-2, keepdim=True) + self.least_logit)

        return logits.add(margin.sign_().clamp_(max=0), alpha=PRUNED)


def trunks(network: nn.Module) -> list[TrunkGenerator]:
    r"""Returns the network, or the generators that it blends."""

    return [module for module in network.modules() if isinstance(module, TrunkGenerator)]


def picked(logits: Tensor, level: Tensor) -> Tensor:
    r"""Returns the component that each uniform level :math:`(*)` picks by logits :math:`(K, *)`."""

    # A product with a triangle is several times faster than cumsum along the first axis.
    triangle = torch.ones(len(logits) - 1, len(logits), device=logits.device).tril()
    ends = (triangle @ logits.softmax(dim=0).flatten(1)).view(len(triangle), *logits.shape[1:])

    return (level - ends.clamp_(max=1 - 1e-6)).ceil_().sum(dim=0).long()
