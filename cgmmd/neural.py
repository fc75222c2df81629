r"""The base of the samplers whose networks we train ourselves."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from cgmmd.data.images import Pixels, Rows, is_image, sample_of
from cgmmd.networks.features import Features
from cgmmd.networks.layers import ClosedForm
from cgmmd.randomness import permutation
from cgmmd.sampler import Sampler
from cgmmd.training.loop import Objective, Outcome, TrainingOptions, train

__all__ = ["USUAL_ROWS", "NeuralSampler", "hold_out"]

MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 5, 4096
VALIDATION_PARTS = 11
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

        if is_image(self.y_shape):
            most = min(most, max(2 * VALIDATION_PARTS, VALIDATION_VALUES // self.y_features))

        x, y, held_out = hold_out(x, y, self.options.validation, most)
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
    ) -> Outcome:
        r"""Runs the loop, by default with the sampler's own validation loss and options."""

        def losses(x: Tensor, y: Tensor) -> Tensor:
            count = min(len(x) // getattr(self.options, "members", 1), VALIDATION_PARTS)
            parts = (t.tensor_split(count) for t in (x, y))
            return torch.stack(list(map(loss or self._loss, *parts)))

        validate = None if held_out is None else partial(losses, *held_out)
        settings = self.checkpoint, stage, self.progress, self.is_static

        return train(objectives, rows, options or self.options, validate, *settings)


def hold_out[AnyRows: Rows](
    x: AnyRows, y: AnyRows, share: float, most: int = MAX_VALIDATION_ROWS
) -> tuple[AnyRows, AnyRows, tuple[Tensor, Tensor] | None]:
    r"""Returns the training pairs, and a random share of the pairs unless there are too few."""

    if share == 0 or len(x) < 2 * MIN_VALIDATION_ROWS:
        return x, y, None

    count = min(max(int(share * len(x)), MIN_VALIDATION_ROWS), most, len(x) - 2)
    held, kept = permutation(len(x), x.device).tensor_split([count])

    x_kept, y_kept = (r.subset(kept) if isinstance(r, Pixels) else r[kept] for r in (x, y))

    return cast(AnyRows, x_kept), cast(AnyRows, y_kept), (x[held], y[held])
