"""Decides what to ask the resolver for: torch from its own index or from the base, and the rest around it."""

import re
from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from builder.errors import ResolveFailed
from builder.facts import releases, versions
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.matrix.project import Project
from builder.pipeline.lock import extensions
from builder.pipeline.lock.constraints import forgotten_by_torch, with_added_constraints
from builder.pipeline.lock.inventory import Inventory
from builder.pipeline.lock.resolver import Placeholder, Request, Resolution, resolve
from builder.recipe.lock import Wheel, WheelPins
from builder.util.progress import Task

# Compiled against one torch build, so they come from where it does.
COMPANIONS = frozenset({"torchvision", "torchaudio", "pytorch-triton"})
# These are never built from source, and a base's own are never replaced.
TORCH_AND_KIN = COMPANIONS | {"torch", "triton", "numpy"}


class NoSuchFlavour(ResolveFailed):
    """The index has this torch, but not for the cell's `cuda`."""


def pin_wheels(
    project: Project,
    cell: Cell,
    request_hash: str,
    stored: WheelPins | None,
    base: Inventory | None,
    task: Task,
    *,
    platform: str,
    upgrade: bool,
) -> tuple[WheelPins, Request]:
    """Pins a cell's packages, extensions and build tools. `base` is given where the base's torch is kept.

    The `stored` versions stay where they still fit, unless this is an `upgrade`.
    Returns the pins, and the request that resolved to them.
    """
    previous = stored if stored and not upgrade else WheelPins(request=request_hash)
    added, missing = forgotten_by_torch(cell, base)
    request = Request(
        python=base.python if base else cell.python or "",
        platform=platform,
        requirements=[*cell.packages, *cell.overrides, *missing],
        # An index that lacks one of these must not fail the cell, so each has a placeholder below any real version.
        offered=dict.fromkeys(map(requirement_name, missing), Placeholder("0")),
        constraints=list(added),
        overrides=list(cell.overrides),
        preferences={wheel.name: wheel.version for wheel in previous.packages},
        binary_only=TORCH_AND_KIN,
        sizes=stored.sizes if stored else {},
    )
    sources = [
        extensions.pin_source(project, extension, request, previous.extensions, task) for extension in cell.extensions
    ]
    request = extensions.with_their_requirements(request, cell, sources)
    try:
        resolution = _around_base(project, request, base, task) if base else _with_torch(project, request, cell, task)
    except ResolveFailed as error:
        raise with_added_constraints(error, added) from error

    # Such a placeholder stands for a package of the base, or without a base for one that the index lacks.
    stand_ins = {name: version for name, version in resolution.placeholders.items() if name not in request.forced}
    if base is None:
        for name in stand_ins:
            task.note(f"the index has no {name}, so it is left out, although {added[name]}")
    installed = {wheel.name for wheel in resolution.wheels}
    pins = WheelPins(
        request=request_hash,
        constraints={
            requirement: reason for requirement, reason in added.items() if requirement_name(requirement) in installed
        },
        preinstalled=stand_ins if base else {},
        packages=resolution.wheels,
        extensions=[pinned.source for pinned in sources],
    )
    own_tools = cell.project.build_requires if cell.project and cell.project.is_package else None
    if not sources and own_tools is None:
        return pins, resolution.request
    present = (base.versions if base else {}) | pins.versions
    wanted = [*(own_tools or ()), *(text for pinned in sources for text in pinned.declared.build_requires)]
    tools = extensions.build_tools(project, request, wanted, present, previous.build_tools, task)
    return pins.model_copy(update={"build_tools": tools}), resolution.request


def _with_torch(project: Project, request: Request, cell: Cell, task: Task) -> Resolution:
    """Resolves the request together with the cell's torch, from its own index if it has one."""
    assert cell.torch
    is_series = len(versions.numbers(cell.torch)) == 2
    torch = f"torch=={cell.torch}.*" if is_series else f"torch=={cell.torch}"
    request = replace(
        request,
        requirements=[torch, *request.requirements],
        constraints=request.constraints + _matching_companions(cell.torch, cell.overrides),
    )
    if cell.index_url is None:
        return resolve(project, request, task)

    request = replace(request, torch_index=project.site.index_mirror(cell.index_url))
    routed = COMPANIONS | {"torch"}
    if Version(cell.torch).is_devrelease:
        routed |= {"triton"}  # nightlies need one that only their own index has
    resolution = _route(project, request, routed, task)
    # An index may serve several flavours, of which uv takes the last in the alphabet.
    strays = _other_flavours(resolution, cell)
    if not strays:
        return resolution
    exact = [f"{name}=={Version(version).public}+{cell.cuda}" for name, version in strays.items()]
    try:
        return _route(project, replace(request, requirements=request.requirements + exact), routed, task)
    except ResolveFailed as error:
        offered = ", ".join(f"{name} {version}" for name, version in strays.items())
        raise NoSuchFlavour(
            f"{cell.index_url} offers {offered}, but no {cell.cuda} build. Correct `cuda` or `index-url`."
        ) from error


