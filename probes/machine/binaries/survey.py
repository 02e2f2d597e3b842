"""One look at the environment, which all of the family's probes share."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
from pathlib import Path
from typing import Any, TypedDict

from probes.machine.binaries import architectures, extensions, labels, libraries, toolchain, tracing
from probes.machine.binaries.names import is_drivers


class Survey(TypedDict):
    record: dict[str, Any]
    """The result's `environment.binaries`."""
    problems: dict[str, list[str]]
    cudnn_source: str
    """Where the cuDNN that torch gets comes from."""
    unknown: str
    """Why the loader could not be tried on torch's libraries, if it could not."""


def glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):
        return None


def shared(folder: Path) -> Survey:
    """The run's one survey. The first probe to ask takes it, and leaves it in the scratch folder for the others."""
    scratch = Path(tempfile.gettempdir())
    if not scratch.name.lstrip(".").startswith("probes-"):  # any other folder outlives the run
        return survey(folder)
    with open(scratch / "binaries.json", "a+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        file.seek(0)
        try:
            surveyed: Survey = json.load(file)
        except ValueError:
            surveyed = survey(folder)
            file.truncate(0)
            json.dump(surveyed, file)
        return surveyed


def survey(folder: Path) -> Survey:
    """Inspect the torch in `folder`, and all that it loads or that links to it."""
    trace = tracing.trace(folder)
    kernels, unreadable = architectures.record(trace)
    linked = extensions.find(trace)
    loaded = list(trace.loader.libraries)
    for extension in linked:
        loaded += extension.brought
    unloadable = extensions.unloadable(linked, trace)
    problems = {
        "kernels": unreadable,
        "loader": libraries.unloadable(trace),
        "mixed": libraries.mixed(trace),
        "shadowed": libraries.shadowed(trace),
        "stack": libraries.executable_stacks(loaded, glibc() or ""),
        "extensions": unloadable.values(),
        "built-for": labels.for_other_torches(linked, trace, but_for=unloadable),
        "runtime": extensions.other_runtimes(linked, trace),
        "architectures": extensions.not_as_asked(linked, kernels),
    }
    record = {
        "torch_cuda": trace.cuda,
        "base_cuda": toolchain.base_cuda(),
        "require_cuda": os.environ.get("NVIDIA_REQUIRE_CUDA") or None,
        "cuda_compat": toolchain.compat_driver(),
        "glibc": glibc(),
        "uses": trace.uses,
        "picked": libraries.picked(trace),
        "kernels": kernels,
    }
    sentences = {topic: list(texts) for topic, texts in problems.items()}
    return Survey(
        record=record, problems=sentences, cudnn_source=libraries.cudnn_source(trace), unknown=_unknown(trace)
    )


def _unknown(trace: tracing.Trace) -> str:
    if trace.complaint is None:
        return "torch's import fails before it loads any library"
    if is_drivers(trace.complaint):
        return f"this torch loads only where there is a driver ({trace.complaint})"
    return ""
