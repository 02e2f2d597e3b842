"""`compare`: whether an upgrade is safe, and when a time has changed."""

import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from builder.cli.compare import command
from builder.errors import BadInput
from tests.builder.report.lab import H100, V100
from tests.builder.report.upgrading import FINDING, MATRIX, Upgrading, suite, train
from tests.support.evidence import own, probe

H100_FULL = Path(__file__).parents[3] / "results/reported/h100-torch2.11.json"
DATA = Path(__file__).parents[2] / "data"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    return Upgrading(tmp_path)


def run(*words):
    return CliRunner().invoke(command, list(map(str, words)), standalone_mode=False, catch_exceptions=False)


def data(*words):
    return json.loads(run(*words or ("old", "new"), "--format", "json").stdout)


def own_probe(name, *words, target="cpu"):
    [entry] = [entry for entry in data(*words)["targets"][target]["probes"] if entry["id"] == f"user/{name}"]
    return entry


def test_it_sets_two_cells_side_by_side(project):
    lab = Upgrading(project.path)
    packages = {"torch": "2.1.0", "numpy": "1.26.4", "six": "1.0", "gone": "1"}
    lab.probe("old", train(figures={"loss": 0.25}), environment={"packages": packages})
    packages = {"torch": "2.4.1", "numpy": "2.0.0", "six": "1.0", "came": "2"}
    worse = train(FINDING, figures={"loss": 0.5}, seconds=25.0), suite(b="failed")
    lab.probe("new", *worse, environment={"packages": packages})
    before = project.files()

    text = project.run("compare", "old", "new", env={"COLUMNS": "200"}).stdout
    assert "NOT SAFE on the CPU. Worse in B: user/tests, user/train.\n  user/train takes 150% more time in B." in text
    assert "Neither has run on v100, h100." in text
    assert "t.py::b: passed -> failed" in text
    assert "New in B: aten.linalg_lstsq on cpu, at train.py:12 (user/train)" in text
    assert "Cure: Pass driver='gelsd'." in text
    rows = [re.split(r" {2,}", line.strip()) for line in text.splitlines()]
    assert "Only in A: gone 1.\nOnly in B: came 2." in text
    assert ["numpy", "1.26.4", "2.0.0"] in rows
    assert ["loss", "0.25", "0.5"] in rows
    assert ["peak memory", "400 MB", "400 MB"] in rows
    assert not re.search("six|t.py::a|eigh|\x1b|\x00", text)

    back = project.run("compare", "new", "old", "--fail-on", "regression", "--fail-on", "cost").stdout
    assert "\nSAFE on the CPU." in back
    assert "Gone in B: aten.linalg_lstsq" in back
    project.run("compare", "old", "new", "--fail-on", "regression", code=1)
    project.run("compare", "old", "new", "--fail-on", "cost", code=1)
    assert project.files() == before


PLAIN = probe(id="user/train", seconds=10.0)
OTHER_CALL = FINDING | {"where": "train.py:40"}


@pytest.mark.parametrize(
    ("old", "new", "answer", "says"),
    [
        ([], [], "safe", "no blocking one got worse"),
        ([], [probe("crash")], "unsafe", "Worse in B: eigh/rank-one."),
        ([probe("wrong")], [probe("wrong")], "no-worse", "Fails in both: eigh/rank-one."),
        ([probe("wrong")], [probe("crash")], "unknown", "in different ways"),
        ([probe(id="linalg/lstsq-rank")], [probe("wrong", id="linalg/lstsq-rank")], "safe", "advisory or waived"),
        ([], [probe("skipped", unmet=True)], "unknown", "Not run in B: eigh/rank-one."),
        ([suite(a="failed")], [suite(b="failed")], "unsafe", "Worse in B: user/tests."),
        ([], [suite(b="skipped")], "unknown", "Left out tests in B"),
        ([train(FINDING)], [train(FINDING | {"error": 0.8})], "no-worse", "Fails in both: user/train."),
        ([train(FINDING)], [train(FINDING, OTHER_CALL)], "unsafe", "Worse in B: user/train."),
        ([train(FINDING, exit=None)], [train(FINDING, OTHER_CALL)], "unknown", "that A did not look for"),
        ([PLAIN], [train(FINDING)], "unknown", "only B ran under the audit"),
        ([train(FINDING)], [PLAIN], "unknown", "that B did not look for"),
    ],
)
def test_the_answer(lab, old, new, answer, says):
    lab.probe("old", *old)
    lab.probe("new", *new)
    on_cpu = data()["targets"]["cpu"]
    assert on_cpu["answer"] == answer, on_cpu["reasons"]
    assert says in " ".join(on_cpu["reasons"])


