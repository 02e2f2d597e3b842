"""Streams and signals reach the program, and however it ends, the report comes."""

from __future__ import annotations

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.probes.harness import linux_only, wait_until

# Python overlooks a signal that comes just before a blocking call, until that call returns. So these calls are short.
WAIT = "for _ in range(72_000): time.sleep(0.05)"
# It counts signals until one that it does not handle ends it.
COUNTER = f"""
    import os, signal, sys, time, torch
    torch.call("a")
    for number in (signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
    torch.journal.entering("aten.mm on cpu\\nmodel.py:41")
    os.write(1, b"%d\\n" % os.getpid())
    {WAIT}
"""
CRASHER = """
    import os, resource, sys, torch
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.journal.entering("aten.linalg_eigh on cuda\\nmodel.py:7")
    os.kill(os.getpid(), int(sys.argv[1]))
"""


def started(audit, script, *options, **popen):
    audit.write("train.py", script)
    return audit.start([sys.executable, "train.py"], *options, start_new_session=True, **popen)


def test_streams_descriptors_and_the_status_get_through(stubbed):
    reading, writing = os.pipe()
    script = f"""
        import os, sys, torch
        torch.call("a")
        os.write({writing}, b"extra")
        print(input())
        sys.exit(7)
    """
    stubbed.write("input", "typed\n")
    with open(stubbed.cwd / "input") as stdin:
        done = stubbed.finish(started(stubbed, script, stdin=stdin, pass_fds=[writing]))
    assert (done.code, done.json["exit"], done.stdout, os.read(reading, 5)) == (1, 7, "typed\n", b"extra")
    assert "No finding. 1 distinct call was checked, and 0 were not. The program exited with code 7." in done.said
    os.close(reading)
    os.close(writing)


def test_each_signal_comes_once_whether_sent_to_the_audit_or_to_its_group(stubbed):
    process = started(stubbed, COUNTER)
    process.stdout.readline()
    for send, number in [(os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1)]:
        send(process.pid, number)
        assert process.stdout.readline() == f"{number:d}\n"
    process.terminate()
    assert process.stdout.read() == ""
    done = stubbed.finish(process)
    assert (done.code, done.json["exit"], done.findings) == (-signal.SIGTERM, -signal.SIGTERM, [])
    assert "during aten.mm on cpu, at model.py:41: it was sent SIGTERM" in done.said


def test_the_program_has_the_terminal_and_ctrl_c_ends_it(stubbed):
    master, terminal = pty.openpty()
    name = os.ttyname(terminal)

    def take_terminal():
        os.close(os.open(name, os.O_RDWR))
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it

    script = f"import sys, time, torch; torch.call('a'); print(sys.stdin.isatty(), input(), flush=True)\n{WAIT}"
    process = started(stubbed, script, stdin=terminal, preexec_fn=take_terminal)
    os.write(master, b"typed\n")
    assert process.stdout.readline() == "True typed\n"
    os.write(master, b"\x03")
    done = stubbed.finish(process)
    assert (done.code, done.stderr.count("KeyboardInterrupt")) == (-signal.SIGINT, 1)
    assert "1 distinct call was checked" in done.said
    os.close(master)
    os.close(terminal)


def test_an_ignored_signal_stays_ignored(audit):
    script = "import signal; print(signal.getsignal(signal.SIGHUP) == signal.SIG_IGN)"
    process = started(audit, script, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert audit.finish(process).stdout == "True\n"


def test_a_finding_is_told_and_saved_at_once_and_outlives_sigkill(stubbed):
    process = started(stubbed, COUNTER.replace('torch.call("a")', "torch.wrong()"))
    program = int(process.stdout.readline())
    assert "a finding in aten.mm on cpu, at model.py:41" in process.stderr.readline()
    wait_until(lambda: json.loads(stubbed.output.read_text())["findings"])
    assert json.loads(stubbed.output.read_text())["exit"] is None
    os.kill(program, signal.SIGKILL)
    done = stubbed.finish(process)
    assert (done.code, done.json["exit"]) == (1, -signal.SIGKILL)
    assert [finding["kind"] for finding in done.findings] == ["wrong"]
    assert [call["operator"] for call in done.json["interrupted"]] == ["aten.mm"]


@linux_only
def test_sigkill_of_the_audit_ends_the_program_and_leaves_no_folder(stubbed):
    process = started(stubbed, COUNTER)
    process.stdout.readline()
    (folder,) = stubbed.temp.glob("torchmatrix-audit-*")
    assert folder.stat().st_mode & 0o077 == 0
    process.kill()
    process.communicate(timeout=60)  # the program holds these pipes for as long as it lives
    wait_until(lambda: not folder.exists())


@pytest.mark.parametrize("start", ["{} crash.py 11", "{} crash.py 11; exit $?", "{} parent.py"])
def test_the_call_that_crashed_is_named_and_one_that_was_killed_is_not_blamed(stubbed, start):
    stubbed.write("crash.py", CRASHER)
    stubbed.write(
        "parent.py",
        """
        import subprocess, sys
        for number in ("11", "15"):
            subprocess.run([sys.executable, "crash.py", number])
        """,
    )
    done = stubbed.run(["sh", "-c", start.format(sys.executable)])
    (finding,) = done.findings
    assert (done.code, finding["kind"], finding["calls"]) == (1, "crashed", 1)
    assert "1. aten.linalg_eigh on cuda, at model.py:7" in done.said
    assert "SIGSEGV" in finding["message"]
    assert len(done.json["interrupted"]) == ("parent" in start)


def test_closed_streams_stay_closed_and_do_no_harm(stubbed):
    script = "import sys, time, torch; torch.wrong(); time.sleep(1); sys.exit(5 if sys.stdout is None else 6)"
    done = stubbed.finish(started(stubbed, script, preexec_fn=lambda: os.closerange(1, 3)))
    assert (done.code, done.json["exit"]) == (1, 5)


def test_a_reader_that_went_away_does_not_cost_the_json(stubbed):
    process = started(stubbed, "import torch; torch.call('a')", "--format=json", stderr=subprocess.STDOUT)
    process.stdout.close()
    assert (process.wait(), json.loads(stubbed.output.read_text())["checked"]) == (0, 1)
