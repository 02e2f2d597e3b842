"""`bisect` in real environments, on a simulated GPU for which a stand-in for torch has no kernels."""

import platform
from pathlib import Path

import pytest

from tests.e2e.slurm.lab import TORCH
from tests.support.samples import write_matrix, write_site
from tests.support.toolkit import Toolkit
from tests.support.wheels import wheel

FILES = {
    "torch.py": TORCH + "def arange(*_, **__): raise RuntimeError('CUDA error: no kernel image is available')",
    "fake_driver.py": (Path(__file__).parents[1] / "probes/fake_driver.py").read_text(),
    "driver.pth": "import os; os.environ.update(FAKE_DRIVER='{}', CUDA_VISIBLE_DEVICES='0'); import fake_driver\n",
}


@pytest.mark.parametrize(
    ("probe", "says"),
    [
        ("user/mine", "user/mine ran only on the CPU with torch 9.0.0, so it is neither good nor bad"),
        ("identity/import", "--bad 9.1.0 passes here"),
    ],
)
def test_a_pass_on_the_cpu_is_good_only_if_the_probe_has_nothing_to_do_on_the_gpu(
    project, pypi, torch_index, tmp_path, linux_x86_64, probe, says
):
    toolkit = Toolkit(tmp_path / "bin")
    toolkit.install_driver("535.216.01", "12.2")
    project.env["PATH"] = toolkit.path
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    torch_index.add(*(wheel("torch", f"{version}+cu121", files=FILES) for version in ("9.0.0", "9.1.0")))
    write_site(project, pypi, torch_index)
    cell = {"name": "cell", "cuda": "cu121", "torch": "9.0", "python": platform.python_version()}
    write_matrix(project, cell | {"probes": [{"name": "mine", "command": "true"}]})
    asked = ("--cell=cell", f"--probe={probe}", "--good=9.0", "--bad=9.1", "--runtime=venv")
    assert says in " ".join(project.run("bisect", *asked, code=1).stderr.split())
