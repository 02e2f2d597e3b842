"""Docker: builds through BuildKit, and everything else through the SDK."""

import contextlib
import json
import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
import docker.errors

from builder.errors import BuildFailed, Outage, Refused
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.lock import Lock
from builder.runtimes import build_cache, containers, docker_containers
from builder.runtimes.base import Built, Engine, Job, Litter, LocalImage
from builder.runtimes.build_options import build_options, check_local_base, check_tag_holder, tag, tag_from_labels
from builder.runtimes.docker_errors import ENGINE_ERRORS, engine_calls
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, persist

CONFLICT = 409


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
        with engine_calls():
            docker_containers.remove_abandoned(self.client)

    @cached_property
    def _builder(self) -> str:
        """The engine's own builder, which alone sees local bases. It is named after the current context."""
        if processes.run(["docker", "buildx", "version"]).code:
            raise Outage("Docker's buildx plugin is missing. Install it, or use `--runtime venv`.")
        shown = processes.run(["docker", "context", "show"])
        return "default" if shown.code else shown.output.splitlines()[-1]

    def inspect(self, image: str) -> LocalImage | None:
        with engine_calls():
            try:
                attributes = self.client.images.get(image).attrs
            except docker.errors.NotFound:
                return None
        env, labels = containers.env_and_labels(attributes.get("Config"))
        return LocalImage(
            id=attributes["Id"],
            # The containerd store's id is the manifest's digest, and the classic store's is the config's.
            image=None if self._has_containerd_store else attributes["Id"],
            repo_digests=attributes.get("RepoDigests") or [],
            platform=f"{attributes['Os']}/{attributes['Architecture']}",
            size=attributes["Size"],
            env=env,
            labels=labels,
        )

    @cached_property
    def _has_containerd_store(self) -> bool:
        with engine_calls():
            return "io.containerd.snapshotter" in str(self.client.info().get("DriverStatus"))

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
        check_local_base(self, cell, lock)
        self._check_tag(cell, self.inspect(tag(cell)))
        with temporary.folder() as scratch:
            metadata = scratch / "metadata.json"
            command = ["docker", "buildx", "build", f"--builder={self._builder}", "--progress=plain"]
            command += build_options(self.project, cell, lock, scratch, task, hashes_mounts=True)
            # An attestation would wrap the image in an index that differs with every build.
            env = os.environ | {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
            done = persist([*command, f"--metadata-file={metadata}", context], task, env=env)
            if done.code:
                raise diagnose(done.output, BuildFailed("The image does not build. Mend the step that failed:"))
            digests = json.loads(metadata.read_bytes())
        config = digests.get("containerimage.config.digest")
        built = self.inspect(digests["containerimage.digest"] if self._has_containerd_store else config)
        if built is None:
            raise Outage("The image vanished right after its build. Run again.")
        return Built(built.id, built.image or config, built.size)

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
                if name != tag_from_labels(image.labels):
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
        if after_removals or self._unused_cache():
            return [Litter("build cache", None, self._remove_unused_cache)]
        return []

    def _unused_cache(self) -> list[str]:
        with engine_calls():
            return build_cache.removable(self.client.df().get("BuildCache") or [])

    def _remove_unused_cache(self) -> bool:
        ids = self._unused_cache()
        if ids:
            filters: Any = {"id": f"^({'|'.join(ids)})$"}
            with engine_calls():
                self.client.api.prune_builds(filters=filters, all=True)
        return True

    def storage(self) -> Path | None:
        with engine_calls():
            root = Path(self.client.info()["DockerRootDir"])
        is_local = self.client.api.base_url.startswith("http+docker://localhost")
        return root if is_local and os.path.exists(root) else None

    def execute(self, handle: str, job: Job, task: Task) -> processes.Finished:
        return docker_containers.execute(self.client, handle, job, task)
