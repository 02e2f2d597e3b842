"""The reference for a model: its layers from their definitions, in float64 on the CPU.

It calls none of torch's layers, whose float64 kernels could share a fault with the others.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, Callable

from probes.families._numerics import exact
from probes.families.training.models import PADDING, Block, causal_scores
from probes.lazy import Tensor, torch


class Formulas:
    """A copy of a model as it is now. Backward passes add to its gradients, and forward passes move its buffers."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.weights = {name: exact(weight).requires_grad_() for name, weight in model.named_parameters()}
        self.buffers = {name: exact(buffer) for name, buffer in model.named_buffers()}
        self.choices: dict[str, Tensor] = {}
        """Those of the pass that is being checked, from `Kernels`."""

    def __call__(self, name: str, x: Tensor) -> Tensor:
        layer = self.model[name]
        formulas: dict[str, Callable[[], Tensor]] = {
            "Identity": lambda: x,
            "Embedding": lambda: _one_hot(x, layer.num_embeddings) @ self.weights[f"{name}.weight"],
            "Linear": lambda: x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"],
            "Conv2d": lambda: _convolution(x, self.weights[f"{name}.weight"], layer),
            "LayerNorm": lambda: self._layer_norm(name, x),
            "BatchNorm2d": lambda: self._batch_norm(name, x),
            "GELU": lambda: x * (1 + (x / math.sqrt(2)).erf()) / 2,
            "ReLU": lambda: _routed((x + x.abs()) / 2, like=x * self._choice(name)),
            "MaxPool2d": lambda: _maximum(x, layer, self._choice(name)),
            "AdaptiveAvgPool2d": lambda: x.mean((2, 3), keepdim=True),
            "Dropout": lambda: x * self._choice(name) / (1 - layer.p),
        }
        return formulas[type(layer).__name__]()

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return _log_shares(causal_scores(query, key)).exp() @ value

    def block(self, block: Block, x: Tensor) -> Tensor:
        return block(x)

    def _choice(self, name: str) -> Tensor:
        return self.choices[name].cpu()

    def _layer_norm(self, name: str, x: Tensor) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        deviation = (centred.square().mean(-1, keepdim=True) + self.model[name].eps).sqrt()
        return centred / deviation * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _batch_norm(self, name: str, x: Tensor) -> Tensor:
        layer = self.model[name]
        pixels = x.movedim(1, -1)
        mean = pixels.mean((0, 1, 2))
        centred = pixels - mean
        variance = centred.square().mean((0, 1, 2))
        count = x.numel() // layer.num_features
        for statistic, value in (("running_mean", mean), ("running_var", variance * count / (count - 1))):
            running = self.buffers[f"{name}.{statistic}"]
            running += layer.momentum * (value.detach() - running)
        self.buffers[f"{name}.num_batches_tracked"] += 1
        gain = self.weights[f"{name}.weight"] / (variance + layer.eps).sqrt()
        return (centred * gain + self.weights[f"{name}.bias"]).movedim(-1, 1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -(_log_shares(logits) * _one_hot(labels, logits.shape[-1])).sum() / (labels != PADDING).sum()


def _log_shares(scores: Tensor) -> Tensor:
    shifted = scores - scores.detach().amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def _one_hot(indices: Tensor, count: int) -> Tensor:
    return (indices[..., None] == torch.arange(count)).double()


def _routed(value: Tensor, *, like: Tensor) -> Tensor:
    """`value`, with the gradient of `like`.

    Rounding decides which side of a ReLU a value near zero falls on, and which of two close values is the maximum.
    Either answer is right, but their gradients differ. So only the gradient follows the kernel's choice. The value does
    not, and shows up a choice that was no near tie.
    """
    return value.detach() + (like - like.detach())


def _windows(x: Tensor, *, size: int, stride: int, padding: int, fill: float) -> Tensor:
    """For each output pixel, the input pixels of its window, along a new third dimension."""
    padded = torch.nn.functional.pad(x, (padding,) * 4, value=fill)
    starts = padded.shape[-1] - size + 1
    offsets = itertools.product(range(size), repeat=2)
    return torch.stack([padded[..., y : y + starts : stride, x : x + starts : stride] for y, x in offsets], 2)


def _convolution(x: Tensor, weight: Tensor, layer: Any) -> Tensor:
    windows = _windows(x, size=layer.kernel_size[0], stride=layer.stride[0], padding=layer.padding[0], fill=0)
    return torch.einsum("ock,nckhw->nohw", weight.flatten(2), windows)


def _maximum(x: Tensor, layer: Any, places: Tensor) -> Tensor:
    windows = _windows(x.detach(), size=layer.kernel_size, stride=layer.stride, padding=layer.padding, fill=-math.inf)
    chosen = x.flatten(2).gather(2, places.flatten(2)).view(places.shape)
    return _routed(windows.amax(2), like=chosen)
