"""Which folder the disk check looks at on Docker's containerd image store."""

from pathlib import Path

import pytest

from builder.runtimes import containerd_folder as module
from builder.runtimes.containerd_folder import containerd_folder

DEFAULT = Path("/var/lib/containerd")


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SYSTEM_CONFIG", tmp_path / "config.toml")
    return module.SYSTEM_CONFIG


def info(address):
    return {"DockerRootDir": "/data/docker", "Containerd": {"Address": address}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, DEFAULT),
        ('disabled_plugins = ["cri"]\n#root = "/elsewhere"\n', DEFAULT),
        ('version = 2\r\nroot = "/big/containerd"\r\n', Path("/big/containerd")),
        ('[plugins.other]\nroot = "/elsewhere"\n', DEFAULT),
        ("root = ", DEFAULT),
    ],
)
def test_the_systems_containerd_ignores_dockers_data_root(config, text, expected):
    if text:
        config.write_text(text)
    assert containerd_folder(info("/run/containerd/containerd.sock")) == expected


@pytest.mark.parametrize("run", ["/var/run", "/run/user/1000"])
def test_dockers_own_containerd_lies_in_its_data_root(run):
    assert containerd_folder(info(f"{run}/docker/containerd/containerd.sock")) == Path("/data/docker/containerd")


def test_an_engine_that_gives_no_address_is_judged_by_what_exists(config, tmp_path, monkeypatch):
    socket, own = tmp_path / "containerd.sock", tmp_path / "containerd"
    monkeypatch.setattr(module, "SYSTEM_SOCKETS", (str(socket),))
    old = {"DockerRootDir": str(tmp_path)}
    assert containerd_folder(old) == own
    socket.touch()
    assert containerd_folder(old) == DEFAULT
    own.mkdir()
    assert containerd_folder(old) == own
