"""Real images and registries. The images are tiny and their results are fixtures, since most are of GPUs."""

import json
import shutil
import subprocess

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from builder.matrix import own_probes
from builder.matrix.project import Project
from builder.results.store import Store
from tests.support.evidence import START, own, probe, result
from tests.support.lab import H100
from tests.support.samples import write_matrix


def test_the_probed_image_is_published_once_with_its_papers(lab):
    added = {"system_packages": {"g++": "4:12.2.0-3"}, "distribution": "debian-12"}
    image = lab.passes(lab.passes(lab.build(built=START, **added)), gpu=H100)
    lab.build()
    assert "would be published" in lab.publish("--dry-run").stderr
    assert lab.tags() == {}

    refused = lab.project.run("publish", "--to", lab.to, "--require", "cpu", "h100", code=1)
    assert "two: Not published" in refused.stderr
    (entry,) = json.loads(lab.project.read("known-good.json"))["images"]
    assert lab.tagged() == lab.tagged(entry["tag"]) == entry["image"] == image
    assert entry["tag"].startswith("one-20260101-")
    assert entry["digest"] == lab.get("manifests/one").headers["Docker-Content-Digest"]
    assert {(one["gpu"], one["driver"]) for one in entry["passed_on"]} == {(None, None), (H100[0], "535.104.05")}
    (layer,) = lab.get(f"manifests/{entry['sbom'].rpartition(':')[2]}").json()["layers"]
    sbom = lab.get(f"blobs/{layer['digest']}").text
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom) is None
    assert "pkg:pypi/torch@2.4.0%2Bcu121" in sbom
    assert "pkg:deb/debian/g%2B%2B@4:12.2.0-3?distro=debian-12" in sbom
    assert len(lab.get(f"manifests/{entry['results'].rpartition(':')[2]}").json()["layers"]) == 3

    before = lab.tags(), {name: lab.project.read(name) for name in lab.project.files()}
    assert "already published" in lab.publish().stderr
    assert (lab.tags(), {name: lab.project.read(name) for name in lab.project.files()}) == before

    shutil.rmtree(lab.store.folder)
    best = lab.project.run("recommend", "--gpu", "H100", "--format", "json").json["cells"][0]
    assert (best["verdict"], best["digest"]) == ("good", entry["digest"])
    assert (entry["cuda_compat"], entry["checks_driver"]) == (False, True)
    assert best["command"].endswith(f"--shm-size=2g {lab.to}@{entry['digest']}")


@pytest.mark.parametrize(
    ("built", "ran", "reason"),
    [
        ({}, {"status": "wrong"}, "it is bad"),
        ({}, {"scope": "wheels", "runtime": "venv"}, "only in a venv"),
        ({"inputs": "earlier"}, {"inputs": "earlier"}, "stale"),
        ({}, {"selection": ["eigh"]}, "it has yet to pass identity/import, "),
        ({"substitutes": {"a": "b"}}, {"scope": "substitute"}, "substitute"),
    ],
)
def test_what_is_refused_and_why(lab, built, ran, reason):
    lab.passes(lab.build(**built), **ran)
    assert reason in lab.publish(code=1).stderr
    assert lab.tags() == {}


def test_one_and_the_same_image_must_pass_everywhere(lab):
    lab.passes(lab.build(), gpu=H100, on_cpu="error")
    lab.passes(lab.build())
    assert "passed in another build" in lab.publish("h100", code=1).stderr
    lab.publish(require="h100")
    assert lab.tagged() == lab.images[0]


def test_the_moving_tag_never_goes_back_or_loses_a_target_unless_forced(lab, tmp_path):
    old = lab.passes(lab.passes(lab.build()), gpu=H100)
    shutil.copytree(lab.store.folder, tmp_path / "old")
    new = lab.passes(lab.passes(lab.build()), gpu=H100)
    lab.publish()
    lab.passes(lab.build())
    (lab.project.path / "known-good.json").unlink()
    assert "also good on h100" in lab.publish(code=1).stderr
    shutil.rmtree(lab.store.folder)
    shutil.copytree(tmp_path / "old", lab.store.folder)
    assert "names a newer build" in lab.publish(code=1).stderr
    assert lab.tagged() == new
    lab.publish("--force")
    assert lab.tagged() == old


