"""A user's files of probes. However one is broken, its result says so."""

from __future__ import annotations

import re
import textwrap

import pytest

from tests.probes.fake_clock import LIMIT
from tests.probes.harness import ROOT, STUB_TORCH, Finished, Sandbox

HEAD = "from probes import probe\n"
BROKEN = {
    "syntax.py": ("def (", "error", "SyntaxError"),
    "raises.py": ("import json\njson.loads('{')", "error", "(at raises.py:3)"),
    "exits.py": ("raise SystemExit(0)", "error", "SystemExit"),
    "crashes.py": ("import os; os.abort()", "crash", "SIGABRT"),
    "empty.py": ("", "error", "declares no probe"),
    "repeats.py": ("for _ in 'ab':\n  @probe('twice')\n  def check(run): pass", "error", "user/twice is declared by"),
    "takes.py": ("@probe('user/command')\ndef check(run): pass", "error", "by a command and again by takes.py:2"),
    "no_name.py": ("@probe\ndef check(run): pass", "error", "this declares nothing"),
    "no_variants.py": ("@probe('a', size=[])\ndef check(run, size): pass", "error", "declares nothing"),
    "device.py": ("@probe('b', devices='cpu')\ndef check(run): pass", "error", "devices must be"),
    "generator.py": ("@probe('c')\ndef check(run): yield", "error", "runs none of its checks"),
    "start.py": ("@probe('d', start='hot')\ndef check(run): pass", "error", "start must be"),
}
AWKWARD = """
    import os
    import shared
    from probes import probe

    @probe("first")
    def check(run):
        run.record(torch="0", token=os.environ["HF_TOKEN"], loss=float("nan"))

    @probe("eigh/second", blocking=False, advice="ask the author")
    def check(run):
        assert False, "a reused name"

    @probe("gpu", devices=["cuda"])
    def on_gpu(run):
        pass

    @probe("writes")
    def writes(run):
        open("new.txt", "w")

    @probe("returns")
    def returns(run):
        return 1 == 2
"""
GOOD = {
    "probes/awkward.py": AWKWARD,
    "probes/shared.py": HEAD + "@probe('shared')\ndef check(run): pass",
    "probes.py": HEAD + "@probe('named-like-the-suite')\ndef check(run): pass",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory: pytest.TempPathFactory) -> Finished:
    sandbox = Sandbox(tmp_path_factory.mktemp("files"))
    sandbox.module("torch", STUB_TORCH)
    sandbox.env.update(HF_TOKEN="hf_abcdefgh1234", PYTHONOPTIMIZE="1")
    files = {**GOOD, **{name: HEAD + source for name, (source, _, _) in BROKEN.items()}}
    probes = [{"name": "command", "command": "true"}, *({"file": name} for name in (*files, "absent.py"))]
    return sandbox.run_own(probes, files)


@pytest.mark.parametrize("name", [*BROKEN, "absent.py"])
def test_a_broken_file_is_a_blocking_failure(finished: Finished, name: str) -> None:
    _, status, says = BROKEN.get(name, ("", "error", "no such file"))
    entry = finished.probe(f"user/{name}")
    assert (entry["status"], entry["blocking"], finished.code) == (status, True, 1)
    assert says in entry["message"]


def test_no_probe_vanishes_or_leaves_the_family(finished: Finished) -> None:
    ids = [each["id"] for each in finished.result["probes"]]
    assert len(ids) == len(set(ids))
    assert {probe_id: status for probe_id, status in finished.statuses().items() if not probe_id.endswith(".py")} == {
        "identity/import": "pass",
        "user/command": "pass",
        "user/shared": "pass",
        "user/first": "pass",
        "user/eigh/second": "wrong",
        "user/gpu": "skipped",
        "user/writes": "pass",
        "user/returns": "error",
        "user/named-like-the-suite": "pass",
        "user/twice": "pass",
    }
    assert not any(f"user/{name}" in ids for name in GOOD)


