"""Picks this tool's records out of BuildKit's cache, as Docker's `system df` lists it, and removes them."""

from typing import Any

import docker

from builder.runtimes import docker_api
from builder.runtimes.docker_errors import engine_calls

# Every RUN step of a rendered Dockerfile has this.
OUR_STEP = "/run/tools/site.sh"
STAGE_COPIES = (" /opt/venv /opt/venv", "--from=compiler /added /")
# Where the images are that stand in for the cache of heavy stages. No registry can have this name.
HEAVY_REPOSITORY = "torchmatrix.invalid/heavy"

CacheRecord = dict[str, Any]


def records(client: docker.DockerClient) -> list[CacheRecord]:
    with engine_calls():
        usage = docker_api.get(client, "system/df", type="build-cache", verbose="1").json()
    # Version 1.52 of the API moved them.
    found: list[CacheRecord] | None = usage.get("BuildCacheUsage", {}).get("Items") or usage.get("BuildCache")
    return found or []


def remove(client: docker.DockerClient, ids: list[str]) -> None:
    """BuildKit keeps those that a build is using, or that a record which stays lies on."""
    if ids:
        filters: Any = {"id": f"^({'|'.join(ids)})$"}
        with engine_calls():
            client.api.prune_builds(filters=filters, all=True)


def marked(records: list[CacheRecord], marks: list[str]) -> list[str]:
    """The ids of our steps whose commands end in one of these marks."""
    endings = tuple(f" # {mark}" for mark in marks)
    ours = [record for record in records if OUR_STEP in record["Description"]]
    return [record["ID"] for record in ours if record["Description"].endswith(endings)]


def removable(records: list[CacheRecord], *, on_containerd: bool) -> list[str]:
    """The ids of this tool's records that neither an image, a running build nor another record needs.

    On the containerd store an image needs none: a record that is `Shared` there has a copy of its own.
    """
    by_id = {record["ID"]: record for record in records}
    ours = {record["ID"] for record in records if _is_ours(record, by_id)}
    if on_containerd:
        ours |= _layers_of_images_beside(ours, by_id)
    needed: set[str] = set()
    for record in records:
        holds_an_image = record["Shared"] and not on_containerd
        if holds_an_image or record["InUse"] or record["ID"] not in ours:
            needed |= {record["ID"], *_ancestors(record, by_id)}
    return sorted(by_id.keys() - needed)


def _layers_of_images_beside(steps: set[str], by_id: dict[str, CacheRecord]) -> set[str]:
    """The records that stand for the layers of local images, and keep their bytes even once those images have gone."""
    below = {name for step in steps for name in _ancestors(by_id[step], by_id)}
    above = {name for name, record in by_id.items() if steps & _ancestors(record, by_id)}
    unnamed = {name for name in below | above if not by_id[name]["Description"]}
    return unnamed | {name for name, record in by_id.items() if HEAVY_REPOSITORY in record["Description"]}


def _is_ours(record: CacheRecord, by_id: dict[str, CacheRecord]) -> bool:
    description = record["Description"]
    if "COPY --from=" in description and description.endswith(STAGE_COPIES):
        # Anyone's Dockerfile may have this line, so it counts only on top of one of our steps.
        return any(OUR_STEP in by_id[name]["Description"] for name in _ancestors(record, by_id))
    return OUR_STEP in description


def _ancestors(record: CacheRecord, by_id: dict[str, CacheRecord]) -> set[str]:
    ancestors: set[str] = set()
    pending = [record]
    while pending:
        child = pending.pop()
        # Some engines put a space before the key, as in the output in https://github.com/moby/moby/pull/51235
        for name in child.get("Parents") or child.get(" Parents") or []:
            if name in by_id and name not in ancestors:
                ancestors.add(name)
                pending.append(by_id[name])
    return ancestors
