"""A project with made-up results, among them those of GPUs that no test machine has."""

import itertools
import shutil
import textwrap
from datetime import datetime, timedelta, timezone
from pathlib import Path

from builder.matrix.project import Project
from builder.recipe.identity import committed_inputs
from builder.report.write import compared, tabulate, write_report
from builder.results import known_good
from builder.results.store import Store
from builder.verdicts.new_results import parse_since
from tests.support.evidence import probe, record, result, whole

V100 = ("Tesla V100-SXM2-32GB", "7.0")
H100 = ("NVIDIA H100 80GB HBM3", "9.0")
RTX_4070_TI = ("NVIDIA GeForce RTX 4070 Ti", "8.9")
HOSTILE = "</script><img src=x onerror=alert(1)> ]]> <!-- & \"q\" 'q' | *x* [a](javascript:alert(1)) \x1b[31m\x00\u202e"
SHOWN_AS = HOSTILE.translate(dict.fromkeys(map(ord, "\x1b\x00\u202e"), "\ufffd"))

MATRIX = """
    version: 1
    bases:
      cu117: nvidia/cuda:11.7.1-base-ubuntu22.04
      cu121: nvidia/cuda:12.1.1-base-ubuntu22.04
      cu126: nvidia/cuda:12.6.3-base-ubuntu24.04
      cu128: nvidia/cuda:12.8.1-base-ubuntu24.04
      cu130: nvidia/cuda:13.0.2-base-ubuntu24.04
    gpus: {Z9: "8.6"}
    targets:
      v100: {gpu: V100, driver: 535.216.01}
      rtx4090: {gpu: RTX 4090}
      h100: {gpu: H100}
    faults:
      - {id: own, text: It <b>stalls</b>, url: "https://example.com/a?b=1&c=2", when: {driver: "560", torch: "2.7"}}
      - {id: z9, text: It overheats, when: {gpu: Z9, torch: "2.14"}}
    defaults: {python: "3.11"}
    matrix:
      - {cuda: cu128, torch: "2.10"}
      - {cuda: cu117, torch: 1.13.1}
      - {cuda: cu121, torch: 2.1.0}
      - cuda: cu121
        torch: "2.4"
        waive:
          - {probe: fft, reason: "We use no <FFT> | yet", until: 2999-01-01}
          - {probe: ddp, reason: One GPU only, until: 2020-01-01}
      - {cuda: cu126, torch: "2.7"}
      - {cuda: cu130, torch: "2.14"}
"""


def digest(number):
    return f"sha256:{number:064x}"


def healthy(device="cpu"):
    return whole(
        probe(id="eigh/spectrum[float32-512]", device=device, error=1e-6, tolerance=1e-3, seconds=0.3),
        probe(id="eigh/rank-one", device=device, error=0.0, tolerance=1e-3),
        probe("skipped", device, "fast_jl/parity", message="fast_jl is not installed"),
        devices=dict.fromkeys(["cpu", device]),
    )


def lstsq(status):
    message = "" if status == "pass" else "ranks 3 and 2\nReport: https://github.com/pytorch/pytorch/issues/187411"
    error = 0.0 if status == "pass" else 1.0
    return probe(status, id="linalg/lstsq-rank", blocking=False, error=error, tolerance=1e-14, message=message)


