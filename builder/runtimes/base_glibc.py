"""Reads the version of glibc from an image, in an engine or in its registry."""

import re
import tarfile
from typing import IO, Any, cast

from builder.runtimes.base import OWNER_LABEL, Engine
from builder.runtimes.registry import Manifest, Repository
from builder.util import processes, temporary
from builder.util.progress import Task

MAX_DOWNLOAD_BYTES = 120_000_000  # a distribution's own layer is 30 to 80 MB
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_LIBRARY_BYTES = 50_000_000
LIBRARY = re.compile(r"(\.?/)?(usr/)?lib(64)?/([\w-]+-linux-gnu/)?libc(\.so\.6|-[\d.]+\.so)")
BANNER = re.compile(rb"GNU C Library [ -~]{0,200}?release version (2\.\d+)")


def in_engine(engine: Engine, handle: str, task: Task) -> str | None:
    """Asks the image's own getconf, since a base need have no Python. Docker and Podman take the same options."""
    command = [engine.name, "run", "--rm", "--network=none", "--pull=never", "--entrypoint=getconf"]
    command += ["--env=NVIDIA_VISIBLE_DEVICES=void", f"--label={OWNER_LABEL}={temporary.owner()}"]
    done = processes.run([*command, handle, "GNU_LIBC_VERSION"], task.log)
    answer = re.search(r"^glibc (2\.\d+)", done.output, re.MULTILINE)
    return answer[1] if answer else None


def in_registry(repository: Repository, digest: str, platform: str) -> str | None:
    """Looks through the lowest layers, as long as they are small. A higher layer could only hold a newer glibc."""
    manifest = _manifest_for(repository, digest, platform)
    downloaded = 0
    for layer in manifest.fields["layers"] if manifest else []:
        downloaded += layer["size"]
        if downloaded > MAX_DOWNLOAD_BYTES:
            break
        with repository.open_blob(layer["digest"]) as answer:
            glibc = _in_layer(cast("IO[bytes]", answer.raw))
        if glibc:
            return glibc
    return None


def _manifest_for(repository: Repository, digest: str, platform: str) -> Manifest | None:
    manifest = repository.manifest(digest)
    if manifest is None or manifest.config:
        return manifest
    for entry in manifest.fields["manifests"]:
        stated: dict[str, Any] = entry.get("platform", {})
        if f"{stated.get('os')}/{stated.get('architecture')}" == platform:
            return repository.manifest(entry["digest"])
    return None


def _in_layer(stream: IO[bytes]) -> str | None:
    with tarfile.open(fileobj=stream, mode="r|*") as layer:
        for member in layer:
            processes.pause()
            if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                break
            is_library = member.isfile() and LIBRARY.fullmatch(member.name)
            content = layer.extractfile(member) if is_library else None
            banner = BANNER.search(content.read(MAX_LIBRARY_BYTES)) if content else None
            if banner:
                return banner[1].decode()
    return None
