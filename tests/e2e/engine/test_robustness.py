"""Nothing lost and nothing leaked, on the real engine. The wheels are tiny."""

import contextlib
import io
import json
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import docker
import pytest

from builder.pipeline.disk_budget import UNPACKED
from builder.runtimes import build_cache
from tests.conftest import required
from tests.support.engines import copies_of_a_layer, image_bytes, private_engine, store_of
from tests.support.index import Index, TorchIndex
from tests.support.samples import module, read_lock, write_matrix, write_site
from tests.support.wheels import wheel

PASSWORD = "s3cr3t-Zq9"
HANGING_TORCH = "import time\ntime.sleep(3600)\n"


@pytest.fixture
def cell(project, engine, standins, pypi, torch_index):
    """Writes a matrix whose one cell no other test has built, and returns its name."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    torch_index.add(wheel("torch", "2.4.0+cpu", files={"torch.py": f"{HANGING_TORCH}# {name}"}))
    pypi.add(
        wheel("small", "1.0", files={"small.py": f"NAME = {name!r}\nWORDS = {{'a', 'b', 'c'}}\n'a' in {{'a', 'b'}}"})
    )
    block = {"name": name, "cuda": "cpu", "torch": "2.4", "packages": ["small"]}
    write_matrix(project, block, base={"image": standins.PYTHON, "python": "3.11"})
    write_site(project, pypi, torch_index, network="host")
    (project.cache / "tmp").mkdir(parents=True)
    project.env["TMPDIR"] = str(project.cache / "tmp")
    yield name
    subprocess.run(["docker", "rmi", "--force", f"torchmatrix:{name}"], capture_output=True)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def commands():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes().decode(errors="replace")
        except OSError:
            continue


def containers(engine, cell):
    return engine.api.containers(all=True, filters={"label": f"torchmatrix.cell={cell}"})


def left_behind(project, engine, cell):
    children = [command for command in commands() if str(project.cache) in command]
    return [
        *children,
        *containers(engine, cell),
        *(project.cache / "tmp").glob("torchmatrix-*"),
        *project.path.rglob("*.tmp"),
    ]


def pruned_builds(project, *options, **settings):
    removals = project.run("prune", "--format", "json", *options, **settings).json
    return [removal["handle"] for removal in removals if removal["kind"] == "build"]


def verdict(project):
    found = project.run("plan", "--format", "json").json["cells"][0]["targets"]["cpu"]
    return found["verdict"], found["evidence"]


def start_until(stage, project, engine, pypi, cell):
    asked = {"lock": "/small/", "build": ".whl"}.get(stage)
    if stage != "lock":
        project.run("lock")
    if asked:
        pypi.requests.clear()
        pypi.stall(match=asked)
    process = project.start("run", env={"UV_HTTP_TIMEOUT": "3600"})
    wait_for(lambda: any(asked in path for path in pypi.paths) if asked else containers(engine, cell))
    return process


@pytest.mark.parametrize(
    ("stage", "number"),
    [("lock", signal.SIGINT), ("build", signal.SIGTERM), pytest.param("probe", signal.SIGINT, marks=pytest.mark.slow)],
)
def test_a_signal_leaves_nothing_behind(project, engine, pypi, cell, stage, number):
    process = start_until(stage, project, engine, pypi, cell)
    process.send_signal(number)
    _, stderr = process.communicate(timeout=240)  # it stalls for longer, so only the signal can end it
    assert (process.returncode, left_behind(project, engine, cell)) == (128 + number, []), stderr
    assert not list(project.path.glob("results/*.json"))


@pytest.mark.parametrize("stage", [pytest.param("build", marks=pytest.mark.slow), "probe"])
def test_after_sigkill_the_next_run_cleans_up_and_resumes(project, engine, pypi, cell, stage):
    process = start_until(stage, project, engine, pypi, cell)
    process.kill()
    process.wait()
    assert left_behind(project, engine, cell)
    pypi.recover()
    project.run("build")
    wait_for(lambda: not containers(engine, cell))  # another test's run may have begun to remove it
    assert left_behind(project, engine, cell) == []


def test_two_runs_in_one_folder_build_once(project, cell):
    runs = [project.start("build") for _ in range(2)]
    said = "".join(run.communicate(timeout=300)[1] for run in runs)
    assert ([run.returncode for run in runs], said.count("already built")) == ([0, 0], 1)
    project.run("render", "--check")


@pytest.mark.slow
def test_a_failing_or_stalling_index_is_an_outage_and_a_hiccup_is_not(project, pypi, cell):
    project.run("lock")
    pypi.stall(match="small")
    impatient = {"UV_HTTP_TIMEOUT": "1", "UV_HTTP_RETRIES": "0"}
    assert "cannot be reached" in project.run("build", env=impatient, code=3).stderr
    pypi.recover()
    pypi.fail(503)
    assert "A server failed" in project.run("lock", "--upgrade", "--record", env=impatient, code=3).stderr
    assert verdict(project) == ("likely", "predicted")
    pypi.recover()
    pypi.fail(503, times=1)
    assert "trying again" in project.run("build", env=impatient).stderr


def test_a_withdrawn_wheel_and_a_changed_one_have_their_own_messages(project, pypi, cell):
    project.run("lock")
    pypi.add(changed := module("small", "1.0"), module("small", "2.0"))
    assert "differs from its locked hash" in project.run("build", code=1).stderr
    pypi.withdraw(changed)
    assert "has been withdrawn" in project.run("build", code=1).stderr


def test_a_registry_that_has_deleted_the_base_or_limits_the_rate(project, cell, start_registry):
    block = {"name": cell, "base": "cpu", "torch": "preinstalled"}
    write_matrix(project, block, base=f"{start_registry().host}/base:1@sha256:{'0' * 64}")
    assert "has been deleted" in project.run("build", code=1).stderr
    with Index() as limited:
        limited.fail(429)
        write_matrix(project, block, base=f"{limited.url.split('/')[2]}/base:1")
        assert "limits the rate" in project.run("build", code=3).stderr
        assert len(limited.requests) == 3


def test_cells_that_an_engine_builds_for_apptainer_share_one_disk(project, engine, standins, pypi, torch_index):
    """Each would fit alone. Neither is built, since this `docker` has no buildx."""
    torch_index.add(wheel("torch", "2.4.0+cpu"), wheel("torch", "2.5.0+cpu"))
    write_matrix(project, {"cuda": "cpu", "torch": ["2.4", "2.5"]}, base={"image": standins.PYTHON, "python": "3.11"})
    write_site(project, pypi, torch_index)
    project.run("lock")
    free = shutil.disk_usage(engine.info()["DockerRootDir"]).free
    for name in ("cpu-torch2.4", "cpu-torch2.5"):
        lock = read_lock(project, name)
        (torch,) = (package for package in lock["wheels"]["packages"] if package["name"] == "torch")
        torch["megabytes"] = round(0.95 * free / 1e6 / UNPACKED / copies_of_a_layer(engine))
        project.write(f"images/{name}/lock.json", json.dumps(lock))
    project.write("bin/apptainer", "#!/bin/sh\necho apptainer version 1.4.0\n").chmod(0o755)
    project.write("bin/docker", "#!/bin/sh\nexit 1\n").chmod(0o755)
    stubs = {"PATH": f"{project.path}/bin:{project.env['PATH']}"}
    assert "needs at least" in project.run("build", "--runtime=apptainer", env=stubs, code=3).stderr


@pytest.fixture
def small_engine(project, engine, standins):
    """An engine of the test's own, with the same store as the others', whose disk has 150 MB free beside the base."""
    store = store_of(engine)
    with contextlib.ExitStack() as stack:
        with required():
            small = stack.enter_context(private_engine(store, disk="1g"))
        small.copy_in(standins.PYTHON)
        size = f"remount,size={small.megabytes() + 150}m"
        subprocess.run(["mount", "-o", size, small.folder], check=True)
        project.env["DOCKER_HOST"] = small.host
        yield small.daemon


@pytest.mark.slow
def test_a_small_disk_a_full_disk_and_a_dying_engine_are_outages(project, engine, pypi, cell, small_engine):
    project.run("lock")
    lock = project.read(f"images/{cell}/lock.json")
    project.write(f"images/{cell}/lock.json", lock.replace('"name": "small",', '"name": "small", "megabytes": 900,'))
    needed = 0.9 * 1.9 * copies_of_a_layer(engine)
    assert f"needs at least {needed:.1f} GB" in project.run("build", code=3).stderr
    project.write(f"images/{cell}/lock.json", lock)

    pypi.add(wheel("small", "2.0", files={"zeros.bin": bytes(250_000_000)}, compressed=True))
    project.run("lock", "--upgrade")
    assert "The disk is full" in project.run("build", code=3).stderr

    pypi.requests.clear()
    pypi.stall(match=".whl")
    process = project.start("build")
    wait_for(lambda: any(".whl" in path for path in pypi.paths))
    small_engine.terminate()
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, "The engine stopped answering" in stderr) == (3, True), stderr
    assert verdict(project) == ("likely", "predicted")


@pytest.mark.slow
def test_two_cold_builds_are_one_image_and_prune_frees_only_ours(project, engine, pypi, cell):
    def build():
        (record,) = project.run("build", "--format", "json").json
        return record["handle"]

    first = build()
    assert pruned_builds(project) == []
    derived, _ = engine.images.build(
        fileobj=io.BytesIO(f"FROM {first}\nUSER 1\n".encode()), tag=f"{cell}:mine", rm=True
    )
    assert "kept" in project.run("prune", "--all").stderr
    engine.images.remove(derived.id, noprune=True)
    assert pruned_builds(project, "--all") == [first]
    pypi.requests.clear()
    assert build() == first
    assert any(".whl" in path for path in pypi.paths), "the second build was not cold"

    pypi.add(module("small", "2.0"))
    project.run("lock", "--upgrade")
    second = build()
    assert pruned_builds(project) == [first]
    assert engine.images.get(f"torchmatrix:{cell}").id == second
    project.path = project.path.rename(project.path.with_name("moved"))
    assert pruned_builds(project, env={"TORCHMATRIX_SITE": "site.yaml"}) == []


@pytest.mark.slow
def test_a_dry_run_lists_what_prune_then_removes(project, engine, standins, pypi, cell, small_engine):
    """On an engine of its own, where no other test's builds come and go."""

    def docker_command(*arguments, text=None):
        return subprocess.check_output(["docker", *arguments], input=text, env=project.env, text=True).strip()

    def state():
        with contextlib.closing(docker.DockerClient(project.env["DOCKER_HOST"])) as client:
            cache = {record["ID"]: record["Description"] for record in build_cache.records(client)}
            images = {image["Id"]: str(image["RepoTags"]) for image in client.api.images(all=True)}
        cache |= {name: tags for name, tags in images.items() if build_cache.HEAVY_REPOSITORY in tags}
        return images.keys() - cache.keys(), cache

    def prune(*options):
        images, cache = state()
        options = ("--runtime=docker", "--format=json", *options)
        listed = project.run("prune", "--dry-run", *options).json
        assert state() == (images, cache)
        assert project.run("prune", *options).json == listed
        images_after, cache_after = state()
        removed = [removal["handle"] for removal in listed if removal["kind"] == "build"]
        assert set(removed) == images - images_after
        # A dry run cannot see if the containerd store's other images need the heavy layers of one that goes.
        may_list_more = removed and store_of(engine) == "containerd"
        assert ("build cache" in [removal["kind"] for removal in listed]) == bool(cache != cache_after or may_list_more)
        return removed

    # The user's own build has a line in common with ours.
    own = (
        f"FROM {standins.PYTHON} AS packages\nWORKDIR /opt/venv\nFROM scratch\nCOPY --from=packages /opt/venv /opt/venv"
    )
    docker_command("buildx", "build", "--quiet", "--output=type=cacheonly", "-", text=own)
    own_cache = state()[1]
    assert any("COPY --from=packages" in description for description in own_cache.values())

    (first,) = project.run("build", "--format=json").json
    pypi.add(module("small", "2.0"))
    project.run("lock", "--upgrade")
    (second,) = project.run("build", "--format=json").json
    container = docker_command("create", first["handle"], "true")
    assert prune() == []
    docker_command("rm", container)
    docker_command("tag", first["handle"], "torchmatrix:for-the-paper")
    assert prune("--all") == [second["handle"]]
    assert prune("--all") == []
    docker_command("tag", first["handle"], f"torchmatrix:{cell}")
    docker_command("rmi", "torchmatrix:for-the-paper")
    assert prune() == [first["handle"]]
    assert own_cache.items() <= state()[1].items()
    assert not [description for description in state()[1].values() if "/run/tools/site.sh" in description]


