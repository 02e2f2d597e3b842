"""A visitor's walk: the command is read from the page in a browser, and typed in an empty folder of a bare machine.

That machine has a shell, Docker, and a Python that refuses `pip install`. It has no git, curl or torchmatrix.
"""

import os
import pty
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from builder.report.carried import launcher
from tests.support.browser import chromium, serving
from tests.support.forge import forge_in
from tests.support.library import TAGGED_BUILD, WAIVERS, stub_torch
from tests.support.projects import write_files
from tests.support.repositories import git
from tests.support.samples import locked_versions, module, write_matrix, write_site
from tests.support.wheels import Distribution

SYSTEM_PYTHON = Path("/usr/bin/python3")
# How this machine reaches its engine and its package index, which any machine has to know.
CONNECTIONS = ("DOCKER_", "SSL_CERT_", "PIP_CERT", "PIP_INDEX_URL", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
SHELL = ("/usr/bin/dash", "/lib/x86_64-linux-gnu/libc.so.6", "/lib64/ld-linux-x86-64.so.2")
ASK = "python -c 'import small, torch; print(\"has\", torch.__version__, small.__version__)'; exit\n"


class Visitor:
    def __init__(self, folder):
        self.home = folder
        programs = folder / "bin"
        programs.mkdir(parents=True)
        (programs / "python3").symlink_to(SYSTEM_PYTHON)
        (programs / "docker").symlink_to(shutil.which("docker"))
        self.env = {"DOCKER_CONFIG": str(Path.home() / ".docker")}
        self.env |= {name: value for name, value in os.environ.items() if name.upper().startswith(CONNECTIONS)}
        self.env |= {"HOME": str(folder), "PATH": str(programs)}

    def run(self, command, typed="", code=0):
        """In a new, empty folder and on a terminal, which `docker run -it` needs. Returns what was printed."""
        folder = self.home / uuid.uuid4().hex[:8]
        folder.mkdir()
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, typed.encode())
            streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(["/bin/sh", "-c", command], cwd=folder, env=self.env, timeout=900, **streams)
        finally:
            os.close(keyboard)
            os.close(terminal)
        output = done.stdout.decode()
        assert done.returncode == code, f"{command}\n{output}"
        return output


