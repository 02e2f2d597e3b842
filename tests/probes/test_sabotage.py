"""Every probe can fail, and fails with the right status."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any

import pytest

from probes.catalog import built_in
from tests.probes.harness import ROOT
from tests.probes.sabotage import TESTED_ELSEWHERE, TRIALS


@pytest.fixture(scope="module")
def findings(tmp_path_factory: pytest.TempPathFactory) -> Any:
    folder = tmp_path_factory.mktemp("sabotage")
    command = [sys.executable, "-m", "tests.probes.sabotage", str(folder / "findings.json")]
    env = {**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(command, cwd=folder, env=env, check=True, timeout=900)
    return json.loads((folder / "findings.json").read_text())


@pytest.mark.parametrize("name", TRIALS)
def test_sabotage_is_noticed(findings: Any, name: str) -> None:
    _, sabotage = TRIALS[name]
    assert findings[name]["status"] == sabotage.status, findings[name]["message"]
    assert sabotage.says in findings[name]["message"]


def test_no_probe_escapes_sabotage() -> None:
    shown_to_fail = {probe.id for probe, sabotage in TRIALS.values() if sabotage.status != "skipped"}
    assert shown_to_fail == {probe.id for probe in built_in() if probe.id.partition("/")[0] not in TESTED_ELSEWHERE}
