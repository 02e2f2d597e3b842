"""Runs the suite in a built cell or any image, and ties the result to what it ran on."""

import contextlib
import json
import platform
import re
import uuid
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from builder.errors import BadInput, Outage
from builder.matrix import own_probes
from builder.matrix.cells import Cell
from builder.matrix.origin import commit_of
from builder.matrix.own_probes import OwnVersions
from builder.matrix.probe_ids import named_packages
from builder.pipeline import own_jobs, secrets
from builder.pipeline.expectations import expectations
from builder.pipeline.installation import Installation
from builder.pipeline.refusal import with_refusal
from builder.results.blocking import judged
from builder.results.models import OwnProbes, Probe, Result, Scope, now
from builder.results.store import problem, read_json_text
from builder.results.suite import IMPORT_PROBE
from builder.runtimes import in_use
from builder.runtimes.base import ImageRuntime, Job, Runtime
from builder.runtimes.containers import DriverRefused
from builder.runtimes.gpus import Device
from builder.util import temporary
from builder.util.files import fingerprint
from builder.util.progress import Task
from builder.util.text import listed
from builder.util.tool_failures import diagnose, outage_cause, telling_part
from probes.protocol.bundle import bundle, suite_hash
from probes.protocol.editions import EDITION
from probes.protocol.selection import Selection

KILLED = (-9, 137)
CANNOT_START = (1, 126, 127)


def scope_of(runtime: Runtime | None, substitutes: dict[str, str]) -> Scope:
    if runtime and not isinstance(runtime, ImageRuntime):
        return "wheels"
    return "substitute" if substitutes else "image"


def machine_of(gpus: list[Device]) -> str:
    """A hash of this machine's processor, GPUs and driver."""
    cpuinfo = Path("/proc/cpuinfo")
    description = cpuinfo.read_text() if cpuinfo.exists() else ""
    cpu = re.findall(r"^(?:model name|flags|Features).*", description, re.M)[:2]
    hardware = [(gpu.name, gpu.driver) for gpu in gpus]
    return fingerprint([platform.machine(), cpu, hardware])[:16]


def this_host() -> str:
    """A hash that tells this machine from others with its hardware. The random id keeps its name from being guessed."""
    machine_id = Path("/etc/machine-id")
    random_id = machine_id.read_text().strip() if machine_id.is_file() else ""
    return fingerprint(["torchmatrix", random_id or uuid.getnode(), platform.node()])[:16]


def identity_of(runtime: Runtime, installation: Installation, only: list[str]) -> dict[str, Any]:
    """The fields that tie a result to what was probed."""
    record = installation.record
    substitutes = record.substitutes if record else {}
    return {
        "cell": record.cell if record else None,
        "runtime": runtime.name,
        "scope": scope_of(runtime, substitutes),
        "substitutes": substitutes,
        "inputs": record.inputs if record else None,
        "origin": record.origin if record else None,
        "commit": commit_of(runtime.project, installation.cell) if installation.cell else None,
        "image": installation.image,
        "digest": installation.digest,
        "edition": EDITION,
        "selection": only or None,
        "role": installation.role,
    }


def run_suite(
    runtime: Runtime,
    installation: Installation,
    gpus: list[Device],
    only: list[str],
    task: Task,
    *,
    done: Collection[tuple[str, str]] = (),
) -> Result:
    """Runs the probes, but for those whose ids and devices are in `done`."""
    cell, project = installation.cell, runtime.project
    task.begin(f"probing on {gpus[0].name if gpus else 'the CPU'}")
    request = _request(installation, gpus, done)
    started = now()
    globs = installation.globs_for(only)
    handed = None
    with temporary.folder() as folder:
        (folder / "suite.pyz").write_bytes(bundle())
        job = Job(folder, [], gpus, cell.env if cell else {}, secrets.passed_to_probes(cell), as_users_start_it=True)
        if cell and cell.probes:
            if Selection(tuple(globs)).may_choose("user"):
                job = replace(job, mounts=tuple(entry.on_this_machine() for entry in project.site.mounts))
            handed = own_probes.hand_over(project.file, cell, folder)
            mounts = own_jobs.mounts_request(job.mounts, handed.root, in_container=isinstance(runtime, ImageRuntime))
            request["user"] = handed.request | {"mounts": mounts, "offline": True}
        with in_use.using(project, installation.handle, task):
            result = _probe(runtime, installation, job, request, globs, task)

    result = secrets.masked(result, project, cell)
    result.environment.base = installation.record.base if installation.record else None
    own_versions = handed.versions if handed else OwnVersions()
    fields = identity_of(runtime, installation, only) | {
        "id": uuid.uuid4().hex,
        "started": started,
        "suite": fingerprint([suite_hash(), dict(own_versions.by_source)]) if handed else suite_hash(),
        "own": _versioned(result, own_versions) if cell else None,
        "own_code": own_versions.code,
        "unset": list(installation.unset_variables),
        "mounts": [entry.key for entry in project.site.mounts] if job.mounts else [],
        "machine": machine_of(gpus),
        "host": this_host(),
    }
    if cell and handed:
        _note_edits(project.file, cell, handed, task)
    return judged(result.model_copy(update=fields), cell)


