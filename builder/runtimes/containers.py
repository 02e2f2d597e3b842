"""What the runtimes of images have in common: how they describe an image, and how a job gets in and out."""

import io
import re
import tarfile
from pathlib import Path
from typing import Any

from builder.util.processes import Finished

JOB_FOLDER = "torchmatrix-job"
SHARED_MEMORY = "2g"
NO_PROGRAM = "executable file not found"
NO_PYTHON = Finished(127, "error: the image has no python3 on its PATH")


class DriverRefused(Exception):
    """NVIDIA's container toolkit works, and found that the image's NVIDIA_REQUIRE_* rule out this driver or GPU."""

    def __init__(self, condition: str) -> None:
        super().__init__(condition)
        self.condition = condition


def check_refusal(error: str) -> None:
    """Raises DriverRefused if an engine's error holds the toolkit's words for that."""
    unsatisfied = re.search(r"unsatisfied condition: ((?:cuda|driver|brand|arch) ?[<>!=]+ ?[\w.]*\w)", error)
    if unsatisfied:
        raise DriverRefused(unsatisfied[1])


def env_and_labels(settings: dict[str, Any] | None) -> tuple[dict[str, str], dict[str, str]]:
    """The variables and the labels in the `Config` of an image."""
    settings = settings or {}
    env = {}
    for line in settings.get("Env") or []:
        name, _, value = line.partition("=")
        env[name] = value
    return env, settings.get("Labels") or {}


def pack(folder: Path) -> bytes:
    """A job's folder, to unpack at a container's root."""

    def for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        if member.name == f"{JOB_FOLDER}/out":
            member.mode = 0o777
        else:
            member.mode |= 0o555 if member.isdir() else 0o444
        return member

    (folder / "out").mkdir(exist_ok=True)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(folder, JOB_FOLDER, filter=for_any_user)
    return packed.getvalue()


def unpack(packed: bytes, folder: Path) -> None:
    """Writes a job's plain files into `folder`, by their base names: the image is not trusted with the host's paths."""
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            if content:
                (folder / Path(member.name).name).write_bytes(content.read())
