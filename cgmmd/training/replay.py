r"""CUDA graphs, which launch all the small kernels of a step or a draw at once."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from cgmmd.randomness import generator

__all__ = ["Replay"]

MOST_GRAPHS = 4  # each holds on to the memory of its intermediate values


class Replay:
    r"""Calls a function of tensors. On a GPU, it records the second call and replays it from then.

    The function must have fixed shapes, never wait for the device, and read anything that changes
    from its arguments or from tensors that change in place. Random numbers stay fresh, and follow
    the seed. A copy starts without recordings.
    """

    def __init__(self) -> None:
        self.last: Hashable = None
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return Replay, ()

    def __call__(self, function: Callable[..., Tensor], *inputs: Tensor, key: int = 0) -> Tensor:
        r"""Returns `function(*inputs)`. Calls with the same shapes and key share a recording."""

        if not inputs[0].is_cuda:
            return function(*inputs)

        source = generator(inputs[0].device)  # a recording is tied to it, and so to one thread
        call = key, source, *(tensor.shape for tensor in inputs)

        if call not in self.graphs:
            repeated, self.last = call == self.last, call

            if not repeated or len(self.graphs) == MOST_GRAPHS:
                return function(*inputs)

            # What is recorded in inference mode could not be written to outside of it.
            gradients = torch.enable_grad if torch.is_grad_enabled() else torch.no_grad

            with torch.cuda.device(inputs[0].device), torch.inference_mode(False), gradients():
                graph, fixed = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]

                if source is not None and torch.__version__ < "2.14":  # later ones do it unasked
                    graph.register_generator_state(source)

                with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                    self.graphs[call] = graph, fixed, function(*fixed)

        graph, fixed, output = self.graphs[call]

        for place, tensor in zip(fixed, inputs, strict=True):
            place.copy_(tensor)

        graph.replay()

        return output.clone()