@pytest.mark.slow
def test_the_cells_tag_is_taken_only_from_an_image_of_ours(project, engine, pypi, cell):
    name = f"torchmatrix:{cell}"
    (ours,) = project.run("build", "--format=json").json
    # It inherits our labels.
    theirs, _ = engine.images.build(fileobj=io.BytesIO(f"FROM {name}\nUSER 1\n".encode()), tag=name, rm=True)
    assert f"{name} names an image that torchmatrix did not build" in project.run("build", code=1).stderr
    pypi.add(module("small", "2.0"))
    project.run("lock", "--upgrade")
    assert f"{name} names an image that torchmatrix did not build" in project.run("build", code=1).stderr
    assert engine.images.get(name).id == theirs.id

    engine.images.get(ours["handle"]).tag(name)
    engine.images.remove(theirs.id, noprune=True)
    # As in a fresh clone, where only the image itself can tell.
    shutil.rmtree(project.cache / "ledger")
    shutil.rmtree(project.path / "results")
    (newer,) = project.run("build", "--format=json").json
    assert engine.images.get(name).id == newer["handle"] != ours["handle"]
    engine.images.remove(ours["handle"])


@pytest.mark.parametrize("where", ["url", pytest.param("netrc", marks=pytest.mark.slow)])
def test_a_password_reaches_a_private_index_and_nothing_else(project, engine, cell, where):
    secure = {"tls": True, "password": PASSWORD}
    with Index(**secure) as pypi, TorchIndex(**secure) as torch_index:
        pypi.add(module("small", "1.0", requires=[]), module("torch", "9"))
        torch_index.add(wheel("torch", "2.4.0+cpu", files={"torch.py": f"raise ImportError({cell!r})"}))
        if where == "url":
            indexes = {
                "default": pypi.url_with_password,
                "https://download.pytorch.org/whl": torch_index.url_with_password,
            }
        else:
            indexes = {"default": pypi.url, "https://download.pytorch.org/whl": torch_index.url}
            project.env["NETRC"] = str(project.write("../netrc", f"machine 127.0.0.1 login tester password {PASSWORD}"))
        write_site(project, indexes=indexes, network="host")
        assert "certificate is not trusted" in project.run("lock", env={"UV_HTTP_RETRIES": "0"}, code=3).stderr
        project.write("ca.pem", pypi.ca_bundle.read_text() + torch_index.ca_bundle.read_text())
        write_site(project, indexes=indexes, network="host", **{"ca-bundle": "ca.pem"})
        process, seen = project.start("run", "--only", "identity"), set()
        while process.poll() is None:
            seen.update(commands())
            time.sleep(0.05)
        seen.update(process.communicate())
    assert "torch does not import" in project.read("report/table.md")
    written = [path for path in (*project.path.rglob("*"), *project.cache.rglob("*.log")) if path.is_file()]
    seen.update(path.read_text(errors="replace") for path in written if path.name != "site.yaml")
    image = engine.images.get(f"torchmatrix:{cell}")
    seen.update([str(image.history()), str(image.attrs)])
    assert not [text for text in seen if PASSWORD in text]
    assert PASSWORD.encode() not in image_bytes(image)


