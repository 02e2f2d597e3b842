"""A matrix that rebuilds the reported environment, or why there is none."""

import json
import re
from dataclasses import dataclass, field

from builder.diagnose.explain.environment import Environment
from builder.diagnose.explain.obstacles import blockers
from builder.diagnose.explain.scenarios import Scenario, is_another_build, is_release
from builder.facts import cuda, releases, versions
from builder.facts.ranges import DEFAULT_PYTHON, OLDEST_PYTHON, OLDEST_TORCH
from builder.verdicts import base_checks, software
from builder.verdicts.software import Stack
from builder.verdicts.suggestions import PLAIN_BASE
from probes.protocol.faults.conditions import LIBRARIES

PINNED = ("numpy", "torchvision", "torchaudio")
PUBLISHERS = ("nvcr.io/nvidia/", "nvidia/cuda:", "pytorch/pytorch:", "ubuntu:", "debian:", "python:")


@dataclass(frozen=True)
class Reproduction:
    matrix: str | None
    notes: list[str] = field(default_factory=list)


def reproduce(environment: Environment, cases: list[Scenario]) -> Reproduction:
    if len(environment.fields["torch"].candidates) > 1:
        return Reproduction(None, ["The report gives several versions of torch. Paste one environment at a time."])
    # Of several GPUs, the one that fails.
    cases = sorted(cases, key=lambda case: not blockers(case.stack, case.target))
    case = next((case for case in cases if not _why_not(environment, case)), cases[0])
    reason = _why_not(environment, case)
    if reason:
        return Reproduction(None, [reason])
    stack = case.stack
    notes = [f"It assumes that {condition}." for condition in case.assumed.values()]
    image = stack.base or _stand_in(case)
    base: dict[str, object] = {"image": image}
    block: dict[str, object] = {"name": "reported", "base": "reported"}
    if not stack.base:
        notes.append(f"The report names no base, so {image} stands in.")
    elif not image.startswith(PUBLISHERS):
        notes.append("The base is the report's own. Building runs it, so first check that you trust it.")
    if case.keeps_base_torch:
        block["torch"] = "preinstalled"
    else:
        block |= {"cuda": stack.flavour, "torch": _public(stack), "python": _python(stack, notes)}
        block |= _packages(stack)
        for name in PINNED:
            flavour = (stack.packages.get(name) or "").partition("+")[2]
            if flavour not in ("", stack.flavour):
                notes.append(f"The reported {name} is built for {flavour}. A matrix takes it from torch's index.")
        if is_another_build(environment):
            notes.append("PyTorch's Linux wheel stands in for the reported build.")
    if any(reason.id == "forward-compatibility" for reason in blockers(stack, case.target)):
        block["cuda-compat"] = "true"  # else the build would cure the fault
    if stack.platform != releases.X86_64:
        block["platform"] = stack.platform
    if "fast-jl" in stack.packages:
        _add_fast_jl(case, base, block, notes)
    lines = ["version: 1", "bases:", f"  reported: {_flow(base)}", *_targets(environment, case), "matrix:"]
    lines += [f"  {' ' if index else '-'} {key}: {_flow(value)}" for index, (key, value) in enumerate(block.items())]
    return Reproduction("\n".join(lines) + "\n", notes)


def _stand_in(case: Scenario) -> str:
    """NVIDIA's base for the reported CUDA, unless that would keep the reported machine from starting."""
    image = cuda.image(case.stack.cuda or "") or PLAIN_BASE
    on_it = software.of_release(_public(case.stack), case.stack.flavour, image)
    gpu, driver = case.target.gpu, case.target.driver
    return PLAIN_BASE if gpu and driver and base_checks.hindrance(on_it, gpu, driver) else image


def _public(stack: Stack) -> str:
    return (stack.torch or "").partition("+")[0]


