"""Turns the user's commands and files into probes. Whatever cannot run still gets a result that says why."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Sequence

from probes.api import Probe, Run
from probes.protocol.outcomes import Ended, Finding
from probes.protocol.own_request import User, UserCommand, UserFile
from probes.user.commands import run_command
from probes.user.files import run_declared
from probes.user.pytest_probe import run_pytest

FAMILY = "user"


def owns(probe: Probe) -> bool:
    """Whether this is one of the user's probes."""
    return probe.id.startswith(f"{FAMILY}/")


def is_placeholder(probe: Probe) -> bool:
    """Whether the probe stands for a file whose probes are not all known. No selection may drop such a probe."""
    return probe.function is _report_file


def source_of(probe: Probe) -> UserCommand | UserFile | None:
    """The command or file whose code the probe runs, if it runs any of the user's."""
    return probe.arguments.get("source") if owns(probe) else None


def commands_of(user: User) -> list[Probe]:
    return [_from_command(source) for source in user.probes if isinstance(source, UserCommand)]


@dataclass
class Listing:
    probes: list[Probe] = field(default_factory=list)
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The result's `own`: what each command and file declares, whether it runs or not."""

    def note(self, source: str, declared: Sequence[Probe], *, complete: bool) -> None:
        described = [{"id": probe.id, "devices": list(probe.devices), "blocking": probe.blocking} for probe in declared]
        self.sources[source] = {"probes": described, "complete": complete}


def list_probes(user: User, list_file: Callable[[UserFile], Finding], devices: Sequence[str]) -> Listing:
    """List the user's commands, then the probes of their files.

    `list_file` loads a file in a child, and `devices` are those of this run.
    """
    listing = Listing(commands_of(user))
    for command in user.probes:
        if isinstance(command, UserCommand):
            listing.note(command.source, [_from_command(command)], complete=True)
    origins = dict.fromkeys((probe.id for probe in listing.probes), "a command")
    files = [source for source in user.probes if isinstance(source, UserFile)]
    for file in dict.fromkeys(files):
        loaded = list_file(file)
        declared, problems = _new_probes(file, loaded, origins)
        for probe in declared:
            has_its_device = any(device in devices for device in probe.devices)
            listing.probes.append(probe if has_its_device else _without_its_device(probe))
        if problems:
            loaded = Finding("error", "\n".join(problems))
        if loaded.status != "pass":
            placeholder = _placeholder(file, loaded, taken=[probe.id for probe in listing.probes])
            listing.probes.append(placeholder)
            declared.append(placeholder)
        listing.note(file.source, declared, complete=loaded.status == "pass")
    return listing


def _new_probes(file: UserFile, loaded: Finding, origins: dict[str, str]) -> tuple[list[Probe], list[str]]:
    """The probes of a file whose ids are not in `origins` yet, which gains them, and the file's problems."""
    probes = []
    problems = list(loaded.facts.get("problems", []))
    seen = set()
    for declared in loaded.facts.get("probes", []):
        probe = _from_declaration(file, declared)
        if probe.id not in origins:
            origins[probe.id] = declared["origin"]
            probes.append(probe)
        elif probe.id in seen or origins[probe.id] != declared["origin"]:  # else two files import one module
            problems.append(f"{probe.id} is declared by {origins[probe.id]} and again by {declared['origin']}")
        seen.add(probe.id)
    return probes, problems


def _id(name: str) -> str:
    return name if name.startswith(f"{FAMILY}/") else f"{FAMILY}/{name}"


def _from_command(command: UserCommand) -> Probe:
    function = run_pytest if command.is_pytest else run_command
    arguments = {"source": command}
    return Probe(_id(command.name), function, arguments, command.blocking, ("cpu", "cuda"), command.timeout, "bare")


def _from_declaration(file: UserFile, declared: dict[str, Any]) -> Probe:
    options = {**declared["options"], "devices": tuple(declared["options"]["devices"])}
    arguments = {"source": file, "name": declared["id"], "label": _id(declared["id"])}
    return Probe(_id(declared["id"]), run_declared, arguments, **options)


def _without_its_device(probe: Probe) -> Probe:
    arguments = {"reason": "it runs only on cuda, and this run has no GPU"}
    return replace(probe, function=Run.skip, arguments=arguments, devices=("cpu",), start="bare")


def _placeholder(file: UserFile, finding: Finding, taken: Sequence[str]) -> Probe:
    probe_id = f"{FAMILY}/{file.file}"
    if probe_id in taken:
        probe_id += "[file]"
    if finding.failed:
        finding = replace(finding, message=f"{file.file} cannot be used as it is: {finding.message}")
    return Probe(
        probe_id, _report_file, {"finding": finding}, blocking=True, devices=("cpu",), timeout=120, start="bare"
    )


def _report_file(_run: Run, finding: Finding) -> None:
    raise Ended(finding)
