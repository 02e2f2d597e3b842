"""Frees the disk that this tool's own builds take."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from builder.commands import options

if TYPE_CHECKING:
    from builder.ledger import Entry
    from builder.session import Session


@click.command()
@options.project
@options.cells
@click.option("--all", "everything", is_flag=True, help="Remove the current builds too.")
@click.option("--dry-run", is_flag=True, help="List what would go.")
@click.option("--runtime", type=options.RUNTIMES, help="Only this runtime's.")
@options.output
def prune(
    matrix: Path,
    site: Path | None,
    globs: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    runtime: str | None,
    form: str,
) -> int:
    """Remove this tool's stale images and environments, and nothing else."""
    from builder import ledger, runtimes
    from builder.errors import Outage
    from builder.progress import say
    from builder.session import Session, print_json

    session = Session(matrix, site, globs)
    project, removed = session.project, []
    every = list(ledger.entries(project))
    stale = _stale(session, every, bool(globs), everything)
    wanted = {(one.runtime, one.handle) for one in every if one not in stale}
    for name in [runtime] if runtime else runtimes.names():
        own, task = [one for one in stale if one.runtime == name], session.board.task(name)
        try:
            place = runtimes.named(name, project)
        except Outage as outage:
            if own or runtime:
                session.fail(task, outage)
            continue
        for entry in own:
            with project.exclusive(f"{project.scratch.name}-{entry.cell}", task):
                if (name, entry.handle) in wanted:
                    pass  # another matrix uses it
                elif dry_run or place.remove(entry.handle):
                    removed.append({"cell": entry.cell, "runtime": name, "handle": entry.handle})
                else:
                    task.note(f"kept {entry.handle} of {entry.cell}, which something else uses or has tagged")
                    continue
            if not dry_run:
                ledger.strike(project, entry)
        if not dry_run:
            place.tidy(task)
    if form == "json":
        print_json(removed)
    else:
        for one in removed:
            click.echo(f"{'Would remove' if dry_run else 'Removed'} {one['runtime']} {one['handle']} of {one['cell']}")
    if not removed:
        say("Nothing is stale.")
    return session.exit_code


def _stale(session: "Session", entries: list["Entry"], only_selected: bool, everything: bool) -> list["Entry"]:
    """This matrix's builds but the newest of each cell's current inputs."""
    from builder.building import committed_inputs

    inputs = {cell.name: committed_inputs(session.project, cell) for cell in session.cells}
    records = (one for one in session.store.records() if (one.origin or one.inputs) == inputs.get(one.cell))
    newest = {(one.cell, one.runtime, str(one.substitutes)): one for one in records}
    # Another runtime's copy of an image goes by the same digests.
    current = set() if everything else {name for one in newest.values() for name in one.names}
    # A folder that was moved leaves entries under its old name, which its records still claim.
    recorded = {one.handle for one in session.store.records()}
    orphans = [one for one in entries if not Path(one.matrix).exists() and (everything or one.handle in recorded)]
    own = [one for one in entries if one.matrix == str(session.project.file) or one in orphans]
    stale = [one for one in own if one.handle not in current]
    return [one for one in stale if one.cell in inputs] if only_selected else stale
