"""report --since."""

import json
from datetime import timedelta

import pytest

from builder.results.models import now
from builder.results.store import Store
from tests.support.evidence import later, probe, record, result
from tests.support.samples import write_matrix

OLD_FAULT = probe("wrong", id="ddp/always")
FINE = probe(id="identity/numpy", error=1e-7, tolerance=1e-5)
BROKEN = probe("error", id="identity/numpy", message="Numpy is <not> available")


@pytest.fixture
def store(project):
    write_matrix(project, {"name": "cell", "cuda": "cu121", "torch": "2.1"})
    store = Store(project.path / "results")
    store.add_result(night(OLD_FAULT, FINE))
    return store


def night(*probes, numpy="1.26.4", base="b@sha256:1", **fields):
    return result(*probes, environment={"base": base, "packages": {"numpy": numpy, "six": "1"}}, **fields)


def kinds(project, since="previous", code=0):
    changes = project.run("report", "--since", since, "--fail-on", "regression", "--format", "json", code=code).json
    return [(change["role"], event["kind"]) for change in changes["changes"] for event in change["events"]]


def test_a_fault_that_was_always_there_is_no_news(project, store):
    store.add_result(night(OLD_FAULT, FINE, numpy="1.26.5"))
    assert project.run("report", "--fail-on", "regression").stdout.strip() == "Nothing changed."


def test_a_regression_names_what_changed_with_it_and_then_its_fix(project, store):
    project.run("report")
    store.add_result(night(OLD_FAULT, BROKEN, numpy="2.0.2", base="b@sha256:2"))
    stdout = project.run("report", "--since", "report/table.json", "--fail-on", "regression", code=1).stdout
    assert "base b@sha256:1 to b@sha256:2, numpy 1.26.4 to 2.0.2." in stdout
    assert "ddp/always" not in stdout
    assert "Numpy is &lt;not&gt;" in project.read("report/changes.md")
    store.add_result(night(OLD_FAULT, FINE))
    assert kinds(project) == [("candidate", "fix")]


def test_an_outage_is_neither_a_regression_nor_a_baseline(project, store):
    store.add_result(night(outcome="outage", message="The disk is full."))
    assert kinds(project) == [("candidate", "outage")]
    project.run("report", "--fail-on", "outage", code=3)
    store.add_result(night(OLD_FAULT, BROKEN))
    assert kinds(project, code=1) == [("candidate", "regression")]


def test_a_build_that_stops_working_is_one_regression(project, store):
    store.add_result(night(outcome="build-failed", numpy="2.0.2"))
    assert kinds(project, code=1) == [("candidate", "regression")]
    assert json.loads(project.read("report/changes.json"))["changes"][0]["differences"][0]["name"] == "numpy"
    store.add_result(night(outcome="build-failed", numpy="2.0.2"))
    assert kinds(project) == []


def test_grown_errors_and_advisory_failures_are_listed_but_pass(project, store):
    store.add_result(night(OLD_FAULT, FINE | {"error": 4e-6}, probe("wrong", id="sweep/x", blocking=False)))
    assert kinds(project) == [("candidate", "growth"), ("candidate", "failure")]


def test_what_a_gpu_machine_left_to_the_cpus_run_is_no_news_when_it_runs_that_itself(project, store):
    on_gpu, v100 = probe(device="cuda"), ("Tesla V100-SXM2-32GB", "7.0")
    store.add_result(night(FINE, on_gpu, gpu=v100))
    start = later().isoformat()
    store.add_result(night(OLD_FAULT, FINE, on_gpu, gpu=v100, role="published"))
    store.add_result(night(OLD_FAULT, FINE))
    assert kinds(project, start) == []


def test_the_published_image_is_compared_with_itself(project, store):
    start = later().isoformat()
    store.add_result(night(OLD_FAULT, BROKEN, image="sha256:b"))
    store.add_result(night(OLD_FAULT, FINE, role="published"))
    assert kinds(project, start, code=1) == kinds(project, code=1) == [("candidate", "regression")]
    assert kinds(project, later().isoformat()) == [("candidate", "missing")]


def test_a_damaged_result_is_named_and_skipped(project, store):
    project.write("results/cut.json", night(FINE).text()[:200])
    project.write("results/newer.json", night(FINE).text().replace('"schema": 1', '"schema": 2'))
    stderr = project.run("report").stderr
    assert "cut.json: it is damaged" in stderr
    assert "newer.json: its schema is unknown" in stderr
    assert "neither a time nor a file" in project.run("report", "--since", "tuesday", code=2).stderr


ON_GPU = {"gpu": ("NVIDIA A100", "8.0")}
CUDA = probe(device="cuda")


