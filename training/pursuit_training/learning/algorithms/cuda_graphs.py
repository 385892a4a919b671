"""CUDA graphs, which launch the thousands of small kernels of an update in one call."""

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from pursuit_training.learning.networks.actor import Tensors

GRAPH_DEVICE = "cuda"
_MAX_BOUND_SCALARS = 4


class _Graph:
    def __init__(self, function: Callable[..., Tensors], arguments: tuple[Tensor, ...]) -> None:
        self._graph, self._inputs = torch.cuda.CUDAGraph(), [a.clone() for a in arguments]
        # Allocated before capture: the graph reuses memory from its pool for other tensors.
        self._scalars = torch.zeros(_MAX_BOUND_SCALARS, device=GRAPH_DEVICE)
        self._getters: list[Callable[[], float]] = []
        token = _capturing_graph.set(self)
        try:
            with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
                results = function(*self._inputs)
                self._stacked = torch.stack(list(results.values())) if results else None
        finally:
            _capturing_graph.reset(token)
        self._names = list(results)

    def bind_scalar(self, get_value: Callable[[], float]) -> Tensor:
        self._getters.append(get_value)
        return self._scalars[len(self._getters) - 1]

    def replay_graph(self, arguments: tuple[Tensor, ...]) -> Tensors:
        for graph_input, argument in zip(self._inputs, arguments, strict=True):
            graph_input.copy_(argument)
        for index, get_value in enumerate(self._getters):
            self._scalars[index].fill_(get_value())
        self._graph.replay()
        if self._stacked is None:
            return {}
        return dict(zip(self._names, self._stacked.clone(), strict=True))


_capturing_graph: ContextVar[_Graph | None] = ContextVar("capturing_graph", default=None)


@functools.cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return a fixed side stream.

    The default stream cannot be captured, and autograd reuses the stream of a function's first
    call.
    """
    return torch.cuda.Stream(device)


class CudaGraphFunction:
    """Wraps a function of tensors that returns named tensors of one shape.

    On a GPU, the second call is captured, and later calls only replay its kernels. The function
    therefore must not copy a tensor's value to the host, must update persistent tensors in place,
    and must read a changing number through `bind_graph_scalar`. Each `variant` and each shape of
    the arguments has a separate graph.
    """

    def __init__(self, function: Callable[..., Tensors], device: torch.device) -> None:
        self._function, self._device = function, device
        self._called: set[Hashable] = set()
        self._graphs: dict[Hashable, _Graph] = {}

    def __call__(self, *arguments: Tensor, variant: Hashable = None) -> Tensors:
        if self._device.type != GRAPH_DEVICE:
            return self._function(*arguments)
        key = (variant, *(argument.shape for argument in arguments))
        if key not in self._graphs:
            default_stream, capture_stream = (
                torch.cuda.current_stream(),
                _get_capture_stream(self._device),
            )
            capture_stream.wait_stream(default_stream)
            try:
                with torch.cuda.stream(capture_stream):
                    if key not in self._called:  # libraries and optimisers initialise in this call
                        self._called.add(key)
                        return self._function(*arguments)
                    self._graphs[key] = _Graph(self._function, arguments)
            finally:
                default_stream.wait_stream(capture_stream)
        return self._graphs[key].replay_graph(arguments)


def bind_graph_scalar(get_value: Callable[[], float]) -> float | Tensor:
    """Return `get_value()` or, during capture, a tensor that is set to it before each replay."""
    graph = _capturing_graph.get()
    return graph.bind_scalar(get_value) if graph else get_value()


@contextmanager
def bind_learning_rate(optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Bind the learning rate to the graph for one optimiser step.

    Outside the context it is a plain number, as schedules and checkpoints require.
    """
    groups = optimizer.param_groups
    saved_options = [{"lr": group["lr"], "capturable": False} for group in groups]
    if _capturing_graph.get():
        rate = bind_graph_scalar(lambda: groups[0]["lr"])
        for group in groups:
            group.update(lr=rate, capturable=True)
    try:
        yield
    finally:
        for group, values in zip(groups, saved_options, strict=True):
            group.update(values)
