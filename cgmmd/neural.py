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
from cgmmd.training.loop import Objective, Training, TrainingOptions
from cgmmd.training.race import race

__all__ = ["USUAL_ROWS", "NeuralSampler", "hold_out"]

MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 5, 4096
VALIDATION_PARTS = 11
MOST_COPIES = 8  # a condition with more rows is a class, which training must see too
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


def hold_out[AnyRows: Rows](
    x: AnyRows, y: AnyRows, share: float, most: int = MAX_VALIDATION_ROWS
) -> tuple[AnyRows, AnyRows, tuple[Tensor, Tensor] | None]:
    r"""Returns the training pairs, and a random share of the pairs unless there are too few."""

    if share == 0 or len(x) < 2 * MIN_VALIDATION_ROWS:
        return x, y, None

    count = min(max(int(share * len(x)), MIN_VALIDATION_ROWS), most, len(x) - 2)
    order = permutation(len(x), x.device)
    held, kept = (order if isinstance(x, Pixels) else _copies_together(x, order)).tensor_split(
        [count]
    )

    x_kept, y_kept = (r.subset(kept) if isinstance(r, Pixels) else r[kept] for r in (x, y))

    return cast(AnyRows, x_kept), cast(AnyRows, y_kept), (x[held], y[held])


def _copies_together(x: Tensor, order: Tensor) -> Tensor:
    r"""Moves the copies of a condition up to its first, so that none vouches for another."""

    keys = (x * torch.arange(1, x.shape[1] + 1, device=x.device).sin()).sum(dim=1)
    _, group, sizes = keys[order].unique(return_inverse=True, return_counts=True)
    places = torch.arange(len(x), device=x.device)
    first = torch.full_like(sizes, len(x)).scatter_reduce_(0, group, places, "amin")
    is_class = sizes > min(MOST_COPIES, len(x) // 100)

    return order[places.where(is_class[group], first[group]).argsort(stable=True)]
