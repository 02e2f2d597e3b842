"""The result JSON: its outline, its exit code, and how it is written."""

from __future__ import annotations

import json
import os
import uuid
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Callable, Sequence

from probes.protocol import details
from probes.protocol.bundle import maker, suite_hash
from probes.protocol.editions import EDITION, edition_of
from probes.protocol.messages import names_cases_left_out
from probes.protocol.outcomes import BadInput, Finding
from probes.protocol.privacy import scrubber

PASSED, FAILED, BAD_INPUT, OUTAGE = 0, 1, 2, 3
_MESSAGE_LIMIT = 2000
# A host called `a100` must not change what the GPU is called, so in these only paths and URLs are scrubbed.
_NAMES_AND_VERSIONS = ("torch", "cuda", "python", "platform", "cpu", "driver", "gpus", "packages", "libraries")


def assemble(
    started: datetime, environment: dict[str, Any], entries: Sequence[dict[str, Any]], outage: str = ""
) -> dict[str, Any]:
    """A result of a whole run, with nothing in it that names the user, the host or a secret."""
    scrub = scrubber()
    made_by = maker()
    return {
        "schema": 1,
        "id": uuid.uuid4().hex,
        "started": started.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "cell": None,
        "outcome": "outage" if outage else "probed",
        "message": _shortened(scrub(outage)),
        "runtime": "host",
        "scope": "wheels",
        "inputs": None,
        "image": None,
        "digest": None,
        "suite": suite_hash(),
        "edition": EDITION,
        **({"made_by": made_by} if made_by else {}),
        "selection": None,
        "reused": 0,
        "own": {},
        "environment": {
            key: _scrubbed(value, scrub, paths_only=key in _NAMES_AND_VERSIONS) for key, value in environment.items()
        },
        "probes": [_stored(probe, scrub) for probe in entries],
    }


def _stored(probe: dict[str, Any], scrub: Callable[[str], str]) -> dict[str, Any]:
    stored = {**details.stored(probe, scrub), "message": _shortened(scrub(probe["message"]))}
    if "figures" in probe:
        stored["figures"] = _scrubbed(probe["figures"], scrub, paths_only=False)
    return stored


def entry(probe_id: str, device: str, finding: Finding, *, blocking: bool, seconds: float) -> dict[str, Any]:
    """One item of a result's `probes`."""
    fields = {
        "id": probe_id,
        "device": device,
        "status": finding.status,
        "blocking": blocking,
        "error": finding.error,
        "tolerance": finding.tolerance,
        "seconds": round(seconds, 3),
        "message": finding.message,
        **finding.details,
    }
    if finding.unmet:
        fields["unmet"] = True
    if finding.status == "pass" and names_cases_left_out(finding.message):
        fields["partial"] = True
    if edition_of(probe_id) > 1:
        fields["edition"] = edition_of(probe_id)
    return fields


def never_started(reason: str) -> dict[str, Any]:
    """The result for a Python that cannot run the suite at all."""
    finding = Finding("error", f"this Python cannot start the probes:\n{reason}")
    failed_import = entry("identity/import", "cpu", finding, blocking=True, seconds=0)
    blank = dict.fromkeys(("torch", "cuda", "python", "platform", "base", "cpu", "driver"))
    return assemble(datetime.now(timezone.utc), {**blank, "gpus": [], "packages": {}}, [failed_import])


def exit_code(result: dict[str, Any]) -> int:
    if result["outcome"] == "outage":
        return OUTAGE
    failed = any(probe["blocking"] and probe["status"] not in ("pass", "skipped") for probe in result["probes"])
    return FAILED if failed else PASSED


def writable(output: Path) -> Path:
    """The real path of `output`, checked before the run so that no result is lost after it."""
    path = Path(os.path.realpath(output))
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {output}: its folder is missing or read-only")
    if path.exists() and not path.is_file():
        raise BadInput(f"cannot write {output}: it is not a regular file")
    return path


def write(result: dict[str, Any], path: Path) -> None:
    """Write the result so that a reader sees the whole file or none."""
    partial = path.with_name(f".{result['id']}.partial")
    try:
        with partial.open("w", encoding="utf-8") as file:
            file.write(json.dumps(result, indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        if partial.exists():
            partial.unlink()


def _scrubbed(value: Any, scrub: Callable[[str], str], *, paths_only: bool) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, scrub, paths_only=paths_only) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, scrub, paths_only=paths_only) for item in value]
    if isinstance(value, str) and (not paths_only or value.startswith("/") or "://" in value):
        return scrub(value)
    return value


def _shortened(message: str) -> str:
    half = _MESSAGE_LIMIT // 2
    message = details.encodable(message)
    return message if len(message) <= _MESSAGE_LIMIT else message[:half] + details.CUT + message[-half:]
