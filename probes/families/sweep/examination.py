"""Puts one operation through its trials. A failed trial never stops the others, even if it ends the process."""

from __future__ import annotations

import functools
import sys
from dataclasses import dataclass, field
from types import FunctionType
from typing import Callable, Iterator, Sequence

from probes.api import Run
from probes.families._capacity import need_dtype
from probes.families._cases import context_is_lost
from probes.families.sweep.failures import Failure
from probes.families.sweep.layouts import Misplaced
from probes.families.sweep.operation import Operation
from probes.families.sweep.progress import Progress
from probes.families.sweep.refusals import first_line, refusal
from probes.families.sweep.subject import Subject
from probes.families.sweep.trial import THREADS, Problem, Trial
from probes.families.sweep.variations import KINDS
from probes.lazy import torch
from probes.protocol.outcomes import Ended, Finding
from probes.workers.trouble import host_trouble

PLAIN = "plain"
"""The kind of the first call in each dtype. If that does not run, its variations are not tried."""


@dataclass
class Examination:
    """Tries the variations of one operation on one device, and collects what fails."""

    operation: Operation
    run: Run
    progress: Progress = field(default_factory=Progress)

    def finding(self, kinds: Sequence[str]) -> Finding:
        if self.operation.unavailable:
            return Finding("skipped", self.operation.unavailable)
        if self.run.resumed:
            self.progress = self.run.resumed.state.after(self.run.resumed.ending)
        else:
            # A checkpoint for each trial would slow the CPU's probes, so those take them only after a crash.
            self.progress.careful = self.run.device != "cpu"
        if not self.progress.abandoned:
            self.run.checkpoint(self.progress)
            for number, (kind, trial) in enumerate(self._trials(kinds), start=1):
                if number > self.progress.started:
                    self.progress.started = number
                    self._attempt(kind, trial)
        self.run.checkpoint(None)
        return self.progress.finding()

    def _trials(self, kinds: Sequence[str]) -> Iterator[tuple[str, Trial]]:
        """In the same order in every process, so that a count says where to go on."""
        torch.set_num_threads(1)
        subjects = [Subject(self.operation, call, self.run.device) for call in self.operation.calls]
        for subject in subjects:
            for dtype in self._dtypes:
                case = subject.usual(dtype)
                yield PLAIN, Trial(case, dtype)
                if (subject.call, dtype) in self.progress.working:
                    _ = case.expected  # draws the incoming gradient, if the plain call ran in an earlier process
                    subject.dtypes.append(dtype)
        threaded = []
        for kind in kinds:
            for subject in subjects:
                if not subject.dtypes:
                    continue
                for trial in KINDS[kind](subject):
                    if trial.threaded and self.run.device == "cpu":
                        threaded.append((kind, trial))
                    else:
                        yield kind, trial
        # Last and all at once: their references exist by now, and each change of the count starts a spinning pool.
        if threaded:
            torch.set_num_threads(THREADS)
        yield from threaded

    @functools.cached_property
    def _dtypes(self) -> list[str]:
        dtypes = []
        for dtype in self.operation.dtypes:
            try:
                need_dtype(self.run, getattr(torch, dtype))
                dtypes.append(dtype)
            except Ended as ended:
                self.progress.leave_out(dtype, ended.finding.message)
        return dtypes

    def _attempt(self, kind: str, trial: Trial) -> None:
        progress = self.progress
        if progress.careful:
            progress.current = self._failure(kind, trial, Problem(""), raised=True)
            self.run.checkpoint(progress)
        try:
            if kind == PLAIN:
                _ = trial.case.expected
            problem = _named(trial, self.run.device)()
        except Exception as error:
            self._raised(kind, trial, error)
        else:
            self._finished(kind, trial, problem)
        if progress.careful:
            progress.current = None
            self.run.checkpoint(progress)

    def _finished(self, kind: str, trial: Trial, problem: Problem) -> None:
        if kind == PLAIN:  # it is judged with the layouts
            self.progress.working.add((trial.case.call, trial.dtype))
        elif problem.error > problem.tolerance:
            self._failed(kind, trial, problem, raised=False)
        else:
            self.progress.passed(problem)

    def _raised(self, kind: str, trial: Trial, error: Exception) -> None:
        text = first_line(error)
        if host_trouble(text):
            self.run.checkpoint(None)
            raise error
        if context_is_lost(self.run.device):
            raise error  # the checkpoint names this trial, and a new process goes on after it
        what = trial.dtype if kind == PLAIN else kind
        reason = refusal(text, self.operation)
        if isinstance(error, Misplaced):
            self.progress.misplaced = True
            self.progress.leave_out(what, f"{error}; see sweep/transfer")
        elif reason:
            self.progress.leave_out(what, reason)
        elif trial.out in ("", "contiguous"):  # to refuse a strided buffer aloud is fair
            self._failed(kind, trial, Problem(text), raised=True)

    def _failure(self, kind: str, trial: Trial, problem: Problem, *, raised: bool) -> Failure:
        variation = trial.variation(self.run.device)
        return Failure(trial.case.call, kind, variation, trial.dtype, trial.tensors(), problem, raised)

    def _failed(self, kind: str, trial: Trial, problem: Problem, *, raised: bool) -> None:
        self.progress.failures.append(self._failure(kind, trial, problem, raised=raised))
        if len(self.progress.failures) <= 3:  # a later hang keeps only what was printed
            print(f"wrong before that: {trial.title(self.run.device)}: {problem.text}", file=sys.stderr, flush=True)


def _named(trial: Trial, device: str) -> Callable[[], Problem]:
    """A function named after the trial, so that the stack of a crash or a hang says which one it was."""

    def run() -> Problem:
        problem = trial.run(device)
        if device == "cuda":
            torch.cuda.synchronize()  # or a kernel's failure would surface in the next trial
        return problem

    name = f"{trial.case.call} [{trial.variation(device)}] with {trial.dtype} at {trial.case.sizes}"
    return FunctionType(run.__code__.replace(co_name=name), run.__globals__, closure=run.__closure__)
