r"""The option `summary`: from series or sets to the vectors that a method is conditioned on."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from cgmmd.data.arrays import is_frame
from cgmmd.data.conditions import Conditions
from cgmmd.data.encoding import Pairs
from cgmmd.data.images import is_image
from cgmmd.data.layout import Kinds
from cgmmd.data.sequences import Sequences, is_list
from cgmmd.networks.summaries import Summary, make_summary
from cgmmd.options import Absent, Options
from cgmmd.randomness import Initialisation
from cgmmd.training.validation import held_out_last

__all__ = ["SequencePairs", "SummaryOptions", "summary_of"]

SPARE_FEATURES, MOST_FEATURES = 6, 64  # a summary has these, and two for each target


@dataclass(frozen=True)
class SummaryOptions(Options):
    r"""
    Arguments:
        summary: A network that learns what x says of y: `"series"`, `"set"`, or a module that maps
            rows :math:`(B, L, *)` to features :math:`(B, k)`. The rows may differ in length.
    """

    summary: Literal["series", "set"] | nn.Module | Absent | None = None


def summary_of(options: Options) -> Any:
    return options.summary if isinstance(options, SummaryOptions) else None


class SequencePairs(NamedTuple):
    r"""
    Arguments:
        x: The series or the sets.
        pairs: The targets. As their conditions, they have their rows of `x`.
    """

    x: Sequences
    pairs: Pairs

    @classmethod
    def of(cls, x: Any, y: Any, kinds: Kinds, device: torch.device, schema: Any = None) -> Self:
        r"""Takes the arguments of :meth:`cgmmd.Sampler.fit`."""

        if is_frame(x) and not is_list(x):
            pairs = Pairs.of(x, y, kinds, device, schema)
            assert pairs.columns is not None
            columns = zip(pairs.columns.schema.used, pairs.columns.used, strict=True)

            if odd := [f.name for f, column in columns if f.kind != "number" or column.has_gaps]:
                raise ValueError(f"A summary needs numbers without gaps, unlike {odd[0]!r}.")

            x = Sequences.of(pairs.x, device)
            pairs = pairs._replace(x=torch.arange(len(x), device=device).double()[:, None])
        else:
            if is_frame(x) and is_frame(y):
                from cgmmd.tables.targets import check_index  # imports pandas

                check_index(x, y)

            x = Sequences.of(x, device)
            pairs = Pairs.of(torch.arange(len(x)), y, kinds, device)

        if is_image(pairs.layout.shape):
            raise ValueError("A summary is for targets that are vectors, but y holds images.")

        return cls(x, pairs._replace(x_shape=(1,)))

    @property
    def rows(self) -> Tensor:
        return self.pairs.x[:, 0].long()

    def held_out_last(self, share: float) -> tuple[Self, int]:
        r"""Moves the pairs to hold out to the end, and counts them."""

        places = torch.arange(len(self.rows), device=self.rows.device)
        _, order, held = held_out_last(self.x.keys()[self.rows], places, share)
        pairs = self.pairs._replace(x=self.pairs.x[order], y=self.pairs.y[order])

        return self._replace(pairs=pairs), held

    def encoded(self, summary: Summary) -> Sequences:
        r"""Returns each pair's series or set, in a network's standard units."""

        return summary.encoded(self.x).subset(self.rows)

    @torch.no_grad()
    def summaries(self, summary: Summary) -> Tensor:
        return summary.of(self.encoded(summary))

    def new_summary(self, choice: Any) -> Summary:
        r"""Returns an untrained network, with the units and the lengths of these pairs."""

        lengths = int(self.x.lengths.min()), int(self.x.lengths.max())
        features = min(SPARE_FEATURES + 2 * self.pairs.y.shape[1], MOST_FEATURES)

        with Initialisation():
            summary = make_summary(choice, step=self.x.step, lengths=lengths, features=features)

        summary.to(self.x.values.device).start_from(self.x)

        return summary

    def conditions(self, summary: Summary, summaries: Tensor) -> Conditions:
        r"""Returns the encoding of x that begins with a trained network."""

        conditions = Conditions.fit(summaries, (summary.features,), self.pairs.columns)

        return replace(conditions, summary=summary)
