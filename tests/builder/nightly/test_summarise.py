"""The steps that end a night: their exit codes, and what they leave for the artifact `report`."""

from unittest.mock import Mock

import pytest

from builder.cli.main import torchmatrix
from builder.errors import Outage, Refused
from builder.nightly import steps
from builder.publish.publisher import Publisher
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


def run(lab, *words):
    return torchmatrix.main([*words, "--matrix", str(lab.root / "matrix.yaml")], standalone_mode=False)


def test_a_result_that_cannot_be_read_is_no_green_night(lab, tmp_path):
    assert (run(lab, "report", "--fail-on", "failure"), steps.summarise(lab.project, "cell=success")) == (0, 0)
    (lab.root / "results/metrics.json").write_text("{")
    assert (run(lab, "report"), run(lab, "report", "--fail-on", "failure")) == (0, 1)
    assert steps.summarise(lab.project, "cell=success") == Outage.exit_code
    assert "cannot be read: metrics.json" in (tmp_path / "GITHUB_STEP_SUMMARY").read_text()


def test_publishing_takes_a_refusal_but_neither_a_crash_nor_an_outage(lab, monkeypatch):
    def publish(error):
        monkeypatch.setattr(Publisher, "publish", Mock(side_effect=error))
        return run(lab, "nightly", "publish", "--to", "registry.example/images", "--require", "cpu")

    assert (publish(Refused("No.")), publish(Outage("Down."))) == (0, Outage.exit_code)
    with pytest.raises(KeyError):
        publish(KeyError("a bug"))
