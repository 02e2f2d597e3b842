"""On which drivers that are too old for torch an image may still run, through the libcuda of its base."""

from typing import NamedTuple

from builder.facts import cuda, gpus
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.verdicts.software import Stack


class Library(NamedTuple):
    branch: int  # of the driver that it stands in for
    older: frozenset[int]  # the host's branches that it is made for


def library_of(stack: Stack) -> Library | None:
    """The library in the image, if the facts say which drivers it serves."""
    toolkit = cuda.ngc(stack.base or "").get("cuda")
    branch = cuda.toolkit_branch(toolkit) if toolkit else None
    if toolkit and branch:
        # NGC's images always keep theirs, and name no branches.
        return Library(branch, cuda.older_branches(toolkit.partition(".")[0]))
    if stack.compat_branch and stack.requirement and stack.requirement.older:
        return Library(stack.compat_branch, stack.requirement.older)
    return None


def kept_branches(stack: Stack, gpu: Gpu, floor: str) -> list[int]:
    """The driver branches below `floor` on which this GPU can use the image's library."""
    return _served(library_of(stack), gpu, floor)


def lost_branches(stack: Stack, gpu: Gpu, floor: str) -> list[int]:
    """Those for which the image dropped a library that this GPU could have used."""
    branch = cuda.toolkit_branch(stack.requirement.cuda) if stack.requirement else None
    if library_of(stack) or not (branch and stack.requirement and stack.requirement.older):
        return []
    return _served(Library(branch, stack.requirement.older), gpu, floor)


def _served(library: Library | None, gpu: Gpu, floor: str) -> list[int]:
    is_data_centre = gpu.is_data_centre if gpu.model else gpus.geforce_of(gpu.capability) is None
    if library is None or not is_data_centre or library.branch < numbers(floor)[0]:
        return []
    last = cuda.last_branch(gpu.capability)
    if last and library.branch > last:  # the library is of a branch without the GPU
        return []
    # The host's kernel module still has to know the GPU.
    usable = range(cuda.gpu_branch(gpu.capability) or 0, numbers(floor)[0])
    return sorted(branch for branch in library.older if branch in usable)
