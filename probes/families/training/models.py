"""A small transformer and a small CNN.

Each is written once, as a function of `Layers`: torch's own (`Kernels`), or their float64 formulas (`formulas.py`).
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, Callable, Protocol

from probes.lazy import Tensor, torch

SEQUENCES, LENGTH, VOCABULARY, WIDTH, HEADS, BLOCKS = 3, 24, 101, 64, 2, 2
IMAGES, SIDE, CHANNELS, CLASSES = 8, 16, 32, 10
PADDING = -100
"""The label that cross-entropy ignores."""
_NOT_ZERO = 1e-30
"""It changes no entry but an exact zero, of which dropout's output would not tell whether it was kept."""

Block = Callable[[Tensor], Tensor]
Wrapper = Callable[[Block, Tensor], Tensor]
"""Runs a transformer's block on its input in some special way, as activation checkpointing does."""


class Layers(Protocol):
    def __call__(self, name: str, x: Tensor) -> Tensor:
        """Apply the model's layer of that name."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Causal attention."""

    def block(self, block: Block, x: Tensor) -> Tensor:
        """Run one block of a transformer."""


@dataclass(frozen=True)
class Network:
    build: Callable[[], Any]
    """A `ModuleDict` of layers with random weights, on the CPU."""
    forward: Callable[[Layers, Tensor], Tensor]
    """One row of logits for each label."""
    batch: Callable[[], tuple[Tensor, Tensor]]
    """Random inputs and labels, on the CPU."""


class Kernels:
    """torch's own layers, for one forward pass."""

    def __init__(self, model: Any, wrapper: Wrapper | None = None) -> None:
        self.model = model
        self.wrapper = wrapper
        self.choices: dict[str, Tensor] = {}
        """What each ReLU and dropout let through, and where each maximum was. A recomputation leaves it alone."""

    def __call__(self, name: str, x: Tensor) -> Tensor:
        layer = self.model[name]
        if isinstance(layer, torch.nn.Dropout):
            x = x + _NOT_ZERO
        output = layer(x)
        if isinstance(layer, torch.nn.MaxPool2d):
            output, places = output
            self.choices.setdefault(name, places)
        elif isinstance(layer, (torch.nn.ReLU, torch.nn.Dropout)):
            self.choices.setdefault(name, output != 0)
        return output

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        fused = getattr(torch.nn.functional, "scaled_dot_product_attention", None)
        if fused:
            return fused(query, key, value, is_causal=True)
        return causal_scores(query, key).softmax(-1) @ value

    def block(self, block: Block, x: Tensor) -> Tensor:
        return self.wrapper(block, x) if self.wrapper else block(x)


def causal_scores(query: Tensor, key: Tensor) -> Tensor:
    """Attention's scores before the softmax."""
    position = torch.arange(query.shape[-2], device=query.device)
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    return scores.masked_fill(position[:, None] < position, -math.inf)


def _with_random_norms(layers: dict[str, Any]) -> Any:
    """Norms start with gains of 1 and biases of 0, which would hide a kernel that ignores them."""
    for layer in layers.values():
        if isinstance(layer, (torch.nn.LayerNorm, torch.nn.BatchNorm2d)):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.uniform_(layer.bias, -0.5, 0.5)
    return torch.nn.ModuleDict(layers)


def _build_transformer(*, dropout: float = 0) -> Any:
    nn = torch.nn
    layers = {"tokens": nn.Embedding(VOCABULARY, WIDTH), "positions": nn.Embedding(LENGTH, WIDTH)}
    for number in range(BLOCKS):
        block = {
            "attention_norm": nn.LayerNorm(WIDTH),
            "qkv": nn.Linear(WIDTH, 3 * WIDTH),
            "attention_out": nn.Linear(WIDTH, WIDTH),
            "mlp_norm": nn.LayerNorm(WIDTH),
            "mlp_in": nn.Linear(WIDTH, 2 * WIDTH),
            "gelu": nn.GELU(),
            "mlp_out": nn.Linear(2 * WIDTH, WIDTH),
            "dropout": nn.Dropout(dropout) if dropout else nn.Identity(),
        }
        layers.update({f"{name}{number}": layer for name, layer in block.items()})
    return _with_random_norms({**layers, "norm": nn.LayerNorm(WIDTH), "head": nn.Linear(WIDTH, VOCABULARY)})


