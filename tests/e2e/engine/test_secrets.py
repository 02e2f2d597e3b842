"""The main job with a secret in every place, and then a search of all that it wrote or pushed."""

import subprocess
import uuid

import pytest

from probes.catalog import built_in
from tests.probes.harness import STUB_TORCH
from tests.support.engines import image_bytes
from tests.support.index import TorchIndex
from tests.support.samples import write_matrix, write_site
from tests.support.search import files_in, search
from tests.support.wheels import wheel

PLACES = (
    *("env", "env-url", "index-url", "site-typo", "site-password", "site-path", "old-path", "old-password"),
    *("uv-query", "pip-password", "host", "passed", "passed-line", "dotenv", "netrc", "pypirc", "key", "untracked"),
    "registry",
)
# Just enough for `identity/import`. A real torch would add minutes, and nothing that is searched for.
TORCH = STUB_TORCH + '__version__, version = "2.4.0+cpu", Space(cuda=None)\n'
# It installs every file that it is given, so that a copied secret would be in the image.
SETUP = """
    import os
    from setuptools import setup

    given = [name for name in os.listdir() if os.path.isfile(name)]
    setup(name="my-ops", version="1", py_modules=["my_ops"], data_files=[("share/my-ops", given)])
"""
WAIVED = sorted({"user", *(probe.id.partition("/")[0] for probe in built_in())} - {"identity"})
LITERAL = {"EMPTY": "", "TEXT": "10\xa0GB \U0001f469\u200d\U0001f4bb"}
TELLING = 'cat .env cluster.yaml ops/.netrc ops/.pypirc ops/deploy; echo "pat=$GITHUB_PAT hub=$HUB $CERT"; exit 1'


@pytest.mark.slow
def test_no_secret_is_written_or_pushed(project, engine, standins, start_registry, pypi, request, tmp_path):
    secret = {place: f"Zq7{uuid.uuid4().hex[:20]}x9Kv" for place in PLACES}
    control = {"control": f"public-{uuid.uuid4().hex}"}
    cell = f"test-secrets-{uuid.uuid4().hex[:8]}"
    registry = start_registry(secret["registry"])
    project.env |= {"GITHUB_PAT": secret["host"], "HUB": secret["passed"], "CERT": f"one\n{secret['passed-line']}"}
    project.env["TMPDIR"] = project.path.parent / "tmp"
    project.env["TMPDIR"].mkdir()
    terminal = []

    def run(*arguments, **options):
        done = project.run(*arguments, **options)
        terminal.append(done.stdout + done.stderr)
        return done.stderr

    def matrix(**keys):
        block = {"name": cell, "cuda": "cpu", "torch": "2.4", "extensions": ["./ops"], "pass-env": ["HUB", "CERT"]}
        block |= {"env": {"NOTE": control["control"], **LITERAL}, "probes": [{"name": "tell", "command": TELLING}]}
        base = {"image": standins.PYTHON, "build": standins.DEBIAN, "python": "3.11"}
        write_matrix(project, block | keys, base=base)

    def site(url):
        settings = standins.site() | {"python": None}  # an image with a substitute Python is never published
        write_site(project, indexes={"https://download.pytorch.org/whl": url}, **settings)
        project.env["TORCHMATRIX_SITE"] = (project.path / "site.yaml").replace(project.path / "cluster.yaml")

    project.write("ops/setup.py", SETUP)
    project.write("ops/my_ops.py", f"# {control['control']}")
    planted = {
        ".env": f"ANYTHING={secret['dotenv']}",
        "ops/.env": f"ANYTHING={secret['dotenv']}",
        "ops/.netrc": f"machine example.invalid login me password {secret['netrc']}",
        "ops/.pypirc": f"[pypi]\npassword = {secret['pypirc']}",
        "ops/deploy": f"-----BEGIN OPENSSH {'PRIVATE'} KEY-----\n{secret['key']}\n",
    }
    for name, text in planted.items():
        project.write(name, text)
    subprocess.run("git init -q && git add --force .", shell=True, cwd=project.path, check=True)
    project.write("ops/notes.txt", secret["untracked"])

    # Bad input.
    matrix(env={"HF_TOKEN": secret["env"], "DATA": f"https://me:{secret['env-url']}@example.invalid/"})
    assert run("run", code=2).count("pass-env") == 2
    matrix(**{"index-url": f"https://example.invalid/{secret['index-url']}/cpu"})
    run("run", code=2)
    matrix()
    site(f"https://me:a/{secret['site-typo']}@127.0.0.1/whl")
    run("run", code=2)

    with TorchIndex(password=f"a/{secret['site-password']}", token=secret["site-path"]) as index:
        index.add(wheel("torch", "2.4.0+cpu", files={"torch.py": f"{TORCH}# {cell}"}))  # new to the build cache
        site(index.url_with_password)
        run("run", env={"PIP_INDEX_URL": pypi.url.replace("://", f"://me:a/{secret['pip-password']}@")}, code=2)

        # Outages, while locking and then while building.
        pypi.fail(400)
        assert "400 Bad" in run("run", env={"UV_DEFAULT_INDEX": f"{pypi.url}?token={secret['uv-query']}"}, code=3)
        run("lock")
        site(index.url_with_password.replace(secret["site-password"], secret["old-password"]))
        assert "refused access" in run("run", code=3)
        index.missing = 404
        site(index.url_with_password.replace(secret["site-path"], secret["old-path"]))
        assert "serves no packages" in run("run", code=3)

        # A probe that fails and tells all that it can.
        site(index.url_with_password)
        said = run("run", "--only", "user", "--format", "json", code=1)
        request.addfinalizer(lambda: engine.images.remove(f"torchmatrix:{cell}", force=True))
        assert "pat= hub=<secret> <secret>" in said

        matrix(waive=[{"probe": family, "reason": "this torch computes nothing"} for family in WAIVED])
        run("run")
    login = {"DOCKER_CONFIG": registry.login(tmp_path / "login")}
    run("publish", "--to", f"{registry.host}/torch", "--require", "cpu", env=login)

    image = engine.images.get(f"torchmatrix:{cell}")
    assert {f"{name}={value}" for name, value in LITERAL.items()} <= set(image.attrs["Config"]["Env"])
    written = files_in(project.path.parent)
    inputs = {name: written.pop(str(project.path / name)) for name in (*planted, "ops/notes.txt", "cluster.yaml")}
    pushed = files_in(registry.log.parent / "data")
    saved = {"image": image_bytes(image), "history": str([image.history(), image.attrs]).encode()}
    everything = written | pushed | saved | {"terminal": "\n".join(terminal).encode()}
    places = search(secret | control, everything)

    # The search does find a marker in each kind of place.
    assert len(search(secret, inputs)) == 7
    seen = places.pop("control")
    for kind in ("/Dockerfile", "/report/", "image:", "history"):
        assert any(kind in name for name in seen), kind
    assert len({name for name in seen if name in pushed}) >= 2  # the config, and a compressed layer
    assert any(name.endswith(f"logs/{cell}.log") for name in written)
    assert places == {}
