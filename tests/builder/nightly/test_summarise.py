"""The step that ends a night: its exit code, and what it leaves for the artifact `report`."""

import pytest

from builder.errors import Outage
from builder.nightly import steps
from tests.builder.report.lab import Lab, healthy

MATRIX = """
    version: 1
    matrix: [{name: one, cuda: cu121, torch: "2.4"}]
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A night on which all passed."""
    (tmp_path / "checkout").mkdir()
    variables = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "TORCHMATRIX_CACHE")}
    variables |= dict.fromkeys(("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"), "any")
    variables |= {"RUNNER_TEMP": tmp_path, "STARTED": "2026-03-01T00:00:00+00:00"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    lab = Lab(tmp_path / "checkout", MATRIX)
    lab.run("one", *healthy())
    return lab


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_whole_site_goes_to_pages_and_none_of_the_users_files(lab, tmp_path):
    lab.write_report(since="previous")
    written = files_in(lab.report)
    for name in ("budget.md", "cells/notes.txt"):
        (lab.report / name).write_text("Not for strangers.")
    assert steps.summarise(lab.project, "cell=success") == 0
    assert files_in(tmp_path / "site/report") == written


def test_a_result_that_keeps_everything_from_being_published_is_no_green_night(lab):
    assert steps.summarise(lab.project, "publish=success") == 0
    (lab.root / "results/metrics.json").write_text("{")
    assert steps.summarise(lab.project, "cell=success") == 0
    assert steps.summarise(lab.project, "publish=success") == Outage.exit_code
