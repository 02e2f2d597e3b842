"""A pytest suite as a probe."""

from __future__ import annotations

import contextlib
import os
import pkgutil
import shlex
import signal
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from probes.api import Run
from probes.protocol.details import count_of_tests
from probes.protocol.messages import with_advice
from probes.protocol.outcomes import Finding, Status, outage, unmet
from probes.protocol.own_request import UserCommand
from probes.user.commands import run_program
from probes.user.pytest_session import Session, read_session
from probes.user.workspace import Workspace
from probes.workers.trouble import own_probe_trouble

_PLUGIN = "torchmatrix_pytest"
_NO_TESTS_COLLECTED = 5
_NAMED_TESTS = 3
_STATUS_OF: dict[str, Status] = {"crashed": "crash", "failed": "wrong", "error": "error"}  # the worst first
_MORE_TIME = "Raise the probe's `timeout` if the tests need longer."


def run_pytest(run: Run, place: Workspace, source: UserCommand) -> None:
    """Run pytest in this child. `concluded` then says what its ending means."""
    place.pytest.mkdir()
    (place.pytest / f"{_PLUGIN}.py").write_bytes(pkgutil.get_data("probes.user", "pytest_plugin.py") or b"")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(place.pytest)]))
    # Without the last option, one module that does not import would hide the outcome of every other test.
    pytest = (sys.executable, "-m", "pytest", "-p", _PLUGIN, "--continue-on-collection-errors")
    command: str | tuple[str, ...] = (*pytest, *source.command)
    if isinstance(source.command, str):
        command = f"exec {shlex.join(pytest)} {' '.join(source.command.splitlines())}"
    run_program(run, command, at_time_limit=lambda *_: _ask_for_stacks(place.pytest))


def _ask_for_stacks(folder: Path) -> None:
    for path in folder.glob("*.stack"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(path.stem)) == os.getpgrp():  # a dead worker's id may be someone else's by now
                os.kill(int(path.stem), signal.SIGUSR1)


def concluded(ending: Finding, run: Run, place: Workspace, *, memory_ran_out: bool) -> Finding:
    """What the tests came to. `ending` is how pytest ended as a command."""
    session = read_session(place.pytest, timed_out=ending.status == "timeout")
    trouble = _trouble(session, run, memory_ran_out=memory_ran_out)
    if trouble:
        return outage(trouble)
    if ending.outage and (session.code is None or not session.failed):
        return ending
    ending = replace(ending, message=ending.message.replace("the command", "pytest", 1))
    details = dict(ending.details)
    if session.failed and all(test["traceback"] for test in session.failed):
        details.pop("output", None)  # it only repeats them
    if session.tests:
        details.update(tests=list(session.tests.values()), test_counts=session.counts)
    return replace(_finding(ending, session, run), details=details)


def _trouble(session: Session, run: Run, *, memory_ran_out: bool) -> str | None:
    """The machine's trouble, if that is why every failed test failed."""
    causes = []
    for test in session.failed:
        if test["outcome"] == "crashed" and not test["traceback"] and memory_ran_out:
            causes.append(f"{test['id']} was killed for want of memory; free some, or raise the limit, and run again")
            continue
        cause = own_probe_trouble(test["message"], on_gpu=run.device == "cuda")
        if not cause:
            return None
        causes.append(f"{cause} ({test['id']}: {test['message']})")
    return causes[0] if causes else None


def _finding(ending: Finding, session: Session, run: Run) -> Finding:
    counts = session.counts
    tally = count_of_tests(counts)
    named = [f"{test['outcome'].upper()} {test['id']}: {test['message']}" for test in session.failed[:_NAMED_TESTS]]
    how, _, last_lines = ending.message.partition("\n")
    if ending.status == "timeout":
        text = "\n".join([f"{how}; {tally}", *(named or [last_lines])])
        return Finding("timeout", with_advice(text.strip(), _MORE_TIME, ""))
    if session.failed:
        status = next(status for outcome, status in _STATUS_OF.items() if outcome in counts)
        if ending.status == "crash":
            status, tally = "crash", f"{how}; {tally}"
        return Finding(status, "\n".join([tally, *named]))
    if ending.failed and session.code != _NO_TESTS_COLLECTED:
        # pytest could not start or end, or a plugin such as coverage was not content.
        status = "error" if ending.status == "wrong" and session.code not in (0, 1) else ending.status
        return Finding(status, f"{how}; {tally}\n{last_lines}".strip())
    if "passed" not in counts:
        return _nothing_ran(session, run)
    if session.code is None:
        return Finding("error", f"pytest ended before its last test; {tally}")
    return Finding("pass", tally)


def _nothing_ran(session: Session, run: Run) -> Finding:
    if not session.tests:
        cure = "Check the paths and options in `pytest`, and that neither .gitignore nor `files` leaves the tests out."
        return Finding("error", with_advice("no test ran", cure, ""))
    reasons = Counter(test["message"] for test in session.tests.values() if test["message"])
    lines = [f"no test passed; {count_of_tests(session.counts)}"]
    lines += [f"{count} x {reason}" for reason, count in reasons.most_common(_NAMED_TESTS)]
    if run.device == "cpu" and run.gpu_count:
        return unmet("\n".join(lines))  # they may be tests of the GPU, and their run there decides
    cure = "Give the tests what they skip without, or run them where they apply."
    return Finding("error", with_advice("\n".join(lines), cure, ""))
