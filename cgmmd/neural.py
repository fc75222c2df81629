r"""The base of the samplers whose networks we train ourselves."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar, cast

import torch
from torch import Tensor, nn

from cgmmd.images import Pixels, Rows, is_image, sample_of
from cgmmd.networks import ClosedForm
from cgmmd.sampler import Sampler
from cgmmd.training import Objective, TrainingOptions, train

__all__ = ["NeuralSampler", "hold_out"]

MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 5, 4096
VALIDATION_PARTS = 11
VALIDATION_VALUES = 2**19  # of images, which cost more and say more than other rows

AnyRows = TypeVar("AnyRows", bound=Rows)


class NeuralSampler(Sampler):
    r"""A sampler that holds rows out, builds a network and runs the shared training loop.

    A subclass writes :meth:`_build`, :meth:`_loss` and :meth:`_draw`. One whose training needs
    more than a loss of pairs also overrides :meth:`_learn`.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20},
        "full": {"steps": 30_000, "width": 128, "patience": 50},
    }
    draws_with_torch = True
    image_limit = 4096, "Its least-squares start takes time in the cube of that number."

    options: TrainingOptions

    @abstractmethod
    def _build(self) -> nn.Module: ...

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the mean loss of some pairs. On held-out pairs, it chooses the weights."""

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        r"""Trains `self.network` on the rows that were not held out."""

        objective = Objective(self.network, lambda rows: self._loss(x[rows], y[rows]))
        self._optimize([objective], len(x), held_out)

    def _train(self, x: Rows, y: Rows) -> None:
        most = MAX_VALIDATION_ROWS

        if is_image(self.y_shape):
            most = min(most, max(2 * VALIDATION_PARTS, VALIDATION_VALUES // self.y_features))

        x, y, held_out = hold_out(x, y, self.options.validation, most)
        self.network = self._build().to(self.device)

        for module in reversed(list(self.network.modules())):  # parts before the whole
            if isinstance(module, ClosedForm):
                module.start_from(*sample_of(x, y))

        self._learn(x, y, held_out)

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
            parts = (t.tensor_split(min(len(x), VALIDATION_PARTS)) for t in (x, y))
            return torch.stack(list(map(loss or self._loss, *parts)))

        validate = None if held_out is None else partial(losses, *held_out)
        options = options or self.options

        train(objectives, rows, options, validate, self.checkpoint, stage, self.progress)


def hold_out(
    x: AnyRows, y: AnyRows, share: float, most: int = MAX_VALIDATION_ROWS
) -> tuple[AnyRows, AnyRows, tuple[Tensor, Tensor] | None]:
    r"""Returns the training pairs, and a random share of the pairs unless there are too few."""

    if share == 0 or len(x) < 2 * MIN_VALIDATION_ROWS:
        return x, y, None

    count = min(max(int(share * len(x)), MIN_VALIDATION_ROWS), most, len(x) - 2)
    held, kept = torch.randperm(len(x), device=x.device).tensor_split([count])

    x_kept, y_kept = (r.subset(kept) if isinstance(r, Pixels) else r[kept] for r in (x, y))

    return cast(AnyRows, x_kept), cast(AnyRows, y_kept), (x[held], y[held])
