"""A worker: runs each job in a fork of itself, which it may keep for the next job or start again after a crash."""

from __future__ import annotations

import contextlib
import functools
import pickle
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

from probes.protocol.outcomes import Finding, Resumed, outage
from probes.workers import processes
from probes.workers.child import Child, forked
from probes.workers.execution import Attempt
from probes.workers.settings import Settings


@dataclass(frozen=True)
class Order:
    """A job on its way to a worker."""

    pickled_work: bytes
    """Unpickled in the fork, so that the imports that a job needs never touch the worker."""
    timeout: float
    keep_process: bool


def work(channel: Connection) -> None:
    """A worker's loop: run each order that arrives, and send back its finding."""
    processes.raise_when_stopped()
    with contextlib.suppress(EOFError), contextlib.closing(_Fork(channel)) as fork:
        while True:
            order = channel.recv()
            try:
                finding = _carry_out(order, fork)
            except OSError as error:
                finding = outage(f"cannot start a probe ({error}); check the free memory and the process limit")
            channel.send(finding)


def _carry_out(order: Order, fork: _Fork) -> Finding:
    """Run the job, again from its checkpoint each time that it is lost, all within its one time limit."""
    started = time.monotonic()
    resumed = None
    while True:
        child = fork.ready()
        with contextlib.suppress(OSError):  # a dead child shows when its answer is read
            child.channel.send((order, resumed))
        finding = child.receive(order.timeout, spent=time.monotonic() - started)
        if not _goes_on(order, finding):
            fork.close()
        if child.checkpoint.state is None or not finding.failed or finding.status == "timeout":
            return finding
        resumed = Resumed(child.checkpoint.state, finding)


def _goes_on(order: Order, finding: Finding) -> bool:
    """Whether the process takes the next job. After a failure, neither its memory nor its context can be trusted."""
    return order.keep_process and not finding.failed and not finding.outage


class _Fork:
    """The worker's one child."""

    def __init__(self, workers_channel: Connection) -> None:
        self._workers_channel = workers_channel
        self._life = contextlib.ExitStack()
        self._child: Child | None = None

    def ready(self) -> Child:
        """The child that was kept, or a new one."""
        if self._child:
            self._child.forget()
        else:
            self._child = self._life.enter_context(forked(functools.partial(_serve, self._workers_channel)))
        return self._child

    def close(self) -> None:
        self._child = None
        self._life.close()


def _serve(workers_channel: Connection, channel: Connection) -> None:
    """The child's loop."""
    workers_channel.close()
    while True:
        order, resumed = channel.recv()
        settings = Settings() if order.keep_process else None
        finding = pickle.loads(order.pickled_work)(Attempt(channel.send, resumed))
        if not settings or not _goes_on(order, finding):
            channel.send(finding)
            return
        settings.restore()
        channel.send(finding)
