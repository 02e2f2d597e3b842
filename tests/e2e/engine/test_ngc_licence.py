"""Images made from NGC's stay where they were built, unless the user asks for the push."""

import json
import shutil
import uuid

import pytest

from builder.results.store import Store
from tests.support.samples import write_matrix, write_site

NGC_VARIABLE = "ENV NVIDIA_PYTORCH_VERSION=22.11\n"


def test_a_copy_under_any_name_is_withheld_and_the_other_cells_go(lab):
    lab.passes(lab.build("one", NGC_VARIABLE))
    other = lab.passes(lab.build("two", "ENV NVIDIA_PRODUCT_NAME=CUDA\n"), "two")

    staged = lab.project.run("build", "--push", lab.to, "--format", "json")
    assert [(record.get("withheld"), len(record["digests"])) for record in staged.json] == [("ngc", 0), (None, 1)]
    assert "one: Not pushed: it is made from an NGC image (it sets NVIDIA_PYTORCH_VERSION)" in staged.stderr
    assert "licence" in staged.stderr
    assert "--allow-ngc" in staged.stderr

    assert "Not pushed" in lab.publish("--dry-run", code=1).stderr
    publish = ("publish", "--to", lab.to, "--require", "cpu", "--format", "json")
    published = lab.project.run(*publish, env={"TORCHMATRIX_ALLOW_NGC": ""}, code=1)
    assert [entry["cell"] for entry in published.json] == ["two"]
    assert [entry["cell"] for entry in json.loads(lab.project.read("known-good.json"))["images"]] == ["two"]
    assert lab.tagged("two") == other
    assert [tag for tag in lab.tags() if "one" in tag] == []

    choices = lab.project.run("recommend", "--gpu", "H100", "--format", "json").json["cells"]
    (choice,) = [choice for choice in choices if choice["cell"] == "one"]
    assert lab.to not in json.dumps(choice)
    assert "torchmatrix build" in choice["command"]


def test_asking_to_stage_it_is_not_asking_to_publish_it(lab, tmp_path):
    image = lab.passes(lab.build(steps="LABEL com.nvidia.build.id=1\n"))
    stage = ("build", "--cell", "one", "--push", f"{lab.to}/staged", "--format", "json")
    assert lab.project.run(*stage).json[0]["withheld"] == "ngc"
    staged = lab.project.run(*stage, "--allow-ngc")
    assert (staged.json[0].get("withheld"), len(staged.json[0]["digests"])) == (None, 1)
    assert "licence applies" in staged.stderr

    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert "has the label com.nvidia.build.id" in lab.publish(env=no_engine, code=1).stderr
    assert lab.tags() == {}
    lab.publish(env=no_engine | {"TORCHMATRIX_ALLOW_NGC": "true"})
    assert lab.tagged() == image


def test_a_withheld_image_needs_no_registry(lab):
    lab.passes(lab.build(base="mirror.example.com/ngc/nvidia/pytorch:22.11-py3@sha256:" + "0" * 64))
    before = lab.registry.log.read_text()
    assert "its base is mirror.example.com/ngc/nvidia/pytorch:22.11-py3)" in lab.publish(code=1).stderr
    lab.project.run("build", "--cell", "one", "--push", lab.to)
    assert lab.registry.log.read_text() == before


@pytest.mark.slow
def test_another_machine_builds_and_probes_what_was_withheld(project, engine, standins, start_registry):
    registry, cell = start_registry(), f"test-withheld-{uuid.uuid4().hex[:8]}"
    write_matrix(project, {"name": cell, "base": "cu118", "torch": "preinstalled"}, base=standins.NGC)
    write_site(project, network="host")
    (staged,) = project.run("build", "--push", f"{registry.host}/torch", "--format", "json").json
    assert staged["withheld"] == "ngc"

    # The other machine has the matrix, images/ and results/, and neither the image nor the cache folder.
    engine.images.remove(f"torchmatrix:{cell}", noprune=True)
    shutil.rmtree(project.cache)
    probed = project.run("probe", "--staged", "--only", "identity/import", "--format", "json")
    engine.images.remove(f"torchmatrix:{cell}", noprune=True)
    assert "so it is built here" in probed.stderr
    (result,) = probed.json
    assert (result["cell"], result["scope"], result["probes"][0]["status"]) == (cell, "image", "pass")
    assert Store(project.path / "results").records()[-1].withheld == "ngc"
    assert "/v2/" not in registry.log.read_text()