def _probe(
    runtime: Runtime, installation: Installation, job: Job, request: dict[str, Any], globs: list[str], task: Task
) -> Result:
    """Where the base refuses the driver, the CPU's probes run without the GPUs."""
    try:
        offline = _execute(runtime, installation, job, request, globs, task)
    except DriverRefused as refusal:
        task.begin("probing on the CPU, since the base refuses the driver")
        without_gpus: dict[str, Any] = request | {"gpus": [], "driver": None}
        on_cpu = _probe(runtime, installation, replace(job, gpus=[]), without_gpus, globs, task)
        is_cpu_build = installation.cell is not None and installation.cell.cuda == "cpu"
        return on_cpu if is_cpu_build else with_refusal(on_cpu, refusal, job.gpus)
    return _with_network(offline, runtime, installation, job, request, task)


def _execute(
    runtime: Runtime, installation: Installation, job: Job, request: dict[str, Any], globs: list[str], task: Task
) -> Result:
    (job.folder / "request.json").write_text(json.dumps(request))
    arguments = ["suite.pyz", "--request=request.json", "--output=out/result.json", "--format=none"]
    arguments += [f"--only={glob}" for glob in globs]
    output = job.folder / "out/result.json"
    output.unlink(missing_ok=True)
    ended = runtime.execute(installation.handle, replace(job, arguments=arguments), task)
    return _read_result(output) if output.exists() else _without_result(ended.code, ended.output)


def _with_network(
    offline: Result, runtime: Runtime, installation: Installation, job: Job, request: dict[str, Any], task: Task
) -> Result:
    """Runs the probes with `network: true` in a job of their own, so that no other can reach it."""
    site = runtime.project.site
    waiting = own_jobs.waiting_for_network(offline)
    if not waiting or offline.outcome != "probed":
        return offline
    if site.network == "none":
        for probe in waiting:
            probe.message = own_jobs.NO_NETWORK_HERE
        task.note(f"{waiting[0].id} did not run: {own_jobs.NO_NETWORK_HERE}")
        return offline
    task.begin("probing with the network")
    try:
        request = own_jobs.online_request(request, offline, site, job.folder)
        online = _execute(runtime, installation, own_jobs.online_job(job, site), request, ["user"], task)
    except Outage as outage:  # what the first job found must not be lost
        return offline.model_copy(update={"outcome": "outage", "message": str(outage)})
    return own_jobs.merged(offline, online)


def _request(installation: Installation, gpus: list[Device], done: Collection[tuple[str, str]]) -> dict[str, Any]:
    """What the probes are told: what to expect, and what to leave out."""
    expected: dict[str, Any] = {"extensions": installation.extensions}
    if installation.cell:
        expected["named"] = named_packages(installation.cell)
    if installation.cell and installation.lock:
        expected = expectations(installation.cell, installation.lock)
        if not installation.cell.compiler:
            expected["compiler"] = False
        elif installation.record and installation.record.scope != "wheels":  # in a venv it is the host's
            expected["compiler"] = True
    done_on = {}
    for device in ("cpu", "cuda"):
        done_on[device] = sorted(probe_id for probe_id, ran_on in done if ran_on == device)
    return {
        "expect": expected,
        "gpus": [{"name": gpu.name, "capability": gpu.capability} for gpu in gpus],
        "driver": gpus[0].driver if gpus else None,
        "done": done_on,
    }


def _read_result(path: Path) -> Result:
    try:
        return Result.model_validate_json(read_json_text(path))
    except ValueError as error:
        raise Outage(f"The probes' result cannot be used: {problem(error)}. Run it again.") from error


def _versioned(result: Result, versions: OwnVersions) -> dict[str, OwnProbes] | None:
    """What the run listed of the user's probes, with the versions that it received. None unless it listed all."""
    declared = result.own or {}
    if declared.keys() != versions.by_source.keys():
        return None
    return {source: own.model_copy(update={"version": versions.by_source[source]}) for source, own in declared.items()}


def _note_edits(matrix: Path, cell: Cell, handed: own_probes.HandedOver, task: Task) -> None:
    with contextlib.suppress(OSError, BadInput):  # the result must not be lost over a note
        changed = own_probes.changed_since(matrix, cell, handed)
        if changed:
            task.note(
                f"{listed(changed, 3)} changed during the run, so your probes have not run as they are now. "
                "If they do not read such a file, list it in .gitignore."
            )


def _without_result(code: int, output: str) -> Result:
    if code == BadInput.exit_code and output:
        raise BadInput(output.splitlines()[-1])
    if code in KILLED:
        raise Outage("The probes were killed, most likely because memory ran out. Free some and run again.")
    if code not in CANNOT_START or outage_cause(output):
        raise diagnose(output, Outage(f"The probes ended with code {code} and no result. Run them again."))
    message = f"Python 3.8 or later cannot start the probes here: {' '.join(telling_part(output).split())[-500:]}"
    broken = Probe(id=IMPORT_PROBE, status="error", message=message)
    return Result(started=now(), cell=None, outcome="probed", runtime="", scope="image", probes=[broken])
