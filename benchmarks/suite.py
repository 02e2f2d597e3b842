"""The suite's time and memory against its limits, and how often its blocking probes fail. Linux, CPU only.

    python benchmarks/suite.py --python ENV/bin/python
    python benchmarks/suite.py --python ENV/bin/python --repeat 20

Times are ratios to one `import torch`, measured between the same runs. It exits 1 if a limit is passed.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from probes import catalog
from probes.protocol.bundle import bundle

MEMORY_LIMIT = 2e9
SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float


@dataclass(frozen=True)
class Part:
    """Some of the probes, and how many times as long as `import torch` they may take."""

    name: str
    limit: int
    options: list[str]
    beyond: str | None = None
    """The part whose time is subtracted, where the limit is on what some probes add to a run."""


def parts() -> list[Part]:
    """Compiling is timed apart, since the C++ compiler sets its pace."""
    ids = [probe.id for probe in catalog.built_in()]
    families = dict.fromkeys([*(probe_id.partition("/")[0] for probe_id in ids), "packages"])
    eager = [f"--only={family}" for family in families if family != "compile"]
    return [
        Part("blocking, eager", 12, ["--blocking", *eager]),
        Part("all eager", 40, eager),
        Part("blocking, compiled", 10, ["--blocking"], beyond="blocking, eager"),
        Part("all compiled, added", 60, [], beyond="all eager"),
    ]


@dataclass(frozen=True)
class Suite:
    python: str
    folder: Path
    options: tuple[str, ...]

    def command(self, *options: str) -> list[str]:
        output = f"--output={self.folder / 'result.json'}"
        return [self.python, str(self.folder / "suite.pyz"), output, "--format=none", *self.options, *options]

    def take_result(self) -> dict[str, Any]:
        path = self.folder / "result.json"
        if not path.exists():
            sys.exit("The suite wrote no result. Run `torchmatrix doctor` with this Python to see why.")
        result: dict[str, Any] = json.loads(path.read_text())
        path.unlink()
        if result["outcome"] != "probed" or result["probes"][0]["status"] != "pass":
            sys.exit(f"The probes did not run: {result['message'] or result['probes'][0]['message']}")
        return result


def timed(command: list[str]) -> Timing:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall_before, cpu_before = time.perf_counter(), cpu()
    subprocess.run(command, stderr=subprocess.DEVNULL, check=False)
    return Timing(time.perf_counter() - wall_before, cpu() - cpu_before)


def median(timings: list[Timing]) -> Timing:
    return Timing(statistics.median(each.wall for each in timings), statistics.median(each.cpu for each in timings))


def peak_memory(command: list[str]) -> int:
    """The largest sum of proportional set sizes, which counts once a page that forks share."""
    peak = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, sum(map(proportional_size, tree(process.pid))))
            time.sleep(SAMPLE_SECONDS)
    return peak


def tree(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    members = [root]
    for pid in members:
        members += children.get(pid, [])
    return members


def proportional_size(pid: int) -> int:
    try:
        size = re.search(r"^Pss: *(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(size[1]) * 1024 if size else 0


def speed(suite: Suite, rounds: int) -> bool:
    importing = [suite.python, "-I", "-c", "import torch"]
    timed(importing)  # fills the page cache
    imports: list[Timing] = []
    timings: dict[str, list[Timing]] = {part.name: [] for part in parts()}
    results = {}
    for _ in range(rounds):
        for part in parts():
            imports.append(timed(importing))
            timings[part.name].append(timed(suite.command(*part.options)))
            results[part.name] = suite.take_result()
    memory = peak_memory(suite.command())  # in a run of its own, since sampling takes time
    whole = suite.take_result()
    print(heading(whole))

    unit = median(imports)
    within = 0 < memory < MEMORY_LIMIT
    print(f"{'':20}{'probes':>7}{'seconds':>9}{'imports':>9}{'limit':>7}{'CPU time, in imports':>22}")
    print(f"{'import torch':20}{'':7}{unit.wall:9.2f}{1:9.1f}{'':7}{1:22.1f}")
    for part in parts():
        took = median(timings[part.name])
        count = len(results[part.name]["probes"])
        if part.beyond:
            without = median(timings[part.beyond])
            took = Timing(took.wall - without.wall, took.cpu - without.cpu)
            count -= len(results[part.beyond]["probes"])
        ratio = took.wall / unit.wall
        within = within and ratio <= part.limit
        print(f"{part.name:20}{count:7}{took.wall:9.2f}{ratio:9.1f}{part.limit:7}{took.cpu / unit.cpu:22.1f}")
    print(f"\nPeak memory of the process tree: {memory / 1e9:.2f} GB (limit {MEMORY_LIMIT / 1e9:g})\n\nSlowest probes:")
    for each in sorted(whole["probes"], key=lambda each: -each["seconds"])[:8]:
        print(f"{each['seconds'] / unit.wall:6.1f} imports  {each['id']}{'' if each['blocking'] else ' (advisory)'}")
    print("\nWithin every limit." if within else "\nOVER A LIMIT.")
    return within


def flakiness(suite: Suite, runs: int) -> bool:
    statuses: dict[str, Counter[str]] = {}
    messages = {}
    for number in range(1, runs + 1):
        print(f"run {number} of {runs}", file=sys.stderr)
        timed(suite.command("--blocking"))
        result = suite.take_result()
        for each in result["probes"]:
            statuses.setdefault(each["id"], Counter())[each["status"]] += 1
            if each["status"] not in ("pass", "skipped"):
                messages[each["id"]] = each["message"].partition("\n")[0]
    print(f"{heading(result)}\n{'passed':>7}{'skipped':>9}{'failed':>8}")
    for probe_id, seen in statuses.items():
        failed = runs - seen["pass"] - seen["skipped"]
        print(f"{seen['pass']:7}{seen['skipped']:9}{failed:8}  {probe_id}  {messages.get(probe_id, '')}".rstrip())
    unsteady = [probe_id for probe_id, seen in statuses.items() if runs not in (seen["pass"], seen["skipped"])]
    print(f"\n{len(unsteady)} of {len(statuses)} blocking probes failed or changed status in {runs} runs.")
    return not unsteady


def heading(result: dict[str, Any]) -> str:
    found, cores = result["environment"], len(os.sched_getaffinity(0))
    return f"torch {found['torch']}, Python {found['python']}, {cores} cores of {found['cpu']}\n"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has torch (default: this one)")
    parser.add_argument("--cores", type=positive, default=2, help="the limits are for the default, 2")
    parser.add_argument("--rounds", type=positive, default=3, help="take the median of this many (default: 3)")
    parser.add_argument("--jobs", type=positive, help="probes to run at once (default: the suite's choice)")
    parser.add_argument("--repeat", type=positive, metavar="N", help="count each blocking probe's failures in N runs")
    arguments = parser.parse_args()
    if not os.path.isfile(arguments.python):
        parser.error(f"--python {arguments.python} is not a file")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.pyz").write_bytes(bundle())
        suite = Suite(arguments.python, Path(folder), (f"--jobs={arguments.jobs}",) if arguments.jobs else ())
        return int(not (flakiness(suite, arguments.repeat) if arguments.repeat else speed(suite, arguments.rounds)))


if __name__ == "__main__":
    sys.exit(main())
