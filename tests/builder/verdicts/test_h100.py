"""What is said about a real GPU's results.

These are two results of `doctor.pyz` at commit 0c81188, from one H100 with a stock torch 2.11.0+cu130. Their
measurements are never edited. Here they become a cell's results, as if `probe` had written them.
"""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from builder.report import release_sheets
from builder.report.text import for_terminal
from builder.results.models import Result
from probes.protocol.faults.table import shipped
from probes.protocol.summary import summary
from tests.builder.report.lab import H100, Lab
from tests.builder.report.pages import Page
from tests.support.evidence import probe, whole

ROOT = Path(__file__).parents[3]
FILES = {"blocking": "tests/data/h100/blocking.json", "full": "results/reported/h100-torch2.11.json"}
CELL = "cu130-torch2.11"
MATRIX = """
    version: 1
    bases: {cu130: "ubuntu:24.04"}
    targets: {h100: {gpu: H100, driver: 580.178.04}, a100: {gpu: A100}}
    matrix: [{cuda: cu130, torch: "2.11", python: "3.12"}]
"""
RANK_ONE = "eigh/rank-one"
OLD_ADVICE = ("CUDA 12.1", "94772")

each_result = pytest.mark.parametrize("name", ["blocking", "full"])


def stored(name):
    return json.loads((ROOT / FILES[name]).read_bytes())


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / "cache"))
    return Lab(tmp_path, MATRIX)


def add_stored(lab, name):
    """Its date is moved back, so that it is no date in the future on any clock."""
    lab.build(CELL)
    (record,) = lab.store.records()
    of_cell = {"cell": CELL, "scope": "image", "inputs": record.inputs, "image": record.image, "started": lab.now()}
    lab.store.add_result(Result.model_validate(stored(name) | of_cell | {"runtime": "docker"}))


def run_again(lab, *probes, **fields):
    environment = stored("full")["environment"]
    lab.run(CELL, *probes, gpu=H100, driver=environment["driver"], environment=environment, **fields)


def on_h100(lab):
    return lab.table().rows[0].verdicts["h100"]


def words(verdict):
    return " ".join(f"{reason.text} {reason.url}" for reason in verdict.reasons)


@each_result
def test_the_summary_names_the_one_blocking_failure_with_advice_that_fits(name):
    text = " ".join(summary(stored(name)).split())
    assert text.startswith("FAILED: 1 blocking probe failed.")
    assert "wrong: eigh/rank-one (cuda) V'V = I: error 4.66" in text
    assert "eigenvectors of a matrix's zero eigenvalues" in text
    assert not any(part in text for part in OLD_ADVICE)
    assert "NCCL needs two GPUs" in text


def test_the_summary_tells_the_founding_fault_and_repeats_no_line():
    text = summary(stored("full"), width=1000)
    lines = text.splitlines()
    assert text.count("lazy wrapper should be called at most once") == 1
    assert "issues/90613" in text
    assert "SLASWP. (6 times)" in text
    assert "CUDA_LAUNCH_BLOCKING" not in text
    assert [line for line, following in pairwise(lines) if line == following] == []


@each_result
def test_the_stored_failure_stands_and_says_that_a_run_would_end_it(lab, name):
    add_stored(lab, name)
    verdict = on_h100(lab)
    assert (verdict.verdict, verdict.reasons[0].id) == ("bad", RANK_ONE)
    assert "The probe has changed since, so a pass there would end it" in words(verdict)
    assert not any(part in words(verdict) for part in OLD_ADVICE)
    assert lab.table().rows[0].verdicts["a100"].verdict == "likely"


def test_the_next_run_tries_it_again(lab):
    add_stored(lab, "full")
    (standing,) = lab.table().rows[0].evidence.rulings.standings
    work = standing.work_at(standing.gpu_places)
    assert work.is_needed
    assert (RANK_ONE, "cuda") not in work.done
    assert ("fft/transforms[float32]", "cuda") in work.done


def test_a_pass_of_the_changed_probe_ends_it_but_earns_no_good_alone(lab):
    add_stored(lab, "full")
    run_again(lab, probe(id="identity/import"), probe(device="cuda", id=RANK_ONE), selection=[RANK_ONE])
    verdict = on_h100(lab)
    assert (verdict.verdict, verdict.reasons[0].id) == ("likely", "waiting")


def test_a_whole_run_makes_it_good_although_the_null_space_is_still_wrong(lab):
    add_stored(lab, "full")
    null_space = probe("wrong", "cuda", "eigh/null-space[rank-one]", blocking=False)
    run_again(lab, *whole(null_space, devices=("cpu", "cuda")))
    assert on_h100(lab).verdict == "good"


def test_the_report_blames_no_fault_that_these_versions_lack(lab):
    add_stored(lab, "full")
    table = lab.write_report()
    page = lab.read(f"cells/{CELL}.html")
    assert "The probe has changed since this run" in Page(page).text
    for text in (page, lab.read("probes.html"), lab.read("table.md"), lab.read("junit.xml"), for_terminal(table)):
        assert not any(part in text for part in OLD_ADVICE)
    _cpu, gpu = release_sheets.sheets(table, ())
    faults = {track.id: [fault.id for fault in track.faults] for track in gpu.failing}
    assert (faults[RANK_ONE], faults["threads/first-linalg-call"]) == ([], ["lazy-linalg-threads"])


def test_the_faults_seen_there_are_told_there_and_make_nothing_risky(lab):
    verdicts = lab.table().rows[0].verdicts
    assert [verdict.verdict for verdict in verdicts.values()] == ["likely"] * 3
    seen = {fault.id for fault in shipped() if fault.advisory and fault.known_in}
    told = {name: {reason.id for reason in verdict.reasons} & seen for name, verdict in verdicts.items()}
    assert told["h100"] | told["cpu"] == seen
    assert told["a100"] == {"attention-huge-mask"}  # its report names every GPU from sm80 on


def test_the_sweeps_failures_lead_to_their_reports(lab):
    add_stored(lab, "full")
    _cpu, gpu = release_sheets.sheets(lab.table(), ())
    faults = {track.id: [fault.id for fault in track.faults] for track in gpu.failing}
    assert (faults["sweep/avg_pool2d"], faults["sweep/mm"]) == (["avg-pool-channels-last"], [])
    text = summary(stored("full"))
    assert all(f"issues/{number}" in text for number in (188344, 183484))
