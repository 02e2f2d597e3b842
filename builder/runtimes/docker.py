"""Docker: builds through BuildKit, and everything else through the SDK."""

import contextlib
import os
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
import docker.errors
from docker.utils import version_gte

from builder.errors import Outage, Refused
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.heavy_stage import HEAVY_STAGE, HeavyStage, heavy_stage
from builder.recipe.lock import Lock
from builder.runtimes import build_cache, buildx, containers, docker_containers
from builder.runtimes.base import Built, Engine, Job, Litter, LocalImage
from builder.runtimes.build_options import build_options, check_local_base, check_tag_holder, tag, tag_from_labels
from builder.runtimes.containerd_folder import containerd_folder
from builder.runtimes.containerd_store import ContainerdStore
from builder.runtimes.docker_errors import ENGINE_ERRORS, engine_calls
from builder.runtimes.heavy_images import HeavyImages
from builder.util import processes, temporary
from builder.util.image_names import Reference
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, persist

CONFLICT = 409
# The containerd store keeps each layer both unpacked and compressed.
CONTAINERD_COPIES = 1.6
# Earlier engines ignore `unpack=false`, and unpack beside BuildKit's own copy: https://github.com/moby/moby/pull/51493
API_THAT_PUTS_OFF_UNPACKING = "1.52"  # Engine 29


