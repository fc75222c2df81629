r"""The conditional generator based on the maximum mean discrepancy (CGMMD)."""

import math
from functools import partial
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from cgmmd.data.arrays import as_rows, check_lengths
from cgmmd.data.images import Rows, image_budget, is_image, sample_of
from cgmmd.losses.discrepancy import edge_terms, self_pair_terms
from cgmmd.losses.embedding import resnet_embedding
from cgmmd.losses.graphs import Edges, Graph, batch_graph, discrete_graph, global_graph
from cgmmd.losses.groups import fellows, group_loss, repeats_often
from cgmmd.losses.kernels import make_kernel, weighted_sum
from cgmmd.losses.local import Units, mixture_loss
from cgmmd.method_options import CGMMDOptions, PaperOptions
from cgmmd.mixture_sampler import FEW_ROWS, MixtureSampler
from cgmmd.networks.generators import Generator, JoinedGenerator, UserGenerator
from cgmmd.networks.layers import MLP, ResidualMLP
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.networks.paper import ConvolutionalGenerator
from cgmmd.networks.patchwise import image_generator
from cgmmd.neural import USUAL_ROWS
from cgmmd.options import Absent
from cgmmd.randomness import normal, uniform
from cgmmd.training.loop import Objective

__all__ = ["CGMMD", "PaperCGMMD"]

VALIDATION_DRAWS, IMAGE_VALIDATION_DRAWS = 8, 3
LOGIT_PACE = 0.2  # faster weights would drop components before these have found their places
TARGETS_PER_DRAW = 8  # in a group
LOSS_OPTIONS = {
    "graph",
    "kernel",
    "bandwidth",
    "kernel_weights",
    "draws",
    "batch_size",
    "fixed_noise",
    "l1",
}