def test_a_finding_is_not_gone_where_its_operator_went_unchecked(lab):
    lab.probe("old", train(FINDING))
    lab.probe("new", train(unchecked=FINDING["operator"]))
    assert [finding["change"] for finding in own_probe("train")["findings"]] == ["only-a"]
    assert data()["answer"] == "unknown"


def test_a_lucky_retry_does_not_make_it_safe(lab):
    lab.probe("old")
    lab.probe("new", train(FINDING))
    lab.probe("new")
    assert data()["answer"] == "unsafe"


def test_a_cell_that_has_not_run_or_does_not_build(lab):
    lab.probe("old")
    assert data()["answer"] == "unknown"
    assert "run `torchmatrix run --cell new`" in run("old", "new").stdout
    assert [run("old", "new", "--fail-on", word).return_value for word in ("regression", "unknown")] == [0, 1]
    lab.run("new", outcome="build-failed", message="nvcc failed:\nmore", image=None)
    assert data()["targets"]["cpu"]["reasons"] == ["B does not resolve or build: nvcc failed."]


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ([10], [14], "within-noise"),
        ([10], [16], "more"),
        ([10], [6], "less"),
        ([0.1], [0.9], "within-noise"),
        ([10, 10.1, 10.2], [11.4, 11.5, 11.6], "more"),
        ([8, 10, 12], [14, 16, 18], "within-noise"),
        ([10, 10, 10, 10, 60], [12, 12, 12, 12, 12], "more"),
    ],
)
def test_a_time_has_to_differ_by_more_than_the_noise(lab, old, new, change):
    for cell, times in (("old", old), ("new", new)):
        for seconds in times:
            lab.probe(cell, train(seconds=seconds))
    cost = own_probe("train")["costs"]["seconds"]
    assert (cost["change"], sorted(cost["before"]), sorted(cost["after"])) == (change, old, new)


@pytest.mark.parametrize(
    ("slow", "fields", "says"),
    [
        (train(seconds=99), {"host": "its twin"}, "different machines"),
        (train(seconds=99), {"machine": "another kind"}, "different machines"),
        (train(seconds=99), {"machine": None}, "does not say which machine"),
        (PLAIN | {"seconds": 99}, {}, "only A ran under the audit"),
        (train(FINDING, seconds=99, exit=None), {}, "less of the work"),
    ],
)
def test_a_time_is_not_judged_where_something_else_may_be_the_cause(lab, slow, fields, says):
    lab.probe("old")
    lab.probe("new", slow, **fields)
    cost = own_probe("train")["costs"]["seconds"]
    assert (cost["change"], cost["after"]) == ("not-judged", [99])
    assert says in cost["text"]
    assert run("old", "new", "--fail-on", "cost").return_value == 0


def test_each_target_has_its_own_answer(lab):
    lab.probe("old", train(device="cuda", peak_gpu_memory=10**9), gpu=V100)
    lab.probe("old", gpu=H100)
    lab.probe("new", train(FINDING, device="cuda", peak_gpu_memory=3 * 10**9), gpu=V100)

    def answers(*words):
        return {name: target["answer"] for name, target in data("old", "new", *words)["targets"].items()}

    assert answers() == {"cpu": "safe", "v100": "unsafe", "h100": "unknown"}
    assert own_probe("train", target="v100")["costs"]["peak_gpu_memory"]["change"] == "more"
    lab.probe("new", gpu=H100)
    assert answers("--target", "H100") == {"cpu": "safe", "h100": "safe"}
    assert answers("--target", "cpu") == {"cpu": "safe"}
    lab.probe("new", probe("error", id="identity/numpy"))
    assert answers("--target", "h100") == {"cpu": "unsafe", "h100": "unknown"}


