"""The key `project` in Podman's images, whose cache does not notice every change in a mounted folder."""

import pytest

from tests.e2e.runtimes import cells
from tests.support.projects import SCM_PROJECT, write_files

pytestmark = pytest.mark.cluster


def test_each_image_has_the_code_of_its_moment(new_project):
    project = new_project("podman", cells.TINY | {"project": ".", "compiler": False})
    write_files(project.path, SCM_PROJECT | {"PKG-INFO": "Name: demo\nVersion: 1.4\n"})
    for step, answer in enumerate([1, 2, 1]):
        project.write("src/demo/__init__.py", f"ANSWER = {answer}\n")
        project.write("NOTES", str(step))
        record = cells.build(project, "podman")
        found = "[__import__('demo').ANSWER, __import__('importlib.metadata').metadata.version('demo')]"
        assert cells.evaluate(project, record, found) == [answer, "1.4"]
