r"""The filter of a spiking neuron, from the spikes themselves."""

from torch import Tensor

from benchmarks.tasks.bernoulli_glm import BernoulliGLM

__all__ = ["RawBernoulliGLM"]


class RawBernoulliGLM(BernoulliGLM):
    r"""The Bernoulli GLM with :math:`X = s \in \{0, 1\}^{100}`. The posterior is the same."""

    version = 1
    observation_file = "observation_raw.csv"

    def simulator(self, y: Tensor) -> Tensor:
        return self.spikes(y)
