"""Makes one of the sweep's calls on a small sample that is repeated along one dimension.

If the call is independent along that dimension, every copy of its result must be the sample's, so the float64
reference stays small however large the call is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from probes.families.large.copies import extremes, tiled
from probes.families.sweep import comparison
from probes.families.sweep.case import GRADIENT, Case, Tensors, evaluate
from probes.families.sweep.trial import Problem, Trial
from probes.lazy import Tensor, torch

FEW = 5
"""Enough copies for the first, the middle and the last to lie apart."""
EXACT = 1e-9
"""Two float64 results that are this close differ only by rounding."""
LEAST_TOLERANCE = 2.0**-10
"""At these sizes libraries choose other algorithms, which round more. A wrong index is off by about 1."""
HEADROOM = 2
"""Atomic sums round each copy in another order, and the worst of thousands is further off than the worst of a few."""


@dataclass(frozen=True)
class Tiling:
    case: Case
    letter: str
    """The dimension that grows."""
    dtype: str
    device: str
    source: str = ""
    """What is evaluated in place of the case's call."""

    @property
    def period(self) -> int:
        return self.case.sizes[self.letter]

    def axis(self, name: str) -> int | None:
        """Where an argument has the dimension. Without it, the argument is shared by all copies."""
        dims = self.case.arguments[name].dims.lower()
        return dims.index(self.letter) if self.letter in dims else None

    def growing(self) -> list[Tensor]:
        """One copy of each tensor that grows: arguments, results, and the gradients of both."""
        case = self.case
        shared = [name for name in case.arguments if self.axis(name) is None]
        inputs = [tensor for name, tensor in case.values.items() if name not in shared]
        return inputs + [tensor for name, tensor in case.expected.items() if name not in map(_gradient_of, shared)]

    def bytes_per_copy(self) -> int:
        width = torch.empty(0, dtype=getattr(torch, self.dtype)).element_size()
        # The case holds 64-bit numbers. Its indices and masks are as wide as the real ones.
        return sum(
            tensor.numel() * tensor.element_size() * (width if comparison.is_inexact(tensor) else 8) // 8
            for tensor in self.growing()
        )

    def problem(self, copies: int) -> Problem:
        """The first comparison that fails, or else the one that came closest to its tolerance."""
        closest = Problem("", 0.0, self._tolerance())
        for problem in self._comparisons(copies):
            if problem.error > problem.tolerance:
                return problem
            if problem.error > closest.error:
                closest = problem
        return closest

    def mixes_copies(self) -> bool:
        """Whether a change to the first copy reaches the middle one, as when the call sums along the dimension."""
        case = self.case
        tensors = {name: self._argument(name, FEW) for name in case.arguments}
        for name, tensor in tensors.items():
            if self.axis(name) is not None and comparison.is_inexact(tensor):
                tensor.narrow(self.axis(name), 0, self.period).mul_(1.5).add_(0.125)
        for name, result in zip(case.expected, self._results(tensors, FEW)):
            (axis,) = _grown_axes(result, case.expected[name])
            if self._compare(name, result.chunk(FEW, axis)[FEW // 2]).error > EXACT:
                return True
        return False

    def _results(self, tensors: Tensors, copies: int) -> tuple[Tensor, ...]:
        names = {**self.case.sizes, self.letter: self.period * copies, **tensors}
        return self.case.comparable(evaluate(self.source or self.case.call, names), tensors)

    def _comparisons(self, copies: int) -> Iterator[Problem]:
        case = self.case
        tensors = {name: self._argument(name, copies) for name in case.arguments}
        leaves = {name: tensors[name].requires_grad_() for name in tensors if _gradient_of(name) in case.expected}
        results = self._results(tensors, copies)
        for name, result in zip(case.expected, results):
            yield self._compare_copies(name, result.detach(), copies)
        if leaves:
            yield from self._gradients(results[0], leaves, copies)

    def _argument(self, name: str, copies: int) -> Tensor:
        small = Trial(self.case, self.dtype).tensor(name, self.device).detach()
        axis = self.axis(name)
        return small if axis is None else tiled(small, axis, copies)

    def _gradients(self, result: Tensor, leaves: Tensors, copies: int) -> Iterator[Problem]:
        small = Trial(self.case, self.dtype).tensor(GRADIENT, self.device)
        (axis,) = _grown_axes(result, small)
        incoming = tiled(small, axis, copies)
        result.register_hook(lambda _: incoming)  # as in `Case.answers`
        total = result.real.sum()
        own = {name: leaf for name, leaf in leaves.items() if self.axis(name) is not None}
        shared = {name: leaf for name, leaf in leaves.items() if name not in own}
        if own:
            gradients = torch.autograd.grad(total, list(own.values()), retain_graph=bool(shared))
            yield from [self._compare_copies(_gradient_of(name), gradients[at], copies) for at, name in enumerate(own)]
            del gradients
        if shared:
            # A shared argument's gradient adds up all copies, and so many terms would drown a fault in rounding.
            # So only the first, the middle and the last copy get an incoming gradient.
            by_copy = incoming.unflatten(axis, (copies, small.shape[axis])).movedim(axis, 0)
            by_copy[1 : copies // 2].zero_()
            by_copy[copies // 2 + 1 : -1].zero_()
            for name, gradient in zip(shared, torch.autograd.grad(total, list(shared.values()))):
                yield self._compare(_gradient_of(name), comparison.fetched(gradient).double() / 3)

    def _compare_copies(self, name: str, whole: Tensor, copies: int) -> Problem:
        expected = self.case.expected[name]
        axes = _grown_axes(whole, expected)
        if whole.dim() != expected.dim() or len(axes) != 1 or whole.numel() != expected.numel() * copies:
            return Problem(f"{name} has shape {list(whole.shape)}, which is not {copies} of {list(expected.shape)}")
        (axis,) = axes
        period = expected.shape[axis]

        def worst_of_first(count: int) -> Problem:
            bounds = extremes(whole.narrow(axis, 0, count * period), axis, period)
            return max((self._compare(name, bound) for bound in bounds), key=lambda problem: problem.error)

        worst = worst_of_first(copies)
        if worst.error <= worst.tolerance or copies == FEW:
            return worst
        right, wrong = 0, copies
        while wrong - right > 1:
            middle = (right + wrong) // 2
            if worst_of_first(middle).error <= worst.tolerance:
                right = middle
            else:
                wrong = middle
        place = f"from about index {right * period} of dimension {axis}, in shape {list(whole.shape)}"
        return worst._replace(text=f"{worst.text}, {place}")

    def _compare(self, name: str, actual: Tensor) -> Problem:
        case = self.case
        expected = case.expected[name]
        tolerance = self._tolerance() if comparison.is_inexact(expected) else 0.0
        error = comparison.error(actual, expected, case.scales[name])
        if error > tolerance:
            error = comparison.error(actual, expected, case.conditioned_scales[name])
        return Problem(f"{name} is off by {error:.2g} (tolerance {tolerance:.2g})", error, tolerance)

    def _tolerance(self) -> float:
        terms = max(tensor.numel() for tensor in self.case.values.values())
        in_the_sweep = comparison.tolerance(getattr(torch, self.dtype), terms, strict=False)
        return max(HEADROOM * in_the_sweep, LEAST_TOLERANCE) if in_the_sweep else 0.0


def _gradient_of(name: str) -> str:
    return f"the gradient of {name}"


def _grown_axes(whole: Tensor, small: Tensor) -> list[int]:
    return [axis for axis, (length, period) in enumerate(zip(whole.shape, small.shape)) if length != period]
