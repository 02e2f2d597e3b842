"""The order of evidence: a verdict is measured where the probes ran, and otherwise inspected or predicted."""

from collections.abc import Sequence
from dataclasses import replace

from builder.facts import cuda, versions
from builder.matrix.cells import Cell, Target
from builder.results import wording
from builder.results.known_good import KnownGood
from builder.verdicts import base_checks, from_facts, software
from builder.verdicts.evidence import Evidence, Published
from builder.verdicts.from_facts import Outlook
from builder.verdicts.inspection import Inspection
from builder.verdicts.known_faults import KnownFaults
from builder.verdicts.prediction import predict
from builder.verdicts.software import Stack
from builder.verdicts.verdict import NO_COMPILER, Verdict
from probes.protocol.faults.model import Fault


class Judge:
    """Judges one cell on any target. Without a cell, it judges `stack` by the probes' own defaults."""

    def __init__(
        self, cell: Cell | None, evidence: Evidence, own_faults: Sequence[Fault] = (), stack: Stack | None = None
    ) -> None:
        if stack is None:
            assert cell
            stack = software.of_cell(cell, evidence.lock)
        self._evidence = evidence
        self._inspection = Inspection(evidence.alike + evidence.current)
        self.stack = self._inspection.corrected(stack)
        self._faults = KnownFaults(cell, self.stack, evidence.rulings, own_faults)
        self._words = wording.FailureWords(evidence.load)
        self._notes = list(evidence.warnings)
        if cell and not cell.compiler:
            self._notes.append(NO_COMPILER)

    def verdict(self, target: Target) -> Verdict:
        """The verdict on the target, with what holds for the whole cell as its last reasons."""
        return self._with_notes(self._weigh(target, in_image=self._inspection.scope != "wheels"))

    def _with_notes(self, verdict: Verdict) -> Verdict:
        if self._notes:
            return replace(verdict, reasons=verdict.reasons + self._notes)
        return verdict

    def verdict_of_image(self, target: Target) -> Verdict:
        """The verdict for someone who will `docker run` the image. A venv's pass says nothing of its base."""
        verdict = self._with_notes(self._weigh(target, in_image=True))
        if verdict.verdict == "bad" or not (target.gpu and target.driver):
            return verdict
        hindrance = base_checks.hindrance(self.stack, target.gpu, target.driver)
        if hindrance is None or not hindrance.is_certain:
            return verdict
        standing = self._evidence.rulings.answer(target).standing
        if standing is None or standing.build.scope != "image":
            return Verdict("bad", "predicted", "image", [hindrance.reason, *self._notes])
        # Podman and Apptainer start an image without asking its base, and so does Docker through CDI.
        text = f"It has run there, but another engine may not start it. {hindrance.reason.text}"
        return replace(verdict, reasons=[*verdict.reasons, replace(hindrance.reason, text=text)])

    def _weigh(self, target: Target, *, in_image: bool) -> Verdict:
        answer = self._evidence.rulings.answer(target)

        # 1. A build that failed.
        if answer.failed_build:
            run = answer.failed_build
            is_misdated = self._evidence.rules is not None and self._evidence.rules.is_misdated(run)
            return Verdict("bad", "measured", run.scope, wording.failed_build(run, is_misdated=is_misdated))

        # 2. A probe that failed.
        failures, doubts = self._words.of(answer, target)
        scope = answer.standing.build.scope if answer.standing else "image"
        if answer.verdict == "bad":
            return Verdict("bad", "measured", scope, failures + doubts)

        # 3. An obstacle, where the binaries were inspected in a stronger scope than the probes ran in.
        outlook = from_facts.outlook(self.stack, target, self._inspection.coverage(target.gpu), in_image=in_image)
        faults = self._faults.unsettled(target)
        if outlook.obstacles and self._inspection.outranks(scope):
            return predict(target, outlook, self._inspection, faults, doubts=doubts)

        # 4. Probes that passed.
        if answer.verdict == "good":
            reasons = wording.waivers(answer) + doubts + [fault.reason for fault in faults]
            return Verdict("good", "measured", scope, reasons)

        # 5. The facts. A whole run that got through overrules their obstacles and unknowns.
        if answer.has_worked:
            outlook = Outlook(notes=outlook.notes)
        waiting = wording.waiting(answer, target)
        return predict(target, outlook, self._inspection, faults, doubts=doubts, waiting=waiting)


def published_judge(cell: Cell, evidence: Evidence, published: Published, own_faults: Sequence[Fault] = ()) -> Judge:
    """Judges by the published image's own versions and results, whatever the cell has become since."""
    of_image = Evidence(published.rulings, load=evidence.load, current=published.results)
    return Judge(cell, of_image, own_faults, _published_stack(cell, published.entry))


def _published_stack(cell: Cell, entry: KnownGood) -> Stack:
    if entry.torch and not cell.preinstalled:
        flavour = versions.flavour(entry.cuda or "cpu") or "cpu"
        stack = software.of_release(entry.torch.partition("+")[0], flavour, entry.base, entry.platform)
    else:
        stack = software.of_base(entry.base or "")
    stack = replace(
        software.with_extensions(stack, cell),
        python=entry.python,
        enforces_requirement=entry.checks_driver,
        compat_branch=cuda.compat_branch(entry.base or "") if entry.cuda_compat else None,
    )
    return software.with_packages(stack, dict(entry.packages))
