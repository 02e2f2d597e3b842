"""Why the reported torch cannot run on the reported machine. That is a cause only where it fits what went wrong."""

import re
from collections.abc import Iterator
from dataclasses import replace

from builder.diagnose.explain import old_releases
from builder.diagnose.explain.findings import Evidence, Finding, Kind
from builder.diagnose.explain.scenarios import Scenario, conditional, is_another_build, is_release
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.matrix.cells import Target
from builder.results.reasons import Reason
from builder.verdicts import from_facts
from builder.verdicts.software import Stack

# Every wheel has kernels for it and it asks for no driver of its own, so it leaves only the driver to judge.
ANY_GPU = Gpu(None, "7.5")
# Obstacles that no other wheel removes. Each leaves torch without a GPU.
NOT_TORCHS = ("base-requirement", "forward-compatibility", "driver-too-new")
KERNELS_RAN = "out of memory|device-side assert"
OLD_DRIVER = r"driver (?:\w{1,10} ){0,3}(?:too old|outdated|out of date|insufficient)|(?:outdated|too old an?) driver"
# How a GPU without kernels fails in CUDA's libraries, which do not say so.
NO_KERNELS = (
    r"CUDA error|CU(?:BLAS|DNN|FFT|SOLVER|SPARSE)_[A-Z_]{1,40}|cuda runtime error|nvrtc|unable to find an engine"
    r"|valid cuDNN algorithm|invalid device function|\bsm_\d\d|CUDA capability|no kernel image"
)


# The driver compiles what PTX there is, which takes many minutes.
STALLS = r"\b(?:hangs?|hanging|stuck|freezes|forever|long time)\b"
# By a capability's major: the first CUDA that compiles for it, and the first torch that was built for it.
FIRST_SUPPORT = {8: ("11.0", "1.7"), 9: ("11.8", "2.0"), 10: ("12.8", "2.7"), 12: ("12.8", "2.7")}


def blockers(stack: Stack, target: Target) -> list[Reason]:
    """Why the stack cannot run there. Without a known GPU, only the driver and glibc are checked."""
    reasons = from_facts.outlook(stack, replace(target, gpu=target.gpu or ANY_GPU)).obstacles
    if not target.gpu:
        reasons = [reason for reason in reasons if reason.id in ("driver-too-old", "glibc")]
    listed = {reason.id for reason in reasons}
    return [*reasons, *(reason for reason in _of_any_build(stack, target) if reason.id not in listed)]


def _of_any_build(stack: Stack, target: Target) -> Iterator[Reason]:
    """What holds for nightlies and old releases too, which the facts do not list."""
    built_for = numbers(stack.cuda or "")
    yield from _old_driver(stack, target)
    first = FIRST_SUPPORT.get(numbers(target.gpu.capability)[0]) if target.gpu else None
    # A build from source, as NVIDIA's are, may hold PTX.
    if not first or not target.gpu or re.search(r"\da0", stack.torch or ""):
        return
    is_old_torch = is_release(stack.torch) and numbers(stack.torch or "") < numbers(first[1])
    if is_old_torch or (built_for and built_for < numbers(first[0])):
        title = stack.title if stack.torch else f"A torch for CUDA {stack.cuda}"
        needs = f"torch {first[1]} or later, built for CUDA {first[0]} or later"
        yield Reason("no-kernels", f"{title} has no kernels for the {target.gpu}, which needs {needs}.")


def _old_driver(stack: Stack, target: Target) -> Iterator[Reason]:
    """Before CUDA 11, each minor version needed a driver of its own."""
    oldest = old_releases.oldest_cuda(stack.torch) if stack.torch and is_release(stack.torch) else None
    toolkit = stack.cuda or oldest or ""
    branch = old_releases.BRANCHES.get(toolkit) if numbers(toolkit) < (11,) else None
    if branch and target.driver and numbers(target.driver)[0] < branch:
        subject = f"CUDA {toolkit}" if stack.cuda else f"Even the CUDA {toolkit} build of torch {stack.torch}"
        yield Reason("driver-too-old", f"{subject} needs driver {branch} or later, not {target.driver}.")


