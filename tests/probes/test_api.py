"""The parts that need no process: declaring, selecting and judging probes, and comparing versions."""

from __future__ import annotations

import contextlib
from typing import Callable

import pytest

from probes import Run, probe
from probes.catalog import built_in
from probes.protocol.outcomes import Finding
from probes.protocol.selection import matches
from probes.protocol.versions import same_version, starts_with
from probes.workers.execution import execute
from tests.probes.harness import ROOT
from tests.probes.sabotage import PROBES


def outcome(function: Callable[[Run], None]) -> Finding:
    (declared,) = vars(probe("user/test", start="bare")(function))["probes"]
    return execute(declared, Run("cpu"))


def test_variants_multiply_into_ids() -> None:
    @probe("user/sum", blocking=False, dtype=["float32", "float64"], size=[1, 2])
    def check(run: Run, dtype: object, size: int) -> None: ...

    ids = [each.id for each in vars(check)["probes"] if not each.blocking]
    assert ids == ["user/sum[float32-1]", "user/sum[float32-2]", "user/sum[float64-1]", "user/sum[float64-2]"]


def test_a_pass_reports_its_closest_call() -> None:
    def check(run: Run) -> None:
        run.within(1, 100, "far")
        run.within(0.5, 1, "near")
        run.within(0, 0, "exact")

    assert outcome(check) == Finding("pass", "", 0.5, 1)


@pytest.mark.parametrize("error", [float("nan"), float("inf")])
def test_an_error_that_is_not_finite_fails_and_is_null(error: float) -> None:
    finding = outcome(lambda run: run.within(error, 1, "it"))
    assert (finding.status, finding.error, finding.tolerance) == ("wrong", None, 1)


def test_a_plain_assert_is_a_wrong_answer() -> None:
    def check(run: Run) -> None:
        assert run.device == "abacus"

    assert outcome(check).status == "wrong"


def test_a_probe_cannot_swallow_its_own_failed_check() -> None:
    def check(run: Run) -> None:
        with contextlib.suppress(Exception):
            run.require(False, "no")

    assert outcome(check) == Finding("wrong", "no")


def test_ids_are_unique_and_documented() -> None:
    ids = [each.id for each in built_in()]
    assert len(set(ids)) == len(ids)
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*probes.md"))
    # The families that have a page of their own need only be named.
    names = {each.id.partition("[")[0] + "`" for each in PROBES} | {each.partition("/")[0] for each in ids}
    assert [name for name in names if f"`{name}" not in manual] == []


@pytest.mark.parametrize(
    "glob", ["inverse", "inverse/*", "inverse/batched", "inverse/batched[float32]", "*[float??]", "*"]
)
def test_globs_that_match(glob: str) -> None:
    assert matches(glob, "inverse/batched[float32]")


@pytest.mark.parametrize("glob", ["", "inv", "batched", "inverse/batched[f]", "*[23]", "inverse.batched*", "*float32"])
def test_globs_that_do_not(glob: str) -> None:
    assert not matches(glob, "inverse/batched[float32]")


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ("2.1.0+cu121", "2.1.0", True),
        ("2.1.0+cu121", "2.1.0+cu118", False),
        ("2.1.0", "2.1.0+cu121", False),
        ("2.1.0", "2.1", True),
        ("2.10.0", "2.1.0", False),
        ("2.0.1", "2.1", False),
        ("1.13.0a0+936e930", "1.13.0", False),
        ("2.8.0a0+5228986c39.nv25.06", "2.8.0a0+5228986c39.nv25.6", True),
        ("2.8.0a0+5228986c39.nv25.05", "2.8.0a0+5228986c39.nv25.6", False),
        ("2024.02.02", "2024.2.2", True),
        ("2.9.0.post0", "2.9.0", False),
    ],
)
def test_same_version(actual: str, expected: str, same: bool) -> None:
    assert same_version(actual, expected) is same


def test_prefixes_are_whole_components() -> None:
    assert starts_with("3.10.2", "3.10")
    assert not starts_with("3.10.2", "3.1")
    assert not starts_with("12.1", "cpu")
