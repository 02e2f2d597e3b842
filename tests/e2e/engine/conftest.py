import subprocess

import pytest

from tests.support.lab import Lab


@pytest.fixture
def lab(request, project, engine, start_registry):
    lab = Lab(project, engine, start_registry(getattr(request, "param", None)))
    yield lab
    for image in lab.handles.values():
        subprocess.run(["docker", "rmi", "--force", image], capture_output=True)
