"""Who waits for whom around the heavy images. The engine is a dict, so that a test can hold a build at one point.

tests/e2e/engine/test_containerd_store.py builds and removes them on a real engine.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from builder.diagnose.bisect.trials import Sandbox
from builder.matrix.project import Project
from builder.recipe.heavy_stage import HeavyStage
from builder.runtimes import build_cache
from builder.runtimes.build_cache import HEAVY_REPOSITORY
from builder.runtimes.heavy_images import HeavyImages
from builder.util import processes
from builder.util.progress import Task

STAGE = HeavyStage("key", ["heavy"], [])
NAME = f"{HEAVY_REPOSITORY}:{STAGE.key}"


class Engine:
    """The part of Docker's SDK that HeavyImages uses."""

    def __init__(self):
        self.layers = {}  # by an image's name
        self.inspected = []
        self.api = SimpleNamespace(images=self._list, remove_image=lambda name, noprune: self.layers.pop(name))
        self.images = SimpleNamespace(get=self._inspect)

    def _list(self, repository=""):
        return [{"Id": name, "RepoTags": [name]} for name in list(self.layers) if name.startswith(repository)]

    def _inspect(self, name):
        self.inspected.append(name)
        return SimpleNamespace(attrs={"RootFS": {"Layers": self.layers[name]}})


@pytest.fixture
def docker(monkeypatch):
    monkeypatch.setattr(build_cache, "records", lambda client: [])
    return Engine()


@pytest.fixture
def in_folder(docker, tmp_path, monkeypatch):
    def in_folder(name, *, bisecting=False):
        project = Project.load(tmp_path / name / "matrix.yaml", None, needs_matrix=False)
        return HeavyImages(docker, Sandbox.of(project, tmp_path / "sandbox") if bisecting else project)

    monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / "cache"))
    return in_folder


@pytest.fixture
def task(tmp_path):
    return Task("cell", tmp_path / "log")


@pytest.fixture
def got_no_further(monkeypatch):
    """Set once a thread waits for a lock."""
    event, pause = threading.Event(), processes.pause

    def noting_pause(*seconds):
        event.set()
        pause(*seconds)

    monkeypatch.setattr(processes, "pause", noting_pause)
    return event


@pytest.mark.parametrize("other_folder", [False, True])
def test_one_cell_builds_a_stage_that_two_need_at_once(docker, in_folder, task, got_no_further, other_folder):
    first = in_folder("a")
    second = in_folder("b") if other_folder else first
    builders, others = [], []

    def stand_ins(images, build_as):
        with images.standing_in(STAGE, build_as, task) as options:
            return options

    def build_too(name):
        builders.append("second")
        got_no_further.set()

    def build_first(name):
        builders.append("first")
        others.append(pool.submit(stand_ins, second, build_too))
        assert got_no_further.wait(60)
        docker.layers[name] = ["base", "torch"]

    with ThreadPoolExecutor(1) as pool:
        options = stand_ins(first, build_first)
    assert builders == ["first"]
    assert others[0].result() == options == [f"--build-context=heavy=docker-image://{NAME}"]


@pytest.mark.parametrize("bisecting", [False, True])
def test_an_image_stays_that_another_folder_is_building_on(docker, in_folder, task, got_no_further, bisecting):
    docker.layers = {NAME: ["base", "torch"], f"{HEAVY_REPOSITORY}:old": ["base", "old torch"]}
    with ThreadPoolExecutor(1) as pool, in_folder("a").standing_in(STAGE, None, task):
        removal = pool.submit(in_folder("b", bisecting=bisecting).remove_unused, task)
        removal.add_done_callback(lambda removal: got_no_further.set())
        assert got_no_further.wait(60)
        docker.layers["torchmatrix:cell"] = ["base", "torch", "packages"]
    removal.result()
    assert docker.layers.keys() == {NAME, "torchmatrix:cell"}


def test_the_users_images_are_inspected_twice_however_many_go(docker, in_folder, task):
    docker.layers = {f"{HEAVY_REPOSITORY}:{key}": ["base", key] for key in "abcde"} | {"theirs:1": ["base"]}
    in_folder("a").remove_unused(task)
    assert docker.layers.keys() == {"theirs:1"}
    assert docker.inspected.count("theirs:1") == 2
