"""Publishes one cell. The moving tag comes last, so that an interruption leaves it where it was."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from builder.errors import Outage
from builder.facts.run_flags import run_flags
from builder.matrix.cells import Cell, Target
from builder.matrix.project import Project
from builder.pipeline import ngc_licence, push
from builder.publish import attachments, gate
from builder.publish.gate import Candidate
from builder.publish.passes import passes_on
from builder.publish.sbom import bill_of_materials
from builder.results import known_good
from builder.results.known_good import KnownGood
from builder.results.models import Environment, Result
from builder.results.store import Store
from builder.runtimes import choose
from builder.runtimes.base import Engine
from builder.runtimes.registry import Manifest, Repository
from builder.util.progress import Task
from builder.verdicts.evidence import Evidence
from builder.verdicts.judge import Judge

# The annotations of an image's attached results.
BUILT = "org.opencontainers.image.created"
TARGETS = "torchmatrix.targets"


@dataclass(frozen=True)
class Publisher:
    """Publishes cells to the repository `to`. Each gets a fixed tag, and a moving tag that is the cell's name."""

    project: Project
    store: Store
    to: push.Destination
    required: list[Target]
    runtime: str | None
    force: bool
    dry_run: bool

    def publish(self, cell: Cell, evidence: Evidence, task: Task) -> KnownGood | None:
        """Publishes the image that the gate chooses, and returns its entry in known-good.json. A dry run has none."""
        project = self.project
        candidate = gate.choose(cell, evidence, self.required)
        runs = candidate.rulings.standings[0].runs
        results = list(filter(None, map(evidence.load, runs)))
        gate.check_readable(self.store.unreadable)
        self.to.check(ngc_licence.sign(cell, candidate.record, None))  # the names may tell, with no image at hand
        repository = self.to.open(project, dry_run=self.dry_run)
        moving = repository.manifest(cell.name)
        if moving:
            candidate = self._reconcile(cell, candidate, repository, moving)
        is_published = moving is not None and moving.config == candidate.record.image
        tag = f"{cell.name}-{candidate.built:%Y%m%d}-{push.short_hash(candidate.record)}"
        record = candidate.record
        if moving and is_published:
            record = record.model_copy(update={"digests": [f"{self.to.name}@{moving.digest}"]})
        delivery = push.prepare(project, self._engines(), cell, record, self.to, repository, tag, task)
        if self.dry_run:
            task.note(f"{'is already' if is_published else 'would be'} published as {self.to.name}:{tag}")
            return None

        manifest = delivery.complete(task)
        push.note_digest(self.store, candidate.record, f"{self.to.name}@{manifest.digest}")
        assert evidence.lock
        entry = self._entry(cell, evidence, candidate, results, tag, manifest.digest)
        sbom = json.dumps(bill_of_materials(cell, evidence.lock, record, entry), indent=1).encode()
        attachments.attach(repository, manifest, "sbom", {"sbom.cdx.json": sbom}, {})
        files = {f"result-{result.id}.json": result.text().encode() for result in results}
        files["lock.json"] = evidence.lock.text(cell).encode()
        notes = {BUILT: candidate.built.isoformat(), TARGETS: ",".join(candidate.targets)}
        attachments.attach(repository, manifest, "results", files, notes)

        unchanged = moving is not None and moving.digest == manifest.digest
        if not unchanged:
            repository.put_manifest(cell.name, manifest)
        with project.exclusive(f"{project.scratch.name}.known-good", task):
            known_good.enter(project.root, entry)
        task.note(f"{'already ' if unchanged else ''}published as {self.to.name}:{tag} ({manifest.digest})")
        return entry

    def _reconcile(self, cell: Cell, candidate: Candidate, repository: Repository, moving: Manifest) -> Candidate:
        """Weighs the candidate against the image that the moving tag names now, which may be the same one."""
        built, targets = _publication(repository, moving.digest)
        if moving.config != candidate.record.image:
            if not self.force:
                gate.check_move(f"{self.to.name}:{cell.name}", candidate, built, targets)
            return candidate
        if built is None:
            return candidate
        # It may have been rebuilt bit for bit since, or probed where these results have not come from.
        return gate.widened(cell, candidate, built, targets)

    def _engines(self) -> Iterator[Engine]:
        """The engines that may hold the image. Each starts only when needed: promoting a staged image takes none."""
        if self.runtime is None:
            yield from choose.working_engines(self.project)
            return
        with contextlib.suppress(Outage):
            runtime = choose.named(self.runtime, self.project)
            if isinstance(runtime, Engine):
                yield runtime

    def _entry(
        self, cell: Cell, evidence: Evidence, candidate: Candidate, results: list[Result], tag: str, digest: str
    ) -> KnownGood:
        assert evidence.lock
        entries = [publication.entry for publication in evidence.published]
        earlier = [entry for entry in entries if entry.image == candidate.record.image]
        software = _software(results, earlier)
        good = [target for target in cell.targets if target.name in candidate.targets]
        earlier_passes = list(chain.from_iterable(entry.passed_on for entry in earlier))
        passes = passes_on(good, candidate.rulings, earlier_passes)
        return KnownGood(
            cell=cell.name,
            repository=self.to.name,
            tag=tag,
            digest=digest,
            image=candidate.record.image or "",
            built=candidate.built,
            inputs=candidate.record.inputs,
            lock=evidence.lock.digest(cell),
            platform=cell.platform,
            base=candidate.record.base,
            torch=software.torch,
            cuda=software.cuda,
            python=software.python,
            packages=software.packages,
            cuda_compat=Judge(cell, evidence).stack.compat_branch is not None,
            checks_driver=cell.checks_driver,
            run_flags=run_flags(candidate.record.base, uses_gpu=software.cuda is not None),
            targets=candidate.targets,
            passed_on=passes,
            sbom=f"{self.to.name}:{attachments.tag_of(digest, 'sbom')}",
            results=f"{self.to.name}:{attachments.tag_of(digest, 'results')}",
        )


def _software(results: list[Result], earlier: list[KnownGood]) -> Environment | KnownGood:
    """The newest account of the image's torch, Python and packages."""
    for result in reversed(results):
        if result.environment.torch:
            return result.environment
    # Without results here, it is good by its earlier entry alone.
    return earlier[-1] if earlier else results[-1].environment


def _publication(repository: Repository, digest: str) -> tuple[datetime | None, list[str]]:
    """When a published image was built, and the targets that it is good on.

    The registry is asked, since known-good.json may be another machine's, or lost.
    """
    notes = attachments.annotations(repository, digest, "results")
    try:
        return datetime.fromisoformat(notes[BUILT]), notes[TARGETS].split(",")
    except (KeyError, ValueError):
        return None, []
