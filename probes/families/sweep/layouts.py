"""Ways to place the same values in memory. Each is a function from a shape to strides."""

from __future__ import annotations

import functools
import math
from typing import Callable, NamedTuple, Sequence

from probes.families.sweep.operation import Shape
from probes.lazy import DType, Tensor, torch

_MARGIN = 64
"""Elements before and after the values. A multiple of every alignment."""


class Placement(NamedTuple):
    strides: Shape
    offset: int = 0
    conjugate: bool = False


def _packed(shape: Shape, order: Sequence[int], *, step: int = 1, padding: int = 0) -> Placement:
    """`order` lists the dimensions from the outermost to the innermost."""
    strides = [0] * len(shape)
    for dim in reversed(order):
        strides[dim] = step
        step = step * max(shape[dim], 1) + padding
        padding = 0  # only the innermost dimension is padded
    return Placement(tuple(strides))


def _plain(shape: Shape) -> list[int]:
    return list(range(len(shape)))


def _swapped(shape: Shape, inner: int) -> list[int]:
    order = _plain(shape)
    if len(order) > -inner:
        order[inner - 1], order[inner] = order[inner], order[inner - 1]
    return order


def _channels_last(shape: Shape) -> list[int]:
    order = _plain(shape)
    return order[:1] + order[2:] + order[1:2]


def _every_other_sample(shape: Shape) -> Placement:
    strides = _packed(shape, _plain(shape)).strides
    return Placement(tuple(2 * stride for stride in strides[:1]) + strides[1:])


def _with_unit_stride(base: str, stride: Callable[[Shape], int]) -> Callable[[Shape], Placement]:
    """A dimension of size 1 may have any stride, and torch still calls the tensor contiguous."""

    def layout(shape: Shape) -> Placement:
        pairs = zip(shape, DISTINCT[base](shape).strides)
        return Placement(tuple(stride(shape) if size == 1 else usual for size, usual in pairs))

    return layout


def _expanded(along: slice) -> Callable[[Shape], Placement]:
    def layout(shape: Shape) -> Placement:
        return _packed(shape, [dim for dim in _plain(shape) if dim not in _plain(shape)[along]])

    return layout


def _overlapping(shape: Shape) -> Placement:
    """Rows that start one element apart, as `unfold` gives."""
    if len(shape) < 2:
        return _packed(shape, _plain(shape))
    outer = (*shape[:-2], shape[-2] + shape[-1] - 1)
    return Placement((*_packed(outer, _plain(outer)).strides, 1))


DISTINCT: dict[str, Callable[[Shape], Placement]] = {
    "contiguous": lambda shape: _packed(shape, _plain(shape)),
    "transposed": lambda shape: _packed(shape, _swapped(shape, -1)),
    "channels_last": lambda shape: _packed(shape, _channels_last(shape)),
    "sliced": lambda shape: _packed(shape, _plain(shape), step=2),
    "with padded rows": lambda shape: _packed(shape, _plain(shape), padding=3),
    "with outer dimensions swapped": lambda shape: _packed(shape, _swapped(shape, -2)),
    "column-major": lambda shape: _packed(shape, _plain(shape)[::-1]),
    "transposed and padded": lambda shape: _packed(shape, _swapped(shape, -1), padding=3),
    "channels_last and padded": lambda shape: _packed(shape, _channels_last(shape), padding=3),
    "sliced by sample": _every_other_sample,
    "at an offset": lambda shape: _packed(shape, _plain(shape))._replace(offset=1),
}
CONJUGATE: dict[str, Callable[[Shape], Placement]] = {
    "conjugated lazily": lambda shape: DISTINCT["contiguous"](shape)._replace(conjugate=True),
    "adjoint": lambda shape: DISTINCT["transposed"](shape)._replace(conjugate=True),
}
UNIT = {
    "with stride 0 at size 1": _with_unit_stride("contiguous", lambda _: 0),
    "with stride 1 at size 1": _with_unit_stride("contiguous", lambda _: 1),
    "with an odd stride at size 1": _with_unit_stride("contiguous", lambda shape: 2 * math.prod(shape) + 1),
    "channels_last with an odd stride at size 1": _with_unit_stride("channels_last", lambda _: 3),
}
EXPANDED = {
    "expanded along the first dimension": _expanded(slice(1)),
    "expanded along the second dimension": _expanded(slice(1, 2)),
    "expanded along the last dimension": _expanded(slice(-1, None)),
    "expanded from one value": _expanded(slice(None)),
}
OVERLAPPING = {"with overlapping rows": _overlapping}
SHARED = {**EXPANDED, **OVERLAPPING}
"""In these, elements share memory, so the values have to repeat."""

