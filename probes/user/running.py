"""Runs one of the user's probes in a workspace of its own, and gathers what it left there."""

from __future__ import annotations

import functools
import re
import resource
import sys
from dataclasses import replace
from typing import Any, Callable, Tuple

from probes.api import Probe, Run
from probes.machine.concurrency import out_of_memory_kills
from probes.protocol.outcomes import Finding, outage
from probes.protocol.own_request import User, UserCommand, UserFile
from probes.user import figures, network, pytest_probe
from probes.user.entering import enter
from probes.user.files import list_file
from probes.user.workspace import Workspace, workspace
from probes.workers.execution import Attempt, execute

# Carries out the work in a child, and returns its finding and its seconds.
InChild = Callable[[Callable[[Attempt], Finding]], Tuple[Finding, float]]

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ENVIRONMENT = re.compile(r"""(?<![^\s"'(])[^\s"'(]*/(?=(site|dist)-packages/)""")


def run_probe(user: User, probe: Probe, run: Run, in_child: InChild) -> tuple[Finding, float]:
    source = probe.arguments["source"]
    kills_before = out_of_memory_kills()
    try:
        with workspace(user, source) as place:
            finding, seconds = in_child(functools.partial(_execute, place, probe, run))
            if isinstance(source, UserCommand) and source.is_pytest:
                memory_ran_out = out_of_memory_kills() > kills_before
                finding = pytest_probe.concluded(finding, run, place, memory_ran_out=memory_ran_out)
            finding = network.explained(_with_record(finding, place), source)
            return _without_places(finding, place), seconds
    except OSError as error:
        return _no_workspace(error), 0.0


def load_file(user: User, file: UserFile, in_child: InChild) -> Finding:
    """What `list_file` finds. Loading runs the user's code, so it gets a workspace too."""
    try:
        with workspace(user, file) as place:
            finding, _ = in_child(functools.partial(_list, place, file))
            return _without_places(finding, place)
    except OSError as error:
        return _no_workspace(error)


def _no_workspace(error: OSError) -> Finding:
    return outage(f"cannot make the probe's working copy ({error.strerror or error}); free some space in TMPDIR")


def _list(place: Workspace, file: UserFile, _attempt: Attempt) -> Finding:
    enter(place)
    return list_file(place.copy, file.file)


def _execute(place: Workspace, probe: Probe, run: Run, attempt: Attempt) -> Finding:
    enter(place)
    finding = execute(replace(probe, arguments={**probe.arguments, "place": place}), run, attempt)
    details = {**finding.details, "peak_memory": _peak_memory(with_own=isinstance(place.source, UserFile))}
    for recorded in run.facts.values():  # under the probe's label
        details["figures"] = figures.fitting(figures.plain(recorded))
    return replace(finding, details=details)


def _peak_memory(*, with_own: bool) -> int:
    """The most that any one process held in RAM, in bytes."""
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if with_own:
        peak = max(peak, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return peak if sys.platform == "darwin" else peak * 1024


def _with_record(finding: Finding, place: Workspace) -> Finding:
    try:
        recorded = figures.read_record(place.record)
    except (ValueError, OSError) as error:
        if finding.status != "pass":
            return finding  # most likely it was cut off while it wrote
        advice = 'write an object such as {"loss": 0.25}'
        message = f"the file that TORCHMATRIX_RECORD names cannot be used: {error}; {advice}"
        return replace(finding, status="error", message=message)
    if not recorded:
        return finding
    together = {**finding.details.get("figures", {}), **recorded}
    return replace(finding, details={**finding.details, "figures": together})


def _without_places(finding: Finding, place: Workspace) -> Finding:
    """The finding without the paths that differ from run to run, so that one error reads the same everywhere."""

    def tidied(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: tidied(item) for key, item in value.items()}
        if isinstance(value, list):
            return [tidied(item) for item in value]
        if not isinstance(value, str):
            return value
        text = _COLOUR.sub("", value).replace(f"{place.copy}/", "").replace(str(place.copy), ".")
        return _ENVIRONMENT.sub("", text) if "-packages/" in text else text

    return replace(finding, message=tidied(finding.message), details=tidied(finding.details))
