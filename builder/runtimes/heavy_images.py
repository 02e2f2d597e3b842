"""Keeps torch's and CUDA's layers as images of their own on Docker's containerd store, in place of their build cache.

That store keeps a layer once as BuildKit made it and once more as an image has it, which for torch is 5 GB each time.
A build that starts from an image shares the image's copy, so BuildKit's can go and a small change stays quick.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import docker
import docker.errors

from builder.matrix.project import Project
from builder.recipe.heavy_stage import HeavyStage
from builder.runtimes import build_cache, in_use
from builder.runtimes.build_cache import HEAVY_REPOSITORY
from builder.runtimes.docker_errors import engine_calls
from builder.util.progress import Task


@dataclass
class _Round:
    """The cells that build their heavy stages at one time. They may share steps, whose cache stays until all end."""

    building: int = 0
    marks: list[str] = field(default_factory=list)  # of the steps that are now in images
    ended: threading.Event = field(default_factory=threading.Event)


class HeavyImages:
    def __init__(self, client: docker.DockerClient, project: Project) -> None:
        self._client = client
        self._project = project
        self._turn = threading.Lock()
        self._round = _Round()

    @contextlib.contextmanager
    def standing_in(self, stage: HeavyStage, build_as: Callable[[str], object], task: Task) -> Iterator[list[str]]:
        """The options that put the stage's image in its place. `build_as` makes that image where it is missing."""
        name = f"{HEAVY_REPOSITORY}:{stage.key}"
        with in_use.using(self._project, name, task):
            # Of the cells that have the same stage one builds it, since two exports of one image collide.
            with self._project.exclusive(f"heavy-{stage.key}", task):
                if name not in self._names():
                    with self._in_a_round(stage, task):
                        build_as(name)
            yield [f"--build-context={replaced}=docker-image://{name}" for replaced in stage.stages]

    @contextlib.contextmanager
    def _in_a_round(self, stage: HeavyStage, task: Task) -> Iterator[None]:
        """Removes the steps' cache before any cell goes on, since BuildKit would build on it and not on the image."""
        with self._turn:
            joined = self._round
            joined.building += 1
        try:
            yield
            joined.marks.extend(stage.marks)
        finally:
            with self._turn:
                joined.building -= 1
                if not joined.building:
                    self._round = _Round()
                    joined.ended.set()
        if not joined.ended.is_set():
            task.log("waiting for the cells that may share its layers")
        joined.ended.wait()
        with self._turn:
            records = build_cache.records(self._client)
            # A removal can fail any build that is running, the user's own too. The cache then waits for `prune`.
            if not any(record["InUse"] for record in records):
                build_cache.remove(self._client, build_cache.marked(records, joined.marks))

    def unused(self) -> list[str]:
        """The names of those that no other image is built on."""
        names = self._names()
        if not names:
            return []
        with engine_calls():
            listed = self._client.api.images()
        # The same layers under two keys must not keep each other.
        others = [self._layers(image["Id"]) for image in listed if not set(image["RepoTags"] or []) & set(names)]
        return [name for name in names if not _lies_under(self._layers(name), others)]

    def remove_unused(self, task: Task) -> None:
        """Looks twice: another folder may be building on one, which shows only once that build has ended."""
        candidates = sorted(self.unused())  # two commands that lock in one order cannot hold each other up for ever
        with contextlib.ExitStack() as locks, engine_calls():
            for name in candidates:
                locks.enter_context(in_use.removing(self._project, name, task))
            for name in set(candidates).intersection(self.unused()):
                self._client.api.remove_image(name, noprune=True)

    def _names(self) -> list[str]:
        with engine_calls():
            listed = self._client.api.images(HEAVY_REPOSITORY)
        return [name for image in listed for name in image["RepoTags"] if name.startswith(f"{HEAVY_REPOSITORY}:")]

    def _layers(self, image: str) -> list[str]:
        with engine_calls():
            try:
                return list(self._client.images.get(image).attrs["RootFS"].get("Layers") or [])
            except docker.errors.NotFound:  # removed since it was listed
                return []


def _lies_under(layers: list[str], images: list[list[str]]) -> bool:
    return any(image[: len(layers)] == layers for image in images)