def test_cells_with_other_probes_still_share_this_one(lab):
    more = "[{name: tests, pytest: tests}, {name: train, command: python train.py, audit: true}, {name: c, command: c}]"
    lab.write_matrix(MATRIX.replace('torch: "2.4"', f'torch: "2.4", probes: {more}'))
    lab.probe("old")
    lab.probe("new")
    assert not own_probe("train")["probe_differs"]
    assert data()["targets"]["cpu"]["reasons"] == [
        "Not run in B: user/c.",
        "`torchmatrix run --cell new` runs what is left.",
    ]


def test_two_runs_of_one_cell_around_an_edit_of_its_requirements(lab):
    first = lab.probe("old", train(FINDING))
    lab.build("old")
    moved = train(FINDING | {"where": "train.py:13"}, seconds=30)
    second = lab.probe("old", moved, suite(a="failed"), own=own("edited", "tests", "train"))
    (lab.root / "matrix.yaml").write_text("not: [a matrix")
    files = lab.file_of(first), lab.file_of(second)

    entry = own_probe("train", *files)
    assert (entry["probe_differs"], entry["findings"][0]["change"]) == (True, "stays")
    assert entry["costs"]["seconds"]["change"] == "more"
    assert "user/tests: pass -> wrong, but its files or its entry differ too" in run(*files).stdout
    assert data(*files)["answer"] == "unsafe"


def test_the_answer_for_a_narrowed_run_says_so(lab):
    files = [lab.file_of(lab.probe(cell, selection=["user"])) for cell in ("old", "new")]
    assert "B ran only user, so the answer is only about those." in data(*files)["targets"]["cpu"]["reasons"]


def test_files_of_doctor_and_of_an_earlier_release(lab):
    [stored] = (DATA / "stored/1/results").glob("*.json")
    assert data(stored, stored)["answer"] == "safe"
    on_h100 = data(DATA / "h100/blocking.json", H100_FULL)
    assert list(on_h100["targets"]) == ["cpu", "H100"]

    (lab.root / "as-printed.json").write_text(f"[{stored.read_text()}]", "utf-16")
    assert data("as-printed.json", stored)["packages"] == []
    across = data(stored, H100_FULL)
    assert across["targets"]["H100"]["reasons"][0] == "A has not run there."
    assert "torch" in [part["name"] for part in across["software"]]


@pytest.mark.parametrize(
    ("content", "words", "says"),
    [
        (None, ["nwe"], "'nwe' is neither a cell nor a file. Did you mean 'new'?"),
        (None, ["."], "is a folder"),
        ("", ["b.json"], "b.json does not exist. Did you mean a.json?"),
        (None, ["new", "--target", "v10"], "Did you mean 'v100'?"),
        ("", ["a.json"], "a.json cannot be compared: it is damaged"),
        ("[]", ["a.json"], "a.json is not a result"),
        ('{"schema": 1, "findings": []}', ["a.json"], "it is what `audit` wrote"),
        ('{"schema": 2, "probes": []}', ["a.json"], "upgrade torchmatrix"),
        pytest.param("[" * 100_000, ["a.json"], "a.json cannot be compared", id="deep"),
    ],
)
def test_bad_input_is_named(lab, content, words, says):
    if content is not None:
        (lab.root / "a.json").write_text(content)
    with pytest.raises(BadInput, match=re.escape(says)):
        run("old", *words)


def test_a_cell_needs_its_matrix_and_a_file_holds_one_cell(lab):
    results = [json.loads(lab.probe(cell).text()) for cell in ("old", "new")]
    (lab.root / "both.json").write_text(json.dumps(results))
    with pytest.raises(BadInput, match="several cells: old, new"):
        run("old", "both.json")
    shutil.move(lab.root / "matrix.yaml", lab.root / "elsewhere.yaml")
    with pytest.raises(BadInput, match="name the matrix with --matrix"):
        run("old", "new")
