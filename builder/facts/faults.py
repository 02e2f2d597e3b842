"""Known faults, the shipped ones and the user's, and which environments they match."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Annotated, Literal

from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field

from builder import facts
from builder.facts import values
from builder.facts.gpus import Gpu
from builder.facts.values import OneOrMore
from builder.util.validation import Section
from probes.protocol.ranges import in_range, is_range

LIBRARIES = ("cusolver", "cublas", "cudnn", "nccl")


def _check_range(text: str) -> str:
    if not is_range(text):
        raise ValueError(f"{text!r} is not a range of versions. Write it like 2.4, '>=2.1,<2.4' or '*'.")
    return text


def _check_pattern(text: str) -> str:
    try:
        for part in text.split(" ... "):
            re.compile(part)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression ({error}). Correct it.") from error
    return text


@dataclass(frozen=True)
class Setting:
    """What a fault's conditions are compared with. A version that is absent is not known."""

    versions: dict[str, str] = field(default_factory=dict)  # torch, cuda, python, driver, glibc and LIBRARIES
    packages: dict[str, str | None] = field(default_factory=dict)  # None: installed, in an unknown version
    gpu: Gpu | None = None


Range = Annotated[str, AfterValidator(_check_range)]


class Conditions(Section):
    torch: Range | None = None
    cuda: Range | None = None
    python: Range | None = None
    driver: Range | None = None
    glibc: Range | None = None
    cusolver: Range | None = None
    cublas: Range | None = None
    cudnn: Range | None = None
    nccl: Range | None = None
    capability: Range | None = None
    gpu: Annotated[list[values.Line], OneOrMore] | None = None
    packages: dict[values.Name, Range] = Field(default_factory=dict)

    def hold(self, setting: Setting) -> bool | None:
        """Whether all of them hold. None when nothing contradicts them, and something that they name is not known."""
        all_hold: bool | None = True
        for check in self._checks:
            holds = check(setting)
            if holds is None:
                all_hold = None
            elif not holds:
                return False
        return all_hold

    @cached_property
    def _checks(self) -> list[Callable[[Setting], bool | None]]:
        checks: list[Callable[[Setting], bool | None]] = []
        for key in sorted(self.model_fields_set - {"packages", "gpu"}):
            wanted = getattr(self, key)
            if key == "capability":
                checks.append(partial(_has_capability, wanted))
            else:
                checks.append(partial(_has_version, key, wanted))
        for name, wanted in self.packages.items():
            checks.append(partial(_has_package, canonicalize_name(name), wanted))
        if "gpu" in self.model_fields_set:
            checks.append(partial(_has_gpu, self.gpu or []))
        return checks


def _has_version(key: str, wanted: str, setting: Setting) -> bool | None:
    version = setting.versions.get(key)
    return in_range(version, wanted) if version else None


def _has_capability(wanted: str, setting: Setting) -> bool | None:
    return in_range(setting.gpu.capability, wanted) if setting.gpu and setting.gpu.capability else None


def _has_package(name: str, wanted: str, setting: Setting) -> bool | None:
    version = setting.packages.get(name)
    if version:
        return in_range(version, wanted)
    return True if wanted == "*" and name in setting.packages else None


def _has_gpu(models: list[str], setting: Setting) -> bool | None:
    return setting.gpu.model in models if setting.gpu and setting.gpu.model else None


class Fault(Section):
    id: values.Name
    text: Annotated[values.Line, Field(min_length=1)]
    fix: values.Line | None = None
    url: values.Link | None = None
    probe: Annotated[list[values.Glob], OneOrMore] = Field(default_factory=list)
    device: Annotated[Literal["cuda", "cpu", "any"], values.AnyCase] = "cuda"
    advisory: bool = False  # a corner case: no reason to avoid an environment, unless the matrix requires its probe
    when: Annotated[list[Conditions], OneOrMore] = Field(default_factory=list)  # any one of them
    errors: Annotated[list[Annotated[str, AfterValidator(_check_pattern)]], OneOrMore] = Field(default_factory=list)

    def applies(self, setting: Setting) -> bool | None:
        """Whether any entry of `when` holds. None when that depends on something that is not known."""
        answers = [conditions.hold(setting) for conditions in self.when]
        if True in answers:
            return True
        return None if None in answers else False

    @cached_property
    def depends_on_gpu(self) -> bool:
        return any(conditions.model_fields_set & {"gpu", "capability"} for conditions in self.when)

    def shows_in(self, text: str) -> bool:
        """Whether the text has one of `errors`. The parts of a pattern that ` ... ` separates may stand anywhere."""
        for pattern in self.errors:
            parts = pattern.split(" ... ")
            if all(re.search(part, text, re.IGNORECASE) for part in parts):
                return True
        return False

    @property
    def sentence(self) -> str:
        return self.text.rstrip(".") + "."


@cache
def shipped() -> tuple[Fault, ...]:
    return tuple(Fault.model_validate(entry) for entry in facts.load("faults"))
