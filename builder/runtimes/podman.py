"""Podman, through its command, which needs no service and no root."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from builder.errors import Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.lock import Lock
from builder.runtimes import containers, startup
from builder.runtimes.base import OWNER_LABEL, Built, Engine, Job, Litter, LocalImage
from builder.runtimes.build_options import build_options, check_local_base, check_tag_holder, tag, tag_from_labels
from builder.runtimes.containers import JOB_FOLDER
from builder.runtimes.podman_command import (
    call,
    checked_output,
    failed_build,
    failed_start,
    full_name,
    output_of,
    tls_options,
)
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.retries import retry
from builder.util.tool_failures import diagnose, persist

OLDEST = (4, 7)  # for --layer-label
STEP_LABEL = "torchmatrix.step"
LOCAL = "localhost/"  # Podman's prefix for a name without a registry
CANNOT_START = (125, 126, 127)
COPY_PAUSES = (0.5, 2)


class Podman(Engine):
    name = "podman"

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        if not shutil.which("podman"):
            raise Outage("Podman is not installed.")
        info = json.loads(output_of("info", "--format=json"))
        version = info["version"]["Version"]
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
            raise Outage(f"Podman {version} is too old; {OLDEST[0]}.{OLDEST[1]} or later is needed.")
        self.platform = f"{info['host']['os']}/{info['host']['arch']}"
        self._store = None if info["host"]["serviceIsRemote"] else Path(info["store"]["graphRoot"])
        self._driver = info["store"]["graphDriverName"]
        self._remove_abandoned_containers()

    def _attributes(self, image: str) -> dict[str, Any] | None:
        """What Podman knows of an image, by its id or by the name that Docker would know it by."""
        if re.fullmatch(r"(sha256:)?[0-9a-f]{12,64}", image):
            return _inspect(image)
        return _inspect(full_name(image)) or _inspect(LOCAL + image)

    def inspect(self, image: str) -> LocalImage | None:
        attributes = self._attributes(image)
        if attributes is None:
            return None
        repo_digests = []
        if self._was_pulled(attributes):
            repo_digests = [name for name in attributes["RepoDigests"] or [] if not name.startswith(LOCAL)]
        config_digest = f"sha256:{attributes['Id']}"
        env, labels = containers.env_and_labels(attributes["Config"])
        return LocalImage(
            id=config_digest,
            image=config_digest,
            repo_digests=repo_digests,
            platform=f"{attributes['Os']}/{attributes['Architecture']}",
            size=attributes["Size"],
            env=env,
            labels=labels,
        )

    def _was_pulled(self, attributes: dict[str, Any]) -> bool:
        """Whether an image's repository digests are a registry's. Podman also gives some to what it built or loaded.

        The manifests of those name uncompressed layers.
        """
        if self._store is None:
            return True
        try:
            path = self._store / f"{self._driver}-images" / attributes["Id"] / "manifest"
            layers = [layer["digest"] for layer in json.loads(path.read_bytes())["layers"]]
            return bool(layers != attributes["RootFS"]["Layers"])
        except (OSError, ValueError, KeyError):
            return True

    def fetch(self, image: str, platform: str | None, task: Task) -> LocalImage:
        local = self.inspect(image)
        if local:
            return local
        task.begin(f"pulling {image}")
        options = [f"--platform={platform}"] if platform else []
        done = persist(["podman", "pull", *options, *tls_options(image), full_name(image)], task)
        pulled = self.inspect(image)
        if pulled is None:
            raise diagnose(done.output, Outage(f"{image} cannot be pulled. Check its name."))
        return pulled

    def push(self, handle: str, reference: str, task: Task) -> None:
        # A change of format, which another compression would force, rewrites the config and so its digest.
        attributes = self._attributes(handle) or {}
        form = "oci" if "oci" in attributes.get("ManifestType", "") else "v2s2"
        options = [*tls_options(reference), f"--format={form}", "--compression-format=gzip"]
        done = persist(["podman", "push", *options, handle, f"docker://{full_name(reference)}"], task)
        if done.code:
            raise diagnose(done.output, Outage(f"{reference} cannot be pushed. Check its name and `podman login`."))

    def save(self, handle: str, archive: Path, task: Task) -> None:
        done = processes.run(["podman", "save", "--format=docker-archive", f"--output={archive}", handle], task.log)
        if done.code:
            raise diagnose(done.output, Outage("Podman cannot export the image. Check it and run again."))

    def build(self, cell: Cell, lock: Lock, context: Path, task: Task) -> Built:
        check_local_base(self, cell, lock, task)
        self._check_tag(cell, self._tag_holder(cell))
        # Docker's format keeps the base's SHELL and HEALTHCHECK. The proxies come in the site secret.
        command = ["podman", "build", "--format=docker", "--pull=never", "--http-proxy=false", f"--tag={tag(cell)}"]
        command += ["--layers", f"--layer-label={STEP_LABEL}=1", *self._bases(cell, lock, task)]
        with temporary.folder() as scratch:
            options = build_options(self.project, cell, lock, scratch, task)
            command += [option for option in options if "=docker-image://" not in option]
            done = persist([*command, f"--iidfile={scratch / 'id'}", context], task)
            if done.code:
                raise failed_build(done.output)
            built = self.inspect((scratch / "id").read_text().strip())
        if built is None:
            raise Outage("The image vanished right after its build. Run again.")
        return Built(built.id, built.image, built.size)

    def _bases(self, cell: Cell, lock: Lock, task: Task) -> Iterator[str]:
        """Hands each base over by id, since Podman would look a short name up in other places than Docker."""
        for pin in filter(None, (lock.base, lock.build)):
            image = pin.id or self.project.site.registry_mirror(pin.reference)
            base = self.fetch(image, cell.platform, task)
            yield f"--build-context={pin.reference}=container-image://{base.id}"

    def _tag_holder(self, cell: Cell) -> dict[str, Any] | None:
        return _inspect(LOCAL + tag(cell))

    def _check_tag(self, cell: Cell, holder: dict[str, Any] | None) -> None:
        if holder:
            oldest_first = holder.get("History") or [{}]
            check_tag_holder(self, cell, f"sha256:{holder['Id']}", oldest_first[-1].get("created_by", ""))

    def reuse(self, cell: Cell, handle: str) -> bool:
        holder = self._tag_holder(cell)
        if holder and f"sha256:{holder['Id']}" == handle:
            return True
        if not self.holds(handle):
            return False
        self._check_tag(cell, holder)
        return not call("tag", handle, LOCAL + tag(cell)).returncode

    def why_kept(self, handle: str) -> str | None:
        image = self._attributes(handle)
        if image is None:
            return None
        for name in image["RepoTags"] or []:
            if name != LOCAL + tag_from_labels(image["Labels"] or {}):
                return f"it is tagged {name}"
        if image["Id"] in self._in_containers():
            return "a container uses it"
        if any(other["ParentId"] == image["Id"] for other in _listing("images", "--all")):
            return "another image is built on it"
        return None

    def _in_containers(self) -> set[str]:
        """The ids of the images that containers use."""
        return {container["ImageID"] for container in _listing("ps", "--all", "--external")}

    def remove(self, handle: str) -> bool:
        attributes = self._attributes(handle)
        if attributes is None:
            return True
        if self.why_kept(handle):
            return False
        # An image with several names goes only by force, which would end its containers, so the names go first.
        for name in (*_names_with_digests(attributes["Id"]), handle):
            call("rmi", "--no-prune", name)  # without the option, an untagged base would go too
        return self._attributes(handle) is None

    def litter(self, task: Task, *, after_removals: bool) -> list[Litter]:
        if after_removals or self._unused_steps():
            return [Litter("build cache", None, self._remove_unused_steps)]
        return []

    def _unused_steps(self) -> set[str]:
        # Finished images inherit the label, as do users' own on top of them: `image prune` would take both.
        dangling = _listing("images", "-f=dangling=true", f"-f=label={STEP_LABEL}")
        steps = {image["Id"] for image in dangling if "torchmatrix.cell" not in image["Labels"]}
        return steps - self._in_containers()

    def _remove_unused_steps(self) -> bool:
        """Removes them in rounds, since each step that goes may leave the one before it unused."""
        tried: set[str] = set()
        while steps := self._unused_steps() - tried:
            call("rmi", "--no-prune", *steps)
            tried |= steps
        return True

    def storage(self) -> Path | None:
        return self._store

    def _remove_abandoned_containers(self) -> None:
        for container in _listing("ps", "--all", f"--filter=label={OWNER_LABEL}"):
            if temporary.is_abandoned(container["Labels"][OWNER_LABEL]):
                _remove_container(container["Id"])

    def execute(self, handle: str, job: Job, task: Task) -> processes.Finished:
        # Files are copied rather than mounted, which needs no thought for user namespaces, SELinux or a remote host.
        with self._container(handle, job) as container:
            output_of("cp", "--archive=false", "-", f"{container}:/", content=containers.pack(job.folder))
            done = processes.run(["podman", "start", "--attach", container], task.log)
            reason = re.search(r"^Error: .*", done.output, re.MULTILINE | re.DOTALL)  # a hook's words take lines
            if done.code in CANNOT_START and reason:
                return failed_start(reason[0], job)
            containers.unpack(_results(container), job.folder / "out")
        return done

    @contextlib.contextmanager
    def _container(self, image: str, job: Job) -> Iterator[str]:
        """A container for the job, not yet started. It is removed afterwards, and on Ctrl-C."""
        local = self.inspect(image)
        program, *arguments = startup.command(job, local.env if local else {})
        options = [f"--entrypoint={program}", f"--workdir=/{JOB_FOLDER}", "--pull=never", *_access_options(job)]
        options += [f"--shm-size={containers.SHARED_MEMORY}", "--pids-limit=-1", "--no-healthcheck"]
        options += ["--http-proxy=false", "--log-driver=none", f"--label={OWNER_LABEL}={temporary.owner()}"]
        # NVIDIA's images ask its older hook for every GPU, on top of what CDI gives.
        options += ["--env=NVIDIA_VISIBLE_DEVICES=void", *(f"--device=nvidia.com/gpu={gpu.uuid}" for gpu in job.gpus)]
        options += [f"--env={name}" for name in job.secrets]  # Podman takes the values from its own variables
        created = output_of("create", *options, local.id if local else image, *arguments, variables=job.secrets)
        container = created.decode().strip()
        try:
            with processes.stoppable(lambda: _remove_container(container)):
                yield container
        finally:
            _remove_container(container)


def _access_options(job: Job) -> list[str]:
    """What the container may reach of the host."""
    options = [] if job.network == "default" else [f"--network={job.network}"]
    options += [f"--volume={mount.path}:{mount.path}:{'rw' if mount.writable else 'ro'}" for mount in job.mounts]
    if job.gpus or job.mounts:  # the other way past SELinux would relabel the user's files
        options.append("--security-opt=label=disable")
    return options


def _inspect(name: str) -> dict[str, Any] | None:
    done = call("image", "inspect", name)
    return None if done.returncode else dict(json.loads(done.stdout)[0])


def _listing(*arguments: str) -> list[dict[str, Any]]:
    return list(json.loads(output_of(*arguments, "--format=json")))


def _names_with_digests(image_id: str) -> set[str]:
    names: set[str] = set()
    for image in _listing("images"):
        if image["Id"] == image_id:
            names.update(name for name in image.get("Names") or [] if "@" in name)
    return names


def _results(container: str) -> bytes:
    """An archive of what the job wrote.

    Podman unmounts a container in the background when it ends, which can pull the files from under `cp`.
    """
    copied = retry(
        lambda: call("cp", f"{container}:/{JOB_FOLDER}/out", "-"),
        COPY_PAUSES,
        if_result=lambda done: done.returncode != 0,
    )
    return checked_output(copied)


def _remove_container(container: str) -> None:
    call("rm", "--force", "--time=0", "--volumes", container)
