"""GPU names, read as people and drivers write them."""

import re
from dataclasses import dataclass
from functools import cache

from builder import facts
from builder.errors import suggestion

# These share their base model's capability, but are other hardware.
VARIANTS = r"((?:[ _-]?(?:ti|super|d|laptop)(?![a-z0-9]))*)"


@dataclass(frozen=True)
class Gpu:
    model: str | None  # None stands for any GPU of the capability
    capability: str

    def __str__(self) -> str:
        return self.model or self.architecture

    @property
    def architecture(self) -> str:
        return "sm_" + self.capability.replace(".", "")

    @property
    def platform(self) -> str | None:
        return "linux/arm64" if self.model in facts.load("gpus")["arm"] else None

    @property
    def is_geforce(self) -> bool:
        return re.match(r"GTX|Titan|RTX \d0[5-9]0", self.model or "") is not None


@cache
def known_models() -> dict[str, str]:
    return {model: capability for capability, models in facts.load("gpus")["capabilities"].items() for model in models}


@cache
def _pattern(model: str) -> re.Pattern[str]:
    words = [re.escape(word) for word in model.lower().split()]
    name = "[ _-]?".join(words)
    if words[0] == "rtx" and re.fullmatch(r"a\d{4}", words[-1]):
        name = f"(?:rtx[ _-]?)?{words[-1]}"
    return re.compile(rf"(?<![a-z0-9])(?:tesla|nvidia|geforce)?{name}{VARIANTS}(?![a-z0-9])")


def find_model(text: str, extra: dict[str, str] | None = None) -> Gpu | None:
    """The most specific model that `text` names."""
    models = known_models() | (extra or {})
    # Without this, these would be read as the Turing cards of the same numbers.
    text = re.sub(r"rtx[ _-]?(\d000)[ _-]?(?:pro|blackwell)\b", r"rtx pro \1", text.lower())
    for model in sorted(models, key=len, reverse=True):
        # Compiling every model's pattern would slow each command's start.
        if model.lower().split()[-1] in text and (match := _pattern(model).search(text)):
            variants = re.findall("ti|super|d|laptop", match[1])
            return Gpu(" ".join([model, *(word.title() for word in variants)]), models[model])
    return None


def parse(text: str, extra: dict[str, str] | None = None) -> Gpu | None:
    """Reads `Tesla V100-SXM2-32GB`, `rtx4090`, `4090`, `sm_86` or `8.6`."""
    text = " ".join(text.lower().split())
    match = re.fullmatch(r"(?:sm|compute)[_ -]?(\d{1,2})(\d)[af]?", text) or re.fullmatch(r"(\d{1,2})\.(\d)", text)
    if match:
        return Gpu(None, f"{int(match[1])}.{match[2]}")
    if re.match(r"[1-5]0[5-9]0(?!\d)", text):
        text = ("gtx " if text[0] == "1" else "rtx ") + text
    return find_model(text, extra)


def unknown(text: str, extra: dict[str, str]) -> str:
    hint = "A compute capability, such as 8.6, works too, and the matrix's `gpus` adds models."
    return f"unknown GPU {text!r}. {suggestion(text, known_models() | extra)} {hint}"


def is_instance(name: str, capability: str, wanted: Gpu) -> bool:
    """Whether a GPU, as its driver reports it, is the wanted one. An H20 is not an H100."""
    if wanted.model is None:
        return capability == wanted.capability
    found = find_model(name, {wanted.model: wanted.capability})
    return found is not None and found.model == wanted.model and capability == wanted.capability
