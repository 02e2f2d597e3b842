"""The nearest of PyTorch's wheels that runs on the reported machine, and is free of what was found."""

from collections.abc import Iterator
from dataclasses import replace

from builder.diagnose.explain import old_releases, scenarios
from builder.diagnose.explain.by_versions import holds, is_corner_case
from builder.diagnose.explain.findings import Evidence
from builder.diagnose.explain.obstacles import ANY_GPU, NOT_TORCHS, blockers
from builder.diagnose.explain.scenarios import Scenario
from builder.facts import cuda, releases, versions
from builder.facts.ranges import OLDEST_TORCH
from builder.facts.releases import Release
from builder.matrix.cells import CPU, Target
from builder.verdicts import from_facts, software
from builder.verdicts.software import Stack
from probes.protocol.faults.conditions import When
from probes.protocol.faults.model import Fault


class Search:
    """Compares PyTorch's wheels with the reported one, on the same machines."""

    def __init__(self, evidence: Evidence, case: Scenario, found: list[str]) -> None:
        self._evidence = evidence
        self.case = case
        self.now = case.stack
        self.targets = list(dict.fromkeys(each.target for each in evidence.cases))
        self.blocked = [name for name in found if self._stops_it(name)]
        faults = [evidence.faults[name] for name in found if name in evidence.faults]
        self.present = [fault for fault in faults if _is_torchs(fault) and True in self._answers(fault, self.now)]

    def _stops_it(self, name: str) -> bool:
        """Whether this finding keeps the reported wheel from running, and enough is known to choose another."""
        target = self.case.target
        if name == "cpu-build":
            is_too_old = self.now.torch and versions.numbers(self.now.torch) < OLDEST_TORCH  # for the facts
            return self.now.cuda == "cpu" and not is_too_old and bool(self.now.torch or target.driver or target.gpu)
        if any(reason.id == name for each in self.targets for reason in blockers(self.now, each)):
            return name not in NOT_TORCHS
        # The facts do not predict it, but the error says so.
        is_known = "cuda" not in self.case.assumed and self.now.cuda and self.now.is_release
        is_described = is_known and releases.release(self.now.torch or "")
        if name == "no-kernels":
            # Every recent torch has kernels from Turing to Hopper, so there an extension is as likely.
            capability = versions.numbers(target.gpu.capability) if target.gpu else None
            return bool(capability and not (7, 5) <= capability <= (9, 0)) and not is_described
        if name == "driver-too-old":
            return not is_described if target.driver else versions.numbers(self.now.cuda or "") >= (12,)
        return False

    def _answers(self, fault: Fault, wheel: Stack) -> set[bool | None]:
        return {holds(fault, scenarios.setting(self._evidence.environment, wheel, each)) for each in self.targets}

    def left(self, wheel: Stack) -> list[Fault]:
        """The found faults that the wheel has too. One counts as gone only when the facts say so."""
        return [fault for fault in self.present if self._answers(fault, wheel) != {False}]

    def brought(self, wheel: Stack) -> list[Fault]:
        """The faults that the wheel has, and the reported one is not known to."""
        serious = [fault for fault in self._evidence.faults.values() if fault.known_in and not is_corner_case(fault)]
        new = [fault for fault in serious if True in self._answers(fault, wheel)]
        return [fault for fault in new if True not in self._answers(fault, self.now)]

    def _candidates(self) -> list[Stack]:
        """The nearest first, but last those with a new bug that the probes have met on some machines only."""
        bugs = [fault for fault in self._evidence.faults.values() if _depends_on_machine(fault)]
        new = [fault for fault in bugs if not fault.can_be_in(self.now.on(CPU))]
        return sorted(_nearest_first(self.now), key=lambda wheel: any(bug.can_be_in(wheel.on(CPU)) for bug in new))

    def _runs(self, wheel: Stack, *, any_driver: bool) -> bool:
        """Whether the facts say that it runs on every machine."""
        if wheel.flavour == "cu129" and "Windows" in self._evidence.environment.systems:
            return False  # most releases have it only for Linux
        for target in self.targets:
            driver = None if any_driver else target.driver
            outlook = from_facts.outlook(wheel, Target(target.name, target.gpu or ANY_GPU, driver))
            if outlook.obstacles or outlook.unknowns:
                return False
        if "driver-too-old" in self.blocked and not self.case.target.driver and not any_driver:
            # All that is known of the driver is that it is too old for this CUDA major.
            return versions.numbers(wheel.cuda or "")[0] < versions.numbers(self.now.cuda or "")[0]
        return True

    def best(self, *, any_driver: bool = False) -> Stack | None:
        """None if no wheel is better than the reported one."""
        if not self.blocked and (not self.present or versions.numbers(self.now.torch or "") < OLDEST_TORCH):
            return None
        usable = [wheel for wheel in self._candidates() if self._runs(wheel, any_driver=any_driver)]
        if not self.now.torch and "no-kernels" in self.blocked and self._is_too_new_a_gpu():
            usable.sort(key=lambda wheel: versions.numbers(wheel.torch or ""))  # theirs is older still
        nearest = min(usable, key=lambda wheel: len(self.left(wheel)), default=None)
        if nearest is None or not (self.blocked or len(self.left(nearest)) < len(self.present)):
            return None
        same_release = [wheel for wheel in usable if wheel.torch == nearest.torch]
        return min(same_release, key=lambda wheel: (len(self.left(wheel)), len(self.brought(wheel))))

    def nearest_with(self, wanted: When) -> Stack | None:
        """The nearest wheel that runs there, and has the versions that a cure goes to."""
        if not self.now.torch or self.now.cuda in (None, "cpu") or not self.now.is_release:
            return None
        fitting = (wheel for wheel in self._candidates() if wanted.holds(wheel.on(self.case.target)))
        return next((wheel for wheel in fitting if self._runs(wheel, any_driver=False)), None)

    def _is_too_new_a_gpu(self) -> bool:
        return any(each.gpu and versions.numbers(each.gpu.capability) >= (10,) for each in self.targets)

    def lowest_driver(self, wheel: Stack) -> str | None:
        floors = [
            cuda.driver_floor(wheel.cuda or "") or old_releases.BRANCHES.get(wheel.cuda or ""),
            *(cuda.gpu_branch(target.gpu.capability) for target in self.targets if target.gpu),
        ]
        return max((str(floor) for floor in floors if floor), key=versions.numbers, default=None)


