"""What every runtime must do. Each entry of `choose.RUNTIMES` is tested, with the base from conftest.py."""

import signal
import socket
import time
from pathlib import Path

import pytest

from builder.runtimes import choose
from tests.e2e.runtimes.cells import BASE, REAL, TEXT, TINY, build, evaluate, run_script, start_script, until
from tests.support.samples import write_matrix

pytestmark = pytest.mark.cluster

FAMILIES = ("identity", "projection", "inverse", "eigh", "ddp", "user")


@pytest.fixture(scope="module", params=list(choose.RUNTIMES))
def built(request, lasting_project):
    project = lasting_project(request.param)
    return project, build(project, request.param)


@pytest.fixture
def image(built):
    if built[1]["runtime"] == "venv":
        pytest.skip("a venv is not isolated from its host")
    return built


def is_running(mark):
    def name(path):
        try:
            return path.read_text().strip()
        except OSError:
            return None

    return mark in map(name, Path("/proc").glob("[0-9]*/comm"))


def test_a_job_runs_in_the_cell_and_gives_back_its_code_output_and_files(built):
    script = """
        import os, sys, torch
        open("out/torch", "w").write(torch.__version__)
        open("out/text", "w").write(os.environ["TEXT"] + os.environ["LANG"])
        print("to stdout", flush=True)
        print("to stderr", file=sys.stderr)
        sys.exit(7)
    """
    done = run_script(*built, script, env={"TEXT": "the host's", "LANG": "POSIX"})
    assert (done["code"], done["files"]) == (7, {"torch": "2.4.0+cpu", "text": TEXT + "C.UTF-8"}), done["output"]
    assert {"to stdout", "to stderr"} <= set(done["output"].splitlines())
    assert "== CUDA ==" not in done["output"]


def test_the_hosts_packages_stay_out(built):
    project, _ = built
    project.write("packages/intruder.py", "")
    finds = "bool(__import__('importlib.util').util.find_spec('intruder'))"
    assert not evaluate(*built, finds, env={"PYTHONPATH": project.path / "packages"})


def test_an_image_sees_neither_the_hosts_variables_nor_its_files_nor_its_network(image):
    project, _ = image
    facts = f"[dict(os.environ), os.path.exists({str(project.path)!r}), [name for _, name in socket.if_nameindex()]]"
    host = {"SECRET": "1", "https_proxy": "http://proxy.invalid", "NO_PROXY": "*"}
    env, sees_project, interfaces = evaluate(*image, facts, env=host)
    assert not env.keys() & host.keys()
    assert (env["CUDA_VERSION"], env["PATH"].split(":")[0]) == ("12.1.1", "/opt/venv/bin")
    assert not sees_project
    assert interfaces == ["lo"]


def test_an_image_gets_the_mounts_and_the_network_that_its_job_asks_for(image):
    project, _ = image
    data, out = (project.write(f"{name}/file", name).parent for name in ("my data", "out"))
    site = project.read("site.yaml")
    project.write("site.yaml", f"{site}mounts: [my data, {{path: out, writable: true}}]\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connects = f"socket.socket().connect_ex({server.getsockname()}) == 0"
        writable = f"[os.access(path, os.W_OK) for path in {[str(data), str(out)]}]"
        facts = f"[open({str(data / 'file')!r}).read(), {writable}, {connects}]"
        try:
            seen = [evaluate(*image, facts, env={"JOB_NETWORK": network}) for network in ("none", "host")]
        finally:
            project.write("site.yaml", site)
    assert seen == [["my data", [False, True], False], ["my data", [False, True], True]]


def test_an_interrupt_leaves_nothing_running(built):
    mark = f"job{time.time_ns() % 10**10}"
    script = f"import time; open('/proc/self/comm', 'w').write({mark!r}); time.sleep(300)"
    with start_script(*built, script) as process:
        until(lambda: is_running(mark))
        process.send_signal(signal.SIGINT)
        process.wait(timeout=60)
    until(lambda: not is_running(mark))


def test_a_build_is_reused_until_it_is_stale_and_pruned(built):
    project, first = built
    name = first["runtime"]

    def prune(*options):
        removals = project.run("prune", "--runtime", name, "--format", "json", *options).json
        return [removal["handle"] for removal in removals if removal["kind"] == "build"]

    assert build(project, name) == first
    assert prune() == []
    assert evaluate(project, first, "1") == 1

    matrix = project.read("matrix.yaml")
    write_matrix(project, TINY | {"name": "test-renamed"}, base={"image": BASE, "python": "3.8"})
    assert prune("--dry-run") == prune() == [first["handle"]]
    project.write("matrix.yaml", matrix)
    if name != "apptainer":  # it would make its SIF again from the engine's image
        assert "Run `build" in project.run("probe", "--runtime", name, code=1).stderr
    assert not list(project.cache.glob("sif/*"))


def test_the_same_cell_gives_the_same_statuses_everywhere(new_project):
    statuses = {}
    for name in choose.RUNTIMES:
        project = new_project(name, REAL)
        selection = [f"--only={family}" for family in FAMILIES]
        (result,) = project.run("run", "--runtime", name, *selection, "--format", "json", timeout=1800).json
        assert (result["runtime"], result["scope"]) == (name, "wheels" if name == "venv" else "image")
        assert result["environment"]["torch"] == "1.13.1+cpu"
        statuses[name] = {probe["id"]: probe["status"] for probe in result["probes"]}
        project.run("prune", "--all", "--runtime", name)

    docker = statuses["docker"]
    assert statuses == dict.fromkeys(statuses, docker)
    assert {name.split("/")[0] for name, status in docker.items() if status == "pass"} == set(FAMILIES)
    assert [docker[f"user/{name}"] for name in ("wrong", "crash", "absent")] == ["wrong", "crash", "error"]
