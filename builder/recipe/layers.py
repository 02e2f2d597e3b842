"""Sorts a lock's wheels into an image's layers, and writes each layer's requirements file."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from builder.recipe.lock import Wheel

# Least often changed first, so that cells share the big layers and a small change rebuilds little.
LAYERS = {
    "cuda": "CUDA libraries",
    "cudnn": "cuDNN",
    "nccl-triton": "NCCL and triton",
    "torch": "torch",
    "companions": "torch's companions",
    "symbolic": "What every torch needs for symbolic shapes and graphs",
    "large": "Other large packages",
    "packages": "Everything else",
    "sources": "Packages that have no wheel",
    "elsewhere": "Packages from other indexes, URLs and files",
    "trees": "Packages from git repositories and folders",
}
# Nearly all of an image's size. They lie lowest, in the stage `heavy`.
HEAVY = ("cuda", "cudnn", "nccl-triton", "torch", "companions")
# Mostly Python, so slow to compile and quick to copy. In stages of their own they are built beside the big layers,
# and once for all cells that have the same.
STAGED = ("symbolic", "large", "packages")
SYMBOLIC = ("sympy", "mpmath", "networkx")
LARGE_MEGABYTES = 2
# A stage is kept twice, in the build cache and in the image, which only pays while it is small.
STAGED_MEGABYTES = 100
# Where a build finds each package's file, checkout or folder, under the package's name.
MOUNTS = "/run/sources"


@dataclass(frozen=True)
class Layer:
    name: str
    title: str
    wheels: list[Wheel]

    @property
    def is_heavy(self) -> bool:
        return self.name in HEAVY

    @property
    def is_staged(self) -> bool:
        return self.name in STAGED and sum(wheel.megabytes for wheel in self.wheels) <= STAGED_MEGABYTES

    @property
    def mounted(self) -> list[Wheel]:
        """The packages that come into the build as a stage of their own."""
        return [wheel for wheel in self.wheels if wheel.origin and wheel.origin.kind in ("file", "git", "folder")]

    @property
    def from_torch_index(self) -> bool:
        return self.wheels[0].index == "torch"


def in_a_build(wheel: Wheel) -> str:
    """Where a build finds a package that has an origin, if the site has nothing to say."""
    assert wheel.origin
    if wheel.origin.kind == "file":
        return f"file://{MOUNTS}/{wheel.name}/{wheel.origin.url.rpartition('/')[2]}"
    return f"file://{MOUNTS}/{wheel.name}" if wheel.origin.is_tree else wheel.origin.url


def requirements(wheels: list[Wheel], url_of: Callable[[Wheel], str] = in_a_build) -> str:
    """A requirements file that pins each wheel by its hashes. `url_of` locates those that have an origin."""
    options = []
    entries = []
    for wheel in wheels:
        origin = wheel.origin
        lines = [f"{wheel.name}=={wheel.version}"]
        if origin and origin.kind in ("index", "links"):
            options.append(f"{'--extra-index-url' if origin.kind == 'index' else '--find-links'} {url_of(wheel)}\n")
        elif origin:
            fragment = f"#subdirectory={origin.subdirectory}" if origin.subdirectory else ""
            lines = [f"{wheel.name} @ {url_of(wheel)}{fragment}"]
        if origin and origin.is_tree:
            lines[0] += f" # {origin.commit or wheel.hashes[0]}"
        else:
            lines += [f"--hash={digest}" for digest in wheel.hashes]
        entries.append(" \\\n    ".join(lines) + "\n")
    return "".join([*dict.fromkeys(options), *entries])


def _layer_of(wheel: Wheel, torch_index: str | None) -> str:
    if wheel.origin:
        return "trees" if wheel.origin.is_tree else "elsewhere"
    if wheel.name == "torch":
        return "torch"
    if re.fullmatch(r"(pytorch-)?triton|nvidia-nccl(-cu\d+)?", wheel.name):
        # They change with torch's release, and in its step they download while it does.
        return "torch" if wheel.index == torch_index else "nccl-triton"
    if wheel.index == "torch":
        return "companions"
    if wheel.source_only:
        return "sources"
    if re.fullmatch(r"nvidia-cudnn(-cu\d+)?", wheel.name):
        return "cudnn"
    if re.match(r"nvidia-(cu|nv|npp)", wheel.name):
        return "cuda"
    if wheel.name in SYMBOLIC:
        return "symbolic"
    return "large" if wheel.megabytes >= LARGE_MEGABYTES else "packages"


def layers(wheels: list[Wheel]) -> list[Layer]:
    """Groups wheels into the image's layers. A layer's wheels all come from one index."""
    grouped: dict[str, list[Wheel]] = {name: [] for name in LAYERS}
    torch_index = next((wheel.index for wheel in wheels if wheel.name == "torch"), None)
    for wheel in wheels:
        name = _layer_of(wheel, torch_index)
        if grouped[name] and grouped[name][0].index != wheel.index:
            name = "companions" if wheel.index == "torch" else "large"
        grouped[name].append(wheel)
    return [Layer(name, LAYERS[name], members) for name, members in grouped.items() if members]
