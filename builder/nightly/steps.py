"""The steps of the jobs `plan` and `report`, which run none of the project's code."""

import json
from dataclasses import asdict
from pathlib import Path

from builder.errors import Outage
from builder.matrix.project import Project
from builder.nightly import actions, handover, history, issue, reruns
from builder.nightly.cells import Command
from builder.nightly.github import GitHub
from builder.nightly.issue_text import Text, describe
from builder.nightly.job_matrix import job_matrix
from builder.nightly.night import Night, onset
from builder.nightly.workflow import name_of
from builder.report import signatures
from builder.report.text import for_markdown
from builder.report.write import tabulate
from builder.results.models import now
from builder.results.store import Store
from builder.results.summaries import Summary
from builder.util import files
from builder.util.progress import say

ISSUE_FILE = "issue.json"
OVERTAKEN = (
    "The nightly has run since, so this run only reports its own results. "
    "To update the history, the issue, the images or the site, start a new one with `Run workflow`."
)


def plan(matrix: Path, site: Path | None, command: Command, published_on: str | None) -> int:
    """`published_on` is the branch whose known-good.json names the published images."""
    actions.set_output("started", now().isoformat())
    # `latest` and ranges move here, once, so that every job of the night sees the same cells.
    code = command("lock", "--upgrade", "--releases", "only")
    if code == Outage.exit_code:
        actions.annotate("error", "Outage", "New releases could not be looked up. The other cells are tested.")
    elif code:
        return code
    project = Project.load(matrix, site)
    actions.set_output("matrix", json.dumps(job_matrix(list(project.matrix.cells))))
    actions.set_output("images", f"ghcr.io/{actions.variable('GITHUB_REPOSITORY').lower()}")
    handover.copy_file(handover.RELEASES, project.root, handover.plan_parcel())
    earlier = history.from_branch(published_on, handover.KNOWN_GOOD) if published_on else None
    if earlier:
        handover.copy_file(handover.KNOWN_GOOD, earlier, handover.plan_parcel())
    return code


def merge(matrix: Path, site: Path | None, branch: str, artifact: str | None) -> None:
    """A nightly without an `artifact` publishes, and keeps its history on the branch. The other only starts from it."""
    handover.receive_plan(matrix.parent, handover.RELEASES)
    project = Project.load(matrix, site)
    github = GitHub()
    if reruns.is_overtaken(github):
        # Its results are of an old commit and may bear today's date, so they must not meet those of later nights.
        actions.annotate("notice", "An older run", OVERTAKEN)
    else:
        _receive_history(project, github, branch, artifact)
        actions.set_output("newest", "true")
    handover.receive(project.root, [cell.name for cell in project.matrix.cells], handover.received_parcels())


def _receive_history(project: Project, github: GitHub, branch: str, artifact: str | None) -> None:
    earlier = history.from_artifact(github, artifact) if artifact else None
    earlier = earlier or history.from_branch(branch)
    if earlier is None:
        say("No earlier night is known, so there is nothing to compare with.")
        return
    if not artifact:
        handover.copy_file(handover.KNOWN_GOOD, earlier, project.root)
    handover.receive(project.root, [cell.name for cell in project.matrix.cells], [earlier])


def summarise(project: Project, jobs: str) -> int:
    """`jobs` is like "cell=success gpu=skipped"."""
    store = Store.of(project)
    table = tabulate(project, store, project.matrix.cells)
    night = Night.of(project, table, actions.started(), _broken_jobs(jobs), store.unreadable)
    text = describe(night, actions.run_url())

    sections = [text.markdown, for_markdown(night.table)]
    changes = project.report / "changes.md"
    if signatures.is_ours(changes):
        sections.insert(1, changes.read_text("utf-8"))
        handover.copy_report(project.root, actions.folder("site"))
        actions.set_output("reported", "true")
    actions.write_summary("\n\n".join(sections))
    files.write(actions.folder(ISSUE_FILE), json.dumps(asdict(text)))
    history.pack(project, store, runs_behind_failures(night))
    actions.set_output("packed", "true")

    for line in night.outages:
        actions.annotate("error", "Outage", line)
    if night.failures:
        actions.annotate("error", "Failure", f"{text.title}. The run's summary has the details.")
    if night.outages:
        return Outage.exit_code
    # `report --fail-on failure` does not count a failure in a build that only one of several GPU runners made.
    return 0 if all(failure.stands for failure in night.failures) else 1


def _broken_jobs(jobs: str) -> list[str]:
    results = dict(word.partition("=")[::2] for word in jobs.split())
    return [name for name, result in results.items() if result in ("failure", "cancelled")]


def runs_behind_failures(night: Night) -> list[Summary]:
    """The history must keep these however old they are: each failure, and the two runs between which it began."""
    runs: list[Summary | None] = []
    for row in night.table.rows:
        for failure in night.failures_in(row):
            runs += [failure.run, *onset(failure, row.evidence)]
    return list(filter(None, runs))


def keep(branch: str) -> None:
    history.push(actions.folder("history"), branch, f"Night of {actions.started():%Y-%m-%dT%H:%M:%SZ}")


def update_issue(matrix: Path) -> None:
    text = Text(**json.loads(actions.folder(ISSUE_FILE).read_text("utf-8")))
    from_top = matrix.resolve().relative_to(Path(actions.variable("GITHUB_WORKSPACE")).resolve())
    issue.update(GitHub(), name_of(from_top.as_posix()), text)
