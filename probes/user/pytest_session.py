"""Reads what the pytest plugin wrote."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator

from probes.protocol.details import FAILED_TESTS, TEST_OUTCOMES

_RUNNERS_FRAME = re.compile(r'\s*File "(<frozen |<string>|.*/(_pytest|pytest|pluggy|xdist|execnet)/|.*/runpy\.py")')


@dataclass
class Session:
    tests: dict[str, dict[str, Any]] = field(default_factory=dict)
    code: int | None = None
    """pytest's exit code, if it got as far as choosing one."""

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [test for test in self.tests.values() if test["outcome"] in FAILED_TESTS]

    @property
    def counts(self) -> dict[str, int]:
        outcomes = [test["outcome"] for test in self.tests.values()]
        return {outcome: outcomes.count(outcome) for outcome in TEST_OUTCOMES if outcome in outcomes}

    def add(self, report: dict[str, Any]) -> None:
        """A test may have a report for each phase and subtest. Its outcome is the worst of them."""
        test = self.tests.setdefault(report["id"], report)
        if test is report:
            return
        test["seconds"] = round(test["seconds"] + report["seconds"], 3)
        is_first_failure = test["outcome"] not in FAILED_TESTS
        if TEST_OUTCOMES.index(report["outcome"]) < TEST_OUTCOMES.index(test["outcome"]):
            test["outcome"] = report["outcome"]
            if is_first_failure:
                test["message"] = report["message"]
        if report["traceback"] not in test["traceback"]:
            test["traceback"] = f"{test['traceback']}\n\n{report['traceback']}".strip("\n")
        test["output"] = report["output"] or test["output"]


def read_session(folder: Path, *, timed_out: bool) -> Session:
    session = Session()
    running: dict[int, str | None] = {}  # by process
    for event in _events(folder / "events.jsonl"):
        kind = event.pop("kind")
        if kind == "report":
            session.add({**event, "seconds": round(event["seconds"], 3)})
        elif kind == "at":
            running[event["pid"]] = event["id"]
        else:
            session.code = event["code"]
    for pid, test_id in running.items():
        if test_id:
            _cut_off(session, test_id, _stack(folder / f"{pid}.stack"), timed_out=timed_out)
    return session


def _events(path: Path) -> Iterator[dict[str, Any]]:
    if path.is_file():
        with path.open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError):  # a kill may leave half a line
                    yield json.loads(line)


def _cut_off(session: Session, test_id: str, stack: str, *, timed_out: bool) -> None:
    """Enter a test that its process never finished."""
    earlier = session.tests.get(test_id, {})
    fatal = re.search(r"^Fatal Python error: (.*)", stack, re.MULTILINE)
    if fatal:
        outcome, message = "crashed", fatal[1]
    elif earlier.get("outcome") == "crashed":
        outcome, message = "crashed", "its process died"
    elif timed_out:
        outcome, message = "timeout", "it was running at the time limit"
    elif session.code is None:
        outcome, message = "crashed", "its process ended"
    elif session.failed:
        return  # pytest stopped at a failure, as with -x
    else:
        outcome, message = "error", "pytest was stopped during it"
    if earlier.get("outcome") in ("failed", "error"):
        stack = f"{earlier['traceback']}\n\n{stack}"
    test = {"id": test_id, "outcome": outcome, "seconds": 0, "message": message, "traceback": stack, "output": ""}
    session.tests[test_id] = test


def _stack(path: Path) -> str:
    """What faulthandler wrote, less pytest's own frames."""
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    telling = [line for line in lines if line.strip() and not _RUNNERS_FRAME.match(line)]
    return "\n".join(line for line in telling if not line.startswith("Extension modules:"))