def test_a_failed_push_leaves_the_moving_tag(lab):
    first = lab.passes(lab.build())
    lab.publish()
    lab.passes(lab.build())
    script = f'#!/bin/sh\n{shutil.which("docker")} "$@"\nkill -TERM $PPID\nexec sleep 3600\n'
    lab.project.write("bin/docker", script).chmod(0o755)
    lab.publish(env={"PATH": f"{lab.project.path}/bin:{lab.project.env['PATH']}"}, code=143)
    assert lab.tagged() == json.loads(lab.project.read("known-good.json"))["images"][0]["image"] == first
    lab.publish()
    assert lab.tagged() == lab.images[1]


def test_an_image_that_was_recorded_under_another_stores_id_is_found_by_its_tag(lab, engine):
    other, image = lab.build("two"), lab.passes(lab.build(handle=f"sha256:{'1' * 64}"))
    engine.images.get(lab.handles[other]).tag("torchmatrix:one")
    assert "neither here nor in a registry" in lab.publish(code=1).stderr
    engine.images.get(lab.handles[image]).tag("torchmatrix:one")
    lab.publish()
    assert lab.tagged() == image


def test_a_push_leaves_the_users_local_names(lab, engine):
    users, ours = lab.build("two"), lab.build()
    name = f"{lab.to}:candidate-one-{ours.removeprefix('sha256:')[:12]}"
    push = ("build", "--cell", "one", "--push", lab.to)
    engine.images.get(lab.handles[users]).tag(name)
    assert f"{name} names another image" in lab.project.run(*push, code=1).stderr
    engine.images.get(lab.handles[ours]).tag(name)
    lab.project.run(*push)
    assert engine.images.get(name).id == lab.handles[ours]


@pytest.mark.parametrize("lab", ["s3cret"], indirect=True)
@pytest.mark.parametrize("same_registry", [True, False])
def test_a_staged_digest_is_promoted_without_an_engine(lab, start_registry, tmp_path, same_registry):
    staging = lab.registry if same_registry else start_registry()
    login = {"DOCKER_CONFIG": lab.registry.login(tmp_path)}
    image = lab.build()
    lab.project.run("build", "--cell", "one", "--push", f"{lab.to}/staged", code=3)
    pushed = lab.project.run(
        "build", "--cell", "one", "--push", f"{staging.host}/staged", "--format", "json", env=login
    )
    digest = pushed.json[0]["digests"][0].partition("@")[2]
    # As from a machine without the build record, whose engine does not tell the config digest.
    lab.passes(None, gpu=H100, cell=None, inputs=None, digest=digest)
    lab.passes("sha256:derived", gpu=H100, status="wrong", cell=None, inputs=None)

    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert "docker login" in lab.publish(require="h100", env=no_engine, code=3).stderr
    lab.publish(require="h100", env=no_engine | login)
    assert (lab.tagged(), lab.get("manifests/one").headers["Docker-Content-Digest"]) == (image, digest)
    subprocess.run(["docker", "--config", tmp_path, "pull", f"{lab.to}:one"], check=True, capture_output=True)


def test_a_waiver_travels_with_the_published_image_and_expires(lab):
    def waive(until):
        waiver = {"probe": "eigh/rank-one", "reason": "not ours", "until": until}
        write_matrix(lab.project, {"name": "one", "base": "cu121", "torch": "preinstalled", "waive": [waiver]})
        return lab.project.run("plan", "--format", "json").json["cells"][0]["published"]

    waive("2999-01-01")
    lab.passes(lab.build(), status="wrong")
    lab.publish()
    shutil.rmtree(lab.store.folder)
    verdict = waive("2999-01-01")[0]["targets"]["cpu"]
    assert (verdict["verdict"], verdict["reasons"][0]["id"]) == ("good", "waived")
    assert waive("2020-01-01")[0]["targets"]["cpu"]["verdict"] == "bad"


