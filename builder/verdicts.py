"""One verdict for each cell and target: measured where it ran, and otherwise inspected or predicted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from builder import stacks, versions
from builder.blocking import any_blocks, blocks_today, describe, waiver_for
from builder.cells import CPU, Cell, Target
from builder.evidence import Evidence, Published
from builder.facts.faults import Fault, shipped
from builder.facts.gpus import Gpu
from builder.inspection import Coverage, coverage
from builder.measured import broken, is_about_environment, measured, probes_on, ran_on
from builder.obstacles import outlook
from builder.reasons import SCOPES, Reason, Verdict, failure
from builder.results import Probe, Result, Scope
from builder.stacks import Stack
from probes.selection import matches

ANY_CAPABILITY = "8.0"
# Several judges ask about the same binaries.
_coverages: dict[tuple[str, str], list[Coverage] | None] = {}


def _coverage_of(result: Result, capability: str) -> list[Coverage] | None:
    key = repr((result.environment.model_extra or {}).get("binaries")), capability
    if key not in _coverages:
        _coverages[key] = coverage(result, capability)
    return _coverages[key]


def _waivers(cell: Cell | None, failed: Iterable[str]) -> list[Reason]:
    """A `good` that rests on a waiver says so."""
    used = (waiver_for(cell, probe_id) for probe_id in failed) if cell and cell.waivers else ()
    return list(dict.fromkeys(Reason("waived", describe(waiver)) for waiver in used if waiver))


class Judge:
    """Judges one cell on any target. Without a cell, it judges `stack` by the probes' own defaults."""

    def __init__(
        self, cell: Cell | None, evidence: Evidence, own_faults: Sequence[Fault] = (), stack: Stack | None = None
    ) -> None:
        self._cell = cell
        self._results = {scope: [one for one in evidence.current if one.scope == scope] for scope in SCOPES}
        probed = [one for scope in SCOPES for one in reversed(self._results[scope]) if one.outcome == "probed"]
        self.inspection = next((one for one in probed if _coverage_of(one, ANY_CAPABILITY) is not None), None)
        self._seen = self.inspection or next(iter(probed), None)
        if stack is None:
            assert cell
            stack = stacks.of_cell(cell, evidence.lock)
        self.stack = stacks.as_found(stack, self._seen) if self._seen else stack
        # The site asks about hundreds of targets, so what they share is worked out once.
        strongest = next((scope for scope in SCOPES if self._results[scope]), None)
        self._broken = {scope: broken(one) if scope == strongest else None for scope, one in self._results.items()}
        self._flaws = [probe for probe in self._environment_probes() if probe.failed]
        # A user's fault replaces the shipped one of its id.
        faults, anywhere = {fault.id: fault for fault in (*shipped(), *own_faults)}.values(), self.stack.on(CPU)
        self._faults = [(fault, always) for fault in faults if (always := fault.applies(anywhere)) is not False]
        self._coverage = cache(self._cover)
        self._faults_on = cache(self._find_faults)
        self._runs_on = cache(self._find_runs)
        self._warnings: dict[str, tuple[Reason, bool]] = {}
        self._settled: dict[tuple[object, ...], bool] = {}

    def verdict(self, target: Target) -> Verdict:
        expected = self._expected(target)
        for scope, results in self._runs_on(target.gpu).items():
            if found := self._broken[scope] or (measured(results, target) if results else None):
                if found.verdict != "good":
                    return found
                ran = (one for result in results if ran_on(result, target) for one in probes_on(result, target))
                waived = _waivers(self._cell, (one.id for one in ran if one.failed and one.by_default))
                return replace(found, reasons=waived + [reason for reason, _ in self._unsettled_faults(target)])
            if (expected.verdict, expected.evidence, expected.scope) == ("bad", "inspected", scope):
                break
        return expected

    def _expected(self, target: Target) -> Verdict:
        capability = target.gpu.capability if target.gpu else ANY_CAPABILITY
        found = outlook(self.stack, target, self._coverage(capability))
        scope = self.inspection.scope if self.inspection else "image"
        verdict = partial(Verdict, evidence="inspected" if self.inspection else "predicted", scope=scope)
        faults = list(self._unsettled_faults(target))
        flaws = self._flaws
        obstacles = found.obstacles + [failure(one) for one in flaws if one.blocking and one.family == "binaries"]
        risks = [reason for reason, blocks in faults if blocks]
        risks += [failure(one) for one in flaws if one.blocking and one.family != "binaries"]
        if obstacles:
            return verdict("bad", reasons=obstacles + risks)
        notes = found.notes + [reason for reason, blocks in faults if not blocks]
        notes += [failure(one) for one in flaws if not one.blocking]
        if risks or found.unknowns:
            return verdict("risky" if risks else "unknown", reasons=risks + found.unknowns + notes)
        not_run = Reason("not-run", f"Nothing speaks against it, but the suite has not run on {target.hardware}.")
        return verdict("likely", reasons=[not_run, *notes])

    def _cover(self, capability: str) -> list[Coverage] | None:
        return _coverage_of(self.inspection, capability) if self.inspection else None

    def _find_runs(self, gpu: Gpu | None) -> dict[Scope, list[Result]]:
        """On that GPU under any driver."""

        def fits(result: Result) -> bool:
            alike = gpu is None or any(one.capability == gpu.capability for one in result.environment.gpus)
            return alike and ran_on(result, Target("", gpu))

        return {scope: list(filter(fits, results)) for scope, results in self._results.items()}

    def _find_faults(self, gpu: Gpu | None) -> list[tuple[Fault, bool | None]]:
        """Those that may match on that GPU under some driver, and whether they do under all."""
        if gpu and self.stack.cuda == "cpu":
            return []
        setting, devices = self.stack.on(Target("", gpu)), ("cuda" if gpu else "cpu", "any")
        answers = (
            (fault, fault.applies(setting) if fault.depends_on_gpu else always)
            for fault, always in self._faults
            if fault.device in devices
        )
        return [(fault, answer) for fault, answer in answers if answer is not False]

    def _environment_probes(self) -> list[Probe]:
        probes = self._seen.probes if self._seen else []
        return [probe for probe in probes if probe.device == "cpu" and is_about_environment(probe)]

    def _unsettled_faults(self, target: Target) -> Iterator[tuple[Reason, bool]]:
        """Each known fault that matches, and whether its probe blocks."""
        setting = self.stack.on(target) if target.driver else None
        for fault, always in self._faults_on(target.gpu):
            if (always or (setting and fault.applies(setting))) and not self._is_settled(fault, target):
                if fault.id not in self._warnings:
                    blocks = not fault.probe or any(any_blocks(self._cell, glob) for glob in fault.probe)
                    self._warnings[fault.id] = Reason(fault.id, fault.sentence, fault.url), blocks
                yield self._warnings[fault.id]

    def _is_settled(self, fault: Fault, target: Target) -> bool:
        """Each of its probes passed there, in the strongest scope that ran it."""

        def probes(result: Result) -> list[Probe]:
            anywhere = fault.device == "any" and [one for one in result.probes if is_about_environment(one)]
            return probes_on(result, target) if ran_on(result, target) else anywhere or []

        def passed(glob: str) -> bool:
            for results in self._results.values():
                ran = {one.status for result in results for one in probes(result) if matches(glob, one.id)}
                if ran - {"skipped"}:
                    return ran <= {"pass", "skipped"}
            return False

        if not any(self._results.values()):
            return False
        runs = (one for results in self._runs_on(target.gpu).values() for one in results)
        key = (fault.id, target.gpu is None, *(id(one) for one in runs if ran_on(one, target)))
        if key not in self._settled:
            self._settled[key] = bool(fault.probe) and all(map(passed, fault.probe))
        return self._settled[key]


