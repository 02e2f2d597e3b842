"""Reads what is stored about each cell, and hands it to the rules in `standing`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from builder.matrix import own_probes
from builder.matrix.cells import Cell
from builder.matrix.own_probes import OwnVersions
from builder.matrix.project import Project
from builder.recipe.identity import inputs_of, look_again
from builder.recipe.lock import Lock
from builder.recipe.lock_state import committed_state
from builder.results import known_good
from builder.results.blocking import Load, loader
from builder.results.known_good import KnownGood
from builder.results.models import Record, Result, now
from builder.results.reasons import Reason, first_few, short
from builder.results.standing import History, Rulings, Standing
from builder.results.store import Store
from builder.results.suite import Suite, is_own
from builder.results.summaries import Mark, Summary
from builder.util.progress import say


@dataclass(frozen=True)
class Published:
    """An image that known-good.json names, with its own evidence."""

    entry: KnownGood
    results: list[Result]  # the newest of that very image
    rulings: Rulings


@dataclass(frozen=True)
class Evidence:
    """All that is stored about one cell. Verdicts come from `rulings`; the results are shown and inspected."""

    rulings: Rulings = field(default_factory=Rulings)
    rules: History | None = None
    load: Load = lambda summary: None
    current: list[Result] = field(default_factory=list)  # the newest of the builds that are shown, oldest first
    alike: list[Result] = field(default_factory=list)  # of an earlier build of the same inputs, while this has none
    history: list[Summary] = field(default_factory=list)  # every result, oldest first
    records: list[Record] = field(default_factory=list)  # the builds of today's inputs, oldest first
    lock: Lock | None = None
    published: list[Published] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)

    @property
    def newest_image(self) -> Record | None:
        """The build that the cell shows, if that is an image. A substitute's stands in while there is no real one."""
        shown = next((standing.build.name for standing in self.rulings.standings if standing.build.name), None)
        if shown is None:
            return None
        return next((record for record in reversed(self.records) if record.image == shown), None)


def gather(project: Project, cells: Sequence[Cell], store: Store) -> dict[str, Evidence]:
    """The evidence of each cell, by its name. Warnings about it are printed."""
    all_summaries, all_records = store.summaries_and_records()
    runs = defaultdict(list)
    for summary in all_summaries:
        runs[summary.cell].append(summary)
    records = defaultdict(list)
    for record in all_records:
        records[record.cell].append(record)
    entries = defaultdict(list)
    for entry in known_good.read(project.root).images:
        entries[entry.cell].append(entry)

    look_again()  # a project that was edited during a run is judged as it is now
    moment = now()
    gathered = {}
    own_versions: dict[object, OwnVersions] = {}  # cells mostly share their probes
    for cell in cells:
        lock = committed_state(project, cell).current
        if not (runs[cell.name] or records[cell.name] or entries[cell.name]):
            gathered[cell.name] = Evidence(lock=lock)
            continue
        probes = cell.probes, cell.pass_env, cell.project
        if probes not in own_versions:
            own_versions[probes] = own_probes.versions(project.file, cell)
        published = entries[cell.name]
        stored = runs[cell.name] + _of_images(runs[None], published)
        history = History(
            stored + list(known_good.runs_in(published, {run.id for run in stored})),
            records[cell.name],
            Suite.of(cell, own_versions[probes], moment.date(), project.matrix.cells, pins=lock.wheels),
            now=moment,
            inputs=inputs_of(project, cell, lock),
            published={entry.image for entry in published},
            own_models=project.matrix.gpus,
        )
        gathered[cell.name] = evidence_of(cell, history, store.load, published, lock)
        for warning in gathered[cell.name].warnings:
            say(f"{cell.name}: {warning.text}")
    return gathered


def _of_images(runs: list[Summary], entries: list[KnownGood]) -> list[Summary]:
    """The runs of published images on machines that had no build record of them."""
    images = {entry.image for entry in entries}
    digests = {entry.digest for entry in entries}

    def is_of_published(run: Summary) -> bool:
        return run.image in images if run.image else run.digest in digests

    return [replace(run, cell=entries[0].cell, role="published") for run in runs if is_of_published(run)]