class Lab:
    def __init__(self, root, matrix=MATRIX):
        self.root, self.report = root, root / "report"
        self.write_matrix(matrix)
        self._images, self._hours, self._builds = itertools.count(1), itertools.count(), {}

    def write_matrix(self, text):
        (self.root / "matrix.yaml").write_text(textwrap.dedent(text), "utf-8")
        self.project = Project.load(self.root / "matrix.yaml", None)
        self.store = Store.of(self.project)

    def table(self, *globs):
        return tabulate(self.project, Store.of(self.project), self.project.matrix.select(globs))

    def read(self, name):
        return (self.report / name).read_text("utf-8")

    def now(self):
        return datetime(2026, 3, 1, tzinfo=timezone.utc) + timedelta(hours=next(self._hours))

    def _identity(self, name):
        project = self.project
        [cell] = project.matrix.select([name])
        return cell, committed_inputs(project, cell)

    def build(self, name):
        image = digest(next(self._images))
        built = record(cell=name, inputs=self._identity(name)[1], handle=image, image=image, size=5_400_000_000)
        self._builds[name] = built.model_copy(update={"built": self.now()})
        self.store.add_record(self._builds[name])

    def run(self, name, *probes, environment=None, **fields):
        cell, inputs = self._identity(name)
        if name not in self._builds:
            self.build(name)
        found = {"torch": f"{cell.torch}+{cell.cuda}", "cuda": f"{cell.cuda[2:4]}.{cell.cuda[4]}", "cpu": "Test CPU"}
        usual = {"cell": name, "inputs": inputs, "image": self._builds[name].image}
        probes = {(each["id"], each["device"]): each for each in probes}.values()
        made = result(*probes, environment=found | (environment or {}), **usual | {"started": self.now()} | fields)
        self.store.add_result(made)
        return made

    def publish(self, run, repository="registry.example/torch"):
        cell, found = self._identity(run.cell)[0], run.environment
        gpu = {"gpu": found.gpus[0].name, "capability": found.gpus[0].capability} if found.gpus else {}
        entry = known_good.KnownGood(
            **{name: digest(next(self._images) << 240) for name in ("digest", "lock")},
            **{name: getattr(run, name) for name in ("cell", "image", "inputs")},
            repository=repository,
            tag=f"{run.cell}-1",
            built=run.started,
            platform=cell.platform,
            base=cell.base.image,
            torch=found.torch,
            cuda=found.cuda,
            run_flags=[],
            targets=[],
            sbom="",
            results="",
            passed_on=[
                gpu | {"driver": found.driver, "date": run.started.date(), "suite": run.suite, "result": run.id}
            ],
        )
        known_good.enter(self.root, entry)

    def write_report(self, *globs, since=None, readme=None):
        table, changes = self.table(*globs), None
        if since:
            table, changes = compared(table, parse_since(since, self.report))
        write_report(self.project, table, changes, readme)
        return table


def eventful(root):
    """Two nights, reported. The second brings a regression and an outage."""
    lab = Lab(root)
    libraries = [{"name": "cublas", "version": "12.1.3", "path": HOSTILE}]
    for _ in range(2):
        lab.run("cu117-torch1.13", *healthy(), lstsq("pass"), scope="wheels", image=None)
    lab.run("cu126-torch2.7", *healthy(), lstsq("wrong"))
    lab.run("cu130-torch2.14", *healthy(), lstsq("pass"))
    lab.run("cu121-torch2.4", *healthy(), lstsq("wrong"), probe("wrong", id="fft/transforms"))
    lab.run("cu121-torch2.4", *healthy("cuda"), gpu=RTX_4070_TI, driver="550.54.14")
    lab.run("cu121-torch2.4", *healthy(), lstsq("wrong"), probe("wrong", id="fft/transforms"))
    lab.run("cu128-torch2.10", *healthy("cuda"), probe("crash", "cuda", "eigh/big"), gpu=H100, driver="570.86.15")
    lab.run("cu128-torch2.10", *healthy(), lstsq("wrong"))
    environment = {"packages": {"numpy": "1.26.4"}}
    lab.publish(lab.run("cu121-torch2.1", *healthy("cuda"), gpu=V100, environment=environment))
    lab.run("cu121-torch2.1", *healthy(), probe(id="identity/numpy"), environment=environment)

    lab.build("cu121-torch2.1")
    broken = probe("error", id="identity/numpy", message=HOSTILE)
    named = probe("wrong", id=f"user/{HOSTILE}", blocking=False, error=None, tolerance=1e-5)
    environment = {"packages": {"numpy": "2.0.0", HOSTILE: "1"}, "libraries": libraries}
    lab.run("cu121-torch2.1", *healthy(), lstsq("wrong"), broken, named, environment=environment)
    lab.run("cu130-torch2.14", outcome="outage", message="The registry did not answer.")
    shutil.copytree(Path(__file__).parents[3] / "results/reported", root / "results/reported")
    lab.write_report(since="previous")
    return lab