class PublishedJudge:
    """Judges by the published image's own versions and results, whatever the cell has become since."""

    def __init__(self, cell: Cell, published: Published, own_faults: Sequence[Fault] = ()) -> None:
        self._cell, self._published, entry = cell, published, published.entry
        stack = stacks.of_base(entry.base or "")
        if entry.torch and not cell.preinstalled:
            flavour = versions.flavour(entry.cuda or "cpu") or "cpu"
            stack = stacks.of_release(entry.torch.partition("+")[0], flavour, entry.base, entry.platform)
        stack = stacks.with_packages(
            replace(stacks.with_choices(stack, cell), python=entry.python), dict(entry.packages)
        )
        self._judge = Judge(cell, Evidence(published.results, [], []), own_faults, stack)

    def verdict(self, target: Target) -> Verdict:
        verdict = self._judge.verdict(target)
        capability = target.gpu.capability if target.gpu else None
        alike = (one for one in self._published.entry.passed_on if one.gpu is None or one.capability == capability)
        passed = [one for one in alike if one.meets(target)]
        if verdict.evidence == "measured" or not passed:
            return verdict
        if lapsed := [name for name in passed[-1].waived if blocks_today(self._cell, name, usual=True)]:
            reasons = [Reason(name, f"{name} failed there, and is no longer waived.") for name in lapsed]
            return Verdict("bad", "measured", reasons=reasons)
        if any(one.suite == self._published.suite for one in passed):
            return Verdict("good", "measured", reasons=_waivers(self._cell, passed[-1].waived))
        text = f"It passed an earlier suite on {target.hardware} on {passed[-1].date}."
        return replace(verdict, reasons=[*verdict.reasons, Reason("earlier-suite", text)])


def published_verdict(cell: Cell, published: Published, target: Target, own_faults: Sequence[Fault] = ()) -> Verdict:
    return PublishedJudge(cell, published, own_faults).verdict(target)
