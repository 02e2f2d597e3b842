"""Decides which image of a cell, if any, may be published. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from builder.cells import Cell, Target
from builder.errors import Refused
from builder.evidence import Evidence
from builder.measured import ran_on
from builder.reasons import Verdict
from builder.results import Record, Result
from builder.verdicts import Judge

MEASURED_BAD = Verdict("bad", "measured").rank[:2]


@dataclass(frozen=True)
class Candidate:
    record: Record
    built: datetime  # when this image was first built
    results: list[Result]
    targets: list[str]  # all that it is good on


def choose(cell: Cell, evidence: Evidence, required: Sequence[Target]) -> Candidate:
    """The newest build that is good on every required target."""
    if foreign := [target.name for target in required if target not in cell.targets]:
        raise Refused(f"Not published: its `targets` leave out {', '.join(foreign)}. Narrow --cell or --require.")
    builds = [record for record in evidence.records if record.image and not record.substitutes]
    verdicts: dict[str, Verdict] = {}
    for image in dict.fromkeys(record.image for record in reversed(builds)):
        same = [one for one in builds if one.image == image]
        digests = list(dict.fromkeys(text for one in same for text in one.digests))
        record = same[-1].model_copy(update={"digests": digests})
        own = [one for one in evidence.current if one.scope == "image" and record.covers(one.image, one.digest)]
        judge = Judge(cell, replace(evidence, current=own))
        found = {target.name: judge.verdict(target) for target in cell.targets}
        verdicts = verdicts or found
        good = [name for name, verdict in found.items() if verdict.verdict == "good"]
        if all(target.name in good for target in required):
            if evidence.lock and evidence.lock.unpinned:
                raise Refused(f"Not published: {', '.join(evidence.lock.unpinned)} is unpinned. Run `lock` and `run`.")
            return Candidate(record, same[0].built, own, good)
    lacking = (one for one in required if one.name not in verdicts or verdicts[one.name].verdict != "good")
    reasons = (f"  {one.name}: {_why(cell, evidence, one, verdicts.get(one.name))}" for one in lacking)
    raise Refused("\n".join(["Not published, since no one image is good on every required target:", *reasons]))


def _why(cell: Cell, evidence: Evidence, target: Target, newest_image: Verdict | None) -> str:
    overall = Judge(cell, evidence).verdict(target)
    again = f"Run `run --cell {cell.name} --target {target.name}` with an engine."
    for verdict in (newest_image, overall):
        if verdict and verdict.verdict == "bad":
            return f"it is bad. {verdict.reasons[0].text}"
    if overall.verdict == "good":
        return {
            "wheels": f"it passed only in a venv, which tests the wheels and no image. {again}",
            "substitute": "it passed only on a substitute for its base or Python. Run it without the substitutes.",
            "image": "it passed in another build. Stage one image with `build --push`, and probe that everywhere.",
        }[overall.scope]
    if any(result.selection and ran_on(result, target) for result in evidence.current):
        return f"it ran only with --only, which cannot earn `good`. {again}"
    current = {result.id for result in evidence.current}
    past = [one for one in evidence.history if one.outcome == "probed" and one.id not in current]
    if target.gpu:
        past = [one for one in past if one.gpu and target.is_met_by(one.gpu, target.gpu.capability, one.driver)]
    if past:
        return f"its results are stale: of another lock or Dockerfile, or of other probes than this cell's. {again}"
    return f"it has not run on {target.hardware}. {again}"


def widened(cell: Cell, candidate: Candidate, built: datetime, targets: list[str]) -> Candidate:
    """The candidate with what its earlier publication knew, less the targets where it has failed since."""
    judge = Judge(cell, Evidence(candidate.results, [], []))
    failed = {target.name for target in cell.targets if judge.verdict(target).rank[:2] == MEASURED_BAD}
    names = dict.fromkeys(name for name in (*targets, *candidate.targets) if name not in failed)
    return replace(candidate, built=built, targets=list(names))


def check_move(tag: str, candidate: Candidate, built: datetime | None, targets: list[str]) -> None:
    """`built` and `targets` are those of the other image that the moving tag names now."""
    if built is None:
        problem = "names an image that torchmatrix did not publish"
    elif built > candidate.built:
        problem = f"names a newer build, of {built:%Y-%m-%d %H:%M} UTC"
    elif lost := [name for name in targets if name not in candidate.targets]:
        problem = f"names an image that is also good on {', '.join(lost)}, where this one has not passed"
    else:
        return
    raise Refused(f"Not published: {tag} {problem}. --force moves it anyway.")
