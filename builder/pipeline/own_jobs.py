"""What the user's probes get from the site: its mounts and, in a second job, its network."""

import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from builder.matrix.mounts import Mount
from builder.matrix.site import Site
from builder.results.models import Probe, Result
from builder.runtimes.base import Job
from builder.runtimes.inherited import proxies
from probes.protocol.own_request import NEEDS_NETWORK
from probes.protocol.own_request import Mount as MountRequest

CERTIFICATES = "ca-bundle.pem"
NO_NETWORK_HERE = "it needs the network, and the site file says `network: none`"


def mounts_request(mounts: tuple[Mount, ...], root: Path, *, in_container: bool) -> list[dict[str, Any]]:
    """A mount inside the copied folder `root`, or inside the home folder, is found at that place by a probe too."""
    requests = []
    for mount in mounts:
        at = mount.at or _below(mount.path, root) or _below(mount.path.parent.resolve() / mount.path.name, root)
        in_home = _below(mount.path, Path(os.path.expanduser("~"))) if in_container else None
        requests.append(asdict(MountRequest(str(mount.path), mount.writable, at, in_home)))
    return requests


def _below(path: Path, folder: Path) -> str | None:
    return path.relative_to(folder).as_posix() if folder in path.parents else None


def waiting_for_network(result: Result) -> list[Probe]:
    return [probe for probe in result.probes if probe.unmet and probe.message == NEEDS_NETWORK]


def online_request(request: dict[str, Any], offline: Result, site: Site, folder: Path) -> dict[str, Any]:
    """A request for only those probes that `offline` left. No other code of the user's is even loaded."""
    waiting = {(probe.id, probe.device) for probe in waiting_for_network(offline)}
    declared = [probe.id for source in (offline.own or {}).values() for probe in source.probes]
    done = {}
    for device in ("cpu", "cuda"):
        done[device] = [probe_id for probe_id in declared if (probe_id, device) not in waiting]
    user = request["user"] | {"offline": False}
    user["probes"] = [entry for entry in user["probes"] if entry.get("network")]
    if site.certificates:
        shutil.copyfile(site.certificates, folder / CERTIFICATES)
        user["certificates"] = CERTIFICATES
    return request | {"user": user, "done": done}


def online_job(offline: Job, site: Site) -> Job:
    return replace(offline, network=site.network, secrets=offline.secrets | proxies())


def merged(offline: Result, online: Result) -> Result:
    """The first job's result, with the outcomes of the probes that it left to the second."""
    ran = {(probe.id, probe.device): probe for probe in online.probes}
    left = {(probe.id, probe.device) for probe in waiting_for_network(offline)}
    result = offline.model_copy(deep=True)
    for index, probe in enumerate(offline.probes):
        if (probe.id, probe.device) in left:
            result.probes[index] = ran.get((probe.id, probe.device), probe)
    for label, recorded in (online.environment.model_extra or {}).items():
        if label.startswith("user/"):
            setattr(result.environment, label, recorded)
    # What the first job got through, such as `import torch` or loading a file, may fail in the second.
    known = left | {(probe.id, probe.device) for probe in offline.probes if probe.failed}
    obstacles = [probe for key, probe in ran.items() if probe.failed and key not in known]
    if online.outcome == "outage":
        result.outcome, result.message = "outage", online.message
    elif obstacles:
        result.outcome = "outage"
        result.message = f"with the network, {obstacles[0].id} failed; run again\n{obstacles[0].message}"
    return result
