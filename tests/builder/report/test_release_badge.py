"""The badge of the torch releases that work."""

from xml.etree import ElementTree

import pytest

from builder.report.badge import COLOURS, of_releases
from tests.builder.report.lab import H100, V100, Lab, healthy
from tests.support.evidence import probe

MATRIX = """
    version: 1
    targets: {v100: {gpu: V100}, h100: {gpu: H100}}
    defaults: {python: "3.11"}
    matrix:
      - {cuda: cu121, torch: ["2.1", "2.2", "2.3", "2.4", "2.5"]}
      - {cuda: cu118, torch: "2.2"}
      - {cuda: cu128, torch: ["2.9", "2.10"]}
"""


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, MATRIX)


def passes(lab, *releases, cuda="cu121", gpu=None):
    for release in releases:
        lab.run(f"{cuda}-torch{release}", *healthy("cuda" if gpu else "cpu"), gpu=gpu)


def says(lab, colour):
    text, svg = of_releases(lab.table())
    assert ElementTree.fromstring(svg).get("aria-label") == f"torch: {text}"
    assert COLOURS[colour] in svg
    return text.replace("\N{EN DASH}", "-")


def test_predictions_are_no_measurements(lab):
    assert says(lab, "none") == "not measured"


def test_a_span_skips_no_release_and_a_cpu_speaks_for_no_gpu(lab):
    passes(lab, "2.1", "2.2", "2.3", "2.5")
    passes(lab, "2.9", "2.10", cuda="cu128")
    assert says(lab, "good") == "2.1-2.3, 2.5, 2.9-2.10 work on CPU"


def test_failing_releases_are_named(lab):
    passes(lab, "2.1", "2.3")
    lab.run("cu121-torch2.2", probe("wrong"))
    lab.run("cu121-torch2.4", outcome="build-failed")
    assert says(lab, "mixed") == "2.1, 2.3 work on CPU; 2.2, 2.4 fail"


def test_each_gpu_speaks_for_itself(lab):
    passes(lab, "2.1", "2.2", gpu=H100)
    passes(lab, "2.1", gpu=V100)
    lab.run("cu121-torch2.2", *healthy("cuda"), probe("wrong", "cuda"), gpu=V100)
    assert says(lab, "mixed") == "2.1-2.2 work on CPU, H100; 2.1 works on V100; 2.2 fails on V100"


def test_a_release_that_fails_in_one_of_its_cells_does_not_work(lab):
    passes(lab, "2.2")
    lab.run("cu118-torch2.2", probe("wrong"))
    assert says(lab, "mixed") == "2.2 partly fails on CPU"


def test_a_pass_of_an_earlier_build_does_not_count(lab):
    passes(lab, "2.1")
    lab.build("cu121-torch2.1")
    assert says(lab, "none") == "not measured"


def test_a_failed_build_says_nothing_of_gpus_that_never_ran_it(lab):
    passes(lab, "2.2")
    lab.run("cu118-torch2.2", outcome="build-failed")
    assert says(lab, "mixed") == "2.2 partly fails on CPU"
