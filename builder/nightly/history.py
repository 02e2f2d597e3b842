"""What earlier nights found. An artifact holds the last month of it, and a nightly that publishes has a branch too."""

import io
import os
import shutil
import zipfile
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from builder.errors import Outage
from builder.matrix.project import Project
from builder.nightly import actions, handover
from builder.nightly.github import GitHub
from builder.results.models import now
from builder.results.store import Store
from builder.results.summaries import Summary
from builder.util import processes
from builder.util.progress import say

KEPT = timedelta(days=30)
BADGE = "report/badge.svg"  # on the branch it has an address, also without Pages
BOT = ("-c", "user.name=github-actions[bot]", "-c", "user.email=github-actions[bot]@users.noreply.github.com")


def from_artifact(github: GitHub, name: str) -> Path | None:
    """Unpacks that artifact of this branch's newest run. None on a first night, or once all have expired."""
    artifacts = []
    for page in github.pages("/actions/artifacts", name=name):
        for artifact in page["artifacts"]:
            run = artifact["workflow_run"]
            # A pull request from a fork can upload an artifact of any name, from a branch of any name.
            is_from_here = run["head_repository_id"] == run["repository_id"]
            if is_from_here and run["head_branch"] == actions.variable("GITHUB_REF_NAME") and not artifact["expired"]:
                artifacts.append(artifact)
    if not artifacts:
        return None
    newest = max(artifacts, key=lambda artifact: (artifact["workflow_run"]["id"], artifact["created_at"]))
    say(f"The history comes from run {newest['workflow_run']['id']}.")
    content = github.call("GET", f"/actions/artifacts/{newest['id']}/zip").content
    return _unpacked(io.BytesIO(content))


def from_branch(branch: str, *paths: str) -> Path | None:
    """Unpacks the branch, or those paths of it, which the checkout has fetched. None if there is no such thing."""
    tip = _tip(branch)
    if tip is None or not _git("ls-tree", "--name-only", tip, "--", *paths):
        return None
    archive = actions.folder("branch.zip")
    _git("archive", "--format=zip", "-0", f"--output={archive}", tip, "--", *paths)
    return _unpacked(archive)


def _unpacked(archive: Path | io.BytesIO) -> Path:
    folder = actions.folder("earlier")
    try:
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(folder)
    except zipfile.BadZipFile as error:
        raise Outage(f"The history arrived damaged ({error}). Run the job again.") from error
    return folder


def pack(project: Project, store: Store, needed: Iterable[Summary]) -> Path:
    """Fills a folder for the next night: the locks, the recent results, and the older ones that are `needed`."""
    folder = actions.folder("history")
    shutil.rmtree(folder, ignore_errors=True)
    oldest = now() - KEPT
    runs = [run for run in store.summaries() if run.started > oldest] + list(needed)
    paths = {Path(run.path) for run in runs}
    names = [name for name in handover.result_names(project.root) if project.root / name in paths]
    handover.copy_results(names, project.root, folder)

    inputs = {run.inputs for run in runs}
    images = {run.image for run in runs}
    kept = Store(folder / "results")
    for record in store.records():
        is_of_kept_run = record.inputs in inputs and record.image in images
        if record.built > oldest or is_of_kept_run:
            kept.add_record(record)

    handover.copy_locks([cell.name for cell in project.matrix.cells], project.root, folder)
    for name in (handover.RELEASES, handover.KNOWN_GOOD, BADGE):
        handover.copy_file(name, project.root, folder)
    return folder


def push(folder: Path, branch: str, message: str) -> None:
    """Commits the folder on top of the branch. The branch keeps its older results, and other cells' locks."""
    tip = _tip(branch)
    apart = {
        "GIT_DIR": _git("rev-parse", "--absolute-git-dir"),
        "GIT_WORK_TREE": str(folder),
        "GIT_INDEX_FILE": str(actions.folder("index")),
    }
    _git("read-tree", tip or "--empty", variables=apart, cwd=folder)
    _git("add", "--force", "--ignore-removal", ".", variables=apart, cwd=folder)
    # A cell's folder is replaced whole, since its new lock may need fewer files.
    cells = [path.parent.relative_to(folder).as_posix() for path in folder.glob("images/*/lock.json")]
    if cells:
        _git("add", "--force", "--all", "--", *cells, variables=apart, cwd=folder)
    tree = _git("write-tree", variables=apart, cwd=folder)
    parents = ("-p", tip) if tip else ()
    commit = _git(*BOT, "commit-tree", tree, *parents, "-m", message)
    _git("push", "origin", f"{commit}:refs/heads/{branch}")


def _tip(branch: str) -> str | None:
    return _git("for-each-ref", "--format=%(objectname)", f"refs/remotes/origin/{branch}") or None


def _git(*arguments: str, variables: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    env = {**os.environ, **(variables or {})}
    done = processes.run(["git", *arguments], env=env, cwd=cwd or Path(actions.variable("GITHUB_WORKSPACE")))
    if done.code:
        raise Outage(f"git failed on the history's branch:\n{done.output}\nCheck that the workflow may push to it.")
    return done.output
