"""What to do about each reason of a `bad` or `risky` verdict."""

import re
from collections.abc import Sequence
from functools import cache, cached_property

from builder import facts
from builder.facts import cuda, pairs, releases
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.matrix.cells import Target
from builder.results.models import Result
from builder.results.reasons import Reason, failure
from builder.results.suite import is_own
from builder.verdicts import base_checks
from builder.verdicts.known_faults import all_faults
from builder.verdicts.software import Stack
from builder.verdicts.suggestions import Wheels
from builder.verdicts.verdict import THROUGH_LIBRARY, Verdict
from probes.protocol import messages
from probes.protocol.faults.matching import Match
from probes.protocol.faults.model import Fault

NEEDS_CURE = ("bad", "risky")
ANOTHER_IMAGE = "Use an image with another torch or base"
# By the reason's id.
FIXED = {
    "glibc": "Give the cell a base with a newer glibc, such as ubuntu:24.04",
    "resolve-failed": "Change the cell's torch or packages so that their versions agree, and lock it again",
    "build-failed": "Correct what the build's log names, in the matrix or in the package, and build the cell again",
}


class Cures:
    """The cures of one image. `results` are its newest, whose failed probes hold advice."""

    def __init__(self, stack: Stack, results: Sequence[Result], own_faults: Sequence[Fault] = ()) -> None:
        self._stack = stack
        self._results = results
        self._own_faults = own_faults
        # The site asks about hundreds of targets, which share their reasons.
        self._fault_cure = cache(self._find_fault_cure)
        self._probe_cure = cache(self._find_probe_cure)
        self._driver_cure = cache(self._find_driver_cure)

    def of(self, verdict: Verdict, target: Target) -> tuple[str | None, ...]:
        """A sentence for each reason, or None for one that only informs or whose cure stands above it."""
        if verdict.verdict not in NEEDS_CURE:
            return (None,) * len(verdict.reasons)
        cures: list[str | None] = []
        for reason in verdict.reasons:
            cure = self.of_reason(reason, target)
            sentence = f"{cure.rstrip('.')}." if cure else None
            cures.append(None if sentence in cures else sentence)
        if not any(cures):
            cures[0] = f"{ANOTHER_IMAGE}."
        return tuple(cures)

    def of_reason(self, reason: Reason, target: Target) -> str | None:
        if reason.id in FIXED:
            return FIXED[reason.id]
        if reason.id == "no-kernels" and target.gpu:
            return self._kernels(reason, target.gpu)
        if reason.id in ("driver-too-old", THROUGH_LIBRARY) and target.gpu:
            return self._driver_cure(reason, target.gpu)
        if reason.id == "driver-too-new" and target.gpu:
            return f"Go back to a driver of branch {cuda.last_branch(target.gpu.capability)}"
        if reason.id == base_checks.REFUSED and target.gpu:
            return self._admitted_driver(target.gpu, target.driver)
        if reason.id == base_checks.FORWARD_COMPATIBILITY:
            return _told_in(reason)
        if "/" in reason.id:
            return self._probe_cure(reason)
        if reason.id in self._faults:
            return self._fault_cure(reason.id, target.gpu)
        if reason.id.startswith("pair-"):
            return self._pair(reason)
        return None

    @cached_property
    def _faults(self) -> dict[str, Fault]:
        """Those that versions alone can predict. Others share their ids with the reasons above."""
        return {fault.id: fault for fault in all_faults(self._own_faults) if fault.known_in}

    def _kernels(self, reason: Reason, gpu: Gpu) -> str:
        file = reason.text.partition(" ")[0]
        if self._stack.extensions and ".so" in file and not file.startswith(("libtorch", "libcu")):
            return f"Compile it for compute capability {gpu.capability}: add that GPU to the cell's targets"
        return torch_for(gpu.capability, self._stack.platform)

    def _find_driver_cure(self, reason: Reason, gpu: Gpu) -> str:
        """The reason names what CUDA or the GPU needs. The base may ask for more, and the GPU's support may end."""
        named = re.search(r"driver (\d+(?:\.\d+)*) or later", reason.text)
        if named is None:
            return "Update the driver, or use an image built for an older CUDA"
        lowest = base_checks.lowest_driver(self._stack, gpu, named[1])
        last = cuda.last_branch(gpu.capability)
        if last and numbers(lowest)[0] > last:
            return f"Use an image built for an older CUDA, since no driver after {last} supports this GPU"
        update = f"Update the driver to {lowest}"
        is_gpus_own = lowest == str(cuda.gpu_branch(gpu.capability))
        return update if is_gpus_own else f"{update}, or use an image built for an older CUDA"

    def _admitted_driver(self, gpu: Gpu, driver: str | None) -> str:
        other_base = "an image whose base has an older CUDA"
        admitted = base_checks.lowest_driver(self._stack, gpu, driver) if driver else None
        last = cuda.last_branch(gpu.capability)
        if admitted is None or admitted == driver or (last and numbers(admitted)[0] > last):
            return f"Use {other_base}"
        return f"Update the driver to {admitted}, or use {other_base}"

    def _find_probe_cure(self, reason: Reason) -> str:
        """The advice that the probe gave. The reason's text may have lost it, being only the message's start."""
        advice = [line for line in self._advice_behind(reason) if line.startswith(messages.CURE)]
        if advice:
            return ". ".join(line.removeprefix(messages.CURE).rstrip(".") for line in advice)
        quoted = re.search(rf"{messages.CURE}(.+?)(?: {messages.REPORT}|$)", reason.text)
        if quoted:
            return quoted[1]
        if is_own(reason.id):
            return f"Mend what {reason.id} reports, or use an image in which it passes"
        return f"Use an image in which {reason.id} passes, or waive it if your work does not need what it checks"

    def _advice_behind(self, reason: Reason) -> list[str]:
        """Of the very failure that the reason tells. The probe may have failed in another way on other hardware."""
        for result in reversed(self._results):
            for probe in result.probes:
                if probe.id == reason.id and probe.failed and reason.text.endswith(failure(probe).text):
                    return messages.split(probe.message)[1]
        return []

    def _find_fault_cure(self, fault_id: str, gpu: Gpu | None) -> str:
        fault = self._faults[fault_id]
        cure = Match(fault, self._stack.on(Target("", gpu))).cure
        if cure:
            return cure.text
        if fault.probes:
            return f"{ANOTHER_IMAGE}, or rule the fault out by running the probes on this hardware"
        return ANOTHER_IMAGE

    def _pair(self, reason: Reason) -> str | None:
        for pair in pairs.about(self._stack.torch or "", self._stack.cuda):
            if reason.id == f"pair-{pair.package}" and pair.text in reason.text:
                return pair.fix or f"Use {pair.package}{pair.works}"
        return None


