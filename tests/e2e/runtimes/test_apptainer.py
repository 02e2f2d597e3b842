"""Apptainer as an ordinary user, mostly with no engine at hand."""

import json
import shutil

import pytest

from builder.errors import Outage
from builder.runtimes.registry import MANIFEST_TYPES, Manifest, Repository
from builder.runtimes.remote_images import describe
from builder.runtimes.sif_cache import Sifs
from builder.util.image_names import Reference
from tests.e2e.runtimes.cells import REAL, build, evaluate, run_script, start_script, until
from tests.support.engines import config_digest

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def built(lasting_project):
    """From Docker's store, by whoever may use Docker. The user gets only the cache."""
    source, project = lasting_project("docker"), lasting_project("apptainer")
    source.env["PATH"] = f"{source.env['PATH']}:{project.env['PATH']}"
    source.env["APPTAINER_CONFIGDIR"] = str(source.cache / "apptainer")
    record = build(source, "apptainer")
    shutil.copytree(source.cache / "sif", project.cache / "sif")
    project.env |= project.no_podman
    return project, record


def test_a_sif_goes_by_its_sources_digest(built, engine):
    project, record = built
    assert record["image"] == config_digest(engine, "torchmatrix:test-tiny")
    assert [path.stem for path in project.cache.glob("sif/*.sif")] == [record["image"].removeprefix("sha256:")]


def test_the_users_home_and_apptainer_settings_stay_out(built, user):
    project, _ = built
    settings = {
        "APPTAINER_HOME": user.home,
        "APPTAINER_BIND": f"{project.path}:/mnt",
        "SINGULARITY_BINDPATH": f"{project.path}:/srv",
        "APPTAINERENV_PYTHONPATH": "/mnt",
    }
    seen = "[os.listdir(path) for path in (os.environ['HOME'], '/mnt', '/srv')] + [os.environ.get('PYTHONPATH')]"
    assert evaluate(*built, seen, env=settings) == [[], [], [], None]


def test_nv_comes_with_the_jobs_gpus_alone(built):
    project, _ = built
    project.write("driver/nvidia-smi", "#!/bin/sh\n").chmod(0o755)
    env = {"PATH": f"{project.path}/driver:{project.env['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1,2", "APPTAINER_NV": "1"}
    seen = "[os.path.exists('/usr/bin/nvidia-smi'), os.environ['CUDA_VISIBLE_DEVICES']]"
    assert evaluate(*built, seen, gpus=["GPU-a", "GPU-c"], env=env) == [True, "GPU-a,GPU-c"]
    assert evaluate(*built, seen, env=env) == [False, ""]


def test_it_runs_where_network_namespaces_are_switched_off(built):
    project, _ = built
    # The limit is set in a user namespace of the test's own.
    wrapper = """\
        #!/bin/sh
        PATH=${PATH#*:} exec unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_net_namespaces &&
            exec unshare --map-user="${0%:*}" --map-group="${0#*:}" apptainer "$@"' "$(id -u):$(id -g)" "$@"
    """
    project.write("limited/apptainer", wrapper).chmod(0o755)
    assert evaluate(*built, "1", env={"PATH": f"{project.path}/limited:{project.env['PATH']}"}) == 1
    assert "Failed to create network namespace" in (project.cache / "job.log").read_text()


def test_scratch_is_the_sites_then_apptainers_own_and_a_running_sif_is_kept(built):
    project, record = built
    site = project.read("site.yaml")
    project.write("site.yaml", site + "apptainer: {scratch: $JOB_DISK/work}\n")
    script = "import os, time\nopen('/tmp/mark', 'w').close()\nwhile os.path.exists('/tmp/mark'): time.sleep(0.1)"
    usual, disk = project.folder / "usual", project.folder / "disk"
    for env, expected in (({"JOB_DISK": disk}, disk / "work"), ({}, usual)):
        with start_script(*built, script, env=env | {"APPTAINER_TMPDIR": usual}) as process:
            until(lambda: list(expected.glob("*/tmp/mark")))  # noqa: B023
            try:
                assert not Sifs(project.cache / "sif").remove(record["handle"])
            finally:
                next(expected.glob("*/tmp/mark")).unlink()
            assert json.load(process.stdout)["code"] == 0
        assert not list(expected.iterdir())
    assert "Name another with `apptainer:" in run_script(*built, "", env={"JOB_DISK": "/proc"})["outage"]
    project.write("site.yaml", site)


