r"""What CGMMD and its likelihood-trained sibling share: how a mixture is sized and chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from cgmmd.data.images import Rows
from cgmmd.devices import in_float32
from cgmmd.networks.committee import folds
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.neural import MAX_VALIDATION_ROWS, USUAL_ROWS, VALIDATION_PARTS, NeuralSampler
from cgmmd.options import Count, NonNegative, Positive
from cgmmd.training.loop import TrainingOptions, is_level

__all__ = ["FEW_ROWS", "MixtureOptions", "MixtureSampler"]

FEW_ROWS, MANY_ROWS = 2000, 50_000
MEMBERS, COMMITTEE_ROWS, MOST_TARGETS = 8, 5000, 32
DECAY_STEP, BLOCK_ROWS = 0.15, 16
CHUNK_DRAWS, CHUNK_VALUES = 2**15, {"cpu": 2**21, "cuda": 2**26}


@dataclass(frozen=True)
class MixtureOptions(TrainingOptions):
    r"""
    Arguments:
        components: The number of components. Unless it is set, it falls from 16 to 8 as targets
            grow in number, and to 2 if four or more targets overfit and two components do as well.
        members: The number of networks in the committee, each of which takes a batch in every
            step. Unless it is set, it is 8 below 5,000 rows.
        width: The width of the hidden layers. Unless it is set, it doubles from 50,000 rows.
        depth: The number of residual blocks, or of hidden layers.
    """

    components: Count = 16
    members: Count = 1
    width: Count = 32
    depth: Count = 3

    learning_rate: Positive = 1e-2
    weight_decay: NonNegative = 0.15
    patience: Count | None = 3


class MixtureSampler(NeuralSampler):
    r"""A sampler whose network for vectors is a :class:`MixtureGenerator`."""

    options: MixtureOptions

    @property
    def respects_walls(self) -> bool:  # type: ignore[override]
        return isinstance(self.network, MixtureGenerator)

    def _chunk(self, n: int) -> int:
        if not isinstance(self.network, MixtureGenerator):
            return self._chunk_size

        # Further draws at a condition need little memory, and share one pass of the encoder.
        values, rows = CHUNK_VALUES[self.device.type], self._chunk_size
        members, outputs = self.network.members, sum(self.network.sizes)
        rows = 1 + min(rows - 1, values // outputs) // members

        if members > 1:  # each draw has its own covariance
            values //= 1 + self.y_features // 4

        return min(n * rows, max(CHUNK_DRAWS, rows), 1 + values // (4 * self.y_features))

    def _sample_each(self, query: Tensor, n: int, seeds: Sequence[int]) -> Tensor:
        r"""Gives each row its own noise, and passes several rows through the network at once."""

        targets, network = self.encoding.y, self.network
        is_plain = isinstance(network, MixtureGenerator) and not self._runs_others_code

        if not is_plain or targets.may_reject or getattr(self.options, "noise", "") == "uniform":
            return super()._sample_each(query, n, seeds)

        size, source = min(BLOCK_ROWS, 1 + self._chunk(n) // n), torch.Generator(self.device)
        blocks, width = [], cast(MixtureGenerator, network).noise_features

        with in_float32(self.device), torch.no_grad():
            noise = torch.zeros(size, width, n, device=self.device)

            for i in range(0, len(query), size):
                for own, seed in zip(noise, seeds[i : i + size], strict=False):
                    own.normal_(generator=source.manual_seed(seed))

                # Every block is full, or a row's rounding would depend on the size of the query.
                x = self.encoding.x.encode_query(query[i : i + size])
                u = network(noise.mT, F.pad(x, (0, 0, 0, size - len(x))))[: len(x)]
                blocks.append(targets.within_bounds(targets.decode(u)).to(targets.dtype))

        return torch.cat(blocks)

    @property
    def _components(self) -> int:
        return min(16, max(8, 48 // self.y_features))

    @property
    def _can_have_members(self) -> bool:
        return self.image_shape is None

    def _vector_options(self) -> dict[str, Any]:
        options = super()._vector_options() | {"components": self._components}
        o = self._options_over({})

        if self.preset == "cpu" and self.n_train >= MANY_ROWS:
            options |= {"width": 2 * o.width}

        is_usual = getattr(o, "generator", "mixture") == "mixture" and o.optimizer == "soap"
        is_small = 2 * MEMBERS <= self.n_train < COMMITTEE_ROWS and self.y_features <= MOST_TARGETS
        suits = is_usual and is_small and self._can_have_members and o.validation > 0

        if self._chosen.get("members", MEMBERS if suits else 1) != 1:
            options |= {"members": MEMBERS, "batch_size": 64, "tolerance": 1.0}
            options["components"] = min(options["components"], 10)

            if self.preset != "smoke":
                options |= {"steps": round(0.75 * o.steps), "validate_every": 50}
                options["patience"] = o.patience and o.patience + 2
        elif is_usual and self.preset != "smoke" and self.n_train < USUAL_ROWS:
            options["weight_decay"] = self._firm_decay()

        return options

    def _firm_decay(self) -> float:
        r"""SOAP does not decay biases, so this leaves a flexible law that varies little with x."""

        size = max(self.n_train / USUAL_ROWS, 0.03)
        scarcity = min(max(FEW_ROWS / self.n_train, 1), 4) ** 0.5

        return self._options_over({}).weight_decay + DECAY_STEP * (scarcity / size - 1)

    def _simpler_options(self) -> dict[str, Any]:
        r"""Returns the changes for a second training, after one that has overfitted.

        Among many targets, it learns a bulk and a component for far ones. On few rows, it decays
        its weights firmly.
        """

        o, changes = self.options, dict[str, Any]()

        if o.members > 1 and self.n_train < FEW_ROWS:
            changes = {"weight_decay": max(o.weight_decay, self._firm_decay())}
            changes |= {"steps": -(-2 * o.steps // 3), "batch_size": 32}
            changes["components"] = min(self._components, 12)
        if self.y_features > 3 and "components" not in self._chosen:
            decay = changes.get("weight_decay", o.weight_decay) + 3 * min(
                DECAY_STEP, o.weight_decay
            )
            changes = {"components": 2, "weight_decay": decay, "steps": -(-o.steps // 2)}
            changes["patience"] = o.patience and -(-o.patience // 2)

        return changes

    def _train(self, x: Rows, y: Rows) -> None:
        if (members := self.options.members) == 1:
            return super()._train(x, y)
        if not self._can_have_members or len(x) < members:
            raise ValueError("members need as many rows of vectors, and the mixture on self-pairs.")

        self._members_rows, held = folds(x[:], members)

        # Each part of the validation has as many rows of each member.
        parts = min(VALIDATION_PARTS, held.shape[1])
        size = min(held.shape[1], MAX_VALIDATION_ROWS // members) // parts
        held = held[:, : parts * size].view(members, parts, size).transpose(0, 1).flatten()

        self.network = self._started(x, y)
        self._learn(x, y, (x[held], y[held]) if self.options.validation else None)

        if self.options.validation:
            rows = held.view(parts, members, size).transpose(0, 1).flatten()
            cast(MixtureGenerator, self.network).widen(x[rows], y[rows])

    def _started(self, x: Rows, y: Rows) -> Any:
        network = super()._started(x, y)

        if self.options.members > 1:
            network.features.start_members(x, y, self._members_rows)

        return network

    def _batch(self, x: Rows, y: Rows, rows: Tensor) -> tuple[Tensor, Tensor]:
        own = rows if self.options.members == 1 else self._members_rows[:, rows].flatten()

        return super()._batch(x, y, own)

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        rows = len(x) - len(x) // self.options.members * (self.options.members > 1)
        outcome = self._optimize([self._objective(x, y)], rows, held_out)
        is_free = isinstance(self.network, MixtureGenerator) and self.image_shape is None
        changes = {n: v for n, v in self._simpler_options().items() if n not in self._chosen}

        is_early = "weight_decay" in changes and outcome.progress < 0.5

        if not (outcome.overfitted and is_free and (changes.get("components") == 2 or is_early)):
            return

        first = self.network, self.options
        self.options = replace(self.options, **changes)
        self.network = self._started(x, y)
        simple = self._optimize([self._objective(x, y)], rows, held_out, stage="a simpler law")

        # The simpler law wins a tie, unless the rows are too few to tell any two laws apart.
        tolerance = self.options.tolerance * min(1, self.n_train / FEW_ROWS)

        if not is_level(simple.losses - outcome.losses, tolerance):
            self.network, self.options = first
