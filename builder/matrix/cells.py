"""The matrix once it is expanded and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from builder.errors import BadInput, suggestion
from builder.facts.gpus import Gpu, is_instance
from builder.facts.versions import numbers
from builder.matrix.own_project import OwnProject
from builder.matrix.requirements import Needs

if TYPE_CHECKING:
    from builder.matrix.floating import Question
    from builder.matrix.package_metadata import Declaration
    from probes.protocol.faults.model import Fault


@dataclass(frozen=True)
class Base:
    """An image to build on. Extensions are compiled in `build`."""

    name: str
    image: str
    build: str
    python: str | None = None


@dataclass(frozen=True)
class Target:
    """The hardware that a cell should work on."""

    name: str
    gpu: Gpu | None = None
    driver: str | None = None

    @property
    def hardware(self) -> str:
        device = str(self.gpu or "a CPU")
        return f"{device} on driver {self.driver}" if self.driver else device

    def is_met_by(self, name: str, capability: str, driver: str | None) -> bool:
        """Whether a GPU is this target's: by its model and, when the target names a driver, by its branch."""
        same_branch = self.driver is None or numbers(driver or "")[:1] == numbers(self.driver)[:1]
        return self.gpu is not None and same_branch and is_instance(name, capability, self.gpu)


CPU = Target("cpu")


@dataclass(frozen=True)
class Extension:
    """A package to compile: from the default index, or from a folder, whose content is then known already."""

    name: str
    requirement: str
    sources: dict[str, bytes] = field(default_factory=dict, repr=False)
    digest: str | None = None
    declared: "Declaration | None" = None


@dataclass(frozen=True)
class OwnProbe:
    """An entry of the user's `probes`: a named command, or a Python file."""

    name: str | None = None
    command: str | tuple[str, ...] | None = None
    file: str | None = None
    timeout: float | None = None
    files: tuple[str, ...] | None = None  # globs that narrow what it is given
    pytest: str | tuple[str, ...] | None = None  # pytest's arguments, in place of `command`
    network: bool | None = None
    audit: bool | None = None

    @property
    def source(self) -> str:
        """Its key in a result's `own`."""
        return self.name or f"./{self.file}"


@dataclass(frozen=True)
class Waiver:
    probe: str
    reason: str
    until: date | None = None
    result: str | None = None  # the start of the id of the one run that it is for

    def holds_on(self, day: date) -> bool:
        return self.until is None or day <= self.until


@dataclass(frozen=True)
class Cell:
    """One environment: what is installed in it, where it should run, and how it is probed."""

    # A block's key is declared in `Block` (schema.py) and gets here through `Expansion.cell` (blocks.py).
    # If it changes what is locked, it also goes into `wheel_request` (recipe/lock.py).
    name: str
    base: Base
    torch: str | None  # None keeps the base's own
    cuda: str | None
    python: str | None
    index_url: str | None = None  # None is the default index
    platform: str = "linux/amd64"
    packages: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    targets: tuple[Target, ...] = (CPU,)
    extensions: tuple[Extension, ...] = ()
    probes: tuple[OwnProbe, ...] = ()
    require: tuple[str, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    pass_env: tuple[str, ...] = ()  # the names of the host's variables that own probes receive
    needs: Needs = field(default_factory=Needs)
    project: OwnProject | None = None
    compiler: bool = True  # the image can run `torch.compile`
    cuda_compat: bool | None = None  # it keeps the base's forward-compatibility library; None where the block is silent
    follows_default_flavour: bool = field(default=False, compare=False)  # its block leaves `cuda` to the index

    @property
    def checks_driver(self) -> bool:
        """Whether NVIDIA's container toolkit enforces NVIDIA_REQUIRE_CUDA. It reads the switch as Go does."""
        return self.env.get("NVIDIA_DISABLE_REQUIRE") not in ("1", "t", "T", "true", "True", "TRUE")

    @property
    def needs_toolkit(self) -> bool:
        """Whether anything is compiled in the base's `build` image."""
        return bool(self.extensions) or bool(self.project and self.cuda != "cpu" and self.project.has_cuda_sources)

    @property
    def has_build_image(self) -> bool:
        return self.base.build != self.base.image and self.needs_toolkit

    @property
    def adds_packages(self) -> bool:
        return bool(self.needs != Needs() or self.packages or self.overrides or self.extensions)

    @property
    def capabilities(self) -> list[str]:
        return sorted({target.gpu.capability for target in self.targets if target.gpu}, key=numbers)

    @property
    def images(self) -> list[str]:
        return [self.base.image, self.base.build] if self.has_build_image else [self.base.image]

    @property
    def preinstalled(self) -> bool:
        return self.torch is None

    @property
    def uses_base_python(self) -> bool:
        return self.preinstalled or self.python == self.base.python


@dataclass(frozen=True)
class Matrix:
    cells: tuple[Cell, ...]
    targets: tuple[Target, ...]
    gpus: dict[str, str] = field(default_factory=dict)  # the user's own, with their capabilities
    faults: tuple["Fault", ...] = ()  # the user's own
    # What `latest` and ranges ask of an index, each with the names of its cells.
    questions: dict["Question", list[str]] = field(default_factory=dict)
    open_questions: tuple["Question", ...] = ()  # those that are not locked yet, whose cells are guessed

    def select(self, globs: Sequence[str]) -> list[Cell]:
        """The cells whose names match any glob, or all without one. A glob that matches none is an error."""
        if not globs:
            return list(self.cells)
        names = [cell.name for cell in self.cells]
        selected: set[str] = set()
        problems = []
        for glob in globs:
            matched = [name for name in names if fnmatchcase(name, glob)]
            selected.update(matched)
            if not matched:
                problems.append(f"No cell matches {glob!r}. {suggestion(glob, names)}")
        if problems:
            raise BadInput("\n".join(problems))
        return [cell for cell in self.cells if cell.name in selected]

    def target(self, name: str) -> Target:
        for target in self.targets:
            if target.name == name:
                return target
        raise BadInput(f"Unknown target {name!r}. {suggestion(name, [target.name for target in self.targets])}")