def find(evidence: Evidence) -> Iterator[Finding]:
    if evidence.environment.systems & {"Jetson", "macOS", "AMD GPU"}:
        return  # the facts are of other machines
    met: dict[str, dict[Reason, list[Scenario]]] = {}
    for case in evidence.cases:
        for reason in blockers(case.stack, case.target) if case.stack.cuda != "cpu" else []:
            met.setdefault(reason.id, {}).setdefault(reason, []).append(case)
    if evidence.trouble.gpu_is_seen:
        # A compatibility library lends the old driver what it lacks, and the base did start.
        for name in ("driver-too-old", *NOT_TORCHS):
            met.pop(name, None)
    elif "driver-too-old" not in met and _is_said_to_be_old(evidence):
        yield evidence.without_error(evidence.faults["driver-too-old"], "obstacle")
    for name, reasons in met.items():
        keys = {"base", "torch", "cuda", "gpu"} | (set() if name == "no-kernels" else {"driver"})
        if name == "no-kernels" and _in_every_flavour(evidence.cases):
            keys.remove("cuda")
        text = " ".join(conditional(reason.text, matching, keys) for reason, matching in list(reasons.items())[:3])
        if name == "no-kernels" and is_another_build(evidence.environment) and "only for" in text:
            text += " That is the list of the Linux wheel; this build's may differ."
        is_assumed = "cuda" in keys and all(
            "cuda" in case.assumed for matching in reasons.values() for case in matching
        )
        kind = _kind(name, evidence, is_assumed=is_assumed)
        if name == "no-kernels" and kind == "obstacle" and _may_have_kernels(evidence):
            kind = "possible"
        fault = evidence.faults.get(name)
        finding = evidence.without_error(fault, kind, text) if fault else Finding(name, text, None, kind)
        yield replace(finding, url=next(iter(reasons)).url or finding.url)


def _may_have_kernels(evidence: Evidence) -> bool:
    """Whether kernels seem to have run, or the list is another build's, and torch itself does not complain."""
    report = evidence.trouble.report
    if report.find_any((*evidence.faults["no-kernels"].errors, *evidence.faults["no-kernels"].hints)):
        return False
    is_too_old = any(any(_of_any_build(case.stack, case.target)) for case in evidence.cases)
    return bool(report.find(KERNELS_RAN)) or (is_another_build(evidence.environment) and not is_too_old)


def _in_every_flavour(cases: list[Scenario]) -> bool:
    """Whether the release is too old for the GPU, whatever CUDA it was built for."""
    reasons = (_of_any_build(replace(case.stack, cuda=None), case.target) for case in cases)
    return all(any(reason.id == "no-kernels" for reason in of_case) for of_case in reasons)


def _kind(name: str, evidence: Evidence, *, is_assumed: bool) -> Kind:
    trouble = evidence.trouble
    if name == "glibc":
        fits = trouble.story.find(r"GLIBC_2|No matching distribution found for torch|not a supported wheel") is not None
    elif name == "no-kernels":
        stalls = not trouble.errors and trouble.may_be_of_the_gpu and trouble.story.find(STALLS)
        fits = bool(stalls or trouble.story.find(NO_KERNELS))
    else:
        fits = name in ("driver-too-old", "driver-too-new", "forward-compatibility") and trouble.misses_the_gpu
    if fits:
        return "obstacle"
    if trouble.is_only_an_environment:
        return "possible" if is_assumed else "obstacle"
    if name in ("no-kernels", "driver-too-old") and trouble.may_be_of_the_gpu:
        return "possible"
    return "advisory"


def _is_said_to_be_old(evidence: Evidence) -> bool:
    """Whether the reporter retells torch's warning, and gives no driver that would speak against it."""
    has_driver = any(case.target.driver for case in evidence.cases)
    return not has_driver and evidence.trouble.misses_the_gpu and evidence.trouble.story.find(OLD_DRIVER) is not None
