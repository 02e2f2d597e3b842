"""Results and build records of GPUs that no test machine has."""

import itertools
from datetime import datetime, timedelta, timezone

from builder.matrix.own_probes import OwnVersions
from builder.results.models import Record, Result
from builder.results.standing import History
from builder.results.suite import Suite, built_in_probes
from builder.results.summaries import summarise
from builder.verdicts.evidence import evidence_of
from probes.protocol.editions import EDITION, edition_of

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
NOW = datetime(2026, 6, 1, tzinfo=timezone.utc)
_minutes = itertools.count()


def later():
    return START + timedelta(minutes=next(_minutes))


def record(**fields):
    usual = {"cell": "cell", "runtime": "docker", "inputs": "now", "handle": "sha256:a", "image": "sha256:a"}
    return Record(**usual | {"built": later()} | fields)


def probe(status="pass", device="cpu", id="eigh/rank-one", **fields):
    return {"id": id, "device": device, "status": status, "edition": edition_of(id), **fields}


def whole(*probes, devices=("cpu",)):
    """A pass of every blocking probe on `devices`, but for the given ones."""
    blocking = [each for each in built_in_probes().values() if each.blocking]
    passes = [probe(device=device, id=each.id) for device in devices for each in blocking if device in each.devices]
    return list({(each["id"], each["device"]): each for each in (*passes, *probes)}.values())


def own(version, *names):
    """A result's `own` for these commands."""
    declared = {name: [{"id": f"user/{name}", "devices": ["cpu", "cuda"], "blocking": True}] for name in names}
    return {name: {"version": version, "probes": probes, "complete": True} for name, probes in declared.items()}


def result(*probes, gpu=None, driver="535.104.05", environment=None, **fields):
    usual = {"cell": "cell", "outcome": "probed", "runtime": "docker", "scope": "image", "inputs": "now"}
    usual |= {"image": "sha256:a", "suite": "suite", "edition": EDITION, "started": later()}
    found = {"gpus": [{"name": gpu[0], "capability": gpu[1]}], "driver": driver} if gpu else {}
    return Result.model_validate(usual | fields | {"environment": found | (environment or {}), "probes": probes})


def evidence(cell, results, records=None, own_versions=None, **options):
    """As `gather` would read them. By default the image sha256:a was built from today's inputs before any of them."""
    stored = {str(index): each for index, each in enumerate(results)}
    runs = [summary for path, each in stored.items() for summary in summarise(each.text(), path)]
    suite = Suite.of(cell, own_versions or OwnVersions(), NOW.date())
    history = History(
        runs, [record(built=START)] if records is None else records, suite, now=NOW, inputs="now", **options
    )
    return evidence_of(cell, history, lambda run: stored[run.path])
