"""The jobs that lock, build and probe. Each runs the ordinary commands, and hands over what they wrote.

A cell's own failure travels as a result, and the report makes the night red. These jobs fail only without an answer.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import Outage
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.nightly import actions, handover
from builder.nightly.night import why_untested
from builder.results.store import Store
from builder.runtimes import gpus, uv
from builder.verdicts.evidence import Evidence, gather

Command = Callable[..., int]  # runs one of torchmatrix's commands, and returns its exit code


@dataclass
class Job:
    project: Project
    command: Command
    runtime: str | None
    parcel: Path = field(default_factory=handover.new_parcel)
    has_trouble: bool = False

    def lock(self, cells: Sequence[Cell]) -> None:
        """Only locks. Resolving can run the project's build back end, so this job has no token that can write."""
        present = handover.result_names(self.project.root)
        for cell in cells:
            if self._upgrade(cell) or self._is_tested(cell):
                self._send_lock(cell)
        self._send_results(present)

    def test(self, cells: Sequence[Cell], *, push_to: str | None) -> None:
        """Locks, builds and probes. A job that may push takes the locks of the job `lock` instead."""
        present = handover.result_names(self.project.root)
        received = self._receive(cells)
        _drop_empty_variables(cells)
        for cell in cells:
            is_locked = self._came_locked(cell, received) if push_to else self._upgrade(cell)
            if is_locked and self._run("build", cell, "--locked"):
                # The image is here by now, so a refusal is the push's own, and stops no probe.
                if push_to and not self._run("build", cell, "--locked", "--push", push_to):
                    self._trouble(f"{cell.name}: The image was not pushed.")
                self._run("probe", cell, "--force")
            # After an outage, last night's lock stands, and its verdicts with it.
            if self._is_tested(cell):
                self._send_lock(cell)
            self._send_results(present)
            if push_to and self._evidence(cell).published:
                self._make_room()
                self._run("probe", cell, "--published", "--force")
                self._send_results(present)
            if cell is not cells[-1]:
                self._make_room()

    def test_on_gpu(self, *, is_staged: bool) -> None:
        """Probes what the night has built: the very images if they are staged, and else a build of the same lock."""
        if not gpus.devices():
            raise Outage("This runner shows no GPU. Make `nvidia-smi` work there, or take its label off the list.")
        cells = self.project.matrix.cells
        received = self._receive(cells)
        present = handover.result_names(self.project.root)
        _drop_empty_variables(cells)
        for cell in cells:
            # A CPU build leaves the GPUs alone, so its own job has found all there is.
            if cell.cuda == "cpu" or cell.platform != uv.host_platform():
                continue
            evidence = self._evidence(cell)
            if cell.name in received and not evidence.rulings.failed_build:
                self._probe_on_gpu(cell, is_staged=is_staged)
            if is_staged and evidence.published:
                self._run("probe", cell, "--published", "--force")
            self._send_results(present)
        self.command("prune")

    def _probe_on_gpu(self, cell: Cell, *, is_staged: bool) -> None:
        runs_before = len(self._evidence(cell).history)
        if is_staged:
            succeeded = self._run("probe", cell, "--staged")
        else:
            succeeded = self._run("build", cell, "--locked") and self._run("probe", cell)
        if not succeeded and len(self._evidence(cell).history) == runs_before:
            self._trouble(f"{cell.name} was not tested on this GPU. The log says why.")

    def _upgrade(self, cell: Cell) -> bool:
        return self._run("lock", cell, "--upgrade", "--releases", "keep", "--record")

    def _run(self, name: str, cell: Cell, *options: str) -> bool:
        """Returns whether the command succeeded."""
        runtime = ("--runtime", self.runtime) if self.runtime else ()
        code = self.command(name, "--cell", cell.name, *runtime, *options)
        if code > 1:
            self._trouble(f"{cell.name}: `{name}` exited with {code}. The log says why.")
        return code == 0

    def _make_room(self) -> None:
        """A hosted runner promises 14 GB."""
        self.command("prune", "--all")

    def _evidence(self, cell: Cell) -> Evidence:
        return gather(self.project, [cell], Store.of(self.project))[cell.name]

    def _came_locked(self, cell: Cell, received: set[str]) -> bool:
        """A lock that failed is handed over too, beside the result that says so."""
        failed = self._evidence(cell).rulings.failed_build
        has_failed = failed is not None and failed.started >= actions.started()
        return cell.name in received and not has_failed

    def _is_tested(self, cell: Cell) -> bool:
        """A refusal exits 1 as a failure does, but leaves no result. So the results decide."""
        reason = why_untested(self._evidence(cell), actions.started())
        if reason:
            self._trouble(f"{cell.name} was not tested. {reason}")
        return reason is None

    def _trouble(self, text: str) -> None:
        self.has_trouble = True
        actions.annotate("error", "Outage", text)

    def _receive(self, cells: Sequence[Cell]) -> set[str]:
        return handover.receive(self.project.root, [cell.name for cell in cells], handover.received_parcels())

    def _send_lock(self, cell: Cell) -> None:
        handover.copy_locks([cell.name], self.project.root, self.parcel)

    def _send_results(self, present: set[str]) -> None:
        """Sends the results that are not among those `present` at the start."""
        handover.copy_results(handover.result_names(self.project.root) - present, self.project.root, self.parcel)


def _drop_empty_variables(cells: Sequence[Cell]) -> None:
    """GitHub passes a secret that does not exist as an empty text. A failure without it must end once it is set."""
    for cell in cells:
        for name in cell.pass_env:
            if os.environ.get(name) == "":
                del os.environ[name]
