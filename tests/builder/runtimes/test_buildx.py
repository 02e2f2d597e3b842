"""The message is that of Docker 26 on the containerd store, whose build loses a race with a removal of cache."""

import os
import sys
from unittest.mock import Mock

import pytest

from builder.errors import BuildFailed, Outage
from builder.runtimes import buildx

DOCKER = """\
#!{python}
import json, pathlib, sys
calls = pathlib.Path(sys.argv[-1], "calls")
with calls.open("a") as file:
    file.write("x")
if len(calls.read_text()) <= {failures}:
    sys.exit("ERROR: failed to solve: {message}")
pathlib.Path(sys.argv[-2].partition("=")[2]).write_text(json.dumps({{"containerimage.digest": "built"}}))
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    def build(failures, message="not found"):
        (tmp_path / "docker").write_text(DOCKER.format(python=sys.executable, failures=failures, message=message))
        (tmp_path / "docker").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        return buildx.build("default", [], tmp_path, Mock())

    return build


def test_a_build_that_lost_its_cache_is_tried_again(build):
    assert build(2) == ("built", None)


def test_losing_it_every_time_is_no_failure_of_the_cell(build):
    with pytest.raises(Outage, match="cache was removed"):
        build(3)


def test_a_step_that_fails_is_not_tried_again(build):
    with pytest.raises(BuildFailed):
        build(1, "process did not complete: gcc: not found")
