"""Pairs each sabotage with its probes. Run as a module, it tries those named in a JSON file on forks of one import."""

from __future__ import annotations

import functools
import json
import sys
from dataclasses import asdict
from pathlib import Path

from probes import catalog
from probes.api import Run
from probes.lazy import torch
from probes.protocol.outcomes import Finding
from probes.protocol.request import Expected
from probes.protocol.selection import matches
from probes.supervisor import workspace
from probes.workers.execution import Attempt, execute
from probes.workers.forkserver import Job, fork_server
from tests.probes import fake_clock
from tests.probes.sabotages import attention, gpu, identity, large, numbers, precision, ranks, training

TESTED_ELSEWHERE = ("sweep", "compile", "binaries", "setup", "extensions", "packages", "user")
"""Families with test files of their own."""

PROBES = [probe for probe in catalog.built_in() if probe.id.partition("/")[0] not in TESTED_ELSEWHERE]
SABOTAGES = [*identity.SABOTAGES, *numbers.SABOTAGES, *ranks.SABOTAGES, *gpu.SABOTAGES, *training.SABOTAGES]
SABOTAGES += [*attention.SABOTAGES, *precision.SABOTAGES, *large.SABOTAGES]
PAIRS = [(probe, sabotage) for sabotage in SABOTAGES for probe in PROBES if matches(sabotage.glob, probe.id)]
TRIALS = {f"{probe.id} with {sabotage.name}": (probe, sabotage) for probe, sabotage in PAIRS}


def trial(name: str, attempt: Attempt) -> Finding:
    probe, sabotage = TRIALS[name]
    sabotage.apply()
    return execute(probe, Run(sabotage.device, sabotage.expected or Expected(), sabotage.gpu_count), attempt)


def main(names: str, output: str) -> None:
    findings = {}
    fake_clock.install(Path("hangs").resolve())
    workspace.share_the_processor()
    torch.optim.SGD([torch.ones(1)], lr=1)  # else each fork that makes an optimizer would import torch's compiler
    with fork_server() as server:
        assert server.imported(300).status == "pass"
        for name in json.loads(Path(names).read_text()):
            probe, sabotage = TRIALS[name]
            ((finding, _),) = server.run_jobs([Job(functools.partial(trial, name), sabotage.timeout or probe.timeout)])
            findings[name] = asdict(finding)
    Path(output).write_text(json.dumps(findings))


if __name__ == "__main__":
    main(*sys.argv[1:])
