"""`recommend`'s answer for every known GPU and driver branch, worked out ahead for the site.

GPUs that no fault or result tells apart share their answers. `picker_images` does the same for drivers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from builder.facts import gpus, releases
from builder.facts.gpus import Gpu
from builder.facts.versions import numbers
from builder.matrix.cells import Matrix, Target
from builder.report.picker_images import GEFORCE_NAME, NAME, WORKSTATION_NAME, Image, gpu_places, gpus_of, images_of
from builder.report.table import Table
from builder.results.places import Place
from builder.verdicts import remedies
from builder.verdicts.ranking import compared
from builder.verdicts.refutations import Refutations, Refuted
from builder.verdicts.remedies import Remedy
from builder.verdicts.suggestions import Wheels
from builder.verdicts.verdict import Verdict
from probes.protocol.faults.model import Fault
from probes.protocol.faults.table import shipped

SHOWN = 4  # the best image and its runners-up
BEST_VERDICT = Verdict("good", "measured")
# By compute capability, or by its major version.
GENERATIONS = {
    "3": "Kepler",
    "5": "Maxwell",
    "6": "Pascal",
    "7.0": "Volta",
    "7.5": "Turing",
    "8": "Ampere",
    "8.9": "Ada",
    "9": "Hopper",
    "10": "Blackwell",
    "12": "Blackwell",
}


class Judged(NamedTuple):
    image: int  # its place in `Picker.images`
    verdict: Verdict


@dataclass(frozen=True)
class Answer:
    """The best images for a target. Where none can work, `closest` is the one that tells why, if any has kernels."""

    best: list[Judged]
    closest: Judged | None = None
    remedies: list[Remedy] = field(default_factory=list)


class Picker:
    """The GPUs and drivers to choose from, and the best images for each."""

    def __init__(self, table: Table, matrix: Matrix) -> None:
        self.matrix = matrix
        places = {place for row in table.rows for place in gpu_places(row)}
        self.drivers = _drivers(places, table.targets)
        images = [image for row in table.rows for image in images_of(row, matrix, self.drivers)]
        for image, choice in zip(images, compared([image.choice for image in images]), strict=True):
            image.choice = choice
        self.images = sorted(images, key=_tie_breaker)
        self.images_by_cell: dict[str, list[Image]] = {}
        for image in images:
            self.images_by_cell.setdefault(image.choice.cell, []).append(image)
        self._ran_on = gpus_of(places, matrix)
        self._capabilities_run = {place.capability for place in places}
        self._named_by_faults = _models_named_by([*shipped(), *matrix.faults])
        known = [Gpu(model, capability) for model, capability in (gpus.known_models() | matrix.gpus).items()]
        targeted = {target.gpu for target in table.targets if target.gpu}
        self.gpus = list(dict.fromkeys([*known, *sorted(targeted | self._ran_on, key=str)]))
        self._wheels = cache(lambda platform: Wheels(None, matrix.faults, platform))
        self._refutations = cache(self._find_refutations)
        self._best_with = cache(self._find_best_with)
        self._ranked_by_driver = cache(self._rank_by_driver)
        self.answer = cache(self._answer)

    def groups(self) -> dict[str, list[Gpu]]:
        """The GPUs as the menu lists them: by generation, the newest first."""
        grouped: dict[str, list[Gpu]] = {}
        for gpu in sorted(self.gpus, key=lambda gpu: numbers(gpu.capability), reverse=True):
            generation = GENERATIONS.get(gpu.capability) or GENERATIONS.get(gpu.capability.partition(".")[0])
            title = f"{generation} ({gpu.architecture})" if generation else gpu.architecture
            grouped.setdefault(title, []).append(gpu)
        return grouped

    def representative(self, gpu: Gpu) -> Gpu:
        """A nameless GPU that gets the same answers, or the GPU itself if anything tells it apart."""
        if gpu.model is None:
            may_be_geforce = gpus.geforce_of(gpu.capability) is not None
            is_special = may_be_geforce or gpu in self.gpus or gpu.capability in self._capabilities_run
        else:
            is_special = gpu in self._ran_on or gpu.model in self._named_by_faults or gpu.platform is not None
        if is_special:
            return gpu
        if gpu.is_workstation:
            return Gpu(WORKSTATION_NAME, gpu.capability)
        return Gpu(GEFORCE_NAME if gpu.is_geforce else NAME, gpu.capability)

    def _answer(self, target: Target) -> Answer:
        """For one of the matrix's targets, whose driver may be any version."""
        judged = [
            Judged(number, self.images[number].judge.verdict_of_image(target)) for number in self._fitting(target.gpu)
        ]
        return self._from_ranked(target, _best_first(judged))

    def answers_by_driver(self, gpu: Gpu) -> list[Answer]:
        """The answer with no driver named, and then for each of `drivers`."""
        by_driver = self._ranked_by_driver(gpu)
        return [self._from_ranked(Target("", gpu, driver), ranked) for driver, ranked in by_driver.items()]

    def _fitting(self, gpu: Gpu | None) -> list[int]:
        """The images for the processor that the GPU comes with, or all."""
        platform = gpu.platform if gpu else None
        return [number for number, image in enumerate(self.images) if platform in (None, image.choice.platform)]

    def _find_refutations(self, platform: str | None) -> Refutations:
        rows = (image.row for image in self.images if platform in (None, image.choice.platform))
        return Refutations({row.cell.name: row.evidence for row in rows})

    def _find_best_with(self, gpu: Gpu, driver: str, refuted: Refuted) -> tuple[str, Verdict] | None:
        ranked = self._ranked_by_driver(self.representative(gpu))[driver]
        return remedies.best_of(((self.images[image].choice.cell, verdict) for image, verdict in ranked), refuted)

    def _rank_by_driver(self, gpu: Gpu) -> dict[str | None, list[Judged]]:
        fitting = self._fitting(gpu)
        sheets = [self.images[number].verdicts_on(gpu) for number in fitting]
        ranked = {}
        for position, driver in enumerate([None, *self.drivers]):
            verdicts = [sheet[position] for sheet in sheets]
            ranked[driver] = _best_first(map(Judged, fitting, verdicts))
        return ranked

    def _from_ranked(self, target: Target, ranked: list[Judged]) -> Answer:
        platform = target.gpu.platform if target.gpu else None
        usable = _usable(ranked)
        wheels = self._wheels(platform or releases.X86_64)
        best = usable[0].verdict if usable else None
        refuted = self._refutations(platform).on(target)
        changes = remedies.remedies(target, best, partial(self._best_with, target.gpu), wheels, refuted)
        if usable:
            return Answer(usable, remedies=changes)
        with_kernels = [judged for judged in ranked if not judged.verdict.has_reason("no-kernels")]
        cured = [judged for judged in with_kernels if self.images[judged.image].choice.cell == changes[0].cell]
        return Answer([], next(iter(cured + with_kernels), None), changes)


def _tie_breaker(image: Image) -> tuple[Any, ...]:
    """The order of images whose verdicts are equal."""
    return replace(image.choice, verdict=BEST_VERDICT).rank


def _best_first(judged: Iterable[Judged]) -> list[Judged]:
    """Equal verdicts stay in the order of `Picker.images`."""
    return sorted(judged, key=attrgetter("verdict.rank"))


def _usable(ranked: Sequence[Judged]) -> list[Judged]:
    return [judged for judged in ranked[:SHOWN] if judged.verdict.verdict != "bad"]


def _models_named_by(faults: list[Fault]) -> set[str]:
    models: set[str] = set()
    for fault in faults:
        for conditions in fault.known_in:
            models.update(conditions.gpu or ())
    return models


def _drivers(places: set[Place], targets: list[Target]) -> list[str]:
    """The branches that CUDA's releases or the runs name, and the targets' drivers, newest first."""
    drivers = {str(place.branch).partition(".")[0] for place in places}
    drivers.update(remedies.branches())
    drivers.update(target.driver for target in targets if target.driver)
    # A bare branch stands for its newest driver.
    return sorted(filter(numbers, drivers), key=lambda driver: (*numbers(driver), 1000), reverse=True)
