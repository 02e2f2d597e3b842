"""A reported environment in short, as table.json and table.md have it. Its texts are a stranger's, and are cut."""

from datetime import timezone
from typing import Any

from builder.report.markup import day
from builder.results.models import Probe, Result
from builder.util.text import listed, printable
from probes.protocol.editions import EDITION

LONGEST_NAME = 100
MOST_FAILURES = 200


def cut(text: str | None) -> str | None:
    """One short line."""
    if text is None or len(text) <= LONGEST_NAME:
        return text and printable(text)
    return printable(text[:LONGEST_NAME]) + "..."


def failures_of(result: Result) -> list[Probe]:
    """The blocking ones first."""
    return sorted((probe for probe in result.probes if probe.failed), key=lambda probe: not probe.blocking)


def reported_data(result: Result) -> dict[str, Any]:
    environment, maker = result.environment, result.made_by
    failures = failures_of(result)
    blocking = sum(probe.blocking for probe in failures)
    return {
        "id": cut(result.id),
        "started": result.started.astimezone(timezone.utc).isoformat(),
        "made_by": {"version": cut(maker.version), "commit": cut(maker.commit)} if maker else None,
        "older_probes": result.edition < EDITION,
        "whole": result.outcome == "probed" and not result.selection and not result.reused,
        "gpu": cut(environment.gpus[0].name) if environment.gpus else None,
        **{name: cut(getattr(environment, name)) for name in ("driver", "torch", "cuda", "python", "cpu", "platform")},
        "passed": sum(probe.status == "pass" for probe in result.probes),
        "blocking": blocking,
        "advisory": len(failures) - blocking,
        "failures": [_failure_data(probe) for probe in failures[:MOST_FAILURES]],
    }


def _failure_data(probe: Probe) -> dict[str, Any]:
    return {"probe": cut(probe.id), "device": cut(probe.device), "status": probe.status, "blocking": probe.blocking}


def reported_grid(results: list[Result]) -> list[list[str]]:
    grid = [["GPU", "driver", "torch", "date", "passed", "blocking failures", "advisory failures", "probes"]]
    for result in results:
        data = reported_data(result)
        blocking = [failure["probe"] for failure in data["failures"] if failure["blocking"]]
        named = f": {listed(list(dict.fromkeys(blocking)), 5)}" if blocking else ""
        hardware = [data["gpu"] or "none", data["driver"] or "-", data["torch"] or "-"]
        counts = [str(data["passed"]), f"{data['blocking']}{named}", str(data["advisory"])]
        probes = ("all" if data["whole"] else "some") + (", older" if data["older_probes"] else "")
        grid.append([*hardware, day(result.started), *counts, probes])
    return grid
