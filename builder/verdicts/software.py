"""The software that a verdict is about: as the facts predict it, as the lock pins it, and as inspection found it."""

import re
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from builder.facts import cuda, releases, versions
from builder.facts.cuda import BaseRequirement
from builder.facts.values import requirement_name
from builder.matrix.cells import Cell, Target
from builder.recipe import cuda_compat
from builder.recipe.lock import Lock
from builder.results.models import Result
from probes.protocol.faults.conditions import LIBRARIES, Setting

_LIBRARY_WHEEL = re.compile(rf"nvidia-(?P<library>{'|'.join(LIBRARIES)})(?:-cu(?P<cuda>\d\d))?")


@dataclass(frozen=True)
class Stack:
    """torch with what surrounds it: Python, CUDA's libraries, other packages and the base image."""

    torch: str | None
    cuda: str | None  # torch's own, as 12.1 or cpu
    python: str | None = None
    platform: str = releases.X86_64
    base: str | None = None
    base_cuda: str | None = None  # the base image's, which torch does not use unless it came with it
    is_release: bool = True  # one of PyTorch's own wheels, which the facts describe
    requirement: BaseRequirement | None = None
    enforces_requirement: bool = True
    compat_branch: int | None = None  # of the image's forward-compatibility library, if the toolkit would find one
    glibc: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str | None] = field(default_factory=dict)
    extensions: tuple[str, ...] = ()
    compiled_for: tuple[str, ...] = ()  # the architectures that the extensions are asked for

    @cached_property
    def flavour(self) -> str:
        return versions.flavour(self.cuda or "") or ""

    @cached_property
    def title(self) -> str:
        if not self.torch:
            return "The base's torch"
        title = f"torch {self.torch.partition('+')[0]}"
        return f"{title} ({self.flavour})" if self.flavour else title

    def on(self, target: Target) -> Setting:
        """What a known fault's conditions are checked against."""
        parts = {"torch": self.torch, "python": self.python, "driver": target.driver, "glibc": self.glibc}
        if self.cuda != "cpu":
            parts["cuda"] = self.cuda
        if target.gpu:
            parts["capability"] = target.gpu.capability
        known = {name: version for name, version in parts.items() if version}
        systems = frozenset({"CPU build"} if self.cuda == "cpu" else ())
        return Setting(known | self.libraries, self.packages, target.gpu.model if target.gpu else None, systems)


def of_release(torch: str, flavour: str, base: str | None = None, platform: str = releases.X86_64) -> Stack:
    """One of PyTorch's wheels, on any base or none, as an image of a matrix has it by default."""
    return Stack(
        torch=_newest_patch(torch),
        cuda=versions.toolkit(flavour),
        platform=platform,
        base=base,
        base_cuda=cuda.image_cuda(base or ""),
        is_release=bool(re.fullmatch(r"[\d.]+", torch)),
        requirement=cuda.base_requirement(base or ""),
        compat_branch=cuda_compat.kept(cuda.compat_branch(base or ""), None),
        glibc=cuda.glibc(base or ""),
        libraries=releases.libraries(torch, flavour, platform),
    )


def of_base(image: str) -> Stack:
    """The torch that an image brings."""
    known = cuda.ngc(image)
    return Stack(
        known.get("torch"),
        known.get("cuda"),
        known.get("python"),
        base=image,
        base_cuda=cuda.image_cuda(image),
        is_release=False,
        requirement=cuda.base_requirement(image),
        glibc=cuda.glibc(image),
        libraries={name: known[name] for name in LIBRARIES if name in known},
    )


