"""The combinations of a block's axes, with what each leaves unsaid filled in."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from builder.facts import ranges, releases, versions
from builder.facts.values import DEFAULT, LATEST, PREINSTALLED
from builder.matrix import names
from builder.matrix.cells import Base
from builder.matrix.floating import Choice, Question
from builder.matrix.schema import Block

Labels = dict[str, str | None]  # a value for each axis


@dataclass(frozen=True)
class Point:
    base: str | None
    cuda: str | None
    torch: str
    python: str | None
    is_latest: bool = False
    unsaid: frozenset[str] = field(default=frozenset(), compare=False)  # the axes that follow from torch
    question: Question | None = field(default=None, compare=False)
    choice: Choice | None = field(default=None, compare=False)  # None beside a question that nothing answers

    @property
    def labels(self) -> Labels:
        """What names and exclusions see. A `latest` cell shows nothing that a new release would change."""
        labels = {axis: getattr(self, axis) for axis in names.AXES}
        if self.is_latest:
            return labels | dict.fromkeys(self.unsaid, DEFAULT) | {"torch": LATEST}
        return labels


def size(block: Block) -> int:
    """How many points there are at least."""
    return math.prod(map(len, _axis_values(block)))


def _axis_values(block: Block) -> list[list[str | None]]:
    return [getattr(block, axis) or [None] for axis in names.AXES]


@dataclass
class Points:
    block: Block  # over its defaults
    written: Block  # without them
    bases: dict[str, Base | None]
    requires_python: str | None
    answer: Callable[[Question], list[Choice]]

    def all(self) -> list[Point]:
        points = []
        for base, cuda, torch, python in itertools.product(*_axis_values(self.block)):
            assert torch
            if torch == PREINSTALLED:
                points.append(self._preinstalled(base, cuda, python))
            else:
                points += self._with_wheel(base, self._flavour(base, cuda), torch, python)
        return list(dict.fromkeys(points))

    def _preinstalled(self, base: str | None, cuda: str | None, python: str | None) -> Point:
        if cuda == DEFAULT or (base and not self.written.cuda):
            cuda = None
        base = base or cuda
        if not self.written.python:
            declared = self.bases.get(base or "")
            python = declared.python if declared else None
        return Point(base, cuda, PREINSTALLED, python)

    def _flavour(self, base: str | None, cuda: str | None) -> str | None:
        """The flavour that the block names, perhaps through its base or index. None leaves it to the default index."""
        if cuda:
            return None if cuda == DEFAULT else cuda
        index_folder = (self.block.index_url or "").rpartition("/")[2]
        return versions.flavour(base or "") or versions.flavour(index_folder)

    def _with_wheel(self, base: str | None, cuda: str | None, torch: str, python: str | None) -> list[Point]:
        absent = {"cuda": not cuda, "base": not (base or cuda), "python": not python}
        unsaid = frozenset(axis for axis in absent if absent[axis])
        if not _is_floating(torch, cuda):
            release = releases.release(torch)
            if release and not cuda:
                cuda = release.pypi_flavour(self.block.platform)
            python = python or ranges.default_python(torch, self.requires_python)
            return [Point(base or cuda, cuda, torch, python, unsaid=unsaid)]

        requires_python = None if python else self.requires_python
        question = Question(torch, cuda, python, requires_python, self.block.platform, self.block.index_url)
        choices = self.answer(question)
        is_latest = torch == LATEST
        if question.is_range:
            listed = set(map(versions.minor, self.block.torch or ()))
            choices = [choice for choice in choices if versions.minor(choice.torch) not in listed]
        elif not choices:
            return [Point(base or cuda, cuda, torch, python, is_latest, unsaid, question)]
        return [
            Point(base or choice.cuda, choice.cuda, choice.torch, choice.python, is_latest, unsaid, question, choice)
            for choice in choices
        ]


def _is_floating(torch: str, cuda: str | None) -> bool:
    if torch == LATEST or ranges.is_range(torch):
        return True
    is_unknown = releases.release(torch) is None and versions.numbers(torch) >= ranges.OLDEST_TORCH
    return is_unknown and not cuda