@pytest.mark.slow
def test_mirrors_of_a_registry_and_of_apt_and_a_proxy_are_used(project, engine, standins, cell, start_registry, pypi):
    registry = start_registry()
    engine.images.get(standins.PYTHON).tag(f"{registry.host}/hub/team/base", "1")
    engine.images.push(f"{registry.host}/hub/team/base", "1")
    engine.images.remove(f"{registry.host}/hub/team/base:1")
    sources = engine.containers.run(standins.PYTHON, "cat /etc/apt/sources.list", remove=True, network_mode="none")
    apt = {
        line.split()[1]: "http://apt.invalid/mirror"
        for line in sources.decode().splitlines()
        if line.startswith("deb ")
    }
    write_matrix(project, {"name": cell, "base": "cpu", "torch": "preinstalled", "apt": ["hello"]}, base="team/base:1")
    write_site(project, network="host", registries={"docker.io": f"{registry.host}/hub"}, apt=apt)
    proxy = {
        "http_proxy": pypi.url.removesuffix("/simple"),
        "no_proxy": "127.0.0.1",
        "HTTP_PROXY": None,
        "NO_PROXY": None,
    }
    # The proxy has no packages, so the build fails, but only after it has asked in the right place.
    assert project.run("build", env=proxy, code=None).code
    assert any(path.startswith("/mirror/dists/") for path in pypi.paths)
    assert "FROM team/base:1@sha256:" in project.read(f"images/{cell}/Dockerfile")
