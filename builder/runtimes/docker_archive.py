"""Reads an image's config digest from what `docker save` gives, without writing that to disk."""

import json
import tarfile
from typing import IO, cast

import docker
import requests

from builder.errors import Outage
from builder.runtimes import docker_api
from builder.runtimes.docker_errors import engine_calls
from builder.util import processes

BLOCK_BYTES = 1 << 20


def config_digest(client: docker.DockerClient, image_id: str) -> str:
    processes.announce(f"Docker's API: save {image_id}")
    with engine_calls(), docker_api.get(client, f"images/{image_id}/get", stream=True) as response:
        try:
            config = _listed_config(cast("IO[bytes]", _Interruptible(response)))
        except tarfile.TarError as error:
            raise Outage("Docker cannot export the image. Check the engine and run again.") from error
    if config is None:
        raise Outage(f"Docker holds only a part of the image {image_id}. Remove it, and pull or build it again.")
    return config


def _listed_config(stream: IO[bytes]) -> str | None:
    """manifest.json comes after the layers. Of an index, it names the image that the engine would run."""
    with tarfile.open(fileobj=stream, mode="r|", bufsize=BLOCK_BYTES) as archive:
        for member in archive:
            if member.name == "manifest.json":
                images = json.load(cast("IO[bytes]", archive.extractfile(member)))
                return images[0]["Config"].replace("blobs/sha256/", "sha256:") if images else None
    return None


class _Interruptible:
    """A response's body. Skipping one layer can take many seconds, and Ctrl-C must not wait for that."""

    def __init__(self, response: requests.Response) -> None:
        self._body = response.raw

    def read(self, size: int) -> bytes:
        processes.pause()
        return self._body.read(size)
