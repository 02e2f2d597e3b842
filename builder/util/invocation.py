"""What the threads of one command share."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Invocation:
    wraps_lines: bool = False  # stderr is for a reader, and not a log
    verbose: bool = False
    interrupted: threading.Event = field(default_factory=threading.Event)
    stoppers: set[Callable[[], None]] = field(default_factory=set)  # each ends a blocking step
    said_once: set[str] = field(default_factory=set)
    snapshots: dict[object, Any] = field(default_factory=dict)  # of the user's projects, which all cells build
    checkouts: dict[object, Any] = field(default_factory=dict)  # the commits of those and of the matrix, by folder
    printing: threading.RLock = field(default_factory=threading.RLock)


_current: ContextVar[Invocation] = ContextVar("invocation")


def current() -> Invocation:
    """Code that no command started, such as a Slurm job's, gets an invocation on first use."""
    if _current.get(None) is None:
        _current.set(Invocation())
    return _current.get()


@contextmanager
def entered(invocation: Invocation) -> Iterator[None]:
    token = _current.set(invocation)
    try:
        yield
    finally:
        _current.reset(token)


def thread_pool(workers: int) -> ThreadPoolExecutor:
    """A pool whose threads belong to this invocation. Those of a plain pool would miss an interrupt."""
    return ThreadPoolExecutor(workers, initializer=_current.set, initargs=(current(),))
