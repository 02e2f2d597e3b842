"""Values of `torch` that only an index can settle: `latest`, a range, and a release that the facts do not know."""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from builder.facts import bases, ranges, releases, versions
from builder.facts.releases import Release
from builder.facts.values import LATEST


@dataclass(frozen=True)
class Choice:
    """A release that answers a question, with all that would otherwise come from the facts, which change."""

    torch: str
    cuda: str
    python: str
    on_default_index: bool
    base: str  # this and `build` serve where the matrix names no base
    build: str

    @classmethod
    def of(cls, torch: str, cuda: str, python: str, *, on_default_index: bool) -> "Choice":
        return cls(torch, cuda, python, on_default_index, *bases.built_in(cuda))

    def __str__(self) -> str:
        return f"{self.torch} ({self.cuda})"


@dataclass(frozen=True)
class Question:
    """Which releases does this `torch` stand for? Cells that ask the same share the answer."""

    torch: str
    cuda: str | None  # None takes the default index's flavour
    python: str | None  # None takes the best that has a wheel and meets `requires_python`
    requires_python: str | None
    platform: str
    index_url: str | None

    @property
    def is_range(self) -> bool:
        return ranges.is_range(self.torch)

    @property
    def wanted(self) -> SpecifierSet:
        floor = SpecifierSet(">=" + ".".join(map(str, ranges.OLDEST_TORCH)))
        if self.torch == LATEST:
            return floor
        if self.is_range:
            return floor & ranges.specifier(self.torch)
        is_series = len(versions.numbers(self.torch)) == 2
        return SpecifierSet(f"=={self.torch}.*" if is_series else f"=={self.torch}")

    @property
    def pythons(self) -> tuple[str, ...]:
        return (self.python,) if self.python else ranges.pythons(self.requires_python)

    @property
    def conditions(self) -> str:
        """What a wheel must fit, in words."""
        parts = [self.cuda] if self.cuda else []
        if self.python or self.requires_python:
            parts.append(f"Python {self.python or self.requires_python}")
        return ", ".join([*parts, self.platform])

    @property
    def caveat(self) -> str:
        return (
            f"`torch: {self.torch}` is not locked yet, so its cells are guessed from the releases up to "
            f"{releases.newest().series}. `lock` asks the index."
        )

    def guess(self) -> list[Choice]:
        """The answer by the facts alone, oldest first. Only a range's can be empty."""
        choices = []
        for release in releases.releases().values():
            version = ranges.newest_known(release, self.wanted)
            python = next(filter(release.supports_python, self.pythons), None)
            if version and python and not (self.cuda and release.lacks_flavour(self.cuda)):
                choices.append(self._guessed(release, ranges.as_written(version, self.wanted), python))
        if self.is_range:
            return choices
        # The index may well have what the facts lack, so there must be a cell to lock.
        newest = releases.newest()
        torch = newest.series if self.torch == LATEST else self.torch
        python = next(iter(self.pythons), ranges.DEFAULT_PYTHON)
        return choices[-1:] or [self._guessed(newest, torch, python)]

    def _guessed(self, release: Release, torch: str, python: str) -> Choice:
        usual = release.pypi_flavour(self.platform)
        return Choice.of(torch, self.cuda or usual, python, on_default_index=self.cuda in (None, usual))


Answers = dict[Question, list[Choice]]
