"""What a result of `doctor` discloses. Tests hold this list to a real result, to the manual and to the issue form."""

from typing import NamedTuple


class Disclosed(NamedTuple):
    text: str
    fields: tuple[str, ...]  # of the result, or of its `environment`


DISCLOSED = (
    Disclosed(
        "The CPU model, the model and compute capability of each visible GPU, and the driver version",
        ("cpu", "gpus", "driver"),
    ),
    Disclosed(
        "The operating system and architecture, and whether it is a container, conda, WSL, Jetson or ROCm",
        ("platform", "systems", "base"),
    ),
    Disclosed(
        "The versions of Python, torch and CUDA, the GPU architectures that torch was built for, "
        "and the distributed back ends that ran",
        ("python", "torch", "cuda", "architectures", "cpu_distributed_backend", "cuda_distributed_backend"),
    ),
    Disclosed("The name and version of every installed Python package, private ones too", ("packages",)),
    Disclosed(
        "The paths of torch and of the libraries that it loads, with their versions, "
        "and the file names and GPU kernels of those and of installed extensions",
        ("torch_file", "libraries", "binaries", "warnings"),
    ),
    Disclosed(
        "torch's TF32 settings, the environment variables that override them, "
        "and a CUDA image's version and driver requirement",
        ("tf32", "tf32_variables", "binaries"),
    ),
    Disclosed(
        "Each probe's outcome, error, time and message. A message may quote a path or what a library printed",
        ("probes", "outcome", "message"),
    ),
    Disclosed(
        "When it ran, a random id, which probes were chosen, and the version and commit of torchmatrix",
        ("started", "id", "selection", "reused", "own", "made_by", "suite", "edition", "schema"),
    ),
)
