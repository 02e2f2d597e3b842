"""An image's verdict on a GPU under every driver, without judging it once for each.

Where nothing has run and no fault names a driver, all drivers that are new enough give one verdict, and so do all that
are too old, or that the base treats alike. Its reasons then hold DRIVER in place of the version.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from builder.facts import cuda, gpus
from builder.facts.cuda import BaseRequirement
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.matrix.cells import Matrix, Target
from builder.report.table import Row
from builder.results.places import Place
from builder.results.reasons import Reason
from builder.verdicts.base_checks import REFUSED
from builder.verdicts.cures import Cures
from builder.verdicts.forward_compatibility import Library, library_of
from builder.verdicts.judge import Judge, published_judge
from builder.verdicts.known_faults import all_faults
from builder.verdicts.ranking import Choice, choices
from builder.verdicts.verdict import Verdict

# In a reason's text, the page puts the chosen GPU's name and the chosen driver where these stand.
NAME = "\ue000"
DRIVER = "\ue001"
GEFORCE_NAME = f"GTX{NAME}"
WORKSTATION_NAME = f"RTX{NAME}"

Conditions = tuple[bool, ...]  # what a driver does and does not meet


class DriverNeeds(NamedTuple):
    """The parts of a stack that ask something of the driver."""

    cuda: str | None
    requirement: BaseRequirement | None
    compat_branch: int | None
    library: Library | None


class Image:
    """A published image, or a cell's newest build."""

    def __init__(
        self, row: Row, choice: Choice, judge: Judge, cures: Cures, matrix: Matrix, drivers: list[str]
    ) -> None:
        self.row = row
        self.choice = choice
        self.judge = judge
        self.cures = cures
        self._drivers = tuple(drivers)  # the newest first
        stack = judge.stack
        self._needs = DriverNeeds(stack.cuda, stack.requirement, stack.compat_branch, library_of(stack))
        places = set(gpu_places(row))
        self._ran_on = gpus_of(places, matrix) | {Gpu(None, place.capability) for place in places}
        faults = all_faults(matrix.faults)
        self._driver_faults = [fault for fault in faults if fault.depends_on_driver]
        self.verdicts_on = cache(self._verdicts_on)

    def _verdicts_on(self, gpu: Gpu) -> list[Verdict]:
        """With no driver named, and then with each."""
        without_driver = self.judge.verdict_of_image(Target("", gpu))
        if self._may_differ_by_driver(gpu) or without_driver.has_reason("ptx"):
            targets = (Target("", gpu, driver) for driver in self._drivers)
            return [without_driver, *map(self.judge.verdict_of_image, targets)]
        if without_driver.has_reason("no-kernels"):
            return [without_driver] * (1 + len(self._drivers))
        verdicts = [without_driver]
        by_conditions: dict[Conditions, Verdict] = {}
        for conditions, alike in _alike_drivers(self._drivers, self._needs, gpu.capability):
            if conditions not in by_conditions:
                by_conditions[conditions] = self._shareable(gpu, alike[0])
            verdict = by_conditions[conditions]
            if verdict.has_reason(REFUSED):
                verdict = replace(verdict)  # cures go by the object, and this one names the next driver that will do
            verdicts += [verdict] * len(alike)
        return verdicts

    def _may_differ_by_driver(self, gpu: Gpu) -> bool:
        if gpu in self._ran_on:
            return True
        if not self._driver_faults:
            return False
        setting = self.judge.stack.on(Target("", gpu))
        return any(fault.is_known_in(setting) is not False for fault in self._driver_faults)

    def _shareable(self, gpu: Gpu, driver: str) -> Verdict:
        """The mark after the version changes no comparison, and tells it from other numbers in the text."""
        verdict = self.judge.verdict_of_image(Target("", gpu, driver + DRIVER))
        reasons = [_without_version(reason, driver) for reason in verdict.reasons]
        return Verdict(verdict.verdict, verdict.evidence, verdict.scope, reasons)


def _without_version(reason: Reason, driver: str) -> Reason:
    if DRIVER not in reason.text:
        return reason
    return replace(reason, text=reason.text.replace(driver + DRIVER, DRIVER))


@cache
def _alike_drivers(drivers: tuple[str, ...], needs: DriverNeeds, capability: str) -> list[tuple[Conditions, list[str]]]:
    """The drivers in runs that meet the same conditions. A test compares the outcome with `recommend`'s."""
    requirement = needs.requirement
    last = cuda.last_branch(capability)
    floors = [cuda.driver_floor(needs.cuda or ""), cuda.gpu_branch(capability), needs.compat_branch, last and last + 1]
    floors.append(cuda.toolkit_branch(requirement.cuda) if requirement else None)
    admitted = (requirement and requirement.older) or frozenset()
    served = needs.library.older if needs.library else frozenset()

    def conditions(driver: str) -> Conditions:
        branch = numbers(driver)[0]
        return branch in admitted, branch in served, *(cuda.is_older(driver, str(floor)) for floor in floors if floor)

    return [(met, list(run)) for met, run in groupby(drivers, key=conditions)]


def images_of(row: Row, matrix: Matrix, drivers: list[str]) -> Iterator[Image]:
    cell, evidence, faults = row.cell, row.evidence, matrix.faults
    judges = [(published_judge(cell, evidence, image, faults), image.results) for image in evidence.published]
    judges.append((Judge(cell, evidence, faults), evidence.current))
    on_gpu = choices(cell, evidence, Target("", Gpu(NAME, "8.0")), faults)
    # Today's build comes last, and is left out when it is one of the published images.
    for choice, (judge, results) in zip(on_gpu, judges, strict=False):
        yield Image(row, choice, judge, Cures(judge.stack, results, faults), matrix, drivers)


def gpu_places(row: Row) -> Iterator[Place]:
    """The GPUs and drivers that a cell's evidence is about."""
    yield from row.evidence.rulings.gpu_places
    for published in row.evidence.published:
        yield from published.rulings.gpu_places


def gpus_of(places: set[Place], matrix: Matrix) -> set[Gpu]:
    """Reads each name as `gpus.is_instance` does: among the shipped models, alone or with one of the user's."""
    extras = [{}, *({model: capability} for model, capability in matrix.gpus.items())]
    matched = set()
    for name in {place.model or "" for place in places}:
        for extra in extras:
            gpu = gpus.find_model(name, extra)
            if gpu:
                matched.add(gpu)
    return matched
