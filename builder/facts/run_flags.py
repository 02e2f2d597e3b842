"""The command that runs an image."""

import shlex

from builder.facts import cuda


def run_flags(base: str | None, *, uses_gpu: bool) -> list[str]:
    """The options of `docker run`. Docker's 64 MB of shared memory are too little for NCCL and for data loaders.

    NVIDIA also advises `--ulimit memlock=-1`. That is for InfiniBand, and a rootless engine cannot start with it.
    """
    if not uses_gpu:
        return ["--shm-size=2g"]
    flags = ["--gpus", "all", "--shm-size=2g"]
    if cuda.ngc(base or ""):
        flags += ["--ulimit", "stack=67108864"]
    return flags


def without_memlock(flags: list[str]) -> list[str]:
    """Stored options, less the one that earlier releases gave and a rootless engine refuses."""
    for index in range(len(flags)):
        if flags[index : index + 2] == ["--ulimit", "memlock=-1"]:
            return flags[:index] + flags[index + 2 :]
    return flags


def run_command(image: str, base: str | None, *, uses_gpu: bool) -> str:
    return shlex.join(["docker", "run", "--rm", "-it", *run_flags(base, uses_gpu=uses_gpu), image])
