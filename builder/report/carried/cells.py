"""One cell as a project of its own: a matrix and a lock.

A site can be public while its project is private. So nothing is copied from the project. The matrix is written anew,
from what decides the image, and a cell that needs any other file is not carried.
"""

import json
from collections.abc import Mapping
from typing import Any

from builder.facts import releases
from builder.facts.values import DEFAULT, PREINSTALLED
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.recipe.lock import FILE_NAME, Lock
from builder.report.table import Table


def on_site(project: Project, table: Table) -> list[Cell]:
    """Those that have a page. `report --cell` leaves the others' pages in place, and discloses no cell without one."""
    listed = {row.cell.name for row in table.rows}
    pages = {path.stem for path in (project.report / "cells").glob("*.html")}
    return [cell for cell in project.matrix.cells if cell.name in listed or cell.name in pages]


def is_carried(cell: Cell) -> bool:
    """Whether its image takes nothing but plain requirements."""
    has_folders = any(extension.digest for extension in cell.extensions)
    return not (has_folders or cell.needs.request)


def files(cell: Cell, lock: Lock | None, own_gpus: Mapping[str, str]) -> dict[str, str]:
    contents = {"matrix.yaml": _matrix(cell, own_gpus)}
    if lock:
        contents[f"images/{cell.name}/{FILE_NAME}"] = lock.text(cell)
    return contents


def _matrix(cell: Cell, own_gpus: Mapping[str, str]) -> str:
    base = cell.base
    targets = [target for target in cell.targets if target.gpu]
    models = {str(target.gpu) for target in targets}
    sections = {
        "version": 1,
        "bases": {base.name: _set_only({"image": base.image, "build": base.build, "python": base.python})},
        "gpus": {model: capability for model, capability in own_gpus.items() if model in models},
        "targets": {target.name: _set_only({"gpu": str(target.gpu), "driver": target.driver}) for target in targets},
        "matrix": [_block(cell)],
    }
    # JSON is YAML too, and far quicker to write.
    return "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in _set_only(sections).items())


def _block(cell: Cell) -> dict[str, Any]:
    block = {
        "name": cell.name,
        "base": cell.base.name,
        "torch": cell.torch or PREINSTALLED,
        "cuda": _flavour(cell),
        "python": None if cell.preinstalled else cell.python,
        "index-url": cell.index_url,
        "platform": cell.platform,
        "packages": list(cell.needs.as_written),
        "overrides": list(cell.overrides),
        "extensions": [extension.requirement for extension in cell.extensions],
        "apt": list(cell.apt),
        "env": cell.env,
        "compiler": cell.compiler,
        "cuda-compat": cell.cuda_compat,
    }
    return _set_only(block)


def _flavour(cell: Cell) -> str | None:
    """With its flavour named, a release that the facts lack would come from PyTorch's index, and not fit the lock."""
    is_unlisted = cell.torch is not None and releases.release(cell.torch) is None
    return DEFAULT if is_unlisted and cell.index_url is None else cell.cuda


def _set_only(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value or value is False}
