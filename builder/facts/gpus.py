"""GPU names, read as people and drivers write them."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from builder import facts
from builder.errors import suggestion

# These share their base model's capability, but are other hardware.
VARIANTS = r"((?:[ _-]?(?:ti|super|d|laptop)(?![a-z0-9]))*)"
OTHER_MAKERS = r"\b(amd|radeon|instinct|intel|arc|apple|tpu|ascend)\b"
# With one of these, a name as short as A2 or T4 is a GPU's. The last starts the names of Azure's GPU machines.
SAYS_GPU = r"nvidia|tesla|geforce|quadro|\b(grid|gpus?|n[cdv]\d+[a-z]*)\b"
# What may stand beside such a name without them: a count, the memory, a vGPU's profile or the form.
DETAIL = r"\d{1,3}(x|[abcqg]|gi?b|e)?|x\d{1,2}|gi?b|pcie|sxm\d?|nvl(ink)?|hbm\w*|tensor|core"


@dataclass(frozen=True)
class Gpu:
    model: str | None  # None stands for any GPU of the capability
    capability: str

    def __str__(self) -> str:
        return self.model or self.architecture

    @cached_property
    def architecture(self) -> str:
        return "sm_" + self.capability.replace(".", "")

    @cached_property
    def platform(self) -> str | None:
        return "linux/arm64" if self.model in facts.load("gpus")["arm"] else None

    @cached_property
    def is_geforce(self) -> bool:
        return re.match(r"GTX|Titan|RTX \d0[5-9]0", self.model or "") is not None

    @cached_property
    def is_workstation(self) -> bool:
        return not self.is_geforce and (self.model or "").startswith(("RTX", "Quadro", "GV100"))

    @property
    def is_data_centre(self) -> bool:
        """Whether it is of the GPUs that all support forward compatibility."""
        return self.model is not None and not (self.is_geforce or self.is_workstation)


@cache
def known_models() -> dict[str, str]:
    """The capability of each model."""
    capabilities: dict[str, str] = {}
    for capability, models in facts.load("gpus")["capabilities"].items():
        capabilities |= dict.fromkeys(models, capability)
    return capabilities


@cache
def geforce_of(capability: str) -> Gpu | None:
    """A GeForce card of that capability, if there is one."""
    cards = (Gpu(model, capability) for model in facts.load("gpus")["capabilities"].get(capability, ()))
    return next((card for card in cards if card.is_geforce), None)


@cache
def _pattern(model: str) -> re.Pattern[str]:
    words = [re.escape(word) for word in model.lower().split()]
    name = "[ _-]?".join(words)
    if words[0] == "rtx" and re.fullmatch(r"a\d{4}", words[-1]):
        name = f"(?:rtx[ _-]?)?{words[-1]}"
    return re.compile(rf"(?<![a-z0-9])(?:tesla|nvidia|geforce)?{name}{VARIANTS}(?![a-z0-9])")


def find_model(text: str, extra: dict[str, str] | None = None) -> Gpu | None:
    """The most specific model in a name that a driver reported."""
    return _split(text, extra)[0]


def _split(text: str, extra: dict[str, str] | None) -> tuple[Gpu | None, str]:
    """The most specific model that `text` holds, and the rest of the text."""
    models = known_models() | (extra or {})
    # Without this, these would be read as the Turing cards of the same numbers.
    text = re.sub(r"rtx[ _-]?(\d000)[ _-]?(?:pro|blackwell)\b", r"rtx pro \1", text.lower())
    for model in sorted(models, key=len, reverse=True):
        # Compiling every model's pattern would slow each command's start.
        if model.lower().split()[-1] not in text:
            continue
        match = _pattern(model).search(text)
        if match:
            variants = re.findall("ti|super|d|laptop", match[1])
            gpu = Gpu(" ".join([model, *(word.title() for word in variants)]), models[model])
            return gpu, f"{text[: match.start()]} {text[match.end() :]}"
    return None, text


def in_cloud_machine(text: str) -> Gpu | None:
    """The GPU of `p4d.24xlarge`, `ml.g5.xlarge` or `a2-highgpu-1g`."""
    aws = re.fullmatch(r"(?:ml\.)?(\w+)(?:\.(?:\d*xlarge|metal))?", text.lower())
    google = re.fullmatch(r"(\w+-[a-z]+)(?:-\d+g?(?:-\w+)?)?", text.lower())
    for cloud, match in (("aws", aws), ("google", google)):
        model = facts.load("gpus")[cloud].get(match[1]) if match else None
        if model:
            return Gpu(model, known_models()[model])
    return None


def parse(text: str, extra: dict[str, str] | None = None) -> Gpu | None:
    """Reads what people type: `Tesla V100-SXM2-32GB`, `rtx4090`, `4090`, `sm_86`, `8.6` or `p4d.24xlarge`."""
    text = " ".join(text.lower().split())
    match = re.fullmatch(r"(?:sm|compute)[_ -]?(\d{1,2})(\d)[af]?", text) or re.fullmatch(r"(\d{1,2})\.(\d)", text)
    if match:
        return Gpu(None, f"{int(match[1])}.{match[2]}")
    text = re.sub(r"^\d{1,2} ?x ?", "", text)
    if re.match(r"[1-5]0[5-9]0(?!\d)", text):
        text = ("gtx " if text[0] == "1" else "rtx ") + text
    if extra:
        declared = find_model(text, extra)
        if declared and declared.model in extra:
            return declared
    return in_cloud_machine(text) or _only_gpu_in(text, extra)


def _only_gpu_in(text: str, extra: dict[str, str] | None) -> Gpu | None:
    """The GPU that the text names, as a model or a cloud machine. None if it names several."""
    named, text = _without_cloud_machines(text)
    gpu, rest = _split(text, extra)
    if gpu:
        if _is_by_chance(gpu, text, rest):
            return None
        named |= {gpu, find_model(rest, extra) or gpu}
    return named.pop() if len(named) == 1 else None


def _without_cloud_machines(text: str) -> tuple[set[Gpu], str]:
    """The GPUs of the cloud machines that the text names, and its other words."""
    rented = set()
    others = []
    for word in text.split():
        # Among other words, one as short as P2 or G5 is more often something else.
        gpu = in_cloud_machine(word.strip("(),")) if len(word) > 2 else None
        if gpu:
            rented.add(gpu)
        else:
            others.append(word)
    return rented, " ".join(others)


def _is_by_chance(gpu: Gpu, text: str, rest: str) -> bool:
    """Whether the text only happens to hold the model's name, as `Standard_A2_v2` and `Intel Arc A40` do."""
    words = re.findall("[a-z0-9]+", rest)
    if re.search(OTHER_MAKERS, " ".join(words)):
        return True
    if re.search(SAYS_GPU, text.replace("_", " ")):
        return False
    is_short = re.match(r"[A-Z]\d\d?\b", gpu.model or "") is not None
    if not is_short:
        return False
    has_only_details = all(re.fullmatch(DETAIL, word) for word in words)
    return not (gpu.model in known_models() and has_only_details)


def unknown(text: str, extra: dict[str, str]) -> str:
    """The message for a text that `parse` cannot read."""
    hint = "A compute capability, such as 8.6, works too, and the matrix's `gpus` adds models."
    first, rest = _split(text, extra)
    second = find_model(rest, extra)
    if first and second and first != second:
        return f"{text!r} names both the {first} and the {second}. Name one."
    if first:
        return f"unknown GPU {text!r}. Write the NVIDIA model alone, as `nvidia-smi -L` names it. {hint}"
    return f"unknown GPU {text!r}. {suggestion(text, known_models() | extra)} {hint}"


def is_instance(name: str, capability: str, wanted: Gpu) -> bool:
    """Whether a GPU, as its driver reports it, is the wanted one. An H20 is not an H100."""
    if wanted.model is None:
        return capability == wanted.capability
    reported = find_model(name, {wanted.model: wanted.capability})
    return reported is not None and reported.model == wanted.model and capability == wanted.capability
