"""What a cell's page shows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from builder.recipe import dockerfile
from builder.report import commands, cured, history
from builder.report.machines import hardware_of
from builder.report.picker import Picker
from builder.report.picker_data import PickerData
from builder.report.picker_images import Image
from builder.report.probe_views import Listing, listing
from builder.report.table import Row, runs_of
from builder.results.blocking import describe, today
from builder.results.models import Record, Result
from builder.verdicts.cures import Cures
from probes.protocol.faults.conditions import LIBRARIES

LIBRARY_NAMES = {"cusolver": "cuSOLVER", "cublas": "cuBLAS", "cudnn": "cuDNN", "nccl": "NCCL"}


def values(row: Row, picker: Picker, data: PickerData, advice: commands.Commands) -> dict[str, Any]:
    """The variables of cell.html."""
    cell = row.cell
    images = picker.images_by_cell[cell.name]
    newest = _newest(row, images)
    shown_results = {run.result.id: run.result for run in row.runs}.values()
    return {
        "row": row,
        "cell": cell,
        "build": _shown_build(row),
        "start": _by_device(partial(advice.start, newest), row.stack.cuda),
        "newest_digest": newest.choice.digest,
        "lines": partial(cured.lines, cures=Cures(row.stack, row.evidence.current, picker.matrix.faults)),
        "picked": data.of_cell(images),
        "published": _published_images(row, images),
        "failed_build": _failed_build(row),
        "waivers": [(describe(waiver), waiver.holds_on(today())) for waiver in cell.waivers],
        "listings": _listings(row),
        "hardware_of": hardware_of,
        "uses": {LIBRARY_NAMES.get(name, name): row.stack.libraries.get(name) for name in LIBRARIES},
        "environments": [{"result": result, "libraries": _loaded_libraries(result)} for result in shown_results],
        "dockerfile": _dockerfile(row),
        "timelines": history.timelines(row),
    }


def _newest(row: Row, images: list[Image]) -> Image:
    """The newest build comes last, unless it is one of the published images."""
    build = row.evidence.newest_image
    for published, image in zip(row.published, images, strict=False):
        if build and build.image == published.entry.image:
            return image
    return images[-1]


def _by_device(command: Callable[..., commands.Command], cuda: str | None) -> dict[str, commands.Command]:
    """The page shows the first, unless no GPU is picked."""
    on_cpu = command(uses_gpu=False)
    return {"any": on_cpu} if cuda == "cpu" else {"gpu": command(uses_gpu=True), "cpu": on_cpu}


def _shown_build(row: Row) -> Record | None:
    """The newest build. A virtual environment or a substitute stands in only while there is no real image."""
    newest_first = reversed(row.evidence.records)
    return max(newest_first, key=lambda record: (bool(record.image), not record.substitutes), default=None)


def _failed_build(row: Row) -> Result | None:
    """The newest result, if the cell did not resolve or build."""
    results = row.evidence.current
    if results and results[-1].outcome.endswith("failed"):
        return results[-1]
    return None


def _listings(row: Row) -> list[Listing]:
    """One for each device, those with a blocking failure first."""
    listings = [listing(run, row.cell) for run in row.runs]
    return sorted(listings, key=lambda listed: not listed.counts["blocking"])


def _published_images(row: Row, judged: list[Image]) -> list[dict[str, Any]]:
    already_listed = {run.result.id for run in row.runs}
    images = []
    # The newest build may follow them among `judged`.
    for published, evidence, image in zip(row.published, row.evidence.published, judged, strict=False):
        other_runs = [run for run in runs_of(evidence.results) if run.result.id not in already_listed]
        images.append(
            {
                "entry": published.entry,
                "verdicts": published.verdicts,
                "start": _by_device(partial(commands.published, published.entry), image.judge.stack.cuda),
                "lines": partial(cured.lines, cures=image.cures),
                "listings": [listing(run, row.cell) for run in other_runs],
            }
        )
    return images


def _loaded_libraries(result: Result) -> list[list[str]]:
    """The name, version and path of each. Probes may record anything under `libraries`."""
    recorded = (result.environment.model_extra or {}).get("libraries")
    if not isinstance(recorded, list):
        return []
    libraries = []
    for entry in recorded:
        if isinstance(entry, dict):
            libraries.append([str(entry.get(key) or "") for key in ("name", "version", "path")])
    return libraries


def _dockerfile(row: Row) -> str | None:
    if not row.evidence.lock:
        return None
    return dockerfile.render(row.cell, row.evidence.lock).files["Dockerfile"].decode()
