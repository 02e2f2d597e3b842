"""Sends jobs to Slurm, and takes them back on Ctrl-C."""

import contextlib
import importlib.util
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from builder.errors import BadInput, Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.installation import Installation
from builder.pipeline.installation_evidence import InstallationEvidence
from builder.pipeline.probe import ProbeOptions, conclude_unchanged
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.pipeline.slurm import controller, image_archive, job_work
from builder.pipeline.slurm.destinations import Destination
from builder.pipeline.slurm.gatherer import Gatherer
from builder.pipeline.slurm.node import Order
from builder.pipeline.slurm.tickets import Report, Ticket, Tickets
from builder.results.places import ON_CPU, Place
from builder.results.standing import Work
from builder.runtimes.base import Runtime
from builder.util import files
from builder.util.progress import say

if TYPE_CHECKING:
    from builder.pipeline.slurm.batch import Batch


class Dispatcher:
    """Submits the jobs of one command. Making one checks the input, and needs no Slurm."""

    def __init__(
        self,
        project: Project,
        destinations: list[Destination],
        options: ProbeOptions,
        recorder: Recorder,
        runner: CellRunner,
    ) -> None:
        self.project = project
        self.destinations = destinations
        self.options = options
        self.recorder = recorder
        self.runner = runner
        self.tickets = Tickets(project)
        self.gatherer = Gatherer(project, self.tickets, recorder, runner)
        self._submitted: dict[str, Ticket | None] = {}  # by job name; None while sbatch has not answered
        if importlib.util.find_spec("submitit") is None:
            raise BadInput(
                '--executor slurm needs submitit. Install it with `pip install ".[slurm]"` in torchmatrix\'s checkout.'
            )

    def scripts(self, cells: Sequence[Cell | None]) -> list[dict[str, str | None]]:
        """The batch script of each cell and target, for a dry run. None stands for an image."""
        say("These are the jobs of every cell and target. A real run leaves out what is not built or is unchanged.")
        scripts = []
        for cell in cells:
            name = cell.name if cell else None
            for destination in self._destinations_of(cell):
                script = self._batch(cell, destination).script
                scripts.append({"cell": name, "target": destination.target.name, "script": script})
        return scripts

    def submit(self, cluster: str, installations: Sequence[Installation], runtime: Runtime, *, detach: bool) -> None:
        """Sends a job for each installation and target that lacks evidence, and waits unless `detach`."""
        task = self.runner.task("slurm")
        with self._cancelled_on_interrupt():
            with self.tickets.exclusive(task):
                jobs = self._dispatch_all(cluster, runtime, installations)
            if not detach:
                self.gatherer.wait(jobs)
            elif jobs:
                ids = " ".join(ticket.job for ticket in jobs)
                say(f"`probe --collect` gathers the results later, and `scancel {ids}` stops the jobs.")
        self.tickets.tidy(task)

    def _dispatch_all(self, cluster: str, runtime: Runtime, installations: Sequence[Installation]) -> list[Ticket]:
        """Collects what earlier runs left, submits what is still needed, and returns the jobs to wait for."""
        earlier = [ticket for ticket in self.tickets.open() if ticket.cluster == cluster]
        queued = {ticket.request: ticket for ticket in self.gatherer.gather(earlier, counted=False)}
        pairs = []
        for installation in installations:
            pairs += [(installation, destination) for destination in self._destinations_of(installation.cell)]
        jobs = []
        for installation, destination in pairs:
            ticket = self._dispatch(cluster, runtime, installation, destination, queued)
            if ticket:
                jobs.append(ticket)
        return jobs

    def _destinations_of(self, cell: Cell | None) -> list[Destination]:
        taking = [destination for destination in self.destinations if destination.takes(cell)]
        if cell and not taking:
            names = ", ".join(destination.target.name for destination in self.destinations)
            why = "it is a CPU build" if cell.cuda == "cpu" else "they are not among its targets"
            say(f"{cell.name}: not sent to {names}, since {why}")
        return taking

    def _batch(self, cell: Cell | None, destination: Destination) -> "Batch":
        from builder.pipeline.slurm.batch import Batch

        name = f"torchmatrix-{cell.name if cell else 'image'}-{destination.target.name}-{uuid.uuid4().hex[:8]}"
        return Batch(self.tickets.folder / name, name, destination.resources)

    def _dispatch(
        self,
        cluster: str,
        runtime: Runtime,
        installation: Installation,
        destination: Destination,
        queued: dict[str, Ticket],
    ) -> Ticket | None:
        """Submits one job, unless the evidence is in or the job is queued. Returns the job to wait for, if any."""
        target = destination.target
        task = self.gatherer.task(f"{installation.cell.name if installation.cell else 'image'} on {target.name}")
        blank = job_work.blank_result(runtime, installation, self.options.only)
        evidence = InstallationEvidence.read(self.project, self.recorder.store, installation)
        globs = installation.globs_for(self.options.only)
        work = {} if self.options.force else job_work.work_by_place(evidence.standing, target, globs)
        settled = job_work.settled_place(evidence.standing, work)
        if settled:
            earlier = evidence.last_result(settled, globs)
            failure = evidence.failure([ON_CPU], target, self.runner.tracebacks)
            conclude_unchanged(earlier, failure, self.recorder, self.runner, task)
            return None
        own_versions = dict(evidence.standing.history.suite.own.by_source)
        request = files.fingerprint([job_work.question(blank), own_versions, installation.handle, repr(destination)])
        if request in queued:
            task.note(f"an earlier run has submitted it as {queued[request]}")
            return queued[request]

        batch = self._batch(installation.cell, destination)
        ticket = Ticket(
            name=batch.folder.name,
            job="",
            cluster=cluster,
            target=target.name,
            label=task.name,
            request=request,
            archive=image_archive.archive_name(runtime, installation),
            blank=blank,
        )
        try:
            self._submit(batch, ticket, runtime, installation, destination, work)
        except Outage as outage:
            self.gatherer.settle(ticket, Report(outage=str(outage)))
            return None
        task.note(f"submitted as {ticket}")
        return ticket

    def _submit(
        self,
        batch: "Batch",
        ticket: Ticket,
        runtime: Runtime,
        installation: Installation,
        destination: Destination,
        work: dict[Place, Work],
    ) -> None:
        archive = None
        if ticket.archive:
            archive = self.tickets.make_folder(self.tickets.archives.name) / ticket.archive
            image_archive.pack(runtime, installation, archive, self.gatherer.task(ticket.label))
        project = self.project
        order = Order(
            folder=self.tickets.make_folder(ticket.name),
            project=replace(project, site=project.site.without_mirrors()),  # they may hold passwords
            runtime=runtime.name,
            platform=runtime.platform,
            installation=installation,
            archive=archive,
            target=destination.target,
            only=self.options.only,
            work=work,
            cpus=int(destination.resources.cpus),
        )
        self._submitted[ticket.name] = None
        try:
            ticket.job = batch.send(order)
        except Outage as refusal:
            with contextlib.suppress(Outage):
                controller.cancel([ticket.name])  # an sbatch that timed out may have got through
            hint = f"Check the target {ticket.target} under `slurm` in the site file."
            raise Outage(f"The job was refused. {refusal} {hint}") from refusal
        self._submitted[ticket.name] = ticket
        self.tickets.add(ticket)

    @contextlib.contextmanager
    def _cancelled_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except (SystemExit, KeyboardInterrupt):
            if self._submitted:
                self._cancel()
            raise

    def _cancel(self) -> None:
        """Cancels this run's jobs. Those of earlier runs go on, and those that have ended stay for `--collect`."""
        try:
            cancelled = controller.cancel(self._submitted)
        except Outage as outage:
            ids = " ".join(ticket.job for ticket in self._submitted.values() if ticket)
            say(f"The jobs could not be cancelled. {outage} Run `scancel {ids}`.")
            return
        for ticket in self._submitted.values():
            if ticket and ticket.job in cancelled:
                self.tickets.close(ticket)
        if cancelled:
            say(f"Cancelled {'job' if len(cancelled) == 1 else 'jobs'} {', '.join(cancelled)}.")
