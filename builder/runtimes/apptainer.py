"""Apptainer: probes a SIF made from the image that an engine built, so there is no second recipe."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from builder.errors import BadInput, Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.runtimes import created, remote_images, startup, uv
from builder.runtimes.base import Converter, Engine, Job, Litter, LocalImage, abandoned_folders
from builder.runtimes.choose import working_engines
from builder.runtimes.containers import JOB_FOLDER, NO_PROGRAM, NO_PYTHON
from builder.runtimes.logins import registry_login
from builder.runtimes.registry import Repository
from builder.runtimes.sif_cache import Sifs
from builder.util import processes, temporary
from builder.util.image_names import Reference, is_loopback
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, persist, telling_part

# Apptainer reads every flag from a variable too, so a user's shell could add mounts, overlays and variables.
FLAG_VARIABLES = re.compile(r"(APPTAINER|SINGULARITY)(ENV_|_(?!CONFIG|DOCKER_|UNSQUASH$|USERNS$))")
# Where a SIF keeps the image's variables, as shell that runs or breaks on a value with $, ` or ".
ENV_SCRIPT = "/.singularity.d/env/10-docker2singularity.sh"
REFUSAL = r"^(?:\x1b\[\d+m)?(?:FATAL|ERROR) *: .*"
NO_MOUNT = r"fuse|loop device|mount squashfs"
NO_NETWORK_NAMESPACE = r"create network namespace"

# Given a scratch folder, it returns an image's address for `apptainer build`, after any options that it needs.
Source = Callable[[Path], list[str]]


class Apptainer(Converter):
    name = "apptainer"

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        if not shutil.which("apptainer"):
            raise Outage("Apptainer is not installed, or its module is not loaded.")
        done = processes.run(["apptainer", "--version"])
        version = re.search(r"version (\d+)\.(\d+)", done.output)
        if done.code or not version:
            raise Outage(f"Apptainer does not start ({done.output.strip()[-300:]}).")
        self._version = tuple(map(int, version.groups()))
        self._sifs = Sifs(project.cache / "sif")
        # `_adapt_to` changes these two where this machine refuses a mount or a network namespace.
        self._unsquash = False
        self._without_network = True
        self.platform = uv.host_platform()

    def inspect(self, image: str) -> LocalImage | None:
        return self._sifs.find(image)

    def reuse(self, cell: Cell, handle: str) -> bool:
        return self.inspect(handle) is not None

    def fetch(self, image: str, platform: str | None, task: Task) -> LocalImage:
        if image.endswith(".sif"):
            raise BadInput(f"{image} cannot be tied to an image's digest. Name the image that it was made from.")
        local = self.inspect(image) or self._from_engine(image, task)
        if local is None:
            if image.startswith("sha256:"):
                raise Outage(f"No engine here has the image {image}. Name it as repository@digest.")
            local = self._from_registry(image, platform or self.platform, task)
        if not self._is_entered(local.id):
            created.enter(self.project, self.name, local.id, "image")
        return local

    def _is_entered(self, handle: str) -> bool:
        wanted = (str(self.project.file), self.name, handle)
        return any((entry.matrix, entry.runtime, entry.handle) == wanted for entry in created.entries(self.project))

    def _from_engine(self, image: str, task: Task) -> LocalImage | None:
        for engine in working_engines(self.project):
            local = engine.inspect(image)
            if local:
                return self._from_archive(engine, local, task)
        return None

    def _from_archive(self, engine: Engine, image: LocalImage, task: Task) -> LocalImage:
        def source(scratch: Path) -> list[str]:
            engine.save(image.id, scratch / "image.tar", task)
            return [f"docker-archive:{scratch / 'image.tar'}"]

        # A SIF goes by the config digest, which is not the image's id in every engine.
        known = engine.identified(image, task)
        return self._make(replace(known, id=known.image or known.id), source, {}, task)

    def _from_registry(self, image: str, platform: str, task: Task) -> LocalImage:
        reference = Reference.parse(image)
        certificates = self.project.site.certificates
        described, digest = remote_images.describe(Repository(reference, certificates), platform)
        env = {"SSL_CERT_FILE": str(certificates)} if certificates else {}
        login = registry_login(reference.registry)
        if login:
            env["APPTAINER_DOCKER_USERNAME"] = login.user
            env["APPTAINER_DOCKER_PASSWORD"] = login.secret
        options = ["--no-https"] if is_loopback(reference.registry) else []
        source = [*options, f"docker://{reference.name}@{digest}"]
        return self._make(described, lambda scratch: source, env, task)

    def _make(self, image: LocalImage, source: Source, env: dict[str, str], task: Task) -> LocalImage:
        """Makes the image's SIF, unless the cache has it."""
        if image.platform != self.platform:
            raise Outage(f"The image is for {image.platform}. Probe it on a machine of that platform.")
        with self.project.exclusive(f"sif-{self._sifs.path(image.id).stem}", task):
            self._sifs.note(image)
            if not self._sifs.find(image.id):
                self._convert(image, source, env, task)
        return image

    def _convert(self, image: LocalImage, source: Source, env: dict[str, str], task: Task) -> None:
        task.begin("making the SIF")
        with self._scratch() as scratch, self._sifs.draft(image.id) as draft:
            *options, address = source(scratch)
            if self._version >= (1, 4):
                # Compression is most of the time, and every kernel can mount gzip.
                options.append("--mksquashfs-args=-comp gzip -Xcompression-level 1")
            command = ["apptainer", "build", "--force", "--disable-cache", *options, str(draft), address]
            done = persist(command, task, env=_environment(scratch) | env)
            if done.code:
                raise self._failure("Apptainer cannot make the SIF", done.output, scratch)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A folder of this run's own, so that the next can clear what a killed one left."""
        parent = self.project.site.apptainer.scratch_folder
        with contextlib.ExitStack() as stack:
            try:
                parent.mkdir(parents=True, exist_ok=True)
                made = stack.enter_context(temporary.folder(parent.resolve()))
            except OSError as error:
                raise Outage(
                    f"The scratch folder {parent} cannot be written ({error.strerror}). "
                    "Name another with `apptainer: {scratch: DIR}` in the site file."
                ) from error
            yield made

    def _failure(self, what: str, output: str, scratch: Path) -> Exception:
        if re.search(r"no space left|quota exceeded", output, re.IGNORECASE):
            return Outage(
                f"{what}: {scratch.parent} or {self._sifs.folder} is full. Name a larger folder with "
                f"`apptainer: {{scratch: DIR}}` in the site file, or with TORCHMATRIX_CACHE.\n{telling_part(output)}"
            )
        return diagnose(output, Outage(f"{what}. Check that it works for this user on this machine."))

    def execute(self, handle: str, job: Job, task: Task) -> processes.Finished:
        results = job.folder / "out"
        results.mkdir(exist_ok=True)
        with self._sifs.in_use(handle) as (sif, image), self._scratch() as scratch:
            # Even a clean environment takes over the proxies.
            env = {name: value for name, value in _environment(scratch).items() if not name.lower().endswith("_proxy")}
            env |= _container_variables(image, job)
            while True:
                command = [*self._exec_command(job, scratch), str(sif), *startup.command(job, image.env)]
                done = processes.run(command, task.log, env, job.folder)
                refusal = "\n".join(re.findall(REFUSAL, done.output, re.MULTILINE))
                has_started = done.code == 0 or not refusal or any(results.iterdir())
                if has_started:
                    return done
                if NO_PROGRAM in refusal and "python3" in refusal:
                    return NO_PYTHON
                if not self._adapt_to(refusal, scratch, task):
                    raise self._failure("Apptainer cannot start the container", done.output, scratch)

    def _adapt_to(self, refusal: str, scratch: Path, task: Task) -> bool:
        """Does without what this machine refused, from now on. False if there is nothing to do without."""
        if self._without_network and re.search(NO_NETWORK_NAMESPACE, refusal):
            task.note("this machine allows no network namespace, so the probes see its network")
            self._without_network = False
            return True
        if not self._unsquash and re.search(NO_MOUNT, refusal, re.IGNORECASE):
            task.note(f"this machine cannot mount a SIF, so it is unpacked in {scratch.parent}")
            self._unsquash = True
            return True
        return False

    def _exec_command(self, job: Job, scratch: Path) -> list[str]:
        # --containall gives an empty home and /tmp, which without --workdir would share 64 MB.
        command = ["apptainer", "--nocolor", "exec", "--containall", f"--workdir={scratch}", "--no-mount=hostfs,cwd"]
        command += ["--no-eval", f"--bind={os.devnull}:{ENV_SCRIPT}", f"--bind=.:/{JOB_FOLDER}", f"--pwd=/{JOB_FOLDER}"]
        command.append("--nv" if job.gpus else "--no-nv")
        for mount in sorted(job.mounts, key=lambda mount: mount.path):
            command.append(f"--bind={mount.path}:{mount.path}:{'rw' if mount.writable else 'ro'}")
        if self._without_network and job.network == "none":
            command += ["--net", "--network=none"]
        if self._unsquash:
            command.append("--unsquash")
        return command

    def why_kept(self, handle: str) -> str | None:
        return self._sifs.why_kept(handle)

    def remove(self, handle: str) -> bool:
        return self._sifs.remove(handle)

    def litter(self, task: Task, *, after_removals: bool) -> list[Litter]:
        return abandoned_folders(self._sifs.folder) + abandoned_folders(self.project.site.apptainer.scratch_folder)

    def storage(self) -> Path:
        return self._sifs.folder


def _environment(scratch: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not FLAG_VARIABLES.match(name)}
    return kept | {"APPTAINER_TMPDIR": str(scratch), "TMPDIR": str(scratch)}


def _container_variables(image: LocalImage, job: Job) -> dict[str, str]:
    """The image's variables, and the job's GPUs: --nv brings in all of them, so CUDA has to hide the others."""
    gpus = ",".join(gpu.uuid for gpu in job.gpus)
    variables = {name: value for name, value in image.env.items() if re.fullmatch(r"(?!HOME$)[A-Za-z_]\w*", name, re.A)}
    variables |= job.secrets | {"CUDA_VISIBLE_DEVICES": gpus}
    prefixed = {f"APPTAINERENV_{name}": value for name, value in variables.items()}
    return prefixed | {"NVIDIA_VISIBLE_DEVICES": gpus or "void"}