_ALL = {**DISTINCT, **CONJUGATE, **UNIT, **SHARED}


@functools.lru_cache(maxsize=None)
def placement(layout: str, shape: Shape) -> Placement:
    return _ALL[layout](shape)


def repeated(values: Tensor, layout: str) -> Tensor:
    """Some of `values`, repeated as a `SHARED` layout needs them."""
    return values.contiguous().as_strided(values.shape, placement(layout, tuple(values.shape)).strides).contiguous()


@functools.lru_cache(maxsize=None)
def _span(shape: Shape, strides: Shape) -> int:
    return sum((size - 1) * stride for size, stride in zip(shape, strides) if size) + 1


def surroundings(shape: Shape, layout: str, dtype: DType, device: str) -> tuple[Tensor, Tensor]:
    """A block of memory and a view of it. It is full of NaN, so that a stray read shows; stray indices stay valid."""
    strides, offset, _ = placement(layout, shape)
    filling = math.nan if dtype.is_floating_point or dtype.is_complex else 0
    memory = torch.full((_span(shape, strides) + 2 * _MARGIN,), filling, dtype=dtype, device=device)
    return memory, memory.as_strided(shape, strides, _MARGIN + offset)


class Misplaced(Exception):
    """An input is not on the device what it was on the host. That is no fault of the operation that was to get it."""


def laid_out(values: Tensor, layout: str, dtype: DType, device: str) -> Tensor:
    """A copy of `values` in this layout, dtype and device, which has been read back.

    The host casts and arranges the values. Only a plain block crosses to the device, because a copy that also casts,
    strides or conjugates has faults of its own, which `sweep/transfer` looks for.
    """
    shape = tuple(values.shape)
    strides, offset, conjugate = placement(layout, shape)
    stored = rounded(values.conj_physical() if conjugate else values, dtype)
    memory, view = surroundings(shape, layout, dtype, "cpu")
    if layout in SHARED:
        places = torch.arange(len(memory)).as_strided(shape, strides, _MARGIN)
        memory[places] = stored  # repeated places get equal values, so their order does not matter
    else:
        view.copy_(stored)
    arrived = view
    if device != "cpu":
        memory = memory.to(device)
        view, arrived = (block.as_strided(shape, strides, _MARGIN + offset) for block in (memory, memory.cpu()))
    if not same(arrived, stored):
        raise Misplaced(f"{dtype} values did not arrive on {device}")
    return view.conj() if conjugate else view


def rounded(values: Tensor, dtype: DType) -> Tensor:
    """`values` in `dtype`. Each NaN keeps its sign, which torch's vector code sets when it casts to bfloat16."""
    cast = values.to(dtype)
    if dtype == torch.bfloat16 and values.dtype != dtype and math.isnan(values.sum()):
        bits = torch.where(values.signbit(), -0x40, 0x7FC0).short()
        return torch.where(values.isnan(), bits, cast.view(torch.int16)).view(dtype)
    return cast


def same(first: Tensor, second: Tensor) -> bool:
    """Whether two tensors on the host hold the same values. NaN equals NaN."""
    return bool(torch.equal(first, second) or ((first == second) | (first.isnan() & second.isnan())).all())
