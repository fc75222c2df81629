r"""The base of the samplers whose networks we train ourselves."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cgmmd.networks import ClosedForm
from cgmmd.sampler import Sampler
from cgmmd.training import Objective, TrainingOptions, train

__all__ = ["NeuralSampler", "hold_out"]

MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 5, 4096
VALIDATION_PARTS = 11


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

    options: TrainingOptions

    @abstractmethod
    def _build(self) -> nn.Module: ...

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the mean loss of some pairs. On held-out pairs, it chooses the weights."""

    def _learn(self, x: Tensor, y: Tensor, held_out: tuple[Tensor, Tensor] | None) -> None:
        r"""Trains `self.network` on the rows that were not held out."""

        objective = Objective(self.network, lambda rows: self._loss(x[rows], y[rows]))
        self._optimize([objective], len(x), held_out)

    def _train(self, x: Tensor, y: Tensor) -> None:
        x, y, held_out = hold_out(x, y, self.options.validation)
        self.network = self._build().to(self.device)

        for module in reversed(list(self.network.modules())):  # parts before the whole
            if isinstance(module, ClosedForm):
                module.start_from(x, y)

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
    x: Tensor, y: Tensor, share: float
) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor] | None]:
    r"""Returns the training pairs, and a random share of the pairs unless there are too few."""

    if share == 0 or len(x) < 2 * MIN_VALIDATION_ROWS:
        return x, y, None

    count = min(max(int(share * len(x)), MIN_VALIDATION_ROWS), MAX_VALIDATION_ROWS, len(x) - 2)
    held, kept = torch.randperm(len(x), device=x.device).tensor_split([count])

    return x[kept], y[kept], (x[held], y[held])
