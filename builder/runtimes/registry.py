"""The OCI distribution API, as far as pinning and publishing need it."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import requests

from builder.errors import Outage
from builder.runtimes.registry_session import AccessRefused, Session
from builder.util import processes
from builder.util.files import sha256
from builder.util.image_names import Reference

MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
MAX_TAG_PAGES = 1000


@dataclass(frozen=True)
class Manifest:
    media_type: str
    content: bytes

    @property
    def digest(self) -> str:
        return f"sha256:{sha256(self.content)}"

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.content))

    @property
    def config(self) -> str | None:
        """The config digest, or None for an index of several images."""
        return self.fields.get("config", {}).get("digest") or None

    @property
    def blobs(self) -> list[dict[str, Any]]:
        return [self.fields["config"], *self.fields["layers"]]


@dataclass(frozen=True)
class _Stream:
    """A blob on its way from another registry. Each attempt to send it fetches it afresh."""

    source: "Repository"
    digest: str
    size: int

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[bytes]:
        with self.source.open_blob(self.digest) as answer:
            for chunk in answer.iter_content(1 << 20):
                processes.pause()
                yield chunk


class Repository:
    """One repository of a registry. It logs in when the registry asks, and raises Outage for whatever goes wrong."""

    def __init__(self, reference: Reference, certificates: Path | None = None) -> None:
        self.reference = reference
        self._call = Session(reference, certificates).call

    def manifest(self, tag_or_digest: str) -> Manifest | None:
        answer = self._call("GET", f"manifests/{tag_or_digest}", {"Accept": ", ".join(MANIFEST_TYPES)})
        if answer.status_code == 404:
            return None
        media_type = answer.headers.get("Content-Type", "").partition(";")[0]
        if media_type not in MANIFEST_TYPES:
            raise Outage(f"{self.reference.registry} sent {media_type or 'something'} for a manifest. Check any proxy.")
        return Manifest(media_type, answer.content)

    def tags(self) -> set[str] | None:
        """Every tag, or None if the answers do not tell them all. A repository that is yet to be made has no tags."""
        tags: set[str] = set()
        page = "tags/list"
        for _ in range(MAX_TAG_PAGES):
            answer = self._call("GET", page, {})
            try:
                if not answer.ok:
                    # Any other 404 may be a proxy's, or that of a registry which lists no tags.
                    is_unmade = answer.json()["errors"][0]["code"] == "NAME_UNKNOWN"
                    return set() if is_unmade and not tags else None
                tags.update(answer.json()["tags"] or [])
            except (ValueError, LookupError, TypeError):
                return None
            if "next" not in answer.links:
                return tags
            page = urljoin(answer.url, answer.links["next"]["url"])
        return None

    def put_manifest(self, tag: str, manifest: Manifest) -> None:
        self._call("PUT", f"manifests/{tag}", {"Content-Type": manifest.media_type}, data=manifest.content)
        stored = self.manifest(tag)
        if stored is None or stored.digest != manifest.digest:
            raise Outage(f"{self.reference.name}:{tag} is not what was just pushed. Check the registry and run again.")

    def has_blob(self, digest: str) -> bool:
        return self._call("HEAD", f"blobs/{digest}", {}).ok

    def open_blob(self, digest: str) -> requests.Response:
        answer = self._call("GET", f"blobs/{digest}", {}, stream=True)
        if not answer.ok:
            raise Outage(f"{self.reference.name} has lost {digest}. Push the image again.")
        return answer

    def put_blob(self, content: bytes) -> str:
        digest = f"sha256:{sha256(content)}"
        self._upload(digest, content, {})
        return digest

    def copy_blob(self, source: "Repository", digest: str, size: int) -> None:
        """Copies a blob from another repository. Within one registry it is mounted, so no bytes move."""
        mount = {}
        if source.reference.registry == self.reference.registry:
            mount = {"mount": digest, "from": source.reference.repository}
        self._upload(digest, _Stream(source, digest, size), mount)

    def _upload(self, digest: str, content: bytes | _Stream, mount: dict[str, str]) -> None:
        # Some registries refuse where others say "absent". Sending a blob twice does no harm.
        with contextlib.suppress(AccessRefused):
            if self.has_blob(digest):
                return
        opened = self._call("POST", "blobs/uploads/", {}, params=mount)
        if opened.status_code == 201:
            return
        if "Location" not in opened.headers:
            raise Outage(f"{self.reference.name} takes no uploads. Create the repository, or correct its name.")
        place = urljoin(opened.url, opened.headers["Location"])
        headers = {"Content-Type": "application/octet-stream"}
        sent = self._call("PUT", place, headers, params={"digest": digest}, data=content)
        # A registry may forget an upload that broke off, or that it finished before its answer was lost.
        if not sent.ok and not self.has_blob(digest):
            raise Outage(f"{self.reference.registry} dropped the upload of {digest}. Run again.")
