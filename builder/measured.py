"""What the results of one scope say about a target."""

from builder.cells import Target
from builder.reasons import Reason, Verdict, failure
from builder.results import Probe, Result

IMPORT_PROBE = "identity/import"
# These judge the environment and not the device, so they bear on a GPU's column too.
ENVIRONMENT_FAMILIES = ("identity", "extensions", "binaries")


def is_about_environment(probe: Probe) -> bool:
    return probe.family in ENVIRONMENT_FAMILIES or probe.id == "fast_jl/import"


def ran_on(result: Result, target: Target) -> bool:
    if target.gpu is None:
        return True
    gpus, driver = result.environment.gpus, result.environment.driver
    on_gpu = any(probe.device == "cuda" for probe in result.probes)
    return on_gpu and bool(gpus) and all(target.is_met_by(gpu.name, gpu.capability or "", driver) for gpu in gpus)


def probes_on(result: Result, target: Target) -> list[Probe]:
    if target.gpu is None:
        return [probe for probe in result.probes if probe.device == "cpu"]
    return [probe for probe in result.probes if probe.device == "cuda" or is_about_environment(probe)]


def broken(results: list[Result]) -> Verdict | None:
    """A cell that does not build or import is bad everywhere."""
    if not results:
        return None
    newest = results[-1]
    if newest.outcome != "probed":
        summary = newest.message.partition("\n")[0].rstrip(":.") or f"The outcome was {newest.outcome}"
        return Verdict("bad", "measured", newest.scope, [Reason(newest.outcome, summary + ".")])
    same_image = [result for result in results if result.image == newest.image]
    imports: dict[str, list[Probe]] = {}
    for probe in (probe for result in same_image for probe in result.probes if probe.status != "skipped"):
        if probe.id == IMPORT_PROBE or (probe.family == "extensions" and probe.blocking):
            imports.setdefault(probe.id, []).append(probe)
    reasons = [failure(tries[-1]) for tries in imports.values() if all(probe.failed for probe in tries)]
    return Verdict("bad", "measured", newest.scope, reasons) if reasons else None


def measured(results: list[Result], target: Target) -> Verdict | None:
    runs = [result for result in results if result.outcome == "probed" and ran_on(result, target)]
    if not runs:
        return None
    scope = runs[-1].scope
    runs = [run for run in runs if run.image == runs[-1].image]
    failures = [probe for run in runs for probe in probes_on(run, target) if probe.blocking and probe.failed]
    # Retrying does not earn `good`: only an error or a timeout can be the machine's doing.
    damning = [probe for probe in failures if probe.status in ("wrong", "crash")]
    if not damning and any(is_clean(run, target) for run in runs):
        return Verdict("good", "measured", scope)
    if failures:
        return Verdict("bad", "measured", scope, list({probe.id: failure(probe) for probe in failures}.values()))
    return None


def is_clean(run: Result, target: Target) -> bool:
    blocking = [probe for probe in probes_on(run, target) if probe.blocking]
    device = "cuda" if target.gpu else "cpu"
    passed = any(probe.status == "pass" and probe.device == device for probe in blocking)
    return run.selection is None and passed and not any(probe.failed for probe in blocking)
