"""Which probes share a process, and how a probe goes on after a case has ended its own."""

from __future__ import annotations

import pytest

from tests.probes.fake_clock import LIMIT
from tests.probes.harness import STUB_TORCH, WORKING_GPU, Finished, Sandbox, linux_only

PREAMBLE = """
    import os, sys
    from probes import catalog, probe
    from probes.families._cases import try_each
    from probes.lazy import torch
    from probes.supervisor import cli

    def note(run, name):
        run.record(**{f"{name} on {run.device}": os.getpid()})
"""
MAIN = """
    catalog.FAMILIES += (sys.modules[__name__],)
    sys.exit(cli.main())
"""
# As after an illegal access, every later call fails.
LOSABLE_CONTEXT = """
    lost = False
    def ones(count, device):
        if lost:
            raise RuntimeError("CUDA error: misaligned address")
        return Space(sum=lambda: Space(item=lambda: count))
"""


def run(sandbox: Sandbox, probes: str, *arguments: str) -> Finished:
    sandbox.module("torch", STUB_TORCH, WORKING_GPU, LOSABLE_CONTEXT)
    sandbox.module("extended", PREAMBLE, probes, MAIN)
    sandbox.env["PYTHONPATH"] += f":{sandbox.suite}"
    sandbox.suite = sandbox.site / "extended.py"
    return sandbox.run("--only", "made", *arguments)


def processes(finished: Finished, device: str) -> list[str]:
    """The probes' names, joined for each process."""
    names: dict[int, str] = {}
    for key, process in finished.result["environment"].items():
        if key.endswith(f" on {device}"):
            names[process] = names.get(process, "") + key.split()[0]
    return list(names.values())


@linux_only
@pytest.mark.parametrize("jobs", ["1", "3"])
def test_a_group_and_a_gpu_share_a_process_until_a_failure(sandbox: Sandbox, jobs: str) -> None:
    sandbox.with_gpu()
    source = """
        @probe("made/plain", letter="ab")
        def plain(run, letter): note(run, letter)

        @probe("made/alone", own_process=True, letter="c")
        def alone(run, letter): note(run, letter)

        @probe("made/grouped", shared_process="one", letter="defg")
        def grouped(run, letter):
            note(run, letter)
            assert letter != "e"

        @probe("made/other", shared_process="two", letter="hi")
        def other(run, letter): note(run, letter)
    """
    finished = run(sandbox, source, "--jobs", jobs)
    assert processes(finished, "cpu") == ["a", "b", "c", "de", "fg", "hi"]
    assert processes(finished, "cuda") == ["ab", "c", "de", "fg", "hi"]
    assert sandbox.survivors() == []


def test_a_probe_inherits_neither_settings_nor_output(sandbox: Sandbox) -> None:
    source = """
        @probe("made/first", shared_process="one")
        def first(run):
            torch.backends.cudnn.enabled = torch.backends.mkldnn.enabled = False
            torch.backends.cudnn.allow_tf32 = True
            os.write(2, b"an earlier probe's words")

        @probe("made/second", shared_process="one")
        def second(run):
            assert torch.backends.cudnn.enabled and torch.backends.mkldnn.enabled
            assert not torch.backends.cudnn.allow_tf32
            os._exit(7)
    """
    assert run(sandbox, source).probe("made/second")["message"] == "the process exited with code 7 before it answered"


def test_a_case_that_ends_its_process_is_named_and_the_others_go_on(sandbox: Sandbox) -> None:
    source = """
        def lose_the_context():
            sys.modules["torch"].lost = True
            torch.ones(1, "cpu")

        @probe("made/cases")
        def cases(run):
            try_each(run, {
                "fine": lambda: run.within(1, 2, "it"),
                "crashing": lambda: os._exit(7),
                "too large": lambda: run.unmet("no room"),
                "losing": lose_the_context,
                "off": lambda: run.within(3, 2, "it"),
                "off too": lambda: run.within(3, 2, "it"),
                "afterwards": lambda: torch.ones(1, "cpu"),
            }.items())
    """
    entry = run(sandbox, source).probe("made/cases")
    lines = [line.partition(" (at ")[0] for line in entry["message"].splitlines()]
    assert lines == [
        "4 of 6 cases failed",
        "off; off too: it: error 3, tolerance 2",
        "crashing: the process exited with code 7 before it answered",
        "losing: RuntimeError: CUDA error: misaligned address",
        "Left out too large: no room",
    ]
    assert (entry["status"], entry["error"], entry["tolerance"]) == ("wrong", 3, 2)


def test_the_other_ways_in_which_cases_end(sandbox: Sandbox) -> None:
    source = """
        @probe("made/partly")
        def partly(run):
            try_each(run, [("a", lambda: run.within(1, 4, "it")), ("b", lambda: run.skip("it is refused"))])

        @probe("made/none")
        def none(run):
            try_each(run, [("a", lambda: run.skip("it is refused")), ("b", lambda: run.unmet("no room"))])

        @probe("made/broken")
        def broken(run):
            try_each(run, [(str(number), lambda: os._exit(7)) for number in range(50)])

        import fake_clock

        @probe("made/hanging", timeout=fake_clock.LIMIT)
        def hanging(run):
            try_each(run, [("early", lambda: 1 / 0), ("slow", fake_clock.hang)])
    """
    sandbox.with_fake_clock()
    finished = run(sandbox, source, "--jobs", "1")  # the leap must not fall into another probe's time
    partly, none, broken, hanging = finished.result["probes"][1:]
    assert (partly["status"], partly["error"], partly["message"]) == ("pass", 1, "Left out b: it is refused")
    assert (none["status"], none["unmet"], none["message"]) == ("skipped", True, "it is refused; no room")
    assert (broken["status"], broken["message"].splitlines()[0]) == ("crash", "8 of 8 cases failed")
    assert "and 38 more: 8 cases had already ended their process" in broken["message"]
    assert hanging["message"].startswith(f"no answer within {LIMIT} s, while trying slow\nfailed before that: early")
