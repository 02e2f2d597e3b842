"""Really compiled extensions, loaded beside the real torch."""

from __future__ import annotations

import ctypes.util
import shutil
import subprocess
import sysconfig
from pathlib import Path, PurePosixPath

import pytest

from probes.families._distributions import top_modules
from tests.probes.harness import Finished, Sandbox, linux_only

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
# Python's headers may be absent, and this is all that a module needs from them.
MODULE = """
struct {{ long references; void *type, *init; long index; void *copy; char *name, *doc; long size; void *rest[5]; }}
    definition = {{1, 0, 0, 0, 0, "{name}", 0, -1}};
void *PyModule_Create2(void *, int);
void *PyInit_{name}(void) {{ return PyModule_Create2(&definition, 3); }}
"""
CALLS = "void {0}(void); void call(void) {{ {0}(); }}"
NEEDS_ATEN = CALLS.format("_ZN2at4_ops7removed4callERKNS_6TensorE")
ABORTS_BESIDE_ITS_TWIN = """
#include <stdlib.h>
__attribute__((constructor)) static void announce(void) { if (getenv("TWIN")) abort(); setenv("TWIN", "1", 1); }
"""
LOADS = "import os, torch; torch.ops.load_library(os.path.dirname(__file__) + '/{}')"


def module(name: str) -> str:
    return MODULE.format(name=name)


def compile_c(source: str, output: Path, *options: str) -> None:
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", str(output), *options]
    subprocess.run(command, input=source, text=True, check=True)


def install(site: Path, name: str, files: dict[str, str], *link: str) -> None:
    """Files that end in .so are given as C."""
    for file, text in files.items():
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        if file.endswith(".so"):
            compile_c(text, site / file, *link)
        else:
            (site / file).write_text(text)
    info = site / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in (*files, f"{info.name}/RECORD", "../../bin/x.py")))


EXPECTED = {
    "Good-One": ("pass", ""),
    "twins": ("pass", ""),
    "hidden": ("error", "hidden._C does not load: it needs a symbol that torch"),
    "operators": ("error", "operators/_C.so does not load: it needs a symbol that torch"),
    "incomplete": ("error", "No module named 'its_dependency'"),
    "other_python": ("error", "another Python"),
    "aborts": ("crash", "SIGABRT"),
    "driver": ("skipped", "this machine has no driver"),
    "driver_and_more": ("error", "its_dependency"),
    "hollow": ("error", "installed no module"),
    "absent": ("error", "absent is not installed"),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory: pytest.TempPathFactory) -> Finished:
    sandbox = Sandbox(tmp_path_factory.mktemp("extensions"))
    site, libcuda = sandbox.site, sandbox.folder / "libcuda.so.1"
    compile_c("void cuInit(void) {}", libcuda, "-Wl,-soname,libcuda.so.1")
    good = {"good/__init__.py": "import sys; assert 'torch' in sys.modules", f"good/_C{SUFFIX}": module("_C")}
    strays = {"tests/__init__.py": "import absent", "good_one.libs/libvendored.so": NEEDS_ATEN}
    install(site, "good_one", {**good, f"good/operators{SUFFIX}": "int x;", **strays})
    twins = dict.fromkeys(("twins/_cpu.so", "twins/_cuda.so"), ABORTS_BESIDE_ITS_TWIN)
    install(site, "twins", {"twins/__init__.py": LOADS.format("_cuda.so"), **twins})
    hiding = "try: from . import _C\nexcept ImportError: pass"
    install(site, "hidden", {"hidden/__init__.py": hiding, f"hidden/_C{SUFFIX}": module("_C") + NEEDS_ATEN})
    install(site, "operators", {"operators/__init__.py": "", "operators/_C.so": NEEDS_ATEN})
    install(site, "incomplete", {"incomplete.py": "import its_dependency"})
    install(site, "other_python", {"other_python.cpython-35m-x86_64-linux-gnu.so": module("other_python")})
    install(site, "aborts", {"aborts.py": "import os; os.abort()"})
    for name, more in (("driver", {}), ("driver_and_more", {"more.py": "import its_dependency"})):
        install(site, name, {f"{name}{SUFFIX}": module(name) + CALLS.format("cuInit"), **more}, str(libcuda))
    install(site, "hollow", {})
    return sandbox.run("--only", "extensions", request={"expect": {"extensions": list(EXPECTED)}})


@linux_only
@needs_compiler
@pytest.mark.parametrize("name", EXPECTED)
def test_each_extension_gets_its_diagnosis(finished: Finished, name: str) -> None:
    if name == "driver" and ctypes.util.find_library("cuda"):
        pytest.skip("this machine has a driver")
    status, says = EXPECTED[name]
    entry = finished.probe(f"extensions/import[{name}]")
    assert (entry["status"], entry["blocking"], finished.code) == (status, True, 1), entry["message"]
    assert says in entry["message"]


@pytest.mark.parametrize(
    ("files", "modules"),
    [
        ("a/__init__.py a/b/__init__.py a/c.py d.py setup.py __editable___a.py", ["a", "d"]),
        ("space/a/__init__.py space/b/__init__.py space/script.py", ["space.a", "space.b"]),
        ("space/only.py", ["space"]),
        ("tests/__init__.py benchmark/__init__.py", ["benchmark"]),
    ],
)
def test_which_modules_are_imported(files: str, modules: list[str]) -> None:
    assert top_modules([PurePosixPath(file) for file in files.split()], "benchmark") == modules
