r"""The options of the paper's algorithm and of its variants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import nn

from cgmmd.losses.kernels import KernelName
from cgmmd.options import Absent, Count, Fraction, NonNegative, Positive
from cgmmd.training.loop import TrainingOptions

__all__ = ["Bandwidths", "GeneratorChoice", "GraphName", "KernelNames", "PaperOptions"]

Bandwidth = Positive | Literal["sqrt_p", "median"]
Bandwidths = Bandwidth | Annotated[tuple[Bandwidth, ...], Field(min_length=1)]
KernelNames = KernelName | Annotated[tuple[KernelName, ...], Field(min_length=1)]
GeneratorName = Literal["mixture", "mlp", "residual", "patches", "convolutional"]
GeneratorChoice = GeneratorName | nn.Module | Absent
GraphName = Literal["self", "batch", "global", "discrete", "groups"]


@dataclass(frozen=True)
class PaperOptions(TrainingOptions):
    r"""The defaults of `cgmmd_paper` are those of Section 5 and Appendix C. The paper leaves open
    `k`, `width`, `noise_features`, `steps` and `l1`, and whether the data are standardised.

    Arguments:
        generator: `"mixture"`, or the paper's `"mlp"` or `"residual"`; for images, `"patches"` or
            the paper's `"convolutional"`; or a module with `forward(noise, x)`.
        width: The width of the hidden layers.
        depth: Their number, or that of the residual blocks.
        components: The number of the mixture's components (C.2.2).
        curved: Whether the mixture's components can bend. Straight ones are Gaussians.
        noise_features: The number of noise values in a draw. The default is :math:`p + 2`.
        noise: `"gaussian"`, or `"uniform"` with the same variance.
        fixed_noise: Whether each training row keeps the noise that it drew before training.
        draws: The draws for each row and component. On edges, more than 1 derandomises (D.1).
        graph: What is compared: the draws at one condition (`"self"`), neighbours within a
            `"batch"`, neighbours in the `"global"` data, or equal conditions (`"discrete"`).
        k: The number of neighbours.
        search: Whether the global graph comes from an `"exact"` or an `"approximate"` search.
        embedding: A function of a tensor x, in the user's units, in whose values neighbours are
            found, or `"resnet18"` for images. Without it, they are found in standard units.
        kernel: A kernel's name, or several names for a sum.
        bandwidth: A number, `"sqrt_p"` or `"median"`, or several for a sum.
        kernel_weights: The weights of a sum.
        fourier_features: The number of random features of the kernel `"fourier"`.
        l1: The weight of the mean absolute difference between a draw and its target.
    """

    generator: GeneratorChoice = "mlp"
    width: Count = 64
    depth: Count = 2
    components: Count = 16
    curved: bool = False
    noise_features: Count | None = None
    noise: Literal["gaussian", "uniform"] = "gaussian"
    fixed_noise: bool = True
    draws: Count = 1
    graph: GraphName = "batch"
    k: Count = 5
    search: Literal["exact", "approximate"] = "exact"
    embedding: Callable[[Any], Any] | Literal["resnet18"] | None = None
    kernel: KernelNames = "gaussian"
    bandwidth: Bandwidths = "sqrt_p"
    kernel_weights: Positive | Annotated[tuple[Positive, ...], Field(min_length=1)] = 1.0
    fourier_features: Count = 256
    l1: NonNegative = 0.0

    steps: Count = 5000
    batch_size: Count = 200
    optimizer: Literal["soap", "adamw"] = "adamw"
    learning_rate: Positive = 1e-3
    schedule: Literal["decay", "constant"] = "constant"
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    weight_decay: NonNegative = 0.01
    validation: Fraction = 0.0
    patience: Count | None = 3

    def __post_init__(self) -> None:
        super().__post_init__()

        if self.graph in ("self", "groups") and self.draws < 2:
            raise ValueError(
                f"graph={self.graph!r} compares draws with each other: draws must be over 1."
            )
        if self.graph in ("batch", "discrete") and self.batch_size < 2:
            raise ValueError(f"graph={self.graph!r} compares rows: batch_size must be over 1.")
        if self.graph in ("self", "groups") and self.embedding is not None:
            raise ValueError("An embedding serves to find neighbours: set graph='global' too.")
        if self.graph in ("self", "discrete", "groups") and self.k != PaperOptions.k:
            raise ValueError("k counts neighbours: set graph='batch' or graph='global' too.")
        if self.search == "approximate" and self.graph != "global":
            raise ValueError("search='approximate' builds one large graph: set graph='global' too.")
        if self.generator == "mixture" and (self.noise != "gaussian" or self.noise_features):
            raise ValueError("The mixture makes its own noise: set generator='mlp' too.")
        if self.generator in ("patches", "convolutional") and self.noise_features:
            raise ValueError(
                "The generators for images size their own noise: leave noise_features."
            )

        self.kernel_terms()

    @property
    def sums_components(self) -> bool:
        r"""Whether the loss is :func:`cgmmd.losses.components.mixture_loss`."""

        return self.generator == "mixture" and self.graph == "self" and not self.fixed_noise

    def kernel_terms(self) -> list[tuple[KernelName, Bandwidth, float]]:
        r"""Returns the name, bandwidth and weight of each term. A single value serves them all."""

        values = self.kernel, self.bandwidth, self.kernel_weights
        lengths = {len(value) for value in values if isinstance(value, tuple)}

        if len(lengths) > 1:
            raise ValueError(f"kernel, bandwidth and kernel_weights differ in length: {values}.")

        columns: Any = (
            v if isinstance(v, tuple) else (v,) * max(lengths, default=1) for v in values
        )

        return list(zip(*columns, strict=True))
