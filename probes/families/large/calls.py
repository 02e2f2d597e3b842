"""The sweep's calls in groups, with the dimensions along which each is independent."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from probes.families.large.tiling import EXACT, FEW, Tiling
from probes.families.sweep import inputs
from probes.families.sweep.case import Case, arguments_of, field_of
from probes.families.sweep.operation import Operation, Sizes
from probes.families.sweep.table import OPERATIONS

# The sweep's losses end in a mean over all samples, which no dimension is independent of.
UNREDUCED = Operation(
    "unreduced",
    inputs.CLASSES,
    "F.cross_entropy(x, label, weight, reduction='none'); F.nll_loss(t, targets, reduction='none')",
)
# Each group starts at this row of the sweep's table.
_STARTS = {
    "mm": "products",
    "sum": "reductions",
    "cumsum": "scans",
    "index_select": "indexing",
    "arithmetic": "elementwise",
    "solve": "algebra",
    "fft": "fourier",
    "conv1d": "convolution",
    "max_pool1d": "pooling",
    "batch_norm": "normalisation",
    "softmax": "softmax",
    "attention": "attention",
}


def _groups() -> dict[str, list[Operation]]:
    groups: dict[str, list[Operation]] = {}
    for operation in OPERATIONS:
        if operation.name in _STARTS:
            members = groups[_STARTS[operation.name]] = []
        members.append(operation)
    groups["softmax"].append(UNREDUCED)
    return groups


GROUPS = _groups()


@dataclass(frozen=True)
class Call:
    operation: Operation
    source: str

    def case(self, sizes: Sizes, letter: str) -> Case:
        """The sample. Its length is no power of two, or an index that wraps would land on an equal value."""
        length = sizes[letter]
        if length & (length - 1) == 0:
            sizes = {**sizes, letter: max(length * 3 // 2, 3)}
        return Case(self.operation, self.source, sizes, field_of(self.dtypes("float32")[0]))

    def dtypes(self, *wanted: str) -> list[str]:
        return [dtype for dtype in wanted if dtype in self.operation.dtypes] or [self.operation.dtypes[0]]

    def narrow(self, letter: str) -> Case:
        sizes = self.operation.inputs.sizes()
        cut = " ".join(f"{name}={min(size, 3)}" for name, size in sizes.items())
        return self.case(self.operation.inputs.sizes(f"{cut} {self.operation.inputs.narrow}"), letter)

    def wide(self, letter: str) -> Case:
        return self.case(self.operation.inputs.sizes(self.operation.inputs.wide), letter)

    def independent(self) -> str:
        """The dimensions along which a few copies give copies of the result in float64."""
        shapes = [argument.dims.lower() for argument in arguments_of(self.operation, self.source).values()]
        columns = itertools.zip_longest(*shapes, fillvalue="")  # so the outermost come first
        found = ""
        for letter in dict.fromkeys(itertools.chain(*columns)):
            if not letter.isalpha() or any(dims.count(letter) > 1 for dims in shapes):
                continue
            if _is_independent(Tiling(self.narrow(letter), letter, "float64", "cpu", self.operation.reference)):
                found += letter
        return found


def _is_independent(tiling: Tiling) -> bool:
    try:
        _ = tiling.case.expected
        problem = tiling.problem(FEW)
    except (RuntimeError, ValueError, IndexError, AttributeError, TypeError):
        return False  # the copies do not fit the other arguments, or this torch lacks the call
    # Batch normalisation does mix its samples, but a long batch is the very thing to try, and has the same statistics.
    return problem.error <= EXACT and (tiling.letter == "b" or not tiling.mixes_copies())


def calls_of(group: str, device: str) -> list[Call]:
    operations = [operation.on(device) for operation in GROUPS[group]]
    return [Call(each, source) for each in operations if not each.unavailable for source in each.calls]
