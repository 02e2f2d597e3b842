"""Learns what Docker's containerd image store does not say of an image: its config digest, and where it came from.

There an image's id is the digest of its manifest or index, and `RepoDigests` has an entry for every tag, even one that
no registry has seen.
"""

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import docker
from docker.utils import version_gte

from builder.errors import Outage
from builder.matrix.project import Project
from builder.runtimes import docker_archive
from builder.runtimes.base import LocalImage
from builder.runtimes.docker_errors import engine_calls
from builder.util import files
from builder.util.image_names import Reference
from builder.util.progress import Task

if TYPE_CHECKING:
    from builder.runtimes.registry import Repository

# From this version of the API on, an inspected image has `Identity`, which lists where it may have been pulled from.
API_WITH_IDENTITY = "1.53"


class ContainerdStore:
    def __init__(self, client: docker.DockerClient, project: Project, platform: str) -> None:
        self._client = client
        self._project = project
        self._platform = platform
        self._pulled_from: dict[str, Reference] = {}

    def known_config(self, attributes: dict[str, Any]) -> str | None:
        """The config digest of an inspected image, if it costs nothing. Engine 28 shows it for what BuildKit built."""
        annotations = attributes.get("Descriptor", {}).get("annotations", {})
        return annotations.get("config.digest") or self._recall(attributes["Id"])

    def config_digest(self, image: LocalImage, task: Task) -> str:
        """The image's archive is asked last, since that takes reading all of its layers."""
        if image.image:
            return image.image
        with self._project.exclusive(f"image-{self._path(image.id).name}", task):
            config = self._recall(image.id) or self._from_registry(image, task)
            config = config or docker_archive.config_digest(self._client, image.id)
            self.note_config(image.id, config)
        return config

    def note_config(self, image_id: str, config: str) -> None:
        files.write(self._path(image_id), config)

    def note_pull(self, image_id: str, reference: Reference) -> None:
        self._pulled_from[image_id] = reference

    def is_in(self, image_id: str, repository: Reference) -> bool:
        """Whether the repository has the image. Raises Outage if that takes its registry, which does not say.

        The engine can only rule it out, since BuildKit marks a local image as pulled when it builds on it.
        """
        if self._shows_sources and _source(repository) not in self._sources(image_id):
            return False
        mirror = Reference.parse(self._project.site.registry_mirror(f"{repository.name}@{image_id}"))
        if mirror.is_nowhere:
            return False
        return self._open(mirror).manifest(image_id) is not None

    @property
    def _shows_sources(self) -> bool:
        return version_gte(self._client.api.api_version, API_WITH_IDENTITY)

    def _sources(self, image_id: str) -> list[str]:
        with engine_calls():
            identity = self._client.images.get(image_id).attrs.get("Identity", {})
        return [_source(Reference.parse(pull["Repository"])) for pull in identity.get("Pull", [])]

    def _from_registry(self, image: LocalImage, task: Task) -> str | None:
        """Reads the config digest from the manifest of an image that seems to have been pulled."""
        from builder.runtimes import remote_images  # the registry's client is slow to import

        sources = self._sources(image.id)
        if image.id in self._pulled_from:
            sources.append(_source(self._pulled_from[image.id]))
        for reference in map(Reference.parse, image.repo_digests):
            if reference.is_nowhere or _source(reference) not in sources:
                continue
            try:
                return remote_images.describe(self._open(reference), image.platform)[0].image
            except Outage as outage:
                task.log(str(outage))
        return None

    def _open(self, reference: Reference) -> "Repository":
        from builder.runtimes.registry import Repository  # slow to import

        return Repository(reference, self._project.site.certificates)

    def _path(self, image_id: str) -> Path:
        # Of an index, the engine picks the image for its own platform.
        return self._project.cache / "config-digests" / files.fingerprint([image_id, self._platform])[:24]

    def _recall(self, image_id: str) -> str | None:
        with contextlib.suppress(OSError):
            config = self._path(image_id).read_text("ascii", "replace")
            if re.fullmatch(r"sha256:[0-9a-f]{64}", config):
                return config
        return None


def _source(repository: Reference) -> str:
    """A repository as containerd notes it, which is without the registry's port."""
    host = re.sub(r":\d+$", "", repository.registry)
    return f"{host}/{repository.repository}"
