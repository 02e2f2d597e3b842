"""A program's right answers at one set of sizes, and how far others are from them."""

from __future__ import annotations

import functools
import math

from probes.families.compile.program import Arguments, Program, eager_answers
from probes.families.sweep import comparison
from probes.families.sweep.case import Tensors, evaluate
from probes.families.sweep.comparison import is_inexact
from probes.lazy import Tensor, torch
from probes.protocol.outcomes import Finding


class Reference:
    """What eager float64 gives on the CPU. The tolerances are the sweep's."""

    def __init__(self, program: Program, changes: str) -> None:
        self.program = program
        self._values = program.values(changes)
        self._expected = self._exact(self._values)
        shapes = {name: list(value.shape) for name, value in self._values.items() if torch.is_tensor(value)}
        self._given = ", ".join(f"{name} {shapes.get(name, value)}" for name, value in self._values.items())
        terms = max(math.prod(shape) for shape in shapes.values())
        tolerance = comparison.tolerance(getattr(torch, program.dtype), terms, strict=False)
        self._tolerance: float = tolerance * evaluate(program.condition, program.inputs.sizes(changes))

    def arguments(self, device: str) -> Arguments:
        return self.program.placed(self._values, device, self.program.dtype)

    def judge(self, answers: Tensors) -> Finding:
        """A pass with the largest error, or the first answer that is wrong."""
        largest = 0.0
        for name, expected in self._expected.items():
            actual = answers[name]
            if actual.shape != expected.shape:
                return self.wrong(f"{name} has shape {list(actual.shape)}, not {list(expected.shape)}")
            if not is_inexact(expected):
                if not (actual == expected).all():
                    return self.wrong(f"{name} has wrong integers")
                continue
            error = self._error(name, actual)
            if error == math.inf:
                return self.wrong(f"{name} has NaN or infinity in the wrong places")
            if error > self._tolerance:
                return self.wrong(f"{name} is off by {error:.2g} (tolerance {self._tolerance:.2g})", error)
            largest = max(largest, error)
        return Finding("pass", "", largest, self._tolerance)

    def wrong(self, problem: str, error: float | None = None) -> Finding:
        return Finding("wrong", f"{problem}, with {self._given}", error, None if error is None else self._tolerance)

    def _error(self, name: str, actual: Tensor) -> float:
        expected = self._expected[name]
        error = comparison.error(actual, expected, comparison.magnitude(expected))
        if self._tolerance < error < math.inf:  # conditioning costs another reference, so it counts only now
            error = comparison.error(actual, expected, comparison.conditioned(expected, self._nudged[name]))
        return error

    @functools.cached_property
    def _nudged(self) -> Tensors:
        generator = torch.Generator().manual_seed(1)
        values = dict(self._values)
        for name, value in self._values.items():
            if torch.is_tensor(value) and is_inexact(value):
                values[name] = value * (1 + comparison.NUDGE * torch.randn(value.shape, generator=generator).double())
        return self._exact(values)

    def _exact(self, values: Arguments) -> Tensors:
        return eager_answers(self.program, self.program.placed(values, "cpu", "float64"), reference=True)
