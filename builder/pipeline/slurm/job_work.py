"""What a job is asked to do, and what it can leave out."""

from builder.matrix.cells import Target
from builder.pipeline.installation import Installation
from builder.pipeline.run_suite import identity_of
from builder.results.models import Result, now
from builder.results.places import ON_CPU, UNNAMED_GPU, Place
from builder.results.standing import Rulings, Standing, Work
from builder.runtimes.base import Runtime


def blank_result(runtime: Runtime, installation: Installation, only: list[str]) -> Result:
    """An outage with no message, tied to what was to be probed."""
    return Result.model_validate({"started": now(), "outcome": "outage"} | identity_of(runtime, installation, only))


def question(blank: Result) -> tuple[object, ...]:
    """What a run asks. Runs that agree in this differ only in their hardware."""
    return blank.cell, blank.inputs, blank.origin, blank.runtime, blank.image, tuple(blank.selection or ())


def work_by_place(standing: Standing, target: Target, globs: list[str]) -> dict[Place, Work]:
    """What is left to probe at each place that the job might get.

    The node is not known yet. UNNAMED_GPU stands for one that has run nothing, or that is not the target's.
    """
    if target.gpu is None:
        return {ON_CPU: standing.work_at([ON_CPU], globs)}
    places = [*Rulings([standing]).places_of(target), UNNAMED_GPU]
    return {place: standing.work_at([ON_CPU, place], globs) for place in places}


def settled_place(standing: Standing, work: dict[Place, Work]) -> Place | None:
    """A place whose evidence makes the job needless. There is none while a place that fails has work left."""
    settled = [place for place in work if not work[place].is_needed]
    if not settled:
        return None
    if any(work[failure.slot.place].is_needed for failure in standing.blocking_failures(work)):
        return None
    return settled[0]
