"""What there is to probe, and what has been probed already."""

from collections.abc import Sequence

from builder import blocking, probing
from builder.cells import Target
from builder.errors import BadInput
from builder.own_probes import suite_of
from builder.probing import Subject
from builder.progress import Task
from builder.results import Result, now
from builder.runtimes import Runtime
from builder.session import Session
from builder.stages import Pipeline, ProbeOptions
from builder.store import Store, Summary
from probes import selection

OPEN_FAMILIES = ("user", "extensions")  # whose ids depend on the cell


class Finder(Pipeline):
    """Finds and pulls what `probe` would run, and only notes it."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        super().__init__(session, runtime)
        self.subjects: list[Subject] = []

    def _probe(self, subject: Subject, options: ProbeOptions, task: Task) -> None:
        self.subjects.append(subject)


def check_selection(only: Sequence[str]) -> None:
    """The suite would refuse it too, but only after the wait in the queue."""
    ids = blocking.built_in()
    for glob in only:
        is_open = any(selection.may_match(glob, family) for family in OPEN_FAMILIES)
        if not is_open and not any(selection.matches(glob, name) for name in ids):
            raise BadInput(f"--only {glob!r} matches no probe. Did you mean {selection.nearest(glob, ids)!r}?")


def blank_result(runtime: Runtime, subject: Subject, only: list[str]) -> Result:
    """An outage with no message, tied to what was to be probed."""
    record = subject.record
    substitutes = record.substitutes if record else {}
    return Result.model_validate(
        {
            "started": now(),
            "cell": record.cell if record else None,
            "outcome": "outage",
            "runtime": runtime.name,
            "scope": probing.scope_of(runtime, substitutes),
            "substitutes": substitutes,
            "inputs": record.inputs if record else None,
            "origin": record.origin if record else None,
            "image": subject.image,
            "digest": subject.digest,
            "suite": suite_of(runtime.project.root, subject.cell),
            "selection": only or None,
            "role": subject.role,
        }
    )


def question(one: Result | Summary) -> tuple[object, ...]:
    """Runs that agree in this differ only in their hardware."""
    return (one.cell, one.inputs, one.origin, one.runtime, one.image, one.suite, tuple(one.selection or ()))


def earlier_run(store: Store, subject: Subject, blank: Result, target: Target) -> Result | None:
    """The node is not known yet, so any run on the target will do. An error or a timeout is worth another."""
    for one in reversed(store.summaries() if subject.record or subject.image else []):
        fits = one.outcome == "probed" and question(one) == question(blank)
        if fits and (stored := store.load(one)) and _ran_on(stored, target):
            result = blocking.judged(stored, subject.cell)
            unsettled = any(probe.blocking and probe.status in ("error", "timeout") for probe in result.probes)
            return None if unsettled else result
    return None


def _ran_on(result: Result, target: Target) -> bool:
    gpus, driver = result.environment.gpus, result.environment.driver
    met = all(target.is_met_by(gpu.name, gpu.capability or "", driver) for gpu in gpus)
    return met and bool(gpus) == bool(target.gpu)
