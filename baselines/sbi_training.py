r"""What the methods of sbi share. Its `theta` is our y."""

import io
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from sbi.inference import NPE
from torch import Tensor, nn
from tqdm.auto import tqdm

from cgmmd.data.scaling import Scaler
from cgmmd.data.sequences import Sequences
from cgmmd.networks.summaries import Summary
from cgmmd.options import Count, LogRange, Positive, SearchSpace
from cgmmd.sampler import Sampler
from cgmmd.summarising import SequencePairs, SummaryOptions
from cgmmd.training.checkpoint import Checkpoint

__all__ = ["SbiOptions", "SbiSampler", "quiet"]

MIN_ROWS = 10  # sbi holds out a tenth

# What a trainer's loop needs to go on, besides its network and its optimiser.
LOOP_STATE = (
    "epoch",
    "_summary",
    "_best_val_loss",
    "_best_model_state_dict",
    "_epochs_since_last_improvement",
)


@dataclass(frozen=True)
class SbiOptions(SummaryOptions):
    r"""The options of sbi's training loop, with sbi's defaults.

    Arguments:
        batch_size: The rows in a batch.
        learning_rate: Adam's learning rate.
        patience: The epochs without a new best on held-out rows after which training stops.
        max_epochs: The most epochs to train for, if any.
    """

    batch_size: Count = 200
    learning_rate: Positive = 5e-4
    patience: Count = 20
    max_epochs: Count | None = None

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(3e-4, 5e-3),
        "batch_size": (200, 350, 500, 1000),
        "layers": (3, 4, 5, 6),
        "width": (32, 50, 64, 100),
    }


class SbiSampler(Sampler):
    r"""A network of sbi, trained by sbi's own loop on all the pairs at once."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"max_epochs": 1},
        "full": {"patience": 50},
    }
    trainer_class: ClassVar[Any] = NPE
    fits_density = True
    image_limit: ClassVar[tuple[int, str] | None] = (
        2048,
        "Its flow takes time or memory in the square of that number.",
    )

    options: SbiOptions
    network: Any

    @abstractmethod
    def _config(self) -> Any:
        r"""Returns sbi's description of the network."""

    def _build(self) -> nn.Module:
        with quiet():
            return self._config_with(nn.Identity()).build(
                torch.randn(MIN_ROWS, self.y_features), torch.randn(MIN_ROWS, self.x_features)
            )

    def _train(self, x: Tensor, y: Tensor) -> None:
        with quiet():
            self._run(self._trainer(x, y), self.checkpoint)

    def _train_with_summary(self, series: SequencePairs) -> None:
        r"""Trains the summary as sbi's `embedding_net`, and then moves it into the encoding."""

        summary = series.new_summary(self.options.summary)
        x, y = summary.encoded(series.x), self._training_pairs(series.pairs.x, series.pairs.y)[1]

        with quiet():
            trainer = self._trainer(series.pairs.x.float(), y, embedding=_ByRow(summary, x))
            self._run(trainer, self.checkpoint)

        (trained,) = (module for module in self.network.modules() if isinstance(module, Summary))
        weights = {n: t for n, t in self.network.state_dict().items() if "embedding_net" not in n}

        conditions = series.conditions(trained.eval(), series.summaries(trained))
        zeros = torch.zeros_like(conditions.warps)
        conditions = replace(conditions, warps=zeros, scaler=Scaler.affine(zeros[0], zeros[0] + 1))

        self._configure(replace(self.encoding, x=conditions))
        self.network = self._new_network()
        self.network.load_state_dict(weights)

    def _config_with(self, embedding: nn.Module | None) -> Any:
        if self.options.summary is None:
            return self._config()

        return replace(self._config(), embedding_net=embedding, z_score_condition="none")

    def _draw(self, x: Tensor, n: int) -> Tensor:
        with quiet():
            return self.network.sample((n,), x).transpose(0, 1)

    def _trainer(
        self, x: Tensor, y: Tensor, prior: Any = None, embedding: nn.Module | None = None
    ) -> Any:
        if len(x) < MIN_ROWS:
            raise ValueError(f"sbi needs at least {MIN_ROWS} rows to train on, but has {len(x)}.")

        settings = {
            "device": str(self.device),
            "tracker": _NoTracker(),
            "show_progress_bars": False,
        }

        return self.trainer_class(
            prior, self._config_with(embedding), **settings
        ).append_simulations(y, x)

    def _run(self, trainer: Any, checkpoint: Checkpoint) -> None:
        o = self.options

        with tqdm(desc="training", unit=" epochs", leave=False, disable=not self.progress) as bar:
            _between_epochs(trainer, checkpoint, bar)

            try:
                self.network = trainer.train(
                    training_batch_size=o.batch_size,
                    learning_rate=o.learning_rate,
                    stop_after_epochs=o.patience,
                    max_num_epochs=o.max_epochs or 2**31 - 1,
                )
            except (AssertionError, ValueError) as error:
                if "NaN" not in str(error):
                    raise
                raise FloatingPointError(f"Training diverged: {error}") from error


class _ByRow(nn.Module):
    r"""Takes the numbers of rows :math:`(B, 1)`, since sbi's x must be rectangular."""

    def __init__(self, summary: Summary, x: Sequences) -> None:
        super().__init__()

        self.summary, self.subset = summary, lambda rows: x.subset(rows)  # so no copy copies x

    def forward(self, rows: Tensor) -> Tensor:
        device = self.summary.scaling.device

        return self.summary.of(self.subset(rows.flatten().long().to(device))).to(rows.device)


@contextmanager
def quiet() -> Iterator[None]:
    r"""Hides sbi's printing, and its advice on data that are already in standard units."""

    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def _between_epochs(trainer: Any, checkpoint: Checkpoint, bar: tqdm) -> None:
    r"""Makes a trainer save or restore its state before each epoch.

    sbi's public `resume_training` goes back to the best weights, which would change the result.
    """

    saved = [*filter(None, [checkpoint.get("sbi")])]

    def train_epoch(*arguments: Any) -> float:
        network, optimizer = trainer._neural_net, trainer.optimizer

        if saved:
            state = saved.pop()
            network.load_state_dict(state["weights"])
            optimizer.load_state_dict(state["optimizer"])
            vars(trainer).update(state["loop"])
            torch.set_rng_state(state["random"])
        elif checkpoint.is_due:
            state = {"weights": network.state_dict(), "optimizer": optimizer.state_dict()}
            state["loop"] = {name: getattr(trainer, name) for name in LOOP_STATE}
            checkpoint.update("sbi", deepcopy(state) | {"random": torch.get_rng_state()})

        bar.update(trainer.epoch - bar.n)

        return type(trainer)._train_epoch(trainer, *arguments)

    trainer._train_epoch = train_epoch


class _NoTracker:
    r"""Takes the place of sbi's tracker, which would write logs to the working directory."""

    log_dir = None

    def _ignore(self, *args: Any, **kwargs: Any) -> None: ...

    log_metric = log_metrics = log_params = add_figure = flush = _ignore
