"""Settles which folder is the project and which are packages beside it, and adds the dependencies of each."""

import os
from dataclasses import replace
from pathlib import Path

from builder.errors import BadInput
from builder.matrix import project_files
from builder.matrix.needs import torch_pins
from builder.matrix.needs.declared import Declared
from builder.matrix.needs.dependencies import Dependencies
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.locations import Folder
from builder.matrix.needs.model import Needs, Sibling
from builder.matrix.needs.setup_script import Unknown
from builder.matrix.needs.tables import table
from builder.matrix.own_project import OwnProject, ProjectEntry, read_project
from builder.util.files import fingerprint
from builder.util.yaml_file import Document, Place

# These ask for nothing at build time that is not known already.
QUIET_BACKENDS = ("setuptools.", "flit_core.", "poetry.", "uv_build", "scikit_build_core.", "mesonpy", "hatchling.")


def with_folders(document: Document, place: Place, gathering: Gathering, project: OwnProject | None) -> Needs:
    """All of the block's needs. `place` is where to complain."""
    candidates = [folder.path for folder in gathering.folders if folder.may_be_project]
    if project is None and candidates:
        project = _read(document, place, _likeliest_project(candidates, gathering.root))
    if project:
        project = _with_extras(project, gathering)
        _add(document, place, gathering, project, is_direct=True)
    for folder in gathering.declarations:
        own = _read(document, place, folder) if project is None or folder != project.folder else None
        if own:
            _add(document, place, gathering, own, is_direct=True)
    siblings = _siblings(document, place, gathering, project)
    installed = [*siblings, project] if project and project.is_package else siblings
    needs = gathering.needs({own.name for own in installed if own.name})
    needs = needs.merged(Needs(siblings=tuple(map(_pinned, siblings)), named=tuple(own.name or "" for own in siblings)))
    return replace(needs, project=project) if project is None or not document.is_clean else _with_build(needs, project)


def _likeliest_project(paths: list[Path], root: Path) -> Path:
    """The folder that holds the matrix, or else the first that is named."""
    around = [path for path in paths if root.is_relative_to(path)]
    return max(around, key=lambda path: len(path.parts)) if around else paths[0]


def _read(document: Document, place: Place, folder: Path) -> OwnProject | None:
    return read_project(document, place, ProjectEntry(path=os.path.relpath(folder, document.path.parent.resolve())))


def _with_extras(own: OwnProject, gathering: Gathering) -> OwnProject:
    """The project with the extras that other lines ask of it, by its path or by its name."""
    extras = [extra for folder in gathering.folders if folder.path == own.folder for extra in folder.extras]
    for wish in gathering.wishes:
        if wish.name == own.name and wish.role == "packages":
            extras += torch_pins.extras_of(wish.text)
    return replace(own, extras=tuple(dict.fromkeys([*own.extras, *extras])))


def _add(document: Document, place: Place, gathering: Gathering, own: OwnProject, *, is_direct: bool) -> None:
    try:
        Dependencies(gathering, own, is_direct=is_direct).add()
    except (ValueError, OSError, BadInput, Unknown, RecursionError) as error:
        label = os.path.relpath(own.folder, gathering.root)
        problem = str(error) or "its setup.cfg cannot be read. Correct it."
        document.complain(place, f"in the project in {label!r}, {problem}")


def _siblings(document: Document, place: Place, gathering: Gathering, project: OwnProject | None) -> list[OwnProject]:
    """The other folders that are named, and those that they name in turn."""
    by_folder: dict[Path, OwnProject] = {}
    seen: set[Folder] = set()
    for folder in gathering.folders:  # it grows meanwhile
        if folder in seen or (project and folder.path == project.folder):
            continue
        seen.add(folder)
        own = _read(document, place, folder.path)
        if own is None:
            continue
        _add(document, place, gathering, replace(own, extras=folder.extras), is_direct=False)
        if own.is_package and not own.name:
            document.complain(
                place, f"the name of the package in {folder.path} cannot be read. State it plainly there."
            )
        elif own.is_package:
            by_folder[folder.path] = own
    return list(by_folder.values())


def _pinned(own: OwnProject) -> Sibling:
    from builder.matrix.project_snapshot import snapshot_of

    return Sibling(own, project_files.digest(snapshot_of(own).contents))


def _with_build(needs: Needs, project: OwnProject) -> Needs:
    """Adds the project, with what its build needs beside what it declares."""
    if not project.is_package:
        return replace(needs, project=project)
    declared = Declared.in_folder(project.folder)
    build_system = table(declared.pyproject, "build-system")
    hatch = table(declared.pyproject, "tool", "hatch")
    hooks = [table(hatch, "build", "hooks"), table(hatch, "build", "targets", "wheel", "hooks")]
    hooks += [table(hatch, "metadata", "hooks"), {"": table(hatch, "build").get("dependencies")}]
    asks = [
        (name, hook.get("dependencies") if isinstance(hook, dict) else hook)
        for part in hooks
        for name, hook in part.items()
    ]
    asks = [(name, wanted) for name, wanted in asks if wanted or name == "custom"]
    is_quiet = not declared.backend or declared.backend.startswith(QUIET_BACKENDS)
    has_to_ask = asks or not is_quiet or "backend-path" in build_system
    return replace(
        needs,
        project=project,
        build_requires=declared.script.implied_requirements,
        build_digest=fingerprint([declared.backend, str(asks)]) if has_to_ask else None,
    )
