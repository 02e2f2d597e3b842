"""What known-good.json keeps of an image's evidence, so that its verdicts outlast results/."""

from collections.abc import Sequence

import msgspec

from builder.matrix.cells import Target
from builder.results.known_good import Pass, WaivedFailure
from builder.results.models import OwnProbes
from builder.results.places import ON_CPU, Place
from builder.results.standing import Outcome, Rulings, Standing
from builder.results.suite import is_own
from builder.results.wording import newest_of_each
from probes.protocol.editions import EDITION


def passes_on(targets: Sequence[Target], rulings: Rulings, earlier: Sequence[Pass]) -> list[Pass]:
    """A pass for each GPU and driver where the image passed. `earlier` ones stay until they are replaced."""
    places: list[Place] = []
    for target in targets:
        places += rulings.answer(target).passed_at
    current = [_pass_at(rulings.standings[0], place) for place in dict.fromkeys(places)]
    newest = {}
    for entry in (*earlier, *current):
        if entry is not None and any(entry.meets(target) for target in targets):
            newest[entry.gpu, entry.driver] = entry
    return list(newest.values())


def _pass_at(standing: Standing, place: Place) -> Pass | None:
    required = [slot for slot in standing.slots_at(place) if standing.is_required(slot.probe)]
    outcomes = list(filter(None, map(standing.current_pass, required)))
    runs = [outcome.run for outcome in outcomes if outcome.run.path]
    if not runs:
        return None  # all that is known of it comes from an earlier entry
    last = max(runs, key=standing.history.moment)
    failures = [_waived(failure) for failure in newest_of_each(standing.waived_failures([place]))]
    entry = Pass(date=last.started.date(), suite=last.suite, result=last.id, edition=EDITION, failures=failures)
    entry.waived = list(dict.fromkeys(failure.id for failure in failures))
    if place != ON_CPU:
        entry.gpu, entry.capability, entry.driver = last.gpu, last.capability, last.driver
    for outcome in outcomes:
        is_whole_pass = outcome.mark.status == "pass" and not outcome.mark.partial
        marks = entry.passed if is_whole_pass else entry.skipped
        marks[outcome.mark.id] = outcome.mark.edition
        source = outcome.run.source_of(outcome.mark.id) if is_own(outcome.mark.id) else None
        if source and outcome.run.own:
            entry.own[source] = OwnProbes.model_validate(msgspec.to_builtins(outcome.run.own[source]))
    return entry


def _waived(failure: Outcome) -> WaivedFailure:
    mark, run = failure.mark, failure.run
    version = run.version_of(mark.id) if is_own(mark.id) else None
    return WaivedFailure(
        id=mark.id, device=mark.device, status=mark.status, edition=mark.edition, version=version, result=run.id
    )
