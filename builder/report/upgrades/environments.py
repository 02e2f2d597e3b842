"""How the software and the machines of two results differ."""

from collections.abc import Callable

from builder.results.models import Result
from builder.verdicts.differences import Difference

# In an NGC image these are no Python packages.
LIBRARIES = ("cublas", "cudnn", "cufft", "cusolver", "nccl")

Parts = dict[str, str | None]


def differing(parts_of: Callable[[Result], Parts], before: Result | None, after: Result | None) -> list[Difference]:
    """A failed build recorded none of the parts."""
    if not (before and after and before.probes and after.probes):
        return []
    old, new = parts_of(before), parts_of(after)
    return [Difference(name, old[name], new[name]) for name in old if name in new and old[name] != new[name]]


def software_of(result: Result) -> Parts:
    """torch, and what it stands on."""
    environment = result.environment
    parts = {
        "torch": environment.torch,
        "CUDA": environment.cuda,
        "Python": environment.python,
        "platform": environment.platform,
        "base": environment.base,
        "runtime": result.runtime,
    }
    loaded = (environment.model_extra or {}).get("libraries")
    for library in loaded if isinstance(loaded, list) else []:
        if isinstance(library, dict) and library.get("name") in LIBRARIES and library.get("version"):
            parts[f"lib{library['name']}"] = str(library["version"])
    return parts


def cpu_of(result: Result) -> Parts:
    return {"CPU": result.environment.cpu}


def gpu_of(result: Result) -> Parts:
    environment = result.environment
    return {"GPU": environment.gpus[0].name if environment.gpus else None, "driver": environment.driver}
