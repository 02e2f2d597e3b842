"""The GPUs of this machine, as its driver reports them."""

import os
import shutil
import subprocess
from dataclasses import dataclass

from builder.cells import Target
from builder.errors import Outage
from builder.facts import gpus

NO_DEVICES = 6  # nvidia-smi's exit code when the driver is there and no GPU is


@dataclass(frozen=True)
class Device:
    uuid: str
    name: str
    capability: str
    driver: str


def devices() -> list[Device]:
    """Those that this process may use, by CUDA_VISIBLE_DEVICES."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return []
    found = _query()
    if visible is None:
        return found
    words = visible.replace(" ", "").split(",")
    if "SLURM_JOB_ID" in os.environ and len(set(words)) == len(found) and all(map(str.isdigit, words)):
        return found  # the job's cgroup hides the other GPUs, so the node's numbers for these no longer apply
    chosen = []
    for word in words:
        if word.startswith("MIG-") and found:
            chosen.append(Device(word, found[0].name, found[0].capability, found[0].driver))
        chosen += [each for index, each in enumerate(found) if word == str(index) or each.uuid.startswith(word or " ")]
    return chosen


def _query() -> list[Device]:
    if not shutil.which("nvidia-smi"):
        return []
    # Drivers before 510, which a K80 needs, do not know compute_cap.
    for fields in ("uuid,name,driver_version,compute_cap", "uuid,name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        except subprocess.TimeoutExpired as error:
            raise Outage("nvidia-smi hangs. Repair the driver, or set CUDA_VISIBLE_DEVICES= to use the CPU.") from error
        if done.returncode == NO_DEVICES:
            return []
        if done.returncode == 0:
            return [_device(*map(str.strip, line.split(","))) for line in done.stdout.splitlines() if "," in line]
    raise Outage(
        f"nvidia-smi fails ({(done.stdout + done.stderr).strip()[:300]}). "
        "Repair the driver, or set CUDA_VISIBLE_DEVICES= to probe the CPU alone."
    )


def _device(uuid: str, name: str, driver: str, capability: str | None = None) -> Device:
    known = gpus.find_model(name)
    return Device(uuid, name, capability or (known.capability if known else ""), driver)


def device_groups(found: list[Device], target: Target | None) -> list[list[Device]]:
    """One run for each GPU model, since a result speaks for one. An empty group is the CPU alone."""
    groups: dict[str, list[Device]] = {}
    for device in found:
        if target is None or target.is_met_by(device.name, device.capability, device.driver):
            groups.setdefault(device.name, []).append(device)
    if target and target.gpu and not groups:
        has = ", ".join(sorted({f"{device.name} on driver {device.driver}" for device in found})) or "no GPU"
        raise Outage(f"The target {target.name} needs {target.hardware}, but this machine has {has}. Run it there.")
    return list(groups.values()) or [[]]
