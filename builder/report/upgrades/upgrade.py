"""The upgrade from A to B: how their software differs, and how it goes on each kind of hardware."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from builder.matrix.cells import Target
from builder.report.upgrades import environments
from builder.report.upgrades.hardware import THE_CPU, Hardware, named_gpus, probed_gpus
from builder.report.upgrades.on_hardware import Answer, OnHardware
from builder.report.upgrades.sides import Source, side_of
from builder.verdicts.differences import Difference, package_differences


@dataclass(frozen=True)
class Upgrade:
    before: Source
    after: Source
    software: list[Difference]  # torch, and what it stands on
    packages: list[Difference]
    comparisons: list[OnHardware]  # the CPU's first
    untried: list[str]  # the GPU targets of B on which neither side has run

    @property
    def answer(self) -> Answer:
        """The worst on any hardware."""
        return min((comparison.answer for comparison in self.comparisons), key=get_args(Answer).index)


def compare(before: Source, after: Source, targets: Sequence[Target], only: Sequence[str] = ()) -> Upgrade:
    """On the CPU, and on the GPUs that `only` names or else on all that either side has run on."""

    def on(hardware: Hardware, *, is_unsafe_on_cpu: bool = False) -> OnHardware:
        return OnHardware(hardware, side_of(before, hardware.places), side_of(after, hardware.places), is_unsafe_on_cpu)

    gpus = named_gpus(before, after, targets, only) if only else probed_gpus(before, after, targets)
    on_cpu = on(THE_CPU)
    comparisons = [on_cpu, *(on(gpu, is_unsafe_on_cpu=bool(on_cpu.harms)) for gpu in gpus)]

    old, new = on_cpu.before.result, on_cpu.after.result
    packages = []
    if old and new and old.environment.packages and new.environment.packages:
        packages = package_differences(old, new)

    wanted = [target.name for target in after.row.cell.targets if target.gpu] if after.row and not only else []
    untried = [name for name in wanted if all(name != gpu.name for gpu in gpus)]
    software = environments.differing(environments.software_of, old, new)
    return Upgrade(before, after, software, packages, comparisons, untried)
