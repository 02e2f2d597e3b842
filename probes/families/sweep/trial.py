"""Runs a case under one variation, and says what was wrong."""

from __future__ import annotations

import contextlib
import functools
import math
from dataclasses import dataclass, field
from typing import Iterator, Mapping, NamedTuple

from probes.families.sweep import comparison, layouts
from probes.families.sweep.case import GRADIENT, Case, Tensors, as_out, as_tuple, evaluate
from probes.families.sweep.comparison import is_inexact
from probes.lazy import Tensor, torch

THREADS = 3
"""An odd number splits work unevenly."""


class Problem(NamedTuple):
    text: str
    error: float = math.inf
    tolerance: float = 0.0


@dataclass
class Trial:
    case: Case
    dtype: str
    layouts: Mapping[str, str] = field(default_factory=dict)
    """By argument. The others are contiguous."""
    backward: bool = True
    threaded: bool = False
    library: bool = True
    """oneDNN or cuDNN is on."""
    split: str = ""
    """Samples go through `in pieces`, or `unbatched`."""
    out: str = ""
    """The layout of `out=` buffers."""
    strict: bool = False
    note: str = ""
    """What is special about the values."""
    poisoned: Tensors | None = None
    """For each answer, where it has to be NaN. If given, nothing else is checked."""
    littered: bool = False
    """Freed memory holds NaN, and not the answers of the call before."""

    def variation(self, device: str) -> str:
        """What sets this trial apart from the plain call, in words."""
        by_layout: dict[str, list[str]] = {}
        for name, layout in self.layouts.items():
            if name != GRADIENT or self.backward:
                by_layout.setdefault(layout, []).append(name)
        parts = [self.note] if self.note else []
        parts += [f"{' and '.join(names)} {layout}" for layout, names in by_layout.items()]
        if self.split:
            parts.append(f"samples {self.split}")
        if self.out:
            parts.append(f"out= {self.out}")
        if self.threaded and device == "cpu":
            parts.append(f"{THREADS} threads")
        if not self.library:
            parts.append("oneDNN off" if device == "cpu" else "cuDNN off")
        return ", ".join(parts) or "contiguous"

    def title(self, device: str) -> str:
        return f"{self.case.call} [{self.variation(device)}] with {self.dtype} {self.tensors()}"

    def tensors(self) -> str:
        """The tensors' shapes, strides and offsets: enough to build them again with `as_strided`."""
        described = []
        for name, values in self.case.values.items():
            shape = tuple(values.shape)
            strides, offset, _ = layouts.placement(self.layouts.get(name, "contiguous"), shape)
            where = f" strides {list(strides)}" if name in self.layouts else ""
            if offset:
                where += f" offset {offset}"
            if name != GRADIENT or self.backward:
                described.append(f"{name} {list(shape)}{where}")
        return ", ".join(described)

    def run(self, device: str) -> Problem:
        """The comparison that came closest to its tolerance, or went furthest past it."""
        case = self.case
        names = [name for name in case.values if name != GRADIENT or self.backward]
        tensors = {name: self.tensor(name, device) for name in names}
        if self.littered:
            _litter(case, self.dtype, device)
        with contextlib.nullcontext() if self.library else _without_library(device):
            if self.out:
                return self._into_buffers(tensors, device)
            forward = self._split if self.split else case.results
            answers = case.answers(tensors, forward, backward=self.backward and case.backward)
        if self.poisoned is not None:
            return self._missing_nan(answers)
        if not self.backward:
            for name in case.arguments:
                if name != case.overwritten and comparison.error(tensors[name], case.values[name], 1):
                    del case.placed[name, self.layouts.get(name, "contiguous"), self.dtype]
                    return Problem(f"it changed {name}")
        return self._compare(answers)

    def tensor(self, name: str, device: str) -> Tensor:
        """An argument, or the incoming gradient, in this trial's layout and dtype."""
        case = self.case
        layout = self.layouts.get(name, "contiguous")
        key = (name, layout, self.dtype)
        if key not in case.placed or name == case.overwritten:
            values = case.values[name]
            dtype = getattr(torch, self.dtype) if is_inexact(values) else values.dtype
            if name == GRADIENT and values.is_complex() != dtype.is_complex:
                dtype = torch.promote_types(dtype, torch.complex64) if values.is_complex() else torch.float32
            case.placed[key] = layouts.laid_out(values, layout, dtype, device)
        return case.placed[key]

    def _split(self, tensors: Tensors) -> tuple[Tensor, ...]:
        batched = self.case.batched
        count = len(tensors[batched[0]])
        unbatched = self.split == "unbatched"
        pieces = range(count) if unbatched else [slice(1), slice(1, count - 1), slice(count - 1, count)]
        results = []
        for piece in pieces:
            samples = {name: tensors[name][piece] for name in batched}
            results.append(self.case.results({**tensors, **samples}))
        return tuple(map(torch.stack if unbatched else torch.cat, zip(*results)))

    def _into_buffers(self, tensors: Tensors, device: str) -> Problem:
        case = self.case
        names = {**case.sizes, **tensors}
        models = as_tuple(evaluate(case.call, names))
        blocks = [layouts.surroundings(tuple(model.shape), self.out, model.dtype, device) for model in models]
        for memory, _ in blocks:
            memory.fill_(math.nan if is_inexact(memory) else 1)
        buffers = tuple(view for _, view in blocks)
        out = as_out(buffers)
        strides = [buffer.stride() for buffer in buffers]
        evaluate(case.call_with_out, {**names, "out": out})
        problem = self._compare(case.answers(tensors, functools.partial(case.comparable, out), backward=False))
        for (memory, view), before in zip(blocks, strides):
            if is_inexact(memory) and (~memory.isnan()).sum() > view.numel():
                problem = Problem("it wrote outside the buffer")
            elif "sliced" in self.out and view.numel() > 1 and view.stride() != before:
                problem = Problem(f"it changed the buffer's strides to {list(view.stride())}")
        return problem._replace(text=f"{problem.text}, with out {list(buffers[0].shape)} strides {list(strides[0])}")

    def _compare(self, answers: Tensors) -> Problem:
        case = self.case
        terms = max(tensor.numel() for tensor in case.values.values())
        tolerance = comparison.tolerance(getattr(torch, self.dtype), terms, strict=self.strict)
        tolerance *= evaluate(case.operation.condition, case.sizes)
        worst = Problem("", 0.0, tolerance)
        for name, actual in answers.items():
            expected = case.expected[name]
            if actual.shape != expected.shape:
                return Problem(f"{name} has shape {list(actual.shape)}, not {list(expected.shape)}")
            if name in case.unfounded_nan:
                return Problem(f"{name} has NaN even for contiguous float64 tensors")
            error = comparison.error(actual, expected, case.scales[name])
            if tolerance < error < math.inf:
                error = comparison.error(actual, expected, case.conditioned_scales[name])
            if error == math.inf:
                return Problem(f"{name} has NaN or infinity in the wrong places")
            if error and not is_inexact(expected):
                return Problem(f"{name} has wrong integers")
            if error > worst.error:
                worst = Problem(f"{name} is off by {error:.2g} (tolerance {tolerance:.2g})", error, tolerance)
        return worst

    def _missing_nan(self, answers: Tensors) -> Problem:
        for name, required in (self.poisoned or {}).items():
            lost = int((required & ~comparison.fetched(answers[name]).isnan()).sum())
            if lost:
                return Problem(f"{name} has numbers in {lost} of the {int(required.sum())} places that depend on it")
        return Problem("", 0.0)


def _litter(case: Case, dtype: str, device: str) -> None:
    """CUDA's allocator hands out the block that was just freed, where an unwritten answer would still look right."""
    filling = math.nan if case.numbers != "integer" else 1
    shapes = [answer.shape for answer in case.expected.values()] * 2
    blocks = [torch.full(shape, filling, dtype=getattr(torch, dtype), device=device) for shape in shapes]
    blocks.clear()


@contextlib.contextmanager
def _without_library(device: str) -> Iterator[None]:
    backend = torch.backends.mkldnn if device == "cpu" else torch.backends.cudnn
    enabled = backend.enabled
    backend.enabled = False
    try:
        yield
    finally:
        backend.enabled = enabled
