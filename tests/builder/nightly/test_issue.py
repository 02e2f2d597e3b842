"""From made-up results to the issue, on a stand-in for GitHub."""

from datetime import timedelta

import pytest
from markdown_it import MarkdownIt

from builder.cli.main import torchmatrix
from builder.errors import Outage
from builder.matrix.origin import Commit
from builder.nightly import history, issue, steps
from builder.nightly.github import GitHub as Client
from builder.nightly.issue_text import describe
from builder.nightly.night import Night
from builder.results.store import Store
from tests.builder.report.lab import H100, HOSTILE, V100, Lab, healthy
from tests.support.evidence import probe
from tests.support.github import GitHub

MATRIX = """
    version: 1
    bases: {cu121: "nvidia/cuda:12.1.1-base-ubuntu22.04"}
    targets: {v100: V100}
    defaults: {cuda: cu121, torch: "2.4"}
    matrix:
      - {name: one, waive: [{probe: fft, reason: Unused}]}
      - {name: two, targets: []}
"""
NUMPY = probe("error", id="identity/numpy", message="Numpy is not available")
CODE = ("fence", "code_inline")
EIGH = probe("error", message="It did not converge")


def failed_tests(*names, traceback="assert 1 == 2"):
    """The tests stand in a built-in probe, which needs no files."""
    return probe("error", tests=[{"id": name, "outcome": "failed", "traceback": traceback} for name in names])


class Nights(Lab):
    def night(self, *probes, broken=(), numpy="1.26", **fields):
        """Cell `one` has these probes' outcomes, in a new image. With `outcome=None` it sends nothing."""
        started = self.now()
        self.build("two")
        self.run("two", *healthy())
        if "outcome" not in fields:
            self.build("one")
            self.run("one", *healthy(), *probes, environment={"packages": {"numpy": numpy}}, **fields)
        elif fields["outcome"]:
            self.run("one", **fields)
        return self.tell(started, broken)

    def tell(self, started, broken=()):
        self.found = Night.of(self.project, self.table(), started, list(broken))
        text = describe(self.found, "https://github.example/actions/runs/1")
        issue.update(Client(), "abc", text)
        return text

    def exit_code(self, *options):
        arguments = ["report", "--matrix", str(self.root / "matrix.yaml"), "--fail-on", "failure", *options]
        return torchmatrix.main(arguments, standalone_mode=False)


@pytest.fixture
def github(monkeypatch, tmp_path):
    with GitHub() as github:
        variables = {"GH_TOKEN": "issues=write", "RUNNER_TEMP": tmp_path / "temp", "TORCHMATRIX_CACHE": tmp_path / "c"}
        for name, value in (github.variables | variables).items():
            monkeypatch.setenv(name, str(value))
        yield github


@pytest.fixture
def lab(github, tmp_path):
    return Nights(tmp_path, MATRIX)


def test_one_issue_is_edited_told_of_news_closed_and_opened_again(lab, github):
    lab.night()
    assert github.issues == []
    lab.night(NUMPY, numpy="2.0")
    (ours,) = github.issues
    lab.night(NUMPY, numpy="2.1")
    assert "numpy 1.26 to 2.0`" in ours["body"]
    assert ours["comments"] == []

    lab.night(NUMPY, EIGH)
    (comment,) = ours["comments"]
    assert ("eigh/rank-one" in comment, "identity/numpy" in comment) == (True, False)
    lab.night(EIGH)
    assert (ours["state"], "Numpy is not" in ours["body"], len(ours["comments"])) == ("open", False, 1)
    lab.night()
    assert ours["state"] == "closed"
    lab.night(EIGH)
    assert (github.issues, ours["state"], len(ours["comments"])) == ([ours], "open", 2)


def test_a_release_that_does_not_lock_is_named(lab):
    lab.night()
    lab.write_matrix(MATRIX.replace("{name: one,", "{name: one, torch: '2.5',"))
    markdown = lab.night(outcome="resolve-failed", environment={"torch": None}).markdown
    assert "It fails with torch `2.5`" in markdown


def test_the_commit_that_broke_it_is_named_on_later_nights_too(lab):
    home = "https://github.com/team/demo"
    commits = [Commit(digit * 40, "Thank @someone for #12", repository=home, parent="1" * 40) for digit in "123"]
    lab.night(commit=commits[0])
    lab.night(NUMPY, commit=commits[1])
    markdown = lab.night(NUMPY, commit=commits[2]).markdown
    assert f'came with commit [`2222222`](<{home}/commit/{"2" * 40}>) `"Thank @someone for #12"`' in markdown


