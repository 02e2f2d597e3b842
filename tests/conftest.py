"""Shared fixtures. They import what they need when used, since tests/probes runs on Python 3.8 with torch alone."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys

import pytest

from tests.support import Unavailable


@contextlib.contextmanager
def required():
    """Skip when the machine lacks something. In CI fail instead, since a skip would hide a broken set-up."""
    try:
        yield
    except Unavailable as reason:
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI must not skip this test: {reason}", pytrace=False)
        pytest.skip(str(reason))


def pytest_addoption(parser):
    parser.addoption("--no-forks", action="store_true", help="start a new interpreter for every run of the program")
    parser.addoption("--store", choices=["classic", "containerd"], help="use a private Docker with this image store")


def pytest_configure(config):
    """The workers of xdist start later, and inherit the variable."""
    if config.getoption("--store") and not hasattr(config, "workerinput"):
        from tests.support.engines import private_engine

        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        try:
            os.environ["DOCKER_HOST"] = stack.enter_context(private_engine(config.getoption("--store"))).host
        except Unavailable as reason:
            raise pytest.UsageError(f"--store {reason}") from reason


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "engine" in item.fixturenames:
            item.add_marker("engine")
    # The file that builds a real torch image takes longest. Started late, it would leave the other workers idle.
    items.sort(key=lambda item: not item.nodeid.startswith("tests/e2e/engine/test_probing.py"))


@pytest.fixture(scope="session")
def linux_x86_64():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs x86-64 Linux wheels")


@pytest.fixture(scope="session")
def engine():
    """A client of the Docker engine."""
    import docker

    with required():
        if (
            not shutil.which("docker")
            or subprocess.run(["docker", "buildx", "version"], capture_output=True).returncode
        ):
            raise Unavailable("needs the docker command with buildx")
        try:
            client = docker.from_env(timeout=600)
        except docker.errors.DockerException as error:
            raise Unavailable("needs a running Docker engine") from error
    with contextlib.closing(client):
        yield client


@pytest.fixture(scope="session")
def standins(linux_x86_64, engine):
    """The `tests.support.standins` module, with its images built."""
    from tests.support import standins

    with required():
        standins.build()
    return standins


@pytest.fixture(scope="session")
def pythons(linux_x86_64):
    """A folder of `<minor>/bin/python3`, for the site file's `python`."""
    from tests.support import standins

    with required():
        return standins.pythons()


@pytest.fixture
def pypi():
    from tests.support.index import Index

    with Index() as index:
        yield index


@pytest.fixture
def torch_index():
    from tests.support.index import TorchIndex

    with TorchIndex() as index:
        yield index


@pytest.fixture
def start_registry():
    """A function that starts a registry, with or without a password, for the rest of the test."""
    from tests.support.registry import registry

    def start(password=None):
        with required():
            return stack.enter_context(registry(password))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def forks(pytestconfig, tmp_path_factory):
    """Servers that have imported the program, or None where each run must start anew. Only Linux forks safely."""
    from tests.support.cli import inherited_variables
    from tests.support.forks import Servers

    if sys.platform != "linux" or pytestconfig.getoption("--no-forks"):
        yield None
        return
    with contextlib.closing(Servers(inherited_variables(), tmp_path_factory.mktemp("templates"))) as servers:
        yield servers


@pytest.fixture
def project(request, tmp_path_factory, forks):
    """A folder to run the program in. It sees the engine only if the test uses the `engine` fixture."""
    from tests.support.cli import Project

    sees_engine = "engine" in request.fixturenames
    with contextlib.closing(Project(tmp_path_factory.mktemp("p"), engine=sees_engine, forks=forks)) as project:
        yield project
    # Environments run to gigabytes, and pytest keeps its last three runs.
    shutil.rmtree(project.cache, ignore_errors=True)