def _matching_companions(torch: str, overrides: Iterable[str]) -> list[str]:
    """Constraints that keep torchvision and torchaudio to the series that came out with this torch."""
    release = releases.release(torch)
    if release is None or Version(torch).is_prerelease:
        return []
    series = {"torchvision": release.vision, "torchaudio": release.audio}
    overridden = set(map(requirement_name, overrides))
    return [f"{name}=={version}.*" for name, version in series.items() if version and name not in overridden]


def _route(project: Project, request: Request, routed: frozenset[str], task: Task) -> Resolution:
    """Resolves with the `routed` packages taken from torch's index.

    uv routes only direct requirements to an index. Placeholders reveal the indirect ones, which then become direct.
    """
    while True:
        direct = routed & set(map(requirement_name, request.requirements))
        unseen = routed - direct - request.forced
        offered = request.offered | dict.fromkeys(unseen, Placeholder("0"))
        routing = replace(request, from_torch_index=direct - request.forced, forced=request.forced | unseen)
        resolution = resolve(project, replace(routing, offered=offered), task)
        needed = sorted(unseen & resolution.placeholders.keys())
        if not needed:
            return resolution
        request = replace(request, requirements=[*request.requirements, *needed])


def _other_flavours(resolution: Resolution, cell: Cell) -> dict[str, str]:
    """The versions of the wheels from torch's index that are built for another `cuda` than the cell's."""
    strays = {}
    for wheel in resolution.wheels:
        if wheel.index == "torch" and "triton" not in wheel.name and _flavour(wheel, cell) not in (None, cell.cuda):
            strays[wheel.name] = wheel.version
    return strays


def _flavour(wheel: Wheel, cell: Cell) -> str | None:
    stated = re.match(r"cpu|cu\d+|rocm|xpu", Version(wheel.version).local or "")
    if stated:
        return stated[0]
    release = releases.release(cell.torch or "")
    if release and wheel.name == "torch" and "+" not in wheel.version:
        return release.pypi_flavour(cell.platform)  # a wheel with no local version is PyPI's build
    return None


def _around_base(project: Project, request: Request, base: Inventory, task: Task) -> Resolution:
    """Resolves as if the base's packages were installed. Its torch, torch's kin and what it constrains must stay."""
    overridden = set(map(requirement_name, request.overrides))
    protected = TORCH_AND_KIN | base.constrained
    fixed = (protected & base.versions.keys()) - overridden
    offered = {
        name: Placeholder(str(Version(version)), _extra_requirements(base.requires[name]))
        for name, version in base.versions.items()
    }
    request = replace(
        request,
        requirements=["torch", *request.requirements],
        constraints=request.constraints + [f"{name}=={offered[name].version}" for name in sorted(fixed)],
        preferences=request.preferences | {name: entry.version for name, entry in offered.items()},
        offered=offered | {name: request.offered[name] for name in request.forced},
    )
    try:
        return resolve(project, request, task)
    except ResolveFailed as error:
        if not re.search(r"No solution.*(?<![\w-])torch(?![\w-])", str(error), re.DOTALL):
            raise
        culprits = _culprits(request.requirements[1:], str(error))
        _, _, explanation = str(error).partition("\n")
        raise ResolveFailed(
            f"{', '.join(culprits) or 'A package'} would replace the base's torch {base.versions['torch']}. "
            f"Choose a version that accepts it, or give `torch` a version.\n{explanation}"
        ) from error


def _culprits(requirements: list[str], explanation: str) -> list[str]:
    """The requirements that uv's explanation names. One for torch itself counts only if there is no other."""
    named = [text for text in requirements if re.search(rf"\b{requirement_name(text)}\b", explanation)]
    others = [text for text in named if requirement_name(text) != "torch"]
    return others or named


def _extra_requirements(requires: list[str]) -> list[str]:
    """The requirements of an installed package's extras. Its plain ones are met already, however loosely."""
    of_extras = []
    for line in requires:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if "extra" in str(requirement.marker) and not requirement.url:
            of_extras.append(str(requirement))
    return of_extras
