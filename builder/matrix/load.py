"""Loads matrix.yaml: its bases and targets, then its blocks less its exclusions."""

import re
from pathlib import Path
from typing import Any

from builder.errors import BadInput, nearest_spelling
from builder.facts import gpus
from builder.facts.values import NAME
from builder.matrix import names, points
from builder.matrix.blocks import Expansion
from builder.matrix.cell_list import CellList
from builder.matrix.cells import CPU, Base, Matrix, Target
from builder.matrix.floating import Answers
from builder.matrix.globs import check_globs
from builder.matrix.own_faults import read_faults
from builder.matrix.schema import BaseEntry, Block, Exclusion, MatrixFile, TargetEntry
from builder.util.validation import check_version, salvage, validate
from builder.util.yaml_file import Document, Place

MAX_CELLS = 5000


def load_matrix(path: Path, *, answers: Answers | None = None) -> Matrix:
    """Reads and expands a matrix. Raises BadInput with all of its problems at once.

    `answers` stand in for the releases that are frozen beside it.
    """
    if not path.exists():
        raise BadInput(f"{path} does not exist. Run `torchmatrix init` to write one, or name yours with --matrix.")
    document = Document(path)
    check_version(document)
    outline, is_whole = salvage(document, MatrixFile, document.data, ())
    bases = {name: _base(document, name, entry) for name, entry in outline.bases.items()}
    targets: dict[str, Target | None] = {CPU.name: CPU}
    targets |= {name: _target(document, name, entry, outline.gpus) for name, entry in outline.targets.items()}
    faults = read_faults(document, outline.faults, outline.gpus)
    expansions = _expansions(document, outline, bases, targets)
    exclusions = _exclusions(document, outline)
    has_every_block = is_whole and len(expansions) == len(outline.matrix)
    listed = CellList(document, exclusions, answers)
    for expansion in expansions:
        listed.add(expansion)
        _check_size(document, len(listed.cells))
    cells = listed.cells
    if has_every_block:
        listed.check_exclusions()
    # Until the index has been asked, a range may yet give cells.
    if document.is_clean and (cells or not listed.open_questions):
        check_globs(expansions, cells)
    if document.is_clean and not cells and not listed.open_questions:
        cure = "No release is in its ranges, so widen one" if listed.questions else "Add a block under `matrix`"
        document.complain(("matrix",), f"there are no cells. {cure}, or exclude less.")
    document.check()
    declared = tuple(target for target in targets.values() if target)
    return Matrix(tuple(cells), declared, outline.gpus, faults, listed.questions, tuple(listed.open_questions))


def _expansions(
    document: Document, outline: MatrixFile, bases: dict[str, Base | None], targets: dict[str, Target | None]
) -> list[Expansion]:
    """The blocks that are sound enough to expand."""
    defaults, whole_defaults = salvage(document, Block, outline.defaults, ("defaults",))
    expansions = []
    for index, entry in enumerate(outline.matrix):
        block, whole_block = salvage(document, Block, entry, ("matrix", index))
        expansion = Expansion(document, ("matrix", index), block, defaults, bases, targets)
        expansion.check_references()
        is_whole = whole_block and whole_defaults
        if is_whole or (_axes_survived(defaults, outline.defaults) and _axes_survived(block, entry)):
            expansions.append(expansion)
    _check_size(document, sum(points.size(expansion.block) for expansion in expansions))
    return expansions


def _check_size(document: Document, cells: int) -> None:
    if cells > MAX_CELLS:
        document.complain(("matrix",), f"the matrix goes over the limit of {MAX_CELLS:,} cells. Split it.")
        document.check()


def _exclusions(document: Document, outline: MatrixFile) -> dict[int, Exclusion]:
    """The valid ones, by their index in `exclude`."""
    exclusions = {}
    for index, entry in enumerate(outline.exclude):
        exclusion = validate(document, Exclusion, entry, ("exclude", index))
        if exclusion:
            exclusions[index] = exclusion
    return exclusions


def _axes_survived(salvaged: Block, written: Any) -> bool:
    """Whether a block with a bad key can still be checked without false complaints about its axes."""
    if not isinstance(written, dict):
        return False
    kept = {key.replace("_", "-") for key in salvaged.model_fields_set}
    return not any(_resembles_a_decisive_key(key) for key in written.keys() - kept)


def _resembles_a_decisive_key(key: str) -> bool:
    return nearest_spelling(key, (*names.AXES, "name", "index-url")) is not None


def _check_name(document: Document, place: Place, name: str) -> None:
    if not re.fullmatch(NAME, name):
        document.complain(place, f"{name!r} is not a valid name. Use letters, digits, '_', '.' and '-'.")


def _base(document: Document, name: str, written: Any) -> Base | None:
    _check_name(document, ("bases", name), name)
    entry = validate(document, BaseEntry, written, ("bases", name))
    return Base(name, entry.image, entry.build or entry.image, entry.python) if entry else None


def _target(document: Document, name: str, written: Any, own_gpus: dict[str, str]) -> Target | None:
    _check_name(document, ("targets", name), name)
    if name == CPU.name:
        document.complain(("targets", name), "`cpu` is always a target. Remove it here.")
        return CPU
    entry = validate(document, TargetEntry, written, ("targets", name))
    if entry is None:
        return None
    gpu = gpus.parse(entry.gpu, own_gpus)
    if gpu is None:
        document.complain(("targets", name, "gpu"), gpus.unknown(entry.gpu, own_gpus))
        return None
    return Target(name, gpu, entry.driver)
