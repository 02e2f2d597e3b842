"""The report names the project and the commits that were tested, and says which came with a change."""

import json

import jsonschema
import pytest

from builder.matrix.origin import Commit
from builder.report import news
from builder.report.write import compared
from builder.verdicts.new_results import parse_since
from tests.builder.report.lab import HOSTILE, SHOWN_AS, Lab, healthy
from tests.builder.report.pages import Page
from tests.support.evidence import probe
from tests.support.repositories import git

CELL = "cu121-torch2.4"
MATRIX = "version: 1\nmatrix: [{cuda: cu121, torch: '2.4', python: '3.11'}]\n"
REPOSITORY = "https://github.com/acme/widgets"
FIRST = Commit("a" * 40, "First", repository=REPOSITORY)
NEXT = Commit("b" * 40, "Drop the mask", repository=REPOSITORY, parent=FIRST.id)
LATER = Commit("c" * 40, "Tidy up", repository=REPOSITORY, parent=NEXT.id)
DIRTY = Commit(FIRST.id, "First", dirty=True, repository=REPOSITORY)
BROKEN = probe("error", id="identity/numpy")
FLAKY = "The build and the probes are the same, so suspect a flaky test, its data or the machine."


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, MATRIX)


def night(lab, commit, *probes, numpy="1.26.4", **fields):
    lab.run(CELL, *probes, commit=commit, environment={"packages": {"numpy": numpy}}, **{"own": {}} | fields)


def told(lab):
    _, changes = compared(lab.table(), parse_since("previous", lab.report))
    return " ".join(news.for_terminal(changes, []).split())


@pytest.mark.parametrize(
    ("before", "after", "fields", "expected"),
    [
        (
            FIRST,
            NEXT,
            {"own": {"tests": {"version": "2"}}},
            'It came with commit bbbbbbb "Drop the mask" (aaaaaaa..bbbbbbb). No package changed. '
            f"Edited: your probes or their files. {REPOSITORY}/compare/{FIRST.id}...{NEXT.id}",
        ),
        (
            FIRST,
            LATER,
            {"suite": "newer"},
            'It came with the commits aaaaaaa..ccccccc, which end at ccccccc "Tidy up". No package changed. '
            f"Edited: the built-in probes. {REPOSITORY}/compare/{FIRST.id}...{LATER.id}",
        ),
        (FIRST, FIRST, {"numpy": "2.0.2"}, "The commit is still aaaaaaa. Changed with it: numpy 1.26.4 to 2.0.2."),
        (FIRST, FIRST, {}, f"Neither the commit, aaaaaaa, nor any package changed. {FLAKY}"),
        (
            FIRST,
            DIRTY,
            {"own": {"tests": {"version": "2"}}},
            "The commit is still aaaaaaa. This run had uncommitted changes. No package changed. "
            "Edited: your probes or their files.",
        ),
        (
            None,
            NEXT,
            {"numpy": "2.0.2"},
            'The earlier run recorded no commit, and this one tested bbbbbbb "Drop the mask". '
            "Changed with it: numpy 1.26.4 to 2.0.2.",
        ),
        (None, None, {}, f"No package changed. {FLAKY}"),
    ],
)
def test_a_change_says_what_came_with_it(lab, before, after, fields, expected):
    night(lab, before, *healthy())
    night(lab, after, BROKEN, **fields)
    assert told(lab).partition("Compared with the run of 2026-03-01 01:00 UTC. ")[2] == expected


def test_a_run_that_left_the_probe_out_does_not_narrow_the_commits(lab):
    night(lab, FIRST, *healthy())
    night(lab, NEXT, probe(), selection=["eigh"])
    night(lab, None, probe(), selection=["eigh"])
    lab.write_report()
    night(lab, LATER, BROKEN)
    _, [change] = compared(lab.table(), parse_since(str(lab.report), lab.report))
    assert (change.compared.before, change.compared.after) == (FIRST, LATER)


def test_a_build_that_fails_before_its_lock_does_not_claim_equal_packages(lab):
    night(lab, FIRST, *healthy())
    lab.run(CELL, outcome="resolve-failed", commit=NEXT)
    assert "It came with commit bbbbbbb" in told(lab)
    assert "No package changed" not in told(lab)


def test_every_format_names_the_project_the_commit_and_the_earlier_run(lab):
    git(lab.root, "init", "--quiet")
    git(lab.root, "add", "matrix.yaml")
    git(lab.root, "commit", "--quiet", "--message", "Edit the docs")
    git(lab.root, "remote", "add", "origin", "https://me:hunter2hunter2@github.com/acme/widgets.git")
    head = git(lab.root, "rev-parse", "HEAD")
    hostile = Commit(NEXT.id, HOSTILE, repository=REPOSITORY, parent=FIRST.id)
    night(lab, FIRST, *healthy())
    failures = [probe("wrong", id="user/new"), probe("wrong", id="sweep/new", blocking=False)]
    night(lab, hostile, *healthy(), *failures, probe("wrong", id="ddp/unheard-of"))
    lab.write_report(since="previous")

    for name in ("index.html", f"cells/{CELL}.html"):
        page = Page(lab.read(name))
        assert f'widgets, tested at bbbbbbb "{SHOWN_AS}". This report was written at {head[:7]}.' in page.text
        links = {REPOSITORY, hostile.url, f"{REPOSITORY}/compare/{FIRST.id}...{NEXT.id}"}
        assert links <= set(page.values("href"))
        assert not page.values("onerror")
        for text in ("New blocking failure", "New advisory failure", "run of 2026-03-01 01:00 UTC"):
            assert text in page.text
    for name in ("table.md", "changes.md"):
        assert f"[widgets](<{REPOSITORY}>), tested at [bbbbbbb](<{hostile.url}>)" in lab.read(name)
        assert "<img" not in lab.read(name)
    table, changes = json.loads(lab.read("table.json")), json.loads(lab.read("changes.json"))
    assert table["project"] == changes["project"]
    assert (table["project"]["commit"]["id"], table["project"]["tested"][0]["id"]) == (head, NEXT.id)
    jsonschema.validate(table | changes, json.loads(lab.read("table.schema.json")))
    written = "".join(path.read_text("utf-8", "replace") for path in lab.report.rglob("*") if path.is_file())
    assert "hunter2" not in written
    assert str(lab.root) not in written


def test_a_quiet_night_still_dates_the_earlier_run(lab):
    night(lab, FIRST, *healthy())
    night(lab, NEXT, *healthy())
    lab.write_report(since="previous")
    assert "Since the run of 2026-03-01 01:00 UTC:\n\nNothing changed." in lab.read("changes.md")
    assert "Since the run of 2026-03-01 01:00 UTC" in lab.read("index.html")


def test_a_link_in_a_result_is_plain_http_or_left_out(lab):
    night(lab, Commit(FIRST.id, repository="javascript:alert(1)//"), *healthy())
    lab.write_report()
    assert "javascript:" not in lab.read("index.html") + lab.read("table.md")
