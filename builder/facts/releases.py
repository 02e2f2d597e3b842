"""Which torch wheels exist, and what they need."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from builder import facts
from builder.facts.versions import minor, numbers

X86_64 = "linux/amd64"


@dataclass(frozen=True)
class Release:
    series: str
    flavours: list[str]
    pypi: str
    python: list[str]
    patches: list[int] | None = None
    others_from: str | None = None
    pypi_arm64: str = "cpu"
    vision: str | None = None
    audio: str | None = None

    def pypi_flavour(self, platform: str) -> str:
        return self.pypi_arm64 if platform == "linux/arm64" else self.pypi

    def lacks_flavour(self, cuda: str) -> bool:
        if cuda == "cpu" or cuda in self.flavours:
            return False
        return self.others_from is None or cuda < self.others_from

    def supports_python(self, python: str) -> bool:
        return numbers(self.python[0]) <= numbers(python)[:2] <= numbers(self.python[1])


@dataclass(frozen=True)
class Constraint:
    requirement: str
    reason: str
    install: bool


@cache
def releases() -> dict[str, Release]:
    """By series, such as 2.4."""
    by_series = {}
    for series, entry in facts.load("torch")["releases"].items():
        fields = {key.replace("-", "_"): value for key, value in entry.items()}
        by_series[series] = Release(series, **fields)
    return by_series


def release(torch: str) -> Release | None:
    return releases().get(minor(torch))


def newest() -> Release:
    return list(releases().values())[-1]


def _row(table: str, torch: str, flavour: str, platform: str = X86_64) -> dict[str, Any]:
    """The first row of a table in torch.yaml that covers this wheel, or an empty one."""
    for row in facts.load("torch")[table]:
        in_range = numbers(row["torch"][0]) <= numbers(torch)[:2] <= numbers(row["torch"][1])
        if in_range and flavour in row.get("flavours", [flavour]) and row.get("platform", X86_64) == platform:
            return dict(row)
    return {}


@cache
def architectures(torch: str, flavour: str, platform: str = X86_64) -> list[str] | None:
    """What a wheel is compiled for, such as sm_80 and compute_120. None where the facts do not say."""
    row = _row("architectures", torch, flavour, platform)
    if not row:
        return None
    cubins = [f"sm_{number}" for number in row["sm"]]
    ptx = [f"compute_{number}" for number in row.get("ptx", [])]
    return cubins + ptx


@cache
def architectures_source(torch: str, flavour: str, platform: str) -> str | None:
    return _row("architectures", torch, flavour, platform).get("source")


@cache
def glibc_floor(torch: str, flavour: str) -> str | None:
    """The oldest glibc that a wheel runs on."""
    return _row("glibc", torch, flavour).get("needs")


def libraries(torch: str, flavour: str, platform: str = X86_64) -> dict[str, str]:
    """The versions of the CUDA libraries that come with a wheel, as far as they are known."""
    known = release(torch)
    if known is None or platform != X86_64 or flavour == "cpu":
        return {}
    pinned: dict[str, str] = facts.load("torch")["libraries"].get(known.series, {})
    if flavour == known.pypi:
        return dict(pinned)
    # One NCCL serves all of a release's CUDA 12 flavours.
    return {"nccl": pinned["nccl"]} if flavour.startswith("cu12") and known.pypi.startswith("cu12") else {}


def forgotten_constraints(torch: str) -> list[Constraint]:
    """What this torch needs but does not declare."""
    return [
        Constraint(entry["requirement"], entry["reason"], entry.get("install", False))
        for entry in facts.load("torch")["constraints"]
        if numbers(torch)[:2] <= numbers(entry["until"])
    ]


def why_no_wheel(torch: str, cuda: str, python: str) -> str | None:
    """Why this combination is known not to exist on PyTorch's index, if it is."""
    known = release(torch)
    if known is None:
        return None
    patch = numbers(torch)[2:3]
    if patch and known.patches and patch[0] not in known.patches:
        existing = ", ".join(f"{known.series}.{number}" for number in known.patches)
        return f"torch {torch} was never released. Choose from: {existing}."
    if known.lacks_flavour(cuda):
        others = [other.series for other in releases().values() if cuda in other.flavours]
        hint = f"; {cuda} exists for torch {others[0]} to {others[-1]}" if others else ""
        return f"torch {torch} has no {cuda} wheel. It has cpu, {', '.join(known.flavours)}{hint}."
    if not known.supports_python(python):
        return f"torch {torch} has no wheel for Python {python}. Choose Python {known.python[0]} to {known.python[1]}."
    return None