def _why_not(environment: Environment, case: Scenario) -> str | None:
    stack = case.stack
    if stack.torch and versions.numbers(stack.torch) < OLDEST_TORCH:
        return f"torch {stack.torch} is too old: a matrix takes 1.13 or later."
    if case.keeps_base_torch:
        return None
    if not stack.torch:
        return "The report does not give torch's version."
    if environment.systems & {"macOS", "ROCm"}:
        return "A matrix builds Linux images, for CUDA or the CPU."
    if "Jetson" in environment.systems:
        return "A matrix builds images for servers and desktops, not for a Jetson."
    if not is_release(stack.torch):
        return f"torch {stack.torch} is not a release, and the report names no image that is known to hold it."
    if not stack.flavour:
        return "The report does not say which CUDA its torch was built for."
    return releases.why_no_wheel(_public(stack), stack.flavour, _python(stack, []))


def _python(stack: Stack, notes: list[str]) -> str:
    release = releases.release(stack.torch or "")
    python = versions.minor(stack.python or "")
    if python and versions.numbers(python) >= OLDEST_PYTHON and (not release or release.supports_python(python)):
        return python
    of_base = cuda.ngc(stack.base or "").get("python")
    chosen = of_base if of_base and release and release.supports_python(of_base) else DEFAULT_PYTHON
    why = f"{python} does not suit the probes or this torch" if python else "the report settles on none"
    notes.append(f"Python {chosen} stands in, since {why}.")
    return chosen


def _packages(stack: Stack) -> dict[str, object]:
    """The block's `packages` and `overrides`: only what bears on torch's numbers. Nothing else is installed."""

    def pin(name: str) -> str | None:
        version = re.fullmatch(r"(\d+(?:\.\d+)+)(?:\+\w+)?", stack.packages.get(name) or "")
        return f"{name}=={version[1]}" if version else None

    packages = {name: pin(name) for name in PINNED}
    overrides = []
    # The lock would hold NumPy below 2 for such a torch, and so hide the fault.
    forbids_numpy_2 = any(
        constraint.requirement == "numpy<2" for constraint in releases.forgotten_constraints(stack.torch or "")
    )
    if forbids_numpy_2 and packages["numpy"] and versions.numbers(stack.packages["numpy"] or "") >= (2,):
        overrides.append(packages["numpy"])
        packages["numpy"] = "numpy"
    usual = releases.libraries(_public(stack), stack.flavour, stack.platform)
    for library in LIBRARIES:
        name = f"nvidia-{library}-cu{(stack.cuda or '')[:2]}"
        requirement = pin(name)
        if requirement and usual.get(library) not in (None, stack.packages[name]):
            overrides.append(requirement)
    listed = {"packages": list(filter(None, packages.values())), "overrides": overrides}
    return {key: value for key, value in listed.items() if value}


def _add_fast_jl(case: Scenario, base: dict[str, object], block: dict[str, object], notes: list[str]) -> None:
    stack = case.stack
    version = stack.packages["fast-jl"] or ""
    is_pinned = re.fullmatch(r"\d+(\.\d+)+", version)
    compiler = cuda.image(stack.cuda or "", "devel")
    if not (compiler or case.keeps_base_torch) or versions.numbers(stack.cuda or "") >= (13,):
        notes.append("fast_jl is left out: no image that torchmatrix knows compiles it for this torch.")
    elif versions.numbers(stack.torch or "") < (2,) and not is_pinned:
        notes.append("fast_jl is left out: its current release needs torch 2.0. Add the old one under `extensions`.")
    else:
        block["extensions"] = [f"fast-jl=={version}" if is_pinned else "fast-jl"]
        if not case.keeps_base_torch:
            base["build"] = compiler


def _targets(environment: Environment, case: Scenario) -> list[str]:
    gpu = case.target.gpu
    if gpu is None:
        return []
    target = {"gpu": str(gpu)}
    if case.target.driver:
        target["driver"] = case.target.driver
    own_gpus = environment.sheet.own_gpus
    used = {model: capability for model, capability in own_gpus.items() if str(gpu).startswith(model)}
    lines = [f"gpus: {_flow(used)}"] if used else []
    return [*lines, "targets:", f"  reported: {_flow(target)}"]


def _flow(value: object) -> str:
    """The value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return str(value) if re.fullmatch(r"[A-Za-z][\w ./=-]*", str(value)) else json.dumps(value)
