"""The supervisor: decides what runs where. It never imports torch or starts CUDA itself."""

from __future__ import annotations

import functools
import time
from dataclasses import asdict, dataclass, replace
from typing import Any, Generator, Iterator, Sequence

from probes import gpu
from probes.api import Probe, Run
from probes.diagnosis import import_advice
from probes.driver import Driver, survey
from probes.execution import execute
from probes.families import identity
from probes.forkserver import ForkServer, fork_server
from probes.isolation import isolated
from probes.outcomes import Finding
from probes.request import Request

_DRIVER_SECONDS = 120


@dataclass(frozen=True)
class Step:
    """One finished probe, the `number`th of `total`."""

    probe: Probe
    device: str
    finding: Finding
    seconds: float
    number: int
    total: int


def run_suite(
    probes: Sequence[Probe], request: Request, environment: dict[str, Any], timeout: float | None
) -> Generator[Step, None, None]:
    """Run `probes`, `identity/import` first, and fill in `environment` on the way."""
    driver = _survey_driver(timeout or _DRIVER_SECONDS)
    environment["driver"] = driver.version or request.driver
    environment["gpus"] = [asdict(each) for each in gpu.gpus_of(request, driver)]
    with fork_server() as server:
        yield from _Supervisor(server, request, driver, environment, timeout).run(probes)


def _survey_driver(timeout: float) -> Driver:
    finding = isolated(lambda: Finding("pass", facts={"driver": survey()}), timeout)
    driver: Driver = finding.facts.get("driver", Driver(unresponsive=True))
    return driver


@dataclass
class _Supervisor:
    server: ForkServer
    request: Request
    driver: Driver
    environment: dict[str, Any]
    timeout: float | None

    def run(self, probes: Sequence[Probe]) -> Iterator[Step]:
        first, *others = probes
        started = time.monotonic()
        imported = self._import_torch(first)
        plan = [(probe, device) for device in self._devices() for probe in others if device in probe.devices]
        yield Step(first, "cpu", imported, time.monotonic() - started, 1, len(plan) + 1)

        outage, gpu_failed = imported.outage, False
        for number, (probe, device) in enumerate(plan, start=2):
            started = time.monotonic()
            if outage:
                finding = Finding("skipped", "an outage ended the run")
            elif imported.failed and probe.start != "bare":
                finding = Finding("skipped", f"torch does not import: see {identity.IMPORT}")
            elif device == "cuda" and gpu_failed:
                finding = Finding("skipped", f"torch cannot use the GPU: see {identity.GPU}")
            elif probe.id == identity.GPU:
                finding = self._try_gpu(probe)
                gpu_failed = finding.failed
            else:
                finding = self._execute(probe, device)
            outage = outage or finding.outage
            yield Step(probe, device, finding, time.monotonic() - started, number, len(plan) + 1)

    def _devices(self) -> list[str]:
        cpu_by_design = self.request.expect.cuda == "cpu" and self.environment["cuda"] is None
        return ["cpu", "cuda"] if gpu.has_gpu(self.request, self.driver) and not cpu_by_design else ["cpu"]

    def _import_torch(self, probe: Probe) -> Finding:
        finding = self.server.imported(self.timeout or probe.timeout)
        if finding.status == "pass":
            finding = self._execute(probe, "cpu")
        if finding.failed:
            return replace(
                finding, message=f"torch does not import: {import_advice(finding.message)}\n{finding.message}"
            )
        if finding.status == "pass":
            # Apart from the import's own finding, since asking a library for its version can crash.
            self._execute(replace(probe, function=identity.record_libraries), "cpu")
        return finding

    def _try_gpu(self, probe: Probe) -> Finding:
        torch_cuda = self.environment["cuda"]
        obstacle = gpu.obstacle(self.driver, torch_cuda)
        if obstacle:
            return obstacle
        finding = self._execute(probe, "cuda")
        if finding.failed:
            return gpu.explained(finding, self.driver, torch_cuda, self.environment["architectures"])
        return finding

    def _execute(self, probe: Probe, device: str) -> Finding:
        run = Run(device, self.request.expect, len(self.driver.usable), self.driver.exclusive)
        launch = self.server.isolated if probe.start == "warm" else isolated
        finding = launch(functools.partial(execute, probe, run), self.timeout or probe.timeout)
        self.environment.update(finding.facts)
        return probe.advised(finding)
