"""How NVIDIA's base images keep a GPU from starting: they refuse its driver, or bring a libcuda that it refuses."""

from dataclasses import replace
from typing import NamedTuple

from builder.facts import cuda, gpus
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.results.reasons import Reason
from builder.verdicts.software import Stack

REFUSED = "base-requirement"
FORWARD_COMPATIBILITY = "forward-compatibility"


class Hindrance(NamedTuple):
    reason: Reason
    is_certain: bool


def hindrance(stack: Stack, gpu: Gpu, driver: str) -> Hindrance | None:
    """What the base does to a GPU and driver on which torch itself would run."""
    found = _refusal(stack, gpu, driver) or _forward_compatibility(stack, gpu, driver)
    if found or gpu.model:
        return found
    geforce = gpus.geforce_of(gpu.capability)
    on_geforce = hindrance(stack, geforce, driver) if geforce else None
    if on_geforce is None:
        return None
    text = f"On {driver} the base may start on a data-centre GPU, but not on a GeForce. Name the GPU's model."
    return Hindrance(replace(on_geforce.reason, text=text), is_certain=False)


def lowest_driver(stack: Stack, gpu: Gpu, floor: str) -> str:
    """The first driver from `floor` on that the base does not hinder."""
    asked = cuda.toolkit_branch(stack.requirement.cuda) if stack.requirement else None
    admitted = (stack.requirement and stack.requirement.older) or frozenset()
    turning_points = {asked or 0, stack.compat_branch or 0, *admitted}
    later_branches = sorted(branch for branch in turning_points if branch > numbers(floor)[0])
    drivers = (floor, *map(str, later_branches))
    return next((driver for driver in drivers if not hindrance(stack, gpu, driver)), floor)


def _refusal(stack: Stack, gpu: Gpu, driver: str) -> Hindrance | None:
    if not (stack.requirement and stack.enforces_requirement):
        return None
    admits = stack.requirement.admits(gpu, numbers(driver)[0])
    if admits:
        return None
    is_certain = admits is False
    verb = "refuses" if is_certain else "may refuse"
    text = (
        f"The base asks for a CUDA {stack.requirement.cuda} driver and {verb} to start on {driver}; "
        "use an older or plain Ubuntu base, or set NVIDIA_DISABLE_REQUIRE=1 in `env` and build again."
    )
    if stack.compat_branch and not gpu.is_data_centre:
        text += " Passed to this image as it is, that variable would lead to error 804."
    return Hindrance(Reason(REFUSED, text, cuda.source("images")), is_certain)


def _forward_compatibility(stack: Stack, gpu: Gpu, driver: str) -> Hindrance | None:
    branch = numbers(driver)[0]
    if stack.compat_branch is None or branch >= stack.compat_branch:
        return None
    supported = stack.requirement.older if stack.requirement else None
    is_certain = gpu.is_geforce
    if gpu.is_geforce:
        effect = f"which the {gpu} refuses with error 804"
    elif gpu.is_workstation:
        effect = "which only some workstation cards accept. The others end with error 804"
    elif supported and branch not in supported:
        effect = "which is not made for that branch"
    else:
        return None
    text = (
        f"On driver {driver} the base's forward-compatibility library takes the place of the host's, {effect}; "
        f"update the driver to {stack.compat_branch} or later, or use an image without /usr/local/cuda/compat, "
        "as `cuda-compat: false` builds."
    )
    return Hindrance(Reason(FORWARD_COMPATIBILITY, text, cuda.source("forward-compatibility")), is_certain)
