"""Spreads work over the cores, in forks of this process, where that is safe and pays."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MOST_WORKERS = 4

_task: Callable[[int], Any]  # set only in a worker


def mapped(
    function: Callable[[Item], Outcome],
    items: Sequence[Item],
    *,
    workers: int,
    at_a_time: int = 1,
    while_waiting: Callable[[], object] = lambda: None,
) -> list[Outcome]:
    """The outcome for each item. `workers` is how many the work is worth, and `while_waiting` runs only beside them.

    A worker inherits the function and the items, so only the outcomes are pickled. All else that it changes is lost.
    """
    workers = min(_usable_cores(), MOST_WORKERS, workers)
    if workers > 1:
        # A machine may allow no more processes or have no semaphores, and a worker may be killed.
        with contextlib.suppress(OSError, RuntimeError):
            return _in_workers(lambda index: function(items[index]), len(items), workers, at_a_time, while_waiting)
    return [function(item) for item in items]


def _usable_cores() -> int:
    """The cores that forks could use. That is one where a fork is unsafe: beside other threads, and on macOS."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return 1
    return len(os.sched_getaffinity(0))


def _in_workers(
    task: Callable[[int], Outcome], count: int, workers: int, at_a_time: int, while_waiting: Callable[[], object]
) -> list[Outcome]:
    # Imported here, since few commands have enough work to pay for it.
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A fork has nothing to import.
    pool = ProcessPoolExecutor(min(workers, count), multiprocessing.get_context("fork"), _start_worker, (task,))
    try:
        outcomes = pool.map(_run_task, range(count), chunksize=at_a_time)
        while_waiting()
        return list(outcomes)
    except (OSError, RuntimeError):
        # A pool that could not start all of its workers leaves the others waiting, and Python's exit waits for them.
        for worker in multiprocessing.active_children():
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(task: Callable[[int], Any]) -> None:
    global _task
    _task = task
    _tie_to_parent()


def _run_task(index: int) -> Any:
    return _task(index)


def _tie_to_parent() -> None:
    """Makes a worker leave Ctrl-C to its parent, and end with it even if that is killed."""
    import multiprocessing

    def exit_after_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the parent's handler is for its own clean-up
    threading.Thread(target=exit_after_parent, daemon=True).start()
