"""Runs `docker buildx build` on the engine's own builder."""

import json
import os
import re
from pathlib import Path

from builder.errors import BuildFailed, Outage
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, persist, telling_part

# The containerd store compresses every layer as it builds. zstd is a little quicker still, but these very blobs are
# pushed, and Docker before 23 cannot pull that.
QUICK_EXPORT = "--output=type=image,compression=gzip,compression-level=1"
# How a build ends that has lost a race inside the engine, with another build or with a removal of cache.
RACES = (
    r"not found$",  # on the containerd store, when any cache is removed
    r".*snapshot \S+ does not exist",  # https://github.com/moby/buildkit/issues/6521
    r".*failed to prepare \S+ as \S+: .*no such file",  # https://github.com/moby/buildkit/issues/5469
    r".*ref \S+ locked",  # https://github.com/moby/buildkit/issues/1491
    r'image "\S+": already exists',  # when two builds export one image
)
LOST_A_RACE = re.compile(rf"failed to solve: (?!process )({'|'.join(RACES)})", re.MULTILINE)
ATTEMPTS = 3


def own_builder() -> str:
    """The engine's own builder, which alone sees local bases. It is named after the current context."""
    if processes.run(["docker", "buildx", "version"]).code:
        raise Outage("Docker's buildx plugin is missing. Install it, or use `--runtime venv`.")
    shown = processes.run(["docker", "context", "show"])
    return "default" if shown.code else shown.output.splitlines()[-1]


def build(builder: str, options: list[str], context: Path, task: Task) -> tuple[str, str | None]:
    """The new image's id and, if buildx tells it, its config digest.

    The image gets no name, since on the containerd store BuildKit would delete the image that has that name.
    """
    with temporary.folder() as scratch:
        metadata = scratch / "metadata.json"
        command = ["docker", "buildx", "build", f"--builder={builder}", "--progress=plain", *options]
        # An attestation would wrap the image in an index that differs with every build.
        env = os.environ | {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        for _ in range(ATTEMPTS):
            done = persist([*command, f"--metadata-file={metadata}", context], task, env=env)
            if not (done.code and LOST_A_RACE.search(done.output)):
                break
        else:
            raise Outage(
                "Docker's build cache was removed or changed during the build. "
                f"Run again with `--jobs 1`, once no `prune` is running.\n{telling_part(done.output)}"
            )
        if done.code:
            raise diagnose(done.output, BuildFailed("The image does not build. Mend the step that failed:"))
        digests = json.loads(metadata.read_bytes())
    # On that store buildx leaves the second out from 0.36 on: https://github.com/docker/buildx/pull/3952
    return digests["containerimage.digest"], digests.get("containerimage.config.digest")
