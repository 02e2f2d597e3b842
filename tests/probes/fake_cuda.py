"""CUDA's streams and graphs, imitated on the CPU.

As on a GPU, a capture leaves no effect and may read no value back, and a replay repeats the captured kernels on the
captured memory without running any Python.
"""

from __future__ import annotations

import contextlib
import importlib
from types import SimpleNamespace
from typing import Any, Iterator

from probes.lazy import torch


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def memory_of(tensor: Any) -> Any:
    """The same memory, unknown to autograd."""
    return tensor.data


def detached(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [detached(item) for item in value]
    return memory_of(value) if isinstance(value, torch.Tensor) else value


class Graph:
    def __init__(self) -> None:
        self.kernels: list[Any] = []

    def replay(self) -> None:
        with torch.no_grad():
            for kernel, arguments, options, places in self.kernels:
                for place, result in zip(places, tensors_in(kernel(*arguments, **options))):
                    place.copy_(result)


@contextlib.contextmanager
def capture(graph: Graph, *_arguments: Any, **_options: Any) -> Iterator[None]:
    overwritten = []

    class Recorder(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, kernel: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
            schema = kernel._schema
            if schema.name == "aten::_local_scalar_dense":
                raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
            for declared, given in zip(schema.arguments, arguments):
                is_statistic = declared.name.startswith("running_")  # batch norm does not declare that it writes them
                if is_statistic or (declared.alias_info and declared.alias_info.is_write):
                    overwritten.extend((memory_of(tensor), tensor.clone()) for tensor in tensors_in(given))
            result = kernel(*arguments, **(options or {}))
            if schema.name.startswith("aten::"):
                is_new = not any(returned.alias_info for returned in schema.returns)
                places = detached(tensors_in(result)) if is_new else []
                graph.kernels.append((kernel, detached(arguments), options or {}, places))
            return result

    with Recorder():
        yield
    for place, before in reversed(overwritten):
        place.copy_(before)


def stream(*_arguments: Any) -> Any:
    return SimpleNamespace(wait_stream=lambda _other: None)


def graphed(module: Any, samples: Any, *, shares_gradients: bool) -> Any:
    """With `shares_gradients`, autograd is handed the graph's own buffers, and may keep them as `.grad`."""
    weights = tuple(module.parameters())
    buffers = [torch.zeros_like(weight) for weight in weights]

    class Graphed(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, tokens: Any, *_weights: Any) -> Any:
            assert tokens.shape == samples[0].shape
            with torch.enable_grad():
                context.output = module(tokens)
            return context.output.detach()

        @staticmethod
        def backward(context: Any, upstream: Any) -> Any:
            for buffer, gradient in zip(buffers, torch.autograd.grad(context.output, weights, upstream)):
                buffer.copy_(gradient)
            return (None, *(buffer.detach() if shares_gradients else buffer.clone() for buffer in buffers))

    return lambda tokens: Graphed.apply(tokens, *weights)


def capturable_adamw(real: Any) -> Any:
    """torch refuses `capturable` on the CPU. This is the same update, with the step count kept in a tensor."""

    class Capturable(torch.optim.Optimizer):
        def step(self) -> None:
            (group,) = self.param_groups
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state.update(step=torch.zeros(()), mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
                step = state["step"].add_(1)
                mean = state["mean"].mul_(0.9).add_(weight.grad, alpha=0.1) / (1 - 0.9**step)
                square = state["square"].mul_(0.999).add_(weight.grad**2, alpha=0.001) / (1 - 0.999**step)
                weight.data.sub_(group["lr"] * (mean / (square.sqrt() + 1e-8) + group["weight_decay"] * weight.data))

    def make(weights: Any, *, capturable: bool = False, **options: Any) -> Any:
        return Capturable(weights, options) if capturable else real(weights, **options)

    return make


def install() -> None:
    torch.cuda.Stream = torch.cuda.current_stream = stream
    torch.cuda.stream = lambda _stream: contextlib.nullcontext()
    torch.cuda._sleep = lambda _cycles: None
    torch.Tensor.record_stream = lambda _tensor, _stream: None
    torch.Tensor.pin_memory = lambda tensor: tensor.clone()
    torch.cuda.CUDAGraph = Graph
    torch.cuda.graph = capture
    torch.cuda.make_graphed_callables = lambda module, samples: graphed(module, samples, shares_gradients=False)
    torch.optim.AdamW = capturable_adamw(torch.optim.AdamW)
