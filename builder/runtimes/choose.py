"""The table of runtimes, and which of them a command uses."""

import contextlib
import importlib
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

from builder.errors import Outage
from builder.matrix.project import Project
from builder.runtimes.base import Engine, ImageRuntime, Runtime
from builder.util.progress import say

# By `--runtime`'s name, the preferred one first. Each is imported when it is first needed, since Docker's SDK is slow.
RUNTIMES = {
    "docker": "builder.runtimes.docker:Docker",
    "podman": "builder.runtimes.podman:Podman",
    "apptainer": "builder.runtimes.apptainer:Apptainer",
    "venv": "builder.runtimes.venv:Venv",
}

Kind = TypeVar("Kind", bound=ImageRuntime)


def _class_of(name: str) -> type[Runtime]:
    module, _, attribute = RUNTIMES[name].partition(":")
    runtime_class: type[Runtime] = getattr(importlib.import_module(module), attribute)
    return runtime_class


def _classes(kind: type[Kind]) -> Iterator[type[Kind]]:
    for name in RUNTIMES:
        runtime_class = _class_of(name)
        if issubclass(runtime_class, kind):
            yield runtime_class


def _working(kind: type[Kind], project: Project) -> Iterator[Kind]:
    for runtime_class in _classes(kind):
        with contextlib.suppress(Outage):
            yield runtime_class(project)


def named(name: str, project: Project) -> Runtime:
    """The runtime of that name. Raises Outage if it cannot work here."""
    return _class_of(name)(project)


def working_engines(project: Project) -> Iterator[Engine]:
    return _working(Engine, project)  # type: ignore[type-abstract]


def first_engine(project: Project) -> Engine:
    """The preferred engine that works. If none does, raises an Outage that says what is wrong with each."""
    reasons = []
    for engine_class in _classes(Engine):  # type: ignore[type-abstract]
        try:
            return engine_class(project)
        except Outage as outage:
            reasons.append(str(outage))
    raise Outage(" ".join(reasons))


class EngineFinder:
    """Looks for an engine once, when one of several threads first needs it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._turn = threading.Lock()

    def find(self) -> Engine | None:
        with contextlib.suppress(Outage):
            return self.require()
        return None

    def require(self) -> Engine:
        """As `first_engine`."""
        with self._turn:
            found = self._engine_or_reasons
        if isinstance(found, str):
            raise Outage(found)
        return found

    @cached_property
    def _engine_or_reasons(self) -> Engine | str:
        try:
            return first_engine(self._project)
        except Outage as outage:
            return str(outage)


def for_building(project: Project, name: str | None, *, or_venv: bool) -> Runtime:
    """The named runtime, or else a working engine."""
    if name:
        return named(name, project)
    try:
        return first_engine(project)
    except Outage as outage:
        if not or_venv:
            raise Outage(f"No container engine works here. {outage} Start one, or pass `--runtime venv`.") from outage
    say("No container engine works here, so this uses the venv runtime: it tests the wheels, not the base image.")
    return named("venv", project)


def for_probing(project: Project, name: str | None, *, can_pull: bool, needs_images: bool) -> Runtime:
    """As `for_building`, but where there are images to pull, a runtime that cannot build will do."""
    if name is None and can_pull:
        runtime = next(_working(ImageRuntime, project), None)  # type: ignore[type-abstract]
        if runtime:
            return runtime
    return for_building(project, name, or_venv=not needs_images)
