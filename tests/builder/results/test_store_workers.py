"""Many results are read by several processes. Each test has a Python of its own, since pytest's may have threads."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from builder.results.store import WORTH_A_WORKER
from tests.support.evidence import probe, result

pytestmark = pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="nothing forks")

COUNT = 2 * WORTH_A_WORKER
PRELUDE = """
import os, resource, signal, sys, threading, time
from pathlib import Path
from builder.results.store import Store
from builder.util import files

parent = os.getpid()
store = Store(Path(sys.argv[1]), warn=lambda text: None)
read_file = files.read

def in_workers(action):
    def read(*arguments):
        if os.getpid() != parent:
            action()
        return read_file(*arguments)
    files.read = read

def has_forked():
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    night = result(probe("pass", id="a/b"), probe("wrong", id="a/c"))
    for number in range(COUNT):
        (folder / f"{number:04}.json").write_text(night.model_copy(update={"id": f"{number:04}"}).text())
    (folder / "0500-damaged.json").write_text("{")
    return folder


def command(code, folder):
    return [sys.executable, "-c", PRELUDE + code, folder]


def printed(code, folder):
    done = subprocess.run(command(code, folder), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_workers_read_every_file_and_equal_runs_share_their_marks(folder):
    code = """
runs = store.summaries()
print(has_forked(), len(runs), all(Path(run.path).stem == run.id for run in runs))
print(len({id(run.marks) for run in runs}), *(Path(path).name for path in store.unreadable))
"""
    assert printed(code, folder) == ["True", str(COUNT), "True", "1", "0500-damaged.json"]


def test_nothing_forks_beside_another_thread(folder):
    code = """
threading.Thread(target=time.sleep, args=[600], daemon=True).start()
print(len(store.summaries()), has_forked())
"""
    assert printed(code, folder) == [str(COUNT), "False"]


def test_a_worker_that_dies_loses_nothing(folder):
    code = "in_workers(lambda: os.kill(os.getpid(), signal.SIGKILL))\nprint(len(store.summaries()))"
    assert printed(code, folder) == [str(COUNT)]


def test_a_machine_that_allows_only_one_more_process_loses_nothing(folder):
    code = """
def refuse():
    raise BlockingIOError
os.register_at_fork(after_in_parent=lambda: setattr(os, "fork", refuse))
print(len(store.summaries()))
"""
    assert printed(code, folder) == [str(COUNT)]


def test_workers_end_when_their_parent_is_killed(folder):
    code = "in_workers(lambda: (os.write(1, b'%d\\n' % os.getpid()), time.sleep(3600)))\nstore.summaries()"
    with subprocess.Popen(command(code, folder), stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    deadline = time.monotonic() + 120
    while any(map(is_running, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, workers))