def _is_torchs(fault: Fault) -> bool:
    """Whether another torch is the cure. A corner case lists only where it was seen, and a package is smaller."""
    return bool(fault.known_in) and not fault.advisory and not all(when.packages for when in fault.known_in)


def _depends_on_machine(fault: Fault) -> bool:
    """Whether it is a release's bug that a probe shows, and that versions alone do not predict."""
    return fault.kind == "bug" and bool(fault.failures) and not fault.known_in


def _nearest_first(now: Stack) -> Iterator[Stack]:
    """Wheels with the same Python, then of the nearest release, upgrades first, then with the nearest CUDA."""
    known = list(releases.releases().values())
    have = versions.numbers(now.torch or known[-1].series)
    here = sum(versions.numbers(release.series) < have[:2] for release in known)
    others = {name: version for name, version in now.packages.items() if not name.startswith("nvidia-")}

    def distance(index: int) -> tuple[bool, int, bool]:
        return bool(now.python and not known[index].supports_python(now.python)), abs(index - here), index < here

    for release in (known[index] for index in sorted(range(len(known)), key=distance)):
        patches = release.patches or [0]
        is_same = versions.numbers(release.series) == have[:2] and len(have) > 2 and have[2] in patches
        torch = f"{release.series}.{have[2] if is_same else patches[-1]}"
        origin = now.flavour if now.flavour.startswith("cu") else release.pypi
        python = _python_for(release, now.python)
        for flavour in sorted(release.flavours, key=lambda flavour: abs(int(flavour[2:]) - int(origin[2:]))):
            wheel = software.of_release(torch, flavour, platform=now.platform)
            yield replace(wheel, python=python, glibc=now.glibc, packages=others)


def _python_for(release: Release, python: str | None) -> str | None:
    """That Python, or the nearest that the release supports."""
    if not python:
        return python
    if versions.numbers(python) < versions.numbers(release.python[0]):
        return release.python[0]
    return python if release.supports_python(python) else release.python[1]
