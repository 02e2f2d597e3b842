import subprocess

import filelock
import pytest

from tests.support.lab import Lab
from tests.support.standins import CACHE


@pytest.fixture
def lab(request, project, engine, start_registry):
    lab = Lab(project, engine, start_registry(getattr(request, "param", None)))
    # Every lab's cells have the same tags in the engine, so the tests of several workers take turns.
    CACHE.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(CACHE / "lab.lock"):
        yield lab
        for image in lab.handles.values():
            subprocess.run(["docker", "rmi", "--force", image], capture_output=True)
