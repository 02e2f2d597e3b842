"""Results and build records of GPUs that no test machine has."""

import itertools
from datetime import datetime, timedelta, timezone

from builder.results import Record, Result

_minutes = itertools.count()


def later():
    return datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(minutes=next(_minutes))


def record(**fields):
    usual = {"cell": "cell", "runtime": "docker", "inputs": "now", "handle": "sha256:a", "image": "sha256:a"}
    return Record(built=later(), **usual | fields)


def probe(status="pass", device="cpu", id="eigh/x", **fields):
    return {"id": id, "device": device, "status": status, **fields}


def result(*probes, gpu=None, driver="535.104.05", environment=None, **fields):
    usual = {"cell": "cell", "outcome": "probed", "runtime": "docker", "scope": "image", "inputs": "now"}
    usual |= {"image": "sha256:a", "suite": "suite", "started": later()}
    found = {"gpus": [{"name": gpu[0], "capability": gpu[1]}], "driver": driver} if gpu else {}
    return Result.model_validate(usual | fields | {"environment": found | (environment or {}), "probes": probes})