@pytest.mark.parametrize(("outcome", "is_blamed"), [("build-failed", True), ("resolve-failed", False)])
def test_a_lock_that_fails_is_not_blamed_on_an_edit(lab, outcome, is_blamed):
    lab.night()
    lab.write_matrix(MATRIX.replace("{name: one,", "{name: one, env: {OTHER: inputs},"))
    assert ("Edited: the files or settings" in lab.night(outcome=outcome).markdown) == is_blamed


def test_an_issue_that_a_user_closed_stays_so_until_another_test_fails(lab, github):
    lab.night(failed_tests("test_a"))
    (ours,) = github.issues
    ours |= {"state": "closed", "body": ours["body"].replace("\n", "\r\n")}
    lab.night(failed_tests("test_a"))
    assert (ours["state"], ours["comments"]) == ("closed", [])
    lab.night(failed_tests("test_a", "test_b"))
    assert ours["state"] == "open"
    assert "test_b" in ours["comments"][0]


@pytest.mark.parametrize(
    "trouble",
    [{"outcome": "outage", "message": "The disk is full."}, {"outcome": None}, {"broken": ["gpu"]}],
    ids=["an outage", "no result", "a broken job"],
)
def test_an_outage_neither_opens_nor_closes_it_and_makes_no_old_failure_new(lab, github, trouble):
    assert not lab.night(**trouble).is_complete
    assert github.issues == []
    lab.night(NUMPY)
    (ours,) = github.issues
    lab.night(**trouble)
    assert (ours["state"], "## Outage" in ours["body"]) == ("open", True)
    lab.night(NUMPY)
    assert (ours["comments"], "## Outage" in ours["body"]) == ([], False)


def test_an_earlier_builds_failure_stays_in_the_issue_while_an_outage_hides_it(lab, github):
    lab.night(NUMPY)
    (ours,) = github.issues
    lab.build("one")
    assert lab.night(outcome=None).failures == {}
    assert (ours["state"], "Numpy is not available" in ours["body"]) == ("open", True)
    lab.night(NUMPY)
    assert ours["comments"] == []


def test_a_blocking_probe_that_could_not_run_is_no_green_night(lab):
    lab.night(probe("skipped", unmet=True))
    assert lab.found.outages == ["one: These blocking probes did not run: eigh/rank-one."]


@pytest.mark.parametrize(("cell", "gpu", "counts"), [("one", V100, True), ("two", V100, False), ("two", H100, True)])
def test_a_gpus_failure_does_not_end_by_a_night_on_which_its_probe_could_not_run(lab, github, cell, gpu, counts):
    for outcome in (probe("error", "cuda"), probe("skipped", "cuda", unmet=True)):
        started = lab.now()
        lab.build(cell)
        for name in ("one", "two"):
            lab.run(name, *healthy())
        lab.run(cell, *healthy("cuda"), outcome, gpu=gpu)
        text = lab.tell(started)
    assert ("did not run on the" in text.markdown) == counts
    assert [each["state"] for each in github.issues] == ["open"] * counts


def test_other_issues_stay_and_that_of_an_earlier_workflow_is_taken_over(lab, github):
    usual = {"labels": [issue.LABEL], "title": "Nightly regression", "body": "# Changes"}
    earlier = github.add_issue(**usual)
    others = [
        github.add_issue(**usual | {"title": "A user's", "body": None}),
        github.add_issue(**usual | {"body": "<!-- torchmatrix other: -->"}),
        github.add_issue(**usual | {"body": "<!-- torchmatrix abc: -->", "state": "closed", "locked": True}),
        github.add_issue(**usual | {"pull_request": {}}),
    ]
    before = repr(others)
    lab.night(NUMPY)
    assert (repr(others), len(github.issues)) == (before, 5)
    assert "Numpy is not available" in earlier["body"]


def test_without_issues_it_says_so_and_a_refusal_is_an_outage(lab, github, capsys, monkeypatch):
    github.has_issues = False
    lab.night(NUMPY)
    assert "::notice title=No issue::" in capsys.readouterr().out
    github.has_issues = True
    monkeypatch.setenv("GH_TOKEN", "issues=read")
    with pytest.raises(Outage, match=r"403.*Check the job's `permissions`"):
        lab.night(NUMPY)


