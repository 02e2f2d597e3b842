"""A pytest suite as a probe, on the real pytest."""

from __future__ import annotations

import base64
import json
from typing import Any

import pytest

from probes.protocol import details
from tests.probes.harness import STUB_TORCH, WORKING_GPU, Finished, Sandbox

TOKEN = "correct-horse-battery"
FILES = {
    "pytest.ini": "[pytest]\ntestpaths = mixed\npython_functions = test check\naddopts = --color=yes --tb=no\n",
    "helper.py": "def halve(number):\n    return number / 0\n",
    "mixed/test_broken.py": "import no_such_module\n",
    "mixed/test_mixed.py": """
        import os, pytest, helper

        @pytest.fixture
        def model():
            raise RuntimeError("no weights")

        @pytest.fixture
        def leaky():
            yield
            raise RuntimeError("left a file")

        def check_device():
            assert os.environ["TORCHMATRIX_DEVICE"] == "cpu"

        def test_deep():
            print("step 1 with", os.environ["TOKEN"], "\\\\ud800")
            helper.halve(1)

        @pytest.mark.parametrize("size", [1, 2])
        def test_size(size):
            assert size == 1

        def test_setup(model): pass
        def test_teardown(leaky): pass
        def test_skipped(): pytest.skip("needs a GPU")

        @pytest.mark.xfail(reason="known")
        def test_known(): assert False
    """,
    "test_ends.py": """
        import ctypes, os, time, pytest

        def test_fine(): pass
        def test_skipped(): pytest.skip("needs a GPU")
        def test_segfault(): ctypes.string_at(0)
        def test_exits(): os._exit(0)
        def test_stops(): pytest.exit("enough", returncode=0)
        def test_hangs(): time.sleep(600)
        def test_disk(): raise OSError(28, "No space left on device")
        def test_gpu():
            if os.environ["TORCHMATRIX_DEVICE"] == "cpu":
                pytest.skip("needs a GPU")
    """,
}
# pytest's arguments, the status, and what the message says.
CASES = {
    "passes": ("test_ends.py -k 'fine or skipped'", "pass", "1 passed, 1 skipped"),
    "skips": (["test_ends.py::test_skipped"], "error", "no test passed; 1 skipped\n1 x needs a GPU"),
    "none": ("test_ends.py -k absent", "error", "no test ran"),
    "typo": ("tsets", "error", "not found: tsets"),
    "segfault": ("test_ends.py -k 'fine or segfault'", "crash", "CRASHED test_ends.py::test_segfault"),
    "exits": ("test_ends.py -k 'fine or exits'", "crash", "CRASHED test_ends.py::test_exits"),
    "stops": ("test_ends.py -k 'fine or stops'", "error", "ERROR test_ends.py::test_stops"),
}


def run(sandbox: Sandbox, *probes: dict[str, Any]) -> Finished:
    sandbox.module("torch", STUB_TORCH, WORKING_GPU)
    passed = base64.b64encode(json.dumps({"TOKEN": TOKEN}).encode()).decode()
    sandbox.env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", TORCHMATRIX_PASSED=passed)
    return sandbox.run_own(list(probes), FILES)


