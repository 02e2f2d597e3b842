"""Turns one block of the matrix, over its defaults, into cells."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from builder.errors import suggestion
from builder.facts import bases, releases, versions
from builder.facts.ranges import OLDEST_PYTHON, OLDEST_TORCH
from builder.facts.values import PREINSTALLED, requirement_name
from builder.matrix import names
from builder.matrix.cells import CPU, Base, Cell, Target
from builder.matrix.floating import Choice, Question
from builder.matrix.own_code import OwnCode
from builder.matrix.own_project import read_project
from builder.matrix.points import Point, Points
from builder.matrix.probe_entry import tools_for
from builder.matrix.requirements import Needs, read_needs
from builder.matrix.schema import Block
from builder.util.yaml_file import Document, Place

PYTORCH_INDEX = "https://download.pytorch.org/whl"


@dataclass
class Expansion:
    """One block on its way to cells: `points` lists its combinations, and `name` and `cell` take one of them."""

    document: Document
    place: Place
    written: Block  # without its defaults
    defaults: Block
    # None marks an entry that is declared but has problems of its own.
    bases: dict[str, Base | None]
    targets: dict[str, Target | None]

    @cached_property
    def block(self) -> Block:
        """The block over its defaults. A key replaces the default's, except `env`, which adds to it."""
        keys = {key: getattr(self.written, key) for key in self.written.model_fields_set}
        keys["env"] = self.defaults.env | self.written.env
        return self.defaults.model_copy(update=keys)

    def place_of(self, key: str) -> Place:
        """Where the key's value is written: in the block, or in `defaults`."""
        is_inherited = key in self.defaults.model_fields_set - self.written.model_fields_set
        section = ("defaults",) if is_inherited else self.place
        return (*section, key.replace("_", "-"))

    def complain(self, key: str, problem: str) -> None:
        self.document.complain(self.place_of(key), problem)

    def check_references(self) -> None:
        for key, known in (("base", self.bases), ("targets", self.targets)):
            for name in getattr(self.block, key) or ():
                is_built_in = key == "base" and versions.flavour(name) == name
                if name not in known and not is_built_in:
                    self.complain(key, f"unknown {key.removesuffix('s')} {name!r}. {suggestion(name, known)}")
        if any(requirement_name(text) == "torch" for text in self.block.overrides):
            self.complain("overrides", "torch itself cannot be overridden. Set its version with `torch`.")

    def points(self, answer: Callable[[Question], list[Choice]]) -> list[Point]:
        if not self.block.torch:
            self.complain("torch", "`torch` is missing. Add a version, `torch: latest` or `torch: preinstalled`.")
            return []
        return Points(self.block, self.written, self.bases, self._requires_python, answer).all()

    def name(self, point: Point) -> str | None:
        """The cell's name, or None if its template fails."""
        try:
            return names.render_name(self.block.name or names.default_template(point.labels), point.labels)
        except ValueError as error:
            if point.base:
                self.complain("name", str(error))
            return None

    def cell(self, name: str | None, point: Point) -> Cell | None:
        """The cell at a point, or None after complaining about its problems."""
        own_code = self._own_code  # first, so that its problems are reported beside any others
        problems = list(self._problems(point))
        for key, problem in problems:
            self.complain(key, problem)
        base = self._base(point)
        if problems or base is None or name is None:
            return None
        torch = None if point.torch == PREINSTALLED else point.torch
        # Each key of `Block` (schema.py) becomes a field of `Cell` (cells.py) here.
        # One that changes what is locked also goes into `wheel_request` (recipe/lock.py).
        return Cell(
            name=name,
            base=base,
            torch=torch,
            cuda=point.cuda if torch else None,
            python=base.python if _satisfies(base.python, point.python) else point.python,
            index_url=self._index_url(point) if torch else None,
            platform=self.block.platform,
            packages=self._needs.packages,
            needs=self._needs,
            project=self._needs.project,
            compiler=self.block.compiler,
            cuda_compat=self.block.cuda_compat,
            follows_default_flavour="cuda" in point.unsaid and not self.block.index_url,
            overrides=tuple(self.block.overrides),
            apt=tuple(self.block.apt),
            env=self.block.env,
            pass_env=tuple(self.block.pass_env),
            targets=self._chosen_targets(),
            **own_code,
        )

    def _base(self, point: Point) -> Base | None:
        """The matrix's own base of that name, or else a flavour's built-in one."""
        name = point.base or ""
        if name in self.bases or versions.flavour(name) != name:
            return self.bases.get(name)
        if point.choice and point.choice.cuda == name:
            return Base(name, point.choice.base, point.choice.build)
        return Base(name, *bases.built_in(name))

    def _chosen_targets(self) -> tuple[Target, ...]:
        chosen = self.targets if self.block.targets is None else [CPU.name, *self.block.targets]
        return tuple(target for name, target in self.targets.items() if target and name in chosen)

    def _problems(self, point: Point) -> Iterator[tuple[str, str]]:
        """What is wrong with a point, each with the key to blame."""
        if point.torch == PREINSTALLED:
            yield from self._preinstalled_problems(point.base or "", point.python or "")
        else:
            yield from self._wheel_problems(point)
        yield from self._toolkit_problems(self._base(point), point.cuda or "")
        if point.python and versions.numbers(point.python) < OLDEST_PYTHON:
            yield "python", f"Python {point.python} is too old for the probes. Choose 3.8 or later."

    def _preinstalled_problems(self, base: str, python: str) -> Iterator[tuple[str, str]]:
        declared = self.bases.get(base)
        if not base or (base not in self.bases and versions.flavour(base) == base):
            yield "torch", "`torch: preinstalled` needs a `base` that holds torch. Add one to `bases`, and name it."
        elif declared and python and not _satisfies(declared.python, python):
            yield "python", "`torch: preinstalled` keeps the base's own Python. Remove `python` from this block."

    def _wheel_problems(self, point: Point) -> Iterator[tuple[str, str]]:
        torch = point.torch
        if point.question:
            if point.choice is None:
                wheel = f"`torch: {torch}` for {point.question.conditions}"
                yield "torch", f"the index has no wheel of {wheel}. Change or exclude it."
        elif versions.numbers(torch) < OLDEST_TORCH:
            yield "torch", f"torch {torch} is too old for the probes. Choose 1.13 or later."
        elif not point.python:
            needed = f"the project requires Python {self._requires_python}"
            yield "torch", f"{needed}, for which torch {torch} has no wheel. Choose another torch."
        elif not self.block.index_url:
            reason = releases.why_no_wheel(torch, point.cuda or "", point.python)
            if reason:
                yield "torch", reason

    def _toolkit_problems(self, base: Base | None, cuda: str) -> Iterator[tuple[str, str]]:
        if not (base and self.block.extensions and cuda.startswith("cu")):
            return
        tagged_major = re.search(r"(?:^|/)cuda:(\d\d)\.\d", base.build)
        if tagged_major and tagged_major[1] != cuda[2:-1]:
            yield "extensions", wrong_toolkit(base.build, tagged_major[1], cuda)

    def _index_url(self, point: Point) -> str | None:
        """Where torch comes from. None is the default index, which has one flavour of each release."""
        if self.block.index_url:
            return self.block.index_url
        if point.choice:
            on_default_index = point.choice.on_default_index
        else:
            known = releases.release(point.torch)
            on_default_index = known is not None and known.pypi_flavour(self.block.platform) == point.cuda
        return None if on_default_index else f"{PYTORCH_INDEX}/{point.cuda}"

    @property
    def _requires_python(self) -> str | None:
        project = self._needs.project
        return project.requires_python if project else None

    @cached_property
    def _own_code(self) -> dict[str, Any]:
        reader = OwnCode(self.document)
        block = self.block
        return {
            "extensions": reader.extensions(self.place_of("extensions"), block.extensions),
            "probes": reader.probes(self.place_of("probes"), block.probes, self._needs.project),
            "require": reader.required(self.place_of("require"), block.require),
            "waivers": reader.waivers(self.place_of("waive"), block.waive),
        }

    @cached_property
    def _needs(self) -> Needs:
        block = self.block
        project = read_project(self.document, self.place_of("project"), block.project) if block.project else None
        packages = [*block.packages, *tools_for(block.probes, block.packages)]
        return read_needs(self.document, self.place_of, packages, block.requirements, project)


def wrong_toolkit(image: str, toolkit: str, cuda: str) -> str:
    return (
        f"{image} has CUDA {toolkit}, which cannot compile extensions for a {cuda} torch. "
        f"Set the base's `build` to a CUDA {versions.toolkit(cuda)} devel image."
    )


def _satisfies(declared: str | None, wanted: str | None) -> bool:
    return declared is not None and wanted is not None and versions.starts_with(declared, wanted)
