"""matrix.yaml as it is written."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from builder.facts import values
from builder.facts.values import OneOrMore
from builder.matrix import urls, variables
from builder.matrix.own_project import ProjectEntry
from builder.matrix.probe_entry import ProbeEntry
from builder.matrix.requirements import PackageLine
from builder.util.validation import Section

NOT_EMPTY = Field(min_length=1)


class BaseEntry(Section):
    image: values.Image
    build: values.Image | None = None
    python: values.Python | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"image": data} if isinstance(data, str) else data


class TargetEntry(Section):
    gpu: values.Line
    driver: values.Driver | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"gpu": data} if isinstance(data, str) else data


class WaiverEntry(Section):
    probe: values.Glob
    reason: Annotated[str, NOT_EMPTY]
    until: values.Day | None = None
    result: values.ResultId | None = None


class Axes(Section):
    base: Annotated[list[values.Name], NOT_EMPTY, OneOrMore] | None = None
    cuda: Annotated[list[values.FlavourOrDefault], NOT_EMPTY, OneOrMore] | None = None
    torch: Annotated[list[values.Torch], NOT_EMPTY, OneOrMore] | None = None
    python: Annotated[list[values.Python], NOT_EMPTY, OneOrMore] | None = None


class Exclusion(Axes):
    name: Annotated[list[values.Name], NOT_EMPTY, OneOrMore] | None = None


class Block(Axes):
    """An entry of `matrix`, or `defaults`."""

    # A new key starts here, and is written with `-` for `_`. It also needs a field of `Cell` (cells.py), a line in
    # `Expansion.cell` (blocks.py) and, if it changes what is locked, one in `wheel_request` (recipe/lock.py).
    name: Annotated[values.Line, Field(max_length=500)] | None = None
    index_url: urls.PublicUrl | None = None
    packages: Annotated[list[PackageLine], OneOrMore] = Field(default_factory=list)
    requirements: Annotated[list[values.Line], OneOrMore] = Field(default_factory=list)
    project: ProjectEntry | None = None
    compiler: bool = True
    cuda_compat: bool | None = None
    overrides: Annotated[list[values.Requirement], OneOrMore] = Field(default_factory=list)
    apt: Annotated[list[values.AptPackage], OneOrMore] = Field(default_factory=list)
    env: variables.Env = Field(default_factory=dict)
    pass_env: variables.PassEnv = Field(default_factory=list)
    platform: values.Platform = "linux/amd64"
    targets: Annotated[list[values.TargetName], OneOrMore] | None = None
    extensions: Annotated[list[values.Line], OneOrMore] = Field(default_factory=list)
    probes: Annotated[list[ProbeEntry], OneOrMore] = Field(default_factory=list)
    require: Annotated[list[values.Glob], OneOrMore] = Field(default_factory=list)
    waive: Annotated[list[WaiverEntry], OneOrMore] = Field(default_factory=list)


class MatrixFile(Section):
    """The outline. Its entries are checked one by one, so that a bad one hides no other."""

    version: str | None = None
    bases: dict[str, Any] = Field(default_factory=dict)
    targets: dict[str, Any] = Field(default_factory=dict)
    gpus: dict[values.GpuModel, values.Capability] = Field(default_factory=dict)
    faults: Annotated[list[Any], OneOrMore] = Field(default_factory=list)
    defaults: dict[str, Any] = Field(default_factory=dict)
    matrix: Annotated[list[Any], OneOrMore] = Field(default_factory=list)
    exclude: Annotated[list[Any], OneOrMore] = Field(default_factory=list)
