"""From the matrix's `packages` to a verdict, in a virtual environment."""

import platform

from tests.probes.harness import STUB_TORCH
from tests.support.samples import write_matrix, write_site
from tests.support.wheels import wheel

BLOCK = {"name": "cell", "cuda": "cpu", "torch": "9.0", "python": ".".join(platform.python_version_tuple()[:2])}


def test_only_the_named_packages_block(project, pypi, torch_index, linux_x86_64):
    torch_index.add(wheel("torch", "9.0.0+cpu", files={"torch/__init__.py": STUB_TORCH}))
    pypi.add(wheel("fine", "1", requires=["deepspeed"]))
    for name in ("deepspeed", "too_new"):
        pypi.add(wheel(name, "1", files={f"{name}.py": "from torch import tomorrow"}))
    write_site(project, pypi, torch_index)
    write_matrix(project, BLOCK | {"packages": ["fine", "Too_New", "colorama; os_name == 'nt'"]})

    done = project.run("run", "--runtime", "venv", "--only", "packages", "--format", "json", code=1)
    (result,) = done.json
    assert {probe["id"]: (probe["status"], probe["blocking"]) for probe in result["probes"][1:]} == {
        "packages/import[colorama]": ("skipped", True),
        "packages/import[deepspeed]": ("error", False),
        "packages/import[fine]": ("pass", True),
        "packages/import[too-new]": ("error", True),
    }
    assert "choose a release of too-new" in " ".join(done.stderr.split())
    (cell,) = project.run("plan", "--format", "json").json["cells"]
    verdict = cell["targets"]["cpu"]
    assert (verdict["verdict"], verdict["reasons"][0]["id"]) == ("bad", "packages/import[too-new]")
