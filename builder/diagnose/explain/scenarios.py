"""The environments that a report may describe, each with what had to be assumed to complete it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from builder.diagnose.explain import old_releases
from builder.diagnose.explain.environment import Environment, Field, agree
from builder.facts import cuda, gpus, releases, versions
from builder.facts.gpus import Gpu
from builder.matrix.cells import CPU, Target
from builder.verdicts import software
from builder.verdicts.software import Stack
from probes.protocol.faults.conditions import Setting

MOST_OPTIONS = 4

# A value, and the condition under which it holds when the report does not settle it.
Option = tuple[str | None, str | None]
UNKNOWN: Option = (None, None)


@dataclass(frozen=True)
class Scenario:
    """One reading of the report."""

    stack: Stack
    target: Target
    assumed: dict[str, str]  # by field: the condition, worded to follow "if"
    keeps_base_torch: bool


def scenarios(environment: Environment) -> list[Scenario]:
    """Every combination of the values that the report leaves open."""
    wording = "the program uses the {}" if environment.gpus else "the GPU is the {}"
    gpu_options = _options(environment.fields["gpu"], wording)
    machines = list(itertools.product(gpu_options, _drivers(environment)))
    cases = []
    for software_case in _software_cases(environment):
        for (gpu_name, if_gpu), (driver, if_driver) in machines:
            target = Target("reported", _gpu(environment, gpu_name), driver)
            assumed = software_case.assumed | _assumptions(gpu=if_gpu, driver=if_driver)
            cases.append(replace(software_case, target=target, assumed=assumed))
    return cases


def _software_cases(environment: Environment) -> Iterator[Scenario]:
    """Each base, torch and CUDA, on no machine yet."""
    for base, if_base in _options(environment.fields["base"], "the base is {}")[:2]:
        base_torch, base_cuda = _brought_by(base)
        torches = _options(environment.fields["torch"], "torch is {}")
        if base_torch and torches == [UNKNOWN]:
            torches = [(base_torch, f"torch is the {base_torch} that {base} brings")]
        for torch, if_torch in torches:
            keeps_base_torch = _is_the_bases(torch, base, base_torch)
            for toolkit, if_cuda in _cudas(environment, torch, base_cuda if keeps_base_torch else None):
                if keeps_base_torch and if_torch and toolkit == base_cuda:
                    if_cuda = None  # the assumption about torch says so already
                stack = _stack(environment, torch, toolkit, base, keeps_base_torch=keeps_base_torch)
                yield Scenario(stack, CPU, _assumptions(base=if_base, torch=if_torch, cuda=if_cuda), keeps_base_torch)


def _assumptions(**conditions: str | None) -> dict[str, str]:
    return {key: text for key, text in conditions.items() if text}


def _options(field: Field, wording: str) -> list[Option]:
    if field.value:
        return [(field.value, None)]
    claims = (field.candidates or field.hints)[:MOST_OPTIONS]
    return [(claim.value, wording.format(claim.value)) for claim in claims] or [UNKNOWN]


def _drivers(environment: Environment) -> list[Option]:
    options = _options(environment.fields["driver"], "the driver is {}")
    level = environment.field("level").value
    if options != [UNKNOWN] or not level:
        return options
    branch = cuda.toolkit_branch(level) or old_releases.BRANCHES.get(level)
    if branch:
        return [(str(branch), f"the driver is of branch {branch}, as its CUDA level of {level} suggests")]
    return options


def _gpu(environment: Environment, name: str | None) -> Gpu | None:
    known = gpus.find_model(name or "", environment.sheet.own_gpus)
    capability = environment.field("capability").value
    return known or (Gpu(None, capability) if capability else None)


def _brought_by(base: str | None) -> tuple[str | None, str | None]:
    """The torch and CUDA of an image that comes with torch."""
    tag = re.match(r"pytorch/pytorch:(\d\.[\d.]{1,6})-cuda(\d{1,2}\.\d)", base or "")
    if tag:
        return tag[1], tag[2]
    known = cuda.ngc(base or "")
    return known.get("torch"), known.get("cuda")


def _is_the_bases(torch: str | None, base: str | None, base_torch: str | None) -> bool:
    if "nvidia/pytorch:" in (base or "") and not base_torch:
        return torch is None or "a0" in torch
    return bool(torch and base_torch and "+cu" not in torch and agree(torch, base_torch))


def _cudas(environment: Environment, torch: str | None, of_base: str | None) -> list[Option]:
    field = environment.cuda_of(torch)
    if field.candidates:
        return _options(field, "torch's CUDA is {}")
    if environment.systems & {"macOS", "ROCm"} or re.search(r"\+(rocm|xpu)", torch or ""):
        return [UNKNOWN]
    guesses = list(_cuda_guesses(environment, torch, field, of_base))
    best = [(value, text) for strength, value, text in guesses if strength == guesses[0][0]]
    return [*best[:MOST_OPTIONS]] or [UNKNOWN]


def _cuda_guesses(
    environment: Environment, torch: str | None, field: Field, of_base: str | None
) -> Iterator[tuple[str, str, str]]:
    """Kinds of evidence, the strongest first, each with a CUDA and its condition."""
    release = releases.release(torch or "")

    def exists(toolkit: str) -> bool:
        return release is None or not release.lacks_flavour(versions.flavour(toolkit) or "")

    if any(hint.value == "cpu" for hint in field.hints):
        yield "cpu", "cpu", "torch is a CPU build"
    if of_base:
        yield "base", of_base, f"torch is the base's own, built for CUDA {of_base}"
    for name, version in environment.packages.items():
        if re.fullmatch(r"nvidia-cuda-runtime(-cu\d\d)?", name) and version and exists(versions.minor(version)):
            yield "runtime", versions.minor(version), f"torch's CUDA is the {versions.minor(version)} of {name}"
    if "Windows" in environment.systems and _is_from_pypi(environment, torch):
        yield "windows", "cpu", "torch is PyPI's wheel for Windows"
    rows = environment.sheet.claims("toolkit") if environment.has_condas_torch else []
    if environment.field("available").value == "False" and not environment.has_condas_torch:
        yield from _old_guesses(environment, torch)
    for claim in [*field.hints, *(row for row in rows if row.source == "cudatoolkit")]:
        if claim.value != "cpu" and exists(claim.value):
            yield "text", claim.value, f"torch's own CUDA is the {claim.value} on line {claim.line}"
    if release and is_release(torch) and not is_another_build(environment):
        toolkit = versions.toolkit(release.pypi_flavour(_platform(environment)))
        built = "the CPU" if toolkit == "cpu" else f"CUDA {toolkit}"
        yield "default", toolkit, f"torch is PyPI's wheel, built for {built}"
    elif "no kernel image" in environment.sheet.lower:
        yield from _old_guesses(environment, torch)


def _old_guesses(environment: Environment, torch: str | None) -> Iterator[tuple[str, str, str]]:
    """For a torch before 1.13 that cannot use the GPU. The CUDA that people name beside it is the system's."""
    of_pypi = old_releases.pypi_cuda(torch or "")
    if not of_pypi or is_another_build(environment):
        return
    rows = [row for row in environment.sheet.claims("toolkit") if row.source == "cudatoolkit"]
    for row in rows:
        yield "old", row.value, f"torch's own CUDA is the {row.value} on line {row.line}"
    if not rows:
        yield "old", of_pypi, f"torch is PyPI's wheel, built for CUDA {of_pypi}"


