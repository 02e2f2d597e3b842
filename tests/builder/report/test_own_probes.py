"""The user's tests and figures, in the terminal, junit.xml and the browser."""

import re
from xml.etree import ElementTree

import click
import pytest

from builder.matrix import own_probes
from builder.pipeline.installation_evidence import _probes_failed
from builder.report.text import for_terminal
from builder.results.models import Probe
from builder.results.tracebacks import Tracebacks
from tests.builder.report.lab import HOSTILE, SHOWN_AS, Lab, healthy
from tests.builder.report.test_browser import CONTRAST
from tests.support.evidence import own, probe

MATRIX = """
    version: 1
    bases: {cu121: b}
    defaults: {cuda: cu121, probes: [{name: tests, pytest: tests}, {name: train, command: "true"}]}
    matrix:
      - {name: old, torch: "2.1"}
      - {name: new, torch: "2.4"}
      - {name: waived, torch: "2.5", waive: [{probe: user/tests, reason: Known}]}
"""
TRACEBACK = f"tests/test_a.py:7: in test_sum\n    assert total({'x, ' * 60}) == 3\nE   assert 2 == 3 {HOSTILE}"
BROKEN_FIXTURE = "conftest.py:3: in model\nE   OSError: no weights"
FAILING = [
    {"id": "tests/test_a.py::test_sum", "outcome": "failed", "message": "assert 2 == 3", "traceback": TRACEBACK},
    {"id": "t::b[1]", "outcome": "error", "message": "OSError: no weights", "traceback": BROKEN_FIXTURE},
    {"id": "t::b[2]", "outcome": "error", "message": "OSError: no weights", "traceback": BROKEN_FIXTURE},
    {"id": "t::c", "outcome": "skipped", "message": "needs a GPU"},
]
FAILING[0]["output"] = "step 1 of 2"
FAILED = probe(
    "wrong",
    id="user/tests",
    message="1 failed, 2 errors, 1 skipped\nFAILED tests/test_a.py::test_sum: assert 2 == 3",
    tests=FAILING,
    test_counts={"failed": 1, "error": 2, "skipped": 1},
)
PASSING = [{"id": test["id"], "outcome": "passed"} for test in FAILING]
PASSED = probe(id="user/tests", message="4 passed", tests=PASSING, test_counts={"passed": 4})


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("own"), MATRIX)
    version = own_probes.versions(lab.project.file, lab.project.matrix.cells[0]).by_source["tests"]
    for cell, tests, loss in (("old", PASSED, 0.25), ("new", FAILED, "nan"), ("waived", FAILED, 1 / 3)):
        figures = {"train": {"loss": loss}, HOSTILE: HOSTILE}
        train = probe(id="user/train", seconds=1.5, peak_memory=310e6, figures=figures)
        lab.run(cell, *healthy(), tests, train, own=own(version, "tests", "train"))
    lab.write_report()
    return lab


def test_the_terminal_tells_a_traceback_once_and_puts_cells_side_by_side(reported, monkeypatch):
    monkeypatch.setenv("COLUMNS", "130")
    text = click.unstyle(for_terminal(reported.table()))
    assert (text.count("assert 2 == 3"), text.count("no weights")) == (1, 1), text
    assert (
        "    FAILED tests/test_a.py::test_sum\n        tests/test_a.py:7: in test_sum\n            assert total("
        in text
    )
    rows = [re.split(r" {2,}", line.strip()) for line in text.splitlines()]
    assert ["train.loss", "0.25", "nan", "0.333333"] in rows
    assert ["tests failed", "-", "1", "1"] in rows
    assert ["peak memory", "310 MB", "310 MB", "310 MB"] in rows
    assert ["tests/test_a.py::test_sum", "passed", "failed", "failed"] in rows
    assert "\x00" not in text


def test_a_run_tells_a_traceback_once_for_all_cells_and_devices():
    tracebacks = Tracebacks()
    probes = [Probe(**FAILED | {"device": device}) for device in ("cpu", "cuda")]
    first, second = (str(_probes_failed(cell, probes, [], tracebacks)) for cell in "ab")
    assert (first.count("in test_sum"), second.count("in test_sum")) == (1, 0)
    assert "As told above: tests/test_a.py::test_sum, t::b[1], t::b[2]" in second


def test_junit_has_a_case_for_each_test(reported):
    suites = {suite.get("name"): suite for suite in ElementTree.fromstring(reported.read("junit.xml"))}
    kinds = {
        cell: [[part.tag for part in case] for case in suites[f"{cell} on cpu user/tests"]]
        for cell in ("old", "new", "waived")
    }
    assert kinds == {
        "old": [[]] * 4,
        "new": [["failure", "system-out"], ["error"], ["error"], ["skipped"]],
        "waived": [["skipped", "system-out"], ["skipped"], ["skipped"], ["skipped"]],
    }
    assert suites["new on cpu user/tests"][0][0].text == TRACEBACK.replace(HOSTILE, SHOWN_AS)
    assert "assert 2 == 3" not in ElementTree.tostring(suites["new on cpu"], encoding="unicode")


def test_in_a_browser_a_result_leads_to_its_traceback(reported, browser):
    with browser.new_context(viewport={"width": 340, "height": 700}) as context:
        page = context.new_page()
        page.goto((reported.report / "probes.html").as_uri())
        assert page.locator("#own tr", has_text="train.loss").locator("td").all_inner_texts() == [
            "0.25",
            "nan",
            "0.333333",
        ]
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        page.locator("#own a.blocking").click()
        page.wait_for_url("**/cells/new.html#probe~cpu~user/tests")
        shown = page.locator("tbody:target pre").filter(visible=True).all_inner_texts()
        assert shown == [TRACEBACK.replace(HOSTILE, SHOWN_AS), BROKEN_FIXTURE]
        assert page.inner_text("#probes").count("assert 2 == 3") == 1
        page.get_by_text("What it printed").click()
        assert "step 1 of 2" in page.inner_text("tbody:target")
        assert "310 MB" in page.inner_text("[id='probe~cpu~user/train']")
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        assert page.evaluate(CONTRAST) >= 4.5
