"""What users stored with a release opens whole. Each folder was written by a real run, and is never edited."""

import json
import shutil
from pathlib import Path

import pytest

from builder import known_good
from builder.lock.state import committed_state
from builder.project import Project
from builder.store import Store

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
