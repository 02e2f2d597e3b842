"""Compiles programs many to a graph, since each graph has a high fixed cost, and finds the ones that fail.

A wrong answer names its own program. A graph that raises or crashes is halved until one program is left.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn, Sequence

from probes.api import Run
from probes.families._capacity import need_dtype
from probes.families._cases import Tally, context_is_lost
from probes.families.compile import compiler
from probes.families.compile.program import Program, answers_of, eager_answers, graph_of
from probes.families.compile.reference import Reference
from probes.families.sweep.case import Tensors
from probes.lazy import torch
from probes.protocol.outcomes import Ended, Finding, unmet

MOST_FAILED_GRAPHS = 24
"""Enough to single out six programs. A compiler that fails more often would only spend the time limit."""

_USUAL_SIZES = ("",)


@dataclass
class _Progress:
    """All that a new process needs to go on after a crash."""

    names: list[str]
    waiting: list[range]
    """The numbers of the programs in each graph. The first graph is the current one."""
    tally: Tally = field(default_factory=Tally)
    is_compiling: bool = False
    failed_graphs: int = 0

    def finish(self, findings: Sequence[Finding]) -> None:
        for number, finding in zip(self.waiting.pop(0), findings):
            self.tally.current = self.names[number]
            self.tally.add(finding)

    def fail(self, finding: Finding) -> None:
        if finding.outage:
            raise Ended(finding)
        self.failed_graphs += 1
        batch = self.waiting[0]
        if len(batch) > 1:
            middle = len(batch) // 2
            self.waiting[:1] = [batch[:middle], batch[middle:]]
        elif self.is_compiling:
            self.finish([finding])
        else:
            self.finish([_shared_by_eager(finding.message)])

    @property
    def doing(self) -> str:
        first, *others = self.waiting[0]
        return self.names[first] + (f" and {len(others)} more in one graph" if others else "")


class _Subject(NamedTuple):
    """A program that eager gets right, at each set of sizes."""

    references: list[Reference]
    eager: list[Tensors]


def try_programs(
    run: Run, programs: Sequence[Program], *, at_once: int, sizes: Sequence[str] = _USUAL_SIZES
) -> NoReturn:
    """Check each program compiled, and end the probe. With several `sizes`, the graphs have dynamic shapes."""
    numbers = range(len(programs))
    progress = _Progress(
        [program.name for program in programs], [numbers[at : at + at_once] for at in numbers[::at_once]]
    )
    if run.resumed and isinstance(run.resumed.state, _Progress):
        progress = run.resumed.state
        progress.fail(run.resumed.ending)
    while progress.waiting:
        batch = [programs[number] for number in progress.waiting[0]]
        if progress.failed_graphs >= MOST_FAILED_GRAPHS:
            progress.finish([unmet(f"{MOST_FAILED_GRAPHS} graphs had already failed")] * len(batch))
            continue
        try:
            progress.finish(_check(run, progress, batch, sizes))
        except Exception as error:
            if context_is_lost(run.device):
                raise RuntimeError(compiler.gist(error)) from None  # which starts a new process
            progress.fail(_raised(error, run.device))
    raise Ended(_concluded(progress))


def _concluded(progress: _Progress) -> Finding:
    finding = progress.tally.finding()
    if progress.failed_graphs >= MOST_FAILED_GRAPHS and not finding.failed:
        return unmet(f"{MOST_FAILED_GRAPHS} graphs could not be compiled\n{finding.message}")
    return finding


def _raised(error: Exception, device: str) -> Finding:
    if isinstance(error, torch._dynamo.exc.Unsupported):  # without `fullgraph`, it would run eagerly and be right
        return Finding("skipped", "dynamo does not trace it")
    return compiler.failure(error, device)


def _check(run: Run, progress: _Progress, batch: Sequence[Program], sizes: Sequence[str]) -> list[Finding]:
    progress.is_compiling = False
    run.checkpoint(progress, doing=progress.doing)
    prepared = [_prepare(run, program, sizes) for program in batch]
    progress.is_compiling = True
    run.checkpoint(progress, doing=progress.doing)
    subjects = [entry for entry in prepared if isinstance(entry, _Subject)]
    findings = iter(_compiled_findings(run.device, subjects) if subjects else [])
    return [next(findings) if isinstance(entry, _Subject) else entry for entry in prepared]


def _prepare(run: Run, program: Program, sizes: Sequence[str]) -> _Subject | Finding:
    """The program with its answers, or the reason to leave it out."""
    try:
        need_dtype(run, getattr(torch, program.dtype))
        references = [Reference(program, changes) for changes in sizes]
        eager = [eager_answers(program, reference.arguments(run.device)) for reference in references]
    except Ended as ended:
        return ended.finding
    except Exception as error:
        if compiler.failure(error, run.device).outage or context_is_lost(run.device):
            raise
        return _shared_by_eager(compiler.gist(error))
    for reference, answers in zip(references, eager):
        finding = reference.judge(answers)
        if finding.failed:
            return _shared_by_eager(finding.message)
    return _Subject(references, eager)


def _shared_by_eager(problem: str) -> Finding:
    first_line, _, _ = problem.partition("\n")
    return Finding("skipped", f"it fails without the compiler too ({first_line})")


def _compiled_findings(device: str, subjects: Sequence[_Subject]) -> list[Finding]:
    """Inductor also fuses unrelated loops, so a program may fail only in company. The first to fail is tried alone."""
    findings = _in_one_graph(device, subjects)
    failed = [number for number, finding in enumerate(findings) if finding.failed]
    if not failed or len(subjects) == 1:
        return findings
    company = f"in one graph with {len(subjects) - 1} others"
    first, *others = failed
    (alone,) = _in_one_graph(device, [subjects[first]])
    findings[first] = alone if alone.failed else _noted(findings[first], f"only {company}")
    for number in others:
        findings[number] = _noted(findings[number], company)
    return findings


def _noted(finding: Finding, note: str) -> Finding:
    return replace(finding, message=f"{finding.message} ({note})")


def _in_one_graph(device: str, subjects: Sequence[_Subject]) -> list[Finding]:
    """For each subject, its first failure or its last pass."""
    calls = len(subjects[0].references)
    graph = compiler.compiled(graph_of([subject.references[0].program for subject in subjects]), dynamic=calls > 1)
    by_call = []
    for call in range(calls):
        arguments = [subject.references[call].arguments(device) for subject in subjects]
        results = graph([list(own_arguments.values()) for own_arguments in arguments])
        by_call.append(answers_of(arguments, results))
    findings = []
    for subject, answers in zip(subjects, zip(*by_call)):
        of_calls = list(map(_judge, subject.references, subject.eager, answers))
        findings.append(next((finding for finding in of_calls if finding.failed), of_calls[-1]))
    return findings


def _judge(reference: Reference, eager: Tensors, answers: Tensors) -> Finding:
    for name, tensor in eager.items():
        if answers[name].dtype != tensor.dtype:
            return reference.wrong(f"{name} is {answers[name].dtype}, where eager's is {tensor.dtype}")
    return reference.judge(answers)
