"""Wheels are picked for the glibc that the base really has."""

import io
import json
import platform
import shutil
import sys
import tarfile

import pytest

from builder.facts.versions import numbers
from builder.runtimes.registry import MANIFEST_TYPES, Manifest, Repository
from builder.util.image_names import Reference
from tests.support.samples import PINNED_BASE, read_lock, write_matrix, write_site
from tests.support.wheels import sdist, wheel

CELL = "cpu-torch2.4"
BLOCK = {"cuda": "cpu", "torch": "2.4", "packages": ["vllm"]}
INDEX_TYPE, IMAGE_TYPE = MANIFEST_TYPES[:2]


@pytest.fixture(autouse=True)
def indexes(project, pypi, torch_index):
    pypi.add(sdist("vllm", "0.17"), wheel("vllm", "0.17", tag="cp38-abi3-manylinux_2_31_x86_64"))
    torch_index.add(wheel("torch", "2.4.1+cpu"))
    write_site(project, pypi, torch_index)


def push(image, glibc):
    """An index of two images, of which the x86-64 one has this glibc in its second layer."""
    reference = Reference.parse(image)
    repository = Repository(reference)

    def described(media_type, content):
        return {"mediaType": media_type, "digest": repository.put_blob(content), "size": len(content)}

    def layer(path, content):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        return described("application/vnd.oci.image.layer.v1.tar+gzip", packed.getvalue())

    entries = []
    for architecture, version in (("arm64", "2.17"), ("amd64", glibc)):
        banner = f"\0GNU C Library (Debian GLIBC {version}-9) stable release version {version}.\n".encode()
        layers = [layer("opt/other/lib/libc.so.6", banner.replace(b"2.", b"2.1")), layer("lib64/libc.so.6", banner)]
        config = described("application/vnd.oci.image.config.v1+json", b"{}")
        manifest = Manifest(IMAGE_TYPE, json.dumps({"schemaVersion": 2, "config": config, "layers": layers}).encode())
        repository.put_manifest(architecture, manifest)
        entry = {"mediaType": IMAGE_TYPE, "digest": manifest.digest, "size": len(manifest.content)}
        entries.append(entry | {"platform": {"os": "linux", "architecture": architecture}})
    index = Manifest(INDEX_TYPE, json.dumps({"schemaVersion": 2, "manifests": entries}).encode())
    repository.put_manifest(reference.tag, index)
    return f"{image}@{index.digest}"


def glibc_and_source(project):
    lock = read_lock(project, CELL)
    return lock.get("base", {}).get("glibc"), lock["wheels"]["packages"][-1].get("source_only", False)


@pytest.mark.parametrize(("tag", "glibc", "is_source"), [("1", "2.36", False), ("ubuntu24.04", "2.28", True)])
def test_wheels_from_a_wrong_guess_are_picked_again_once_the_base_is_read(
    project, start_registry, tag, glibc, is_source
):
    image = f"{start_registry().host}/base:{tag}"
    write_matrix(project, BLOCK, base=image)
    project.run("lock", code=1)
    assert glibc_and_source(project) == (None, not is_source)
    push(image, glibc)
    project.run("lock")
    assert glibc_and_source(project) == (glibc, is_source)


@pytest.mark.slow
def test_a_machine_that_cannot_read_the_base_leaves_the_lock_alone(project, start_registry):
    registry = start_registry("secret")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_CONFIG", str(registry.login(project.path / "login")))
        write_matrix(project, BLOCK, base=push(f"{registry.host}/base:1", "2.36"))
    project.run("lock", env={"DOCKER_CONFIG": project.path / "login"})
    assert glibc_and_source(project) == ("2.36", False)
    before = read_lock(project, CELL)

    shutil.rmtree(project.cache / "bases")
    project.run("lock", "--upgrade")
    assert read_lock(project, CELL) == before


def test_a_base_in_the_engine_is_read_there(project, engine, standins):
    write_matrix(project, BLOCK, base=standins.CUDA_121)
    project.run("lock")
    assert glibc_and_source(project) == ("2.36", False)


@pytest.mark.slow
@pytest.mark.skipif(
    numbers(platform.libc_ver()[1]) >= (2, 40), reason="uv resolves for no newer glibc than this host's"
)
def test_a_venv_on_a_host_with_an_older_glibc_says_so(project, pypi, linux_x86_64):
    pypi.add(sdist("vllm", "0.18"), wheel("vllm", "0.18", tag="cp38-abi3-manylinux_2_40_x86_64"))
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    write_matrix(project, BLOCK | {"python": python}, base=PINNED_BASE.replace("base:1", "debian:13"))
    assert "glibc is too old" in project.run("build", "--runtime", "venv", code=3).stderr
