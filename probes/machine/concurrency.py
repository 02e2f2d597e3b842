"""How many probes this machine, or this container's or job's share of it, can run at once."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path, PurePosixPath
from typing import Iterator

_MOST_JOBS = 4  # beyond this the longest probe sets the time, and only memory grows
_BYTES_PER_JOB = 1 << 30  # torch, and the probe's own imports and tensors


def default_jobs() -> int:
    if hasattr(os, "sched_getaffinity"):
        return jobs_for(len(os.sched_getaffinity(0)), Path("/"))
    return jobs_for(os.cpu_count() or 1, Path("/"))


def jobs_for(cores: int, root: Path) -> int:
    """How many probes fit the cores, the CPU quota and the memory. `root` holds `proc` and `sys`."""
    shares = [cores, _MOST_JOBS, *_quotas(root), *(size / _BYTES_PER_JOB for size in memory_limits(root))]
    return max(1, math.floor(min(shares)))


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed for want of memory, in any cgroup."""
    count = re.search(r"^oom_kill (\d+)", _text(Path("/proc/vmstat")), re.MULTILINE)
    return int(count[1]) if count else 0


def _quotas(root: Path) -> Iterator[float]:
    for group in _cgroups(root, "cpu"):
        words = _text(group / "cpu.max") or _text(group / "cpu.cfs_quota_us") + _text(group / "cpu.cfs_period_us")
        quota = re.fullmatch(r"(\d+)\s+([1-9]\d*)\s*", words)
        if quota:
            yield int(quota[1]) / int(quota[2])


def memory_limits(root: Path) -> Iterator[int]:
    available = re.search(r"^MemAvailable: *(\d+) kB", _text(root / "proc/meminfo"), re.MULTILINE)
    if available:
        yield int(available[1]) * 1024
    for group in _cgroups(root, "memory"):
        limit = (_text(group / "memory.max") or _text(group / "memory.limit_in_bytes")).strip()
        if limit.isdigit():
            yield int(limit)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups in versions 1 and 2, and their parents, where schedulers set their limits."""
    for controllers, path in re.findall(r"^\d+:([^:]*):/(.*)", _text(root / "proc/self/cgroup"), re.MULTILINE):
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / group for group in (path, *PurePosixPath(path).parents))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
