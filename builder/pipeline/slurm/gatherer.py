"""Follows jobs, and brings the results of those that have ended into results/."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from builder.errors import BadInput, Outage
from builder.matrix.cells import CPU
from builder.matrix.project import Project
from builder.pipeline.installation import Installation
from builder.pipeline.installation_evidence import InstallationEvidence
from builder.pipeline.probe import conclude
from builder.pipeline.record import Recorder
from builder.pipeline.runner import CellRunner
from builder.pipeline.slurm import controller
from builder.pipeline.slurm.controller import Status
from builder.pipeline.slurm.endings import final_report
from builder.pipeline.slurm.tickets import REPORT, SETTLED, Report, Ticket, Tickets
from builder.results.blocking import judged
from builder.results.models import Record, Result
from builder.util import files
from builder.util.masking import redact
from builder.util.progress import Task
from builder.util.text import printable

TICK_SECONDS = 0.25
LONGEST_PAUSE = 30  # between questions to the controller, which all of the cluster's users share
SILENCE_SECONDS = 600  # that the controller may be down before waiting ends
LAG_SECONDS = 90  # that a shared file system may take to show a finished job's report
LOG_BYTES = 20_000
SHOWN_LINES = 5


class Gatherer:
    def __init__(self, project: Project, tickets: Tickets, recorder: Recorder, runner: CellRunner) -> None:
        self.project = project
        self.tickets = tickets
        self.recorder = recorder
        self.runner = runner
        self._shown: dict[str, str] = {}

    def gather(self, tickets: Sequence[Ticket], *, counted: bool = True) -> list[Ticket]:
        """Settles the jobs that have ended, and returns the others. Only `counted` ones bear on the exit code."""
        statuses = controller.statuses() if tickets else {}
        left = []
        for ticket in tickets:
            status = statuses.get(ticket.name)
            report = self.tickets.report(ticket, name=SETTLED) or self._ending(ticket, status)
            if report:
                self.settle(ticket, report, counted=counted)
                continue
            left.append(ticket)
            if counted and status:
                self._show_change(ticket, status)
        return left

    def _show_change(self, ticket: Ticket, status: Status) -> None:
        if self._shown.get(ticket.name) != str(status):
            self._shown[ticket.name] = str(status)
            lag = ", but its report does not show here yet" if status.has_ended else ""
            self.task(ticket.label).note(f"{ticket} is {status}{lag}")

    def wait(self, tickets: Sequence[Ticket]) -> None:
        """Gathers until every job has ended, asking less often as time goes by."""
        began = answered = time.monotonic()
        complained = False
        while True:
            try:
                tickets = self.gather(tickets)
                answered = time.monotonic()
                complained = False
            except Outage as outage:
                if time.monotonic() - answered > SILENCE_SECONDS:
                    raise Outage(f"{outage} The jobs were left alone. Run `probe --collect` later.") from outage
                if not complained:
                    self.task("slurm").note(f"{outage} Still trying.")
                complained = True
            if not tickets:
                return
            self._pause(tickets, min(LONGEST_PAUSE, 1 + (time.monotonic() - began) / 10))

    def _pause(self, tickets: Sequence[Ticket], seconds: float) -> None:
        """Sleeps for `seconds`, or until a new report appears."""
        reports = [self.tickets.folder / ticket.name / REPORT for ticket in tickets]
        awaited = [path for path in reports if not path.exists()]
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not any(map(Path.exists, awaited)):
            time.sleep(TICK_SECONDS)
        time.sleep(TICK_SECONDS)

    def _ending(self, ticket: Ticket, status: Status | None) -> Report | None:
        """What the job came to, or None while it is worth waiting for."""
        if status and status.is_over_a_limit:
            controller.cancel([ticket.name])
            return Report(outage=f"Slurm would never start the job ({status.reason}). Ask for less in the site file.")
        if status and not status.has_ended:
            return None
        report = self.tickets.report(ticket)
        if status and status.state == "COMPLETED" and report is None and self._may_lag(ticket):
            return None
        return final_report(status, report, self._log(ticket))

    def _may_lag(self, ticket: Ticket) -> bool:
        """Whether the shared file system may yet show the report, counting from when it was first missed."""
        first_missed = self.tickets.folder / ticket.name / "missed"
        files.write(first_missed, "")
        return time.time() - first_missed.stat().st_mtime < LAG_SECONDS

    def _log(self, ticket: Ticket) -> str | None:
        try:
            with self.tickets.log(ticket).open("rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - LOG_BYTES))
                return file.read().decode(errors="replace")
        except FileNotFoundError:
            return None

    def settle(self, ticket: Ticket, report: Report, *, counted: bool = True) -> None:
        """Stores a job's results and closes its ticket. Safe to repeat: the same job always yields the same files."""
        files.write(self.tickets.folder / ticket.name / SETTLED, report.text())
        results = list(report.results)
        if report.outage:
            message = redact(report.outage).replace(f"{Path.home()}/", "~/")
            results.append(ticket.blank.model_copy(update={"message": message}))
        # The commit is that of the submission, since the checkout may have moved on while the job waited.
        origin = {"slurm": {"job": ticket.job or None, "target": ticket.target}, "commit": ticket.blank.commit}
        results = [result.model_copy(update=origin) for result in results]
        task = self.task(ticket.label)
        for result in results:
            self.recorder.save(result, task)
        self.tickets.close(ticket)

        for note in report.notes:
            task.note(note)
        if not counted:
            task.note(f"collected {ticket} of an earlier run" + (f": {report.outage}" if report.outage else ""))
            return
        if report.bad_input:
            self.runner.fail(task, BadInput(report.bad_input))
        for result in results:
            self._count(ticket, result, self._pointer(ticket, with_lines=not self.tickets.report(ticket)))

    def _count(self, ticket: Ticket, result: Result, pointer: str) -> None:
        """Lets a job's result bear on the command's output and exit code."""
        installation = self._installation_of(result)
        result = judged(result, installation.cell)
        self.recorder.results.append(result)
        evidence = InstallationEvidence.read(self.project, self.recorder.store, installation)
        target = next((target for target in self.project.matrix.targets if target.name == ticket.target), CPU)
        gpus = result.environment.gpus
        hardware = printable(gpus[0].name) if gpus else "the CPU"
        conclude(evidence, result, target, self.runner, self.task(ticket.label), hardware=hardware, footnote=pointer)

    def _installation_of(self, result: Result) -> Installation:
        """What a result is about, by the matrix as it is now. That may have changed since the job was sent."""
        cell = next((cell for cell in self.project.matrix.cells if cell.name == result.cell), None)
        newest_first = reversed(self.recorder.store.records())
        record = next((record for record in newest_first if _was_probed(record, result)), None)
        return Installation(result.image or result.digest or "", result.image, result.digest, cell, record)

    def _pointer(self, ticket: Ticket, *, with_lines: bool) -> str:
        """Where the job's log is. This is for the terminal alone, since it names the cluster's nodes and folders."""
        log = self._log(ticket)
        if log is None:
            return ""
        last_lines = log.splitlines()[-SHOWN_LINES:] if with_lines else []
        shown = "".join(f"\n  {printable(line)[:300]}" for line in last_lines)
        return f"{shown}\n  Log of {ticket}: {self.tickets.log(ticket)}"

    def task(self, label: str) -> Task:
        return self.runner.task(label)


def _was_probed(record: Record, result: Result) -> bool:
    if result.cell:
        return (record.cell, record.inputs, record.image) == (result.cell, result.inputs, result.image)
    return record.covers(result.image, result.digest)
