"""The result JSON."""

from __future__ import annotations

import json
import os
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any, Callable, Sequence

from probes.bundle import suite_hash
from probes.privacy import scrubber
from probes.suite import Step

_MESSAGE_LIMIT = 2000


def assemble(
    started: datetime, selection: Sequence[str] | None, environment: dict[str, Any], steps: Sequence[Step], outage: str
) -> dict[str, Any]:
    scrub = scrubber()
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
        "selection": selection,
        "environment": _with_paths_scrubbed(environment, scrub),
        "probes": [
            {
                "id": step.probe.id,
                "device": step.device,
                "status": step.finding.status,
                "blocking": step.probe.blocking,
                "error": step.finding.error,
                "tolerance": step.finding.tolerance,
                "seconds": round(step.seconds, 3),
                "message": _shortened(scrub(step.finding.message)),
            }
            for step in steps
        ],
    }


def write(result: dict[str, Any], path: Path) -> None:
    """A reader sees the whole file or none."""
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


def _with_paths_scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    """Names and versions are left alone: a host called `a100` must not change what the GPU is called."""
    if isinstance(value, dict):
        return {key: _with_paths_scrubbed(item, scrub) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_paths_scrubbed(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) and (value.startswith("/") or "://" in value) else value


def _shortened(message: str) -> str:
    half = _MESSAGE_LIMIT // 2
    return message if len(message) <= _MESSAGE_LIMIT else f"{message[:half]} [...] {message[-half:]}"
