r"""The base of the samplers whose networks we train ourselves."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cgmmd.data.images import Rows, is_image, sample_of
from cgmmd.networks.features import Features
from cgmmd.networks.layers import ClosedForm
from cgmmd.sampler import Sampler
from cgmmd.training.loop import Objective, Training, TrainingOptions
from cgmmd.training.race import race
from cgmmd.training.validation import MAX_VALIDATION_ROWS, VALIDATION_PARTS, hold_out

__all__ = ["USUAL_ROWS", "NeuralSampler"]

VALIDATION_VALUES = 2**19  # of images, which cost more and say more than other rows
USUAL_ROWS = 10_000  # at which the defaults of each method hold as they are written


class NeuralSampler(Sampler):
    r"""A sampler that holds rows out, builds a network and runs the shared training loop.

    A subclass writes :meth:`_build`, :meth:`_loss` and :meth:`_draw`. One whose training needs
    more than a loss of pairs also overrides :meth:`_learn`.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20},
        "full": {"steps": 30_000, "width": 128, "patience": 50},
    }
    image_limit = 4096, "Its least-squares start takes time in the cube of that number."

    options: TrainingOptions

    @abstractmethod
    def _build(self) -> nn.Module: ...

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the mean loss of some pairs. On held-out pairs, it chooses the weights."""

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        r"""Trains `self.network` on the rows that were not held out."""

        self._optimize([self._objective(x, y)], len(x), held_out)

    def _objective(self, x: Rows, y: Rows) -> Objective:
        return Objective(self.network, lambda rows: self._loss(*self._batch(x, y, rows)))

    def _batch(self, x: Rows, y: Rows, rows: Tensor) -> tuple[Tensor, Tensor]:
        return x[rows], y[rows] if self.takes_atoms else self.encoding.y.with_fresh_noise(y[rows])

    def _vector_options(self) -> dict[str, Any]:
        r"""Gives more rows more steps and less decay, and watches few rows more closely."""

        o, size = self._options_over({}), self.n_train / USUAL_ROWS
        growth, haste = min(max(size, 1) ** 0.5, 10), min(max(size**0.5, 0.25), 4)

        if self.preset == "smoke":
            return {}

        return {
            "steps": round(o.steps * growth),
            "validate_every": round(o.validate_every * haste),
            "weight_decay": o.weight_decay / max(size, 1),
            "patience": o.patience and round(o.patience / min(haste, 1)),
        }

    def _train(self, x: Rows, y: Rows) -> None:
        most = MAX_VALIDATION_ROWS

        if not self.options.validation:
            self._refuse_unused(["tolerance"], "with validation=0, no rows are held out")
        if is_image(self.y_shape):
            most = min(most, max(2 * VALIDATION_PARTS, VALIDATION_VALUES // self.y_features))

        if held := self._validation_rows:
            self._start_and_learn(x[:-held], y[:-held], (x[-held:], y[-held:]))
        else:
            self._start_and_learn(*hold_out(x, y, self.options.validation, most))

    def _start_and_learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        self.network = self._started(x, y)
        self._learn(x, y, held_out)

    def _started(self, x: Rows, y: Rows) -> Any:
        r"""Returns a new network, with the values that come straight from the pairs."""

        def start(module: nn.Module) -> None:
            if not isinstance(module, Features):  # which starts its own least squares
                for part in module.children():
                    start(part)
            if isinstance(module, ClosedForm):
                module.start_from(*sample_of(x, y))

        start(network := self._new_network())

        return network

    def _optimize(
        self,
        objectives: Sequence[Objective],
        rows: int,
        held_out: tuple[Tensor, Tensor] | None,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        options: TrainingOptions | None = None,
        stage: str = "training",
    ) -> None:
        r"""Runs the loop, by default with the sampler's own validation loss and options."""

        def losses(x: Tensor, y: Tensor) -> Tensor:
            count = min(len(x), VALIDATION_PARTS)
            parts = (t.tensor_split(count) for t in (x, y))
            return torch.stack(list(map(loss or self._loss, *parts)))

        validate = None if held_out is None else partial(losses, *held_out)
        settings = options or self.options, validate, self.checkpoint, stage, self.is_static

        race([Training(objectives, rows, *settings)], stage, self.progress)
