"""The `large` family on the real torch. tests/probes/sabotages/large.py shows that its probes can fail."""

from __future__ import annotations

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from probes.catalog import built_in
from probes.families.large import limits
from probes.families.large.calls import GROUPS
from probes.families.large.limits import COUNTS, LENGTHS, written
from probes.families.sweep.table import OPERATIONS
from tests.probes.harness import ROOT

INDEPENDENT = {
    "torch.mm(A, B)": "mn",
    "torch.sum(x, -1)": "bm",
    "torch.softmax(x, -2)": "bn",
    "torch.index_select(x, 0, i)": "kn",
    "linalg.solve_triangular(L, R, upper=False)": "bk",
    "F.conv2d(x, K, bias, padding=1)": "bo",
    "F.conv2d(x, D, stride=2, groups=c)": "bc",
    "F.scaled_dot_product_attention(Q, K, V)": "bhl",
    "F.scaled_dot_product_attention(Q, K, V, is_causal=True)": "bh",
    "F.mse_loss(x, y)": "",
}
LIST_DIMENSIONS = """
import json, sys
from probes.families.large.calls import GROUPS, calls_of
calls = [call for group in GROUPS for call in calls_of(group, "cpu") if call.source in sys.argv]
print(json.dumps({call.source: "".join(sorted(call.independent())) for call in calls}))
"""


def test_every_probe_is_advisory():
    assert not any(probe.blocking for probe in built_in() if probe.id.startswith("large/"))


def test_every_operation_of_the_sweep_is_in_one_group():
    grouped = [operation.name for members in GROUPS.values() for operation in members]
    assert [name for name in grouped if name != "unreduced"] == [operation.name for operation in OPERATIONS]


def test_limits_are_named_as_people_know_them():
    assert [written(limit) for limit in (*LENGTHS, *COUNTS)] == ["65,535", "2^19", "2^31", "2^32"]


@pytest.mark.parametrize(("is_integrated", "room", "fractions"), [(0, 80, []), (1, 32, [0.25])])
def test_a_gpu_that_shares_the_hosts_memory_is_capped(monkeypatch, is_integrated, room, fractions):
    capped = []
    cuda = SimpleNamespace(
        mem_get_info=lambda: (100, 160),
        get_device_properties=lambda _index: SimpleNamespace(is_integrated=is_integrated),
        set_per_process_memory_fraction=capped.append,
    )
    monkeypatch.setattr(limits, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(limits, "memory_limits", lambda _root: [80])
    monkeypatch.setattr(limits, "_cap_shared_memory", limits._cap_shared_memory.__wrapped__)
    assert limits.room("cuda", 1) == room
    assert capped == fractions


@pytest.mark.slow
def test_it_finds_the_independent_dimensions():
    command = [sys.executable, "-c", LIST_DIMENSIONS, *INDEPENDENT]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True, timeout=300)
    assert json.loads(done.stdout) == INDEPENDENT
