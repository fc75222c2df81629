r"""The training loop of every network that we train."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from cgmmd.options import Count, Fraction, NonNegative, Options, Positive
from cgmmd.randomness import derive_seed, fresh_seed, reseeded
from cgmmd.training.checkpoint import Checkpoint
from cgmmd.training.optimizer import SOAP
from cgmmd.training.replay import Replay

__all__ = ["Objective", "Outcome", "TrainingOptions", "is_level", "train"]

WARMUP = 0.02  # the share of a decaying schedule in which the rate rises


@dataclass(frozen=True)
class TrainingOptions(Options):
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


class Outcome(NamedTuple):
    r"""The validation losses of the kept weights, whether later ones were given up, and the share
    of the steps that it took to reach the best ones.
    """

    losses: Tensor
    overfitted: bool
    progress: float = 1.0


def train(
    objectives: Sequence[Objective],
    rows: int,
    options: TrainingOptions,
    validate: Callable[[], Tensor] | None = None,
    checkpoint: Checkpoint | None = None,
    stage: str = "training",
    progress: bool = False,
    static: bool = False,
) -> Outcome:
    r"""Minimises the objectives in turn, and chooses the weights on held-out rows.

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
        stage: The name of this training in the checkpoint and on the progress bar.
        progress: Whether to show a progress bar.
        static: Whether the losses suit :class:`cgmmd.training.replay.Replay`.

    Raises:
        FloatingPointError: If a loss is NaN or infinite.
    """

    modules = nn.ModuleList(objective.module for objective in objectives)
    device, seed = next(modules.parameters(), torch.empty(0)).device, fresh_seed()
    checkpoint = checkpoint or Checkpoint()

    rotate = options.optimizer == "soap"
    optimizers = [
        SOAP(m.parameters(), options.betas, options.weight_decay, rotate) for m in modules
    ]
    moments = [tensor for optimizer in optimizers for tensor in optimizer.state()]
    weights = [stack.weight for optimizer in optimizers for stack in optimizer.stacks]
    means = [weight.clone() for weight in weights]
    steppers = [
        _Stepper(objective, optimizer, options, rows, derive_seed(seed, "batches", i), static)
        for i, (objective, optimizer) in enumerate(zip(objectives, optimizers, strict=True))
    ]

    def take_steps(block: range) -> Tensor:
        losses: list[Tensor] = []
        schedules = [stepper.steps(block, device) for stepper in steppers]

        for count, step in enumerate(zip(*schedules, strict=True), 1):
            losses += step

            for mean, weight in zip(means, weights, strict=True):
                mean.lerp_(weight, 1 / count)

        return torch.stack(losses).sum()

    def review() -> None:
        if validate is None:
            return

        modules.eval()

        with reseeded(derive_seed(seed, "validation"), device), _swapped(weights, means):
            losses = validate().cpu().nan_to_num(math.inf)
            state["last"] = losses, copy.deepcopy(modules.state_dict())

        if state["best"] is None or losses.mean() < state["best"][0].mean():
            state["best"] = state["last"]

        level = is_level(losses - state["best"][0], options.tolerance)
        state["stale"] = 0 if level else state["stale"] + 1
        state["idle"] = 0 if state["best"] is state["last"] else state["idle"] + 1

    def has_stalled() -> bool:
        return max(state["stale"], state["idle"] // 2) >= (options.patience or math.inf)

    state: dict[str, Any] = {"step": 0, "last": None, "best": None, "stale": 0, "idle": 0}

    if stage in checkpoint.stages:
        state.update(checkpoint.stages[stage])
        modules.load_state_dict(state["weights"])
        _copy(state["moments"], moments)
    else:
        review()

    with tqdm(
        None, stage, options.steps, False, initial=state["step"], disable=not progress
    ) as bar:
        while state["step"] < options.steps and not has_stalled():
            block = range(state["step"], min(state["step"] + options.validate_every, options.steps))
            modules.train()

            with reseeded(derive_seed(seed, "steps", block.start), device):
                total = take_steps(block)

            if not total.isfinite():
                raise FloatingPointError(
                    f"Training diverged: the loss was NaN or infinite by step {block.stop}. "
                    "A lower learning_rate may help."
                )

            review()
            state.update(
                step=block.stop, weights=copy.deepcopy(modules.state_dict()), moments=moments
            )
            checkpoint.update(stage, state)
            bar.update(len(block))

    for optimizer in optimizers:
        optimizer.release()

    modules.eval()

    if validate is None:
        return Outcome(torch.empty(0), False)

    overfitted = state["stale"] > 0 or state["step"] < options.steps
    losses, kept = state["best" if overfitted else "last"]
    modules.load_state_dict(kept)

    best_step = state["step"] - state["idle"] * options.validate_every

    return Outcome(losses, overfitted, best_step / options.steps)


class _Stepper:
    r"""Updates one objective, with all that the host contributes to a block sent ahead of it."""

    def __init__(
        self,
        objective: Objective,
        optimizer: SOAP,
        options: TrainingOptions,
        rows: int,
        seed: int,
        static: bool,
    ) -> None:
        self.objective, self.optimizer, self.options = objective, optimizer, options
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


def is_level(excess: Tensor, tolerance: float) -> bool:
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