def test_with_nothing_staged_it_says_what_to_do_and_the_default_is_venv(new_project):
    project = new_project("apptainer")
    project.env |= project.no_podman
    assert "build --push REPOSITORY" in project.run("run", "--runtime", "apptainer", code=3).stderr
    assert "build --push REPOSITORY" in project.run("probe", "--runtime", "apptainer", code=1).stderr
    assert "made from" in project.run("probe", "--image", "torch.sif", code=2).stderr
    for command in ("run", "probe"):
        (result,) = project.run(command, "--only", "identity/import", "--format", "json", code=None).json
        assert (result["runtime"], result["outcome"]) == ("venv", "probed")


def test_of_an_index_it_takes_this_machines_image(user, base, start_registry):
    name = f"{start_registry().host}/base"
    user.run("podman", "push", "--tls-verify=false", base, f"{name}:amd64")
    repository = Repository(Reference.parse(f"{name}:both"))
    own = repository.manifest("amd64")
    entry = {"mediaType": own.media_type, "digest": own.digest, "size": len(own.content)}
    listed = {"schemaVersion": 2, "manifests": [entry | {"platform": {"os": "linux", "architecture": "amd64"}}]}
    index = Manifest(MANIFEST_TYPES[0], json.dumps(listed | {"mediaType": MANIFEST_TYPES[0]}).encode())
    repository.put_manifest("both", index)

    image, digest = describe(repository, "linux/amd64")
    assert (image.image, image.repo_digests, digest) == (own.config, [f"{name}@{index.digest}"], own.digest)
    with pytest.raises(Outage, match="has no image for linux/arm64"):
        describe(repository, "linux/arm64")


def test_a_staged_image_is_probed_and_published_with_no_engine(new_project, start_registry):
    registry = start_registry(password="secret")
    to = f"{registry.host}/torch"
    source, cluster = new_project("podman", REAL), new_project("apptainer", REAL)
    record = build(source, "podman", "--push", to, env={"DOCKER_CONFIG": registry.login(source.folder / "login")})
    source.run("prune", "--all")
    for folder in ("images", "results"):
        shutil.copytree(source.path / folder, cluster.path / folder)
    cluster.env |= cluster.no_podman | {"APPTAINER_CONFIGDIR": str(cluster.folder / "login")}
    assert "refused access" in cluster.run("probe", "--cell", "test-real", code=3).stderr
    (registry.login(cluster.folder / "login") / "config.json").rename(cluster.folder / "login/docker-config.json")

    (result,) = cluster.run("probe", "--cell", "test-real", "--format", "json", timeout=1800).json
    digest = record["digests"][0].partition("@")[2]
    assert (result["runtime"], result["scope"]) == ("apptainer", "image")
    assert (result["image"], result["digest"]) == (record["image"], digest)
    (entry,) = cluster.run("publish", "--to", to, "--require", "cpu", "--format", "json").json
    assert (entry["digest"], entry["passed_on"][0]["result"]) == (digest, result["id"])

    # Each way to name the image leads to the one SIF, and so to the run that was made.
    requests = registry.log.read_text().count("/blobs/")
    for naming in (["--staged"], ["--published"], ["--image", f"{to}@{digest}"]):
        assert cluster.run("probe", *naming, "--format", "json").json[0]["id"] == result["id"]
    assert registry.log.read_text().count("/blobs/") == requests
    assert cluster.run("probe", "--image", f"{to}:test-real", "--format", "json").json[0]["id"] == result["id"]

    assert cluster.run("prune", "--format", "json").json == []
    assert [one["handle"] for one in cluster.run("prune", "--all", "--format", "json").json] == [record["image"]]
    assert not list(cluster.cache.glob("sif/*"))
