r"""The training loop of every network that we train."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from cgmmd.options import Count, Fraction, LogRange, NonNegative, Positive, SearchSpace
from cgmmd.randomness import derive_seed, fresh_seed, reseeded
from cgmmd.summarising import SummaryOptions
from cgmmd.training.checkpoint import Checkpoint
from cgmmd.training.optimizer import SOAP
from cgmmd.training.replay import Replay

__all__ = ["Objective", "Training", "TrainingOptions"]

WARMUP = 0.02  # the share of a decaying schedule in which the rate rises


@dataclass(frozen=True)
class TrainingOptions(SummaryOptions):
    r"""The options of the training loop.

    Arguments:
        steps: The most steps to take.
        batch_size: The rows in a batch.
        optimizer: `"soap"` or `"adamw"`.
        learning_rate: The highest learning rate.
        schedule: `"decay"` warms up briefly and falls linearly to zero; `"constant"` does neither.
        betas: The decay rates of the optimiser's first and second moments.
        weight_decay: The decoupled weight decay.
        clip: The largest norm of a gradient, if any.
        validation: The share of rows held out to choose the weights. With 0, the last are kept.
        validate_every: The steps between validations, and between chances to write a checkpoint.
        tolerance: By how many standard errors a validation must trail the best to be clearly worse.
        patience: How many validations in a row may be clearly worse than the best, if limited.
            Twice as many may bring no new best.
    """

    steps: Count = 2000
    batch_size: Count = 256
    optimizer: Literal["soap", "adamw"] = "soap"
    learning_rate: Positive = 3e-3
    schedule: Literal["decay", "constant"] = "decay"
    betas: tuple[Fraction, Fraction] = (0.95, 0.99)
    weight_decay: NonNegative = 0.1
    clip: Positive | None = None
    validation: Fraction = 0.1
    validate_every: Count = 100
    tolerance: NonNegative = 1.5
    patience: Count | None = 10

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(3e-4, 2e-2),
        "weight_decay": LogRange(0.003, 1),
    }


@dataclass(frozen=True)
class Objective:
    r"""A module and the loss that it minimises. A GAN has two.

    Arguments:
        module: The module to update.
        loss: The loss of a batch, as a function of its row indices.
        updates: The updates in each step, each on a batch of its own.
        rate_factor: The factor on the learning rate.
    """

    module: nn.Module
    loss: Callable[[Tensor], Tensor]
    updates: int = 1
    rate_factor: float = 1.0


class Training:
    r"""Minimises objectives in turn, block by block, and chooses the weights on held-out rows.

    The candidates are the mean weights of each block of steps, in which the jitter of a high rate
    cancels. The last one is kept unless it is clearly worse than the best: a few held-out rows
    cannot see the fine gains of late steps, and their lowest loss is often luck.

    Each block of steps has a seed of its own, so a resumed training repeats an unbroken one bit
    for bit. Every validation has the same seed, so that its noise cancels in comparisons.

    Arguments:
        objectives: What to minimise.
        rows: The number of training rows.
        options: The options of the loop.
        validate: The losses of several parts of the held-out rows.
        checkpoint: Where to keep and find the state.
        stage: The name of this training in the checkpoint.
        static: Whether the losses suit :class:`cgmmd.training.replay.Replay`.
    """

    def __init__(
        self,
        objectives: Sequence[Objective],
        rows: int,
        options: TrainingOptions,
        validate: Callable[[], Tensor] | None,
        checkpoint: Checkpoint,
        stage: str,
        static: bool,
    ) -> None:
        self.options, self.validate = options, validate
        self.checkpoint, self.stage, self.seed = checkpoint, stage, fresh_seed()

        self.modules = nn.ModuleList(objective.module for objective in objectives)
        self.device = next(self.modules.parameters(), torch.empty(0)).device
        self.steppers = [
            _Stepper(objective, options, rows, derive_seed(self.seed, "batches", i), static)
            for i, objective in enumerate(objectives)
        ]

        optimizers = [stepper.optimizer for stepper in self.steppers]
        self.moments = [tensor for optimizer in optimizers for tensor in optimizer.state()]
        self.weights = [stack.weight for optimizer in optimizers for stack in optimizer.stacks]
        self.means = [weight.clone() for weight in self.weights]

        self.step = self.blocks = 0
        self.state: dict[str, Any] = {"step": 0, "best": None, "stale": 0, "idle": 0, "record": []}

        if saved := checkpoint.get(stage):
            self.state.update(saved)
            self.modules.load_state_dict(saved["weights"])
            _copy(saved["moments"], self.moments)
        else:
            self._review()

    @property
    def record(self) -> list[Tensor]:
        r"""The best validation losses so far, at the start and after each block."""

        return self.state["record"][: self.blocks + 1]

    @property
    def is_done(self) -> bool:
        waited = max(self.state["stale"], self.state["idle"] // 2)
        has_stalled = self.step == self.state["step"] and waited >= (
            self.options.patience or math.inf
        )

        return has_stalled or self.step == self.options.steps

    def advance(self) -> int:
        r"""Takes a block of steps, unless the checkpoint has it. Returns the steps so far.

        Raises:
            FloatingPointError: If a loss is NaN or infinite.
        """

        block = range(self.step, min(self.step + self.options.validate_every, self.options.steps))
        self.step, self.blocks = block.stop, self.blocks + 1

        if block.stop <= self.state["step"]:
            return self.step

        with reseeded(derive_seed(self.seed, "steps", block.start), self.device):
            total = self._take(block)

        if not total.isfinite():
            raise FloatingPointError(
                f"Training diverged: the loss was NaN or infinite by step {block.stop}. "
                "A lower learning_rate may help."
            )

        self._review()
        self.state.update(step=block.stop, weights=self._snapshot(), moments=self.moments)
        self.checkpoint.update(self.stage, self.state)

        return self.step

    def finish(self) -> None:
        r"""Leaves the modules with the chosen weights."""

        for stepper in self.steppers:
            stepper.optimizer.release()

        self.modules.eval()

        if self.validate is not None:
            overfitted = self.state["stale"] > 0 or self.step < self.options.steps
            self.modules.load_state_dict(self.state["best" if overfitted else "last"][1])

    def _take(self, block: range) -> Tensor:
        losses: list[Tensor] = []
        schedules = [stepper.steps(block, self.device) for stepper in self.steppers]
        self.modules.train()

        for count, step in enumerate(zip(*schedules, strict=True), 1):
            losses += step

            for mean, weight in zip(self.means, self.weights, strict=True):
                mean.lerp_(weight, 1 / count)

        return torch.stack(losses).sum()

    def _review(self) -> None:
        if self.validate is None:
            return

        state, seed = self.state, derive_seed(self.seed, "validation")
        self.modules.eval()

        with reseeded(seed, self.device), _swapped(self.weights, self.means):
            losses = self.validate().cpu().nan_to_num(math.inf)
            state["last"] = losses, self._snapshot()

        if state["best"] is None or losses.mean() < state["best"][0].mean():
            state["best"] = state["last"]

        level = _is_level(losses - state["best"][0], self.options.tolerance)
        state["stale"] = 0 if level else state["stale"] + 1
        state["idle"] = 0 if state["best"] is state["last"] else state["idle"] + 1
        state["record"] = [*state["record"], state["best"][0]]

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.modules.state_dict().items()}


class _Stepper:
    r"""Updates one objective, with all that the host contributes to a block sent ahead of it."""

    def __init__(
        self,
        objective: Objective,
        options: TrainingOptions,
        rows: int,
        seed: int,
        static: bool,
    ) -> None:
        parameters, rotate = objective.module.parameters(), options.optimizer == "soap"

        self.objective, self.options = objective, options
        self.optimizer = SOAP(parameters, options.betas, options.weight_decay, rotate)
        self.batch = _batches(rows, options.batch_size, seed)
        self.replay = Replay() if static else None

    def steps(self, block: range, device: torch.device) -> Iterator[Tensor]:
        r"""Takes one step at a time, and yields the sum of its losses."""

        updates, highest = self.objective.updates, self.options.learning_rate
        numbers = range(block.start * updates, block.stop * updates)
        rates = (highest * _schedule(number // updates, self.options) for number in numbers)
        factors = [
            self.optimizer.factors(number + 1, rate * self.objective.rate_factor)
            for number, rate in zip(numbers, rates, strict=True)
        ]
        batches = torch.stack([self.batch(number) for number in numbers]).to(device)
        losses = map(self._update, numbers, batches, torch.tensor(factors, device=device))

        for _ in block:
            yield sum(islice(losses, updates - 1), next(losses))

    def _update(self, number: int, rows: Tensor, factors: Tensor) -> Tensor:
        def update(refresh: bool, rows: Tensor, factors: Tensor) -> Tensor:
            loss = self.objective.loss(rows)
            loss.backward(inputs=self.optimizer.parameters)
            self.optimizer.update(factors, self.options.clip, refresh)

            return loss.detach()

        if (refresh := self.optimizer.refreshes(number + 1)) or self.replay is None:
            return update(refresh, rows, factors)

        return self.replay(partial(update, False), rows, factors)


@contextmanager
def _swapped(weights: Sequence[Tensor], others: Sequence[Tensor]) -> Iterator[None]:
    own = [weight.clone() for weight in weights]

    with torch.no_grad():
        _copy(others, weights)
        yield
        _copy(own, weights)


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)


def _is_level(excess: Tensor, tolerance: float) -> bool:
    r"""Tells whether a mean excess is within its noise, which one wild part cannot inflate."""

    error = 1.48 * (excess - excess.median()).abs().median() / len(excess) ** 0.5

    return bool(excess.mean() <= tolerance * error)


def _schedule(step: int, options: TrainingOptions) -> float:
    if options.schedule == "constant":
        return 1.0

    return min((step + 1) / (WARMUP * options.steps + 1), 1 - step / options.steps)


def _batches(rows: int, size: int, seed: int) -> Callable[[int], Tensor]:
    r"""Returns batches by their number, from one shuffle for each epoch."""

    size = min(size, rows)

    @lru_cache(maxsize=1)
    def shuffle(epoch: int) -> Tensor:
        generator = torch.Generator().manual_seed(derive_seed(seed, epoch))
        return torch.randperm(rows, generator=generator)

    def batch(number: int) -> Tensor:
        epoch, position = divmod(number, rows // size)
        return shuffle(epoch)[position * size : (position + 1) * size]

    return batch
