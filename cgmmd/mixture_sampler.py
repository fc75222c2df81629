r"""What CGMMD and its likelihood-trained sibling share: how a mixture is sized and chosen."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from cgmmd.images import Rows
from cgmmd.mixture import MixtureGenerator
from cgmmd.neural import USUAL_ROWS, NeuralSampler
from cgmmd.options import Count, NonNegative, Positive
from cgmmd.training import TrainingOptions, is_level

__all__ = ["FEW_ROWS", "MixtureOptions", "MixtureSampler"]

FEW_ROWS, MANY_ROWS = 2000, 50_000
DECAY_STEP = 0.15
CHUNK_DRAWS, CHUNK_VALUES = 2**15, {"cpu": 2**21, "cuda": 2**26}


@dataclass(frozen=True)
class MixtureOptions(TrainingOptions):
    r"""
    Arguments:
        components: The number of components. Unless it is set, it falls from 16 to 8 as targets
            grow in number, and to 2 if four or more targets overfit and two components do as well.
        width: The width of the hidden layers. Unless it is set, it doubles from 50,000 rows.
        depth: The number of residual blocks, or of hidden layers.
    """

    components: Count = 16
    width: Count = 32
    depth: Count = 3

    learning_rate: Positive = 1e-2
    weight_decay: NonNegative = 0.15
    patience: Count | None = 3


class MixtureSampler(NeuralSampler):
    r"""A sampler whose network for vectors is a :class:`cgmmd.mixture.MixtureGenerator`."""

    options: MixtureOptions

    @property
    def respects_walls(self) -> bool:  # type: ignore[override]
        return isinstance(self.network, MixtureGenerator)

    def _chunk(self, n: int) -> int:
        if not isinstance(self.network, MixtureGenerator):
            return self._chunk_size

        # Further draws at a condition need little memory, and share one pass of the encoder.
        values, rows = CHUNK_VALUES[self.device.type], self._chunk_size
        rows = min(rows, 1 + values // sum(self.network.sizes))

        return min(n * rows, max(CHUNK_DRAWS, rows), 1 + values // (4 * self.y_features))

    def _vector_options(self) -> dict[str, Any]:
        options = super()._vector_options() | {"components": min(16, max(8, 48 // self.y_features))}

        o, size = self._options_over({}), max(self.n_train / USUAL_ROWS, 0.03)

        if self.preset == "cpu" and self.n_train >= MANY_ROWS:
            options |= {"width": 2 * o.width}

        # SOAP does not decay biases, so few rows leave a flexible law that varies little with x.
        is_mixture = getattr(o, "generator", "mixture") == "mixture"

        if self.preset != "smoke" and size < 1 and is_mixture and o.optimizer == "soap":
            scarcity = min(max(FEW_ROWS / self.n_train, 1), 4) ** 0.5
            options["weight_decay"] = o.weight_decay + DECAY_STEP * (scarcity / size - 1)
            options["steps"] = round(o.steps / scarcity)

        return options

    def _simple_options(self) -> dict[str, Any]:
        r"""Returns the defaults of the simpler law: a bulk, and a component for far targets."""

        o = self.options

        decay = o.weight_decay + 3 * min(DECAY_STEP, o.weight_decay)

        shorter = {"steps": -(-o.steps // 2), "patience": o.patience and -(-o.patience // 2)}

        return {"components": 2, "weight_decay": decay, **shorter}

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        outcome = self._optimize([self._objective(x, y)], len(x), held_out)
        is_free = isinstance(self.network, MixtureGenerator) and "components" not in self._chosen

        if not (
            outcome.overfitted and is_free and self.image_shape is None and self.y_features > 3
        ):
            return

        mixture = self.network, self.options
        changes = {
            name: v for name, v in self._simple_options().items() if name not in self._chosen
        }
        self.options = replace(self.options, **changes)
        self.network = self._started(x, y)
        simple = self._optimize([self._objective(x, y)], len(x), held_out, stage="two components")

        # The simpler law wins a tie, unless the rows are too few to tell any two laws apart.
        tolerance = self.options.tolerance * min(1, self.n_train / FEW_ROWS)

        if not is_level(simple.losses - outcome.losses, tolerance):
            self.network, self.options = mixture
