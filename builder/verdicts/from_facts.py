"""What stands between a stack and a GPU: missing kernels, an old driver, the base's own demands, glibc."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from builder.facts import cuda, kernels, releases
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.matrix.cells import Target
from builder.results.reasons import Reason, first_few
from builder.verdicts import base_checks, forward_compatibility
from builder.verdicts.kernel_coverage import Coverage
from builder.verdicts.software import Stack
from builder.verdicts.verdict import THROUGH_LIBRARY


@dataclass
class Outlook:
    """What the facts say of a stack on a target."""

    obstacles: list[Reason] = field(default_factory=list)  # it cannot work
    risks: list[Reason] = field(default_factory=list)  # it can work only with its base's help
    unknowns: list[Reason] = field(default_factory=list)  # the facts do not say
    notes: list[Reason] = field(default_factory=list)


def outlook(
    stack: Stack, target: Target, inspected: list[Coverage] | None = None, *, in_image: bool = False
) -> Outlook:
    """Checks the stack against the target. Kernels that were `inspected` take the place of the facts' list.

    Only `in_image` does the base's forward-compatibility library count in its favour.
    """
    expected = Outlook()
    _check_glibc(stack, expected)
    if target.gpu is None:
        if inspected is None and not _is_in_facts(stack):
            text = f"{stack.title} is not in torchmatrix's data, and has not been probed."
            expected.unknowns.append(Reason("no-facts", text))
        return expected
    if stack.cuda == "cpu":
        expected.obstacles.append(Reason("no-kernels", f"{stack.title} is a CPU build, with no GPU kernels."))
        return expected

    if inspected:
        ptx_toolkits = _inspected_kernels(target.gpu, inspected, stack, expected)
    else:
        ptx_toolkits = _predicted_kernels(target.gpu, stack, expected)
        _check_extensions(stack, target.gpu, expected)
    _check_host(stack, target.gpu, target.driver, expected)
    _check_driver(stack, target.gpu, target.driver, ptx_toolkits, expected, in_image=in_image)
    return expected


def _is_in_facts(stack: Stack) -> bool:
    if not stack.torch:
        return False
    return bool(releases.release(stack.torch) or cuda.ngc(stack.base or ""))


def _check_extensions(stack: Stack, gpu: Gpu, expected: Outlook) -> None:
    if stack.compiled_for and not kernels.fit(stack.compiled_for, gpu.capability):
        text = f"Its extensions are compiled for other GPUs; add {_name(gpu)} to its targets."
        expected.unknowns.append(Reason("not-a-target", text))


def _check_glibc(stack: Stack, expected: Outlook) -> None:
    floor = releases.glibc_floor(stack.torch, stack.flavour) if stack.torch and stack.is_release else None
    if floor and stack.glibc and numbers(stack.glibc) < numbers(floor):
        expected.obstacles.append(
            Reason("glibc", f"{stack.title} needs glibc {floor}, and the base has {stack.glibc}.")
        )


def _check_host(stack: Stack, gpu: Gpu, driver: str | None, expected: Outlook) -> None:
    """Checks for a host or a driver that the GPU never has."""
    if gpu.platform not in (None, stack.platform):
        expected.notes.append(
            Reason("platform", f"The {gpu} comes with an Arm host, which needs `platform: {gpu.platform}`.")
        )
    last = cuda.last_branch(gpu.capability)
    if last and driver and numbers(driver)[0] > last:
        text = f"Branch {last} is the last to support the {gpu}, so driver {driver} cannot run it."
        expected.obstacles.append(Reason("driver-too-new", text, cuda.source(f"last-branch-{last}")))


def _name(gpu: Gpu) -> str:
    return f"the {gpu} ({gpu.architecture})" if gpu.model else gpu.architecture


def _predicted_kernels(gpu: Gpu, stack: Stack, expected: Outlook) -> list[str]:
    """Checks the kernels that the facts list. Returns the toolkits whose PTX the driver will have to compile."""
    wheel = (stack.torch or "", stack.flavour, stack.platform)
    architectures = releases.architectures(*wheel) if stack.is_release else None
    if architectures is None:
        _check_unlisted_kernels(gpu, stack, expected)
        return []
    fit = kernels.fit(architectures, gpu.capability)
    if fit is None:
        text = f"{stack.title} has no kernels for {_name(gpu)}, only for {', '.join(architectures)}."
        expected.obstacles.append(Reason("no-kernels", text, releases.architectures_source(*wheel)))
    elif fit == "ptx":
        expected.notes.append(Reason("ptx", f"{stack.title} runs on {_name(gpu)} only through PTX, compiled at load."))
        return [stack.cuda or ""]
    return []


def _check_unlisted_kernels(gpu: Gpu, stack: Stack, expected: Outlook) -> None:
    """Without a list of its architectures, all that is known is the oldest GPU that its image or its CUDA supports."""
    image_facts = {} if stack.is_release else cuda.ngc(stack.base or "")
    oldest = image_facts.get("capability") or cuda.oldest_capability(stack.cuda or "")
    if oldest and numbers(gpu.capability) < numbers(oldest):
        text = f"{stack.title} needs compute capability {oldest} or later, so it has no kernels for {_name(gpu)}."
        expected.obstacles.append(Reason("no-kernels", text))
    else:
        text = f"torchmatrix has no data on the kernels of {stack.title}; build and probe it to have them inspected."
        expected.unknowns.append(Reason("no-facts", text))


def _inspected_kernels(gpu: Gpu, inspected: list[Coverage], stack: Stack, expected: Outlook) -> list[str]:
    """Checks the kernels in the binaries. Returns the toolkits whose PTX the driver will have to compile."""
    needed = [file for file in inspected if file.owner in ("torch", "cuda") or file.package in stack.extensions]
    lacking = [file for file in needed if file.fit == "none"]
    incomplete = [file.file for file in inspected if file.fit in ("none", "partial")]
    only_ptx = [file.file for file in inspected if file.fit == "ptx"]
    if lacking:
        first = min(lacking, key=lambda file: file.owner != "torch")
        text = f"{first.file} has no kernels for {_name(gpu)}, only for {', '.join(first.architectures)}."
        expected.obstacles.append(Reason("no-kernels", text))
    elif incomplete:
        text = f"Some kernels of {first_few(incomplete)} were not compiled for {_name(gpu)}."
        expected.notes.append(Reason("some-kernels", text))
    if only_ptx:
        text = f"On {_name(gpu)}, the driver has to compile the PTX of {first_few(only_ptx)}."
        expected.notes.append(Reason("ptx", text))
    return [file.toolkit or stack.cuda or "" for file in needed if file.fit == "ptx"]


def _check_driver(
    stack: Stack, gpu: Gpu, driver: str | None, ptx_toolkits: list[str], expected: Outlook, *, in_image: bool
) -> None:
    cuda_floor = cuda.driver_floor(stack.cuda or "")
    if stack.cuda and cuda_floor is None:
        text = f"torchmatrix has no data on which driver CUDA {stack.cuda} needs."
        expected.unknowns.append(Reason("no-facts", text))
    floors = {f"CUDA {stack.cuda}": cuda_floor, f"The {gpu}": cuda.gpu_branch(gpu.capability)}
    floors |= {f"PTX from CUDA {toolkit}": cuda.toolkit_branch(toolkit) for toolkit in ptx_toolkits}
    known_floors = [(part, str(floor)) for part, floor in floors.items() if floor]
    if not known_floors:
        return
    strictest, floor = max(known_floors, key=lambda pair: numbers(pair[1]))

    if driver is None:
        expected.notes += _driver_range(stack, gpu, floor)
    elif cuda.is_older(driver, floor):
        text = f"{strictest} needs driver {floor} or later, not {driver}."
        if in_image and numbers(driver)[0] in forward_compatibility.kept_branches(stack, gpu, floor):
            text += " It may run through the image's forward-compatibility library, which a venv does not have."
            expected.risks.append(Reason(THROUGH_LIBRARY, text, cuda.source("forward-compatibility")))
        else:
            text += _about_library(stack, gpu, floor)
            expected.obstacles.append(Reason("driver-too-old", text, cuda.source("drivers")))
    else:
        _check_base(stack, gpu, driver, expected)


def _driver_range(stack: Stack, gpu: Gpu, floor: str) -> Iterator[Reason]:
    lowest = base_checks.lowest_driver(stack, gpu, floor)
    text = f"The lowest driver that works is {lowest}.{_about_kept_library(stack, gpu, floor)}"
    yield Reason("driver-floor", text, cuda.source("drivers"))
    last = cuda.last_branch(gpu.capability)
    if last:
        text = f"Branch {last} is the last to support the {gpu}."
        yield Reason("driver-ceiling", text, cuda.source(f"last-branch-{last}"))


def _about_library(stack: Stack, gpu: Gpu, floor: str) -> str:
    lost = ", ".join(map(str, forward_compatibility.lost_branches(stack, gpu, floor)))
    if lost:
        return f" The image drops the base's forward compatibility with {lost}, which `cuda-compat: true` keeps."
    return _about_kept_library(stack, gpu, floor)


def _about_kept_library(stack: Stack, gpu: Gpu, floor: str) -> str:
    kept = ", ".join(map(str, forward_compatibility.kept_branches(stack, gpu, floor)))
    return f" Through forward compatibility the image, but no venv, may also run on {kept}." if kept else ""


def _check_base(stack: Stack, gpu: Gpu, driver: str, expected: Outlook) -> None:
    hindrance = base_checks.hindrance(stack, gpu, driver)
    if hindrance:
        reasons = expected.obstacles if hindrance.is_certain else expected.unknowns
        reasons.append(hindrance.reason)
