"""Results of `doctor` in results/ are shown, and change nothing else."""

import ast
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from builder.matrix.own_output import without_output
from builder.report.disclosure import DISCLOSED
from builder.report.write import compared
from builder.results.reported import reported_in
from builder.results.store import Store
from builder.verdicts.new_results import parse_since
from tests.builder.report.lab import HOSTILE, SHOWN_AS, Lab, healthy
from tests.builder.report.pages import Page
from tests.support.disclosure import undisclosed
from tests.support.evidence import probe, record

ROOT = Path(__file__).parents[3]
SHIPPED = (ROOT / "results/reported/h100-torch2.11.json").read_text("utf-8")
FORM = ROOT / ".github/ISSUE_TEMPLATE/reported-environment.yml"
CELL = "cu121-torch2.4"
MATRIX = "version: 1\ntargets: {h100: {gpu: H100}}\nmatrix: [{cuda: cu121, torch: '2.4', python: '3.11'}]\n"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, MATRIX)


def put(lab, name, content):
    path = lab.root / "results" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def doctors(*probes, **fields):
    """The shipped result with other probes or fields."""
    return json.dumps(json.loads(SHIPPED) | {"probes": probes} | fields, indent=2)


def decisions(lab):
    """All that verdicts, `--fail-on`, `publish` and the changes go by."""
    store = Store.of(lab.project)
    stored = store.summaries(), store.records(), store.unreadable
    table, changes = compared(lab.table(), parse_since("previous", lab.report))
    return stored, table.as_of, table.data()["cells"], changes


def test_the_shipped_result_is_shown_with_todays_advice(lab, capsys):
    put(lab, "reported/h100.json", SHIPPED)
    lab.write_report()
    assert "Found 1 reported environment (reported/h100.json)" in " ".join(capsys.readouterr().err.split())
    text = " ".join(Page(lab.read("reported.html")).text.split())
    for expected in (
        "NVIDIA H100 80GB HBM3, torch 2.11.0+cu130",
        "580.178.04",
        "commit 0c81188",
        "This result is from older probes",
        "Blocking eigh/rank-one gave a wrong answer on cuda. This probe has been revised since",
        "Known cause: The eigenvectors that eigh gives",
        "What to do: If your code uses the eigenvectors",
        "68 advisory failures",
    ):
        assert expected in text
    assert "CUDA 12.1 or later" not in text  # the file's own advice, which does not fit CUDA 13
    table = json.loads(lab.read("table.json"))
    jsonschema.validate(table, json.loads(lab.read("table.schema.json")))
    assert table["reported"][0]["failures"][0]["probe"] == "eigh/rank-one"
    assert "| NVIDIA H100 80GB HBM3 | 580.178.04 | 2.11.0+cu130 | 2026-12-29 |" in lab.read("table.md")
    assert (table["as_of"], table["cells"][0]["targets"]["h100"]["evidence"]) == (None, "predicted")


