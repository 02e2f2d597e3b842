"""Gets the packages that come from no index to a build: their URLs at this site, their files and their checkouts."""

import shutil
from pathlib import Path
from urllib.parse import unquote

from builder.errors import BuildFailed, Outage, Refused
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.matrix.site import Site
from builder.recipe.layers import layers
from builder.recipe.lock import Lock, Wheel
from builder.runtimes import uv
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose


def url_of(site: Site, cell: Cell, wheel: Wheel) -> str:
    """The URL of a package's origin: at the site's mirror, or else with the login that the requirements give."""
    assert wheel.origin
    for address in cell.needs.addresses:
        if address.public == wheel.origin.url:
            return address.url(site)
    return site.index_mirror(wheel.origin.url)


def source_contexts(project: Project, cell: Cell, lock: Lock, scratch: Path, task: Task) -> dict[str, str | Path]:
    """The folder that stands in for each package's own stage of the Dockerfile."""
    contexts: dict[str, str | Path] = {}
    for layer in layers(lock.wheels.packages if lock.wheels else []):
        for wheel in layer.mounted:
            stage = f"source-{wheel.name}"
            contexts[stage] = copy_source(project, cell, wheel, scratch / stage, task)
    return contexts


def copy_source(project: Project, cell: Cell, wheel: Wheel, folder: Path, task: Task) -> Path:
    """Makes a folder that holds a package's file or its tree, and nothing else."""
    assert wheel.origin
    if wheel.origin.kind == "git":
        # An engine would apply ignore files that were written for another Dockerfile.
        left_out = shutil.ignore_patterns(".git", ".dockerignore", ".containerignore")
        checkout = _checkout(project, cell, wheel, task)
        shutil.copytree(checkout, folder, symlinks=True, ignore=left_out, copy_function=shutil.copy)
    elif wheel.origin.kind == "folder":
        from builder.matrix.project_snapshot import snapshot_of

        siblings = {entry.own.name: entry.own for entry in cell.needs.siblings}
        if wheel.name not in siblings:
            raise Refused(f"The lock takes {wheel.name} from a folder that the matrix lacks. Run `lock --upgrade`.")
        snapshot_of(siblings[wheel.name]).write(folder)
    else:
        file = project.root / unquote(wheel.origin.url)
        if not file.is_file():
            raise Outage(f"The lock takes {wheel.name} from {file}, which is missing. Restore it, or `lock --upgrade`.")
        folder.mkdir()
        shutil.copyfile(file, folder / file.name)
    return folder


def _checkout(project: Project, cell: Cell, wheel: Wheel, task: Task) -> Path:
    """The files of the locked commit. They are kept, since each edit of the project's code starts a build."""
    assert wheel.origin
    commit = wheel.origin.commit or ""
    folder = project.scratch / "checkouts" / commit
    with project.exclusive(f"checkout-{commit}", task):
        if folder.is_dir():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The URL may hold a login, so it is in neither the arguments nor a file.
        env = uv.environment(project) | {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "remote.origin.url"}
        env |= {"GIT_CONFIG_VALUE_0": url_of(project.site, cell, wheel), "LC_ALL": "C"}
        with temporary.folder(folder.parent) as scratch:
            tree = scratch / "tree"
            tree.mkdir()
            _fetch(wheel, tree, env, task)
            for history in list(tree.rglob(".git")):
                shutil.rmtree(history) if history.is_dir() else history.unlink(missing_ok=True)
            tree.rename(folder)
    return folder


def _fetch(wheel: Wheel, tree: Path, env: dict[str, str], task: Task) -> None:
    assert wheel.origin
    commit = wheel.origin.commit or ""

    def git(*arguments: str) -> processes.Finished:
        return processes.run(["git", "-c", "core.autocrlf=false", *arguments], task.log, env, tree)

    unreachable = Outage(f"{wheel.origin.url} cannot be fetched. Check that `git clone` works for it.")
    git("init", "--quiet")
    # Not every server hands out a single commit.
    if git("fetch", "--quiet", "--depth=1", "origin", commit).code:
        done = git("fetch", "--quiet", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*")
        if done.code:
            raise diagnose(done.output, unreachable)
    done = git("checkout", "--quiet", "--detach", commit)
    if done.code:
        raise diagnose(
            done.output, BuildFailed(f"{wheel.origin.url} has lost the locked commit. Run `lock --upgrade`.")
        )
    if (tree / ".gitmodules").exists():
        git("submodule", "--quiet", "init")  # a relative URL starts from that of `origin`
        del env["GIT_CONFIG_COUNT"]  # each submodule has an `origin` of its own
        done = git("submodule", "--quiet", "update", "--init", "--recursive")
        if done.code:
            raise diagnose(done.output, unreachable)
