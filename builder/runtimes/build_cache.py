"""Picks this tool's records out of BuildKit's cache, as Docker's `system df` lists it."""

from typing import Any

# Every RUN step of a rendered Dockerfile has this.
OUR_STEP = "/run/tools/site.sh"
STAGE_COPIES = (" /opt/venv /opt/venv", "--from=compiler /added /")

CacheRecord = dict[str, Any]


def records_in(usage: dict[str, Any]) -> list[CacheRecord]:
    """The records in a verbose reply to `system/df`. Version 1.52 of the API moved them."""
    records: list[CacheRecord] | None = usage.get("BuildCacheUsage", {}).get("Items") or usage.get("BuildCache")
    return records or []


def removable(records: list[CacheRecord]) -> list[str]:
    """The ids of this tool's records that neither an image, a running build nor another record needs."""
    by_id = {record["ID"]: record for record in records}
    needed: set[str] = set()
    for record in records:
        if record["Shared"] or record["InUse"] or not _is_ours(record, by_id):
            needed |= {record["ID"], *_ancestors(record, by_id)}
    return sorted(by_id.keys() - needed)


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
