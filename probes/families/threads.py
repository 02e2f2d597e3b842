"""The first linear algebra of a process, from several threads at once, as under DataParallel."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from probes.api import Run, probe
from probes.families._numerics import epsilon
from probes.lazy import Tensor, torch
from probes.protocol.outcomes import Ended, Finding
from probes.workers.child import isolated
from probes.workers.execution import finding_for

THREADS, TASKS = 4, 8
STARTS = {"cpu": 3, "cuda": 8}  # a process has one chance, and the race is reported to strike about half of them
SECONDS_PER_START = 120


def race(run: Run) -> Finding:
    together = threading.Barrier(THREADS)

    def invert(matrix: Tensor) -> Tensor:
        together.wait()
        return torch.inverse(matrix).cpu()

    try:
        matrices = [torch.eye(4, device=run.device) * 2**task for task in range(TASKS)]
        with ThreadPoolExecutor(THREADS) as pool:
            inverses = [pool.submit(invert, matrix) for matrix in matrices]
        for task, inverse in enumerate(inverses):
            run.close(inverse.result(), torch.eye(4) / 2**task, 4 * epsilon(torch.float32), f"inverse {task}")
    except BaseException as error:
        return finding_for(error)
    return run.passed()


@probe("threads/first-linalg-call", blocking=False, timeout=600, own_process=True)
def first_linalg_call(run: Run) -> None:
    """This process has started neither CUDA nor linear algebra, so each of its forks loads them afresh."""
    starts = STARTS[run.device]
    for start in range(1, starts + 1):
        finding = isolated(lambda: race(run), SECONDS_PER_START)
        if finding.status != "pass":
            raise Ended(replace(finding, message=f"start {start} of {starts}: {finding.message}"))
