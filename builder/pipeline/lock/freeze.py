"""Settles `latest` and ranges before any cell is locked, since they decide which cells there are."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from builder.errors import Failure, Outage, Refused
from builder.facts import releases, versions
from builder.facts.values import LATEST
from builder.matrix.cells import Cell, Matrix
from builder.matrix.floating import Answers, Choice, Question
from builder.matrix.load import load_matrix
from builder.matrix.project import Project
from builder.pipeline.runner import CellRunner
from builder.util.progress import Task

TASK = "torch"


def freeze(
    project: Project, globs: Sequence[str], runner: CellRunner, *, locked: bool = False, upgrade: bool = False
) -> tuple[Project, list[Cell]]:
    """The project with its releases frozen, and the cells that the globs select.

    Where that cannot be done, the runner gets the failure, and the cells that depend on it are left out.
    """
    questions = _relevant(project.matrix, globs)
    if not upgrade:
        questions = [question for question in questions if question in project.matrix.open_questions]
    if not questions:
        return project, project.matrix.select(globs)

    failures: dict[Question, Failure] = {}
    if locked:
        for question in questions:
            failures[question] = Refused(f"--locked, but `torch: {question.torch}` is not locked yet. Run `lock`.")
    else:
        project = _ask(project, questions, globs, runner, failures, upgrade=upgrade)
    if not failures:
        return project, project.matrix.select(globs)

    for failure in {str(failure): failure for failure in failures.values()}.values():
        runner.fail(runner.task(TASK), failure)
    unsettled = {name for question in failures for name in project.matrix.questions[question]}
    # A glob that matches nothing may be meant for a release that could not be looked up.
    return project, [cell for cell in _matching(project.matrix, globs) if cell.name not in unsettled]


def _matching(matrix: Matrix, globs: Sequence[str]) -> list[Cell]:
    return [cell for cell in matrix.cells if not globs or any(fnmatchcase(cell.name, glob) for glob in globs)]


def _relevant(matrix: Matrix, globs: Sequence[str]) -> list[Question]:
    """The questions that the selected cells depend on. A glob that selects none may name a cell that is yet to come."""
    if not globs or not all(_matching(matrix, [glob]) for glob in globs):
        return list(matrix.questions)
    selected = {cell.name for cell in _matching(matrix, globs)}
    return [question for question, names in matrix.questions.items() if selected.intersection(names)]


def _ask(
    project: Project,
    questions: list[Question],
    globs: Sequence[str],
    runner: CellRunner,
    failures: dict[Question, Failure],
    *,
    upgrade: bool,
) -> Project:
    """Asks the indexes and stores their answers. Enters the questions that got none in `failures`."""
    from builder.matrix import frozen_releases  # these are slow to import, and mostly not needed
    from builder.pipeline.lock.torch_search import Search

    task = runner.task(TASK)
    with runner.board.shown(), project.exclusive_cell(".releases", task):
        stored = frozen_releases.read(project.root)  # another run may have been quicker
        fresh: Answers = {}
        task.begin("looking for releases")
        for question in questions:
            try:
                if upgrade or question not in stored:
                    fresh[question] = Search(project, question, task).choices()
            except Outage as outage:
                failures[question] = Outage(f"The releases cannot be looked up. {outage}")
        task.rest()
        # Nothing is stored that would leave the matrix unusable, or for a command that is refused.
        matrix = load_matrix(project.file, answers=stored | fresh)
        if not failures:
            matrix.select(globs)
        if fresh:
            frozen_releases.write(project.root, stored | fresh)
    for question, choices in fresh.items():
        _tell(question, stored.get(question), choices, task)
    return replace(project, matrix=matrix)


def _tell(question: Question, before: list[Choice] | None, now: list[Choice], task: Task) -> None:
    subject = f"`{question.torch}` for {question.conditions}"
    listing = ", ".join(map(str, now)) or "no release yet"
    if before is None:
        task.note(f"{subject} is {listing}")
    elif list(map(str, before)) == list(map(str, now)):
        task.note(f"{subject} is still {listing}")
    else:
        task.note(f"{subject} is now {listing}; it was {', '.join(map(str, before)) or 'no release'}")
    known = releases.newest().series
    for choice in now:
        if releases.release(choice.torch) is None and choice not in (before or ()):
            task.note(f"{choice} is new to torchmatrix, whose data ends at {known}, so it can predict little about it")
    if question.torch == LATEST and now and versions.numbers(now[0].torch)[:2] < versions.numbers(known):
        task.note(f"{known} is out, but the index has no such wheel of it")
