"""Puts what the rules found into words: which run found what, and what would end it."""

from collections.abc import Iterable, Sequence

from builder.matrix.cells import Target
from builder.results.blocking import Load, describe
from builder.results.models import Probe
from builder.results.places import ON_CPU
from builder.results.reasons import Reason, failure, short
from builder.results.standing import LASTING, Answer, Outcome, Standing
from builder.results.suite import GPU_PROBE, is_own
from builder.results.summaries import Summary
from builder.util.text import listed

NAMED_PROBES = 6


class FailureWords:
    """Words the failures and doubts of each answer once, since hundreds of targets share a few answers."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._words: dict[tuple[int, bool], tuple[list[Reason], list[Reason]]] = {}

    def of(self, answer: Answer, target: Target) -> tuple[list[Reason], list[Reason]]:
        """The reasons for the answer's failures, and those for its doubts."""
        if not (answer.failures or answer.doubts):
            return [], []
        key = id(answer), target.gpu is None  # `Rulings` keeps its answers, so no id is used twice
        if key not in self._words:
            self._words[key] = standing_failures(answer.failures, self._load), doubts(answer.doubts, target, self._load)
        return self._words[key]


def probe_of(outcome: Outcome, load: Load) -> Probe:
    """The probe of an outcome, with its message if its result is here."""
    mark = outcome.mark
    result = load(outcome.run)
    recorded = result.probes if result else []
    for probe in recorded:
        if (probe.id, probe.device, probe.status) == (mark.id, mark.device, mark.status):
            return probe
    return Probe(id=mark.id, device=mark.device, status=mark.status)


def newest_of_each(failures: Iterable[Outcome]) -> list[Outcome]:
    """One for each probe and place. A lasting failure goes before an error, since it is the harder to end."""
    failures = list(failures)
    newest = {outcome.slot: outcome for outcome in failures}  # this fixes their order
    for outcome in sorted(failures, key=lambda outcome: (outcome.mark.status in LASTING, outcome.time)):
        newest[outcome.slot] = outcome
    return list(newest.values())


def failed_build(run: Summary, *, is_misdated: bool) -> list[Reason]:
    """Why the cell did not resolve or build, and which run found that."""
    cause = run.message.partition("\n")[0].rstrip(":.") or f"The outcome was {run.outcome}"
    source = f"{_run_name(run)} found this. It stands until the cell builds."
    if is_misdated:
        waiver = f"{{probe: '*', result: {short(run.id)}, reason: ...}}"
        source = f"{_run_name(run)} found this. Its date is impossible, so only the waiver {waiver} can end it."
    return [Reason(run.outcome, f"{cause}."), Reason("run", source)]


def standing_failures(failures: Sequence[Outcome], load: Load) -> list[Reason]:
    """How each probe failed, and then which runs found that."""
    reasons = [failure(probe_of(outcome, load)) for outcome in newest_of_each(failures)]
    return list(dict.fromkeys([*reasons, *sources(failures)]))


def doubts(failures: Sequence[Outcome], target: Target, load: Load) -> list[Reason]:
    """Failures of other builds, and under a GPU's verdict those of the CPU."""
    reasons = []
    for outcome in newest_of_each(failures):
        reason = failure(probe_of(outcome, load))
        reasons.append(Reason(reason.id, f"{_where(outcome, target)}, {reason.text}", reason.url))
    return list(dict.fromkeys([*reasons, *sources(failures)]))


def _where(doubt: Outcome, target: Target) -> str:
    if not doubt.is_doubt:
        return "On the CPU"
    if target.gpu and doubt.slot.place == ON_CPU:
        return "In another build on the CPU"
    return "In another build"


def sources(failures: Sequence[Outcome]) -> list[Reason]:
    """A sentence for each run that the failures come from."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in newest_of_each(failures):
        template = f"{_run_name(outcome.run)} found {{}} on {outcome.slot.place}{_other_image(outcome)}"
        groups.setdefault((template, _ending(outcome)), []).append(outcome)
    reasons = []
    for (template, ending), outcomes in groups.items():
        slots = {outcome.slot for outcome in outcomes}
        others = {outcome.run.id for outcome in failures if outcome.slot in slots} - {outcomes[0].run.id}
        also = f", as did {listed(sorted(map(short, others)), 3)}" if others else ""
        probes = listed([outcome.mark.id for outcome in outcomes], 2)
        reasons.append(Reason("run", f"{template.replace('{}', probes, 1)}{also}. {ending}"))
    return reasons


def _run_name(run: Summary) -> str:
    return f"Run {short(run.id)} of {run.started.date()}"


def _other_image(outcome: Outcome) -> str:
    image = outcome.run.image
    return f", in the image {short(image, 12)}" if image and image != outcome.against.build.name else ""


def _ending(outcome: Outcome) -> str:
    """A sentence that says what would end the failure."""
    standing = outcome.against
    waiver = f"a waiver with `result: {short(outcome.run.id)}`"
    if outcome.is_doubt:
        return "A pass there by this build would clear it."
    if standing.history.is_misdated(outcome.run):
        return f"Its date is impossible, so only {waiver} can end it."
    if (outcome.mark.id, outcome.mark.status) == (GPU_PROBE, "error"):
        return f"A later pass there would end it, or {waiver}. It says nothing against a later driver that passes."
    if outcome.mark.status not in LASTING:
        return f"A later pass there would end it, or {waiver}."
    if outcome.run.unset and is_own(outcome.mark.id):
        return f"It ran without {listed(outcome.run.unset, 3)}, so a pass with that set would end it, or {waiver}."
    if not standing.is_unchanged(outcome):
        return f"The probe has changed since, so a pass there would end it, or {waiver}."
    change = "the cell"
    if is_own(outcome.mark.id):
        change = "the probe or the cell" if outcome.run.edition > 1 else "the probe's code or the cell"
    return f"No retry ends it: that takes a change of {change}, or {waiver}."


def waivers(answer: Answer) -> list[Reason]:
    """The waivers that a `good` rests on."""
    used = (outcome.against.history.suite.policy.waiver(outcome.mark.id, outcome.run.id) for outcome in answer.waived)
    return list(dict.fromkeys(Reason("waived", describe(waiver)) for waiver in used if waiver))


def waiting(answer: Answer, target: Target) -> Reason | None:
    """Which probes the verdict waits for, unless nothing has ever run there."""
    standing = answer.standing
    if standing and answer.missing:
        probes = listed(answer.missing, NAMED_PROBES)
        return Reason("waiting", f"{_build_name(standing)} has yet to pass these on {target.hardware}: {probes}.")
    if standing and answer.is_rebuilt:
        return Reason(
            "waiting", f"{_build_name(standing)}, the newest build, has not been probed on {target.hardware}."
        )
    return None


def _build_name(standing: Standing) -> str:
    build = standing.build
    return "The virtual environment" if build.scope == "wheels" else f"The image {short(build.name or '', 12)}"
