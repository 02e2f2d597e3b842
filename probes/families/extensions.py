"""Do the packages that were compiled against this torch load beside it?"""

from __future__ import annotations

import ctypes
import functools
import importlib
from pathlib import Path
from typing import Callable, Iterable

from probes.api import Probe, Run
from probes.families._distributions import (
    distribution_named,
    importable_files,
    is_module,
    module_name,
    top_modules,
    with_causes,
)
from probes.lazy import torch
from probes.protocol.outcomes import Ended, Finding
from probes.workers.child import isolated
from probes.workers.crash_causes import extension_advice
from probes.workers.execution import finding_for

SECONDS = 300


def requested(names: Iterable[str]) -> list[Probe]:
    """A probe for each distribution that the request names as compiled against this torch."""
    return [
        Probe(
            f"extensions/import[{name}]",
            imports,
            {"name": name},
            blocking=True,
            devices=("cpu",),
            timeout=SECONDS,
            start="warm",
        )
        for name in names
    ]


def imports(run: Run, name: str) -> None:
    """Import a distribution's modules, and load its libraries of operators."""
    distribution = distribution_named(name)
    if distribution is None:
        raise Ended(
            Finding("error", f"{name} is not installed; check its build's output, and the name that it declares")
        )
    files = importable_files(distribution)
    binaries = {file: Path(str(distribution.locate_file(str(file)))) for file in files if file.suffix == ".so"}
    lost = [str(file) for file, path in binaries.items() if not path.is_file()]
    if lost:
        raise Ended(Finding("error", f"{name} has lost {', '.join(lost)}; install it again"))
    compiled = [module_name(file) for file, path in binaries.items() if is_module(path)]
    libraries = {str(file): str(path) for file, path in binaries.items() if module_name(file) not in compiled}
    modules = top_modules(files, name)
    if not modules and not binaries:
        modules = (distribution.read_text("top_level.txt") or "").split()
    if not modules and not binaries:
        raise Ended(Finding("error", f"{name} installed no module and no library; check its build's output"))

    loads = {module: functools.partial(importlib.import_module, module) for module in (*modules, *compiled)}
    for file, path in libraries.items():
        # Alone first: the CPU and CUDA builds of one library register the same operators, and abort when they meet.
        load = functools.partial(torch.ops.load_library, path)
        if isolated(functools.partial(_attempt, file, load), SECONDS).status != "pass":
            loads[file] = load  # it may need what its package loads before it
    findings = [_attempt(what, load) for what, load in loads.items()]
    for finding in sorted(findings, key=lambda finding: not finding.failed):
        if finding.status != "pass":
            raise Ended(finding)


def _attempt(what: str, load: Callable[[], object]) -> Finding:
    try:
        load()
    except Exception as error:
        finding = finding_for(error)
        if finding.outage:
            return finding
        text = with_causes(finding.message, error)
        if "libcuda.so.1: cannot open" in text and not _has_driver():
            return Finding("skipped", f"{what} needs the NVIDIA driver's libcuda.so.1, and this machine has no driver")
        advice = extension_advice(text, str(torch.__version__), torch.version.cuda)
        return Finding("error", f"{what} does not load: {advice}\n{text}")
    return Finding("pass")


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
