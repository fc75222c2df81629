r"""Targets as tables hold them: an amount with atoms, a few levels, labels, and a price."""

from typing import ClassVar

import torch
from torch import Tensor

from benchmarks.tasks.base import Task

__all__ = ["Insurance"]

CAP, TERMS = 10_000.0, (12.0, 24.0, 36.0, 60.0)


class Insurance(Task):
    r"""Four targets of :math:`X \sim N(0, I_4)`, with independent standard normal noise.

    - The claim is 0 with probability :math:`\sigma(1 - 1.5 x_1)`, and else
      :math:`\min(10^4, \exp(8 + x_2 / 2 + \epsilon_1))`.
    - The premium is :math:`\exp(5 + 1.5 x_2 + x_1 / 2 + 0.3 \epsilon_2)`.
    - The term is 12, 24, 36 or 60, as :math:`x_3 + \epsilon_3` passes −1, 0 and 1.
    - The region is one of three labels, with the logits :math:`(2 x_4, 2 x_3 x_4, 0)`.

    Methods are told that the region is a label, and nothing else.
    """

    version = 1
    is_pure = True
    kinds: ClassVar[dict[str | int, str]] = {3: "labels"}  # type: ignore[misc]

    def _pairs(self, n: int) -> tuple[Tensor, Tensor]:
        x = torch.randn(n, 4)

        return x, self.conditional(x, 1)[:, 0]

    def conditional(self, x: Tensor, n: int) -> Tensor:
        risk, size, age, place = x.T[..., None]
        noise, has_claim = (
            torch.randn(3, len(x), n),
            torch.rand(len(x), n) > (1 - 1.5 * risk).sigmoid(),
        )

        claim = has_claim * (8 + size / 2 + noise[0]).exp().clamp(max=CAP)
        premium = (5 + 1.5 * size + risk / 2 + 0.3 * noise[1]).exp()
        term = torch.tensor(TERMS)[torch.bucketize(age + noise[2], torch.tensor([-1.0, 0.0, 1.0]))]
        logits = torch.cat((2 * place, 2 * age * place, 0 * place), dim=1)
        region = logits.softmax(dim=1).multinomial(n, replacement=True)

        return torch.stack((claim, premium, term, region.float()), dim=-1)

    def is_possible(self, y: Tensor) -> Tensor:
        claim, premium, term, region = y.unbind(dim=-1)
        has_levels = torch.isin(term, y.new_tensor(TERMS)) & torch.isin(
            region, y.new_tensor([0, 1, 2])
        )

        return (claim >= 0) & (claim <= CAP) & (premium > 0) & has_levels
