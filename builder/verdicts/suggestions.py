"""Which of PyTorch's own wheels would suit a GPU, by the facts alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from builder.facts import bases, cuda, kernels, ranges, releases, versions
from builder.facts.gpus import Gpu
from builder.facts.releases import Release
from builder.matrix.cells import Cell, Target
from builder.verdicts import software
from builder.verdicts.evidence import Evidence
from builder.verdicts.judge import Judge
from builder.verdicts.refutations import Refuted
from builder.verdicts.software import Stack
from builder.verdicts.verdict import Verdict
from probes.protocol.faults.model import Fault

PLAIN_BASE = "ubuntu:22.04"


class Wheel(NamedTuple):
    torch: str
    flavour: str
    python: str

    def has_kernels(self, capability: str, platform: str) -> bool | None:
        """None where the facts do not list its architectures."""
        return _has_kernels(self, capability, platform)


@dataclass(frozen=True)
class Suggestion:
    """One of PyTorch's wheels, on the base where it does best."""

    torch: str
    flavour: str
    python: str
    base: str
    verdict: Verdict = field(compare=False)
    platform: str = releases.X86_64

    def block(self, cells: Sequence[Cell]) -> str:
        """Entries to merge into a matrix that has these cells, under names that are free there."""
        usual_name = name = f"{self.flavour}-torch{versions.minor(self.torch)}"
        while name in {cell.name for cell in cells}:
            name += "-more"
        # The matrix's `defaults` may set any axis, and its `bases` may replace a built-in one.
        keys = {"cuda": self.flavour, "torch": self.torch, "python": self.python}
        if self.platform != releases.X86_64:
            keys["platform"] = self.platform
        is_built_in = self.base == bases.built_in(self.flavour)[0]
        if not is_built_in or not all(map(_has_built_in_base, cells)):
            keys = {"base": name} | keys
        if name != usual_name or "base" in keys:
            keys = {"name": name} | keys
        entry = ", ".join(f"{key}: {value}" for key, value in keys.items())
        own_base = f"bases:\n  {name}: {self.base}\n" if "base" in keys else ""
        return f"{own_base}matrix:\n  - {{{entry}}}\n"


def _has_built_in_base(cell: Cell) -> bool:
    return cell.cuda is not None and (cell.base.name, cell.base.image) == (cell.cuda, bases.built_in(cell.cuda)[0])


def verdict_by_facts(stack: Stack, target: Target, own_faults: Sequence[Fault] = ()) -> Verdict:
    """The verdict of a stack that belongs to no cell, and has never run."""
    return Judge(None, Evidence(), own_faults, stack).verdict(target)


class Wheels:
    """PyTorch's wheels for a platform, or those of one `torch`, the newest first."""

    def __init__(
        self, torch: str | None = None, own_faults: Sequence[Fault] = (), platform: str = releases.X86_64
    ) -> None:
        self.platform = platform
        self._own_faults = own_faults
        # The site asks about hundreds of targets.
        self._judge = cache(self._make_judge)
        self.with_kernels = cache(self._with_kernels)
        self.judged = cache(self._judged)
        self.best = cache(self._best)
        self._listed = list(_listed(torch))

    def __bool__(self) -> bool:
        return bool(self._listed)

    def _best(self, target: Target, refuted: Refuted) -> Suggestion | None:
        """The newest wheel with the best verdict, unless that is `bad`."""
        if _is_past_last_driver(target):
            return None
        best = None
        for wheel in self.with_kernels(target.gpu):
            if _lacks_driver(wheel.flavour, target) or refuted.has_wheel(wheel.torch, wheel.flavour):
                continue
            # A driver can only make a prediction worse.
            if best and _rank(self.judged(wheel, Target("", target.gpu))) >= _rank(best):
                continue
            suggestion = self.judged(wheel, target)
            if suggestion.verdict.verdict == "likely":
                return suggestion  # the best that a prediction can be
            if suggestion.verdict.verdict != "bad" and (best is None or _rank(suggestion) < _rank(best)):
                best = suggestion
        return best

    def made_for(self, gpu: Gpu | None) -> list[Wheel]:
        """The CUDA wheels for a GPU, and the CPU wheels for none."""
        return [wheel for wheel in self._listed if (wheel.flavour == "cpu") == (gpu is None)]

    def _with_kernels(self, gpu: Gpu | None) -> list[Wheel]:
        """Those that are not known to lack the GPU's kernels."""
        if gpu is None:
            return self.made_for(gpu)
        return [wheel for wheel in self.made_for(gpu) if wheel.has_kernels(gpu.capability, self.platform) is not False]

    def _judged(self, wheel: Wheel, target: Target) -> Suggestion:
        """The wheel on the base where it does best."""
        on_bases = []
        for base in _bases(wheel.flavour):
            verdict = self._judge(wheel, base).verdict(target)
            on_bases.append(Suggestion(wheel.torch, wheel.flavour, wheel.python, base, verdict, self.platform))
            if verdict.verdict == "likely":
                break
        return min(on_bases, key=_rank)

    def _make_judge(self, wheel: Wheel, base: str) -> Judge:
        stack = replace(software.of_release(wheel.torch, wheel.flavour, base, self.platform), python=wheel.python)
        return Judge(None, Evidence(), self._own_faults, stack)


def _listed(torch: str | None) -> Iterator[Wheel]:
    for release in reversed(releases.releases().values()):
        version = _version_in(release, torch)
        if version is None:
            continue
        python = ranges.default_python(version, None) or release.python[0]
        for flavour in (*_pypi_first(release), "cpu"):
            yield Wheel(version, flavour, python)


@cache
def _has_kernels(wheel: Wheel, capability: str, platform: str) -> bool | None:
    architectures = releases.architectures(wheel.torch, wheel.flavour, platform)
    if architectures is not None:
        return kernels.fit(architectures, capability) is not None
    oldest = cuda.oldest_capability(versions.toolkit(wheel.flavour))
    if oldest and versions.numbers(capability) < versions.numbers(oldest):
        return False
    return None


def _is_past_last_driver(target: Target) -> bool:
    last = cuda.last_branch(target.gpu.capability) if target.gpu else None
    return bool(last and target.driver and versions.numbers(target.driver)[0] > last)


@cache
def _lacks_driver(flavour: str, target: Target) -> bool:
    """A quick test that spares most of the judging under an old driver."""
    if not (target.gpu and target.driver):
        return False
    floors = [cuda.driver_floor(versions.toolkit(flavour)), cuda.gpu_branch(target.gpu.capability)]
    return any(cuda.is_older(target.driver, str(floor)) for floor in floors if floor)


def _version_in(release: Release, wanted: str | None) -> str | None:
    """The release's series, or the very patch that is wanted. None if the release has no such version."""
    if not wanted:
        return release.series
    if not (versions.starts_with(release.series, wanted) or versions.starts_with(wanted, release.series)):
        return None
    numbers = versions.numbers(wanted)
    if len(numbers) != 3:
        return release.series
    if release.patches and numbers[2] not in release.patches:
        return None
    return wanted


def _pypi_first(release: Release) -> list[str]:
    return sorted(release.flavours, key=lambda flavour: flavour != release.pypi)


def _bases(flavour: str) -> list[str]:
    """The wheels bring their own CUDA, so a plain base serves where NVIDIA's refuses the driver."""
    return [bases.built_in(flavour)[0], PLAIN_BASE]


def _rank(suggestion: Suggestion) -> tuple[int, ...]:
    return suggestion.verdict.rank
