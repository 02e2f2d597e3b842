"""Known faults, the shipped ones and the user's, and which environments they match."""

import operator
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Literal

from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field

from builder import facts
from builder.config import values
from builder.config.validation import Section
from builder.config.values import OneOrMore
from builder.facts.gpus import Gpu
from builder.versions import numbers

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "<": operator.lt, ">": operator.gt}
CLAUSE = re.compile(r"\s*(<=|>=|!=|==|<|>|)\s*(\d+(?:\.\d+)*)(?:\.\*)?\s*", re.ASCII)
LIBRARIES = ("cusolver", "cublas", "cudnn", "nccl")


def _check_range(text: str) -> str:
    if text != "*" and not all(CLAUSE.fullmatch(clause) for clause in text.split(",")):
        raise ValueError(f"{text!r} is not a range of versions. Write it like 2.4, '>=2.1,<2.4' or '*'.")
    return text


def _check_pattern(text: str) -> str:
    try:
        for part in text.split(" ... "):
            re.compile(part)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression ({error}). Correct it.") from error
    return text


@cache
def in_range(version: str, wanted: str) -> bool:
    """By as many components as each bound has: 2.4.1 is in `2.4` and in `<=2.4`."""
    for match in filter(None, map(CLAUSE.fullmatch, wanted.split(","))):
        bound = numbers(match[2])
        have = (*numbers(version), *[0] * len(bound))[: len(bound)]
        if not COMPARISONS.get(match[1], operator.eq)(have, bound):
            return False
    return True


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
        """None when nothing contradicts them, and something that they name is not known."""
        answers = [self._holds(key, setting) for key in self.model_fields_set - {"packages"}]
        for name, wanted in self.packages.items():
            version = setting.packages.get(canonicalize_name(name))
            present = canonicalize_name(name) in setting.packages
            answers.append(in_range(version, wanted) if version else True if present and wanted == "*" else None)
        return False if False in answers else None if None in answers else True

    def _holds(self, key: str, setting: Setting) -> bool | None:
        gpu = setting.gpu
        if key == "gpu":
            return gpu.model in (self.gpu or ()) if gpu and gpu.model else None
        version = (gpu.capability if gpu else None) if key == "capability" else setting.versions.get(key)
        return in_range(version, getattr(self, key)) if version else None


class Fault(Section):
    id: values.Name
    text: Annotated[values.Line, Field(min_length=1)]
    fix: values.Line | None = None
    url: values.Link | None = None
    probe: Annotated[list[values.Glob], OneOrMore] = Field(default_factory=list)
    device: Literal["cuda", "cpu", "any"] = "cuda"
    when: Annotated[list[Conditions], OneOrMore] = Field(default_factory=list)  # any one of them
    errors: Annotated[list[Annotated[str, AfterValidator(_check_pattern)]], OneOrMore] = Field(default_factory=list)

    def applies(self, setting: Setting) -> bool | None:
        answers = [conditions.hold(setting) for conditions in self.when]
        return True if True in answers else None if None in answers else False

    def shows_in(self, text: str) -> bool:
        """The parts of a pattern that ` ... ` separates may stand anywhere in the text."""
        return any(all(re.search(part, text, re.I) for part in error.split(" ... ")) for error in self.errors)

    @property
    def sentence(self) -> str:
        return self.text.rstrip(".") + "."


@cache
def shipped() -> tuple[Fault, ...]:
    return tuple(Fault.model_validate(entry) for entry in facts.load("faults"))
