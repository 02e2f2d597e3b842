"""The registry client, against a real registry behind a token server with the habits of hosted ones."""

import json
import os
import sys
import time

import pytest

from builder.errors import Outage
from builder.runtimes.push_target import PushTarget
from builder.runtimes.registry import MANIFEST_TYPES, Manifest, Repository
from builder.util import masking
from builder.util.image_names import Reference
from tests.support.registry_front import IDENTITY_TOKEN, front_of


@pytest.fixture
def front(start_registry, monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with front_of(start_registry()) as front:
        front.login(tmp_path)
        yield front


def target(front, name="torch"):
    return PushTarget(Reference.parse(f"{front.host}/{name}"), None, may_write=True)


def put_image(repository, tag="cell"):
    def blob(content):
        return {"mediaType": "application/octet-stream", "digest": repository.put_blob(content), "size": len(content)}

    fields = {"schemaVersion": 2, "config": blob(b"config"), "layers": [blob(b"first"), blob(b"second")]}
    manifest = Manifest(MANIFEST_TYPES[1], json.dumps(fields).encode())
    repository.put_manifest(tag, manifest)
    return manifest


def test_a_404_is_believed_and_nothing_is_written(front):
    assert target(front).manifest("cell") is None
    assert front.writes == []


def test_a_repository_that_is_refused_until_it_is_made(front):
    front.hides_unmade = True
    assert target(front).manifest("cell") is None
    assert front.made == {"torch"}


def test_a_missing_tag_that_is_refused(front):
    front.missing_status = 403
    assert target(front).manifest("cell") is None
    manifest = put_image(target(front))
    assert (target(front).manifest("cell"), target(front).manifest("other")) == (manifest, None)


@pytest.mark.parametrize("unreadable", ["/manifests/cell", "/manifests/|/tags/", "."])
def test_a_real_refusal_is_never_taken_for_absence(front, unreadable):
    put_image(target(front))
    front.unreadable = unreadable
    with pytest.raises(Outage, match="refused access"):
        target(front).manifest("cell")


def test_a_login_that_may_not_make_the_repository_is_refused(front):
    front.hides_unmade, front.may_push = True, False
    with pytest.raises(Outage, match="refused access"):
        target(front).manifest("cell")


@pytest.mark.parametrize("entry", [{"auth": "bm86Ym9keQ=="}, {"identitytoken": "one-that-has-expired"}])
def test_a_wrong_login_fails_after_one_try(front, tmp_path, entry):
    front.login(tmp_path, **entry)
    with pytest.raises(Outage, match=f"docker login {front.host}"):
        Repository(Reference.parse(f"{front.host}/torch")).manifest("cell")
    assert [path for _, path, _ in front.log].count("/token") == 1


def test_an_identity_token_in_the_config(front, tmp_path):
    front.login(tmp_path, auth="MDAwMDo=", identitytoken=IDENTITY_TOKEN)
    assert put_image(target(front)) == target(front).manifest("cell")
    assert IDENTITY_TOKEN not in masking.redact(f"a {IDENTITY_TOKEN} b")


@pytest.mark.skipif(sys.platform == "win32", reason="the helper is a shell script")
def test_an_identity_token_from_a_credential_helper(front, tmp_path, monkeypatch):
    helper = tmp_path / "docker-credential-test"
    helper.write_text(f"#!/bin/sh\necho '{json.dumps({'Username': '<token>', 'Secret': IDENTITY_TOKEN})}'\n")
    helper.chmod(0o755)
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "test"}))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert put_image(target(front)) == target(front).manifest("cell")


def test_a_copy_outlives_the_tokens_of_both_sides(front, start_registry, tmp_path):
    with front_of(start_registry(), is_public=True, has_second_realm=True) as origin:
        origin.login(tmp_path)
        manifest = put_image(target(origin))
        front.login(tmp_path)  # and so none for the origin
        source, copy = Repository(Reference.parse(f"{origin.host}/torch")), target(front)
        assert source.manifest("cell") == manifest
        origin.expiring = ["GET .*/blobs/"]
        front.expiring = ["POST", "PUT .*/blobs/", "PUT .*/manifests/"]
        for blob in manifest.blobs:
            copy.copy_blob(source, blob["digest"], blob["size"])
        copy.put_manifest("cell", manifest)
    assert (origin.expiring, front.expiring) == ([], [])
    assert ("GET", "/second-realm", 401) in origin.log
    assert copy.open_blob(manifest.blobs[-1]["digest"]).content == b"second"


def test_an_old_token_is_renewed_before_it_is_refused(front, monkeypatch):
    repository = target(front)
    put_image(repository)
    later = time.monotonic() + front.token_seconds
    monkeypatch.setattr(time, "monotonic", lambda: later)
    front.tokens.clear()
    front.log.clear()
    assert repository.manifest("cell")
    assert [status for _, _, status in front.log] == [200, 200]
