"""One verdict for each cell and target: measured where it ran, and otherwise inspected or predicted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from builder import stacks, versions
from builder.blocking import any_blocks
from builder.cells import Cell, Target
from builder.evidence import Evidence, Published
from builder.facts.faults import Fault, shipped
from builder.inspection import coverage
from builder.measured import broken, is_about_environment, measured, probes_on, ran_on
from builder.obstacles import outlook
from builder.reasons import SCOPES, Reason, Verdict, failure
from builder.results import Probe, Result
from builder.stacks import Stack
from probes.selection import matches

ANY_CAPABILITY = "8.0"


class Judge:
    """Judges one cell on any target. Without a cell, it judges `stack` by the probes' own defaults."""

    def __init__(
        self, cell: Cell | None, evidence: Evidence, own_faults: Sequence[Fault] = (), stack: Stack | None = None
    ) -> None:
        self._cell = cell
        # A user's fault replaces the shipped one of its id.
        self._faults = list({fault.id: fault for fault in (*shipped(), *own_faults)}.values())
        self._results = {scope: [one for one in evidence.current if one.scope == scope] for scope in SCOPES}
        probed = [one for scope in SCOPES for one in reversed(self._results[scope]) if one.outcome == "probed"]
        self.inspection = next((one for one in probed if coverage(one, ANY_CAPABILITY) is not None), None)
        self._seen = self.inspection or next(iter(probed), None)
        if stack is None:
            assert cell
            stack = stacks.of_cell(cell, evidence.lock)
        self.stack = stacks.as_found(stack, self._seen) if self._seen else stack

    def verdict(self, target: Target) -> Verdict:
        expected = self._expected(target)
        for scope, results in self._results.items():
            if found := broken(results) or measured(results, target):
                notes = [reason for reason, _ in self._unsettled_faults(target)] if found.verdict == "good" else []
                return replace(found, reasons=found.reasons + notes)
            if (expected.verdict, expected.evidence, expected.scope) == ("bad", "inspected", scope):
                break
        return expected

    def _expected(self, target: Target) -> Verdict:
        capability = target.gpu.capability if target.gpu else ANY_CAPABILITY
        found = outlook(self.stack, target, coverage(self.inspection, capability) if self.inspection else None)
        basis = (
            Verdict("likely", "inspected", self.inspection.scope) if self.inspection else Verdict("likely", "predicted")
        )
        faults = list(self._unsettled_faults(target))
        flaws = [probe for probe in self._environment_probes() if probe.failed]
        obstacles = found.obstacles + [failure(one) for one in flaws if one.blocking and one.family == "binaries"]
        risks = [reason for reason, blocks in faults if blocks]
        risks += [failure(one) for one in flaws if one.blocking and one.family != "binaries"]
        if obstacles:
            return replace(basis, verdict="bad", reasons=obstacles + risks)
        notes = found.notes + [reason for reason, blocks in faults if not blocks]
        notes += [failure(one) for one in flaws if not one.blocking]
        if risks or found.unknowns:
            return replace(basis, verdict="risky" if risks else "unknown", reasons=risks + found.unknowns + notes)
        not_run = Reason("not-run", f"Nothing speaks against it, but the suite has not run on {target.hardware}.")
        return replace(basis, reasons=[not_run, *notes])

    def _environment_probes(self) -> list[Probe]:
        probes = self._seen.probes if self._seen else []
        return [probe for probe in probes if probe.device == "cpu" and is_about_environment(probe)]

    def _unsettled_faults(self, target: Target) -> Iterator[tuple[Reason, bool]]:
        """Each known fault that matches, and whether its probe blocks."""
        device = "cuda" if target.gpu else "cpu"
        if target.gpu and self.stack.cuda == "cpu":
            return
        setting = self.stack.on(target)
        for fault in self._faults:
            if fault.device in (device, "any") and fault.applies(setting) and not self._is_settled(fault, target):
                blocks = not fault.probe or any(any_blocks(self._cell, glob) for glob in fault.probe)
                yield Reason(fault.id, fault.sentence, fault.url), blocks

    def _is_settled(self, fault: Fault, target: Target) -> bool:
        """Each of its probes passed there, in the strongest scope that ran it."""

        def probes(result: Result) -> list[Probe]:
            anywhere = fault.device == "any" and [one for one in result.probes if is_about_environment(one)]
            return probes_on(result, target) if ran_on(result, target) else anywhere or []

        def passed(glob: str) -> bool:
            for results in self._results.values():
                ran = {one.status for result in results for one in probes(result) if matches(glob, one.id)}
                if ran - {"skipped"}:
                    return ran == {"pass"}
            return False

        return bool(fault.probe) and all(map(passed, fault.probe))


def published_verdict(cell: Cell, published: Published, target: Target, own_faults: Sequence[Fault] = ()) -> Verdict:
    """By the published image's own versions and results, whatever the cell has become since."""
    entry = published.entry
    stack = stacks.of_base(entry.base or "")
    if entry.torch and not cell.preinstalled:
        flavour = versions.flavour(entry.cuda or "cpu") or "cpu"
        stack = stacks.of_release(entry.torch.partition("+")[0], flavour, entry.base, entry.platform)
    stack = stacks.with_packages(replace(stack, python=entry.python), dict(entry.packages))
    verdict = Judge(cell, Evidence(published.results, [], []), own_faults, stack).verdict(target)
    passed = [one for one in entry.passed_on if one.meets(target)]
    if verdict.evidence == "measured" or not passed:
        return verdict
    if any(one.suite == published.suite for one in passed):
        return Verdict("good", "measured")
    text = f"It passed an earlier suite on {target.hardware} on {passed[-1].date}."
    return replace(verdict, reasons=[*verdict.reasons, Reason("earlier-suite", text)])
