"""What an image in a registry is, learnt without pulling its layers."""

import json
from dataclasses import replace
from typing import Any

from builder.errors import Outage
from builder.runtimes.base import LocalImage
from builder.runtimes.containers import env_and_labels
from builder.runtimes.registry import Manifest, Repository
from builder.util.files import sha256
from builder.util.image_names import Reference


def describe(repository: Repository, platform: str) -> tuple[LocalImage, str]:
    """The image, and the digest of its own manifest. Of an index of several, the one for `platform`."""
    reference = repository.reference
    named = _manifest(repository, reference.digest or reference.tag or "latest")
    manifest = named if named.config else _for_platform(repository, named, platform)
    image = replace(of_manifest(repository, manifest), repo_digests=[f"{reference.name}@{named.digest}"])
    return image, manifest.digest


def of_manifest(repository: Repository, manifest: Manifest) -> LocalImage:
    config_digest = manifest.config or ""
    config = _config(repository, config_digest)
    env, labels = env_and_labels(config.get("config"))
    return LocalImage(
        id=config_digest,
        image=config_digest,
        repo_digests=[f"{repository.reference.name}@{manifest.digest}"],
        platform=_platform(config),
        size=sum(blob["size"] for blob in manifest.blobs),
        env=env,
        labels=labels,
    )


def _for_platform(repository: Repository, index: Manifest, platform: str) -> Manifest:
    for entry in index.fields["manifests"]:
        if _platform(entry.get("platform", {})) == platform:
            return _manifest(repository, entry["digest"])
    raise Outage(f"{_name(repository.reference)} has no image for {platform}. Probe it on a machine of its platform.")


def _config(repository: Repository, digest: str) -> dict[str, Any]:
    reference = repository.reference
    content = repository.open_blob(digest).content
    if f"sha256:{sha256(content)}" != digest:
        raise Outage(f"{reference.registry} sent other content than {digest}. Check any mirror or proxy.")
    try:
        config: dict[str, Any] = json.loads(content)
        config["rootfs"]  # which other artifacts lack
    except (ValueError, KeyError, TypeError) as error:
        raise Outage(f"{_name(reference)} is not a container image. Name the image that it was made from.") from error
    return config


def _manifest(repository: Repository, tag_or_digest: str) -> Manifest:
    reference = repository.reference
    manifest = repository.manifest(tag_or_digest)
    if manifest is None:
        raise Outage(f"{_name(reference)} is not in its registry. Check its name, or push it again.")
    if ":" in tag_or_digest and manifest.digest != tag_or_digest:
        raise Outage(f"{reference.registry} sent other content than {tag_or_digest}. Check any mirror or proxy.")
    return manifest


def _platform(fields: dict[str, str]) -> str:
    return f"{fields.get('os')}/{fields.get('architecture')}"


def _name(reference: Reference) -> str:
    return reference.name + reference.suffix
