r"""CGMMD on self-pairs, with a loss that is estimated from draws: the default on images."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from torch import Tensor

from cgmmd.data.images import Rows, image_budget, is_image
from cgmmd.losses.groups import fellows, group_loss, repeats_often
from cgmmd.methods.paper import PaperCGMMD
from cgmmd.methods.paper_options import (
    Bandwidths,
    GeneratorChoice,
    GraphName,
    KernelNames,
    PaperOptions,
)
from cgmmd.neural import USUAL_ROWS, NeuralSampler
from cgmmd.options import Count, Fraction, NonNegative, Positive
from cgmmd.training.loop import Objective

__all__ = ["SampledCGMMD", "SampledOptions"]

TARGETS_PER_DRAW = 8  # in a group
LOSS_OPTIONS = {
    "graph",
    "kernel",
    "bandwidth",
    "kernel_weights",
    "draws",
    "batch_size",
    "fixed_noise",
    "l1",
}


@dataclass(frozen=True)
class SampledOptions(PaperOptions):
    r"""With `graph="groups"`, the images drawn at a row are compared with many targets of its
    condition.
    """

    generator: GeneratorChoice = "mixture"
    width: Count = 32
    depth: Count = 3
    curved: bool = True
    fixed_noise: bool = False
    draws: Count = 2
    graph: GraphName = "self"
    kernel: KernelNames = "log"
    bandwidth: Bandwidths = 0.3

    steps: Count = 2000
    batch_size: Count = 256
    optimizer: Literal["soap", "adamw"] = "soap"
    learning_rate: Positive = 1e-2
    schedule: Literal["decay", "constant"] = "decay"
    betas: tuple[Fraction, Fraction] = (0.95, 0.99)
    weight_decay: NonNegative = 0.2
    validation: Fraction = 0.1


class SampledCGMMD(PaperCGMMD):
    r"""Compares several fresh draws at a condition with each other and with its target, which
    estimates ECMMD² up to a constant, with no neighbours.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = NeuralSampler.presets
    has_own_generator = True

    options: SampledOptions

    def _vector_options(self) -> dict[str, Any]:
        options, o = NeuralSampler._vector_options(self), self._options_over({})

        if not o.sums_components:
            return options | {"draws": 8}

        # AdamW decays biases too, which would keep a stray component from losing its weight.
        decay = o.weight_decay * min(USUAL_ROWS / self.n_train, 30) * (o.optimizer == "soap")
        options |= {} if self.preset == "smoke" else {"weight_decay": decay}
        options |= {"bandwidth": 0.03} if o.kernel == "log" else {}

        return options | {"components": min(max(48 // self.y_features, 8), 16)}

    def _image_options(self) -> dict[str, Any]:
        options = {
            **image_budget(self.preset, self.image_shape or (), self.n_train, steps=8000),
            "generator": "patches",
            "width": 96 if self.preset == "full" else 48,
            "depth": 3,
            "learning_rate": 4e-3,
            "weight_decay": 0.1,
            "draws": 8,
            "bandwidth": 0.03,
        }

        if is_image(self.y_shape):
            # A bounded kernel that is narrower than the distances between images has no gradient.
            choices = self._chosen.get("graph"), self._chosen.get("generator")
            usual = "log" if "groups" in choices or "mixture" in choices else "patches"
            kernel = self._chosen.get("kernel", usual)
            bandwidth = 0.18 if kernel in ("patches", "log") else "sqrt_p"
            options |= {"draws": 2, "kernel": kernel, "bandwidth": bandwidth}

        return options

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        if self._suits_groups(x):
            draws = max(8, self._image_options()["batch_size"])
            groups = {"graph": "groups", "kernel": "log", "batch_size": 2, "draws": draws}
            self.options = self._options_over(self._image_options() | groups | {"tolerance": 1.5})

        super()._learn(x, y, held_out)

    def _suits_groups(self, x: Rows) -> bool:
        r"""Tells whether y are images, their conditions repeat, and the loss was left to us."""

        is_free = self.options.kernel == "patches" and LOSS_OPTIONS.isdisjoint(self._chosen)

        return is_free and self._reads_batches() and isinstance(x, Tensor) and repeats_often(x)

    def _objective(self, x: Rows, y: Rows) -> Objective:
        if (o := self.options).graph != "groups":
            return super()._objective(x, y)

        h, choose = o.bandwidth, fellows(x := x[:], TARGETS_PER_DRAW * o.draws)

        if not (is_image(self.y_shape) and self._reads_batches()):
            raise ValueError("graph='groups' needs y to be images, and a generator for them.")
        if o.kernel != "log" or not isinstance(h, float) or o.l1 or o.fixed_noise:
            raise ValueError("graph='groups' takes kernel='log', and no l1 or fixed_noise.")

        def loss(rows: Tensor) -> Tensor:
            return group_loss(self._draw(x[rows], o.draws), y[choose(rows)], self.y_shape, h)

        return Objective(self.network, loss)