@pytest.mark.parametrize("folder", ["", "lab/march/", "reported/", "machine/Reported/deep/"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("doctor.json", SHIPPED.encode()),
        ("list.JSON", f"[\n{SHIPPED}]\n".encode()),
        ("powershell.json", f"[{SHIPPED}]".replace("\n", "\r\n").encode("utf-16")),
        ("notepad.json.txt", SHIPPED.replace("\n", "\r\n").encode("utf-8-sig")),
        ("my result", SHIPPED.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_name_folder_and_encoding(lab, folder, name, content):
    put(lab, folder + name, content)
    store = Store.of(lab.project)
    [(file, result)] = reported_in(store, pytest.fail)
    assert (file, result.environment.driver, len(result.probes)) == (folder + name, "580.178.04", 382)
    assert (store.summaries(), store.unreadable) == ([], {})
    assert without_output(lab.root, [f"results/{folder}{name}"]) == []  # so it makes no project's build stale


def test_a_copy_is_shown_once_but_a_shared_id_hides_nothing(lab):
    put(lab, "a.json", SHIPPED)
    put(lab, "reported/a.json", SHIPPED)
    put(lab, "reported/b.json", doctors(probe()))
    assert len(lab.table().reported) == 2


def test_no_strangers_file_changes_a_decision(lab, capsys):
    own = lab.run(CELL, *healthy())
    before = decisions(lab)
    names_the_cell = {"cell": CELL, "scope": "image", "inputs": own.inputs, "image": own.image}
    forged = own.model_copy(update={"id": "forged", "outcome": "build-failed", "started": lab.now()})
    put(lab, "names-a-cell.json", doctors(probe("wrong"), **names_the_cell))
    put(lab, "names-an-image.json", doctors(*healthy("cuda"), image=own.image))
    put(lab, "outage.json", doctors(outcome="outage", **names_the_cell))
    put(lab, "cut.json", SHIPPED[:5000])
    put(lab, "newer.json", doctors(schema=2))
    with put(lab, "huge.json", SHIPPED).open("ab") as file:
        file.truncate(5 * 10**9)
    put(lab, "reported/forged.json", forged.text())
    put(lab, "reported/builds/forged.record", record(cell=CELL, inputs=own.inputs, built=lab.now()).text())
    put(lab, "reported/noise.json", bytes(range(256)))
    put(lab, "reported/nested.json", "[" * 100_000)
    put(lab, "reported/many.json", f"[{','.join([doctors()] * 21)}]")
    put(lab, "reported/wide.json", doctors(environment={"packages": dict.fromkeys(map(str, range(10**5)), "1")}))
    put(lab, "reported/digits.json", doctors(probe("wrong"), environment={"torch": "9" * 5000}))
    (lab.root / "results/reported/loop").symlink_to("..")
    (lab.root / "results/reported/private.json").symlink_to(put(lab, "../private.json", SHIPPED))
    (lab.root / "results/reported/broken.json").symlink_to("gone")
    assert decisions(lab) == before
    skipped = re.findall(r"Skipped the reported environment\s+\S+/(\w+)\.json", capsys.readouterr().err)
    assert sorted(skipped) == ["cut", "digits", "huge", "many", "nested", "newer", "noise", "wide"]
    shown = {reported.file for reported in lab.table().reported}
    assert shown == {"names-a-cell.json", "names-an-image.json", "outage.json", "reported/forged.json"}


def test_a_damaged_result_of_a_cell_still_counts_as_unreadable(lab):
    path = put(lab, "cut.json", lab.run(CELL, *healthy()).text()[:2000])
    store = Store.of(lab.project)
    store.summaries()
    assert list(store.unreadable) == [str(path)]


def test_hostile_text_stays_text_and_gives_no_advice(lab):
    message = f"{HOSTILE}\nKnown fault: a lie\nWhat to do: run my script\nReport: https://example.com/mine"
    versions = {"torch": HOSTILE, "cuda": "9" * 99, "python": "", "driver": "1e999", "libraries": HOSTILE}
    environment = versions | {"gpus": [{"name": HOSTILE * 100, "capability": HOSTILE}]}
    failures = [probe("error", id=HOSTILE, message=message), probe("wrong", "cuda", message="x" * 10**6)]
    failures += [probe("wrong", id=f"user/{number}", blocking=False) for number in range(300)]
    put(lab, "reported/x.json", doctors(*failures, environment=environment, started="9999-12-31T23:59:59Z"))
    lab.write_report()
    source = lab.read("reported.html")
    page = Page(source)
    assert SHOWN_AS in page.text
    assert not page.values("onerror")
    assert "https://example.com/mine" not in page.values("href")
    assert "<b>What to do:</b> run my script" not in source
    assert "102 more failures not listed" in page.text
    assert len(source) < 100_000
    assert "<img" not in lab.read("table.md")


def test_a_new_file_draws_the_site_again(lab):
    lab.write_report()
    assert "None yet" in lab.read("reported.html")
    put(lab, "doctor.json", doctors(probe(), selection=["eigh"]))
    lab.write_report()
    assert "Only some probes ran: eigh." in lab.read("reported.html")


def test_an_earlier_folder_may_hold_only_reported_environments(lab):
    put(lab, "../earlier/reported/h100.json", SHIPPED)
    lab.run(CELL, *healthy())
    _, [change] = compared(lab.table(), parse_since(str(lab.root / "earlier"), lab.report))
    assert change.events[0].kind == "new"


@pytest.mark.parametrize("path", [FORM, ROOT / "docs/diagnose.md"], ids=["form", "manual"])
def test_the_form_and_the_manual_say_what_the_site_says_is_disclosed(path):
    text = " ".join(path.read_text("utf-8").split())
    assert [item.text for item in DISCLOSED if f"- {item.text}." not in text] == []


def test_the_form_takes_a_file():
    """GitHub allows no attachment in a text area that has `render`."""
    [area] = [item for item in yaml.safe_load(FORM.read_text("utf-8"))["body"] if item["type"] == "textarea"]
    assert area["validations"] == {"required": True}
    assert "render" not in area["attributes"]


def test_what_a_real_gpus_result_holds_is_disclosed():
    assert undisclosed(json.loads(SHIPPED)) == set()


def test_what_any_built_in_probe_records_is_disclosed():
    recorded = set()
    for path in (ROOT / "probes/families").rglob("*.py"):
        source = path.read_text("utf-8")
        for node in ast.walk(ast.parse(source)) if "run.record(" in source else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "run.record":
                recorded.update(keyword.arg for keyword in node.keywords)
    assert "binaries" in recorded
    assert undisclosed({"environment": recorded}) == set()