def test_the_users_text_stays_in_code_marks(lab, github):
    text = f"@everyone #12 ` ``` ````\n```\n~~~\n@everyone </details> ghp_{'a1B2' * 9} {'`' * 3000} {HOSTILE}"
    lab.night(failed_tests("test"))
    lab.night(failed_tests(text, traceback=text), probe("error", id="identity/numpy", message=text), numpy=text)
    lab.night(outcome="build-failed", message=text)
    lab.night(outcome="outage", message=text)
    (ours,) = github.issues
    assert len(ours["comments"]) == 2
    lab.night(failed_tests(text, traceback=text), numpy=text, broken=["gpu"])
    for markdown in (ours["body"].partition("\n")[2], *ours["comments"]):
        blocks = MarkdownIt().parse(markdown)
        tokens = [token for block in blocks for token in block.children or [block]]
        assert [token for token in tokens if "@everyone" in token.content and token.type not in CODE] == []
        assert "a1B2" not in markdown
    assert MarkdownIt().parse(ours["body"])[-2].content.startswith("The nightly rewrites")
    assert "@everyone" in ours["body"]


def test_very_many_long_failures_fit_and_are_told_of_once(github, tmp_path):
    names = [f"cell-{number}" for number in range(14)]
    lab = Nights(tmp_path, MATRIX.partition("      - ")[0] + "".join(f"      - {{name: {name}}}\n" for name in names))
    started = lab.now()
    for name in names:
        tests = [f"{name}::test_{number}" for number in range(100)]
        lab.run(name, *healthy(), failed_tests(*tests, traceback=f"{'é' * 900}\n" * 50 + f"Error in {name}"))
    lab.tell(started)
    lab.tell(started)
    (ours,) = github.issues
    assert len(ours["body"].encode()) < 65_536
    assert ("Error in cell-0" in ours["body"], "cell-13`." in ours["body"], ours["comments"]) == (True, True, [])


def test_report_fails_for_as_long_as_a_blocking_failure_stands(lab):
    lab.night(probe("wrong", id="fft/transforms"), probe("wrong", id="linalg/lstsq-rank", blocking=False))
    assert lab.exit_code() == 0
    lab.night(NUMPY)
    lab.night(NUMPY)
    assert (lab.exit_code("--since", "previous"), lab.exit_code("--cell", "two")) == (1, 0)
    lab.night(outcome="outage")
    assert (lab.exit_code(), lab.exit_code("--fail-on", "outage")) == (1, 3)
    lab.night(outcome="resolve-failed")
    assert lab.exit_code() == 1
    lab.night()
    assert lab.exit_code() == 0


@pytest.mark.parametrize(("cell", "gpu", "counts"), [("one", V100, True), ("two", V100, False), ("two", H100, True)])
def test_a_gpu_counts_unless_the_cells_targets_leave_it_out(lab, cell, gpu, counts):
    started = lab.now()
    lab.night()
    lab.run(cell, *healthy("cuda"), probe("wrong", "cuda"), gpu=gpu)
    assert bool(lab.tell(started).failures) == counts


def test_a_failure_in_one_gpu_runners_own_build_counts_for_that_night(lab):
    started = lab.now()
    lab.night()
    for gpu, status in ((V100, "error"), (H100, "pass")):
        lab.build("one")
        lab.run("one", *healthy("cuda"), probe(status, "cuda"), gpu=gpu)
    assert list(lab.tell(started).failures.values()) == ["one: eigh/rank-one on the V100 with driver 535"]
    assert not lab.night().failures


def test_a_published_image_that_fails_counts(lab):
    lab.publish(published := lab.run("one", *healthy()))
    started = lab.now()
    lab.night()
    lab.run("one", *healthy(), NUMPY, image=published.image, role="published")
    assert list(lab.tell(started).failures.values()) == ["one (published): identity/numpy on the CPU"]


def test_the_history_forgets_old_nights_but_not_how_a_failure_began(lab, monkeypatch):
    for numpy, probes in (("1.25", []), ("1.26", []), ("2.0", [NUMPY]), ("2.1", [NUMPY])):
        lab.night(*probes, numpy=numpy)
    a_month_later = lab.now() + timedelta(days=30)
    monkeypatch.setattr(history, "now", lambda: a_month_later)
    lab.night(NUMPY, numpy="2.2")
    kept = Store(history.pack(lab.project, lab.store, steps.runs_behind_failures(lab.found)) / "results")
    runs = [kept.load(run) for run in kept.summaries()]
    assert [run.environment.packages["numpy"] for run in runs if run.cell == "one"] == ["1.26", "2.0", "2.2"]
    assert {record.image for record in kept.records()} == {run.image for run in runs}


def test_the_history_holds_the_badge(lab):
    lab.night()
    lab.write_report()
    badge = history.pack(lab.project, lab.store, []) / "report/badge.svg"
    assert "torch: 2.4 works on CPU" in badge.read_text("utf-8")
