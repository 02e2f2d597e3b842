"""Every sweep probe can fail, and each kind of variation finds its kind of fault.

Run as a module, it breaks the real torch on forks of one import and writes the findings as JSON.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import pytest

from probes.api import Run
from probes.catalog import built_in
from probes.families.sweep.family import PARTS
from probes.families.sweep.variations import KINDS
from probes.lazy import torch
from probes.protocol.outcomes import Finding
from probes.supervisor import workspace
from probes.workers.execution import execute
from probes.workers.forkserver import Job, fork_server
from tests.probes import fake_clock
from tests.probes.harness import ROOT
from tests.probes.sabotages.sweep import FAULTS, replace

PROBES = {probe.id: probe for probe in built_in() if probe.id.startswith("sweep/")}


def damage(real, first, *arguments, **options):
    """Spares the reference, whose tensors are float64 or start their own storage."""
    result = real(first, *arguments, **options)
    tensor = first[0] if isinstance(first, list) else arguments[0] if isinstance(first, str) else first
    if tensor.dtype == torch.float64 or not tensor.storage_offset():
        return result
    main, *others = result if isinstance(result, tuple) else (result,)
    wrong = ~main if main.dtype == torch.bool else main.masked_fill(main.isnan(), 0) * 3 + 1
    wrong = main.copy_(wrong) if "out" in options else wrong
    return (wrong, *others) if others else wrong


def before_and_after(probe_id, _attempt):
    """Some probes fail on the real torch too, so the damage has to change what they say."""
    operation, (kind, *_) = PARTS[probe_id]
    PARTS[probe_id], trials = (operation, [kind]), KINDS[kind]
    KINDS[kind] = lambda subject: itertools.islice(trials(subject), 1)  # enough, and quick
    before = execute(PROBES[probe_id], Run("cpu"))
    for path in set(re.findall(r"\b((?:torch|F|linalg|fft)\.\w+)\(", operation.source)):
        replace(path, damage)
    after = execute(PROBES[probe_id], Run("cpu"))
    return Finding(after.status, after.message, facts={"before": before.message})


def with_fault(name, attempt):
    fault = FAULTS[name]
    fault.setup()
    if fault.broken:
        replace(fault.path, fault.broken)
    return execute(PROBES[fault.probe], Run(fault.device), attempt)


def main(output, *wanted):
    workspace.share_the_processor()
    fake_clock.install(Path("hangs").resolve())
    jobs = {name: (functools.partial(with_fault, name), fault.timeout) for name, fault in FAULTS.items()}
    jobs.update({name: (functools.partial(before_and_after, name), 120) for name in PARTS})
    findings = {}
    with fork_server() as server:
        assert server.imported(300).status == "pass"
        for name in wanted:  # one at a time, since an outage would end the rest
            ((finding, _),) = server.run_jobs([Job(*jobs[name])])
            findings[name] = asdict(finding)
    Path(output).write_text(json.dumps(findings))


@pytest.fixture(scope="module")
def findings(request, tmp_path_factory):
    tests = [item for item in request.session.items if item.path == request.path and hasattr(item, "callspec")]
    wanted = {item.callspec.params["name"] for item in tests}
    if any(item.name == "test_every_kind_has_found_a_fault" for item in request.session.items):
        wanted |= set(FAULTS)
    folder = tmp_path_factory.mktemp("sweep")
    command = [sys.executable, "-m", "tests.probes.families.test_sweep_sabotage", "findings.json", *sorted(wanted)]
    env = {**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(command, cwd=folder, env=env, check=True, timeout=900)
    return json.loads((folder / "findings.json").read_text())


def sampled(names, step):
    """All are judged by the same code, so the quick run takes one in `step`."""
    return [pytest.param(name, marks=[pytest.mark.slow] if number % step else []) for number, name in enumerate(names)]


@pytest.mark.parametrize("name", sampled(PARTS, 8))
def test_every_probe_notices_damage(findings, name):
    finding = findings[name]
    if finding["facts"].get("before", "").startswith(("this torch lacks it", "this torch has no kernel")):
        pytest.skip(finding["message"])
    assert finding["status"] == "wrong", finding["message"]
    assert finding["message"] != finding["facts"]["before"]


@pytest.mark.parametrize("name", sampled(FAULTS, 4))
def test_each_fault_is_named_by_its_variation(findings, name):
    if name == "float16 sums" and metadata.version("torch").startswith(("1.", "2.0.", "2.1.")):
        pytest.skip("this torch has no float16 cumsum on the CPU")
    assert findings[name]["status"] == FAULTS[name].status, findings[name]["message"]
    assert FAULTS[name].says in findings[name]["message"]


@pytest.mark.parametrize("name", ["segfault, then more", "lost context, then more", "a library's error"])
def test_the_variations_after_a_fatal_one_are_tried(findings, name):
    assert "[layout: x and grad transposed]" in findings[name]["message"]
    assert "[layout: x and grad sliced]: the" in findings[name]["message"]


@pytest.mark.slow
def test_every_kind_has_found_a_fault(findings):
    named = {kind for name in FAULTS for kind in re.findall(r"\[(\w+): ", findings[name]["message"])}
    assert named >= set(KINDS)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("overlapping", "overlap"), ("no batch dimension", "batching"), ("threads", "threads"), ("buffer read", "out")],
)
def test_no_other_kind_is_blamed(findings, name, kind):
    assert set(re.findall(r"\[(\w+): ", findings[name]["message"])) == {kind}


if __name__ == "__main__":
    main(*sys.argv[1:])
