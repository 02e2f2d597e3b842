"""What a job does on its compute node. It downloads nothing, and leaves results/ to the login node."""

import signal
import threading
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from builder.errors import BadInput, Failure, Outage, as_failure
from builder.matrix.cells import Target
from builder.matrix.project import Project
from builder.pipeline.installation import Installation
from builder.pipeline.installation_evidence import places_of
from builder.pipeline.run_suite import run_suite
from builder.pipeline.slurm import allocation, image_archive
from builder.pipeline.slurm.tickets import REPORT, Report
from builder.results.models import Result
from builder.results.places import UNNAMED_GPU, Place
from builder.results.standing import Work
from builder.runtimes import choose
from builder.runtimes.base import Runtime
from builder.runtimes.gpus import device_groups
from builder.util import files
from builder.util.progress import Task, say

SUSPENDED = "The job was suspended, which may have made probes time out. Run it again."


@dataclass(frozen=True)
class Order:
    """All that was decided at submission. Later edits of the matrix do not reach a job that waits."""

    folder: Path
    project: Project
    runtime: str
    platform: str
    installation: Installation
    archive: Path | None
    target: Target
    only: list[str]
    work: dict[Place, Work]  # what lacked evidence at each place that the job might get
    cpus: int


class _Logged(Task):
    """Slurm keeps the job's output, so that is the log."""

    def log(self, line: str) -> None:
        say(line)


def carry_out(order: Order) -> None:
    """The job itself: runs the probes, and writes its report into its folder."""
    # submitit's handlers would ignore the first and requeue the job on the second.
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, _leave)
    resumed = threading.Event()
    signal.signal(signal.SIGCONT, lambda number, frame: resumed.set())
    report = Report()
    try:
        _probe(order, report)
    except BadInput as error:
        report.bad_input = str(error)
    except (Failure, OSError) as error:
        report.outage = str(as_failure(error))
    if resumed.is_set():
        report.results = list(map(_without_stalls, report.results))
    files.write(order.folder / REPORT, report.text())


def _leave(number: int, frame: FrameType | None) -> None:
    """Ends the job with no report: the probes got the signal too, and would look as if they had crashed."""
    signal.signal(number, signal.SIG_IGN)
    raise SystemExit(128 + number)


def _without_stalls(result: Result) -> Result:
    """Makes an outage of timeouts and errors. Being suspended can cause those, but no wrong answer."""
    for probe in result.probes:
        if probe.status in ("timeout", "error"):
            probe.status, probe.unmet, probe.message = "skipped", True, "the job was suspended"
            result.outcome, result.message = "outage", SUSPENDED
    return result


def _probe(order: Order, report: Report) -> None:
    target = order.target
    task = _Logged(target.name, order.folder, live=True)
    allocation.keep_to_cores(order.cpus)
    groups = device_groups(allocation.gpus(target), None)
    runtime = _runtime(order)
    allocation.hide_ranks()
    with image_archive.unpacked(runtime, order.installation, order.archive, task) as installation:
        for gpus in groups:
            if gpus and not target.is_met_by(gpus[0].name, gpus[0].capability, gpus[0].driver):
                report.notes.append(
                    f"Slurm gave it {gpus[0].name} on driver {gpus[0].driver}, not {target.hardware}. The result "
                    f"counts for that GPU and not for {target.name}. Check `gres` and `constraint` in the site file."
                )
            place = places_of(order.project, installation, gpus)[-1]
            work = order.work.get(place) or order.work.get(UNNAMED_GPU) or Work()
            report.results.append(run_suite(runtime, installation, gpus, order.only, task, done=work.done))


def _runtime(order: Order) -> Runtime:
    try:
        runtime = choose.named(order.runtime, order.project)
    except Outage as outage:
        raise Outage(f"On the compute node: {outage} Load it under `setup`, or choose another --runtime.") from outage
    if runtime.platform != order.platform:
        raise Outage(f"The node is {runtime.platform}, and the build {order.platform}. Submit from a node like it.")
    return runtime