def of_cell(cell: Cell, lock: Lock | None) -> Stack:
    """What the cell asks for, at the versions of its lock if it has one."""
    if cell.torch and cell.cuda:
        stack = of_release(cell.torch, cell.cuda, cell.base.image, cell.platform)
        if _has_other_wheels(cell.index_url, cell.torch, cell.cuda):
            stack = replace(stack, is_release=False, libraries={})
    else:
        stack = of_base(cell.base.image)
    stack = replace(
        with_extensions(stack, cell),
        python=cell.python or stack.python,
        requirement=BaseRequirement.parse(cell.env.get("NVIDIA_REQUIRE_CUDA", "")) or stack.requirement,
        enforces_requirement=cell.checks_driver,
        compat_branch=cuda_compat.kept(cuda.compat_branch(cell.base.image), cell),
    )
    if lock and lock.base and lock.base.glibc and lock.base.image == cell.base.image:
        stack = replace(stack, glibc=lock.base.glibc)

    requirements = [*cell.packages, *cell.overrides, *(extension.requirement for extension in cell.extensions)]
    packages = dict(map(_name_and_pin, requirements))
    if lock and lock.wheels:
        packages |= lock.wheels.versions
        packages |= {source.name: source.version for source in lock.wheels.extensions}
    return with_packages(stack, packages)


def _has_other_wheels(index: str | None, torch: str, flavour: str) -> bool:
    """Whether the index may serve a build that is not PyTorch's own."""
    if not index or index.endswith(f"/{flavour}"):
        return False
    release = releases.release(torch)
    return not (release and release.pypi == flavour)


def with_extensions(stack: Stack, cell: Cell) -> Stack:
    architectures = tuple(f"sm_{capability.replace('.', '')}" for capability in cell.capabilities)
    return replace(
        stack,
        extensions=tuple(extension.name for extension in cell.extensions),
        compiled_for=architectures if cell.extensions else (),
    )


def with_packages(stack: Stack, packages: dict[str, str | None]) -> Stack:
    """Adds packages. Those that hold torch or one of its CUDA libraries set its version too."""
    libraries = dict(stack.libraries)
    cuda_major = (stack.cuda or "")[:2]
    for name, version in packages.items():
        match = _LIBRARY_WHEEL.fullmatch(name)
        if match and match["cuda"] in (None, cuda_major):
            libraries[match["library"]] = version or ""
    torch = packages.get("torch") or stack.torch
    return replace(stack, torch=torch, libraries=libraries, packages=stack.packages | packages)


def as_found(stack: Stack, result: Result) -> Stack:
    """The stack with the versions that a run found installed."""
    environment = result.environment
    if not environment.torch:
        return stack
    binaries = _mapping((environment.model_extra or {}).get("binaries"))
    stack = replace(stack, cuda=environment.cuda or "cpu", python=environment.python or stack.python)
    stack = with_packages(stack, {**environment.packages, "torch": environment.torch})
    stack = replace(stack, libraries=stack.libraries | _libraries_in_use(binaries))
    # Only an image's own run tells of its base: a venv has none, and a substitute is another.
    if result.scope == "image" and binaries:
        stack = replace(stack, glibc=_text(binaries.get("glibc")) or stack.glibc)
        stack = replace(stack, base_cuda=_text(binaries.get("base_cuda")))
        if binaries.get("require_cuda"):
            stack = replace(stack, requirement=BaseRequirement.parse(str(binaries["require_cuda"])))
        stack = replace(stack, compat_branch=_compat_branch(binaries, stack))
    return stack


def _compat_branch(binaries: dict[str, Any], stack: Stack) -> int | None:
    if "cuda_compat" in binaries:
        return next(iter(versions.numbers(_text(binaries["cuda_compat"]) or "")), None)
    # A result that does not tell is of an image that kept it. A base admits older branches for that library's sake.
    if stack.requirement and stack.requirement.older:
        return cuda.toolkit_branch(stack.requirement.cuda)
    return stack.compat_branch


def _libraries_in_use(binaries: dict[str, Any]) -> dict[str, str]:
    uses = _mapping(binaries.get("uses"))
    recorded = {name: _mapping(uses.get(name)).get("version") for name in LIBRARIES}
    return {name: str(version) for name, version in recorded.items() if version}


def _text(value: Any) -> str | None:
    return str(value) if value else None


@cache
def _name_and_pin(requirement: str) -> tuple[str, str | None]:
    exact = re.search(r"==([\d.]*\d)(?![\d.])", requirement.partition(";")[0])
    return requirement_name(requirement), exact[1] if exact else None


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _newest_patch(torch: str) -> str:
    release = releases.release(torch)
    if release and release.patches and torch == release.series:
        return f"{torch}.{release.patches[-1]}"
    return torch
