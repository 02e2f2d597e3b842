"""Keeps the versions in the user's own files wherever they fit the cell, and says which did not."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from builder.errors import ResolveFailed
from builder.facts import versions
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.matrix.needs import torch_pins
from builder.matrix.needs.model import Needs
from builder.pipeline.lock.asking import listed
from builder.pipeline.lock.resolver import Request, Resolution
from builder.util.progress import Task

Solver = Callable[[Request], Resolution]


def resolve_keeping_them(cell: Cell, needs: Needs, request: Request, solve: Solver, added: Iterable[str]) -> Resolution:
    """Resolves with the user's versions preferred to the stored ones. `added` are this tool's own constraints."""
    theirs = _preferred(cell, needs, request)
    stored = request.preferences
    request = replace(request, preferences=stored | theirs, kept=frozenset(theirs))
    request, resolution = _giving_way(needs, request, solve, added)
    # Where the user's version does not fit, the one in the cell's lock is the next best.
    picked = {wheel.name: wheel.version for wheel in resolution.wheels}
    fallbacks = {
        name: stored[name]
        for name in theirs
        if name in stored and picked.get(name) not in (None, theirs[name], stored[name])
    }
    if not fallbacks:
        return resolution
    return solve(replace(request, preferences=request.preferences | fallbacks))


def _preferred(cell: Cell, needs: Needs, request: Request) -> dict[str, str]:
    preferred = _locked(needs, request)
    for text in needs.torch_pins:
        pin = Requirement(text)
        version = torch_pins.exact_version(pin)
        if version and request.fits(str(pin.marker or "")):
            preferred[requirement_name(text)] = version
    torch = Version(preferred.get("torch", "0")).public
    with_torch = {
        name for name in preferred if torch_pins.is_the_cells(name) or torch_pins.FLAVOURED.search(preferred[name])
    }
    for name in with_torch:
        version = Version(preferred.pop(name)).public
        # Some of torch's companions claim to fit any torch, so theirs count only beside the torch that they came with.
        if cell.torch and versions.starts_with(torch, cell.torch):
            preferred[name] = f"{version}+{cell.cuda}" if cell.index_url and name in torch_pins.FAMILY else version
    return preferred


def _locked(needs: Needs, request: Request) -> dict[str, str]:
    """The versions in the user's lock file that are meant for this cell's Python and platform."""
    return {
        entry.name: entry.version
        for entry in needs.locked
        if not entry.markers or any(map(request.fits, entry.markers))
    }


def _giving_way(needs: Needs, request: Request, solve: Solver, added: Iterable[str]) -> tuple[Request, Resolution]:
    """Loosens the pins that came with the user's torch, each only once uv blames it together with the cell's."""
    causes = {"torch", *map(requirement_name, added)}
    loose: set[str] = set()
    while True:
        try:
            return request, solve(request)
        except ResolveFailed as error:
            explanation = str(error).partition("No solution found")[2]
            words = set(re.findall(r"[a-z0-9][a-z0-9-]*(?![\w])", explanation))
            blamed = {text for text in needs.yielding if requirement_name(text) in words} - loose
            if not blamed or causes.isdisjoint(words):
                raise
        loose |= blamed
        requirements = [torch_pins.unpinned(text) if text in blamed else text for text in request.requirements]
        constraints = [text for text in request.constraints if text not in blamed]
        # One that was blamed only along the way stays as it is.
        pinned = {requirement_name(text): torch_pins.exact_version(Requirement(text)) for text in blamed}
        preferences = request.preferences | {name: version for name, version in pinned.items() if version}
        request = replace(request, requirements=requirements, constraints=constraints, preferences=preferences)


def say_what_gave_way(needs: Needs, request: Request, picked: dict[str, str], task: Task) -> None:
    lost = [text for text in (*needs.torch_pins, *needs.yielding) if _has_lost(text, request, picked)]
    moved = {
        name: version for name, version in _locked(needs, request).items() if not _is_same(version, picked.get(name))
    }
    named = set(map(requirement_name, lost))
    lost += [
        f"{name}=={version}" for name, version in moved.items() if name in torch_pins.FAMILY & picked.keys() - named
    ]
    lost.sort(key=lambda text: (requirement_name(text) not in torch_pins.FAMILY, requirement_name(text)))
    if lost:
        texts = [text.partition(";")[0] for text in lost if not torch_pins.CUDA_WHEEL.fullmatch(requirement_name(text))]
        cuda_wheels = len(lost) - len(texts)
        if cuda_wheels:
            texts.append(f"{cuda_wheels} pinned CUDA wheel{'s' if cuda_wheels > 1 else ''}")
        task.note(f"the cell's torch {picked['torch']} wins over {listed(list(dict.fromkeys(texts)))}")
    others = [name for name in moved if name in picked and not torch_pins.is_the_cells(name)]
    if others:
        changes = [f"{name} {moved[name]} -> {picked[name]}" for name in sorted(others)]
        task.note(f"these versions in {needs.lock_files[0].name} do not fit this cell: {listed(changes)}")


def _is_same(locked: str, picked: str | None) -> bool:
    return picked is not None and Version(locked).public == Version(picked).public


def _has_lost(text: str, request: Request, picked: dict[str, str]) -> bool:
    wanted = Requirement(text)
    name = requirement_name(text)
    if not request.fits(str(wanted.marker or "")):
        return False
    if name not in picked:
        return torch_pins.is_the_cells(name) and name not in torch_pins.FAMILY
    return bool(wanted.url) or not wanted.specifier.contains(picked[name], prereleases=True)