class CGMMD(MixtureSampler):
    r"""Trains a generator :math:`g(\eta, x)` to minimise an estimate of
    :math:`E \, \mathrm{MMD}^2(P_{Y \mid X}, P_{g(\eta, X) \mid X})`, and draws in one pass.

    The options are those of :class:`cgmmd.method_options.CGMMDOptions`.

    References:
        | One-shot Conditional Sampling: MMD meets Nearest Neighbors (Chatterjee et al., 2025)
        | https://arxiv.org/abs/2509.25507

    Example:
        >>> x = torch.randn(500, 3)
        >>> y = x[:, :2] + torch.randn(500, 2)
        >>> CGMMD(steps=10).fit(x, y).sample(x[:4], n=100).shape
        torch.Size([4, 100, 2])
    """

    has_own_generator = True

    options: CGMMDOptions
    network: Generator

    @property
    def is_static(self) -> bool:  # type: ignore[override]
        return isinstance(self.options.generator, str) and self.options.graph != "discrete"

    @property
    def _runs_others_code(self) -> bool:
        o = self.options

        return (
            super()._runs_others_code or not isinstance(o.generator, str) or o.embedding is not None
        )

    @property
    def _can_have_members(self) -> bool:
        return super()._can_have_members and self._options_over({}).sums_components

    def _vector_options(self) -> dict[str, Any]:
        options, o = super()._vector_options(), self._options_over({})

        if not o.sums_components:
            return options | {"draws": 8}

        # A kernel with a scale loses sight of the targets as the local units shrink.
        is_log = all(name == "log" for name, *_ in o.kernel_terms())
        options["local_units"] = is_log
        options["marginals"] = o.marginals * (is_log and self.y_features > 2)

        if self.y_features > 4 and self.preset != "smoke":  # MMD overfits many targets early
            options["weight_decay"] *= min(self.y_features / 2.5, 4) ** min(1, self.n_train / 5000)

        # Without marginal terms steps are cheap, and thin curves repay a longer, firmer training.
        is_single = self._chosen.get("members", options.get("members", 1)) == 1

        if self.y_features <= 2 and self.preset == "cpu" and self.n_train >= FEW_ROWS and is_single:
            options["steps"] = round(1.5 * options["steps"])
            options["weight_decay"] += 1.5 * o.weight_decay * min(1, USUAL_ROWS / self.n_train)
            options["bandwidth"] = 0.2
            options["patience"] = options["patience"] and 2 * options["patience"]

        # AdamW decays biases too, which would keep a stray component from losing its weight.
        return options | ({"weight_decay": 0.0} if o.optimizer == "adamw" else {})

    def _simpler_options(self) -> dict[str, Any]:
        changes = super()._simpler_options()

        return changes | ({"draws": 4} if changes.get("components") == 2 else {})

    def _image_options(self) -> dict[str, Any]:
        options = {
            **image_budget(self.preset, self.image_shape or (), self.n_train, steps=8000),
            "generator": "patches",
            "width": 96 if self.preset == "full" else 48,
            "depth": 3,
            "learning_rate": 4e-3,
            "weight_decay": 0.1,
            "draws": 8,
            "bandwidth": 0.03,
        }

        if is_image(self.y_shape):
            # A bounded kernel that is narrower than the distances between images has no gradient.
            choices = self._chosen.get("graph"), self._chosen.get("generator")
            usual = "log" if "groups" in choices or "mixture" in choices else "patches"
            kernel = self._chosen.get("kernel", usual)
            bandwidth = 0.18 if kernel in ("patches", "log") else "sqrt_p"
            options |= {"draws": 2, "kernel": kernel, "bandwidth": bandwidth}

        return options

    def _reads_batches(self) -> bool:
        return self.options.generator != "mixture"

    def _build(self) -> Generator:
        o, d, p, walls = self.options, self.x_features, self.y_features, self.support.walls_if_any
        m = o.noise_features or p + 2

        if isinstance(o.generator, Absent):
            o.generator()
        if isinstance(o.generator, nn.Module):
            return UserGenerator(o.generator, m, self.x_shape or (1,), p)
        if o.generator == "patches":
            return image_generator(
                self.x_shape or (1,), self.encoding.y.standard_bounds, o.width, o.depth
            )
        if o.generator == "convolutional":
            return ConvolutionalGenerator(
                self.x_shape or (1,), self.encoding.y.standard_bounds, o.width
            )
        if o.generator == "mixture":
            return MixtureGenerator(
                d, p, o.width, o.depth, o.components, walls, o.curved, LOGIT_PACE, o.members
            )

        kind = MLP if o.generator == "mlp" else ResidualMLP

        return JoinedGenerator(kind(m + d, p, o.width, o.depth), m)

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        if self._suits_groups(x):
            draws = max(8, self._image_options()["batch_size"])
            groups = {"graph": "groups", "kernel": "log", "batch_size": 2, "draws": draws}
            self.options = self._options_over(self._image_options() | groups | {"tolerance": 1.5})

        o = self.options

        if not o.sums_components and any(map(self._chosen.get, ("local_units", "marginals"))):
            raise ValueError("local_units and marginals need the mixture and graph='self'.")
        if o.sums_components and o.marginals and "fourier" in (t[0] for t in o.kernel_terms()):
            raise ValueError("kernel='fourier' cannot take single targets: set marginals=0.")

        terms, targets = o.kernel_terms(), sample_of(y)[0]
        kernels = [
            make_kernel(name, h, targets, o.fourier_features, self.y_shape) for name, h, _ in terms
        ]
        self._kernel = weighted_sum(kernels, [weight for *_, weight in terms])

        if o.graph == "groups":
            return self._learn_groups(x[:], y, held_out)

        super()._learn(x, y, held_out)

    def _objective(self, x: Rows, y: Rows) -> Objective:
        o = self.options

        if o.sums_components:
            units: Units = "local" if o.local_units else "standard"
            marginals = o.marginals * (o.components > 2)  # among fewer, they only add noise

            loss_of = partial(self._mixture_loss, units=units, marginals=marginals)

            return Objective(self.network, lambda rows: loss_of(*self._batch(x, y, rows)))

        graph = None if o.graph == "self" else self._graph(x)
        kept = self._noise(len(x), o.draws) if o.fixed_noise else None

        def loss(rows: Tensor) -> Tensor:
            edges = None if graph is None else graph(rows)
            rows = rows if edges is None else edges.rows
            noise = self._noise(len(rows), o.draws) if kept is None else kept[rows]

            return self._discrepancy(noise, x[rows], y[rows], edges)

        return Objective(self.network, loss)

    def _suits_groups(self, x: Rows) -> bool:
        r"""Tells whether y are images, their conditions repeat, and the loss was left to us."""

        is_free = self.options.kernel == "patches" and LOSS_OPTIONS.isdisjoint(self._chosen)

        return is_free and self._reads_batches() and isinstance(x, Tensor) and repeats_often(x)

    def _learn_groups(self, x: Tensor, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        o = self.options
        h, choose = o.bandwidth, fellows(x, TARGETS_PER_DRAW * o.draws)

        if not (is_image(self.y_shape) and self._reads_batches()):
            raise ValueError("graph='groups' needs y to be images, and a generator for them.")
        if o.kernel != "log" or not isinstance(h, float) or o.l1 or o.fixed_noise:
            raise ValueError("graph='groups' takes kernel='log', and no l1 or fixed_noise.")

        def loss(rows: Tensor) -> Tensor:
            return group_loss(self._draw(x[rows], o.draws), y[choose(rows)], self.y_shape, h)

        self._optimize([Objective(self.network, loss)], len(x), held_out)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        if (o := self.options).sums_components:
            return self._mixture_loss(x, y, "residual" if o.local_units else "standard", 0.0)

        draws = IMAGE_VALIDATION_DRAWS if is_image(self.y_shape) else VALIDATION_DRAWS

        return self._discrepancy(self._noise(len(x), draws), x, y, None)

    def _mixture_loss(self, x: Tensor, y: Tensor, units: Units, marginals: float) -> Tensor:
        o, generator = self.options, cast(MixtureGenerator, self.network)
        draws = o.draws if generator.training else max(2, 2 * VALIDATION_DRAWS // o.components)

        return mixture_loss(generator, x, y, self._kernel, draws, units, marginals, o.l1)

    def _draw(self, x: Tensor, n: int) -> Tensor:
        if self.options.noise == "gaussian":
            return self.network.draw(x, n)

        return self.network(self._noise(len(x), n), x)

    def _discrepancy(self, noise: Tensor, x: Tensor, y: Tensor, edges: Edges | None) -> Tensor:
        r"""Returns the estimate of ECMMD² on edges or on self-pairs, plus the ℓ1 term."""

        z, choices = self.network.with_choices(noise, x)

        if edges is None:
            terms = self_pair_terms(self._kernel, y, z)

            if choices is not None:
                first, second = torch.triu_indices(z.shape[1], z.shape[1], 1, device=z.device)
                terms = _through_choices(terms, choices[:, first], choices[:, second])

            loss = terms.mean()
        else:
            terms = edge_terms(self._kernel, y, z, edges.source, edges.target)

            if choices is not None:
                terms = _through_choices(terms, choices[edges.source], choices[edges.target])

            loss = (terms.mean(dim=1) * edges.weight).sum()

        if self.options.l1:
            errors = (z - y[:, None]).abs().mean(dim=-1)
            errors = errors if choices is None else _through_choices(errors, choices)
            loss = loss + self.options.l1 * errors.mean()

        return loss

    def _noise(self, rows: int, draws: int) -> Tensor:
        shape = rows, draws, self.network.noise_features

        if self.options.noise == "uniform":
            return math.sqrt(3) * (2 * uniform(*shape, device=self.device) - 1)

        return normal(*shape, device=self.device)

    def _graph(self, x: Rows) -> Graph:
        o = self.options

        if isinstance(o.embedding, str):
            x = resnet_embedding(x, self.x_shape or ())
        elif o.embedding is not None:
            with torch.no_grad():
                embedded = as_rows(o.embedding(self.encoding.x.decode(x[:])), "The embedding of x")

            check_lengths(x=x[:], embedding=embedded)
            x = embedded.to(x.device).reshape(len(x), -1)

        if o.graph == "global":
            return global_graph(x[:], o.k, o.search == "approximate")

        return batch_graph(x, o.k) if o.graph == "batch" else discrete_graph(x[:])


class PaperCGMMD(CGMMD):
    r"""CGMMD as Algorithm 1 of the paper, with the paper's settings as its defaults."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20},
        "full": {"steps": 50_000},
    }
    has_own_generator = True

    options: PaperOptions

    def _vector_options(self) -> dict[str, Any]:
        return {}

    def _image_options(self) -> dict[str, Any]:
        if not is_image(self.y_shape):
            return {}
        if self.preset != "cpu":
            smoke = {"steps": 2, "batch_size": 50} if self.preset == "smoke" else {}
            return {"generator": "convolutional", **smoke}

        # The batch is the paper's at any size, so larger images get fewer steps.
        steps = min(3000, max(200, 3000 * 28 * 28 // self.y_features))

        return {"generator": "convolutional", "steps": steps, "validate_every": 20}


def _through_choices(terms: Tensor, *log_chances: Tensor) -> Tensor:
    r"""Keeps the terms' values, and adds the score-function gradient of the choices behind them."""

    advantage, total = (terms - terms.mean()).detach(), torch.stack(log_chances).sum(dim=0)

    return terms + advantage * (total - total.detach())
