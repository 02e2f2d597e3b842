"""Runs `docker buildx build` on the engine's own builder."""

import json
import os
import re
from pathlib import Path

from builder.errors import BuildFailed, Outage
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose, persist

# The containerd store compresses every layer as it builds. zstd is a little quicker still, but these very blobs are
# pushed, and Docker before 23 cannot pull that.
QUICK_EXPORT = "--output=type=image,compression=gzip,compression-level=1"
# What a build ends with on the containerd store when any cache is removed while it runs.
LOST_ITS_CACHE = re.compile(r"failed to solve: not found$", re.MULTILINE)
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
            if not (done.code and LOST_ITS_CACHE.search(done.output)):
                break
        else:
            raise Outage("Docker's build cache was removed during the build. Run again once no `prune` is running.")
        if done.code:
            raise diagnose(done.output, BuildFailed("The image does not build. Mend the step that failed:"))
        digests = json.loads(metadata.read_bytes())
    # On that store buildx leaves the second out from 0.36 on: https://github.com/docker/buildx/pull/3952
    return digests["containerimage.digest"], digests.get("containerimage.config.digest")
