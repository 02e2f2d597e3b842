"""The picker's answers as the JSON that the scripts read. Equal values are stored once, and referred to by number."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from builder import facts
from builder.facts import gpus
from builder.facts.gpus import Gpu
from builder.matrix.cells import CPU, Target
from builder.report import commands
from builder.report.fault_pages import FaultLinks
from builder.report.markup import clean, safe_link, source_name
from builder.report.picker import Answer, Picker
from builder.report.picker_images import GEFORCE_NAME, NAME, WORKSTATION_NAME, Image
from builder.results.reasons import Reason
from builder.verdicts.cures import without_cure
from builder.verdicts.remedies import Remedy
from builder.verdicts.verdict import Verdict

Value = TypeVar("Value", bound=Hashable)


class Numbering(Generic[Value]):
    """Gives equal values one number."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def number(self, value: Value) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def values(self) -> list[Value]:
        return list(self._numbers)


class VerdictTables:
    """A verdict has reasons, each with its links and its cure."""

    def __init__(self, links: FaultLinks) -> None:
        self._links = links
        self._verdicts = Numbering[tuple[str, str, str, tuple[int, ...]]]()
        self._reasons = Numbering[tuple[Reason, str | None]]()
        self._numbers: dict[int, tuple[Verdict, int]] = {}  # by identity, since many drivers share one verdict

    def add(self, image: Image, verdict: Verdict, target: Target) -> int:
        if id(verdict) not in self._numbers:
            cured = zip(verdict.reasons, image.cures.of(verdict, target), strict=True)
            self._numbers[id(verdict)] = verdict, self._number(verdict, tuple(map(self._reasons.number, cured)))
        return self._numbers[id(verdict)][1]

    def add_without_reasons(self, verdict: Verdict) -> int:
        return self._number(verdict, ())

    def data(self) -> dict[str, Any]:
        reasons = [self._reason_data(reason, cure) for reason, cure in self._reasons.values()]
        return {"verdicts": self._verdicts.values(), "reasons": reasons}

    def _number(self, verdict: Verdict, reasons: tuple[int, ...]) -> int:
        return self._verdicts.number((verdict.verdict, verdict.evidence, verdict.scope, reasons))

    def _reason_data(self, reason: Reason, cure: str | None) -> list[str | None]:
        link = safe_link(reason.url)
        link_name = source_name(link) if link else None
        page = self._links.page(reason.id, reason.url)
        return [_text(without_cure(reason.text, cure)), link, link_name, page, _text(cure) if cure else None]


class AnswerTables:
    """A sheet has an answer for each driver, and an answer has images with their verdicts, and remedies."""

    def __init__(self, picker: Picker, links: FaultLinks) -> None:
        self._picker = picker
        self._verdicts = VerdictTables(links)
        self._answers = Numbering[tuple[tuple[tuple[int, int], ...], tuple[int, ...]]]()
        self._remedies = Numbering[tuple[str, str | None, str | None, str | None]]()
        self._block = cache(lambda wheel: wheel.block(picker.matrix.cells))

    def sheet(self, answers: Iterable[Answer], targets: Iterable[Target]) -> list[int]:
        return [self._add_answer(answer, target) for answer, target in zip(answers, targets, strict=True)]

    def data(self) -> dict[str, Any]:
        return {"answers": self._answers.values(), "remedies": self._remedies.values(), **self._verdicts.data()}

    def _add_answer(self, answer: Answer, target: Target) -> int:
        shown = [answer.closest] if answer.closest else answer.best
        entries = []
        for position, (image, verdict) in enumerate(shown):
            if position == 0:
                entries.append((image, self._verdicts.add(self._picker.images[image], verdict, target)))
            else:
                entries.append((image, self._verdicts.add_without_reasons(verdict)))
        return self._answers.number((tuple(entries), tuple(map(self._add_remedy, answer.remedies))))

    def _add_remedy(self, remedy: Remedy) -> int:
        block = self._block(remedy.wheel) if remedy.wheel else None
        return self._remedies.number((remedy.text, remedy.driver, remedy.cell, block))


