"""Turns the user's commands and files into probes. Whatever cannot run still gets a result that says why."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Sequence

from probes.api import Probe, Run
from probes.outcomes import Ended, Finding
from probes.request import User, UserCommand, UserFile
from probes.user.commands import run_command
from probes.user.files import run_declared

FAMILY = "user"


def owns(probe: Probe) -> bool:
    return probe.id.startswith(f"{FAMILY}/")


def is_placeholder(probe: Probe) -> bool:
    """It stands for a file whose probes are not all known, so no selection may drop it."""
    return probe.function is _report_file


def commands_of(user: User) -> list[Probe]:
    return [_from_command(user, each) for each in user.probes if isinstance(each, UserCommand)]


def probes_of(user: User, list_file: Callable[[UserFile], Finding], devices: Sequence[str]) -> list[Probe]:
    """Commands, then files. `list_file` loads a file in a child; `devices` are those of this run."""
    probes = commands_of(user)
    origins = dict.fromkeys((probe.id for probe in probes), "a command")
    for file in dict.fromkeys(each for each in user.probes if isinstance(each, UserFile)):
        listing = list_file(file)
        problems = listing.facts.get("problems", [])
        seen = set()
        for declared in listing.facts.get("probes", []):
            probe = _from_declaration(user, file, declared)
            if probe.id not in origins:
                origins[probe.id] = declared["origin"]
                probes.append(probe if set(devices) & set(probe.devices) else _without_its_device(probe))
            elif probe.id in seen or origins[probe.id] != declared["origin"]:  # else two files import one module
                problems.append(f"{probe.id} is declared by {origins[probe.id]} and again by {declared['origin']}")
            seen.add(probe.id)
        if problems:
            listing = Finding("error", "\n".join(problems))
        if listing.status != "pass":
            probes.append(_placeholder(file, listing, taken=[probe.id for probe in probes]))
    return probes


def _id(name: str) -> str:
    return name if name.startswith(f"{FAMILY}/") else f"{FAMILY}/{name}"


def _from_command(user: User, each: UserCommand) -> Probe:
    arguments = {"folder": user.folder, "command": each.command}
    return Probe(_id(each.name), run_command, arguments, each.blocking, ("cpu", "cuda"), each.timeout, "bare")


def _from_declaration(user: User, file: UserFile, declared: dict[str, Any]) -> Probe:
    options = {**declared["options"], "devices": tuple(declared["options"]["devices"])}
    arguments = {"folder": user.folder, "file": file.file, "name": declared["id"], "label": _id(declared["id"])}
    return Probe(_id(declared["id"]), run_declared, arguments, **options)


def _without_its_device(probe: Probe) -> Probe:
    arguments = {"reason": "it runs only on cuda, and this run has no GPU"}
    return replace(probe, function=Run.skip, arguments=arguments, devices=("cpu",), start="bare")


def _placeholder(file: UserFile, finding: Finding, taken: Sequence[str]) -> Probe:
    probe_id = f"{FAMILY}/{file.file}"
    probe_id += "[file]" if probe_id in taken else ""
    if finding.failed:
        finding = replace(finding, message=f"{file.file} cannot be used as it is: {finding.message}")
    return Probe(probe_id, _report_file, {"finding": finding}, True, ("cpu",), 120, "bare")


def _report_file(_run: Run, finding: Finding) -> None:
    raise Ended(finding)
