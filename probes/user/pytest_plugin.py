"""A pytest plugin that writes what happens to events.jsonl beside it, line by line, so that a crash loses nothing.

It is copied out of the suite, and so imports nothing from it. It runs in xdist's workers too, on pytest 6 and later.
"""

from __future__ import annotations

import faulthandler
import os
import signal
from json import dumps  # bound now, since tests patch modules
from os import write
from typing import Any

_TEXT_LIMIT = 100_000
_OUTPUT_LINES = 40


def pytest_configure(config: Any) -> None:
    # The default repeats each function's source and its arguments' values. These two have no traceback at all.
    if getattr(config.option, "tbstyle", "") in ("auto", "line", "no"):
        config.option.tbstyle = "short"
    config.pluginmanager.register(Recorder(config), "torchmatrix-recorder")


class Recorder:
    """The process that runs a test says where it is. The one that gathers the reports says how each test ended."""

    def __init__(self, config: Any) -> None:
        folder = os.path.dirname(__file__)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._config = config
        self._pid = os.getpid()
        self._is_worker = hasattr(config, "workerinput")
        self._events = os.open(os.path.join(folder, "events.jsonl"), flags, 0o600)
        self._stack = os.open(os.path.join(folder, f"{self._pid}.stack"), flags, 0o600)
        faulthandler.register(signal.SIGUSR1, self._stack, all_threads=False)

    def pytest_sessionstart(self) -> None:
        faulthandler.enable(self._stack, all_threads=False)  # only now, after pytest has set its own handler

    def pytest_collectstart(self, collector: Any) -> None:
        self._now_at(collector.nodeid or None)

    def pytest_collection_finish(self) -> None:
        self._now_at(None)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._now_at(nodeid)

    def pytest_runtest_logfinish(self) -> None:
        self._now_at(None)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._report(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self._report(report)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if not self._is_worker:
            self._write(kind="finished", code=int(exitstatus))

    def _now_at(self, test: str | None) -> None:
        if not self._config.pluginmanager.has_plugin("dsession"):  # xdist's controller runs no test
            self._write(kind="at", pid=self._pid, id=test)

    def _report(self, report: Any) -> None:
        outcome = _outcome(report)
        if self._is_worker or outcome is None:
            return
        self._write(
            kind="report",
            id=report.nodeid or "(collection)",
            outcome=outcome,
            seconds=getattr(report, "duration", 0),
            message=_ends(_message(report)),
            traceback=_ends(report.longreprtext) if report.failed else "",
            output=_ends(_output(report)) if report.failed else "",
        )

    def _write(self, **event: Any) -> None:
        write(self._events, f"{dumps(event)}\n".encode())


def _outcome(report: Any) -> str | None:
    if report.passed:
        return "passed"
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    if not report.failed:
        return None  # such as a try that pytest-rerunfailures repeats
    # xdist and pytest-forked report a dead process as the phase "???".
    return {"call": "failed", "???": "crashed"}.get(report.when, "error")


def _message(report: Any) -> str:
    """One line: the error, or the reason for a skip."""
    if report.passed:
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    if report.skipped and hasattr(report, "wasxfail"):
        text = report.wasxfail
    elif isinstance(report.longrepr, (tuple, list)):
        text = str(report.longrepr[-1]).replace("Skipped: ", "", 1)
    elif crash:
        text = crash.message
    else:
        errors = [line[1:] for line in report.longreprtext.splitlines() if line.startswith("E ")]
        text = errors[-1] if errors else report.longreprtext
    return str(text).strip().partition("\n")[0]


def _output(report: Any) -> str:
    lines = []
    for title, content in report.sections:
        lines += [f"--- {title}", *content.splitlines()[-_OUTPUT_LINES:]]
    return "\n".join(lines)


def _ends(text: str) -> str:
    half = _TEXT_LIMIT // 2
    return text if len(text) <= _TEXT_LIMIT else f"{text[:half]} [...] {text[-half:]}"
