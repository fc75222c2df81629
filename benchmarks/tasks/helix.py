r"""The helix of the paper's Section 5.1."""

from torch import Tensor

from benchmarks.tasks.curve import CurveTask, paper_options

__all__ = ["Helix"]


class Helix(CurveTask):
    r"""The curve :math:`(2X + U \sin 2U, 2X + U \cos 2U)`."""

    version = 1
    method_options = paper_options(deviation=3.25)

    def curve(self, x: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        return 2 * x + u * (2 * u).sin(), 2 * x + u * (2 * u).cos()
