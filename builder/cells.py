"""The matrix once it is expanded and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from builder.errors import BadInput, suggestion
from builder.facts.gpus import Gpu, is_instance
from builder.versions import numbers


@dataclass(frozen=True)
class Base:
    name: str
    image: str
    build: str
    python: str | None = None


@dataclass(frozen=True)
class Target:
    name: str
    gpu: Gpu | None = None
    driver: str | None = None

    @property
    def hardware(self) -> str:
        return str(self.gpu or "a CPU") + (f" on driver {self.driver}" if self.driver else "")

    def is_met_by(self, name: str, capability: str, driver: str | None) -> bool:
        """By GPU model and, when the target names a driver, by its branch."""
        same_branch = self.driver is None or numbers(driver or "")[:1] == numbers(self.driver)[:1]
        return self.gpu is not None and same_branch and is_instance(name, capability, self.gpu)


CPU = Target("cpu")


@dataclass(frozen=True)
class Cell:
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

    def select(self, globs: Sequence[str]) -> list[Cell]:
        names = [cell.name for cell in self.cells]
        unmatched = [glob for glob in globs if not any(fnmatchcase(name, glob) for name in names)]
        if unmatched:
            raise BadInput("\n".join(f"No cell matches {glob!r}. {suggestion(glob, names)}" for glob in unmatched))
        return [cell for cell in self.cells if not globs or any(fnmatchcase(cell.name, glob) for glob in globs)]

    def target(self, name: str) -> Target:
        for target in self.targets:
            if target.name == name:
                return target
        raise BadInput(f"Unknown target {name!r}. {suggestion(name, [target.name for target in self.targets])}")
