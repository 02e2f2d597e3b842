"""The result of an image whose base refuses the driver. That is the image's failure on that GPU, and no outage."""

from builder.results.models import Gpu, Probe, Result
from builder.results.suite import GPU_PROBE
from builder.runtimes.containers import DriverRefused
from builder.runtimes.gpus import Device
from probes.protocol.editions import edition_of
from probes.protocol.messages import with_advice

REFUSES = "the base refuses to start"
CURE = "Update the driver, or use an older or plain Ubuntu base, or set NVIDIA_DISABLE_REQUIRE=1 in `env` and rebuild"


def with_refusal(on_cpu: Result, refusal: DriverRefused, gpus: list[Device]) -> Result:
    """Adds the failure on these GPUs to a run that went without them."""
    first = gpus[0]
    cause = f"{REFUSES} on the {first.name} with driver {first.driver}: it asks for {refusal.condition}"
    message = with_advice(cause, CURE, "")
    failed = Probe(id=GPU_PROBE, device="cuda", status="error", message=message, edition=edition_of(GPU_PROBE))
    cards = [Gpu(name=gpu.name, capability=gpu.capability) for gpu in gpus]
    environment = on_cpu.environment.model_copy(update={"gpus": cards, "driver": first.driver})
    return on_cpu.model_copy(update={"probes": [*on_cpu.probes, failed], "environment": environment})


def refusal_in(result: Result) -> Probe | None:
    """The failure that `with_refusal` added, if it did."""
    return next((probe for probe in result.probes if probe.id == GPU_PROBE and probe.message.startswith(REFUSES)), None)