def without_cure(text: str, cure: str | None) -> str:
    """A reason's text, less the end that would repeat the cure beside it."""
    if not cure:
        return text
    head, has_advice, _ = text.partition(f" {messages.CURE}")
    if has_advice:
        return f"{head.rstrip('.')}."
    head, _, tail = text.rpartition("; ")
    if tail.lower() == cure.lower():
        return f"{head}."
    return text.removesuffix(f" {cure}")


def _told_in(reason: Reason) -> str | None:
    """The cure that ends the reason's own sentence."""
    _, has_cure, cure = reason.text.rpartition("; ")
    return cure[0].upper() + cure[1:] if has_cure else None


@cache
def torch_for(capability: str, platform: str) -> str:
    """Which of PyTorch's wheels have kernels for a compute capability, or else what it takes to get some."""
    any_gpu = Gpu(None, capability)
    fitting = [wheel for wheel in Wheels().made_for(any_gpu) if wheel.has_kernels(capability, platform)]
    if not fitting:
        return from_source(capability)
    newest, oldest = fitting[0], fitting[-1]
    ends = " to ".join(dict.fromkeys(f"{wheel.torch} ({wheel.flavour})" for wheel in (oldest, newest)))
    return f"Use a torch with {any_gpu.architecture} kernels: PyTorch's wheels have them from {ends}"


def from_source(capability: str) -> str:
    """What it takes on a GPU for which PyTorch has no wheel."""
    majors = facts.load("cuda")["majors"]
    able = [major for major, entry in majors.items() if numbers(entry["capability"]) <= numbers(capability)]
    if not able:
        return "Use a newer GPU"
    setting = f"TORCH_CUDA_ARCH_LIST={capability}"
    if len(able) < len(majors):
        return f"Build a torch that supports CUDA {able[-1]} from source with {setting}, or use a newer GPU"
    return f"Build torch from source with {setting}, or try a release after {releases.newest().series}"
