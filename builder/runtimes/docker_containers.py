"""Runs a job in a Docker container."""

import contextlib
from collections import deque
from collections.abc import Iterator

import docker
import docker.errors
from docker.models.containers import Container
from docker.types import DeviceRequest, LogConfig, Mount

from builder.errors import Outage
from builder.runtimes import containers, startup
from builder.runtimes.base import OWNER_LABEL, Job
from builder.runtimes.containers import JOB_FOLDER
from builder.runtimes.docker_errors import ENGINE_ERRORS, engine_calls
from builder.util import processes, temporary
from builder.util.progress import Task


def remove_abandoned(client: docker.DockerClient) -> None:
    for container in client.api.containers(all=True, filters={"label": OWNER_LABEL}):
        if temporary.is_abandoned(container["Labels"][OWNER_LABEL]):
            with contextlib.suppress(docker.errors.APIError):
                client.api.remove_container(container["Id"], force=True, v=True)


def execute(client: docker.DockerClient, handle: str, job: Job, task: Task) -> processes.Finished:
    # Files are copied rather than mounted, which works with a remote engine and leaves nothing owned by root.
    with engine_calls(), _container(client, handle, job) as container:
        container.put_archive("/", containers.pack(job.folder))
        try:
            container.start()
        except docker.errors.APIError as error:
            return _failed_start(str(error.explanation), job)
        lines: deque[str] = deque(maxlen=processes.KEPT_LINES)
        for chunk in container.logs(stream=True, follow=True):
            for line in chunk.decode(errors="replace").splitlines():
                lines.append(line)
                task.log(line)
        code = container.wait()["StatusCode"]
        chunks, _ = container.get_archive(f"/{JOB_FOLDER}/out")
        containers.unpack(b"".join(chunks), job.folder / "out")
    output = "\n".join(lines)
    processes.announce(f"Docker's API: run python3 {' '.join(job.arguments)} in {handle}", output)
    return processes.Finished(code, output)


@contextlib.contextmanager
def _container(client: docker.DockerClient, image: str, job: Job) -> Iterator[Container]:
    """A container for the job, not yet started. It is removed afterwards, and on Ctrl-C."""
    environment = dict(job.secrets)
    device_requests = None
    if job.gpus:
        device_requests = [DeviceRequest(device_ids=[gpu.uuid for gpu in job.gpus], capabilities=[["gpu"]])]
    else:
        # NVIDIA's images ask its runtime for every GPU, whatever the request says.
        environment["NVIDIA_VISIBLE_DEVICES"] = "void"
    image_env, _ = containers.env_and_labels(client.images.get(image).attrs.get("Config"))
    program, *arguments = startup.command(job, image_env)
    container = client.containers.create(
        image,
        entrypoint=[program],
        command=arguments,
        working_dir=f"/{JOB_FOLDER}",
        network_mode=job.network,
        mounts=[Mount(str(mount.path), str(mount.path), "bind", not mount.writable) for mount in job.mounts],
        shm_size=containers.SHARED_MEMORY,
        device_requests=device_requests,
        environment=environment,
        log_config=LogConfig(type="json-file"),
        labels={OWNER_LABEL: temporary.owner()},
    )

    def remove() -> None:
        with contextlib.suppress(*ENGINE_ERRORS):
            container.remove(force=True, v=True)

    try:
        with processes.stoppable(remove):
            yield container
    finally:
        remove()


def _failed_start(explanation: str, job: Job) -> processes.Finished:
    if containers.NO_PROGRAM in explanation and '"python3"' in explanation:
        return containers.NO_PYTHON
    if job.gpus:
        containers.check_refusal(explanation)
        raise Outage(f"Docker cannot pass the GPU through ({explanation}). Check the NVIDIA Container Toolkit.")
    raise Outage(f"Docker cannot start the container ({explanation}). Check the engine.")
