"""A user's commands as probes."""

from __future__ import annotations

import json
import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest

from probes.protocol.outcomes import BadInput
from probes.protocol.request import read_request
from probes.user.commands import _failure
from tests.probes.fake_clock import HANGS, LIMIT
from tests.probes.harness import STUB_TORCH, WORKING_GPU, Finished, Sandbox, linux_only

FILES = {"data.txt": "42\n", "tools/check.sh": "#!/bin/sh\ngrep -q 42 data.txt\n"}
SAME_PYTHON = f"import sys; assert sys.prefix == {sys.prefix!r}"
SEGFAULT = "import ctypes; ctypes.string_at(0)"
CASES = {
    "shell": ("test $(cat data.txt) = 42 && true", "pass", ""),
    "script": (["tools/check.sh"], "pass", ""),
    "python": (["python", "-c", SAME_PYTHON], "pass", ""),
    "no shell for a list": (["test", "$HOME; *", "=", "$HOME; *"], "pass", ""),
    "reads no input": ("cat", "pass", ""),
    "leaves a process": ('sh -c "sleep 600; :" "$PWD/" &', "pass", ""),
    "fails": ("seq 1 100; echo why >&2; exit 3", "wrong", "99\n100\nwhy"),
    "floods": ("head -c 20000000 /dev/urandom; echo; echo the end; exit 1", "wrong", "the end"),
    "leaks": ("echo $HF_TOKEN; exit 1", "wrong", "<secret>"),
    "segfault": (["python", "-c", SEGFAULT], "crash", "SIGSEGV"),
    "segfault in a shell": (f"python -c '{SEGFAULT}' && echo fine", "crash", "SIGSEGV"),
    "killed": ("kill -9 $$", "crash", "SIGKILL"),
    "exit 127": (["sh", "-c", "exit 127"], "wrong", "code 127"),
    "absent": (["no-such-program"], "error", "'no-such-program' was not found"),
    "absent in a shell": ("no-such-program", "error", "no-such-program"),
    "not executable": (["./data.txt"], "error", "cannot be executed"),
    "changes a file": ("echo 43 > data.txt && mkdir outputs && touch tools/new", "pass", ""),
    "removes a file": ("rm data.txt && mkdir -m 500 locked", "pass", ""),
    "sees none of that": ("grep -q 42 data.txt && test ! -e outputs && test ! -e tools/new", "pass", ""),
    "has a home": ('touch "$HOME/.cache"', "pass", ""),
    "has no network": ("echo 'OSError: Network is unreachable'; exit 1", "wrong", "only with `network: true`"),
    "writes elsewhere": ('echo 1 > "$TMPDIR/mine"', "pass", ""),
}


@pytest.fixture(scope="module")
def place(tmp_path_factory: pytest.TempPathFactory) -> Sandbox:
    sandbox = Sandbox(tmp_path_factory.mktemp("commands"))
    sandbox.module("torch", STUB_TORCH)
    sandbox.env.update(PATH=os.defpath, HF_TOKEN="hf_abcdefgh1234", HOME=str(sandbox.folder / "absent"))
    return sandbox


@pytest.fixture(scope="module")
def finished(place: Sandbox) -> Finished:
    probes = [{"name": name, "command": command} for name, (command, _, _) in CASES.items()]
    return place.run_own(probes, FILES)


@pytest.mark.parametrize("name", CASES)
def test_how_a_command_ends_is_its_status(finished: Finished, name: str) -> None:
    _, status, says = CASES[name]
    entry = finished.probe(f"user/{name}")
    assert (entry["status"], entry["blocking"]) == (status, True), entry["message"]
    assert says in entry["message"]
    assert len(entry["message"]) < 2100


def test_more_of_the_output_is_kept_beside_the_message(finished: Finished) -> None:
    assert finished.probe("user/fails")["output"].splitlines() == [*map(str, range(1, 101)), "why"]
    assert len(finished.probe("user/floods")["output"]) < 8100


def test_a_time_limit_shows_the_output_so_far(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    sandbox.with_fake_clock()
    command = f'echo so far; echo >> "${HANGS}"; sleep 3600'
    finished = sandbox.run_own([{"name": "slow", "command": command, "timeout": LIMIT}], {})
    assert finished.probe("user/slow")["message"] == f"no answer within {LIMIT} s\nso far"
    assert (finished.probe("user/slow")["status"], finished.code) == ("timeout", 1)
    assert (sandbox.survivors(), list(sandbox.temp.iterdir())) == ([], [])


@linux_only
@pytest.mark.usefixtures("finished")
def test_nothing_changes_or_survives(place: Sandbox) -> None:
    project = place.folder / "project"
    assert {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()} == FILES
    assert (place.survivors(), list(place.temp.iterdir())) == ([], [])


def test_it_runs_once_on_each_device_and_may_be_advisory(sandbox: Sandbox) -> None:
    sandbox.with_gpu()
    sandbox.module("torch", STUB_TORCH, WORKING_GPU)
    command = 'echo "$TORCHMATRIX_DEVICE:${CUDA_VISIBLE_DEVICES-all}"; false'
    probes = [{"name": "user/where", "command": command, "blocking": False}, {"name": "other", "command": "false"}]
    finished = sandbox.run_own(probes, {}, "--only", "user/wh*")
    seen = [each["message"].splitlines()[-1] for each in finished.result["probes"] if each["id"].startswith("user/")]
    assert (seen, finished.code) == (["cpu:", "cuda:all"], 0)


def traceback(source: str, error: str) -> str:
    return f'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    {source}\n{error}'


GPU_IS_FULL = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {}. GPU 0 has a total capacity of 79.10 GiB"
)
NO_MEMORY = "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate {} bytes. Error code 12"
UNITTEST = "ERROR: test_a\n{}\nERROR: test_b\n{}\nRan 2 tests in 1s\nFAILED (errors=2)"
PYTEST = "=== short test summary info ===\nFAILED t.py::a - {}\nFAILED t.py::b - {}\n2 failed in 1s"


