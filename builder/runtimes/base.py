"""What a runtime has to do. A runtime is what `--runtime` names: it holds builds, and runs the probes in them.

Adding one takes two steps:

1. In a new module of this package, write a subclass with a `name`, whose constructor sets `platform` or raises Outage.
   - `Engine` builds the rendered Dockerfiles and runs the images, as `docker` and `podman` do.
   - `Converter` runs its own copies of the images that an engine built, as `apptainer` does.
   - `Builder` makes a cell from its lock with no image, as `venv` does.
2. Add a line to `choose.RUNTIMES`, under the same name.

`--runtime`, `prune` and tests/e2e/runtimes/test_contract.py all read that table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from builder.matrix.cells import Cell
    from builder.matrix.mounts import Mount
    from builder.matrix.project import Project
    from builder.recipe.lock import Lock, Part
    from builder.runtimes.gpus import Device
    from builder.util.image_names import Reference
    from builder.util.processes import Finished
    from builder.util.progress import Task

# Marks the containers that this tool starts, with `temporary.owner()`.
OWNER_LABEL = "torchmatrix.owner"


@dataclass(frozen=True)
class Job:
    """`python3 <arguments>`, run in a copy of `folder`. What it writes under `out/` comes back."""

    folder: Path
    arguments: list[str]
    gpus: list["Device"] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)  # the cell's, for a runtime whose environment does not hold it
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # variables that no command line may show
    network: str = "none"  # or `default` or `host`, as in the site file
    mounts: tuple["Mount", ...] = ()  # a container has each under its path on the host
    as_users_start_it: bool = False  # through the image's start-up, where that decides what CUDA can do


@dataclass(frozen=True)
class Built:
    """A build that a runtime has just made."""

    handle: str  # how its runtime finds it again
    image: str | None = None  # the config digest
    size: int | None = None


@dataclass(frozen=True)
class Litter:
    """Something of this tool's that belongs to no build."""

    kind: str
    place: str | None
    remove: Callable[[], bool]  # whether it is gone


def abandoned_folders(parent: Path) -> list[Litter]:
    """The temporary folders that killed runs left in `parent`."""
    from builder.util import temporary

    paths = temporary.abandoned(parent)
    return [Litter("temporary folder", str(path), partial(temporary.remove, path)) for path in paths]


@dataclass(frozen=True)
class LocalImage:
    """An image as a runtime describes it."""

    id: str
    image: str | None  # the config digest, where it is known at no cost; see `ImageRuntime.identified`
    repo_digests: list[str]
    platform: str
    size: int
    env: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    def digest_in(self, repository: "Reference") -> str | None:
        """The digest that the image goes by in that repository. `Engine.registry_digest` says if it is there."""
        for reference in map(repository.parse, self.repo_digests):
            if reference.name == repository.name:
                return reference.digest
        return None


class Runtime(ABC):
    """Holds builds, each under a handle, and runs jobs in them. Making one raises Outage when it cannot work here."""

    name: ClassVar[str]
    platform: str

    def __init__(self, project: "Project") -> None:
        self.project = project

    def why_not(self, cell: "Cell") -> str | None:
        """Why the cell cannot run here, if it cannot."""
        if cell.platform != self.platform:
            return f"It needs {cell.platform}, and {self.name} runs {self.platform} here."
        return None

    @abstractmethod
    def reuse(self, cell: "Cell", handle: str) -> bool:
        """Whether an earlier build is still there. If so, it becomes the cell's current one."""

    @abstractmethod
    def execute(self, handle: str, job: Job, task: "Task") -> "Finished":
        """Runs a job in a build. Starting it must need no network, so that it can run on a compute node."""

    @abstractmethod
    def holds(self, handle: str) -> bool:
        """Whether anything of the build is there."""

    @abstractmethod
    def why_kept(self, handle: str) -> str | None:
        """Why `remove` would leave a build, such as that the user has tagged, moved or built on it, or runs it."""

    @abstractmethod
    def remove(self, handle: str) -> bool:
        """Removes a build, and says whether it is gone. If not, it is whole."""

    @abstractmethod
    def litter(self, task: "Task", *, after_removals: bool) -> list[Litter]:
        """What this tool's builds and killed runs left behind, such as build cache that no image uses.

        With `after_removals` that includes what removed builds leave, which a dry run cannot see yet.
        """

    def tidy(self, task: "Task") -> None:
        """Removes all litter."""
        for litter in self.litter(task, after_removals=False):
            litter.remove()

    def storage(self) -> Path | None:
        """Where builds take up disk, if that is on this machine."""
        return None

    def disk_factor(self) -> float:
        """The disk that a build takes, as a multiple of the size of its files."""
        return 1


class Builder(Runtime):
    """A runtime that makes a cell from its lock."""

    needs: ClassVar[tuple["Part", ...]]  # the parts of a lock that must be pinned first

    @abstractmethod
    def build(self, cell: "Cell", lock: "Lock", context: Path, task: "Task") -> Built:
        """Builds a cell. `context` is the folder of its rendered files."""


class ImageRuntime(Runtime):
    """A runtime of images."""

    @abstractmethod
    def inspect(self, image: str) -> LocalImage | None:
        """Describes the image with this handle or name, if it is here."""

    def holds(self, handle: str) -> bool:
        return self.inspect(handle) is not None

    @abstractmethod
    def fetch(self, image: str, platform: str | None, task: "Task") -> LocalImage:
        """Gets the image unless it is here. Its `id` is then a handle."""

    def identified(self, image: LocalImage, task: "Task") -> LocalImage:
        """The image with its config digest, which can take a runtime some work to find."""
        return image


class Engine(Builder, ImageRuntime):
    """Builds the rendered Dockerfiles."""

    needs = ("base", "build", "python", "wheels")

    def registry_digest(self, image: LocalImage, repository: "Reference") -> str | None:
        """The digest that the image has in that repository, if it was pulled from there or pushed there.

        An engine that has to ask the registry raises Outage if that does not say.
        """
        return image.digest_in(repository)

    @abstractmethod
    def push(self, handle: str, reference: str, task: "Task") -> None:
        """Pushes an image to a registry. It must keep the config digest."""

    @abstractmethod
    def save(self, handle: str, archive: Path, task: "Task") -> None:
        """Writes the image as `docker save` does."""


class Converter(ImageRuntime):
    """Runs its own copies of the images that engines built. It writes no build record: theirs name the image."""