def by_name(entry: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {test["id"].rpartition("::")[2]: test for test in entry["tests"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory: pytest.TempPathFactory) -> Finished:
    probes = [{"name": name, "pytest": arguments} for name, (arguments, _, _) in CASES.items()]
    return run(Sandbox(tmp_path_factory.mktemp("pytest")), {"name": "mixed", "pytest": []}, *probes)


@pytest.mark.parametrize("name", CASES)
def test_how_the_tests_end_is_the_status(finished: Finished, name: str) -> None:
    _, status, says = CASES[name]
    entry = finished.probe(f"user/{name}")
    assert entry["status"] == status, entry["message"]
    assert says in entry["message"]


def assert_mixed(entry: dict[str, Any]) -> None:
    tests = by_name(entry)
    assert {name: test["outcome"] for name, test in tests.items()} == {
        "mixed/test_broken.py": "error",
        "check_device": "passed",
        "test_deep": "failed",
        "test_size[1]": "passed",
        "test_size[2]": "failed",
        "test_setup": "error",
        "test_teardown": "error",
        "test_skipped": "skipped",
        "test_known": "xfailed",
    }
    assert entry["status"] == "wrong"
    assert entry["message"].startswith("2 failed, 3 errors, 2 passed, 1 xfailed, 1 skipped\n")
    assert tests["mixed/test_broken.py"]["message"] == "ModuleNotFoundError: No module named 'no_such_module'"
    assert tests["test_deep"]["message"] == "ZeroDivisionError: division by zero"
    assert "helper.py:2: in halve\n    return number / 0" in tests["test_deep"]["traceback"]
    assert "step 1 with <secret>" in tests["test_deep"]["output"]
    assert (tests["test_skipped"]["message"], tests["test_known"]["message"]) == ("needs a GPU", "known")


def test_each_test_is_kept_under_the_projects_own_configuration(finished: Finished) -> None:
    assert_mixed(finished.probe("user/mixed"))
    text = json.dumps(finished.result["probes"])
    assert [part for part in (TOKEN, "\\u001b", "/own-") if part in text] == []


def test_a_crash_has_the_tests_stack(finished: Finished) -> None:
    tests = by_name(finished.probe("user/segfault"))
    assert (tests["test_fine"]["outcome"], tests["test_segfault"]["message"]) == ("passed", "Segmentation fault")
    assert 'File "test_ends.py", line 6 in test_segfault' in tests["test_segfault"]["traceback"]
    assert "pluggy" not in tests["test_segfault"]["traceback"]


def test_a_full_disk_is_an_outage(sandbox: Sandbox) -> None:
    finished = run(sandbox, {"name": "disk", "pytest": "test_ends.py -k disk"})
    assert (finished.code, "test_ends.py::test_disk" in finished.result["message"]) == (3, True)


@pytest.mark.slow
def test_tests_of_the_gpu_do_not_fail_the_cpu_beside_one(sandbox: Sandbox) -> None:
    sandbox.with_gpu()
    finished = run(sandbox, {"name": "gpu", "pytest": "test_ends.py -k test_gpu"})
    assert (finished.probe("user/gpu")["unmet"], finished.probe("user/gpu", "cuda")["status"]) == (True, "pass")


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["", "-p xdist.plugin -n 2"])
def test_a_time_limit_names_the_test_and_its_line(sandbox: Sandbox, workers: str) -> None:
    if workers:
        pytest.importorskip("xdist")
    probe = {"name": "slow", "pytest": f"test_ends.py -k 'fine or hangs' {workers}", "timeout": 20}
    entry = run(sandbox, probe).probe("user/slow")
    assert (entry["status"], entry["test_counts"]) == ("timeout", {"timeout": 1, "passed": 1})
    assert "TIMEOUT test_ends.py::test_hangs" in entry["message"]
    assert "line 9 in test_hangs" in by_name(entry)["test_hangs"]["traceback"]


@pytest.mark.slow
def test_xdist_gives_the_same_tests_and_survives_a_crash(sandbox: Sandbox) -> None:
    pytest.importorskip("xdist")
    workers = "-p xdist.plugin -n 2"
    crashing = {"name": "crash", "pytest": f"test_ends.py -k 'fine or segfault or skipped' {workers}"}
    finished = run(sandbox, {"name": "mixed", "pytest": workers}, crashing)
    assert_mixed(finished.probe("user/mixed"))
    entry = finished.probe("user/crash")
    assert (entry["status"], entry["test_counts"]) == ("crash", {"crashed": 1, "passed": 1, "skipped": 1})
    assert "line 6 in test_segfault" in by_name(entry)["test_segfault"]["traceback"]


def test_a_huge_suite_is_cut_to_its_failures_and_the_ends_of_its_tracebacks() -> None:
    passed = {"id": "t", "outcome": "passed", "seconds": 0, "message": "", "traceback": "", "output": ""}
    failed = {
        **passed,
        "outcome": "failed",
        "message": "m" * 9999,
        "traceback": "first\n" + "frame\n" * 9999 + "E last",
    }
    tests = details.stored({"tests": [passed] * 20_000 + [failed] * 101}, str)["tests"]
    assert (len(tests), [test["outcome"] for test in tests[100:102]]) == (10_000, ["failed", "passed"])
    assert ["traceback" in test for test in tests[99:101]] == [True, False]
    lines = tests[0]["traceback"].splitlines()
    assert (lines[0], lines[-1], "[...]" in lines) == ("first", "E last", True)
    assert len(json.dumps(tests)) < 2_000_000
