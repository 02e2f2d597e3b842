"""The command that starts a job in an image.

NGC's images switch forward compatibility on in /etc/shinit_v2, which bash reads as it starts their entrypoint. Without
it they fail on older drivers where `docker run` works: https://github.com/NVIDIA-Merlin/Merlin/issues/88
"""

from collections.abc import Mapping

from builder.runtimes.base import Job

NGC_VARIABLES = ("_CUDA_COMPAT_PATH", "NVIDIA_PYTORCH_VERSION")

# It takes NVIDIA's entrypoint by its path, since a derived image's own may start a server or ignore its arguments.
# The banner is dropped, and the job gets stdout back. With `exec` throughout, signals and the exit code are the job's.
THROUGH_NGC_STARTUP = """\
set -- bash -c 'exec "$@" >&3 3>&-' bash "$@"
for entrypoint in /opt/nvidia/nvidia_entrypoint.sh /usr/local/bin/nvidia_entrypoint.sh; do
    if [ -x "$entrypoint" ]; then set -- "$entrypoint" "$@"; break; fi
done
exec "$@" 3>&1 >/dev/null
"""


def command(job: Job, image_env: Mapping[str, str]) -> list[str]:
    """The program and its arguments, to run in place of the image's entrypoint."""
    python = ["python3", *job.arguments]
    if job.as_users_start_it and any(name in image_env for name in NGC_VARIABLES):
        return ["sh", "-c", THROUGH_NGC_STARTUP, "sh", *python]
    return python
