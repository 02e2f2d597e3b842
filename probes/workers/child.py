"""A forked child that may crash, hang or flood its output without harming its parent."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import time
import traceback
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Callable, Iterator, NoReturn

from probes.protocol.outcomes import Checkpoint, Finding
from probes.workers import processes
from probes.workers.crash_causes import death, telling_part

_OUTPUT_LIMIT = 32 * 1024
_POLL_SECONDS = 0.05


def isolated(job: Callable[[], Finding], timeout: float) -> Finding:
    """What `job` finds in a process of its own, or how that process ended."""
    with forked(lambda channel: channel.send(job())) as child:
        return child.receive(timeout)


@contextlib.contextmanager
def forked(target: Callable[[Connection], None], *, grace: float = 0) -> Iterator[Child]:
    """Run `target` in a child. On leaving, it and all that it started are killed, `grace` seconds after a SIGTERM."""
    processes.adopt_orphans()
    bystanders = processes.children()
    ours, theirs = Pipe()
    output, their_output = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    # Signals wait until the child has its own handlers and the parent knows whom to clean up.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, processes.STOP_SIGNALS)
    pid = os.fork()
    if pid == 0:
        ours.close()
        os.close(output)
        _become_child(target, theirs, their_output)
    theirs.close()
    os.close(their_output)
    child = Child(pid, ours, output)
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield child
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, processes.STOP_SIGNALS)
        child.end(grace)
        processes.kill_children(spare=bystanders)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Child:
    """The parent's handle on a forked child: its channel, the end of its output, and its exit code."""

    def __init__(self, pid: int, channel: Connection, output: int) -> None:
        self.channel = channel
        self.checkpoint = Checkpoint()
        self._pid = pid
        self._output = output
        self._open: list[Any] = [channel, output]
        self._tail = b""
        self._exit_code: int | None = None

    def receive(self, timeout: float, *, spent: float = 0) -> Finding:
        """The child's next finding, or the reason that there will be none. `spent` seconds of `timeout` are gone."""
        deadline = time.monotonic() + timeout - spent
        while time.monotonic() < deadline:
            # Exit is polled, because a grandchild can hold the channel open.
            dead = self._exited(within=0)
            if self.channel in self._wait(0 if dead else _POLL_SECONDS):
                try:
                    message: Finding | Checkpoint = self.channel.recv()
                except (EOFError, OSError):
                    self._open.remove(self.channel)
                    continue
                if isinstance(message, Finding):
                    return message
                self.checkpoint = message
                continue
            if dead and self._exit_code is not None:
                return death(self._exit_code, self._last_words())
        self._signal(signal.SIGUSR1)  # makes it print where it is
        during = f", while trying {self.checkpoint.doing}" if self.checkpoint.doing else ""
        return Finding("timeout", f"no answer within {timeout:g} s{during}\n{self._last_words()}".strip())

    def forget(self) -> None:
        """Drop the checkpoint and the output so far, which are not about the child's next job."""
        self._wait(0)
        self._tail = b""
        self.checkpoint = Checkpoint()

    def end(self, grace: float) -> None:
        """Kill the child's process group, `grace` seconds after a SIGTERM, and close its pipes."""
        if grace:
            self._signal(signal.SIGTERM)
            self._exited(within=grace)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._signal(signal.SIGKILL)  # in case it has no group of its own yet
        self._exited(within=5)
        self.channel.close()
        os.close(self._output)

    def _wait(self, seconds: float) -> list[Any]:
        """Wait for the channel or the output, keep the end of the output, and return those that were ready."""
        ready = wait(self._open, seconds)
        if self._output in ready:
            data = os.read(self._output, 1 << 16)
            self._tail = (self._tail + data)[-_OUTPUT_LIMIT:]
            if not data:
                self._open.remove(self._output)
        return ready

    def _last_words(self) -> str:
        deadline = time.monotonic() + 0.2
        while self._output in self._open and time.monotonic() < deadline:
            self._wait(_POLL_SECONDS)
        return telling_part(self._tail.decode(errors="replace"))

    def _exited(self, within: float) -> bool:
        if self._exit_code is None:
            self._exit_code = processes.exit_code(self._pid, wait=within)
        return self._exit_code is not None

    def _signal(self, number: int) -> None:
        if self._exit_code is None:  # once reaped, the id may be someone else's
            os.kill(self._pid, number)


def _become_child(target: Callable[[Connection], None], channel: Connection, output: int) -> NoReturn:
    code = 1
    try:
        os.setsid()
        processes.stop_with_parent()
        for number in processes.STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, processes.STOP_SIGNALS)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        faulthandler.enable(2, all_threads=False)
        faulthandler.register(signal.SIGUSR1, 2, all_threads=False)
        target(channel)
        code = 0
    except processes.Stopped:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)  # never unwind into the parent's code
