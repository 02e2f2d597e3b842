"""The calls of the sweep's table, as programs."""

from __future__ import annotations

import re

from probes.families.compile.program import Program
from probes.families.sweep.operation import Operation
from probes.families.sweep.table import OPERATIONS

_SHAPED_BY_VALUES = re.compile(r"nonzero|unique|masked_select|lstsq")
"""By default, dynamo ends a graph at these calls and leaves them to eager."""
_SLOW_TWINS = ("max_pool2d", "max_pool3d", "avg_pool3d", "interpolate3d")
"""Inductor unrolls their windows, which can take longer than all the rest. Each has a twin with fewer dimensions."""
_IN_PLACE = re.compile(r"\w+\.\w+_\(")


def programs() -> list[Program]:
    """The first call of each operation. Those with gradients come first, so that they share graphs."""
    operations = [operation for operation in OPERATIONS if operation.name not in _SLOW_TWINS]
    chosen = [_program(operation) for operation in operations if "float32" in operation.dtypes]
    traced = [program for program in chosen if not _SHAPED_BY_VALUES.search(program.source)]
    return sorted(traced, key=lambda program: not program.backward)


def _is_worth_its_gradient(operation: Operation) -> bool:
    call = operation.calls[0]
    # Inductor only calls a library for these. Each call in their gradients would split off a kernel to compile.
    if operation.inputs.library or operation.nan == "undefined" or call.startswith("fft."):
        return False
    return operation.backward and not _IN_PLACE.match(call)


def _program(operation: Operation) -> Program:
    def comparable(source: str) -> str:
        return f"result = {source}; {operation.unique}" if operation.unique else source

    call = operation.calls[0]
    return Program(
        comparable(call),
        operation.inputs,
        backward=_is_worth_its_gradient(operation),
        reference=comparable(operation.reference or call),
        condition=operation.condition,
        title=call,
    )
