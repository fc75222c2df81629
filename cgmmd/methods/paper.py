r"""CGMMD as the paper gives it: Algorithm 1, and the variants of its appendices."""

import math
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from cgmmd.data.arrays import as_rows, check_lengths
from cgmmd.data.images import Rows, is_image, sample_of
from cgmmd.losses.components import mixture_loss
from cgmmd.losses.discrepancy import edge_terms, self_pair_terms
from cgmmd.losses.embedding import resnet_embedding
from cgmmd.losses.graphs import Edges, Graph, batch_graph, discrete_graph, global_graph
from cgmmd.losses.kernels import make_kernel, weighted_sum
from cgmmd.methods.closed_form import conditional_mmd
from cgmmd.methods.paper_options import PaperOptions
from cgmmd.networks.generators import Generator, JoinedGenerator, UserGenerator
from cgmmd.networks.layers import MLP, ResidualMLP
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.networks.paper import ConvolutionalGenerator
from cgmmd.networks.patchwise import image_generator
from cgmmd.networks.trunk import TrunkGenerator
from cgmmd.neural import NeuralSampler
from cgmmd.options import Absent
from cgmmd.randomness import normal, uniform
from cgmmd.training.loop import Objective

__all__ = ["PaperCGMMD"]

VALIDATION_DRAWS, IMAGE_VALIDATION_DRAWS = 8, 3
LOGIT_PACE = 0.2  # faster weights would drop components before these have found their places


class PaperCGMMD(NeuralSampler):
    r"""Trains a generator :math:`g(\eta, x)` to minimise the nearest-neighbour estimate of
    :math:`E \, \mathrm{MMD}^2(P_{Y \mid X}, P_{g(\eta, X) \mid X})`, with the paper's settings.

    References:
        | One-shot Conditional Sampling: MMD meets Nearest Neighbors (Chatterjee et al., 2025)
        | https://arxiv.org/abs/2509.25507
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20},
        "full": {"steps": 50_000},
    }
    has_own_generator = True

    options: PaperOptions
    network: Generator

    @property
    def respects_walls(self) -> bool:  # type: ignore[override]
        return self.options.generator == "mixture"

    @property
    def is_static(self) -> bool:  # type: ignore[override]
        return isinstance(self.options.generator, str) and self.options.graph != "discrete"

    @property
    def _runs_others_code(self) -> bool:
        o = self.options

        return (
            super()._runs_others_code or not isinstance(o.generator, str) or o.embedding is not None
        )

    def _summary_losses(self, generator: TrunkGenerator, x: Tensor, y: Tensor) -> Tensor:
        return conditional_mmd([generator], x, y)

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
                d, p, o.width, o.depth, o.components, walls, o.curved, LOGIT_PACE
            )

        kind = MLP if o.generator == "mlp" else ResidualMLP

        return JoinedGenerator(kind(m + d, p, o.width, o.depth), m)

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        o = self.options

        if o.generator != "mixture":
            self._refuse_unused(["components", "curved"], "the generator is not the mixture")
        if not isinstance(o.generator, str):
            self._refuse_unused(["width", "depth"], "the generator is your own")
        if o.generator == "convolutional":
            self._refuse_unused(["depth"], "the image's size sets that generator's")
        if all(name != "fourier" for name, *_ in o.kernel_terms()):
            self._refuse_unused(["fourier_features"], "the kernel is not 'fourier'")

        terms, targets = o.kernel_terms(), sample_of(y)[0]
        kernels = [
            make_kernel(name, h, targets, o.fourier_features, self.y_shape) for name, h, _ in terms
        ]
        self._kernel = weighted_sum(kernels, [weight for *_, weight in terms])

        super()._learn(x, y, held_out)

    def _objective(self, x: Rows, y: Rows) -> Objective:
        o = self.options

        if o.sums_components:
            return super()._objective(x, y)
        if o.graph == "groups":
            raise ValueError("graph='groups' is not the paper's: use the method cgmmd.")

        graph = None if o.graph == "self" else self._graph(x)
        kept = self._noise(len(x), o.draws) if o.fixed_noise else None

        def loss(rows: Tensor) -> Tensor:
            edges = None if graph is None else graph(rows)
            rows = rows if edges is None else edges.rows
            noise = self._noise(len(rows), o.draws) if kept is None else kept[rows]

            return self._discrepancy(noise, x[rows], y[rows], edges)

        return Objective(self.network, loss)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        if (o := self.options).sums_components:
            mixture = cast(MixtureGenerator, self.network)
            draws = o.draws if mixture.training else max(2, 2 * VALIDATION_DRAWS // o.components)

            return mixture_loss(mixture, x, y, self._kernel, draws, o.l1)

        draws = IMAGE_VALIDATION_DRAWS if is_image(self.y_shape) else VALIDATION_DRAWS

        return self._discrepancy(self._noise(len(x), draws), x, y, None)

    def _chunk(self, n: int) -> int:
        if isinstance(self.network, MixtureGenerator):
            return self.network.chunk(n, self._chunk_size)

        return self._chunk_size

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


def _through_choices(terms: Tensor, *log_chances: Tensor) -> Tensor:
    r"""Keeps the terms' values, and adds the score-function gradient of the choices behind them."""

    advantage, total = (terms - terms.mean()).detach(), torch.stack(log_chances).sum(dim=0)

    return terms + advantage * (total - total.detach())