@pytest.fixture
def cells(project, engine, standins, start_registry, pypi, torch_index):
    """The names of two cells, whose base is in the registry. Their images are removed afterwards."""
    base = f"{start_registry().host}/base:1"
    engine.images.get(standins.PYTHON).tag(base)
    subprocess.run(["docker", "push", "--quiet", base], check=True, capture_output=True)
    pypi.add(module("small", "1.0"))
    torch_index.add(module("torch", "2.1.0+cpu"), module("torch", "2.4.0+cpu"))
    write_site(project, pypi, torch_index, network="host")
    names = [f"visited-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    blocks = [{"name": name, "torch": torch} for name, torch in zip(names, ["2.4.0", "2.1.0"], strict=True)]
    write_matrix(
        project, *blocks, base={"image": base, "python": "3.11"}, defaults={"cuda": "cpu", "packages": ["small"]}
    )
    yield names
    left = [image for name in names for image in engine.images.list(filters={"label": f"torchmatrix.cell={name}"})]
    subprocess.run(["docker", "rmi", "--force", base, *(image.id for image in left)], capture_output=True)


@pytest.fixture
def visitor(tmp_path):
    if not SYSTEM_PYTHON.exists():
        pytest.skip("needs the system's Python")
    yield Visitor(tmp_path / "home")
    shutil.rmtree(tmp_path / "home")


def commands_at(*places):
    """The text of the visible command at each address and selector."""
    with chromium() as browser:
        page = browser.new_page()
        texts = []
        for address, selector in places:
            page.goto(address)
            texts.append(page.locator(f"{selector} .command code").filter(visible=True).first.text_content())
        return texts


def test_a_published_image_is_pulled_and_started(lab, project, engine, standins, visitor):
    """The image is only a shell, since pushing a whole base takes long. So its pass is made up."""
    copies = [f"COPY --from={standins.DEBIAN} {path} {path}\n" for path in SHELL]
    image = lab.passes(lab.build(steps="".join(copies) + f'ENV WORD=pulled\nCMD ["{SHELL[0]}"]'))
    lab.publish()
    project.run("report")
    engine.images.remove(lab.handles[image], force=True)

    (command,) = commands_at((f"{(project.path / 'report').as_uri()}/index.html?gpu=cpu", "#answer"))
    output = visitor.run(command, "echo it was $WORD; exit\n")
    assert f"Downloaded newer image for {lab.to}@sha256:" in output
    assert "it was pulled" in output


@pytest.mark.slow
def test_unpublished_cells_are_built_and_the_other_commands_run(project, pypi, cells, visitor, tmp_path):
    pinned, unpinned = cells
    # The site file stands in for the internet: it names the test's indexes.
    visitor.env["TORCHMATRIX_SITE"] = project.env["TORCHMATRIX_SITE"]
    project.run("lock", "--cell", pinned)
    project.run("render")
    assert locked_versions(project, pinned)["small"] == "1.0"
    assert "exit 1" in project.read(f"images/{unpinned}/Dockerfile")
    project.run("report")
    pypi.add(module("small", "2.0"))
    site = shutil.move(project.path / "report", tmp_path / "it's $HOME, 100%")

    with serving(tmp_path) as root:
        from_index, from_cell, install, doctor, explain, send = commands_at(
            (f"{root}it's $HOME, 100%25/?gpu=cpu", "#answer"),
            (f"{site.as_uri()}/cells/{unpinned}.html", ".intro"),
            (f"{site.as_uri()}/index.html", "#install"),
            (f"{site.as_uri()}/faults/numpy-2.html", "#doctor"),
            (f"{site.as_uri()}/faults/numpy-2.html", "#explain"),
            (f"{site.as_uri()}/reported.html", "#send"),
        )
        assert "has 2.4.0+cpu 1.0" in visitor.run(from_index, ASK)
    assert "has 2.1.0+cpu 2.0" in visitor.run(from_cell, ASK)
    assert "recommend" in visitor.run(install)
    assert "No module named 'torch'" in visitor.run(doctor, code=1)
    visitor.run(send, code=1)
    assert len(list(visitor.home.glob("*/doctor.json"))) == 1
    assert "numpy<2" in visitor.run(explain, "torch 2.1.0, numpy 2.0.0\nRuntimeError: Numpy is not available\n\x04")


LIBRARY = TAGGED_BUILD | {"src/demo.py": "WORD = 'committed'\n", ".gitignore": "site.yaml\n"}
ASK_LIBRARY = "python -c 'import demo, importlib.metadata as m; print(demo.WORD, m.version(\"demo\"))'; " + ASK


@pytest.mark.slow
def test_a_library_is_fetched_from_its_host_and_built_as_the_night_tested_it(
    project, pypi, torch_index, cells, visitor, tmp_path
):
    name = cells[0]
    matrix = yaml.safe_load(project.read("matrix.yaml"))
    probe = {"name": "imports", "command": "python -c 'import demo'"}
    matrix["matrix"][0] |= {"torch": "latest", "python": "3.11", "project": "..", "probes": [probe]}
    matrix["defaults"]["waive"] = WAIVERS
    (project.path / "matrix.yaml").unlink()
    write_files(project.path, LIBRARY | {"ci/matrix.yaml": yaml.safe_dump(matrix)})
    pypi.add(
        *(module(each, "1.0") for each in ("helper", "setuptools", "setuptools-scm", "wheel", "ninja", "packaging"))
    )
    pypi.add(Distribution("pip", launcher.PIP.split("-")[1], launcher.PIP, launcher.fetch_pip()))  # it runs the build
    project.env["TORCHMATRIX_MATRIX"] = "ci/matrix.yaml"
    visitor.env["TORCHMATRIX_SITE"] = project.env["TORCHMATRIX_SITE"]

    with forge_in(tmp_path / "forge") as forge:
        visitor.env |= forge.visitors_env
        project.run("lock", "--cell", name)
        forge.commit(project.path)
        git(project.path, "tag", "v1.2.3")
        # The night tests what is newer than the commit's lock. Still newer releases come before the visitor does.
        pypi.add(module("small", "2.0"))
        torch_index.add(stub_torch("2.5.0+cpu"))
        project.run("lock", "--upgrade", "--cell", name)
        project.run("run", "--only", "user", "--cell", name)
        pypi.add(module("small", "3.0"))
        torch_index.add(module("torch", "2.6.0+cpu"))
        subprocess.run(["docker", "rmi", f"torchmatrix:{name}"], check=True, capture_output=True)
        (command,) = commands_at(((project.path / f"ci/report/cells/{name}.html").as_uri(), ".intro"))

        refusal = visitor.run(command, code=2)
        assert "the commit is not pushed" in refusal
        assert f"checkout of {forge.url}" in refusal
        assert not (visitor.home / ".cache").exists()  # it is told before anything is installed

        forge.push(project.path)
        output = visitor.run(command, ASK_LIBRARY)
    assert "committed 1.2.3" in output
    assert "has 2.5.0+cpu 2.0" in output
