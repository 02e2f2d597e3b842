"""Brings a cell's lock up to date, one part at a time, keeping whatever could be pinned."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from builder.errors import Failure, Outage, ResolveFailed
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.lock import changes
from builder.pipeline.lock.bases import name_in_engine, pin_image, read_glibc
from builder.pipeline.lock.constraints import TOOLS, broken_pairs
from builder.pipeline.lock.fallbacks import Fallbacks
from builder.pipeline.lock.inventory import Inventory, take_inventory
from builder.pipeline.lock.platforms import glibc_of, manylinux_minor, uv_platform
from builder.pipeline.lock.pythons import pin_python
from builder.pipeline.lock.request import Request
from builder.pipeline.lock.wheels import pin_wheels
from builder.recipe.lock import ImagePin, Lock, Part, WheelPins, uv_version, wheel_request
from builder.recipe.lock_state import LockState
from builder.recipe.package_versions import named_in
from builder.runtimes.base import Engine
from builder.util.progress import Task


@dataclass
class Pinning:
    """One attempt to pin a cell. `lock` holds what it has pinned so far."""

    project: Project
    cell: Cell
    state: LockState
    find_engine: Callable[[], Engine | None]
    task: Task
    _: KW_ONLY
    upgrade: bool = False

    def __post_init__(self) -> None:
        self.lock: Lock = self.state.current
        self._has_resolved = False

    def pin(self, parts: Sequence[Part]) -> list[Failure]:
        """Pins the parts that need it, and returns the failures. One that fails keeps its pin, and stops no other."""
        steps = {"base": self._base, "build": self._build, "python": self._python, "wheels": self._wheels}
        failures = []
        for part in parts:
            if self.upgrade or part in self.lock.unpinned:
                try:
                    steps[part]()
                except (Outage, ResolveFailed) as failure:
                    failures.append(failure)
        if self._has_resolved or self.upgrade:
            self._tell_changes()
        return list(failures)

    def _tell_changes(self) -> None:
        stored = self.state.stored
        if stored is None or self.lock.wheels is None:
            return  # there is nothing to compare with, or the stored lock stays
        lines = changes.changed(self.cell, stored, self.lock)
        if not lines and self._has_resolved and stored.wheels:
            lines = ["no version changed"]
        for line in lines:
            self.task.note(line)

    def _set(self, **pins: object) -> None:
        self.lock = self.lock.model_copy(update=pins)

    def _image(self, image: str, before: ImagePin | None) -> ImagePin:
        image = self.project.site.substitute(image) or image
        self.task.begin(f"pinning {image}")
        return pin_image(self.project, image, self.find_engine(), self.task, before=before, upgrade=self.upgrade)

    def _build(self) -> None:
        if self.cell.has_build_image:
            self._set(build=self._image(self.cell.base.build, self.lock.build))

    def _base(self) -> None:
        before = self.lock.base
        base = self._image(self.cell.base.image, before)
        # What another machine has read stays, so that the lock does not depend on who can read the image.
        glibc = before.glibc if before and before.identity == base.identity else None
        glibc = glibc or read_glibc(self.project, base, self.cell.platform, self.find_engine(), self.task)
        self._set(base=base.model_copy(update={"glibc": glibc}))
        wheels = self.lock.wheels
        if wheels and (wheels.request != wheel_request(self.cell, base) or self._misjudged_glibc(wheels, before)):
            self._set(wheels=None)

    def _misjudged_glibc(self, wheels: WheelPins, before: ImagePin | None) -> bool:
        """Whether wheels that were picked before the base was read may not run on it, or be needless sources."""
        base = self.lock.base
        if not (wheels.packages and base and base.glibc) or base.image != self.cell.base.image:
            return False  # a substitute is there to test the committed wheels
        assumed, real = manylinux_minor(glibc_of(self.cell, before)), manylinux_minor(base.glibc)
        return real < assumed or (real > assumed and any(wheel.source_only for wheel in wheels.packages))

    def _python(self) -> None:
        # uv holds the hashes of its Pythons, so the two are pinned together.
        if not self.cell.uses_base_python:
            self._set(python=pin_python(self.project, self.cell))
        self._set(uv=uv_version())

    def _wheels(self) -> None:
        cell = self.cell
        if cell.preinstalled and not cell.adds_packages:
            return
        inventory = self._inventory() if cell.preinstalled else None
        self.task.begin("resolving wheels")
        stored = self.state.stored.wheels if self.state.stored else None
        request = wheel_request(cell, self.lock.base)
        try:
            wheels, resolved = pin_wheels(
                self.project,
                cell,
                request,
                stored,
                inventory,
                self.task,
                platform=uv_platform(cell, self.lock.base),
                upgrade=self.upgrade,
            )
        except Outage as outage:
            raise Outage(f"The wheels could not be resolved. {outage}") from outage
        self._set(wheels=wheels)
        self._has_resolved = True
        self._tell_picks(wheels, resolved, stored.versions if stored and not self.upgrade else {})

    def _tell_picks(self, wheels: WheelPins, request: Request, kept: dict[str, str]) -> None:
        cell, base = self.cell, self.lock.base
        self.task.note(changes.picked(cell, self.lock))
        for requirement, reason in wheels.constraints.items():
            if requirement not in TOOLS:
                self.task.note(f"added {requirement}: {reason}")
        for fault in broken_pairs(cell, wheels):
            self.task.note(fault.sentence)
        verb = "has" if base and base.glibc else "is taken by its name to have"
        fallbacks = Fallbacks(self.project, request, wheels, kept, self.task)
        fallbacks.tell(named_in(cell, self.lock), f"the base {verb} {glibc_of(cell, base)}")

    def _inventory(self) -> Inventory:
        engine = self.find_engine()
        if self.lock.base is None or engine is None:
            raise Outage("The wheels stay unpinned: they depend on what the base holds. Lock where it can run.")
        self.task.begin("listing the base's packages")
        image = name_in_engine(self.project, self.lock.base)
        return take_inventory(engine, self.cell, image, self.task)
