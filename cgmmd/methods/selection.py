r"""Held-out rows choose among four generators. `cgmmd` and `mdn` each add their loss to this."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from cgmmd.data.images import Rows, sample_of
from cgmmd.networks.blend import Blend
from cgmmd.networks.chain import ChainGenerator
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.networks.trunk import DensityGenerator, TrunkGenerator, trunks
from cgmmd.neural import USUAL_ROWS, NeuralSampler
from cgmmd.options import Count, LogRange, NonNegative, Positive, SearchSpace
from cgmmd.training.calibration import prune, widen
from cgmmd.training.loop import Objective, Training, TrainingOptions
from cgmmd.training.race import race
from cgmmd.training.validation import in_parts

__all__ = ["Candidate", "Selection", "SelectionOptions"]

Candidate = Literal["linear", "smooth", "mixture", "chain"]

COSTS = {"linear": 0, "smooth": 1, "mixture": 2, "chain": 3}  # of a draw, in order
TIE = 0.002  # the loss for each target that a step in cost must gain
OPTIMISM = 1.5  # what a summed loss gains by luck, as the weights were chosen on the same rows
MOST_CHAINED = 32
DECAYS = {"smooth": 4.0, "mixture": 1.0, "chain": 3.0}  # times the option weight_decay
LEAST_BATCH, VALIDATION_BATCH = 64, 512


@dataclass(frozen=True)
class SelectionOptions(TrainingOptions):
    r"""
    Arguments:
        generator: `"linear"`, `"smooth"`, `"mixture"` or `"chain"`. With `"auto"`, held-out rows
            choose one of them, or two.
        components: The number of components in the mixture, and in each head of the chain. Unless
            it is set, a head has 6, and the mixture has fewer for more targets.
        width: The width of the hidden layers.
        depth: The number of residual blocks, or of hidden layers.
    """

    generator: Literal["auto"] | Candidate = "auto"
    components: Count | None = None
    width: Count = 32
    depth: Count = 3

    steps: Count = 1500
    learning_rate: Positive = 1.5e-2
    weight_decay: NonNegative = 0.15
    clip: Positive | None = 3.0
    validate_every: Count = 50
    tolerance: NonNegative = 1.0
    patience: Count | None = 5

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(4e-3, 3e-2),
        "weight_decay": LogRange(0.02, 1),
        "width": (16, 32, 48, 64),
        "depth": (2, 3, 4),
    }


class Selection(NeuralSampler):
    r"""Trains the candidates in a race, and keeps the one or the pair with the least held-out loss.

    - `linear` is the least-squares fit with Gaussian residuals, which needs no training.
    - `smooth` is a small mixture with a strong weight decay, which varies little with x.
    - `mixture` is a mixture of Gaussians over all targets.
    - `chain` draws each target from a mixture of its own, given the earlier ones.

    Attributes:
        component_budget: The mixture's components times the targets, within limits.
        kept: The names of the candidates that draws come from.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {**NeuralSampler.presets, "smoke": {"steps": 10}}
    component_budget: ClassVar[int]
    is_static = respects_walls = True

    options: SelectionOptions
    network: DensityGenerator
    kept: list[str]

    @abstractmethod
    def _losses(self, generators: Sequence[TrunkGenerator], x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the losses :math:`(B,)` of the equal mixture of some generators."""

    def _vector_options(self) -> dict[str, Any]:
        growth = min(max(self.n_train / USUAL_ROWS, 1) ** 0.3, 2)
        width = 8 * round(self._options_over({}).width * growth / 8)

        batch_size = max(round(self._options_over({}).batch_size / self._scarcity), LEAST_BATCH)
        sizes = {"width": width, "batch_size": batch_size} if self.preset == "cpu" else {}

        return super()._vector_options() | sizes

    @property
    def _scarcity(self) -> float:
        return max(USUAL_ROWS / self.n_train, 1) ** 0.5

    def _start_and_learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        candidates = self._started_candidates(self._names(held_out is not None), x, y)
        trainings = [
            self._training(name, generator, x, y, held_out)
            for name, generator in candidates.items()
            if name != "linear"
        ]
        race(trainings, progress=self.progress)

        self.kept = list(candidates) if held_out is None else self._best(candidates, *held_out)
        self.network = _joined(kept := [candidates[name] for name in self.kept]).eval()

        # The spread of the least-squares fit is cross-validated already, on many more rows.
        if held_out is not None and self.kept != ["linear"]:
            losses = partial(self._held_out_losses, kept, *held_out)
            widen(self.network, lambda: float(losses().mean()), len(held_out[0]))
            prune(self.network, *map(torch.cat, zip(sample_of(x, y), held_out, strict=True)))

    def _names(self, can_choose: bool) -> list[str]:
        o, can_chain = self.options, 1 < self.y_features <= MOST_CHAINED

        if o.generator == "linear":
            unused = {field.name for field in fields(o)} - {"generator", "summary", "validation"}
            self._refuse_unused(unused, "generator='linear' is not trained")
        if o.generator == "chain" and self.y_features > MOST_CHAINED:
            raise ValueError(f"The chain takes at most {MOST_CHAINED} targets, once encoded.")

        if o.generator != "auto":
            return [o.generator]
        if can_choose:
            return ["linear", "smooth", "mixture", *["chain"] * can_chain]

        return ["linear" if o.validation else "chain" if can_chain else "mixture"]

    def _candidate(self, name: str) -> TrunkGenerator:
        o, d, p, walls = self.options, self.x_features, self.y_features, self.support.walls_if_any

        if name == "chain":
            return ChainGenerator(d, p, o.width, o.depth, o.components or 6, walls)

        usual = o.components or min(max(self.component_budget // p, 4), 16)
        few = o.components if o.generator == "smooth" else None
        few = few or min(usual, max(16 // p, 2), 6)
        components = {"linear": 1, "smooth": few, "mixture": usual}[name]
        width, depth = (1, 0) if name == "linear" else (o.width, o.depth)

        # Among many targets, fast weights drop components before these have found their modes.
        return MixtureGenerator(d, p, width, depth, components, walls, False, max(1 / p, 0.1))

    def _started_candidates(self, names: list[str], x: Rows, y: Rows) -> dict[str, TrunkGenerator]:
        candidates, pairs = {}, sample_of(x, y)

        for name in names:
            self.kept = [name]
            candidates[name] = generator = self._new_network()

            if name == names[0]:
                (features := generator.features).start_from(*pairs)

            generator.features.load_state_dict(features.state_dict())
            generator.start_from(*pairs)

        return candidates

    def _training(
        self,
        name: str,
        generator: TrunkGenerator,
        x: Rows,
        y: Rows,
        held_out: tuple[Tensor, Tensor] | None,
    ) -> Training:
        # On few rows the best decay differs most between problems, so the candidates move apart.
        scarcity = self._scarcity if name == "smooth" else 1 / self._scarcity
        decay = self.options.weight_decay * DECAYS[name] * scarcity
        options = replace(self.options, weight_decay=decay)

        def loss(rows: Tensor) -> Tensor:
            return self._losses([generator], *self._batch(x, y, rows)).mean()

        validate = held_out and partial(self._held_out_losses, [generator], *held_out)
        settings = options, validate, self.checkpoint, name, self.is_static

        return Training([Objective(generator, loss)], len(x), *settings)

    @torch.no_grad()
    def _held_out_losses(self, generators: list[TrunkGenerator], x: Tensor, y: Tensor) -> Tensor:
        batches = zip(x.split(VALIDATION_BATCH), y.split(VALIDATION_BATCH), strict=True)

        return in_parts(torch.cat([self._losses(generators, *batch) for batch in batches]))

    def _best(self, candidates: dict[str, TrunkGenerator], x: Tensor, y: Tensor) -> list[str]:
        def charged(names: Sequence[str]) -> float:
            loss = self._held_out_losses([candidates[name].eval() for name in names], x, y).mean()
            cost = sum(COSTS[name] for name in names) + len(names)
            loss = loss + OPTIMISM / len(x) * ([*names] != ["linear"])

            return float(loss.nan_to_num(torch.inf)) + TIE * self.y_features * cost

        losses: dict[tuple[str, ...], float] = {(name,): charged([name]) for name in candidates}
        (best,) = min(losses, key=losses.__getitem__)
        losses |= {pair: charged(pair) for pair in combinations(candidates, 2) if best in pair}

        return list(min(losses, key=losses.__getitem__))

    def _build(self) -> DensityGenerator:
        return _joined([self._candidate(name) for name in self.kept])

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self._losses(trunks(self.network), x, y).mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)

    def _structure(self) -> list[str]:
        return self.kept

    def _restore(self, structure: list[str]) -> None:
        self.kept = structure


def _joined(generators: Sequence[TrunkGenerator]) -> DensityGenerator:
    return generators[0] if len(generators) == 1 else Blend(generators)
