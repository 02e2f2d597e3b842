"""An older run that is repeated writes nothing that lasts. `slow` replays such runs whole."""

import pytest
import yaml

from builder.nightly import history
from builder.nightly.github import GitHub as Client
from builder.nightly.reruns import is_overtaken
from builder.nightly.workflow import Workflow
from tests.support.actions import expand, is_due
from tests.support.github import Artifact, GitHub

WRITING = {"Publish", "Keep the history", "Open, update or close the issue"}


@pytest.mark.parametrize(
    ("branches", "attempt", "expected"),
    [
        (["trunk", "trunk"], 2, False),
        (["trunk", "trunk", "trial"], 2, False),
        (["trunk", "trunk", "trunk", "trial", "trial"], 2, True),
        (["trunk", "trunk", "trunk"], 1, False),
    ],
    ids=["the newest", "before another branch's", "before one on a later page", "a first attempt, while one waits"],
)
def test_only_a_later_run_on_its_branch_overtakes_a_repeat(monkeypatch, branches, attempt, expected):
    with GitHub(runs=dict(enumerate(branches, 1))) as github:
        variables = {"GH_TOKEN": "actions=read", "GITHUB_RUN_ID": "2", "GITHUB_RUN_ATTEMPT": str(attempt)}
        for name, value in (github.variables | variables).items():
            monkeypatch.setenv(name, value)
        assert is_overtaken(Client()) == expected


def test_the_history_is_the_newest_runs_whenever_it_was_uploaded(monkeypatch, tmp_path):
    uploads = [(1, b"first"), (2, b"second"), (2, b"second, repeated"), (1, b"first, repeated")]
    with GitHub(artifacts=[Artifact(run, "history", {"night": text}) for run, text in uploads]) as github:
        variables = {"GH_TOKEN": "actions=read", "GITHUB_REF_NAME": "trunk", "RUNNER_TEMP": str(tmp_path)}
        for name, value in (github.variables | variables).items():
            monkeypatch.setenv(name, value)
        assert (history.from_artifact(Client(), "history") / "night").read_text() == "second, repeated"


@pytest.mark.parametrize("publish", [False, True])
def test_an_overtaken_run_skips_the_steps_that_write_and_no_other(publish):
    job = yaml.safe_load(Workflow("matrix.yaml", ".", "docker", publish, pages=True).text())["jobs"]["report"]
    overtaken = {"env.ON_DEFAULT_BRANCH": "true", "steps.merge.outcome": "success"}
    overtaken |= {"steps.summary.outputs.packed": "true", "steps.summary.outputs.reported": "true"}
    newest = overtaken | {"steps.merge.outputs.newest": "true"}

    def skipped(context):
        return {step["name"] for step in job["steps"] if not is_due(step, context, all_went_well=True)}

    assert (skipped(newest), skipped(overtaken)) == (set(), WRITING if publish else WRITING - {"Publish"})
    assert [bool(expand(job["outputs"]["deploy"], context)) for context in (newest, overtaken)] == [True, False]
