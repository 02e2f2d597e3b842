"""Gathers the cells of all blocks, less the exclusions, each under a name of its own."""

from dataclasses import dataclass, field

from builder.facts import ranges, versions
from builder.facts.values import DEFAULT
from builder.matrix import names
from builder.matrix.blocks import Expansion
from builder.matrix.cells import Cell
from builder.matrix.floating import Answers, Choice, Question
from builder.matrix.points import Labels, Point
from builder.matrix.schema import Exclusion
from builder.util.yaml_file import Document


@dataclass
class CellList:
    document: Document
    exclusions: dict[int, Exclusion]  # by their index in `exclude`
    answers: Answers | None  # None until they are needed
    cells: list[Cell] = field(default_factory=list)
    questions: dict[Question, list[str]] = field(default_factory=dict)
    _taken: dict[str, Point] = field(default_factory=dict)
    _used: set[int] = field(default_factory=set)

    @property
    def open_questions(self) -> list[Question]:
        return [question for question in self.questions if question not in (self.answers or {})]

    def add(self, expansion: Expansion) -> None:
        for point in expansion.points(self._answer):
            name = expansion.name(point)
            matching = {index for index, rule in self.exclusions.items() if _excludes(rule, point, name)}
            if matching:
                self._used |= matching
                continue
            if name:
                # Names become folders, and some file systems ignore case.
                first = self._taken.setdefault(name.lower(), point)
                if first is not point:
                    hint = _name_hint(point.labels, first.labels)
                    expansion.complain("name", f"two cells are named {name!r}. {hint}")
            cell = expansion.cell(name, point)
            if cell:
                self.cells.append(cell)
            if cell and point.question:
                self.questions[point.question].append(cell.name)

    def check_exclusions(self) -> None:
        if any(question.is_range for question in self.open_questions):
            return  # they may be meant for releases that only the index knows
        for index in self.exclusions.keys() - self._used:
            self.document.complain(("exclude", index), "this exclusion matches no cell. Correct it or remove it.")

    def _answer(self, question: Question) -> list[Choice]:
        if self.answers is None:
            from builder.matrix import frozen_releases  # most matrices never need its models

            self.answers = frozen_releases.read(self.document.path.parent)
        self.questions.setdefault(question, [])
        return self.answers[question] if question in self.answers else question.guess()


def _excludes(exclusion: Exclusion, point: Point, name: str | None) -> bool:
    labels = point.labels | {"name": name}

    def matches(key: str) -> bool:
        value = labels[key] or ""
        listed = getattr(exclusion, key)
        if key in ("torch", "python"):
            return any(_is_within(value, entry) for entry in listed)
        return value in listed or (key == "cuda" and key in point.unsaid and DEFAULT in listed)

    keys = exclusion.model_fields_set
    return bool(keys) and all(map(matches, keys))


def _is_within(version: str, entry: str) -> bool:
    if not ranges.is_range(entry):
        return versions.starts_with(version, entry)
    numbers = versions.numbers(version)
    return bool(numbers) and ".".join(map(str, numbers)) in ranges.specifier(entry)


def _name_hint(labels: Labels, other: Labels) -> str:
    if labels == other:
        return "Remove one, or give it a `name` of its own."
    template = "{{ cuda }}-torch{{ torch }}" if labels["torch"] != other["torch"] else names.DEFAULT
    if labels["torch"] == other["torch"]:
        template = names.default_template(labels) if labels["cuda"] else template
    if labels["base"] != other["base"]:
        template = "{{ base }}-" + template.removeprefix("{{ cuda }}-")
    if labels["python"] != other["python"]:
        template += "-py{{ python }}"
    return f'Tell them apart with a template, such as name: "{template}"'