def _transformer_block(layers: Layers, number: int, x: Tensor) -> Tensor:
    def layer(name: str, given: Tensor) -> Tensor:
        return layers(f"{name}{number}", given)

    packed = layer("qkv", layer("attention_norm", x))
    query, key, value = packed.view(len(x), LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4).unbind()
    attended = layers.attend(query, key, value).transpose(1, 2).flatten(2)
    x = x + layer("attention_out", attended)
    hidden = layer("gelu", layer("mlp_in", layer("mlp_norm", x)))
    return x + layer("dropout", layer("mlp_out", hidden))


def _transformer(layers: Layers, tokens: Tensor) -> Tensor:
    x = layers("tokens", tokens) + layers("positions", torch.arange(LENGTH, device=tokens.device))
    for number in range(BLOCKS):
        x = layers.block(functools.partial(_transformer_block, layers, number), x)
    return layers("head", layers("norm", x)).flatten(0, 1)


def _text() -> tuple[Tensor, Tensor]:
    """Each token's label is the next token. The last sequence ends in padding."""
    text = torch.randint(VOCABULARY, (SEQUENCES, LENGTH + 1))
    labels = text[:, 1:].clone()
    labels[-1, LENGTH // 2 :] = PADDING
    return text[:, :-1].contiguous(), labels.flatten()


def _build_cnn(*, channels_last: bool = False) -> Any:
    """Filters are 3 x 3, since Winograd's algorithm loses more digits with larger ones.

    They have no bias: a batch norm follows, so its gradient would be nothing but rounding.
    """
    nn = torch.nn
    layers = {"pool": nn.MaxPool2d(3, stride=2, padding=1, return_indices=True)}
    stages = ((3, CHANNELS, 1), (CHANNELS, CHANNELS, 1), (CHANNELS, CHANNELS, 2))
    for number, (inputs, outputs, stride) in enumerate(stages):
        layers[f"conv{number}"] = nn.Conv2d(inputs, outputs, 3, stride=stride, padding=1, bias=False)
        layers[f"norm{number}"] = nn.BatchNorm2d(outputs)
        layers[f"relu{number}"] = nn.ReLU(inplace=True)
    model = _with_random_norms({**layers, "average": nn.AdaptiveAvgPool2d(1), "head": nn.Linear(CHANNELS, CLASSES)})
    return model.to(memory_format=torch.channels_last) if channels_last else model


def _cnn(layers: Layers, images: Tensor) -> Tensor:
    x = layers("pool", layers("relu0", layers("norm0", layers("conv0", images))))
    x = layers("relu1", x + layers("norm1", layers("conv1", x)))
    x = layers("relu2", layers("norm2", layers("conv2", x)))
    return layers("head", layers("average", x).flatten(1))


def _pictures(*, channels_last: bool = False) -> tuple[Tensor, Tensor]:
    """Each picture has a tint of its own. Pure noise would average to the same features for all of them."""
    images = torch.randn(IMAGES, 3, SIDE, SIDE) + torch.randn(IMAGES, 3, 1, 1)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return images.contiguous(memory_format=layout), torch.randint(CLASSES, (IMAGES,))


TRANSFORMER = Network(_build_transformer, _transformer, _text)
TRANSFORMER_WITH_DROPOUT = Network(functools.partial(_build_transformer, dropout=0.25), _transformer, _text)
CNN = Network(_build_cnn, _cnn, _pictures)
CHANNELS_LAST_CNN = Network(
    functools.partial(_build_cnn, channels_last=True), _cnn, functools.partial(_pictures, channels_last=True)
)