class PickerData:
    """What all pages share, and what each cell's page adds."""

    def __init__(self, picker: Picker, advice: commands.Commands) -> None:
        self._picker = picker
        self._commands = advice
        self._links = FaultLinks(picker.matrix.faults)
        models = [gpu for gpu in picker.gpus if gpu.model]
        # A variant, such as an RTX 4070 Ti, is another GPU than its base model.
        self._variants = {str(gpu): picker.representative(Gpu(f"{gpu} variant", gpu.capability)) for gpu in models}
        bare = [Gpu(None, gpu.capability) for gpu in models]
        self._named = {str(gpu): picker.representative(gpu) for gpu in (*picker.gpus, *bare)}
        representatives = dict.fromkeys([*self._named.values(), *self._variants.values()])
        self._targets = {
            gpu: [Target("", gpu, driver) for driver in (None, *picker.drivers)] for gpu in representatives
        }

    def shared(self) -> dict[str, Any]:
        picker = self._picker
        tables = AnswerTables(picker, self._links)
        sheets = {CPU.name: tables.sheet([picker.answer(CPU)], [CPU])}
        for gpu, targets in self._targets.items():
            sheets[_key(gpu)] = tables.sheet(picker.answers_by_driver(gpu), targets)
        return {
            "drivers": ["", *picker.drivers],
            "menu": [(title, list(map(str, group))) for title, group in picker.groups().items()],
            "gpus": {CPU.name: CPU.name} | {name: _key(gpu) for name, gpu in self._named.items()},
            "variants": {name: _key(gpu) for name, gpu in self._variants.items()},
            "spellings": _spellings(picker.matrix.gpus),
            "sheets": sheets,
            "images": [self._image_data(image) for image in picker.images],
            **tables.data(),
        }

    def of_cell(self, images: Sequence[Image]) -> dict[str, Any]:
        """The verdicts of a cell's images on every GPU and driver."""
        tables = VerdictTables(self._links)
        shown = []
        for image in images:
            sheets = {CPU.name: [tables.add(image, image.judge.verdict(CPU), CPU)]}
            for gpu, targets in self._targets.items():
                verdicts = zip(image.verdicts_on(gpu), targets, strict=True)
                sheets[_key(gpu)] = [tables.add(image, verdict, target) for verdict, target in verdicts]
            shown.append({"sheets": sheets, "cell": image.choice.cell, "digest": image.choice.digest})
        return {"drivers": ["", *self._picker.drivers], "images": shown, **tables.data()}

    def _image_data(self, image: Image) -> dict[str, Any]:
        choice = image.choice
        shown = {"cell": choice.cell, "torch": choice.torch, "cuda": choice.cuda, "digest": choice.digest}
        data: dict[str, Any] = {key: clean(value) if value else value for key, value in shown.items()}
        data["command"] = self._commands.start(image, uses_gpu=True).data()
        data["cpu_command"] = self._commands.start(image, uses_gpu=False).data()
        return data


def _key(gpu: Gpu) -> str:
    """The name of a representative's sheet."""
    return f"{gpu.model or ''}/{gpu.capability}".replace(NAME, "*")


def _text(text: str) -> str:
    return clean(text).replace(GEFORCE_NAME, NAME).replace(WORKSTATION_NAME, NAME)


def _spellings(own_models: dict[str, str]) -> dict[str, Any]:
    """What gpus.js needs in order to read a name as `gpus.parse` does."""
    known = facts.load("gpus")
    return {
        "models": list(gpus.known_models() | own_models),
        "own": list(own_models),
        "aws": list(known["aws"].items()),
        "google": list(known["google"].items()),
        "variants": gpus.VARIANTS,
        "otherMakers": gpus.OTHER_MAKERS,
        "saysGpu": gpus.SAYS_GPU,
        "detail": gpus.DETAIL,
    }
