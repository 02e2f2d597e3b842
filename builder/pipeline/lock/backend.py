"""Asks a project's build back end for what its files do not state: its dependencies, and what its build needs."""

import email.parser
import json
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from builder.errors import BadInput, Outage, ResolveFailed
from builder.facts.values import check_requirement, requirement_name
from builder.matrix.cells import Cell
from builder.matrix.needs import tables, torch_pins
from builder.matrix.needs.declared import Declared
from builder.matrix.needs.dependencies import Dependencies
from builder.matrix.needs.gathering import Gathering
from builder.matrix.needs.model import Needs
from builder.matrix.own_project import OwnProject
from builder.matrix.project import Project
from builder.matrix.project_snapshot import snapshot_of
from builder.pipeline.lock.request import Request
from builder.recipe.dockerfile import TEMPLATES
from builder.recipe.templates.compile import VERSION_VARIABLES
from builder.runtimes import uv
from builder.util import processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose
from builder.util.user_text import read_text

LEGACY = {"build-backend": "setuptools.build_meta:__legacy__", "requires": ["setuptools", "wheel"]}
EXTRA = re.compile(r"""\bextra\s*==\s*['"]([^'"]*)['"]""")


def with_its_answers(project: Project, cell: Cell, needs: Needs, target: Request, torch: str, task: Task) -> Needs:
    """Adds the dependencies that only a back end can tell, and what it needs to build the project."""
    asked = {entry.own.folder: entry.own for entry in needs.computed}
    computed = set(asked)
    if needs.project and needs.build_digest:
        asked.setdefault(needs.project.folder, needs.project)
    for own in asked.values():
        task.log(f"Asking the build back end of {own.folder} what it needs")
        wanted, metadata = _Backend(project, cell, own, target.python, torch, task).ask(
            for_metadata=own.folder in computed
        )
        name = canonicalize_name(email.parser.HeaderParser().parsestr(metadata).get("Name", "")) or own.name
        if needs.project and own.folder == needs.project.folder:
            needs = replace(needs, project=replace(needs.project, name=name)).merged(Needs(build_requires=wanted))
        if own.folder in computed:
            needs = needs.merged(_dependencies(project, replace(own, name=name), metadata, target))
    return needs


def _dependencies(project: Project, own: OwnProject, metadata: str, target: Request) -> Needs:
    fields = email.parser.HeaderParser().parsestr(metadata)
    extras = [canonicalize_name(extra) for extra in fields.get_all("Provides-Extra", [])]
    by_extra: dict[str, list[str]] = {extra: [] for extra in ("", *extras)}
    for text in fields.get_all("Requires-Dist", []):
        requirement, marker, *_ = *re.split(r" ;" if " @ " in text else ";", text, maxsplit=1), ""
        named: list[str] = [canonicalize_name(name) for name in EXTRA.findall(marker)]
        for extra in named or [""]:
            if target.fits(_with_extra(marker.strip(), extra)):
                by_extra.setdefault(extra, []).append(requirement.strip())
    gathering = Gathering(project.root, own.folder)
    try:
        Dependencies(gathering, own).add_computed(by_extra.pop(""), by_extra)
    except ValueError as error:
        raise BadInput(f"In the project in {own.folder}, {error}") from error
    if gathering.folders:
        raise BadInput(f"The project in {own.folder} computes a dependency on a folder. Add that folder to `packages`.")
    return gathering.needs({own.name or ""})


def _with_extra(marker: str, extra: str) -> str:
    """The marker, with each test of the extra replaced by one that has the same answer in every cell."""
    return EXTRA.sub(lambda test: f"os_name {'==' if canonicalize_name(test[1]) == extra else '!='} 'posix'", marker)


@dataclass
class _Backend:
    """Runs in a throwaway environment, on a copy of the project, with a stand-in that knows the cell's torch."""

    project: Project
    cell: Cell
    own: OwnProject
    python: str
    torch: str
    task: Task

    def ask(self, *, for_metadata: bool) -> tuple[tuple[str, ...], str]:
        """What the build needs beside what it declares, and the text of METADATA if that is wanted."""
        declared = Declared.in_folder(self.own.folder)
        system = LEGACY | tables.table(declared.pyproject, "build-system")
        tools = [*self.own.build_requires, *declared.script.implied_requirements]
        if str(system["build-backend"]).startswith("setuptools."):
            tools += ["setuptools", "wheel", "packaging"]
        with temporary.folder() as folder:
            snapshot = snapshot_of(self.own)
            snapshot.write(folder / "project")
            self._make_environment(folder / "env")
            self._install(folder / "env", tools)
            question = {"system": system, "torch": self.torch, "cuda": self.cell.cuda}
            try:
                wanted = tuple(
                    map(check_requirement, self._hook(folder, question | {"hook": "requires"}, snapshot.version))
                )
                if not for_metadata:
                    return wanted, ""
                self._install(folder / "env", list(wanted))
                return wanted, self._hook(folder, question | {"hook": "metadata"}, snapshot.version)
            except ValueError as error:
                raise ResolveFailed(f"In what the project's build asks for, {error}") from error
            except ResolveFailed:
                # An unpacked source archive has the answer that its author got.
                packed = self.own.folder / "PKG-INFO"
                if not (for_metadata and packed.is_file() and "\nRequires-Dist:" in read_text(packed)):
                    raise
                self.task.note("the project's build cannot run here, so its dependencies are those in its PKG-INFO")
                return (), read_text(packed)

    def _make_environment(self, folder: Path) -> None:
        """A setup.py may look at Python's version, so the cell's is taken if this machine has it."""
        for python in (".".join(self.python.split(".")[:2]), sys.executable):
            done = uv.run(
                self.project, self.task, "venv", "--no-project", "--no-python-downloads", "--python", python, folder
            )
            if not done.code:
                return
        raise diagnose(done.output, Outage("No environment can be made to read the project's dependencies in."))

    def _install(self, environment: Path, tools: list[str]) -> None:
        tools = [text for text in tools if not torch_pins.is_the_cells(requirement_name(text))]
        if not tools:
            return
        done = uv.run(self.project, self.task, "pip", "install", "--python", environment, "--", *tools)
        if done.code:
            raise diagnose(done.output, ResolveFailed("The project's build requirements do not install:"))

    def _hook(self, folder: Path, question: dict[str, Any], version: str | None) -> Any:
        (folder / "question.json").write_text(json.dumps(question), "utf-8")
        env = uv.environment(self.project) | self.cell.env
        env["PATH"] = f"{folder / 'env/bin'}:{env.get('PATH', '')}"
        if version:
            env |= dict.fromkeys(VERSION_VARIABLES, version)
        script = folder / "ask_backend.py"  # beside its own folder's files it would import those
        script.write_bytes((TEMPLATES / script.name).read_bytes())
        done = processes.run([folder / "env/bin/python", script, folder], self.task.log, env, folder / "project")
        if done.code:
            cure = "State its `dependencies` in pyproject.toml, or mend this:"
            raise diagnose(done.output, ResolveFailed(f"The project's build cannot tell what it needs. {cure}"))
        return json.loads((folder / "answer.json").read_bytes())
