"""The rules of evidence from `run` to `publish`, on real torch in a real engine."""

import json
import time
import uuid

import pytest

from builder.results.models import Result
from builder.results.store import Store
from builder.results.suite import built_in_probes
from probes.protocol.editions import edition_of
from tests.support.evidence import probe
from tests.support.samples import write_matrix

TRAIN = """\
import os, pathlib, time, torch
while pathlib.Path("pause.txt").read_text() == "until told" and not os.path.exists("/go"):
    time.sleep(0.05)
raise SystemExit(int(torch.ones(3).sum() != int(pathlib.Path("config.yaml").read_text())))
"""
REALLY_RUN = {"identity/import", "identity/torch", "eigh/rank-one"}


def store_other_passes(project, real_result):
    """Spare later runs the other built-in probes, which test_probing.py runs in an image."""
    others = {name: declared for name, declared in built_in_probes().items() if name not in REALLY_RUN}
    passes = [probe(id=name, blocking=others[name].blocking, edition=edition_of(name)) for name in sorted(others)]
    changes = {"id": uuid.uuid4().hex, "selection": sorted(others), "probes": real_result["probes"] + passes}
    Store(project.path / "results").add_result(Result.model_validate(real_result | changes))


# To compress the image for a push takes longer than all the rest.
@pytest.mark.parametrize("pushes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_projects_life(project, engine, standins, start_registry, pushes):
    def run(*options, code=0):
        """The result, and the probes that it ran."""
        (result,) = project.run("run", "--format", "json", *options, code=code).json
        return result, {each["id"] for each in result["probes"]}

    def verdict():
        return project.run("plan", "--format", "json").json["cells"][0]["targets"]["cpu"]

    def news(code=0):
        changes = project.run("report", "--fail-on", "regression", "--format", "json", code=code).json["changes"]
        return [(event["kind"], event["probe"]) for change in changes for event in change["events"]]

    def publish(*options, code=0):
        to = ("--to", f"{registry.host}/torch", "--allow-ngc")
        return project.run("publish", *to, "--require", "cpu", *options, code=code)

    registry = start_registry()
    for name, text in {"train.py": TRAIN, "config.yaml": "3", "pause.txt": "no"}.items():
        project.write(name, text)
    block = {"name": "test-life", "base": "cu118", "torch": "preinstalled"}
    block["probes"] = [{"name": "train", "command": "python train.py"}]
    write_matrix(project, block, base=standins.NGC)
    imported, _ = run("--only", "identity/import")
    store_other_passes(project, imported)
    first, ran = run()
    assert (verdict()["verdict"], ran) == ("good", REALLY_RUN | {"user/train"})
    assert run()[0]["id"] == first["id"]

    # A file that the script reads costs one run of the script. Its failure is news each time that it comes.
    for value, code, kind in (("4", 1, "regression"), ("3", 0, "fix"), ("4", 1, "regression")):
        project.write("config.yaml", value)
        last, ran = run(code=code)
        assert (ran, news(code)) == ({"identity/import", "user/train"}, [(kind, "user/train")])

    project.write("plot.py", "# An edit ends no failure.")
    assert verdict()["verdict"] == "bad"
    assert f"Run {last['id'][:8]}" in publish(code=1).stderr

    # What is saved during a run has not run.
    project.write("config.yaml", "3")
    project.write("pause.txt", "until told")
    running = project.start("probe")
    assert "probing on the CPU" in running.stderr.readline()
    while not (started := engine.api.containers(filters={"label": "torchmatrix.cell=test-life"})):
        assert running.poll() is None, running.stderr.read()
        time.sleep(0.05)
    project.write("pause.txt", "no more")
    engine.containers.get(started[0]["Id"]).exec_run(["touch", "/go"], user="root")
    assert "pause.txt changed during the run" in running.communicate()[1]
    assert (verdict()["verdict"], "user/train" in verdict()["reasons"][0]["text"]) == ("likely", True)
    publish(code=1)

    run()
    assert "would be published" in publish("--dry-run").stderr
    if pushes:
        publish()
        (passed,) = json.loads(project.read("known-good.json"))["images"][0]["passed_on"]
        assert {"user/train", "eigh/rank-one"} <= set(passed["passed"])


@pytest.mark.slow
def test_a_lucky_retry_ends_nothing_and_a_waiver_of_that_run_does(project, standins):
    block = {"name": "test-flaky", "base": "cu118", "torch": "preinstalled", "pass-env": ["LUCK"]}
    block["probes"] = [{"name": "flaky", "command": 'test "$LUCK" = fortunate'}]
    write_matrix(project, block, base=standins.NGC)
    only = ("run", "--only", "user", "--format", "json")
    assert "It ran without LUCK" in project.run(*only, code=1).stderr
    project.run(*only, env={"LUCK": "fortunate"})
    (failed,) = project.run(*only, "--force", env={"LUCK": "unfortunate"}, code=1).json

    retried = project.run(*only, "--force", env={"LUCK": "fortunate"}, code=1)
    assert retried.json[0]["probes"][-1]["status"] == "pass"
    assert f"Run {failed['id'][:8]} of {failed['started'][:10]} found user/flaky on the CPU" in retried.stderr
    assert f"`result: {failed['id'][:8]}`" in retried.stderr

    waiver = {"probe": "user/flaky", "reason": "the disk was failing", "result": failed["id"][:8]}
    write_matrix(project, block | {"waive": [waiver]}, base=standins.NGC)
    assert "unchanged" in project.run(*only).stderr