class Docker(Engine):
    name = "docker"

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        if not shutil.which("docker"):
            raise Outage("Docker is not installed.")
        try:
            self.client = docker.from_env(timeout=600)
            version = self.client.version()
        except ENGINE_ERRORS as error:
            denied = "Permission denied" in str(error)
            raise Outage("This user may not use Docker." if denied else "Docker is not running.") from error
        if any("Podman" in part["Name"] for part in version.get("Components") or []):
            raise Outage("Docker's socket is served by Podman, which `--runtime podman` uses directly.")
        self.platform = f"{version['Os']}/{version['Arch']}"
        self._heavy_images = HeavyImages(self.client, project)
        with engine_calls():
            docker_containers.remove_abandoned(self.client)

    @cached_property
    def _builder(self) -> str:
        return buildx.own_builder()

    def inspect(self, image: str) -> LocalImage | None:
        with engine_calls():
            try:
                attributes = self.client.images.get(image).attrs
            except docker.errors.NotFound:
                return None
        env, labels = containers.env_and_labels(attributes.get("Config"))
        return LocalImage(
            id=attributes["Id"],
            image=self._containerd.known_config(attributes) if self._containerd else attributes["Id"],
            repo_digests=attributes.get("RepoDigests") or [],
            platform=f"{attributes['Os']}/{attributes['Architecture']}",
            size=attributes["Size"],
            env=env,
            labels=labels,
        )

    @cached_property
    def _info(self) -> dict[str, Any]:
        with engine_calls():
            return dict(self.client.info())

    @cached_property
    def _containerd(self) -> ContainerdStore | None:
        """None on the classic image store, where an image's id is its config digest."""
        if "io.containerd.snapshotter" not in str(self._info.get("DriverStatus")):
            return None
        return ContainerdStore(self.client, self.project, self.platform)

    def identified(self, image: LocalImage, task: Task) -> LocalImage:
        if self._containerd is None:
            return image
        return replace(image, image=self._containerd.config_digest(image, task))

    def registry_digest(self, image: LocalImage, repository: Reference) -> str | None:
        if self._containerd and not self._containerd.is_in(image.id, repository):
            return None
        return image.digest_in(repository)

    def fetch(self, image: str, platform: str | None, task: Task) -> LocalImage:
        local = self.inspect(image)
        if local:
            return local
        task.begin(f"pulling {image}")
        options = [f"--platform={platform}"] if platform else []
        done = persist(["docker", "pull", *options, image], task)
        pulled = self.inspect(image)
        if pulled is None:
            raise diagnose(done.output, Outage(f"{image} cannot be pulled. Check its name."))
        if self._containerd:
            self._containerd.note_pull(pulled.id, Reference.parse(image))
        return pulled

    def push(self, handle: str, reference: str, task: Task) -> None:
        # Docker pushes only by a local name, which the user may have given already.
        holder = self.inspect(reference)
        if holder and holder.id != handle:
            raise Refused(f"{reference} names another image in Docker. Give that one another name, and run again.")
        self._tag(handle, reference)
        try:
            done = persist(["docker", "push", reference], task)
        finally:
            with contextlib.suppress(*ENGINE_ERRORS):
                # Removing the last tag would delete the image.
                if not holder and len(self.client.images.get(handle).tags) > 1:
                    self.client.api.remove_image(reference)
        if done.code:
            raise diagnose(done.output, Outage(f"{reference} cannot be pushed. Check its name and `docker login`."))

    def save(self, handle: str, archive: Path, task: Task) -> None:
        done = processes.run(["docker", "save", f"--output={archive}", handle], task.log)
        if done.code:
            raise diagnose(done.output, Outage("Docker cannot export the image. Check the engine and run again."))

    def build(self, cell: Cell, lock: Lock, context: Path, task: Task) -> Built:
        check_local_base(self, cell, lock, task)
        self._check_tag(cell, self.inspect(tag(cell)))
        with temporary.folder() as scratch:
            options = build_options(self.project, cell, lock, scratch, task, hashes_mounts=True)
            if self._containerd:
                handle, config = self._build_on_containerd(heavy_stage(cell, lock), options, context, task)
            else:
                handle, config = buildx.build(self._builder, options, context, task)
        self._tag(handle, tag(cell))
        if self._containerd and config:
            self._containerd.note_config(handle, config)
        built = self.inspect(handle)
        if built is None:
            raise Outage("The image vanished right after its build. Run again.")
        return Built(built.id, self.identified(built, task).image, built.size)

    def _build_on_containerd(
        self, heavy: HeavyStage | None, options: list[str], context: Path, task: Task
    ) -> tuple[str, str | None]:
        if heavy is None:
            return buildx.build(self._builder, [*options, buildx.QUICK_EXPORT], context, task)

        def build_heavy_as(name: str) -> None:
            # The build that starts from it unpacks it, once for all cells, when BuildKit's own copy has gone.
            only_heavy = [f"--target={HEAVY_STAGE}", f"{buildx.QUICK_EXPORT},unpack=false"]
            handle, _ = buildx.build(self._builder, [*options, *only_heavy], context, task)
            self._tag(handle, name)

        with self._heavy_images.standing_in(heavy, build_heavy_as, task) as stand_ins:
            return buildx.build(self._builder, [*options, *stand_ins, buildx.QUICK_EXPORT], context, task)

    def _check_tag(self, cell: Cell, holder: LocalImage | None) -> None:
        if holder:
            with engine_calls():
                newest_first = self.client.images.get(holder.id).history()
            check_tag_holder(self, cell, holder.id, newest_first[0]["CreatedBy"] if newest_first else "")

    def reuse(self, cell: Cell, handle: str) -> bool:
        holder = self.inspect(tag(cell))
        if holder and holder.id == handle:
            return True
        if not self.holds(handle):
            return False
        self._check_tag(cell, holder)
        self._tag(handle, tag(cell))
        return True

    def _tag(self, handle: str, reference: str) -> None:
        processes.announce(f"Docker's API: tag {handle} as {reference}")
        repository, _, name = reference.rpartition(":")
        with engine_calls():
            self.client.api.tag(handle, repository, name)

    def why_kept(self, handle: str) -> str | None:
        with engine_calls():
            image = self.client.images.get(handle)
            for name in image.tags:
                is_digest = "@" in name  # the containerd store lists what was pulled by digest as a tag
                if not is_digest and name != tag_from_labels(image.labels):
                    return f"it is tagged {name}"
            if any(container["ImageID"] == image.id for container in self.client.api.containers(all=True)):
                return "a container uses it"
            if any(other["ParentId"] == image.id for other in self.client.api.images(all=True)):
                return "another image is built on it"
        return None

    def remove(self, handle: str) -> bool:
        image = self.inspect(handle)
        if image is None:
            return True
        if self.why_kept(handle):
            return False
        processes.announce(f"Docker's API: remove {handle}")
        with engine_calls():
            try:
                # An image with several names goes only by force, so the names go first.
                for name in (*image.repo_digests, handle):
                    with contextlib.suppress(docker.errors.NotFound):
                        self.client.api.remove_image(name, noprune=True)  # else an untagged base would go too
            except docker.errors.APIError as error:
                if error.status_code != CONFLICT:
                    raise
                return False
        return True

    def litter(self, task: Task, *, after_removals: bool) -> list[Litter]:
        if after_removals or self._heavy_images.unused() or self._unused_cache():
            return [Litter("build cache", None, lambda: self._remove_unused_cache(task))]
        return []

    def _unused_cache(self) -> list[str]:
        return build_cache.removable(build_cache.records(self.client), on_containerd=self._containerd is not None)

    def _remove_unused_cache(self, task: Task) -> bool:
        self._heavy_images.remove_unused(task)
        build_cache.remove(self.client, self._unused_cache())
        return True

    def storage(self) -> Path | None:
        root = Path(self._info["DockerRootDir"])
        is_local = self.client.api.base_url.startswith("http+docker://localhost")
        if not (is_local and os.path.exists(root)):
            return None
        return containerd_folder(self._info) if self._containerd else root

    def disk_factor(self) -> float:
        if not self._containerd:
            return 1
        unpacks_late = version_gte(self.client.api.api_version, API_THAT_PUTS_OFF_UNPACKING)
        return CONTAINERD_COPIES if unpacks_late else CONTAINERD_COPIES + 1

    def execute(self, handle: str, job: Job, task: Task) -> processes.Finished:
        return docker_containers.execute(self.client, handle, job, task)