def _is_from_pypi(environment: Environment, torch: str | None) -> bool:
    """Whether it was installed without an index, or pip lists it without a `+cu121`, which people leave out."""
    if environment.has_condas_torch or environment.field("available").value == "True":
        return False
    sources = {claim.source for claim in environment.fields["torch"].candidates}
    is_listed_bare = re.fullmatch(r"[\d.]+", torch or "") and sources - {"prose"}
    return bool(is_listed_bare or environment.sheet.claims("from-pypi"))


def is_another_build(environment: Environment) -> bool:
    """Whether torch is not the Linux wheel that the facts describe."""
    return environment.has_condas_torch or bool(environment.systems & {"Windows", "Jetson"})


def is_release(torch: str | None) -> bool:
    return re.fullmatch(r"[\d.]+(\+(cpu|cu\d+))?", torch or "") is not None


def _platform(environment: Environment) -> str:
    return "linux/arm64" if "arm64" in environment.systems else releases.X86_64


def _stack(
    environment: Environment, torch: str | None, toolkit: str | None, base: str | None, *, keeps_base_torch: bool
) -> Stack:
    if keeps_base_torch and cuda.ngc(base or ""):
        stack = software.of_base(base or "")
    else:
        flavour = versions.flavour(toolkit or "") or "cpu"
        stack = software.of_release((torch or "").partition("+")[0], flavour, base, _platform(environment))
        if not is_release(torch) or "Jetson" in environment.systems:
            stack = replace(stack, is_release=False, libraries={})
        elif is_another_build(environment):
            stack = replace(stack, libraries={})
    glibc = environment.field("glibc").value
    python = environment.fields["python"].value or stack.python
    stack = replace(stack, torch=torch, cuda=toolkit, python=python, glibc=glibc or stack.glibc)
    stack = replace(stack, compat_branch=cuda.compat_branch(base or ""))  # the reporter's image is not one of ours
    return software.with_packages(stack, environment.packages)


def as_said(case: Scenario) -> Scenario:
    """The scenario without a CUDA that was only assumed. An assumption may suggest a fault, but never rules one out."""
    if "cuda" not in case.assumed:
        return case
    return replace(case, stack=replace(case.stack, cuda=None, libraries={}))


def setting(environment: Environment, stack: Stack, target: Target) -> Setting:
    """What a fault's conditions are checked against, with all that the report adds to the stack."""
    known = stack.on(target)
    read = {name: environment.field(name).value for name in ("nvcc", "gcc", "rocm", "nccl")}
    more = {name: version for name, version in read.items() if version}
    return replace(known, versions={**more, **known.versions}, systems=known.systems | environment.systems)


def conditional(sentence: str, matching: list[Scenario], keys: set[str]) -> str:
    """Names the assumptions about `keys` that the sentence rests on."""
    conditions = []
    for key in ("base", "torch", "cuda", "gpu", "driver"):
        texts = list(dict.fromkeys(case.assumed.get(key) for case in matching))
        if key in keys and None not in texts:
            conditions.append(" or ".join(filter(None, texts)))
    return f"If {', and '.join(conditions)}: {sentence}" if conditions else sentence
