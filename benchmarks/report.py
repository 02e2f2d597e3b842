"""A year of nightlies for 50 cells, reported against the limits of time and memory. Linux.

    python benchmarks/report.py
    python benchmarks/report.py --result results/cu121-torch2.1-20261225T040000Z-1a2b3c4d.json

Every night each cell is built and probed again, so it adds a build record and a result, which is a real one with
another identity. A few fail or meet an outage. The data takes about 1.6 GB, and is deleted afterwards. It exits 1 if a
limit is passed, or if time grows faster than the data.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from builder.building import committed_inputs  # noqa: E402
from builder.files import sha256  # noqa: E402
from builder.own_probes import suite_of  # noqa: E402
from builder.project import Project  # noqa: E402
from builder.results import Record, Result  # noqa: E402
from builder.versions import toolkit  # noqa: E402

CELLS, NIGHTS, PROBES = 50, 365, 250
TIME_LIMIT, MEMORY_LIMIT, GROWTH_LIMIT = 10, 500e6, 4
WHEELS = [("cu118", "2.1.0"), ("cu121", "2.1.0"), ("cu118", "2.4"), ("cu121", "2.4"), ("cu124", "2.6")]
WHEELS += [("cu126", "2.7"), ("cu128", "2.7"), ("cu128", "2.10"), ("cu126", "2.14"), ("cu130", "2.14")]
FIRST_NIGHT = datetime(2026, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: float

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s {self.cpu:6.2f} s of CPU {self.memory / 1e6:5.0f} MB"


def write_matrix(folder: Path) -> Project:
    """The shipped bases and targets."""
    head = (ROOT / "matrix.yaml").read_text().partition("\nmatrix:")[0]
    blocks = [
        f'  - {{name: {cuda}-torch{torch}-{index // len(WHEELS)}, cuda: {cuda}, torch: "{torch}"}}\n'
        for index, (cuda, torch) in zip(range(CELLS), itertools.cycle(WHEELS))
    ]
    (folder / "matrix.yaml").write_text(f"{head}\nmatrix:\n{''.join(blocks)}")
    return Project.load(folder / "matrix.yaml", None)


def model_result(path: Path) -> Result:
    """With its probes repeated, where it has fewer than a full suite."""
    found = json.loads(path.read_bytes())
    result = Result.model_validate(found[0] if isinstance(found, list) else found)
    more = itertools.islice(itertools.cycle(result.probes), max(PROBES - len(result.probes), 0))
    result.probes += [probe.model_copy(update={"id": f"{probe.id}-{index}"}) for index, probe in enumerate(more)]
    return result


def add_nights(project: Project, model: Result, nights: range) -> None:
    (project.results / "builds").mkdir(parents=True, exist_ok=True)
    failing = [model.probes[-1].model_copy(update={"status": "wrong", "blocking": True}), *model.probes[:-1]]
    for index, cell in enumerate(project.matrix.cells):
        shared: dict[str, Any] = {"cell": cell.name, "runtime": "docker", "inputs": committed_inputs(project, cell)}
        versions: dict[str, Any] = {"torch": f"{cell.torch}+{cell.cuda}", "cuda": toolkit(cell.cuda or "cpu")}
        # As if no two cells had the same binaries.
        versions["binaries"] = (model.environment.model_extra or {}).get("binaries", {}) | {"cell": cell.name}
        own: dict[str, Any] = {"scope": "image", "suite": suite_of(project.root, cell), "origin": None}
        own |= {"substitutes": {}, "environment": model.environment.model_copy(update=versions), "selection": None}
        for night in nights:
            name, started = f"{cell.name}-{night}", FIRST_NIGHT + timedelta(days=night, minutes=index)
            unique = sha256(name.encode())
            image, pushed = f"sha256:{unique}", f"registry.example/staged@sha256:{unique[::-1]}"
            record = Record(**shared, built=started, handle=image, image=image, digests=[pushed], size=5 * 10**9)
            fields = shared | own | {"id": unique[:32], "started": started, "image": image}
            if (night + 7 * index) % 97 == 0:
                fields |= {"outcome": "outage", "message": "The registry did not answer.", "probes": []}
            elif (night + 11 * index) % 60 < 3:
                fields["probes"] = failing
            (project.results / "builds" / f"{name}.record").write_text(record.text())
            (project.results / f"{name}.json").write_text(model.model_copy(update=fields).text())


def report(folder: Path, cache: str) -> Cost:
    command = [sys.executable, "-m", "builder", "report", f"--matrix={folder / 'matrix.yaml'}", "--since=previous"]
    variables = os.environ | {"TORCHMATRIX_CACHE": str(folder / cache), "TORCHMATRIX_SITE": ""}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=ROOT, env=variables, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        log.seek(0)
        if "Skipped" in (said := log.read()) or process.returncode:
            sys.exit(said)
    cells = json.loads((folder / "report/table.json").read_bytes())["cells"]
    if sum(bool(cell["runs"]) for cell in cells) != CELLS:
        sys.exit("The results did not count as evidence, so the report had less to do than a real one.")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--result", type=Path, default=ROOT / "tests/report/real-result.json", help="a real result")
    model = model_result(parser.parse_args().result)
    print(f"{CELLS} cells; a result has {len(model.probes)} probes and {len(model.text()) / 1e3:.0f} kB")
    costs, done = [], 0
    with tempfile.TemporaryDirectory(prefix="torchmatrix-report-") as scratch:
        project = write_matrix(Path(scratch))
        for nights in (NIGHTS // 4, NIGHTS):
            add_nights(project, model, range(done, nights))
            os.sync()
            # An empty cache, as on a fresh runner.
            costs.append(report(project.root, f"cache-{nights}"))
            print(f"{nights:3} nights, {nights * CELLS:6,} results {costs[-1]}", flush=True)
            done = nights
        print(f"{'again, with no change':26} {report(project.root, f'cache-{NIGHTS}')}")
    quarter, year = costs
    growth = year.cpu / quarter.cpu
    print(f"Four times the results take {growth:.2f} times the CPU time.")
    limits = {
        f"{TIME_LIMIT} s": year.wall < TIME_LIMIT,
        f"{MEMORY_LIMIT / 1e6:.0f} MB": year.memory < MEMORY_LIMIT,
        "linear growth": growth <= GROWTH_LIMIT,
    }
    print("; ".join(f"{name}: {'met' if met else 'MISSED'}" for name, met in limits.items()))
    return 0 if all(limits.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
