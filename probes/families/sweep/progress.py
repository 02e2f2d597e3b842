"""What an examination has found so far. It holds no tensors, so it can pass from a dead process to the next."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from probes.families.sweep.failures import Failure, summary
from probes.families.sweep.trial import Problem
from probes.protocol.outcomes import Finding, unmet

MOST_DEATHS = 16
"""Each costs a new process, and by then the message is full."""
_MOST_REASONS = 3


@dataclass
class Progress:
    started: int = 0
    """How many trials have been started."""
    careful: bool = False
    """Each trial has a checkpoint of its own."""
    current: Failure | None = None
    """The trial that is running, as the failure that it would be if the process ended now."""
    working: set[tuple[str, str]] = field(default_factory=set)
    """The calls and dtypes that this torch has."""
    failures: list[Failure] = field(default_factory=list)
    closest: Problem | None = None
    """Of the trials that passed."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Dtypes and kinds of variation, by reason."""
    misplaced: bool = False
    unexplained: Finding | None = None
    """An end of the process that no trial is known to have caused."""
    abandoned: bool = False

    def after(self, ending: Finding) -> Progress:
        """Where a new process goes on, when the one that saved this ended so."""
        if not self.careful:
            return Progress(careful=True, unexplained=ending)
        if self.current is None:
            return replace(self, unexplained=ending, abandoned=True)
        cause = re.sub(r" \(at \S+\)$", "", ending.message.partition("\n")[0])
        if ending.status != "crash":
            cause += ", which killed the context"
        failures = [*self.failures, self.current._replace(problem=Problem(cause), fatal=ending.status)]
        deaths = sum(bool(failure.fatal) for failure in failures)
        return replace(self, current=None, failures=failures, unexplained=None, abandoned=deaths >= MOST_DEATHS)

    def passed(self, problem: Problem) -> None:
        if self.closest is None or _share(problem) > _share(self.closest):
            self.closest = problem

    def leave_out(self, what: str, reason: str) -> None:
        names = self.left_out.setdefault(reason, [])
        if what not in names:
            names.append(what)

    def finding(self) -> Finding:
        reasons = list(self.left_out.items())[:_MOST_REASONS]
        if self.failures or self.unexplained:
            return self._failed()
        if self.closest:
            message = "\n".join(f"left out {' and '.join(names)}: {reason}" for reason, names in reasons)
            return Finding("pass", message, self.closest.error, self.closest.tolerance)
        message = "\n".join(reason for reason, _ in reasons) or "it does not apply"
        return unmet(message) if self.misplaced else Finding("skipped", message)

    def _failed(self) -> Finding:
        findings = [summary(self.failures)] if self.failures else []
        if self.unexplained:
            findings.append(self.unexplained)
        lines = [finding.message for finding in findings]
        if self.abandoned:
            lines.append(f"the variations after the first {self.started} were not tried")
        elif self.unexplained:
            lines.append("that did not happen again in a new process")
        return replace(findings[0], message="\n".join(lines))


def _share(problem: Problem) -> float:
    return problem.error / problem.tolerance if problem.error else 0.0
