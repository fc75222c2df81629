r"""The training of a summary network, together with a small generator that it conditions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cgmmd.data.sequences import Sequences
from cgmmd.data.targets import Targets
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.networks.summaries import Summary
from cgmmd.randomness import Initialisation, normal
from cgmmd.training.checkpoint import Checkpoint
from cgmmd.training.loop import Objective, Training, TrainingOptions
from cgmmd.training.race import race
from cgmmd.training.validation import in_parts

__all__ = ["SummaryTraining"]

STEPS = {"smoke": 10, "cpu": 1600, "full": 10_000}
BATCH_LENGTH, LEAST_BATCH, MOST_BATCH = 2**14, 16, 256  # the first is that of all rows together
WIDTH, COMPONENTS = 32, 3
OPTIONS = TrainingOptions(learning_rate=1.5e-2, weight_decay=0.3, clip=3.0, patience=4)


class SummaryTraining(NamedTuple):
    r"""
    Arguments:
        losses: The losses :math:`(B,)` of a generator, given summaries and targets.
        preset: The training budget.
        checkpoint: Where to keep and find the state.
        progress: Whether to show progress.
    """

    losses: Callable[[MixtureGenerator, Tensor, Tensor], Tensor]
    preset: str
    checkpoint: Checkpoint
    progress: bool

    def run(self, summary: Summary, x: Sequences, y: Tensor, targets: Targets, held: int) -> None:
        r"""Takes x in standard units and y in the user's. The last `held` rows pick the weights."""

        targets = targets.as_encoded(y)
        count, y, walls = len(y) - held, targets.encode(y), targets.support.walls_if_any
        y[:, targets.scaler.constant] = normal(len(y), 1, device=y.device)
        held_x = x.subset(torch.arange(count, len(y), device=y.device))

        with Initialisation():
            head = MixtureGenerator(summary.features, y.shape[1], WIDTH, 1, COMPONENTS, walls)

        head.to(y.device).start_from(y.new_zeros(count, summary.features), y[:count])

        def loss(rows: Tensor) -> Tensor:
            given = summary.of(x.subset(rows))

            return self.losses(head, given, targets.with_fresh_noise(y[rows])).mean()

        @torch.no_grad()
        def validate() -> Tensor:
            return in_parts(self.losses(head, summary.of(held_x), y[count:]))

        objective = Objective(nn.ModuleList([summary, head]), loss)
        settings = self._options(x), validate if held else None, self.checkpoint, "summary", False

        race([Training([objective], count, *settings)], "summary", self.progress)

    def _options(self, x: Sequences) -> TrainingOptions:
        batch_size = min(max(BATCH_LENGTH * len(x) // len(x.values), LEAST_BATCH), MOST_BATCH)

        return replace(OPTIONS, steps=STEPS[self.preset], batch_size=batch_size)
