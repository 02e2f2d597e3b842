"""The engine and the whole program, against a real registry that is given the habits of hosted ones."""

import io
import subprocess
import uuid

import pytest

from builder.runtimes.registry import Repository
from builder.util.image_names import Reference
from tests.support.registry_front import IDENTITY_TOKEN, front_of
from tests.support.samples import write_matrix, write_site
from tests.support.wheels import wheel


@pytest.fixture
def front(lab, tmp_path):
    with front_of(lab.registry) as front:
        lab.to = f"{front.host}/torch"
        lab.project.env |= front.login(tmp_path)
        yield front


def test_the_first_push_where_what_is_missing_is_refused(lab, front, tmp_path):
    front.hides_unmade, front.missing_status = True, 403
    lab.project.env |= front.login(tmp_path, identitytoken=IDENTITY_TOKEN)
    image = lab.passes(lab.build())
    assert "yet to be made" in lab.publish("--dry-run", code=3).stderr
    assert (front.made, front.writes) == (set(), [])

    front.missing_status = 404  # the containerd store's own push ends at a 403
    lab.project.run("build", "--cell", "one", "--push", f"{lab.to}/staged")
    front.missing_status = 403
    lab.publish()
    assert lab.tagged() == image


def test_a_tag_that_may_not_be_read_does_not_move(lab, front):
    first = lab.passes(lab.build())
    lab.publish()
    before = lab.tags()
    lab.passes(lab.build())
    front.unreadable = "/manifests/one$"
    assert "refused access" in lab.publish(code=3).stderr
    assert (lab.tagged(), lab.tags()) == (first, before)


def test_a_pull_outlives_its_token_but_not_a_wrong_login(lab, front, engine, tmp_path):
    image = lab.build()
    (record,) = lab.project.run("build", "--cell", "one", "--push", lab.to, "--format", "json").json
    (reference,) = record["digests"]
    (layer,) = lab.get(f"manifests/{reference.partition('@')[2]}").json()["layers"]
    engine.images.remove(lab.handles[image], force=True)
    front.is_public = front.has_second_realm = True
    probe = ("probe", "--image", reference, "--only", "identity/import")

    refused = lab.project.run(*probe, env=front.login(tmp_path, auth="bm86Ym9keQ=="), code=3).stderr
    assert "refused access" in refused
    assert "trying again" not in refused

    front.expiring = [f"GET .*{layer['digest']}"]
    pulled = lab.project.run(*probe, env={"DOCKER_CONFIG": tmp_path / "no login"}, code=None).stderr
    assert "trying again" in pulled
    assert engine.images.get(reference)


@pytest.mark.slow  # BuildKit insists for most of a minute before it fails
def test_a_build_outlives_its_token(project, engine, standins, start_registry, torch_index):
    registry, cell = start_registry(), f"test-token-{uuid.uuid4().hex[:8]}"
    dockerfile = f"FROM {standins.PYTHON}\nCOPY Dockerfile /{cell}\n"
    base, _ = engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=f"{registry.host}/base:1", rm=True)
    subprocess.run(["docker", "push", f"{registry.host}/base:1"], check=True, capture_output=True)
    engine.images.remove(base.id, force=True)
    torch_index.add(wheel("torch", "2.4.0+cpu"))
    write_site(project, torch_index=torch_index, network="host")
    with front_of(registry, is_public=True, has_second_realm=True) as front:
        image = {"image": f"{front.host}/base:1", "python": "3.11"}
        write_matrix(project, {"name": cell, "cuda": "cpu", "torch": "2.4"}, base=image)
        project.run("lock")
        (*_, top_layer) = Repository(Reference.parse(image["image"])).manifest("1").blobs
        front.expiring = [f"GET .*{top_layer['digest']}"]
        said = project.run("build").stderr
    pulled = engine.images.list(f"{front.host}/base")
    subprocess.run(["docker", "rmi", f"torchmatrix:{cell}", *(image.id for image in pulled)], capture_output=True)
    assert "token ran out; pulling the base first" in said
