"""What `lock` picks beyond what was asked for, and what it says of its picks."""

import pytest

from tests.support.samples import locked_versions, write_matrix, write_site
from tests.support.wheels import wheel

CELL = "cu118-torch2.1"
BLOCK = {"cuda": "cu118", "torch": "2.1"}


@pytest.fixture(autouse=True)
def indexes(project, pypi, torch_index):
    pypi.add(wheel("filelock", "3.0"))
    torch_index.add(wheel("torch", "2.1.0+cu118", requires=["filelock"]))
    write_site(project, pypi, torch_index)
    write_matrix(project, BLOCK)
    project.env["UV_HTTP_RETRIES"] = "0"


def test_pip_and_setuptools_are_locked_without_a_word(project, pypi):
    pypi.add(wheel("pip", "25.0"), wheel("setuptools", "69.0"), wheel("setuptools", "80.0"))
    assert "added pip" not in project.run("lock").stderr
    versions = locked_versions(project, CELL)
    assert (versions["pip"], versions["setuptools"]) == ("25.0", "69.0")