@pytest.mark.parametrize(
    "tonight",
    [
        [((FINE, probe("error", id="user/check.py")), {})],
        [((FINE,), {}), ((BROKEN, CUDA), ON_GPU)],
        [((FINE | {"status": "wrong"},), {}), ((FINE,), {})],
        [((FINE, probe("wrong", "cuda")), ON_GPU | {"driver": "570.1"})],
        [((BROKEN,), {}), ((probe(),), {"selection": ["eigh"]})],
        [((FINE | {"status": "wrong"},), {"image": "sha256:b"}), ((FINE,), {"image": "sha256:c"})],
    ],
    ids=[
        "a file stops loading",
        "on the GPU machine's CPU",
        "despite a retry",
        "a new driver",
        "before a filtered run",
        "before another build",
    ],
)
def test_regressions_that_are_easy_to_miss(project, store, tonight):
    store.add_result(night(FINE, CUDA, **ON_GPU))
    start = later().isoformat()
    for probes, fields in tonight:
        store.add_result(night(*probes, **fields))
    assert kinds(project, start, code=1) == [("candidate", "regression")]


def test_a_pass_from_the_future_fixes_nothing(project, store):
    store.add_result(night(OLD_FAULT, FINE, started=now() + timedelta(days=365)))
    assert "dated in the future" in project.run("report").stderr
    store.add_result(night(OLD_FAULT, BROKEN))
    for since in ("report", "previous"):
        assert kinds(project, since, code=1) == [("candidate", "regression")]


@pytest.mark.parametrize("since", ["report", "report/table.json", "previous"])
def test_a_failing_job_that_is_collected_late(project, store, since):
    late = night(OLD_FAULT, FINE | {"status": "wrong"})
    store.add_result(night(OLD_FAULT, FINE))
    project.run("report")
    store.add_result(late)
    assert kinds(project, since, code=1) == [("candidate", "regression")]


def test_a_failure_before_an_outage_is_a_regression(project, store):
    store.add_result(night(BROKEN, outcome="outage", message="The disk is full."))
    assert kinds(project, code=1) == [("candidate", "outage"), ("candidate", "regression")]


def test_a_table_that_lists_no_results_is_compared_by_its_time(project, store):
    project.write("old.json", json.dumps({"schema": 1, "as_of": later().isoformat(), "cells": [{"name": "cell"}]}))
    store.add_result(night(OLD_FAULT, BROKEN))
    assert kinds(project, "old.json", code=1) == [("candidate", "regression")]


@pytest.mark.parametrize("spelling", ["{:%Y-%m-%dT%H:%M:%SZ}", "{:%Y-%m-%d %H:%M}", "{:%Y-%m-%dT%H:%M:%S.0+0000}"])
def test_a_time_as_people_write_it(project, store, spelling):
    start = spelling.format(later())
    store.add_result(night(OLD_FAULT, BROKEN))
    assert kinds(project, start, code=1) == [("candidate", "regression")]


@pytest.mark.parametrize("text", ["20261224", "01-02-2026", "2026-13-01"])
def test_an_ambiguous_time_is_refused(project, store, text):
    assert "neither a time nor a file" in project.run("report", "--since", text, code=2).stderr


def test_an_oversized_table_is_refused_unread(project, store):
    with (project.path / "huge.json").open("wb") as file:
        file.truncate(5 * 10**9)
    assert "larger than the limit of 50 MB" in project.run("report", "--since", "huge.json", code=2).stderr


def test_a_pass_on_another_machine_or_before_a_skip_makes_a_failure_a_regression(project, store):
    store.add_result(night(OLD_FAULT, FINE | {"status": "skipped", "unmet": True}))
    start = later().isoformat()
    store.add_result(night(BROKEN, **ON_GPU))
    assert ("candidate", "regression") in kinds(project, start, code=1)


def test_a_build_that_recovers_without_a_new_run_can_break_again(project, store):
    store.add_result(night(outcome="build-failed"))
    store.add_record(record())
    assert kinds(project) == [("candidate", "fix")]
    store.add_result(night(outcome="build-failed"))
    assert kinds(project, code=1) == [("candidate", "regression")]


def test_previous_takes_in_a_failure_that_the_last_report_lacks(project, store):
    store.add_result(night(FINE, CUDA, **ON_GPU))
    late = night(FINE, probe("wrong", "cuda"), **ON_GPU)
    store.add_result(night(OLD_FAULT, FINE, started=late.started + timedelta(days=1)))
    project.run("report")
    store.add_result(late)
    assert kinds(project, code=1) == [("candidate", "regression")]
