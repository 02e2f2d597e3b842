"""A process that imports torch once and forks for each probe.

It computes nothing itself: neither a CUDA context nor a thread pool survives a fork.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
from multiprocessing.connection import Connection
from typing import Callable, Iterator

from probes import processes
from probes.execution import finding_for
from probes.isolation import Child, forked, isolated
from probes.lazy import load_torch
from probes.outcomes import Finding, outage

_CLEAN_UP_SECONDS = 60


class ForkServer:
    def __init__(self, child: Child) -> None:
        self._child = child

    def imported(self, timeout: float) -> Finding:
        """How `import torch` went. Jobs can be run once this has passed."""
        return self._child.receive(timeout)

    def isolated(self, job: Callable[[], Finding], timeout: float) -> Finding:
        try:
            self._child.channel.send((pickle.dumps(job), timeout))
        except OSError:
            return outage("the process that starts the probes was killed; free some memory and run again")
        return self._child.receive(timeout + _CLEAN_UP_SECONDS)


@contextlib.contextmanager
def fork_server() -> Iterator[ForkServer]:
    with forked(_serve, grace=2) as child:
        yield ForkServer(child)


def _serve(channel: Connection) -> None:
    try:
        load_torch()
    except BaseException as error:
        channel.send(finding_for(error))
        return
    gc.freeze()  # else a collection in a child would copy every page of torch's objects
    processes.raise_when_stopped()
    channel.send(Finding("pass"))
    with contextlib.suppress(EOFError):
        while True:
            job, timeout = channel.recv()
            channel.send(isolated(functools.partial(_call, job), timeout))


def _call(pickled_job: bytes) -> Finding:
    """Unpickled in the child, so that the imports that a job needs never touch the server."""
    job: Callable[[], Finding] = pickle.loads(pickled_job)
    return job()
