import pytest

from builder.cells import CPU, Base, Cell, Target
from builder.evidence import Evidence, current_of
from builder.facts.gpus import parse
from builder.report.table import make_table
from builder.report.text import for_markdown, for_terminal
from builder.verdicts import Judge
from tests.support.evidence import probe, record, result

H100, H20 = ("NVIDIA H100 PCIe", "9.0"), ("NVIDIA H20", "9.0")
TARGET = Target("h100", parse("H100"), "535.216.01")
CELL = Cell("cell", Base("b", "b", "b"), "2.4", "cu121", "3.11", targets=(CPU, TARGET))
ON_GPU = probe(device="cuda")


def judge(cell, target, evidence):
    return Judge(cell, evidence).verdict(target)


def evidence(results, records=None):
    return Evidence(current_of(list(results), records or [record().model_copy(update=EARLY)], "now", "suite"), [], [])


EARLY = {"built": record().built}


def measured(*results, records=None):
    """The CPU's and the GPU's verdicts, where they are measured."""
    verdicts = [judge(CELL, target, evidence(results, records)) for target in CELL.targets]
    return tuple(verdict.verdict if verdict.evidence == "measured" else None for verdict in verdicts)


def test_a_pass_on_the_cpu_leaves_the_gpu_alone():
    assert measured(result(probe())) == ("good", None)
    assert measured(result(probe(), gpu=H100)) == ("good", None)


def test_a_wrong_number_stays_on_its_device():
    assert measured(result(probe("wrong"))) == ("bad", None)
    assert measured(result(probe("wrong"), ON_GPU, gpu=H100)) == ("bad", "good")
    assert measured(result(probe(), probe("wrong", "cuda"), gpu=H100)) == ("good", "bad")


def test_the_wrong_environment_is_not_good_on_the_gpu_either():
    assert measured(result(probe("error", id="identity/numpy"), ON_GPU, gpu=H100)) == ("bad", "bad")


def test_a_gpu_result_needs_the_same_model_and_driver_branch():
    assert measured(result(probe(), ON_GPU, gpu=H100)) == ("good", "good")
    assert measured(result(probe(), ON_GPU, gpu=H20)) == ("good", None)
    assert measured(result(probe(), ON_GPU, gpu=H100, driver="550.54")) == ("good", None)


@pytest.mark.parametrize(
    "change",
    [{"inputs": "old"}, {"suite": "old"}, {"image": "sha256:derived"}, {"selection": ["eigh"]}, {"outcome": "outage"}],
)
def test_what_cannot_earn_good(change):
    assert measured(result(probe(), **change)) == (None, None)


def test_skips_alone_earn_nothing():
    assert measured(result(probe("skipped"))) == (None, None)


@pytest.mark.parametrize(("status", "verdict"), [("wrong", "bad"), ("crash", "bad"), ("timeout", "good")])
def test_retrying_does_not_undo_a_wrong_answer_or_a_crash(status, verdict):
    assert measured(result(probe(status), selection=["eigh"]), result(probe())) == (verdict, None)


def test_an_advisory_failure_does_not_block():
    assert measured(result(probe(), probe("wrong", id="x/y", blocking=False))) == ("good", None)


def test_an_outage_changes_nothing():
    assert measured(result(probe()), result(probe("crash"), outcome="outage")) == ("good", None)


def test_a_cell_that_does_not_build_or_import_is_bad_everywhere():
    assert measured(result(outcome="build-failed", image=None)) == ("bad", "bad")
    assert measured(result(probe("crash", id="identity/import"))) == ("bad", "bad")


def test_a_later_build_clears_a_failed_one():
    failed = result(outcome="build-failed", image=None)
    assert measured(failed, records=[record()]) == (None, None)


def test_image_evidence_outranks_wheels():
    wheels = result(probe("wrong"), scope="wheels", image=None)
    assert judge(CELL, CPU, evidence([wheels])).scope == "wheels"
    verdict = judge(CELL, CPU, evidence([result(probe()), wheels]))
    assert (verdict.verdict, verdict.scope) == ("good", "image")


def test_a_substitute_counts_only_as_one():
    built = record(inputs="standin", origin="now", substitutes={"a": "b"})
    same = {"inputs": "standin", "origin": "now"}
    assert judge(CELL, CPU, evidence([result(probe(), scope="substitute", **same)], [built])).scope == "substitute"
    assert measured(result(probe(), scope="image", **same), records=[built]) == (None, None)


def test_a_probes_text_stays_text():
    found = evidence([result(probe("wrong", message="<b>a|b</b> [c](d) \x1b[2J"))])
    table = make_table([CELL], CELL.targets, {"cell": found})
    assert r"&lt;b&gt;a\|b&lt;/b&gt; \[c\](d)" in for_markdown(table)
    assert "\x1b[2J" not in for_terminal(table)


def test_a_venv_that_does_not_install_says_nothing_against_an_image():
    assert measured(result(probe()), result(outcome="build-failed", scope="wheels", image=None)) == ("good", None)
