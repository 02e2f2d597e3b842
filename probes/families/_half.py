"""Skips for half precision on a CPU, where what torch offers depends on the release and the processor."""

from __future__ import annotations

import contextlib
import re
from typing import Iterator

from probes.api import Run

# Older releases lack float16 kernels, and oneDNN has no backward pass in half precision on some processors.
_LACK = re.compile(r"not implemented for '(Half|BFloat16)'|DNNL does not support bf16/f16 backward")


@contextlib.contextmanager
def skipping_what_the_cpu_lacks(run: Run) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        lack = _LACK.search(str(error))
        if run.device != "cpu" or not lack:
            raise
        run.skip(f'on this CPU, torch says "{lack[0]}"')