def test_a_failure_keeps_its_options_and_names_the_users_line(finished: Finished) -> None:
    second = finished.probe("user/eigh/second")
    assert second["message"] == "AssertionError: a reused name (at awkward.py:12)\nWhat to do: ask the author"
    assert not second["blocking"]
    assert re.fullmatch(
        r'  File "probes/awkward.py", line \d+, in check\n    assert False, .*', second["traceback"], re.S
    )


def test_a_time_limit_names_the_users_function(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    sandbox.with_fake_clock()
    source = HEAD + "from fake_clock import LIMIT, hang\n@probe('hangs', timeout=LIMIT)\ndef hangs(run): hang()"
    entry = sandbox.run_own([{"file": "mine.py"}], {"mine.py": source}).probe("user/hangs")
    assert entry["status"] == "timeout"
    assert entry["message"].startswith(f"no answer within {LIMIT} s")
    assert "in hangs" in entry["message"]


def test_records_are_kept_apart_and_scrubbed(finished: Finished) -> None:
    environment = finished.result["environment"]
    assert environment["torch"] == "2.1.0+cu121"
    assert environment["user/first (cpu)"] == {"torch": "0", "token": "<secret>", "loss": None}
    assert finished.probe("user/first")["figures"] == {"torch": "0", "token": "<secret>", "loss": "nan"}


TWO = HEAD + "@probe('sum', size=[1, 2])\ndef check(run, size): pass"


@pytest.mark.parametrize(
    ("source", "glob", "code", "ran"),
    [
        (TWO, "user/sum[2]", 0, {"user/sum[2]": "pass"}),
        ("def (", "user/sum", 1, {"user/mine.py": "error"}),
        ("def (", "identity/python", 0, {"identity/python": "skipped"}),
    ],
)
def test_only_selects_in_files(sandbox: Sandbox, source: str, glob: str, code: int, ran: dict[str, str]) -> None:
    sandbox.module("torch", STUB_TORCH)
    finished = sandbox.run_own([{"file": "mine.py"}], {"mine.py": source}, "--only", glob)
    assert (finished.code, finished.statuses()) == (code, {"identity/import": "pass", **ran})


def test_a_misspelt_id_is_bad_input(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    finished = sandbox.run_own([{"file": "mine.py"}], {"mine.py": TWO}, "--only", "user/sun")
    assert (finished.code, finished.result) == (2, None)
    assert "did you mean 'user/sum'?" in finished.stderr


def test_without_torch_a_file_is_shown_as_skipped(sandbox: Sandbox) -> None:
    sandbox.module("torch", "raise OSError")
    finished = sandbox.run_own([{"file": "mine.py"}], {"mine.py": TWO}, "--only", "user/sum")
    assert finished.statuses() == {"identity/import": "error", "user/mine.py": "skipped"}


REAL = """
    import torch
    from probes import Run, probe
    from probes.ranks import on_two_forks
    from sibling import double

    @probe("double", dtype=["float32", "float64"])
    def doubles(run: Run, dtype) -> None:
        x = torch.randn(3, 5, dtype=dtype, device=run.device)
        run.close(double(x), x + x, torch.finfo(dtype).eps, "2x = x + x")

    @probe("triple")
    def triples(run: Run) -> None:
        x = torch.randn(3, 5, device=run.device)
        run.close(double(x), 3 * x, torch.tensor(1e-6), "2x = 3x")

    @probe("ranks")
    def ranks(run: Run) -> None:
        assert on_two_forks(run, lambda rank, device: double(rank)) == [0, 2]
"""


def test_files_work_with_the_real_torch_as_documented(sandbox: Sandbox) -> None:
    _figures, example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-probes.md").read_text(), re.DOTALL)
    files = {"a/real.py": textwrap.dedent(REAL), "a/sibling.py": "def double(x): return 2 * x", "example.py": example}
    finished = sandbox.run_own([{"file": "a/real.py"}, {"file": "example.py"}], files)
    failed = {probe_id: status for probe_id, status in finished.statuses().items() if status != "pass"}
    assert (failed, len(finished.statuses())) == ({"user/triple": "wrong"}, 7)
    assert finished.probe("user/triple")["error"] == pytest.approx(1 / 3)
    assert finished.probe("user/triple")["tolerance"] == pytest.approx(1e-6)