def test_a_waived_timeout_that_only_the_entry_knows_ends_with_a_pass(lab):
    block = {"name": "one", "base": "cu121", "torch": "preinstalled"}
    write_matrix(lab.project, block | {"waive": [{"probe": "eigh", "reason": "slow"}]})
    image = lab.passes(lab.build(), status="timeout")
    lab.publish()
    next(lab.store.folder.glob("*.json")).unlink()
    write_matrix(lab.project, block)
    assert "eigh/rank-one timed out" in lab.publish(code=1).stderr
    lab.passes(image)
    lab.publish()


def test_a_published_images_failure_outlives_its_suite(lab):
    image = lab.passes(lab.build())
    lab.publish()
    lab.passes(image, gpu=H100, status="wrong", suite="earlier")
    (published,) = lab.project.run("plan", "--format", "json").json["cells"][0]["published"]
    assert [verdict["verdict"] for verdict in published["targets"].values()] == ["good", "bad"]


def test_a_failure_to_resolve_ends_with_the_next_build(lab):
    lab.passes(lab.build())
    lab.passes(None, outcome="resolve-failed")
    lab.project.run("build", "--cell", "one")
    assert lab.project.run("plan", "--format", "json").json["cells"][0]["targets"]["cpu"]["verdict"] == "good"


def test_a_wrong_answer_on_one_driver_outlasts_any_number_of_rebuilds(lab):
    first = lab.passes(lab.build(), gpu=H100)
    lab.passes(first, gpu=H100, driver="550.54", status="wrong")
    for _ in range(3):
        lab.passes(lab.build(), gpu=H100, driver="550.54")
    assert "found eigh/rank-one on the H100 with driver 550" in lab.publish(require="h100", code=1).stderr
    assert lab.tags() == {}


def test_nothing_is_published_while_a_failure_may_be_hidden(lab, tmp_path):
    image = lab.passes(lab.build())
    elsewhere = Store(tmp_path / "other machine")
    path = elsewhere.add_result(result(probe("wrong"), image=image, **lab.about("one")))
    (lab.store.folder / "other").symlink_to(elsewhere.folder)
    assert "it is bad" in lab.publish(code=1).stderr
    for damaged in (path.read_text()[:200], path.read_text().replace('"schema": 1', '"schema": 2')):
        path.write_text(damaged)
        assert f"other/{path.name}: it" in lab.publish(code=1).stderr.partition("Nothing is published")[2]
    shutil.rmtree(elsewhere.folder)
    assert "other: it is a broken link" in lab.publish(code=1).stderr
    assert lab.tags() == {}
    (lab.store.folder / "other").unlink()
    lab.publish()


def test_an_entry_alone_keeps_its_image_good_until_an_own_probe_changes(lab):
    def published():
        return lab.project.run("plan", "--format", "json").json["cells"][0]["published"][0]["targets"]["cpu"]

    block = {"name": "one", "base": "cu121", "torch": "preinstalled", "probes": [{"name": "a", "command": "sh a.sh"}]}
    write_matrix(lab.project, block)
    loaded = Project.load(lab.project.path / "matrix.yaml", None)
    version = own_probes.versions(loaded.file, loaded.matrix.cells[0]).by_source["a"]
    image = lab.passes(lab.build())
    assert "it has yet to pass user/a." in lab.publish(code=1).stderr
    lab.store.add_result(result(probe(id="user/a"), image=image, own=own(version, "a"), **lab.about("one")))
    lab.publish()
    for path in lab.store.folder.glob("*.json"):
        path.unlink()
    before = lab.project.read("known-good.json")
    assert (published()["verdict"], "already published" in lab.publish().stderr) == ("good", True)
    assert lab.project.read("known-good.json") == before
    lab.project.write("a.sh", "true")
    assert (published()["verdict"], published()["reasons"][0]["text"][-8:]) == ("likely", " user/a.")
