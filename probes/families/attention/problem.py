"""One call of attention: its sizes and options, and the tensors that are made for it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Callable, Literal

from probes.lazy import DType, Tensor, torch

Layout = Literal["contiguous", "transposed", "packed", "expanded", "cached", "with a transposed gradient"]


@dataclass(frozen=True)
class Problem:
    queries: int
    keys: int
    head_size: int = 64
    value_size: int | None = None
    """If it differs from `head_size`."""
    batch: int = 1
    heads: int = 2
    key_heads: int | None = None
    """If groups of heads share their keys and values."""
    layout: Layout = "contiguous"
    causal: bool = False
    mask: Callable[[Problem, DType], Tensor] | None = None
    """One of the functions in `masks`."""
    learned_mask: bool = False
    scale: float | None = None
    shift: float = 0
    """Added to every score, by way of the queries and keys. Softmax should not notice."""
    dropout: float = 0
    training: bool = True

    @property
    def score_scale(self) -> float:
        return self.scale or 1 / math.sqrt(self.head_size)

    def options(self) -> dict[str, Any]:
        """Only those that differ from their defaults, since older releases lack some."""
        options = {
            "is_causal": self.causal,
            "scale": self.scale,
            "dropout_p": self.dropout,
            "enable_gqa": self.key_heads is not None,
        }
        return {name: value for name, value in options.items() if value}

    def __str__(self) -> str:
        sizes = f"{self.batch} x {self.heads} heads of {self.head_size}, {self.queries} queries, {self.keys} keys"
        traits = {
            f"values of {self.value_size}": self.value_size,
            f"{self.key_heads} of the heads have keys": self.key_heads,
            self.layout: self.layout != "contiguous",
            "causal": self.causal,
            self.mask.__name__.replace("_", " ") if self.mask else "": self.mask,
            "learned": self.learned_mask,
            f"scale {self.scale}": self.scale,
            f"scores near {self.shift}": self.shift,
            f"dropout {self.dropout}": self.dropout,
            "no gradients": not self.training,
        }
        return ", ".join([sizes, *(trait for trait, applies in traits.items() if applies)])


@dataclass(frozen=True)
class Inputs:
    """Each has the dimensions batch, head, position and feature."""

    query: Tensor
    key: Tensor
    value: Tensor
    upstream: Tensor
    """The gradient that arrives at the output."""
    mask: Tensor | None


def draw(problem: Problem, dtype: DType) -> Inputs:
    """Normal values on the CPU, already rounded to `dtype`."""
    key_heads = problem.key_heads or problem.heads
    value_size = problem.value_size or problem.head_size
    query = torch.randn(problem.batch, problem.heads, problem.queries, problem.head_size)
    key = torch.randn(problem.batch, key_heads, problem.keys, problem.head_size)
    value = torch.randn(problem.batch, key_heads, problem.keys, value_size)
    upstream = torch.randn(problem.batch, problem.heads, problem.queries, value_size)
    if problem.shift:
        root = math.sqrt(abs(problem.shift) / problem.score_scale)
        query[..., -1] = root
        key[..., -1] = math.copysign(root, problem.shift)
    if problem.layout == "expanded":
        key[:, 1:] = key[:, :1]
        value[:, 1:] = value[:, :1]
    mask = problem.mask(problem, dtype) if problem.mask else None
    return Inputs(query.to(dtype), key.to(dtype), value.to(dtype), upstream.to(dtype), mask)


def place(problem: Problem, inputs: Inputs, device: str) -> Inputs:
    """The same values on the device, in the problem's layout."""
    query, key, value, upstream = (
        tensor.to(device) for tensor in (inputs.query, inputs.key, inputs.value, inputs.upstream)
    )
    if problem.layout == "transposed":
        query, key, value = map(_position_first, (query, key, value))
    if problem.layout == "packed":  # as one linear layer writes them: batch, position, the three, head, feature
        packed = torch.stack([tensor.transpose(1, 2) for tensor in (query, key, value)], dim=2).contiguous()
        query, key, value = (tensor.transpose(1, 2) for tensor in packed.unbind(2))
    if problem.layout == "expanded":
        key, value = (tensor[:, :1].contiguous().expand(tensor.shape) for tensor in (key, value))
    if problem.layout == "cached":
        key, value = map(_start_of_a_cache, (key, value))
    if problem.layout in ("transposed", "packed", "with a transposed gradient"):
        upstream = _position_first(upstream)
    query, key, value = (tensor.detach().requires_grad_(problem.training) for tensor in (query, key, value))
    mask = None
    if inputs.mask is not None:
        mask = inputs.mask.to(device).detach().requires_grad_(problem.learned_mask)
    return Inputs(query, key, value, upstream, mask)


def _position_first(tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 2).contiguous().transpose(1, 2)


def _start_of_a_cache(tensor: Tensor) -> Tensor:
    """The positions after it hold NaN, which shows if a kernel reads a whole tile."""
    cache = torch.cat([tensor, torch.full_like(tensor, math.nan)], dim=2)
    return cache[:, :, : tensor.shape[2]]
