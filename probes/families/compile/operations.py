"""One call of each operation of the sweep's table, as programs."""

from __future__ import annotations

import re

from probes.families.compile.program import Program
from probes.families.sweep.operation import Operation
from probes.families.sweep.table import OPERATIONS

_SHAPED_BY_VALUES = re.compile(r"nonzero|unique|masked_select|lstsq")
"""By default, dynamo ends a graph at these calls and leaves them to eager."""
_NOT_GENERATED = re.compile(r"fft|attention|cdist|cum|sort|topk|median|embedding_bag|adaptive")
"""With products, convolutions and factorisations, the operations for which inductor calls eager's kernel on the CPU."""
_IN_PLACE = re.compile(r"\w+\.\w+_\(")

# One padded window can take longer to compile than all other operations together.
_PLAIN_WINDOWS = {"max_pool2d": "F.max_pool2d(x, 2)", "avg_pool2d": "F.avg_pool2d(x, 2)"}
_OTHER_WINDOWS = ("max_pool1d", "max_pool3d", "avg_pool3d", "interpolate3d")


def programs() -> list[Program]:
    """Those that inductor generates come first. A call of eager's between two of them would split their kernel."""
    operations = [operation for operation in OPERATIONS if _is_tried(operation)]
    return [_program(operation) for operation in sorted(operations, key=_is_left_to_eager)]


def _call(operation: Operation) -> str:
    return _PLAIN_WINDOWS.get(operation.name, operation.calls[0])


def _is_tried(operation: Operation) -> bool:
    if operation.name in _OTHER_WINDOWS or _SHAPED_BY_VALUES.search(_call(operation)):
        return False
    return "float32" in operation.dtypes


def _is_left_to_eager(operation: Operation) -> bool:
    """What can go wrong then is the shapes and strides that inductor expects. The gradient is not worth its time."""
    is_factorisation = operation.nan == "undefined"
    return operation.inputs.library or is_factorisation or bool(_NOT_GENERATED.search(operation.name))


def _program(operation: Operation) -> Program:
    def comparable(source: str) -> str:
        return f"result = {source}; {operation.unique}" if operation.unique else source

    call = _call(operation)
    return Program(
        comparable(call),
        operation.inputs,
        backward=operation.backward and not _IN_PLACE.match(call) and not _is_left_to_eager(operation),
        reference=comparable(operation.reference or call),
        condition=operation.condition,
        title=call,
    )
