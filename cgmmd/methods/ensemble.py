r"""Several fits of any method, of which each draw picks one at random.

On few rows, one network is sure of its own errors, and a tenth of the rows is too few to choose its
weights on. Members hold out different rows, and their disagreement widens the distribution where
the data leave it open.

References:
    | Simple and Scalable Predictive Uncertainty Estimation using Deep Ensembles
      (Lakshminarayanan et al., 2017)
    | https://arxiv.org/abs/1612.01474
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cgmmd.data.encoding import Encoding
from cgmmd.devices import in_float32
from cgmmd.networks.blend import Blend, InterleavedBlend, routed
from cgmmd.networks.trunk import DensityGenerator
from cgmmd.neural import USUAL_ROWS
from cgmmd.options import Count, Options, is_plain
from cgmmd.randomness import derive_seed, integers, reseeded
from cgmmd.sampler import Sampler
from cgmmd.summarising import summary_of

__all__ = ["Ensemble", "EnsembleOptions"]

MOST_MEMBERS, BLOCK_ROWS = 5, 16
OWN_OPTIONS = {"members", "method", "options", "summary"}  # whatever a member has by these names


@dataclass(frozen=True)
class EnsembleOptions(Options):
    r"""
    Arguments:
        members: The number of fits, of which each draw picks one. Unless it is set, `cgmmd` and
            `mdn` take :math:`\sqrt{10000 / n}` for :math:`n` rows of vectors, from 1 to 5.
    """

    members: Count = 1


class Ensemble(Sampler):
    r"""Fits a method several times under one encoding. The method knows nothing of that.

    A subclass names the method in :meth:`_method`.

    Attributes:
        members: The fitted samplers.
    """

    options: EnsembleOptions
    members: Sequence[Sampler] = ()
    _blend: type[Blend] = Blend

    @abstractmethod
    def _method(self, name: str | None = None) -> type[Sampler]:
        r"""Returns the class of the members. A model file gives the name that it had."""

    def _member_options(self) -> dict[str, Any]:
        return {name: value for name, value in self._chosen.items() if name != "members"}

    def _vector_options(self) -> dict[str, Any]:
        members = min(max(round((USUAL_ROWS / self.n_train) ** 0.5), 1), MOST_MEMBERS)

        return {} if self.preset == "smoke" else {"members": members}

    def _configure(self, encoding: Encoding) -> None:
        super()._configure(encoding)

        self.members, self._blend = self._new_members(self._method(), self._member_options()), Blend

        for member in self.members:
            member._configure(encoding)

    def _new_members(self, method: type[Sampler], options: dict[str, Any]) -> list[Sampler]:
        seeds = (derive_seed(self.seed, "member", i) for i in range(self.options.members))

        return [method(seed=s, device=self.device, preset=self.preset, **options) for s in seeds]

    def _training_pairs(self, x: Any, y: Any) -> tuple[Any, Any]:
        return self.members[0]._training_pairs(x, y)

    def _train(self, x: Tensor, y: Tensor) -> None:
        scope = self.checkpoint.scope

        for i, member in enumerate(self.members):
            member.checkpoint, member.progress = self.checkpoint, self.progress
            member._validation_rows = self._validation_rows
            self.checkpoint.scope = f"{scope}member {i}: "

            with reseeded(member.seed, self.device):
                member._train(x, y)

        self.network = self._joined()

        # The options show what the members used.
        used, own = self.members[0].options.as_dict(), self.options.as_dict()
        self.options = replace(
            self.options, **{n: used[n] for n in (used.keys() & own) - OWN_OPTIONS}
        )

    def _build(self) -> nn.Module:
        for member in self.members:
            member.network = member._build()

        return self._joined()

    def _joined(self) -> nn.Module:
        networks: list[Any] = [getattr(member, "network", nn.Identity()) for member in self.members]

        if len(networks) == 1:
            return networks[0]

        return self._blend(networks) if self._are_generators else nn.ModuleList(networks)

    @property
    def _are_generators(self) -> bool:
        return all(isinstance(getattr(m, "network", None), DensityGenerator) for m in self.members)

    def _draw(self, x: Tensor, n: int) -> Tensor:
        if len(self.members) == 1:
            return self.members[0]._draw(x, n)
        if isinstance(self.network, Blend):
            return self.network.draw(x, n)

        return routed(
            integers(len(self.members), len(x), n, device=x.device),
            lambda member, rows, columns: self.members[member]._draw(x[rows], columns.shape[1]),
        )

    def _chunk(self, n: int) -> int:
        if isinstance(self.network, DensityGenerator):
            return self.network.chunk(n, self._chunk_size)

        return self.members[0]._chunk(n)

    def _sample_each(self, query: Tensor, n: int, seeds: Sequence[int]) -> Tensor:
        r"""Gives each row its own noise, and passes several rows through the network at once."""

        targets, network = self.encoding.y, self.network

        if (
            not isinstance(network, DensityGenerator)
            or self._runs_others_code
            or targets.may_reject
        ):
            return super()._sample_each(query, n, seeds)

        size, source = min(BLOCK_ROWS, 1 + self._chunk(n) // n), torch.Generator(self.device)
        noise, blocks = torch.zeros(size, network.noise_features, n, device=self.device), []

        with in_float32(self.device), torch.no_grad():
            for i in range(0, len(query), size):
                for own, seed in zip(noise, seeds[i : i + size], strict=False):
                    own.normal_(generator=source.manual_seed(seed))

                # Every block is full, or a row's rounding would depend on the size of the query.
                x = self.encoding.x.encode_query(query[i : i + size])
                u = network(noise.mT, F.pad(x, (0, 0, 0, size - len(x))))[: len(x)]
                blocks.append(targets.within_bounds(targets.decode(u)).to(targets.dtype))

        draws = torch.cat(blocks)

        if unknown := self.encoding.x.unknown_rows(query):
            draws[unknown] = super()._sample_each(query[unknown], n, [seeds[i] for i in unknown])

        return draws

    def _structure(self) -> dict[str, Any]:
        if not (first := self.members[0]).can_save():
            first._build()

        return {
            "class": type(first).__name__,
            "options": first._plain_options(),
            "members": [member._structure() for member in self.members],
            "interleaved": self._blend is InterleavedBlend,
        }

    def _restore(self, structure: dict[str, Any]) -> None:
        objects = {name: v for name, v in self._member_options().items() if not is_plain(v)}
        self.members = self._new_members(
            self._method(structure["class"]), structure["options"] | objects
        )
        self._blend = InterleavedBlend if structure["interleaved"] else Blend

        for member, own in zip(self.members, structure["members"], strict=True):
            member.encoding = self.encoding
            member._restore(own)

    def _finish(self, stream: int) -> None:
        super()._finish(stream)

        for member in self.members:
            member._finish(0)

    @property
    def is_static(self) -> bool:  # type: ignore[override]
        is_routed = len(self.members) > 1 and not self._are_generators

        return not is_routed and all(member.is_static for member in self.members)

    @property
    def respects_walls(self) -> bool:  # type: ignore[override]
        return all(member.respects_walls for member in self.members)

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return fmean([member.network_calls for member in self.members] or [1])

    @property
    def _has_small_steps(self) -> bool:
        has_module = isinstance(summary_of(self.options), nn.Module)

        return self.members[0]._has_small_steps and not has_module

    @property
    def _runs_others_code(self) -> bool:
        return super()._runs_others_code or self.members[0]._runs_others_code
