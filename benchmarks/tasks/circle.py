r"""The circle of the paper's Appendix C.1."""

from torch import Tensor

from benchmarks.tasks.curve import CurveTask, paper_options

__all__ = ["Circle"]


class Circle(CurveTask):
    r"""The curve :math:`(X + 3 \sin U, X + 3 \cos U)`."""

    version = 1
    method_options = paper_options(deviation=2.37)

    def curve(self, x: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        return x + 3 * u.sin(), x + 3 * u.cos()
