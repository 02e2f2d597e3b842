"""Calls the podman command, and reads its failures."""

import os
import re
import subprocess

from builder.errors import BuildFailed, Failure, Outage
from builder.runtimes import containers
from builder.runtimes.base import Job
from builder.util import processes
from builder.util.image_names import Reference, is_loopback
from builder.util.tool_failures import diagnose


def call(
    *arguments: str, content: bytes = b"", variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs a short command, and keeps its output apart from its warnings. `content` is its input."""
    env = os.environ | (variables or {})
    command = ["podman", *arguments]
    processes.announce(command)  # without its output, which may be an archive or hold a container's variables
    try:
        return subprocess.run(command, input=content, env=env, capture_output=True, timeout=600, check=False)
    except subprocess.TimeoutExpired as error:
        raise Outage(f"`podman {arguments[0]}` hangs. Check Podman and run again.") from error


def output_of(*arguments: str, content: bytes = b"", variables: dict[str, str] | None = None) -> bytes:
    return checked_output(call(*arguments, content=content, variables=variables))


def checked_output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    """The output of a command that succeeded. Raises Outage for one that failed."""
    if done.returncode:
        raise Outage(f"Podman failed ({_error(done.stderr.decode(errors='replace'))}). Check it with `podman info`.")
    return done.stdout


def _error(output: str) -> str:
    return " ".join(output.rpartition("Error: ")[2].split())[:400]


def full_name(image: str) -> str:
    """The name that means to Podman what `image` means to Docker, whatever registries.conf searches."""
    reference = Reference.parse(image)
    if reference.digest:
        return f"{reference.name}@{reference.digest}"
    return reference.name + reference.suffix


def tls_options(image: str) -> list[str]:
    """Lets Podman speak plain HTTP to a registry on this machine, as Docker does."""
    return ["--tls-verify=false"] if is_loopback(Reference.parse(image).registry) else []


def failed_start(error: str, job: Job) -> processes.Finished:
    """The job's outcome if the image has no Python. Any other cause is raised."""
    if re.search(r"executable file .*not found", error) and "python3" in error:
        return containers.NO_PYTHON
    if job.gpus:
        containers.check_refusal(error)
        raise Outage(
            f"Podman cannot pass the GPU through ({_error(error)}). Check that `nvidia-ctk cdi list` has its UUID; "
            "`nvidia-ctk cdi generate --device-name-strategy=uuid` writes the specification."
        )
    raise Outage(f"Podman cannot start the container ({_error(error)}). Check it with `podman info`.")


def failed_build(output: str) -> Failure:
    return diagnose(_failed_step(output), _build_failure(output))


def _failed_step(output: str) -> str:
    """The last step's own lines, in the form that BuildKit gives them, without the command that Podman repeats."""
    lines = re.split(r"^(?:\[\d+/\d+\] )?STEP \d+/\d+: .*\n", output, flags=re.MULTILINE)[-1]
    lines = re.sub(r'^Error: building at STEP ".*": ', "", lines, flags=re.MULTILINE)
    lines, ran, code = lines.partition("while running runtime: exit status")
    return f"------\n > step\n{lines}\n------" + (f"\nexit code:{code}" if ran else "")


def _build_failure(output: str) -> BuildFailed | Outage:
    """Only a step that ran and failed is the cell's fault."""
    ran = re.search(r"^Error: building at STEP .*while running runtime: exit status", output, re.MULTILINE)
    if ran and not re.search(r"error running container|(runc|crun) create failed", output):
        return BuildFailed("The image does not build. Mend the step that failed:")
    return Outage("Podman cannot build here. Check it with `podman info`; `network: host` in the site file may help.")
