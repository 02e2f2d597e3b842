"""Tells an error with which torch declines a call from one that shows a fault."""

from __future__ import annotations

import re

from probes.families.sweep.operation import Operation

_REASONS = {
    r"^AttributeError: module|unexpected keyword|invalid combination of arguments": "this torch lacks it",
    r"Could not run '.*' with arguments from the": "this torch has no kernel for it on this device",
    r"^NotImplementedError|not implemented for|not supported|only support|does not support": "torch declines it",
}
_NO_DTYPE = re.compile(r"not implemented for '|[Uu]nsupported dtype|the following scalar types")
# A library that fails has not declined, whatever its words: torch took the call, and passed it on.
_FAILED = re.compile(r"(CUDA|cuDNN|cuFFT|cusolver|MKL\w*)( \w+)? error")


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def refusal(text: str, operation: Operation | None = None) -> str | None:
    """Why the call is left out, if this error declines it. `text` is the error's `first_line`."""
    if operation and operation.declines and re.search(operation.declines, text):
        return f"the device's library declines it: {text.partition(' when calling')[0]}"
    if _FAILED.search(text):
        return None
    if _NO_DTYPE.search(text):
        return "this torch has no kernel for the dtype"
    for pattern, reason in _REASONS.items():
        if re.search(pattern, text):
            return f"{reason}: {text.partition('. ')[0]}"
    return None
