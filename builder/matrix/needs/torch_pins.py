"""Takes out of a project's and a file's requirements what a cell's torch wins over."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.matrix.needs import lines
from builder.matrix.needs.model import Needs, Route

FAMILY = frozenset({"torch", "torchvision", "torchaudio"})
TRITON = re.compile(r"(pytorch-)?triton(-rocm|-xpu)?|torchtriton")
CUDA_WHEEL = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl|nvjitlink"
    r"|nvshmem|nvtx)(-cu\d+)?|cuda-(toolkit|bindings|pathfinder)"
)
# What some torch requires, directly or not, or works with only in some versions.
TORCH_NEEDS = frozenset(
    {"filelock", "fsspec", "jinja2", "markupsafe", "mpmath", "networkx", "numpy", "setuptools", "sympy"}
    | {"typing-extensions"}
)
FLAVOURED = re.compile(r"\+(cpu|cu\d+)$")


@dataclass
class Wish:
    """A requirement, with what is known about why it is there."""

    text: str
    source: Literal["matrix", "file", "project"]
    _: KW_ONLY
    role: Literal["packages", "constraints", "overrides"] = "packages"
    is_direct: bool | None = True  # None where its file does not tell

    @cached_property
    def parsed(self) -> Requirement:
        return Requirement(self.text)

    @cached_property
    def name(self) -> str:
        return canonicalize_name(self.parsed.name)

    @property
    def is_exact(self) -> bool:
        return bool(self.parsed.url or exact_version(self.parsed))


def exact_version(requirement: Requirement) -> str | None:
    pins = [spec.version for spec in requirement.specifier if spec.operator == "==" and "*" not in spec.version]
    return pins[0] if pins else None


def extras_of(text: str) -> tuple[str, ...]:
    return tuple(sorted(map(canonicalize_name, Requirement(text).extras)))


def unpinned(text: str, version: str = "") -> str:
    """The requirement with no version or URL, or with this specifier in their place."""
    parsed = Requirement(text)
    marker = str(parsed.marker) if parsed.marker else None
    return str(Requirement(lines.written(parsed.name, extras_of(text), version, marker)))


def comes_with_torch(name: str) -> bool:
    return name in TORCH_NEEDS or _is_binary_part(name)


def is_the_cells(name: str) -> bool:
    """Whether the cell's torch settles where this package comes from."""
    return name in FAMILY or _is_binary_part(name)


def _is_binary_part(name: str) -> bool:
    return bool(TRITON.fullmatch(name) or CUDA_WHEEL.fullmatch(name))


def settle(wishes: Sequence[Wish]) -> Needs:
    """What remains to be asked for. What the matrix itself says is meant for this cell, and stays as it is."""
    pins_torch = any(wish.name == "torch" and wish.source != "matrix" and wish.is_exact for wish in wishes)
    kept: dict[str, list[str]] = {"packages": [], "constraints": [], "overrides": []}
    displaced = []
    yielding = []
    routes = []
    named = []
    for wish in wishes:
        text = _remainder(wish, pins_torch=pins_torch)
        if text != wish.text:
            displaced.append(wish.text)
        if text is None:
            continue
        kept[wish.role].append(text)
        if text != wish.text and not is_the_cells(wish.name):
            routes.append(Route(wish.name, "torch"))
        if wish.source == "file" and wish.is_exact and _gives_way(wish, pins_torch=pins_torch):
            yielding.append(text)
        if wish.role == "packages" and wish.is_direct is not False and wish.name != "torch":
            named.append(wish.name)
    return Needs(
        packages=tuple(kept["packages"]),
        constraints=tuple(kept["constraints"]),
        overrides=tuple(kept["overrides"]),
        as_written=tuple(wish.text for wish in wishes if wish.role == "packages"),
        named=tuple(name for name in named if not CUDA_WHEEL.fullmatch(name)),
        torch_pins=tuple(displaced),
        yielding=tuple(yielding),
        routes=tuple(routes),
    )


def _gives_way(wish: Wish, *, pins_torch: bool) -> bool:
    return wish.is_direct is False or (pins_torch and wish.name in TORCH_NEEDS)


def _remainder(wish: Wish, *, pins_torch: bool) -> str | None:
    """What is left of a requirement once the cell's torch has won."""
    if wish.source == "matrix":
        return wish.text
    is_wanted = wish.role == "packages"
    came_with_torch = wish.is_exact and (pins_torch or wish.is_direct is False)
    if CUDA_WHEEL.fullmatch(wish.name):
        return None if came_with_torch else wish.text
    if TRITON.fullmatch(wish.name):
        # A project that names triton imports it, also beside a torch that brings none.
        is_imported = wish.name == "triton" and (wish.is_direct or not came_with_torch)
        return unpinned(wish.text) if is_wanted and is_imported else None
    if wish.name in FAMILY:
        return unpinned(wish.text) if is_wanted else None
    version = exact_version(wish.parsed) or ""
    if pins_torch and FLAVOURED.search(version):  # built for that torch, as xformers is on PyTorch's index
        return unpinned(wish.text) if is_wanted else None
    return wish.text
