"""What the `packages` probes mean for a verdict, and for the matrix's globs."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from builder.facts.gpus import parse
from builder.matrix.cells import CPU, Base, Cell, Extension, Target, Waiver
from builder.matrix.own_project import OwnProject
from builder.matrix.probe_ids import named_packages, probes_of_packages
from builder.matrix.requirements import Needs
from builder.verdicts.judge import Judge
from tests.support.evidence import evidence, probe, result, whole
from tests.support.samples import write_matrix

H100 = Target("h100", parse("H100"))
PLAIN = Cell("cell", Base("b", "b", "b"), "2.4", "cu121", "3.11", targets=(CPU, H100))
CELL = replace(PLAIN, needs=Needs(named=("timm", "torchvision")))
IMPORT, ANSWER = "packages/import[timm]", "packages/answer[torchvision]"
PASSES = [probe(id=name) for name in (IMPORT, ANSWER, "packages/import[torchvision]")]


def verdict(*probes, cell=CELL, target=CPU):
    return Judge(cell, evidence(cell, [result(*whole(*probes))])).verdict(target)


def test_a_stored_run_waits_for_the_named_packages():
    stored = verdict()
    assert stored.verdict == "likely"
    assert IMPORT in stored.reasons[0].text
    assert verdict(*PASSES).verdict == "good"


@pytest.mark.parametrize(("failed", "on_gpu"), [(IMPORT, "bad"), (ANSWER, "risky")])
def test_a_named_package_blocks_until_it_is_waived(failed, on_gpu):
    probes = (*PASSES, probe("error", id=failed))
    assert (verdict(*probes).verdict, verdict(*probes, target=H100).verdict) == ("bad", on_gpu)
    assert verdict(*probes, cell=replace(CELL, waivers=(Waiver(failed, "unused"),))).verdict == "good"


def test_a_package_that_was_pulled_in_blocks_only_if_it_is_required():
    failed = probe("error", id="packages/answer[triton]", blocking=False)
    assert verdict(failed, cell=PLAIN).verdict == "good"
    assert verdict(failed, cell=replace(PLAIN, require=("packages/answer",))).verdict == "bad"


def test_the_lock_tells_what_is_left_out_and_what_is_pulled_in():
    cell = replace(PLAIN, needs=Needs(named=("timm", "colorama")), project=OwnProject(Path(), name="mine"))
    pins = SimpleNamespace(versions=dict.fromkeys(("timm", "from-git", "six", "deepspeed"), "1"), named=["from-git"])
    blocking = {each.package: each.blocking for each in probes_of_packages(cell, pins)}
    assert blocking == {"timm": True, "from-git": True, "mine": True, "deepspeed": False}


def test_what_counts_as_named():
    assert named_packages(replace(PLAIN, project=OwnProject(Path()))) == ["."]
    assert named_packages(replace(PLAIN, project=OwnProject(Path(), name="app", is_package=False))) == []
    extensions = (Extension("ops", "ops"), Extension("flash-attn", "flash-attn"))
    assert named_packages(replace(PLAIN, extensions=extensions)) == ["flash-attn"]


def test_require_and_waive_take_the_ids(project):
    block = {"cuda": "cu121", "torch": "2.4", "packages": ["Timm>=1"], "require": ["packages/gpu[triton]"]}
    write_matrix(project, block | {"waive": [{"probe": IMPORT, "reason": "unused"}]})
    project.run("plan")
    write_matrix(project, block | {"waive": [{"probe": "packages/import[tim]", "reason": "unused"}]})
    assert f"Did you mean '{IMPORT}'" in " ".join(project.run("plan", code=2).stderr.split())
    unnamed = {"packages": ["git+https://example.invalid/team/kernels"]}
    write_matrix(project, block | unnamed | {"waive": [{"probe": "packages/import[ops]", "reason": "unused"}]})
    project.run("plan")
