"""The known faults and obstacles that a report meets, the likeliest cause first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from builder.diagnose.explain.environment import Environment
from builder.diagnose.explain.scenarios import Scenario
from builder.facts.faults import Conditions, Fault, Setting
from builder.facts.gpus import Gpu
from builder.matrix.cells import Target
from builder.results.blocking import any_blocks
from builder.results.reasons import Reason
from builder.verdicts import from_facts
from builder.verdicts.software import Stack

Kind = Literal["symptom", "obstacle", "versions", "resembles", "conflict", "possible", "advisory"]
ORDER = get_args(Kind)
# Every wheel has kernels for it and it asks for no driver of its own, so it leaves only the driver to judge.
ANY_GPU = Gpu(None, "7.5")
# What a report speaks of when it is about what a probe does, by a word of the probe's id.
TOPICS = {
    "attention": r"scaled_dot_product|sdpa",
    "avg_pool2d": r"(?<!adaptive_)avg_pool2d|\bAvgPool2d",
    "bfloat16": r"bfloat16 ... matmul ... mkldnn\.enabled|\bon (?:the )?cpu",
    "collectives": r"all_?reduce|nccl ?(?:error|warn)",
    "compile": r"torch\.compile|inductor",
    "convolution": r"conv3d",
    "eigh": r"eigh\b|eigvalsh|syevd",
    "fast_jl": r"fast[-_]jl|\btrak|CudaProjector",
    "fft": r"\bi?r?fft|stft|cufft(?:_| error)",
    "fp8": r"_scaled_mm",
    "fused": r"\bSGD\b ... \bfused\b",
    "gather": r"\bgloo\b ... \bgather\b",
    "graphed": r"make_graphed_callables",
    "inverse": r"inverse|linalg\.inv|\bmagma\b(?!-)",
    "lstsq": r"lstsq",
    "ranges": r"\barange\b",
    "resampling": r"adaptive_?avg_?pool",
    "solve": r"linalg\.solve|lu_solve|lu_factor",
    "store": r"compare_set",
    "threads": r"\bDataParallel|ThreadPool|multi-?thread ... linalg|inverse",
}
DEPENDS_ON = {"torch": ("torch",), "python": (), "driver": ("driver",), "gpu": ("gpu",), "capability": ("gpu",)}


@dataclass(frozen=True)
class Finding:
    id: str
    text: str
    url: str | None
    kind: Kind
    fix: str | None = None


def blockers(stack: Stack, target: Target) -> list[Reason]:
    """Why the stack cannot run there. Without a known GPU, only the driver and glibc are checked."""
    if target.gpu:
        return from_facts.outlook(stack, target).obstacles
    obstacles = from_facts.outlook(stack, replace(target, gpu=ANY_GPU)).obstacles
    return [reason for reason in obstacles if reason.id in ("driver-too-old", "glibc")]


def is_advisory(fault: Fault) -> bool:
    """Whether it is a corner case, which says little about a report that only shares its versions."""
    if fault.advisory:
        return True
    return fault.device == "cpu" or (bool(fault.probe) and not any(any_blocks(None, glob) for glob in fault.probe))


def holds(fault: Fault, stack: Stack, target: Target) -> bool | None:
    """Whether the fault matches. None if that depends on something unknown."""
    return False if fault.device == "cuda" and stack.cuda == "cpu" else fault.applies(stack.on(target))


def find(environment: Environment, cases: list[Scenario], faults: Sequence[Fault]) -> list[Finding]:
    text = environment.sheet.text
    by_id: dict[str, Finding] = {}
    topical = {fault.id for fault in faults if _is_on_topic(fault, text)}
    for fault in faults:
        finding = _of_fault(fault, cases, shows=fault.shows_in(text), on_topic=fault.id in topical)
        if finding:
            by_id[fault.id] = finding
    for obstacle in _obstacles(environment, cases):
        # The error text and the versions tell of the same thing.
        same = by_id.get(obstacle.id)
        by_id[obstacle.id] = replace(same, text=f"{same.text} {obstacle.text}") if same else obstacle
    return sorted(by_id.values(), key=lambda finding: (ORDER.index(finding.kind), finding.id not in topical))


def _is_on_topic(fault: Fault, text: str) -> bool:
    words = {word for glob in fault.probe for word in re.findall(r"\w+", glob)}
    return fault.model_copy(update={"errors": [TOPICS[word] for word in words & TOPICS.keys()]}).shows_in(text)


def _of_fault(fault: Fault, cases: list[Scenario], *, shows: bool, on_topic: bool) -> Finding | None:
    """How the report meets the fault, if at all. `shows` says that it holds the fault's error text."""
    fix = fault.fix.rstrip(".") + "." if fault.fix else fault.fix

    def finding(kind: Kind, text: str) -> Finding:
        return Finding(fault.id, text, fault.url, kind, fix)

    matching = [case for case in cases if holds(fault, case.stack, case.target)]
    # An assumption may suggest a fault, but never rules one out.
    open_in = [case for case in map(_as_said, cases) if holds(fault, case.stack, case.target) is None]
    if shows and (matching or open_in or not fault.when):
        return finding("symptom", fault.sentence)
    if shows:
        return finding("resembles", f"The error fits, but not the known versions or GPU: {fault.sentence}")
    if matching:
        keys = {key for conditions in fault.when for name in conditions.model_fields_set for key in _needs(name)}
        names_the_gpu = not fault.advisory and any(conditions.gpu for conditions in fault.when)
        is_minor = is_advisory(fault) and not on_topic and not names_the_gpu
        return finding("advisory" if is_minor else "versions", conditional(fault.sentence, matching, keys))
    if fault.advisory and not on_topic:
        return None
    for case in open_in:
        setting = case.stack.on(case.target)
        for conditions in fault.when:
            if conditions.hold(setting) is None and _is_hinted(conditions, setting, on_topic=on_topic):
                missing = [name for name, answer in _answers(conditions, setting).items() if answer is None]
                return finding("possible", f"{fault.sentence} Not known here: {', '.join(missing)}.")
    return None


