"""The sizes to pass, and the memory and time that a probe may spend on passing them."""

from __future__ import annotations

import functools
import math
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from probes.api import Run
from probes.families.sweep.operation import Operation
from probes.families.sweep.refusals import first_line, refusal
from probes.lazy import torch
from probes.machine.concurrency import memory_limits

LENGTHS = (65_535, 2**19)
"""A CUDA grid has at most 65,535 blocks in two of its directions, and some kernels give a block 8 rows."""
COUNTS = (2**31, 2**32)
"""What signed and unsigned 32-bit offsets reach."""

CPU_BYTES = 384 << 20
"""The most that a case takes on the CPU, where other probes run beside it."""
_STEP = 32
"""A case first runs this many times smaller, to learn how long it will take."""

_NO_MEMORY = re.compile(
    r"out of memory|MemoryError|ALLOC_FAILED|[Cc]an(no|')t allocate memory|bad_alloc"
    r"|unable to find an engine|Unable to find a valid cuDNN algorithm"  # cuDNN's words, when no workspace fits
)
_STATED_LIMIT = re.compile(r"32.?[Bb]it|INT_MAX|int32_t>::max|2147483647|65535|too (large|big)")


def written(size: int) -> str:
    return f"2^{size.bit_length() - 1}" if size & (size - 1) == 0 else f"{size:,}"


def room(device: str, wanted: float) -> float:
    """How many bytes of tensors a case may have. The rest of the free memory is for torch's workspaces."""
    if device == "cpu":
        # The kernel kills a process that takes too much, so the margin is wide.
        return min([CPU_BYTES, *(limit / 4 for limit in memory_limits(Path("/")))]) / 3
    if torch.cuda.mem_get_info()[0] * 0.8 < wanted:
        torch.cuda.empty_cache()
    return float(min(torch.cuda.mem_get_info()[0], _cap_shared_memory()) * 0.8)


@functools.lru_cache(maxsize=None)
def _cap_shared_memory() -> float:
    """Limit this process to half of the free memory if the GPU's memory is the host's. Returns the limit in bytes.

    There an allocation that is too large does not raise, but hangs the machine:
    https://github.com/pytorch/pytorch/issues/174358
    """
    if not torch.cuda.get_device_properties(0).is_integrated:
        return math.inf
    free, total = torch.cuda.mem_get_info()
    cap: float = min([free, *memory_limits(Path("/"))]) / 2
    torch.cuda.set_per_process_memory_fraction(cap / total)
    return cap


@dataclass
class Budget:
    """Runs a probe's cases while its seconds last. It counts processor time on the CPU, so that load changes little."""

    run: Run
    seconds: float

    def __post_init__(self) -> None:
        self._most_for_one = self.seconds / 3
        self._clock = time.process_time if self.run.device == "cpu" else time.monotonic

    def need(self, size_in_bytes: float) -> None:
        """Leave the case out unless there is time left, and memory for tensors of this size."""
        if self.seconds <= 0:
            self.run.unmet("there was no time for it")
        if room(self.run.device, size_in_bytes) < size_in_bytes:
            self.run.unmet("there is too little memory for it")

    def climb(self, attempt: Callable[[int], None], size: int, *, least: int) -> None:
        """Call `attempt(size)`, unless smaller sizes, from `least` on, show that it would take too long."""
        pilots = [size // _STEP**power for power in range(6, 0, -1)]
        for pilot in pilots:
            if pilot < least:
                continue
            seconds = self._timed(attempt, pilot)
            if self._too_long(seconds * _STEP) and not self._too_long(seconds):
                seconds = self._timed(attempt, pilot)  # the first call at a size may have had to compile a kernel
            if self._too_long(seconds * _STEP):
                self.run.unmet("there was no time for it")
        self._timed(attempt, size)

    def _too_long(self, seconds: float) -> bool:
        return seconds > min(self.seconds, self._most_for_one)

    def _timed(self, attempt: Callable[[int], None], size: int) -> float:
        """An attempt ends by reading its result, so a GPU has finished when it returns."""
        started = self._clock()
        try:
            guarded(self.run, lambda: attempt(size))
        finally:
            seconds = self._clock() - started
            self.seconds -= seconds
        return seconds


def guarded(run: Run, action: Callable[[], None], operation: Operation | None = None) -> None:
    """Leave the case out if memory runs out, which would else end the whole run, or if torch declines it aloud."""
    try:
        action()
        return
    except Exception as error:
        text = first_line(error)
        reason = refusal(text, operation)
        if _STATED_LIMIT.search(text) and "CUDA error" not in text:
            reason = f"torch declines that size: {text}"
        if not reason and not _NO_MEMORY.search(text):
            raise
    # Out here the exception is gone, and with it the tensors that its frames held.
    if reason and not _NO_MEMORY.search(text):
        run.skip(reason)
    run.unmet("there is too little memory for it")
