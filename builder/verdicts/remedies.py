"""What would work on a GPU and driver for which the matrix has no image, or only a doubtful one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from builder import facts
from builder.facts import cuda, releases
from builder.facts.versions import numbers
from builder.matrix.cells import Target
from builder.verdicts import cures
from builder.verdicts.refutations import Refuted
from builder.verdicts.suggestions import Suggestion, Wheels
from builder.verdicts.verdict import Verdict

FITS = ("good", "likely")
# Gives `best_of` the matrix's images under a driver.
BestWith = Callable[[str, Refuted], tuple[str, Verdict] | None]


@dataclass(frozen=True)
class Remedy:
    text: str
    driver: str | None = None  # the other one that it takes
    cell: str | None = None  # the matrix's, which would work with that driver
    wheel: Suggestion | None = None  # to add to the matrix

    def data(self) -> dict[str, str | None]:
        return {"text": self.text, "driver": self.driver, "cell": self.cell}


def remedies(
    target: Target, best: Verdict | None, best_with: BestWith, wheels: Wheels, refuted: Refuted
) -> list[Remedy]:
    """The changes that would give a better image than the one whose verdict is `best`, or a first one."""
    if best and best.verdict in FITS:
        return []
    found: list[Remedy] = []
    for driver in _other_drivers(target):
        image = best_with(driver, refuted)
        fits = image is not None and image[1].verdict in FITS
        # A doubtful image is named only if no later driver gives one that fits.
        if image and (fits or (best is None and not found)):
            text = f"{_update(target, driver)}, with which {image[0]} is {image[1].verdict}."
            found = [Remedy(text, driver, cell=image[0])]
        if fits:
            break
    wheel = wheels.best(target, refuted)
    if wheel and (best is None or wheel.verdict.verdict in FITS):
        found.append(Remedy(f"Add {_described(wheel)}.", wheel=wheel))
    if found or best or not wheels:
        return found
    return [_driver_and_wheel(target, wheels, refuted) or _without_wheels(target, wheels, refuted)]


def best_of(ranked: Iterable[tuple[str, Verdict]], refuted: Refuted) -> tuple[str, Verdict] | None:
    """The cell and verdict of the first image that may work.

    A cell that has failed is `likely` under another driver only because it has not run there, so it is left out.
    """
    for cell, verdict in ranked:
        if cell not in refuted.cells:
            return None if verdict.verdict == "bad" else (cell, verdict)
    return None


@cache
def branches() -> tuple[str, ...]:
    """The driver branches that CUDA's releases name, the oldest first."""
    known = facts.load("cuda")
    drivers = {major["driver"] for major in known["majors"].values()}
    for toolkit in known["toolkits"].values():
        drivers.update([toolkit["branch"], *toolkit.get("older", ())])
    return tuple(sorted({str(driver).partition(".")[0] for driver in drivers}, key=int))


def _other_drivers(target: Target) -> list[str]:
    """The newer ones that support the GPU, the oldest first, or else the last that does.

    A branch stands for its newest driver.
    """
    if not (target.gpu and target.driver):
        return []
    present = numbers(target.driver)[0]
    last = cuda.last_branch(target.gpu.capability)
    supporting = [branch for branch in branches() if last is None or int(branch) <= last]
    if last and present > last:
        return supporting[-1:]
    return [branch for branch in supporting if int(branch) >= present and branch != target.driver]


def _update(target: Target, branch: str) -> str:
    present = numbers(target.driver or "")[0]
    if present > int(branch):
        return f"Go back to driver {branch}"
    if present == int(branch):
        return f"Update the driver to the newest of branch {branch}"
    return f"Update the driver to {branch}"


def _described(wheel: Suggestion) -> str:
    platform = "" if wheel.platform == releases.X86_64 else f" for {wheel.platform}"
    return f"a cell with torch {wheel.torch} ({wheel.flavour}){platform}, which would be {wheel.verdict.verdict}"


def _driver_and_wheel(target: Target, wheels: Wheels, refuted: Refuted) -> Remedy | None:
    for driver in _other_drivers(target):
        wheel = wheels.best(replace(target, driver=driver), refuted)
        if wheel:
            return Remedy(f"{_update(target, driver)}, and add {_described(wheel)}.", driver, wheel=wheel)
    return None


def _without_wheels(target: Target, wheels: Wheels, refuted: Refuted) -> Remedy:
    """No wheel that was asked for can work, whatever the driver."""
    gpu = target.gpu
    if gpu is None or any(refuted.has_wheel(wheel.torch, wheel.flavour) for wheel in wheels.with_kernels(gpu)):
        return Remedy("Add a cell with another torch.")
    if Wheels(platform=wheels.platform).with_kernels(gpu):
        return Remedy(f"{cures.torch_for(gpu.capability, wheels.platform)}.")
    oldest = next(iter(releases.releases()))
    lack = f"No wheel of torch {oldest} or later has kernels for {gpu.architecture}"
    return Remedy(f"{cures.from_source(gpu.capability)}. {lack}.")