def evidence_of(
    cell: Cell, history: History, read: Load, entries: Sequence[KnownGood] = (), lock: Lock | None = None
) -> Evidence:
    """Applies the rules to a cell's history, and loads the results that are shown."""
    load = loader(cell, read)
    rulings = history.today()
    shown = [result for standing in rulings.standings for result in _shown_results(standing, load)]
    shown.sort(key=lambda result: result.started)
    failed_build = load(rulings.failed_build) if rulings.failed_build else None
    if failed_build:
        shown.append(failed_build)
    published = []
    for entry in entries:
        of_image = history.about(history.image(entry.image, digest=entry.digest))
        published.append(Published(entry, _shown_results(of_image.standings[0], load), of_image))
    return Evidence(
        rulings=rulings,
        rules=history,
        load=load,
        current=shown,
        alike=list(filter(None, map(load, _of_earlier_builds(history, rulings)))),
        history=[run for run in history.runs if run.path],
        records=[record for record in history.records if history.is_of_today(record)],
        lock=lock,
        published=published,
        warnings=list(_warnings(history)),
    )


def latest_runs(runs: Sequence[Summary], *, counts: Callable[[Summary, Mark], bool] | None = None) -> list[Summary]:
    """Those that hold the last word on some probe, for each kind of hardware. Both lists have the newest last."""
    kept = []
    repeats = set()
    answered: dict[object, set[tuple[str, str]]] = defaultdict(set)
    for run in reversed(runs):
        hardware = run.gpu, run.branch
        content = hardware, id(run.marks), tuple(source.version for source in (run.own or {}).values())
        if content in repeats:
            continue
        repeats.add(content)
        marks = [run.marks.by_probe[key] for key in run.marks.by_probe.keys() - answered[hardware]]
        marks = [mark for mark in marks if counts is None or counts(run, mark)]
        answered[hardware].update((mark.id, mark.device) for mark in marks if not mark.unmet)
        if marks:
            kept.append(run)
    return kept[::-1]


def _shown_results(standing: Standing, load: Load) -> list[Result]:
    """A build's latest results, less the passes that no longer count and the ended failures of earlier own probes."""

    def counts(run: Summary, mark: Mark) -> bool:
        if not mark.failed:
            return standing.is_current(run, mark)
        return not is_own(mark.id) or standing.is_current(run, mark) or standing.stands(run, mark)

    shown = []
    for run in latest_runs([run for run in standing.runs if run.path], counts=counts):
        result = load(run)
        if result:
            probes = [probe for probe in result.probes if counts(run, run.marks.by_probe[probe.id, probe.device])]
            shown.append(result.model_copy(update={"probes": probes}))
    return shown


def _of_earlier_builds(history: History, rulings: Rulings) -> Iterator[Summary]:
    """For a build that has not been probed, the latest runs of the same inputs, which have the same binaries."""
    for standing in rulings.standings:
        if standing.build.name and not standing.runs:
            build = standing.build
            yield from latest_runs(
                [run for run in history.runs if run.scope == build.scope and run.inputs in build.inputs]
            )


def _warnings(history: History) -> Iterator[Reason]:
    misdated = [run for run in history.runs if history.is_misdated(run)]
    if misdated:
        names = dict.fromkeys(f"{short(run.id)} ({run.started.date()})" for run in misdated)
        runs = first_few(list(names))
        yield Reason(
            "impossible-date",
            f"These runs are dated in the future, or before their image was built: {runs}. Their passes count as the "
            "oldest, and their failures as the newest. Check the clocks of the machines.",
        )
    unrecorded = [run for run in history.runs if run.path and history.lacks_record(run)]
    if unrecorded:
        names = dict.fromkeys(short(run.image or run.digest or "unknown", 12) for run in unrecorded)
        images = first_few(list(names))
        yield Reason(
            "no-record",
            f"The build records of these images are missing: {images}. Their failures count, and their passes wait. "
            "Copy results/builds/ from the machine that built them.",
        )