def _as_said(case: Scenario) -> Scenario:
    """The scenario without a CUDA that was only assumed."""
    if "cuda" not in case.assumed:
        return case
    return replace(case, stack=replace(case.stack, cuda=None, libraries={}))


def _needs(condition: str) -> tuple[str, ...]:
    """The fields that a fault's condition is read from."""
    return () if condition == "packages" else DEPENDS_ON.get(condition, ("base", "torch", "cuda"))


def _answers(conditions: Conditions, setting: Setting) -> dict[str, bool | None]:
    """Whether each condition holds by itself."""
    names = sorted(conditions.model_fields_set - {"packages"})
    single = {name: Conditions.model_construct(**{name: getattr(conditions, name)}) for name in names}
    single |= {name: Conditions(packages={name: wanted}) for name, wanted in conditions.packages.items()}
    return {name: condition.hold(setting) for name, condition in single.items()}


def _is_hinted(conditions: Conditions, setting: Setting, *, on_topic: bool) -> bool:
    """Whether all packages that the fault needs are in play, and something in the report points to it."""
    answers = _answers(conditions, setting)
    if conditions.packages:
        return all(answers[name] for name in conditions.packages)
    return on_topic or bool(answers.get("gpu"))


def conditional(sentence: str, matching: list[Scenario], keys: set[str]) -> str:
    """Names the assumptions about `keys` that the sentence rests on."""
    conditions = []
    for key in ("base", "torch", "cuda", "gpu", "driver"):
        texts = list(dict.fromkeys(case.assumed.get(key) for case in matching))
        if key in keys and None not in texts:
            conditions.append(" or ".join(filter(None, texts)))
    return f"If {', and '.join(conditions)}: {sentence}" if conditions else sentence


def _obstacles(environment: Environment, cases: list[Scenario]) -> Iterator[Finding]:
    met: dict[str, dict[Reason, list[Scenario]]] = {}
    for case in cases:
        for reason in blockers(case.stack, case.target):
            met.setdefault(reason.id, {}).setdefault(reason, []).append(case)
    for name, reasons in met.items():
        keys = {"base", "torch", "cuda", "gpu"} | (set() if name == "no-kernels" else {"driver"})
        text = " ".join(conditional(reason.text, matching, keys) for reason, matching in list(reasons.items())[:3])
        if name == "no-kernels" and environment.systems & {"conda", "Windows"} and "only for" in text:
            text += " That is the list of the Linux wheel; this build's may differ."
        yield Finding(name, text, next(iter(reasons)).url, "obstacle")
