"""The smallest change that cures what was found, and nothing else."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from builder.diagnose.explain import commands, companions
from builder.diagnose.explain.environment import Environment
from builder.diagnose.explain.findings import CAUSES, Evidence, Finding
from builder.diagnose.explain.scenarios import as_said, conditional
from builder.diagnose.explain.wheels import Search
from builder.verdicts.software import Stack
from builder.verdicts.suggestions import PLAIN_BASE

# PyTorch's CUDA wheels are not for these.
OTHER_MACHINES = {"macOS", "Jetson", "ROCm", "AMD GPU"}
NO_GPU = (
    "The report says that there is no NVIDIA GPU, so have the code use the device `cpu`. If there is one after all, "
    "install its driver, and then torch, torchvision and torchaudio built for CUDA."
)
# Each is compiled against one torch.
EXTENSIONS = ("fast-jl", "flash-attn", "xformers", "torch-scatter", "torch-sparse", "mmcv", "detectron2", "apex")


@dataclass(frozen=True)
class Step:
    text: str
    avoids: list[str]
    command: str | None = None


def steps(evidence: Evidence, findings: list[Finding]) -> list[Step]:
    """The step against the first cause comes first."""
    causes = [finding for finding in findings if finding.kind in CAUSES]
    names = [finding.id for finding in causes]
    if names == ["cpu-build"] and _has_no_gpu(evidence.environment):
        return [Step(NO_GPU, names)]
    changes = [] if evidence.environment.systems & OTHER_MACHINES else list(_other_torch(evidence, names))
    moves_torch = any(step.command for step in changes)
    cured = {name for step in changes for name in step.avoids}
    for finding in causes:
        comes_with_torch = moves_torch and _companions_of(finding)
        if finding.id not in cured and not comes_with_torch:
            changes += _own_cure(finding, evidence)
    return sorted(_merged(changes), key=lambda step: min(map(names.index, step.avoids)))


def _has_no_gpu(environment: Environment) -> bool:
    is_other_machine = environment.systems & OTHER_MACHINES
    return (
        bool(environment.sheet.claims("no-gpu")) and not environment.fields["gpu"].candidates and not is_other_machine
    )


def _other_torch(evidence: Evidence, found: list[str]) -> Iterator[Step]:
    """Another wheel or driver, for the worst reading of the report."""
    by_wheel = {(case.stack.torch, case.stack.cuda): case for case in reversed(evidence.cases)}
    searches = [Search(evidence, case, found) for case in reversed(by_wheel.values())]
    search = max(searches, key=lambda search: (len(search.blocked), len(search.present)))
    environment = evidence.environment
    wanted = search.blocked + [fault.id for fault in search.present]
    wheel = search.best()
    if wheel:
        left = [fault.id for fault in search.left(wheel)]
        open_keys = {"torch", "cuda"} if len(by_wheel) > 1 else set()
        text = conditional(" ".join(_install(wheel, search, environment)), [search.case], open_keys)
        yield Step(text, [name for name in wanted if name not in left], commands.install_torch(wheel, environment))
        return
    wheel = search.best(any_driver=True)
    if wanted == ["driver-too-old"]:
        text = f"Upgrade {_driver(search.now, search, environment)}. Only a torch before 1.13 can run on this one."
        level = environment.field("level").value
        if level:
            text += f" To keep the driver, install such a torch built for CUDA {level} or older."
        yield Step(text, wanted)
    elif wheel and search.now.torch:
        upgrade = f"Upgrade {_driver(wheel, search, environment)}"
        yield Step(f"No wheel avoids this on the present driver. {upgrade}, and install {wheel.title}.", wanted)
    elif not wheel and "no-kernels" in search.blocked:
        text = "No wheel of torch 1.13 or later has kernels for this GPU. Build torch from source, or use the CPU."
        yield Step(text, search.blocked)


def _install(wheel: Stack, search: Search, environment: Environment) -> Iterator[str]:
    python = f", on Python {wheel.python}" if wheel.python != search.now.python else ""
    yield f"Install torch {wheel.torch} built for CUDA {wheel.cuda}{python}."
    drivers = sorted({target.driver for target in search.targets if target.driver})
    if drivers:
        yield f"It runs on driver {' and '.join(drivers)}."
    elif environment.systems & {"Windows", "WSL"}:
        yield f"It needs a driver in Windows for CUDA {(wheel.cuda or '').partition('.')[0]}."
    else:
        yield f"It needs driver {search.lowest_driver(wheel)} or later."
    if not all(target.gpu for target in search.targets):
        yield "Its kernels could not be checked against the GPU."
    yield from _what_moves_along(wheel, environment)
    if "cpu-build" in search.blocked and not (search.case.target.gpu or drivers):
        yield "Without an NVIDIA GPU, keep torch and have the code use the device `cpu`."
    if search.blocked == ["driver-too-old"]:
        yield f"Or keep torch, and upgrade {_driver(search.now, search, environment)}."
    for fault in search.brought(wheel):
        yield f"That build brings a known fault, which this report does not show: {fault.sentence}"


def _what_moves_along(wheel: Stack, environment: Environment) -> Iterator[str]:
    """What else has to follow torch, and is not in the command."""
    unnamed = [name for name in companions.NAMES if name not in environment.packages]
    if unnamed and not environment.sheet.claims("listing"):
        pins = " ".join(commands.pins(wheel, unnamed))
        pins = re.sub(r"\+\w+", "", pins) if environment.has_condas_torch else pins
        yield f"If {' or '.join(unnamed)} is installed, it has to move too: add {pins}."
    extensions = [name for name in EXTENSIONS if name in environment.packages]
    if extensions:
        yield f"Then reinstall {' and '.join(extensions)} for this torch."


def _driver(wheel: Stack, search: Search, environment: Environment) -> str:
    """Follows "upgrade"."""
    floor = search.lowest_driver(wheel) if wheel.cuda else None
    if environment.systems & {"Windows", "WSL"}:
        return "the driver in Windows" + (f" to one for CUDA {wheel.cuda}" if wheel.cuda else "")
    whose = "the host's driver" if "container" in environment.systems else "the driver"
    return f"{whose} to {floor} or later" if floor else whose


def _own_cure(finding: Finding, evidence: Evidence) -> Iterator[Step]:
    environment = evidence.environment
    names = _companions_of(finding)
    torch = as_said(evidence.cases[0]).stack
    if names and environment.fields["torch"].value and not environment.systems & OTHER_MACHINES:
        names = [name for name in companions.NAMES if name in names or companions.misfit(name, torch)]
        command = commands.install_companions(torch, names, environment)
        if command:
            yield Step(f"Keep torch, and install the {' and '.join(names)} made with it.", [finding.id], command)
            return
    if finding.id == "base-requirement" and finding.kind == "obstacle":
        yield Step(f"Start from a plain base, such as {PLAIN_BASE}: torch's wheel brings its own CUDA.", [finding.id])
    elif finding.id == "driver-too-new" and finding.kind == "obstacle":
        yield Step("Install a driver of the last branch that supports the GPU.", [finding.id])
    elif finding.fix:
        yield _with_a_wheel(finding, evidence) or Step(finding.fix, [finding.id], finding.command)


def _with_a_wheel(finding: Finding, evidence: Evidence) -> Step | None:
    """The table's cure, with the command for it where it is another torch."""
    environment, wanted = evidence.environment, finding.moves_to
    if finding.command or not wanted or "torch" not in wanted.versions or environment.systems & OTHER_MACHINES:
        return None
    if not re.match(r"(?:Use|Upgrade to|Install) (?:a )?torch ", finding.fix or ""):
        return None  # the cure names something smaller first
    case = evidence.cases[0]
    wheel = Search(evidence, case, []).nearest_with(wanted)
    if wheel is None or wheel.python != case.stack.python:
        return None
    text = " ".join([f"{finding.fix} The nearest such torch is {wheel.torch}.", *_what_moves_along(wheel, environment)])
    return Step(text, [finding.id], commands.install_torch(wheel, environment))


def _companions_of(finding: Finding) -> list[str]:
    """torchvision or torchaudio, if the finding is that it does not belong to this torch."""
    return [name for name in companions.NAMES if re.fullmatch(rf"{name}-(?:mismatch|cpu-build|other-cuda)", finding.id)]


def _merged(changes: list[Step]) -> list[Step]:
    """One step for findings that have the same cure."""
    avoided: dict[tuple[str, str | None], list[str]] = {}
    for step in changes:
        avoided.setdefault((step.text, step.command), []).extend(step.avoids)
    return [Step(text, names, command) for (text, command), names in avoided.items() if names]
