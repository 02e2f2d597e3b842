"""`nightly`: the steps of the workflow that `init --ci` writes."""

import shlex
from pathlib import Path

import click

from builder.cli import options
from builder.errors import Failure, Outage, Refused, as_failure
from builder.matrix.project import Project
from builder.nightly import actions, handover, steps
from builder.nightly.cells import Command, Job
from builder.util.progress import say

cell_names = click.option("--cells", required=True, metavar="NAMES", help="This job's cells, with spaces between them.")
history_branch = click.option("--branch", required=True, help="The history's branch.")


@click.group("nightly")
@options.verbose
def command() -> None:
    """The steps of the workflow that `init --ci` writes.

    They take their folders and the repository from the variables of GitHub Actions.
    """


@command.command()
@options.project
@click.option("--published-on", metavar="BRANCH", help="The branch whose known-good.json names the published images.")
@options.verbose
def plan(matrix: Path, site: Path | None, published_on: str | None) -> int:
    """Look for new torch releases, and share the cells out among jobs."""
    return steps.plan(matrix, site, _commands(matrix, site), published_on)


@command.command()
@options.project
@cell_names
@options.verbose
def lock(matrix: Path, site: Path | None, cells: str) -> int:
    """Upgrade the locks of some cells, for a job that may push."""
    job = _job(matrix, site, None)
    job.lock(job.project.matrix.select(cells.split()))
    return _exit_code(job)


@command.command()
@options.project
@cell_names
@options.runtime
@click.option("--push", type=options.REPOSITORY, help="Stage the images there. The locks come from `nightly lock`.")
@options.verbose
def test(matrix: Path, site: Path | None, cells: str, runtime: str | None, push: str | None) -> int:
    """Lock, build and probe some cells."""
    job = _job(matrix, site, runtime)
    job.test(job.project.matrix.select(cells.split()), push_to=push)
    return _exit_code(job)


@command.command()
@options.project
@options.runtime
@click.option("--staged", is_flag=True, help="Pull the staged and the published images, in place of building.")
@options.verbose
def gpu(matrix: Path, site: Path | None, runtime: str | None, staged: bool) -> int:
    """Probe the night's cells on this machine's GPUs."""
    job = _job(matrix, site, runtime)
    job.test_on_gpu(is_staged=staged)
    return _exit_code(job)


@command.command()
@options.project
@history_branch
@click.option("--artifact", help="The history's artifact. Where there is one, the branch is not read.")
@options.verbose
def merge(matrix: Path, site: Path | None, branch: str, artifact: str | None) -> None:
    """Put the earlier nights' results and locks beside the matrix, and then tonight's."""
    steps.merge(matrix, site, branch, artifact)


@command.command()
@options.project
@click.option("--to", required=True, metavar="REPOSITORY", help="As for `publish`.")
@click.option("--require", required=True, metavar="TARGETS", help="As for `publish`.")
@options.verbose
def publish(matrix: Path, site: Path | None, to: str, require: str) -> int:
    """Publish the good images. A cell that is refused keeps its tag, and is no failure here."""
    # In a shell, the 1 of a refusal could not be told from that of a crash.
    code = _commands(matrix, site)("publish", "--to", to, "--require", require)
    return 0 if code == Refused.exit_code else code


@command.command()
@options.project
@click.option("--jobs", default="", metavar="NAME=RESULT...", help="How the earlier jobs ended.")
@options.verbose
def summarise(matrix: Path, site: Path | None, jobs: str) -> int:
    """Write the run's summary and pack the history. Exit 3 after an outage."""
    return steps.summarise(Project.load(matrix, site), jobs)


@command.command()
@history_branch
@options.verbose
def keep(branch: str) -> None:
    """Push the history that `nightly summarise` packed."""
    steps.keep(branch)


@command.command()
@options.project
@options.verbose
def issue(matrix: Path, site: Path | None) -> None:
    """Open, update or close the issue, with the text of `nightly summarise`."""
    steps.update_issue(matrix)


def _job(matrix: Path, site: Path | None, runtime: str | None) -> Job:
    actions.take_secrets()
    handover.receive_plan(matrix.parent, handover.RELEASES, handover.KNOWN_GOOD)
    return Job(Project.load(matrix, site), _commands(matrix, site), runtime)


def _exit_code(job: Job) -> int:
    return Outage.exit_code if job.has_trouble else 0


def _commands(matrix: Path, site: Path | None) -> Command:
    """Runs other commands in this process, and shows each as a user would type it."""
    program = click.get_current_context().find_root().command
    files = ["--matrix", str(matrix), *(["--site", str(site)] if site else [])]

    def run(*words: str) -> int:
        say(f"$ torchmatrix {shlex.join(words)}")
        try:
            return program.main([*words, *files], "torchmatrix", standalone_mode=False) or 0
        except (Failure, OSError) as error:
            failure = as_failure(error)
            say(str(failure))
            return failure.exit_code

    return run