@pytest.mark.parametrize(
    ("output", "outage_on"),
    [
        ("RuntimeError: CUDA error: out of memory\nFor debugging...", "cuda"),
        (traceback("step()", GPU_IS_FULL.format("2.00 GiB")), "cuda"),
        (textwrap.indent(traceback("step()", GPU_IS_FULL.format("2.00 GiB")), "[rank0]: "), "cuda"),
        (traceback("step()", NO_MEMORY.format(10**6)), "cpu cuda"),
        (traceback("save()", "OSError: [Errno 28] No space left on device"), "cpu cuda"),
        ("cp: error writing 'a': No space left on device", "cpu cuda"),
        (PYTEST.format(*["torch.OutOfMemoryError: CUDA..."] * 2), "cuda"),
        (PYTEST.format("assert 1 == 2", "torch.OutOfMemoryError: CUDA..."), ""),
        ("\n".join(["CUDA out of memory, trying a smaller batch", *"abcdefgh"]), ""),
        (traceback("check(except_for=torch.cuda.OutOfMemoryError)", "RuntimeError: the loss is NaN"), ""),
        (traceback("except torch.OutOfMemoryError:", "AttributeError: no attribute 'OutOfMemoryError'"), ""),
        (traceback("step()", GPU_IS_FULL.format("2.00 GiB")) + "\nretrying\nthe loss is NaN", ""),
        (UNITTEST.format(*[traceback("step()", GPU_IS_FULL.format("2.00 GiB"))] * 2), "cuda"),
        (UNITTEST.format(traceback("a()", "ValueError: NaN"), traceback("b()", GPU_IS_FULL.format("2.00 GiB"))), ""),
        (traceback("check(log)", "AssertionError: expected 'CUDA out of memory'"), ""),
        (traceback("a()", GPU_IS_FULL.format("2.00 GiB")) + "\nDuring...\n" + traceback("b()", "KeyError: 1"), ""),
        (traceback("step()", GPU_IS_FULL.format("372529.03 GiB")), ""),
        (traceback("step()", NO_MEMORY.format(4 * 10**14)), ""),
        (traceback("step()", "numpy.core._exceptions._ArrayMemoryError: Unable to allocate 364. TiB for an array"), ""),
    ],
)
def test_only_the_error_that_ended_a_command_can_show_an_outage(output: str, outage_on: str) -> None:
    for device in ("cpu", "cuda"):
        finding = _failure(1, output, in_shell=True, memory_ran_out=False, on_gpu=device == "cuda")
        assert (finding.status, finding.unmet) == (("skipped", True) if device in outage_on else ("wrong", False))


def test_a_kill_for_memory_is_an_outage() -> None:
    assert _failure(-signal.SIGKILL, "", in_shell=False, memory_ran_out=True, on_gpu=False).outage


@linux_only
@pytest.mark.parametrize(("limit", "size", "code"), [("true", 4 * 10**14, 1), ("ulimit -v 500000", 10**9, 3)])
def test_memory_that_no_retry_could_give_is_the_probes_failure(
    sandbox: Sandbox, limit: str, size: int, code: int
) -> None:
    sandbox.module("torch", STUB_TORCH)
    error = NO_MEMORY.format(size)
    sandbox.module("ask", f"try:\n    bytearray({size})\nexcept MemoryError:\n    raise MemoryError({error!r})")
    commands = [{"name": "plain", "command": f"python -c 'bytearray({4 * 10**14})'"}]
    commands.append({"name": "sized", "command": f"{limit}; python -c 'import ask'"})
    finished = sandbox.run_own(commands, {})
    assert (finished.probe("user/plain")["status"], finished.code) == ("wrong", code)


def test_a_run_lists_own_probes_and_leaves_out_what_is_done(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    user = {"folder": str(sandbox.cwd), "probes": [{"name": name, "command": "true"} for name in "ab"]}
    request = {"user": user, "done": {"cpu": ["user/a", "identity/import"], "cuda": ["user/b"]}}
    finished = sandbox.run("--only", "user", request=request)
    assert (list(finished.statuses()), finished.result["reused"]) == (["identity/import", "user/b"], 1)
    declared = {"id": "user/a", "devices": ["cpu", "cuda"], "blocking": True}
    assert finished.result["own"]["a"] == {"probes": [declared], "complete": True}


@pytest.mark.parametrize(
    ("probes", "says"),
    [
        ([{"name": "a"}], "needs a name and a command"),
        ([{"name": "a", "command": []}], "needs a name and a command"),
        ([{"name": "a", "command": ["python", 3]}], "must be a list of str"),
        ([{"name": "a", "command": "true", "timeout": 0}], "above 0"),
        ([{"name": "a", "command": "true", "blocking": "no"}], "must be a bool"),
        ([{"file": "a.py", "command": "true"}], "unknown key 'command'"),
        ([{"name": "a", "command": "true"}, {"name": "user/a", "command": "false"}], "two commands are named 'a'"),
    ],
)
def test_a_bad_request_is_refused(tmp_path: Path, probes: list, says: str) -> None:
    (tmp_path / "request.json").write_text(json.dumps({"user": {"folder": str(tmp_path), "probes": probes}}))
    with pytest.raises(BadInput, match=says):
        read_request(tmp_path / "request.json")
