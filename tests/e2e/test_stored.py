"""What users stored with a release opens whole. Each folder was written by a real run, and is never edited."""

import json
import shutil
from pathlib import Path

import pytest

from builder.matrix.probe_ids import built_in
from builder.matrix.project import Project
from builder.recipe.identity import committed_inputs
from builder.recipe.lock_state import committed_state
from builder.results import known_good
from builder.results.store import Store
from builder.results.suite import built_in_probes
from builder.results.wording import NAMED_PROBES
from builder.util.text import listed
from probes.protocol.editions import edition_of

RELEASES = sorted((Path(__file__).parents[1] / "data/stored").iterdir())


def holds(loaded, stored):
    if isinstance(stored, dict):
        return all(key in loaded and holds(loaded[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(loaded) == len(stored) and all(map(holds, loaded, stored))
    return loaded == stored


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_project_opens_whole(project, folder):
    shutil.copytree(folder, project.path, dirs_exist_ok=True)
    assert "Skipped" not in project.run("report", "--site", "site.yaml").stderr

    store, loaded = Store(folder / "results"), Project.load(folder / "matrix.yaml", folder / "site.yaml")
    models = [*map(store.load, store.summaries()), *store.records(), known_good.read(folder)]
    opened = [json.loads(model.text()) for model in models]
    for cell in loaded.matrix.cells:
        state = committed_state(loaded, cell)
        assert state.outdated == []
        opened.append(json.loads(state.current.text(cell)))
    for path in (*folder.rglob("*.json"), *folder.rglob("*.record")):
        assert any(holds(one, json.loads(path.read_text())) for one in opened), path.name


FIRST = RELEASES[0]


def on_the_cpu(project):
    """The verdicts of the cell that was built, and of its published image."""
    cell = project.run("plan", "--site", "site.yaml", "--format", "json").json["cells"][0]
    return cell["targets"]["cpu"], cell["published"][0]["targets"]["cpu"]


def rewrite(project, name, old, new):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new).encode())


@pytest.fixture
def first(project):
    """Its result. The Dockerfile's template has changed since, so the build is given the inputs that it has today."""
    shutil.copytree(FIRST, project.path, dirs_exist_ok=True)
    (path,) = project.path.glob("results/*.json")
    loaded, then = Project.load(FIRST / "matrix.yaml", None), json.loads(path.read_bytes())["inputs"]
    for name in (path, *project.path.glob("results/builds/*")):
        rewrite(project, name, then, committed_inputs(loaded, loaded.matrix.cells[0]))
    return path


def waiting_for(skipped=()):
    """The CPU's blocking probes that were skipped, or are new or changed since, then the package's and the user's."""
    blocking = [probe.id for probe in built_in_probes().values() if probe.blocking and "cpu" in probe.devices]
    return [name for name in blocking if name in skipped or edition_of(name) > 1] + [
        "packages/import[tomli]",
        "user/imports",
    ]


def waive(project, names):
    waivers = "".join(f"      - {{probe: '{name}', reason: not needed}}\n" for name in names)
    rewrite(project, "matrix.yaml", "    waive:\n", f"    waive:\n{waivers}")


def test_edition_1_waits_only_for_its_skips_and_for_own_or_changed_probes(project, first):
    stored = {name: (project.path / name).read_bytes() for name in project.files()}
    skipped = [each["id"] for each in json.loads(first.read_bytes())["probes"] if each["status"] == "skipped"]
    waiting = waiting_for(skipped)
    for verdict in on_the_cpu(project):
        (reason,) = (reason["text"] for reason in verdict["reasons"] if reason["id"] == "waiting")
        assert (verdict["verdict"], reason.rpartition(": ")[2]) == ("likely", f"{listed(waiting, NAMED_PROBES)}.")

    waive(project, waiting)
    assert [verdict["verdict"] for verdict in on_the_cpu(project)] == ["good", "good"]
    del stored["matrix.yaml"]
    assert {name: (project.path / name).read_bytes() for name in stored} == stored


@pytest.mark.parametrize("name", ["eigh/rank-one", "user/imports"])
def test_a_failure_of_edition_1_stands(project, first, name):
    result = json.loads(first.read_bytes())
    result["probes"] = [each | {"status": "wrong"} if each["id"] == name else each for each in result["probes"]]
    first.write_text(json.dumps(result))
    for verdict in on_the_cpu(project):
        assert (verdict["verdict"], verdict["reasons"][0]["id"]) == ("bad", name)


def test_an_entry_of_edition_1_counts_without_its_result(project, first):
    first.unlink()
    rewrite(project, "matrix.yaml", "    require: [ddp/store]\n", "")
    assert on_the_cpu(project)[1]["reasons"][0]["text"].endswith(f": {listed(waiting_for(), NAMED_PROBES)}.")
    waive(project, waiting_for())
    assert on_the_cpu(project)[1]["verdict"] == "good"


def test_the_probes_that_such_an_entry_vouches_for_all_blocked_then():
    """It does not list them, so it stands for today's blocking probes. A promoted one would have to be left out."""
    (path,) = FIRST.glob("results/*.json")
    advisory = {
        each["id"] for each in json.loads(path.read_bytes())["probes"] if not each.get("by_default", each["blocking"])
    }
    assert not [name for name in advisory if built_in().get(name) and edition_of(name) == 1]
