"""Resolves a request around a cell's torch: one from an index, or the one that its base has."""

import re
from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from builder.errors import ResolveFailed
from builder.facts import releases, versions
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell
from builder.pipeline.lock.inventory import Inventory
from builder.pipeline.lock.resolver import Placeholder, Request, Resolution
from builder.pipeline.lock.routing import Router
from builder.recipe.lock import Wheel

# Compiled against one torch build, so they come from where it does.
COMPANIONS = frozenset({"torchvision", "torchaudio", "pytorch-triton"})
# These are never built from source, and a base's own are never replaced.
TORCH_AND_KIN = COMPANIONS | {"torch", "triton", "numpy"}


class NoSuchFlavour(ResolveFailed):
    """The index has this torch, but not for the cell's `cuda`."""


def with_torch(router: Router, request: Request, cell: Cell, also_routed: frozenset[str]) -> Resolution:
    """Resolves the request together with the cell's torch, from its own index if it has one.

    That index also serves torch's companions, and the names in `also_routed`.
    """
    assert cell.torch
    is_series = len(versions.numbers(cell.torch)) == 2
    torch = f"torch=={cell.torch}.*" if is_series else f"torch=={cell.torch}"
    request = replace(
        request,
        requirements=[torch, *request.requirements],
        constraints=request.constraints + _matching_companions(cell.torch, cell.overrides),
    )
    if cell.index_url is None:
        return router.resolve(request)

    request = replace(request, torch_index=router.project.site.index_mirror(cell.index_url))
    routed = COMPANIONS | {"torch"} | also_routed
    if Version(cell.torch).is_devrelease:
        routed |= {"triton"}  # nightlies need one that only their own index has
    resolution = router.resolve(request, routed)
    # An index may serve several flavours, of which uv takes the last in the alphabet.
    strays = _other_flavours(resolution, cell)
    if not strays:
        return resolution
    exact = [f"{name}=={Version(version).public}+{cell.cuda}" for name, version in strays.items()]
    try:
        return router.resolve(replace(request, requirements=request.requirements + exact), routed)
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


def around_base(router: Router, request: Request, base: Inventory) -> Resolution:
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
        return router.resolve(request)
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
    plain = [text.partition(" @ ")[0] for text in requirements]  # a URL may hold a login
    named = [text for text in plain if re.search(rf"\b{requirement_name(text)}\b", explanation)]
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
