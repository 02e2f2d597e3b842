"""A project on a cluster whose node has two V100s and an A100, faked down to the driver, and a tiny torch."""

import json
import platform
from pathlib import Path

from tests.support.samples import write_matrix, write_site
from tests.support.wheels import wheel

PYTHON = ".".join(platform.python_version_tuple()[:2])
V100, A100 = "Tesla V100-SXM2-32GB", "NVIDIA A100-SXM4-80GB"
GPUS = [[V100, 7, 0], [V100, 7, 0], [A100, 8, 0]]
TARGETS = {"cpu": {}, "v100": {"partition": "gpus", "gres": "gpu:v100:1"}, "a100": {"gres": "gpu:a100:1"}}

# LISTED_GPUS stands for a cgroup, which hides the others from nvidia-smi.
NVIDIA_SMI = """\
#!/bin/sh
for index in ${{LISTED_GPUS-0 1 2}}; do
    case $index in
        2) echo "GPU-$index, {a100}, 535.216.01, 8.0" ;;
        *) echo "GPU-$index, {v100}, 535.216.01, 7.0" ;;
    esac
done
"""
# The fake driver knows GPUs by their index, which is what the UUIDs above end in.
DRIVER_HOOK = """\
import os
given = os.environ.get("CUDA_VISIBLE_DEVICES")
if given is not None:
    os.environ["CUDA_VISIBLE_DEVICES"] = given.replace("GPU-", "")
import fake_driver
if given is not None:
    os.environ["CUDA_VISIBLE_DEVICES"] = given
"""
TORCH = """\
from types import SimpleNamespace as Space

__version__ = "9.0.0+cu121"
version, _C = Space(cuda="12.1"), None
default_generator = Space(manual_seed=lambda seed: None)
cuda = Space(is_initialized=lambda: False, manual_seed=lambda seed: None)
cudnn = Space(allow_tf32=False, enabled=True, benchmark=False)
backends = Space(cuda=Space(matmul=Space(allow_tf32=False)), cudnn=cudnn, mkldnn=Space(enabled=True))
get_num_threads = lambda: 1

class Tensor(list):
    __mul__ = lambda self, factor: Tensor(value * factor for value in self)
    __add__ = lambda self, term: Tensor(value + term for value in self)
    sum = lambda self: Space(item=lambda: sum(self))

def arange(count, device):
    return Tensor(range(count))
"""
# Notes what a probe sees, then does what the test has left for it.
SPY = """\
import json, os, pathlib, runpy
folder = pathlib.Path(os.environ["LAB"])
seen = {"env": dict(os.environ), "cores": len(os.sched_getaffinity(0))}
draft = folder / f"{os.getpid()}.draft"
draft.write_text(json.dumps(seen))
draft.replace(folder / f"{os.environ['SLURM_JOB_ID']}-{os.environ['TORCHMATRIX_DEVICE']}.json")
if (folder / "then.py").exists():
    runpy.run_path(str(folder / "then.py"))
"""
HOLD = """\
import os, time
while os.path.exists(os.environ["LAB"] + "/then.py"):
    time.sleep(0.05)
"""


def tiny_torch():
    files = {
        "torch/__init__.py": TORCH,
        "fake_driver.py": (Path(__file__).parents[2] / "probes/fake_driver.py").read_text(),
        "driver_hook.py": DRIVER_HOOK,
        "driver_hook.pth": "import driver_hook\n",
    }
    return wheel("torch", "9.0.0+cu121", files=files)


class Lab:
    def __init__(self, project, cluster, pypi, torch_index):
        self.project, self.cluster, self._indexes = project, cluster, (pypi, torch_index)
        self.folder = project.path.parent / "lab"
        self.folder.mkdir()
        (self.folder / "nvidia-smi").write_text(NVIDIA_SMI.format(v100=V100, a100=A100))
        (self.folder / "nvidia-smi").chmod(0o755)
        project.env |= cluster.env | {"LAB": str(self.folder), "FAKE_DRIVER": json.dumps({"gpus": GPUS})}
        project.env["PATH"] = f"{self.folder}:{project.env['PATH']}"
        torch_index.add(tiny_torch())
        project.write("spy.py", SPY)
        self.site()

    def site(self, **slurm):
        write_site(self.project, *self._indexes, slurm={"cpus": 1, "memory": "1G", "targets": TARGETS} | slurm)

    def build(self, *names, timeout=300, targets=None):
        probes = [{"name": "spy", "command": "python spy.py", "timeout": timeout}]
        block = {"cuda": "cu121", "torch": "9.0", "python": PYTHON, "probes": probes}
        block["env"] = {name: self.project.env[name] for name in ("LAB", "FAKE_DRIVER")}
        blocks = [block | {"name": name} for name in names or ["cell"]]
        write_matrix(self.project, *blocks, targets=targets or {"v100": "V100", "a100": "A100"})
        self.project.run("build", "--runtime", "venv")
        return self

    def command(self, *arguments):
        return ("probe", "--executor", "slurm", "--runtime", "venv", "--only", "user", "--format", "json", *arguments)

    def probe(self, *arguments, **options):
        return self.project.run(*self.command(*arguments), timeout=200, **options)

    def collect(self, *arguments, **options):
        return self.project.run("probe", "--collect", "--format", "json", *arguments, **options)

    def then(self, code=HOLD):
        (self.folder / "then.py").write_text(code)

    def release(self):
        (self.folder / "then.py").unlink()

    def probing(self):
        """The ids of the jobs whose probe has begun."""
        return sorted({path.name.partition("-")[0] for path in self.folder.glob("*.json")})

    def seen(self, result, device="cpu"):
        return json.loads((self.folder / f"{result['slurm']['job']}-{device}.json").read_text())

    def results(self):
        return [json.loads(path.read_text()) for path in sorted(self.project.path.glob("results/*.json"))]

    def verdicts(self):
        (cell,) = self.project.run("plan", "--format", "json").json["cells"]
        return {name: (one["verdict"], one["evidence"]) for name, one in cell["targets"].items()}
