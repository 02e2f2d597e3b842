"""What the supervisor does when torch, the machine or the user misbehaves."""

from __future__ import annotations

import json
import signal

import pytest

from tests.probes.fake_clock import LIMIT
from tests.probes.harness import STUB_TORCH, Sandbox, linux_only, wait_until

ONLY_TWO = ("--only", "identity/numpy", "--only", "identity/python")
EXPECT_PYTHON = {"expect": {"python": "3"}}

# Like torchrun, it starts a process in another session. Neither of the two will stop when asked.
STUBBORN = """
    import os, signal, time
    def hang(wait=lambda: time.sleep(3600)):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            open(os.environ["STARTED"], "w").close()
            wait()
        time.sleep(3600)
"""
NO_LIMIT = ("--timeout", "3600")  # longer than a test waits, so only a signal can end the run


def with_probe_that(sandbox: Sandbox, statement: str, *sources: str) -> None:
    """Make `identity/numpy` run `statement`."""
    sandbox.module("torch", STUB_TORCH, "from_numpy = None", *sources)
    sandbox.module("numpy", f"import os, torch\ndef array(*_, **__): {statement}")


@pytest.mark.parametrize(
    ("source", "status", "says"),
    [
        (
            "raise ImportError('libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1')",
            "error",
            "LD_LIBRARY_PATH",
        ),
        ("raise OSError('libcudnn.so.8: cannot open shared object file')", "error", "is missing"),
        ("raise ModuleNotFoundError(\"No module named 'torch'\")", "error", "has no torch"),
        ("import ctypes; ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("import os; os.write(2, b'last words'); os._exit(0)", "crash", "last words"),
        ("import fake_clock; fake_clock.hang()", "timeout", 'torch.py", line 1'),
        ("", "error", "AttributeError"),
    ],
)
def test_a_torch_that_does_not_import_is_one_failure(sandbox: Sandbox, source: str, status: str, says: str) -> None:
    sandbox.module("torch", source)
    sandbox.with_fake_clock()
    finished = sandbox.run("--only", "eigh", "--timeout", str(LIMIT))
    first, *rest = finished.result["probes"]
    assert (first["id"], first["status"], first["blocking"]) == ("identity/import", status, True)
    assert says in first["message"]
    assert {each["status"] for each in rest} == {"skipped"}
    assert (finished.code, finished.result["outcome"], finished.result["selection"]) == (1, "probed", ["eigh"])
    assert finished.result["environment"]["torch"] is finished.result["environment"]["cuda"] is None


def test_a_crash_costs_one_result(sandbox: Sandbox) -> None:
    with_probe_that(sandbox, "os.abort()")
    finished = sandbox.run(*ONLY_TWO, "--only", "identity/libraries", request=EXPECT_PYTHON)
    failed = {probe_id: status for probe_id, status in finished.statuses().items() if status not in ("pass", "skipped")}
    assert failed == {"identity/numpy": "crash"}
    assert list(finished.statuses())[-1] == "identity/libraries"
    assert finished.code == 1


def test_a_numpy_that_does_not_import_is_a_failure(sandbox: Sandbox) -> None:
    sandbox.module("torch", STUB_TORCH)
    sandbox.module("numpy", "import its_missing_core")
    assert sandbox.run(*ONLY_TWO).probe("identity/numpy")["status"] == "error"


@pytest.mark.parametrize(
    "statement",
    [
        "os.kill(os.getpid(), 9)",
        "os.kill(os.getppid(), 9); os.read(os.pipe()[0], 1)",
        "raise MemoryError",
    ],
)
def test_running_out_of_memory_is_an_outage(sandbox: Sandbox, statement: str) -> None:
    with_probe_that(sandbox, statement)
    finished = sandbox.run("--only", "identity/numpy", "--only", "eigh")
    assert (finished.code, finished.result["outcome"]) == (3, "outage")
    assert "memory" in finished.result["message"]
    assert finished.stderr.splitlines()[-1] == finished.result["message"]
    assert set(finished.statuses().values()) == {"pass", "skipped"}


def test_a_gpus_memory_does_not_excuse_a_probe_on_the_cpu(sandbox: Sandbox) -> None:
    with_probe_that(sandbox, "raise RuntimeError('CUDA out of memory. Tried to allocate 20.00 MiB')")
    finished = sandbox.run(*ONLY_TWO)
    assert (finished.code, finished.probe("identity/numpy")["status"]) == (1, "error")


def test_a_flood_of_output_is_cut_short(sandbox: Sandbox) -> None:
    with_probe_that(sandbox, r"[os.write(1, b'\xff' * 10**6) for _ in range(50)]; os.write(2, b'the end'); os._exit(4)")
    message = sandbox.run(*ONLY_TWO).probe("identity/numpy")["message"]
    assert len(message) < 2100
    assert message.startswith("the process exited with code 4")
    assert message.endswith("the end")


@linux_only
def test_a_time_limit_ends_all_that_the_probe_started(sandbox: Sandbox) -> None:
    sandbox.env["STARTED"] = str(sandbox.folder / "started")
    sandbox.with_fake_clock()
    with_probe_that(sandbox, "import fake_clock; torch.hang(fake_clock.hang)", STUBBORN)
    assert sandbox.run(*ONLY_TWO, "--timeout", str(LIMIT)).probe("identity/numpy")["status"] == "timeout"
    assert (sandbox.folder / "started").exists()
    assert sandbox.survivors() == []


@linux_only
@pytest.mark.parametrize(
    ("number", "during"), [(signal.SIGTERM, "probe"), (signal.SIGINT, "probe"), (signal.SIGTERM, "import")]
)
def test_stopping_the_suite_leaves_nothing(sandbox: Sandbox, number: int, during: str) -> None:
    started = sandbox.folder / "started"
    sandbox.env["STARTED"] = str(started)
    with_probe_that(sandbox, "torch.hang()", STUBBORN, "hang()" if during == "import" else "")
    process = sandbox.start(*ONLY_TWO, *NO_LIMIT)
    wait_until(started.exists)
    process.send_signal(number)
    assert sandbox.finish(process).code == 128 + number
    assert sandbox.survivors() == []
    assert [*sandbox.temp.iterdir(), *sandbox.out.iterdir()] == []


@linux_only
def test_killing_the_suite_still_ends_its_probes(sandbox: Sandbox) -> None:
    started = sandbox.folder / "started"
    sandbox.env["STARTED"] = str(started)
    with_probe_that(sandbox, "torch.hang()", STUBBORN)
    process = sandbox.start(*ONLY_TWO, *NO_LIMIT)
    wait_until(started.exists)
    process.kill()
    sandbox.finish(process)
    wait_until(lambda: not sandbox.survivors())


def test_results_name_no_user_host_or_token(sandbox: Sandbox) -> None:
    sandbox.env.update(HOME="/data/people/mwilson", LOGNAME="mwilson", HF_TOKEN="hf_abcdefgh1234")
    sandbox.module("sitecustomize", "import socket; socket.gethostname = lambda: 'node17.lab.example'")
    text = "/data/people/mwilson/x.so /scratch/mwilson node17 node17.lab.example hf_abcdefgh1234 https://me:pw@mirror/"
    sandbox.module("torch", f"raise ImportError({text!r})")
    finished = sandbox.run(*ONLY_TWO)
    scrubbed = "~/x.so /scratch/<user> <host> <host> <secret> https://<secret>@mirror/"
    assert scrubbed in finished.probe("identity/import")["message"]
    assert "mwilson" not in json.dumps(finished.result)


@pytest.mark.parametrize(
    ("arguments", "request_", "says"),
    [
        (["--only", "inverse/bached[float32]"], None, "did you mean 'inverse/batched[float32]'?"),
        (["--only", "eigh", "--only", "projektion"], None, "did you mean 'projection'?"),
        (["--request", "absent.json"], None, "absent.json"),
        (["--output", "absent/result.json"], None, "missing or read-only"),
        (["--output", "."], None, "cannot write"),
        (["--timeout", "0"], None, "--timeout"),
        ([], [], "must be an object"),
        ([], {"expects": {}}, "unknown key 'expects'"),
        ([], {"expect": {"python": 3.1}}, "python in expect must be a str"),
        ([], {"gpus": ["V100"]}, "a GPU must be an object"),
        (["--only", "user"], None, "matches no probe"),
    ],
)
def test_bad_input_exits_2(sandbox: Sandbox, arguments: list[str], request_: object, says: str) -> None:
    finished = sandbox.run(*arguments, request=request_)
    assert (finished.code, finished.result) == (2, None)
    assert says in finished.stderr.splitlines()[-1]


STARTS = """
    import sys
    from probes import catalog, probe
    from probes.supervisor import cli
    from probes.lazy import torch

    @probe("user/bare", start="bare")
    def bare(run):
        assert "torch" not in sys.modules

    @probe("user/cold", start="cold")
    def cold(run):
        assert "torch" not in sys.modules and not torch.backends.cudnn.allow_tf32

    @probe("user/advisory", blocking=False)
    def advisory(run):
        assert "torch" not in sys.modules

    catalog.FAMILIES += (sys.modules[__name__],)
    sys.exit(cli.main())
"""


@pytest.mark.parametrize(
    ("torch", "code", "statuses"),
    [(STUB_TORCH, 0, ["pass", "pass", "pass", "wrong"]), ("raise OSError", 1, ["error", "pass", "skipped", "skipped"])],
    ids=["imports", "broken"],
)
def test_each_way_to_start(sandbox: Sandbox, torch: str, code: int, statuses: list[str]) -> None:
    sandbox.module("torch", torch)
    sandbox.module("extended", STARTS)
    sandbox.env["PYTHONPATH"] += f":{sandbox.suite}"
    sandbox.suite = sandbox.site / "extended.py"
    finished = sandbox.run("--only", "user")
    assert (finished.code, list(finished.statuses().values())) == (code, statuses)
