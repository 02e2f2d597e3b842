"""From a matrix with the user's own probes to what the user reads, in a virtual environment and in Docker."""

import http.server
import json
import re
import threading
from pathlib import Path

import pytest

from tests.support.library import pytest_wheels, stub_torch
from tests.support.samples import write_matrix, write_site
from tests.support.wheels import BACKEND, PYPROJECT, wheel

TOKEN = "opensesame-0123456789-abcdefghijklmnopqrstuvwxyz-9876543210"
FETCH = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=9)"


@pytest.fixture
def block(project, pypi, torch_index, linux_x86_64):
    torch_index.add(stub_torch("2.4.0+cpu"))
    write_site(project, pypi, torch_index)
    return {"name": "test-own-kinds", "cuda": "cpu", "torch": "2.4"}


@pytest.fixture
def server():
    """A web server that also answers as a proxy, and keeps what was asked for in `paths`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def statuses(result):
    return {probe["id"]: probe["status"] for probe in result["probes"] if probe["id"].startswith("user/")}


def test_a_failed_test_is_told_once_without_its_secret_and_passes_once_its_data_is_mounted(project, pypi, block):
    pypi.add(*pytest_wheels())
    project.write("images/cat.png", "cat")
    project.write(
        "tests/test_data.py",
        """
        import os

        def test_fixture():
            os.makedirs("outputs")
            assert open("images/cat.png").read() == "cat"

        def test_data():
            assert os.path.exists("data/train.csv") or os.environ["TOKEN"] == "other"
        """,
    )
    write_matrix(project, block | {"pass-env": ["TOKEN"], "probes": [{"name": "tests", "pytest": "tests"}]})
    run = ("run", "--runtime", "venv", "--only", "user")
    done = project.run(*run, env={"TOKEN": TOKEN}, code=1)
    assert (done.stdout + done.stderr).count("tests/test_data.py:9: in test_data\n") == 1, done
    assert "1 failed, 1 passed" in done.stdout
    stored = [project.read(name) for name in project.files() if name.startswith(("results/", "report/"))]
    assert [piece for piece in (TOKEN[:8], TOKEN[-8:]) if piece in "".join([done.stdout, *stored])] == []
    assert not (project.path / "outputs").exists()

    data = project.path.parent / "team data"
    project.write("site.yaml", project.read("site.yaml") + f"mounts: [{{path: {data}, at: data}}]\n")
    assert "is no folder on this machine" in project.run(*run, env={"TOKEN": TOKEN}, code=3).stderr
    project.write("../team data/train.csv", "")
    assert re.search(r"tests passed +2\n", project.run(*run, env={"TOKEN": TOKEN}).stdout)


@pytest.mark.slow
def test_the_copy_of_a_flat_project_above_the_matrix_has_its_generated_files(project, pypi, block):
    pypi.add(*pytest_wheels())
    pypi.add(*(wheel(name, "1.0") for name in ("pip", "setuptools", "wheel", "ninja")))
    package = {"ops/__init__.py": "from ops._version import version\n"}
    built = wheel("ops", "1.0", files=package | {"ops/_version.py": "version = '1.0'\n"})
    built.save(project.path)
    project.write("backend.py", BACKEND.format(filename=built.filename))
    project.write("pyproject.toml", f'{PYPROJECT}[project]\nname = "ops"\nversion = "1.0"\n')
    project.write("ops/__init__.py", package["ops/__init__.py"])
    project.write("ops/test_version.py", "import ops\ndef test_it():\n    assert ops.version == '1.0'\n")
    write_matrix(project, block | {"project": "..", "probes": [{"name": "tests", "pytest": "ops"}]})
    project.write("ci/matrix.yaml", project.read("matrix.yaml"))
    run = ("run", "--matrix", "ci/matrix.yaml", "--runtime", "venv", "--only", "user")
    assert re.search(r"tests passed +1\n", project.run(*run).stdout)
    assert "unchanged since" in project.run(*run).stderr


@pytest.mark.slow
def test_in_a_container_only_one_probe_has_the_network_and_mounts_are_read_only(project, standins, server):
    home = project.path.parent / "home"
    for name in (".cache/models/weights", "out/.keep"):
        project.write(home / name, "42")
    project.write(".gitignore", "data/\n")
    project.write("data/train.csv", "")
    project.write("ca.pem", "the site's")
    project.write("fetch.py", FETCH)
    project.write("online.py", "from probes import probe\n@probe('file')\ndef f(run):\n    run.record(loss=0.5)\n")
    address = f"http://127.0.0.1:{server.server_port}"
    probes = [
        {"name": "offline", "command": f'test -z "$HTTP_PROXY" && ! python fetch.py {address}/offline'},
        {
            "name": "online",
            "command": f'python fetch.py {address}/online && cmp ca.pem "$SSL_CERT_FILE"',
            "network": True,
        },
        {"name": "reads", "command": f"cat data/train.csv ~/.cache/models/weights && ! touch {home}/.cache/models/a"},
        {"name": "writes", "command": f"touch {home}/out/written"},
        {"file": "online.py", "network": True},
    ]
    block = {"name": "test-own-kinds", "base": "cu118", "torch": "preinstalled", "probes": probes}
    write_matrix(project, block, base=standins.NGC)
    mounts = ["data", "~/.cache/models", {"path": "~/out", "writable": True}]
    site = {"mounts": mounts, "network": "host"}
    write_site(project, **standins.site() | site)
    project.run("build", env={"HOME": home})

    env = {
        "HOME": home,
        "HTTP_PROXY": address.replace("//", "//me:pass-of-the-proxy@"),
        "NO_PROXY": None,
        "no_proxy": None,
    }
    env["http_proxy"] = env["HTTP_PROXY"]
    write_site(project, **standins.site() | site | {"ca-bundle": "ca.pem"})
    (result,) = project.run("probe", "--only", "user", "--format", "json", env=env).json
    assert statuses(result) == {f"user/{name}": "pass" for name in ("offline", "online", "reads", "writes", "file")}
    assert server.paths == [f"{address}/online"]  # a whole URL, so it came through the proxy
    assert result["probes"][-1]["figures"] == result["environment"]["user/file (cpu)"] == {"loss": 0.5}
    assert "pass-of-the-proxy" not in json.dumps(result)
    assert Path(home, "out/written").exists()

    write_site(project, **standins.site() | site | {"network": "none"})
    (result,) = project.run("probe", "--only", "user/online", "--force", "--format", "json", env=env).json
    assert (statuses(result), result["probes"][-1]["unmet"]) == ({"user/online": "skipped"}, True)
