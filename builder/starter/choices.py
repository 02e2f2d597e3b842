"""Chooses the first cells: the project's own torch and the latest, each with a Python."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from builder.facts import bases, ranges, releases, versions
from builder.facts.values import LATEST
from builder.starter.claims import Claims
from builder.starter.machine import Machine
from builder.verdicts import base_checks, from_facts, software
from builder.verdicts.suggestions import verdict_by_facts


@dataclass(frozen=True)
class Pick:
    torch: str
    python: str
    why: str = ""
    cuda: str | None = None
    passed_over: str = ""  # why no older release was taken


def base_is_in_the_way(pick: Pick, machine: Machine) -> bool:
    """Whether its built-in base would keep this machine's GPU from starting, on a driver that suits its torch."""
    target = machine.target
    release = releases.newest() if pick.torch == LATEST else releases.release(pick.torch)
    if not (release and target.gpu and target.driver):
        return False
    flavour = pick.cuda or release.pypi_flavour(machine.platform)
    stack = software.of_release(release.series, flavour, bases.built_in(flavour)[0], machine.platform)
    expected = from_facts.outlook(stack, target)
    of_base = (base_checks.REFUSED, base_checks.FORWARD_COMPATIBILITY)
    return any(reason.id in of_base for reason in (*expected.obstacles, *expected.unknowns))


@dataclass
class Chooser:
    machine: Machine
    requires_python: str | None = None
    usual_python: str | None = None  # the one that the project is developed with

    def _tiers(self) -> Iterator[list[str]]:
        """Groups of Pythons, of which the first that will do is taken. What is installed comes first."""
        admitted = ranges.pythons(self.requires_python)
        usual = [python for python in admitted if python == self.usual_python]
        yield list(filter(self.machine.has_python, usual))
        yield list(filter(self.machine.has_python, admitted))
        yield usual
        yield list(admitted)

    def latest(self) -> Pick:
        """Without a Python for the newest release, the lock finds the newest that has one."""
        for pythons in self._tiers():
            for python in filter(releases.newest().supports_python, pythons):
                return Pick(LATEST, python)
        return Pick(LATEST, next(iter(ranges.pythons(self.requires_python)), ranges.DEFAULT_PYTHON))

    def own(self, claims: Claims) -> Pick | None:
        if not (claims.requirements or claims.locked):
            return None
        return self._exact(claims) or self._oldest(claims, must_work=True) or self._oldest(claims, must_work=False)

    def _exact(self, claims: Claims) -> Pick | None:
        why = f"as {claims.lock_file} has it" if claims.locked else "as the project pins it"
        for pythons in self._tiers():
            picks = []
            for python in pythons:
                version = claims.exact(python)
                if version and not version.is_prerelease and version.release >= ranges.OLDEST_TORCH:
                    picks.append(self._pinned(version, python, why))
            picks = [pick for pick in picks if not releases.why_no_wheel(pick.torch, pick.cuda or "cpu", pick.python)]
            if picks:
                return next(filter(self._works, picks), picks[0])
        return None

    def _pinned(self, version: Version, python: str, why: str) -> Pick:
        torch = f"{version.major}.{version.minor}.{version.micro}"
        cuda = versions.flavour(version.local or "")
        release = releases.release(torch)
        is_default = release is not None and release.pypi_flavour(self.machine.platform) == cuda
        return Pick(torch, python, why, None if is_default else cuda)

    def _oldest(self, claims: Claims, *, must_work: bool) -> Pick | None:
        why = f"the oldest that meets {claims}" + (" and works here" if must_work else "")
        for pythons in self._tiers():
            picks = [Pick(torch, python, why) for python in pythons for torch in claims.oldest_admitted(python)]
            picks.sort(key=lambda pick: versions.numbers(pick.torch)[:2])
            for pick in picks:
                if not must_work or (pick.torch == picks[0].torch and self._works(pick)):
                    return pick
                if self._works(pick):
                    return replace(pick, passed_over=f"Not {picks[0].torch}: {self._obstacle(picks[0])}")
        return None

    def _works(self, pick: Pick) -> bool:
        return self._obstacle(pick) is None

    def _obstacle(self, pick: Pick) -> str | None:
        """What is known to make it fail on this machine, or to be able to."""
        release = releases.release(pick.torch)
        if release is None:
            return None
        platform = self.machine.platform
        stack = software.of_release(pick.torch, pick.cuda or release.pypi_flavour(platform), None, platform)
        verdict = verdict_by_facts(replace(stack, python=pick.python), self.machine.target)
        return verdict.reasons[0].text if verdict.verdict in ("risky", "bad") else None
