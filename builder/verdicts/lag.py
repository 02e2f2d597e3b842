"""Which images hold a package that the user named in a much older version than another image does."""

from collections.abc import Mapping, Sequence

from builder.facts import specifiers
from builder.facts.versions import numbers
from builder.matrix.cells import Cell

FOLLOW_TORCH = frozenset({"torch", "torchvision", "torchaudio", "triton"})


def named_versions(cell: Cell, packages: Mapping[str, str | None]) -> dict[str, str]:
    """The known versions of the named packages, less those whose version only repeats torch's."""
    versions = {name: packages.get(name) for name in cell.needs.named if name not in FOLLOW_TORCH}
    return {name: version for name, version in versions.items() if version}


def far_behind(images: Sequence[Mapping[str, str]]) -> list[tuple[str, ...]]:
    """For each image's versions, the packages that are far behind the newest among them."""
    newest: dict[str, str] = {}
    for versions in images:
        for name, version in versions.items():
            newest[name] = max(version, newest.get(name, version), key=numbers)
    return [
        tuple(name for name, version in versions.items() if specifiers.is_far_behind(version, newest[name]))
        for versions in images
    ]
