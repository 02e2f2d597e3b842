"""The processes that fork for each probe: some share one import of torch, and some have none.

They compute nothing themselves: neither a CUDA context nor a thread pool survives a fork. A worker runs one job at a
time, so that every orphan that it adopts belongs to that job.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
import signal
import time
from collections import deque
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Callable, Deque, Iterator, Sequence, Tuple

from probes.lazy import load_torch
from probes.protocol.outcomes import Finding, outage
from probes.workers import processes
from probes.workers.child import Child, forked
from probes.workers.execution import Attempt, finding_for
from probes.workers.worker import Order, work

_CLEAN_UP_SECONDS = 60
_LOST = outage("the process that starts the probes was killed or is stuck; free some memory and run again")


@dataclass(frozen=True)
class Job:
    work: Callable[[Attempt], Finding]
    timeout: float
    warm: bool = True
    """It starts with torch imported."""
    keep_process: bool = False
    """Unless it fails, the next job runs in its process."""


_Chain = Deque[Tuple[int, Job]]
"""Numbered jobs that share a process, and so a worker."""


@dataclass(frozen=True)
class _Running:
    index: int
    job: Job
    started: float

    @property
    def seconds_left(self) -> float:
        return self.started + self.job.timeout + _CLEAN_UP_SECONDS - time.monotonic()


class ForkServer:
    """Hands jobs to idle workers. There is a warm and a cold worker for each job that can run at once."""

    def __init__(self, importer: Child, warm: Sequence[Connection], cold: Sequence[Connection]) -> None:
        self._importer = importer
        self._workers = {True: warm, False: cold}
        self._lanes = len(warm)

    def imported(self, timeout: float) -> Finding:
        """How `import torch` went. Warm jobs can be run once this has passed."""
        return self._importer.receive(timeout)

    def isolated(self, function: Callable[[], Finding], timeout: float) -> Finding:
        """Run one function in a fork that has torch imported."""
        ((finding, _),) = self.run_jobs([Job(functools.partial(_once, function), timeout)])
        return finding

    def run_jobs(self, jobs: Sequence[Job]) -> Iterator[tuple[Finding, float]]:
        """Each job's finding and seconds, in the order of `jobs`. A caller that stops early must run nothing more."""
        waiting = deque(_chains(jobs))
        taken: dict[Connection, _Chain] = {}
        running: dict[Connection, _Running] = {}
        finished: dict[int, tuple[Finding, float]] = {}
        for wanted in range(len(jobs)):
            while wanted not in finished:
                taken = {worker: chain for worker, chain in taken.items() if chain or worker in running}
                while waiting and len(taken) < self._lanes:
                    _, first = waiting[0][0]
                    worker = next(worker for worker in self._workers[first.warm] if worker not in taken)
                    taken[worker] = waiting.popleft()
                for worker, chain in taken.items():
                    if worker not in running:
                        running[worker] = _start(worker, *chain.popleft())
                for index, finding, seconds in _collect(running):
                    finished[index] = (finding, seconds)
                    if finding.outage:
                        for chain in (*waiting, *taken.values()):
                            finished.update({later: (finding, 0) for later, _ in chain})
                            chain.clear()
                        waiting.clear()
            yield finished.pop(wanted)


def _once(function: Callable[[], Finding], _attempt: Attempt) -> Finding:
    return function()


def _chains(jobs: Sequence[Job]) -> list[_Chain]:
    chains: list[_Chain] = []
    for index, job in enumerate(jobs):
        if index == 0 or not jobs[index - 1].keep_process:
            chains.append(deque())
        chains[-1].append((index, job))
    return chains


def _start(worker: Connection, index: int, job: Job) -> _Running:
    with contextlib.suppress(OSError):  # a dead worker shows when its answer is read
        worker.send(Order(pickle.dumps(job.work), job.timeout, job.keep_process))
    return _Running(index, job, time.monotonic())


def _collect(running: dict[Connection, _Running]) -> Iterator[tuple[int, Finding, float]]:
    """Wait for some of the jobs to end, and take those out of `running`."""
    next_deadline = min(task.seconds_left for task in running.values())
    ready = wait(list(running), max(0, min(60, next_deadline)))
    for worker, task in list(running.items()):
        if worker in ready or task.seconds_left <= 0:
            try:
                finding = worker.recv() if worker in ready else _LOST
            except (EOFError, OSError):
                finding = _LOST
            if finding is _LOST:
                worker.close()  # a late answer must not be taken for the next job's
            del running[worker]
            yield task.index, finding, time.monotonic() - task.started


@contextlib.contextmanager
def fork_server(lanes: int = 1) -> Iterator[ForkServer]:
    """Start the workers for `lanes` jobs at once, and end them on leaving."""
    with contextlib.ExitStack() as stack:
        cold = [stack.enter_context(forked(work, grace=2)).channel for _ in range(lanes)]
        ours, theirs = zip(*(Pipe() for _ in range(lanes)))
        importer = stack.enter_context(forked(functools.partial(_import_and_work, theirs), grace=2))
        for our_end, their_end in zip(ours, theirs):
            stack.enter_context(our_end)
            their_end.close()
        yield ForkServer(importer, ours, cold)


def _import_and_work(lanes: Sequence[Connection], channel: Connection) -> None:
    """Import torch, fork a warm worker for each lane, and report on `channel` how the import went."""
    try:
        load_torch()
    except BaseException as error:
        channel.send(finding_for(error))
        return
    gc.freeze()  # else a collection in a child would copy every page of torch's objects
    processes.raise_when_stopped()
    with contextlib.ExitStack() as workers:
        for lane in lanes:
            workers.enter_context(forked(functools.partial(_work_in_lane, lane, lanes), grace=1))
            lane.close()
        channel.send(Finding("pass"))
        while True:
            signal.pause()


def _work_in_lane(lane: Connection, lanes: Sequence[Connection], _channel: Connection) -> None:
    for other in lanes:
        if other is not lane:
            other.close()  # the supervisor learns of a worker's death when the last copy of its channel closes
    work(lane)
