"""Builds that lose a race inside the engine.

"not found" is what Docker 26 says on the containerd store when cache is removed. The other messages were not captured:
they follow the reports that builder/runtimes/buildx.py links to, and https://github.com/desec-io/desec-stack/issues/1233.
"""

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
    sys.exit("ERROR: failed to solve: " + {message!r})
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


@pytest.mark.parametrize(
    "message",
    [
        "not found",
        'failed to prepare extraction snapshot "extract-1 sha256:e08": parent snapshot sha256:229 does not exist',
        "failed to prepare sha256:b65 as kcty4: open /var/lib/docker/overlay2/q32/.tmp-committed2: no such file",
        "failed to load cache: ref buildkit/1/layer-sha256:30a locked: unavailable",
        'image "moby-dangling@sha256:4e6": already exists',
    ],
)
def test_a_build_that_lost_a_race_is_tried_again(build, message):
    assert build(2, message) == ("built", None)


def test_losing_it_every_time_is_no_failure_of_the_cell(build):
    with pytest.raises(Outage, match="cache was removed"):
        build(3)


@pytest.mark.parametrize(
    "message",
    [
        "process did not complete: gcc: not found",
        'process "echo snapshot 1 does not exist" did not complete',
        "base:1: failed to resolve source metadata for base:1: not found",
    ],
)
def test_a_cell_that_fails_is_not_tried_again(build, message):
    with pytest.raises(BuildFailed):
        build(1, message)
