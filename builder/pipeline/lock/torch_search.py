"""Finds the releases that `latest` or a range stands for today."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.facts import ranges, releases, versions
from builder.facts.values import PLATFORMS
from builder.matrix.blocks import PYTORCH_INDEX
from builder.matrix.floating import Choice, Question
from builder.matrix.project import Project
from builder.pipeline.lock.torch_index import TorchIndex
from builder.util.progress import Task

# The base is not known yet, since it follows from the answer. The lock checks its glibc afterwards.
GLIBC = "2_39"

Offer = tuple[Version, str]  # with the best Python that it has a wheel for


@dataclass
class Search:
    project: Project
    question: Question
    task: Task

    def choices(self) -> list[Choice]:
        """One for each series, oldest first. Only a range has more than one."""
        question = self.question
        if question.index_url:
            choices = self._on(question.index_url, question.wanted)
        elif question.cuda:
            choices = self._of_flavour(question.cuda)
        else:
            choices = self._on(None, question.wanted)
        choices.sort(key=lambda choice: Version(choice.torch))
        return choices if question.is_range else choices[-1:]

    def _of_flavour(self, cuda: str) -> list[Choice]:
        """Takes from the default index what that has in this flavour, and the rest from PyTorch's."""
        wanted = self.question.wanted
        here: list[releases.Release] = []
        elsewhere: list[releases.Release] = []
        for release in releases.releases().values():
            (here if release.pypi_flavour(self.question.platform) == cuda else elsewhere).append(release)
        offered = self._on(None, _without(wanted, (release.series for release in elsewhere)), any_flavour=True)
        choices = [choice for choice in offered if choice.cuda == cuda]

        # Many places reach only the default index, so PyTorch's is asked only if it can add something.
        missing = [choice.torch for choice in offered if choice.cuda != cuda]
        for release in elsewhere:
            if ranges.newest_known(release, wanted) and not release.lacks_flavour(cuda):
                missing.append(release.series)
        if choices and not self.question.is_range:
            newest = max(versions.numbers(choice.torch) for choice in choices)
            missing = [torch for torch in missing if versions.numbers(torch) > newest]
        if choices and not missing:
            return choices
        settled = [*(release.series for release in here), *(versions.minor(choice.torch) for choice in choices)]
        lacking = [release.series for release in elsewhere if release.lacks_flavour(cuda)]
        return choices + self._on(f"{PYTORCH_INDEX}/{cuda}", _without(wanted, settled + lacking))

    def _on(self, url: str | None, wanted: SpecifierSet, *, any_flavour: bool = False) -> list[Choice]:
        question = self.question
        index = TorchIndex(self.project, url, f"{PLATFORMS[question.platform]}-manylinux_{GLIBC}", self.task)
        every_series = question.is_range or any_flavour
        offers = self._offers(index, wanted, every_series=every_series)
        may_be_nightly = question.index_url or wanted.prereleases
        if not offers and may_be_nightly and not question.is_range:
            offers = self._offers(index, wanted, every_series=False, prereleases=True)
        choices = []
        for version, python in offers:
            cuda = question.cuda if url and question.cuda else self._flavour(index, version, python)
            if versions.flavour(cuda):  # there are also wheels for ROCm and XPU
                torch = ranges.as_written(version.public, question.wanted)
                choices.append(Choice.of(torch, cuda, python, on_default_index=url is None))
        return choices

    def _offers(
        self, index: TorchIndex, wanted: SpecifierSet, *, every_series: bool, prereleases: bool = False
    ) -> list[Offer]:
        """The newest version of each series, or at least of the newest one."""
        offers = []
        for python in self.question.pythons:
            while True:
                version = index.newest(wanted, python, prereleases=prereleases)
                if version is None:
                    break
                offers.append((version, python))
                if every_series:
                    wanted = _without(wanted, [f"{version.major}.{version.minor}"])
                else:
                    wanted &= f">={version.major}.{version.minor + 1}"
                    break
        return offers

    def _flavour(self, index: TorchIndex, version: Version, python: str) -> str:
        release = releases.release(version.public)
        if release and not (index.url and version.local):
            return release.pypi_flavour(self.question.platform)
        return index.flavour(version, python)


def _without(wanted: SpecifierSet, series: Iterable[str]) -> SpecifierSet:
    return wanted & ",".join(f"!={name}.*" for name in series)
