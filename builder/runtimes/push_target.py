"""A repository that is about to be pushed to, where a refusal may only mean that something is not there yet.

Quay answers 401 for a repository that is yet to be made, and makes it when a login asks to push:
https://github.com/quay/quay/blob/0488c73d82efe009233290ee9acc590e75466deb/endpoints/v2/v2auth.py
Artifactory may answer 403 for a missing tag: https://github.com/sigstore/cosign/issues/2973

A real refusal looks the same, and taking one for "absent" would move a tag that has to stay. So a tag is absent only
when the registry says so: with a 404, or with a list of tags that lacks it.
"""

from pathlib import Path

from builder.runtimes.registry import Manifest, Repository
from builder.runtimes.registry_session import AccessRefused
from builder.util.image_names import Reference

EMPTY_BLOB = b"{}"  # OCI's empty config, which the attachments of a published image need anyway


class PushTarget(Repository):
    def __init__(self, reference: Reference, certificates: Path | None, *, may_write: bool) -> None:
        super().__init__(reference, certificates)
        self._may_write = may_write

    def manifest(self, tag_or_digest: str) -> Manifest | None:
        try:
            return self._manifest_or_absence(tag_or_digest)
        except AccessRefused as refusal:
            if not self._may_write:
                hint = "Some registries also refuse a repository that is yet to be made, which a dry run does not do."
                raise AccessRefused(f"{refusal} {hint}") from refusal
        # The smallest push there is. It makes the repository, and ends the matter for a login that may not push.
        self.put_blob(EMPTY_BLOB)
        return self._manifest_or_absence(tag_or_digest)

    def _manifest_or_absence(self, tag: str) -> Manifest | None:
        try:
            return super().manifest(tag)
        except AccessRefused:
            tags = self.tags()
            is_digest = ":" in tag
            if tags is None or is_digest or tag in tags:
                raise
            return None
