r"""Engression, by its authors' package."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from engression.engression import Engressor
from pydantic import Field
from torch import Tensor, nn

from cgmmd.options import Count, Fraction, LogRange, Options, Positive, SearchSpace
from cgmmd.sampler import Sampler
from cgmmd.training.validation import hold_out

__all__ = ["Engression"]


@dataclass(frozen=True)
class EngressionOptions(Options):
    r"""
    Arguments:
        layers: The number of layers.
        width: Their width.
        noise_features: The noise values that are joined to each hidden layer's input.
        batch_norm: Whether hidden layers are normalised over the batch.
        learning_rate: Adam's learning rate.
        epochs: The number of epochs.
        least_steps: The updates that a small data set gets through further epochs.
        batch_size: The rows in a batch.
        validation: The share of rows held out to choose the epoch. With 0, the last is kept.
    """

    layers: Annotated[int, Field(ge=2)] = 6
    width: Count = 128
    noise_features: Count = 2
    batch_norm: bool = False
    learning_rate: Positive = 5.4e-4
    epochs: Count = 150
    least_steps: Annotated[int, Field(ge=0)] = 2700
    batch_size: Count = 256
    validation: Fraction = 0.0

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(3e-4, 6e-3),
        "layers": (3, 4, 5, 6),
        "width": (48, 64, 100, 128),
        "noise_features": (2, 4, 8, 16, 32),
        "validation": (0.0, 0.1),
    }


class Engression(Sampler):
    r"""Minimises the energy score :math:`E \|Y - g\| - \frac{1}{2} E \|g - g'\|` of two draws
    :math:`g, g'` at the same condition. The package's loop runs whole, without a checkpoint.

    References:
        | Engression: Extrapolation through the Lens of Distributional Regression
        | (Shen and Meinshausen, 2024)
        | https://arxiv.org/abs/2307.00835
    """

    tuning = "24 trials on two_moons and random problem 112"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"epochs": 2, "least_steps": 0},
        "full": {"epochs": 1500},
    }
    takes_atoms = True
    is_static = True

    options: EngressionOptions

    def _image_options(self) -> dict[str, Any]:
        return {"layers": 4, "width": 100, "noise_features": 16, "learning_rate": 1e-3}

    def _build(self) -> nn.Module:
        return self._engressor().model

    def _train(self, x: Tensor, y: Tensor) -> None:
        x, y, held_out = hold_out(x, y, self.options.validation)
        x_val, y_val = held_out or (None, None)

        o, engressor = self.options, self._engressor()
        epochs = max(o.epochs, math.ceil(o.least_steps / updates_per_epoch(len(x), o)))
        engressor.train(x, y, num_epochs=epochs, x_val=x_val, y_val=y_val)
        self.network = engressor.model

    def _draw(self, x: Tensor, n: int) -> Tensor:
        rows = x if n == 1 else x.repeat_interleave(n, dim=0)

        return self.network(rows).view(-1, n, self.y_features)

    def _engressor(self) -> Engressor:
        o = self.options

        return Engressor(
            self.x_features,
            self.y_features,
            num_layer=o.layers,
            hidden_dim=o.width,
            noise_dim=o.noise_features,
            add_bn=o.batch_norm,
            lr=o.learning_rate,
            batch_size=o.batch_size,
            standardize=False,
            device=self.device,
            check_device=False,
            verbose=False,
        )


def updates_per_epoch(rows: int, options: EngressionOptions) -> int:
    r"""The package takes all rows at once if a batch is half of them, and no lone last row."""

    if options.batch_size >= rows // 2:
        return 1

    return math.ceil((rows - options.batch_norm) / options.batch_size)
