r"""Gradient-boosted trees on many quantiles, by CatBoost."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, ClassVar

import torch
from catboost import CatBoostRegressor
from pydantic import Field
from torch import Tensor, nn

from cgmmd.options import Count, Fraction, LogRange, Options, Positive, SearchSpace
from cgmmd.randomness import fresh_seed, normal
from cgmmd.sampler import Sampler
from cgmmd.training.validation import hold_out

__all__ = ["BoostedTrees", "from_quantiles"]

REACH = 2.5  # the normal score of the outermost quantiles: 0.6% and 99.4%


@dataclass(frozen=True)
class BoostingOptions(Options):
    r"""
    Arguments:
        trees: The most trees for each target.
        depth: Their depth.
        learning_rate: The factor on each tree.
        quantiles: The number of quantiles, which are evenly spaced as normal scores.
        validation: The share of rows held out to choose the number of trees.
        patience: The trees without a new best on those after which boosting stops.
    """

    trees: Count = 500
    depth: Annotated[int, Field(ge=1, le=16)] = 6
    learning_rate: Annotated[Positive, Field(le=1)] = 0.085
    quantiles: Annotated[int, Field(ge=2)] = 41
    validation: Fraction = 0.1
    patience: Count = 20

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(0.04, 0.4),
        "depth": (3, 4, 5, 6, 8),
        "quantiles": (11, 21, 41),
    }


class BoostedTrees(Sampler):
    r"""Minimises the pinball loss of many quantiles of :math:`Y_j \mid X, Y_{<j}`, for each target
    in turn, and draws by interpolating between them.

    References:
        | CatBoost: Unbiased Boosting with Categorical Features (Prokhorenkova et al., 2018)
        | https://arxiv.org/abs/1706.09516
    """

    label = "CatBoost on many quantiles, one target after another"
    tuning = "12 trials on two_moons and random problem 112"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"trees": 3, "depth": 3, "quantiles": 11},
        "full": {"trees": 5000, "learning_rate": 0.03, "patience": 100},
    }
    has_own_generator = True
    image_limit = 64, "It boosts trees for each of them in turn."
    network_calls = 0

    options: BoostingOptions
    network: "Boosters"

    def _build(self) -> "Boosters":
        return Boosters()

    def _train(self, x: Tensor, y: Tensor) -> None:
        x, y, held_out = hold_out(x, y, self.options.validation)
        self.network = self._build()

        for j in range(self.y_features):
            watched = held_out and _columns(*held_out, j)
            booster = self._booster().fit(*_columns(x, y, j), eval_set=watched)
            self.network.boosters.append(booster)

    def _booster(self) -> CatBoostRegressor:
        o = self.options
        levels = torch.special.ndtr(torch.linspace(-REACH, REACH, o.quantiles)).tolist()

        return CatBoostRegressor(
            loss_function=f"MultiQuantile:alpha={','.join(map(str, levels))}",
            iterations=o.trees,
            depth=o.depth,
            learning_rate=o.learning_rate,
            early_stopping_rounds=o.patience,
            random_seed=fresh_seed() % 2**31,
            thread_count=torch.get_num_threads(),
            allow_writing_files=False,
            logging_level="Silent",
        )

    def _draw(self, x: Tensor, n: int) -> Tensor:
        y = normal(len(x) * n, self.y_features, device=x.device)
        repeated, threads = x.repeat_interleave(n, dim=0), torch.get_num_threads()

        for j, booster in enumerate(self.network.boosters):
            inputs = _columns(repeated, y, j)[0] if j else x.cpu().numpy()
            quantiles = x.new_tensor(booster.predict(inputs, thread_count=threads))
            y[:, j] = from_quantiles(quantiles, y[:, j].view(len(inputs), -1)).flatten()

        return y.view(len(x), n, -1)

    def _training_pairs(self, x: Any, y: Any) -> tuple[Tensor, Tensor]:
        x, y = super()._training_pairs(x, y)

        # CatBoost refuses inputs that are all constant, as they are without a condition.
        return x + normal(*x.shape, device=x.device) * (x == x[0]).all(), y


def from_quantiles(quantiles: Tensor, noise: Tensor) -> Tensor:
    r"""Maps normal noise :math:`(B, n)` through each row's quantiles :math:`(B, Q)`.

    The map is linear between them, and goes on beyond the outermost, which gives Gaussian tails.
    """

    quantiles, last = quantiles.sort(dim=1).values, quantiles.shape[1] - 1
    place = (noise / REACH + 1) * (last / 2)
    below = place.floor().clamp(0, last - 1).long()

    return quantiles.gather(1, below).lerp(quantiles.gather(1, below + 1), place - below)


def _columns(x: Tensor, y: Tensor, j: int) -> tuple[Any, Any]:
    return torch.cat((x, y[:, :j]), dim=1).cpu().numpy(), y[:, j].cpu().numpy()


class Boosters(nn.Module):
    r"""One model for each target. Its state is CatBoost's own file, as a tensor of bytes."""

    def __init__(self) -> None:
        super().__init__()

        self.boosters: list[CatBoostRegressor] = []

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:  # type: ignore[override]
        with TemporaryDirectory() as folder:
            for j, booster in enumerate(self.boosters):
                booster.save_model(str(path := Path(folder, "model")))
                data = bytearray(path.read_bytes())
                state[f"{prefix}{j}"] = torch.frombuffer(data, dtype=torch.uint8)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:  # type: ignore[override]
        count = sum(name.startswith(prefix) for name in state)
        files = (state[f"{prefix}{j}"].cpu().numpy().tobytes() for j in range(count))
        self.boosters = [CatBoostRegressor().load_model(blob=data) for data in files]
