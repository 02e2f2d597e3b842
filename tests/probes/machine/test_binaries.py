"""The `binaries` probes stay quiet on a healthy environment, and each fails on one that is put together wrongly."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from probes.api import declared_in
from probes.families import binaries
from probes.machine.binaries import toolchain
from tests.probes.harness import ROOT, Finished, Sandbox, linux_only
from tests.probes.miniature import ATEN, Miniature, answers, calls, container, library, needs_gcc

GLIBC = "import os; os.confstr = lambda name: 'glibc {}'"
OLD_CAST = "return caster.operator typename make_caster<T>::template cast_op_type<T>();"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    miniature = Miniature(tmp_path_factory.mktemp("original"))
    miniature.build()
    return miniature


@pytest.fixture
def mini(original, tmp_path):
    shutil.copytree(original.site, tmp_path / "site")
    return Miniature(tmp_path)


def failures(finished: Finished) -> dict[str, str]:
    probes = [each for each in finished.result["probes"] if each["status"] not in ("pass", "skipped")]
    return {each["id"].partition("/")[2]: each["message"] for each in probes}


def on_library_path(mini, name, source="int other_release[2000] = {1};"):
    mini.env["LD_LIBRARY_PATH"] = str(mini.system)
    return library(mini.system / name, source)


def toolkit(mini, nvcc, gcc, header=OLD_CAST):
    for name, output in (("nvcc", f"Cuda compilation tools, release {nvcc}, V"), ("cc", f"#define __GNUC__ {gcc}")):
        script = mini.system / "bin" / name
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f"#!/bin/sh\necho '{output}'\n")
        script.chmod(0o755)
    mini.env["CC"] = str(mini.system / "bin/cc")
    (mini.site / "torch/include/pybind11").mkdir(parents=True, exist_ok=True)
    (mini.site / "torch/include/pybind11/cast.h").write_text(header)


def older_dependency(mini):
    """As nvJitLink 12.1 under torch 2.5.1."""
    on_library_path(mini, "libcublasLt.so.12")
    return {"import": "", "loader": "undefined symbol: matmul_12_1", "mixed": "", "shadowed": "on LD_LIBRARY_PATH"}


def other_cublaslt(mini):
    path = on_library_path(mini, "libcublasLt.so.12", "void matmul_12_1(void) {} int more[2000] = {1};")
    return {"mixed": f"libcublas.so.12 (12.1.3.1) is used with {path}", "shadowed": "nvidia-cublas-cu12 12.1.3.1"}


def one_part_of_another_cudnn(mini):
    path = on_library_path(mini, "libcudnn_cnn_train.so.8")
    return {"mixed": f"is used with {path}", "shadowed": "nvidia-cudnn-cu12"}


def all_parts_of_another_cudnn(mini):
    for part in mini.site.rglob("libcudnn_*"):
        on_library_path(mini, part.name)
    return {"shadowed": "instead of nvidia-cudnn-cu12 8.9.2.26"}


def part_of_another_torch(mini):
    path = on_library_path(mini, "libtorch_cpu.so")
    return {"mixed": f"but the loader takes {path} (on LD_LIBRARY_PATH)"}


def preloaded_runtime(mini):
    mini.env["LD_PRELOAD"] = str(library(mini.system / "libcudart.so.12", "int more[2000] = {1};"))
    return {"shadowed": "(on LD_PRELOAD) instead of nvidia-cuda-runtime-cu12"}


def overwritten_wheel(mini):
    path = library(mini.file("libcudnn.so.8"), "long cudnnGetVersion(void) { return 8500; }", runpath="$ORIGIN")
    path.write_bytes(path.read_bytes() + bytes(8))
    mini.install("nvidia-cudnn-cu11", "8.5.0.96", path)
    cure = "pip uninstall -y nvidia-cudnn-cu11 && pip install --force-reinstall --no-deps nvidia-cudnn-cu12==8.9.2.26"
    return {"shadowed": "nvidia-cudnn-cu11 8.5.0.96 has overwritten libcudnn.so.8 of nvidia-cudnn-cu12", "cudnn": cure}


def downgraded_cudnn(mini):
    library(mini.file("libcudnn.so.8"), "long cudnnGetVersion(void) { return 8801; }", runpath="$ORIGIN")
    shutil.rmtree(mini.file("nvidia_cudnn_cu12-*"))
    mini.install("nvidia-cudnn-cu12", "8.8.1.3", *mini.site.rglob("libcudnn*"))
    mini.install("torch", "2.1.0", *mini.lib.iterdir(), requires='nvidia-cudnn-cu12 (==8.9.2.26) ; os_name == "posix"')
    return {"cudnn": "`pip install nvidia-cudnn-cu12==8.9.2.26`"}


def older_nccl_that_ends_the_import(mini):
    nccl = library(mini.site / "nvidia/nccl/lib/libnccl.so.2", "void ncclCommRegister(void) {}")
    mini.install("nvidia-nccl-cu12", "2.20.5", nccl)
    library(mini.lib / "libtorch_cuda.so", calls("ncclCommRegister"), [nccl], runpath=str(nccl.parent))
    on_library_path(mini, "libnccl.so.2")
    cure = f"What to do: Take {mini.system} off LD_LIBRARY_PATH\n"
    return {"import": "ncclCommRegister", "loader": cure, "shadowed": "Known fault: Another NCCL is loaded"}


def missing_cusolver(mini):
    mini.file("libcusolver.so.11").unlink()
    library(mini.lib / "libtorch_cuda_linalg.so", needs=[library(mini.folder / "gone/libcusolver.so.99")])
    return {"loader": "libtorch_cuda_linalg.so needs libcusolver.so.99"}


def library_removed_with_its_other_owner(mini):
    """As after `pip uninstall nvidia-cudnn-cu11`, which takes the files that it shared with nvidia-cudnn-cu12."""
    mini.file("libcudnn.so.8").unlink()
    return {"import": "torch itself needs libcudnn.so.8", "loader": "--no-deps nvidia-cudnn-cu12==8.9.2.26`"}


def missing_part_of_cudnn(mini):
    library(mini.file("libcudnn_cnn_infer.so.8"), needs=[library(mini.folder / "gone/libzip.so.99")])
    return {"loader": "libcudnn_cnn_infer.so.8 needs libzip.so.99"}


def truncated_library(mini):
    os.truncate(mini.lib / "libtorch_cuda.so", 5000)
    return {"import": "", "loader": "libtorch_cuda.so is damaged: it ends at byte 5000", "kernels": ""}


def executable_stack(mini):
    mini.extension("old/_C.so", flags=["-Wl,-z,execstack"])
    return {"stack": "old/_C.so asks for an executable stack, which glibc 2.41 refuses"}


def extension_for_another_torch(mini):
    mini.extension("fast/_C.so", calls("_ZN2at4_ops5zeros4callEi"))
    return {"extensions": "fast cannot load: fast/_C.so needs the symbol _ZN2at4_ops5zeros4callEi, which"}


def extension_for_a_later_stable_interface(mini):
    library(mini.lib / "libtorch_cpu.so", "void aoti_torch_empty(void) {}")
    source = "void aoti_torch_empty(void), torch_later(void); void call(void) { aoti_torch_empty(); torch_later(); }"
    mini.extension("fast/_C.so", source)
    return {"extensions": "Known fault: fast was compiled for another build of torch"}


def extensions_that_name_another_torch(mini):
    pinned = library(mini.site / "pinned/_C.so", calls(ATEN), [mini.lib / "libtorch_cpu.so"])
    mini.install("pinned", "1.0", pinned, requires="torch (==2.0.1)")
    labelled = mini.site / "labelled.so"
    mini.install("labelled", "2.1.2+pt113cu117", Path(shutil.copy(pinned, labelled)))
    seen = "labelled 2.1.2+pt113cu117 was built for torch 1.13, and this is torch 2.1.0+cu121\npinned 1.0 was built for"
    return {"built-for": seen}


def extension_for_a_newer_system(mini):
    script = mini.folder / "versions"

    def support(version):
        script.write_text(f"{version} {{ global: *; }};")
        return library(mini.system / "libsupport.so.6", "void f(void) {}", flags=[f"-Wl,--version-script,{script}"])

    mini.extension("flash/_C.so", calls("f"), [support("SUPPORT_2")], runpath=str(mini.system))
    return {"extensions": f"needs SUPPORT_2, which {support('SUPPORT_1')} lacks"}


def cuda_extension_beside_cpu_torch(mini):
    mini.extension("vision/_C.so", needs=[mini.lib / "libtorch_cuda.so"])
    mini.link_module(mini.lib / "libtorch_cpu.so")
    for path in list(mini.lib.glob("libtorch_cuda*")):
        path.unlink()
    (mini.site / "torch/version.py").write_text("cuda: Optional[str] = None\n")
    return {"extensions": "it was built for CUDA, and this torch for the CPU\nKnown fault: An extension was built"}


def extension_with_another_runtime(mini):
    mini.extension("fast/_C.so", needs=[library(mini.system / "libcudart.so.11.0")], runpath=str(mini.system))
    return {"runtime": "fast links to CUDA runtime 11, and torch to 12.1"}


def ignored_architectures(mini):
    mini.extension("fast/_C.so", fatbin=container("sm_70", "compute_70"))
    mini.env["TORCH_CUDA_ARCH_LIST"] = "7.5;8.0;9.0+PTX"
    return {"architectures": "names 8.0 and 9.0, but fast holds only sm_70, PTX 70"}


def corrupt_kernels(mini):
    mini.extension("fast/_C.so", fatbin=container("sm_70")[:-8])
    return {"kernels": "fast/_C.so cannot be read"}


def compilers_that_disagree(mini):
    toolkit(mini, nvcc="12.1", gcc=12)
    return {"compiler": "nvcc 12.1 with g++ 12 cannot parse"}


def setuptools_too_new(mini):
    (mini.site / "setuptools.py").touch()
    mini.install("setuptools", "84.0.0")
    (mini.site / "torch/utils").mkdir()
    (mini.site / "torch/utils/cpp_extension.py").write_text("from pkg_resources import packaging")
    return {"setuptools": "setuptools 84.0.0 is too new"}


FAULTS = {
    "loader": (
        older_dependency,
        missing_cusolver,
        missing_part_of_cudnn,
        library_removed_with_its_other_owner,
        truncated_library,
    ),
    "mixed": (other_cublaslt, one_part_of_another_cudnn, part_of_another_torch),
    "shadowed": (all_parts_of_another_cudnn, preloaded_runtime, overwritten_wheel, older_nccl_that_ends_the_import),
    "cudnn": (downgraded_cudnn,),
    "built-for": (extensions_that_name_another_torch,),
    "stack": (executable_stack,),
    "extensions": (
        extension_for_another_torch,
        extension_for_a_later_stable_interface,
        extension_for_a_newer_system,
        cuda_extension_beside_cpu_torch,
    ),
    "runtime": (extension_with_another_runtime,),
    "architectures": (ignored_architectures,),
    "kernels": (corrupt_kernels,),
    "compiler": (compilers_that_disagree,),
    "setuptools": (setuptools_too_new,),
}


def test_every_probe_has_a_fault_to_find():
    assert {f"binaries/{name}" for name in FAULTS} == {probe.id for probe in declared_in(binaries)}


@needs_gcc
@pytest.mark.parametrize(("name", "fault"), [(name, fault) for name in FAULTS for fault in FAULTS[name]])
def test_a_fault_fails_its_probes_and_no_other(mini, name, fault):
    expected = fault(mini)
    finished = mini.run(GLIBC.format("2.41"))
    found = failures(finished)
    assert name in found
    assert set(found) == set(expected), found
    assert all(text in found[probe] for probe, text in expected.items()), found
    assert finished.code == (1 if {"loader", "mixed", "cudnn", "stack", "extensions"} & set(found) else 0)


@needs_gcc
def test_what_only_looks_wrong_is_left_alone(mini):
    gone = mini.folder / "gone"
    mini.extension("ops/_C.so", calls(ATEN), [library(gone / "libcuda.so.1"), mini.file("libcudart.so.12")])
    mini.extension("ops/video.so", calls("av_read"), [library(gone / "libavcodec.so.58")])
    mini.extension("ops/first.so", "void _ZN5torch5audio4loadEv(void) {}", fatbin=container("sm_80"))
    mini.extension("ops/second.so", calls("_ZN5torch5audio4loadEv"), flags=["-Wl,-z,execstack"])
    mini.extension("ops/other.cpython-27-x86_64-linux-gnu.so", calls("_ZN2at3oldEv"))
    mini.extension("builds/torch21/_C.so", calls(ATEN), [mini.file("libcudart.so.12")])
    mini.extension("builds/torch20/_C.so", calls("_ZN2at3oldEv"), [library(gone / "libcudart.so.11.0")])
    fitting = library(mini.site / "fitting/_C.so", calls("torch_of_a_sibling"), [mini.lib / "libtorch_cpu.so"])
    mini.install("fitting", "1.0", fitting, requires='torch>=2.0\nRequires-Dist: torch==1.9; extra == "old"')
    compiled_here = Path(shutil.copy(fitting, mini.site / "compiled_here.so"))
    mini.install("compiled-here", "1.0", compiled_here, tag="linux", requires="torch==2.0.1")
    # An upgrade from CUDA 11 leaves its wheels behind, under torch's own.
    mini.install("nvidia-cudnn-cu11", "8.5.0.96", mini.file("libcudnn_ops_infer.so.8"))
    library(mini.file("libcudnn_ops_infer.so.8"), "int later_release[2000] = {1};")
    plugin = library(mini.site / "other/plugin.so", calls("ibv_open"), [library(gone / "libibverbs.so.99")])
    (mini.site / "other/script.so").write_text("INPUT(libplugin.so)")
    mini.install("other", "1.0", plugin, mini.site / "other/script.so")
    os.mkfifo(mini.site / "pipe.so")
    (mini.site / "dangling.so").symlink_to(gone / "nothing")
    # It finds its parts through the RPATH of the library that loaded it.
    library(mini.file("libcudnn.so.8"), "long cudnnGetVersion(void) { return 8907; }")
    mini.install("nvidia-cudnn-cu12", "8.9.2.26", *mini.site.rglob("libcudnn*"))
    toolkit(mini, nvcc="12.1", gcc=11)
    shutil.copy(mini.file("libcublasLt.so.12"), mini.system)
    mini.env.update(LD_LIBRARY_PATH=str(mini.system), TORCH_CUDA_ARCH_LIST="8.0 8.6")
    finished = mini.run(GLIBC.format("2.40"))
    assert failures(finished) == {}
    assert [name for name, status in finished.statuses().items() if status != "pass"] == ["binaries/setuptools"]


@needs_gcc
def test_a_build_from_source_is_not_held_to_its_packages_pins(mini):
    extensions_that_name_another_torch(mini)
    (mini.site / "torch/version.py").write_text("__version__ = '2.1.0a0+32f93b1'\ncuda = '12.1'\n")
    assert failures(mini.run()) == {}


@needs_gcc
def test_the_record_names_what_torch_uses_and_holds(mini):
    library(mini.site / "unlisted/sub/k.so", fatbin=container("sm_100f", "compute_120a", isa=(8, 8)))
    (mini.site / "unlisted/__init__.py").touch()
    library(mini.folder / "source/src/mine/k.so", fatbin=container("sm_86"))
    (mini.folder / "source/src/mine/__init__.py").touch()
    mini.install("editable", "1.0")
    origin = {"url": (mini.folder / "source").as_uri(), "dir_info": {"editable": True}}
    (mini.file("editable-*") / "direct_url.json").write_text(json.dumps(origin))
    mini.env.update(CUDA_VERSION="11.8.0", NVIDIA_REQUIRE_CUDA="cuda>=11.8")
    record = mini.run().result["environment"]["binaries"]

    assert (record["torch_cuda"], record["base_cuda"], record["require_cuda"]) == ("12.1", "11.8.0", "cuda>=11.8")
    assert f"glibc {record['glibc']}" == os.confstr("CS_GNU_LIBC_VERSION")
    assert {name: (use["version"], Path(use["path"]).name, use["static"]) for name, use in record["uses"].items()} == {
        "cusolver": ("11.4.5.107", "libcusolver.so.11", False),
        "cublas": ("12.1.3.1", "libcublas.so.12", False),
        "cudnn": ("8.9.2.26", "libcudnn.so.8", False),
        "nccl": ("2.14.3", "libtorch_cuda.so", True),
    }
    assert record["picked"]["libcublasLt.so.12"] == "nvidia-cublas-cu12"
    assert [tuple(entry.values()) for entry in record["kernels"]] == [
        ("libtorch_cuda.so", "torch", "torch", {"70 80 90": 4, "90a": 1}),
        ("libcublas.so.12", "nvidia-cublas-cu12", "cuda", {"70 80 90 ptx90": 1}, "12.1"),
        ("mine/k.so", "editable", "extension", {"86": 1}),
        ("unlisted/sub/k.so", "unlisted", "extension", {"100f ptx120a": 1}, "12.9"),
    ]


@needs_gcc
def test_a_library_outranks_its_label_and_may_crash_when_asked(mini):
    library(mini.lib / "libtorch_cuda_linalg.so", answers("cusolver", 11, 4, 1))
    library(mini.file("libcublas.so.12"), answers("cublas", 12, 9, 1))
    mini.install("nvidia-cublas-cu12", "12.1.3.1", *mini.site.rglob("libcublas*"))
    library(mini.file("libcudnn.so.8"), "long cudnnGetVersion(void) { __builtin_trap(); }", runpath="$ORIGIN")
    mini.install("nvidia-cudnn-cu12", "8.9.2.26", *mini.site.rglob("libcudnn*"))
    (mini.system).mkdir()
    (mini.system / "version.json").write_text('{"cuda": {"name": "CUDA SDK", "version": "12.2.2"}}')
    record = mini.run().result["environment"]["binaries"]
    assert [record["uses"][name]["version"] for name in ("cusolver", "cublas", "cudnn")] == [
        "11.4.1",
        "12.9.1",
        "8.9.2.26",
    ]
    assert record["uses"]["cusolver"]["static"]
    assert record["base_cuda"] == "12.2.2"


@needs_gcc
def test_a_torch_that_needs_the_driver_is_not_blamed(mini):
    library(mini.lib / "libtorch_cpu.so", needs=[library(mini.folder / "gone/libnvidia-absent.so.1")])
    finished = mini.run()
    assert set(failures(finished)) == {"import"}
    assert "only where there is a driver" in finished.probe("binaries/loader")["message"]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("real"))
    for name in ("LD_LIBRARY_PATH", "TORCH_CUDA_ARCH_LIST"):
        sandbox.env.pop(name, None)
    sandbox.env["CUDA_HOME"] = str(sandbox.folder / "absent")
    return sandbox.run("--only", "binaries")


@linux_only
def test_the_real_torch_is_healthy(real):
    found = failures(real)
    # An old torch cannot compile with the setuptools that an installer picks for it today.
    assert "is too new" in found.pop("setuptools", "is too new")
    assert found == {}
    assert real.statuses()["binaries/loader"] == "pass"
    assert len(json.dumps(real.result["environment"]["binaries"])) < 6000


@linux_only
def test_the_record_agrees_with_the_real_torch(real):
    environment = real.result["environment"]
    record = environment["binaries"]
    assert record["torch_cuda"] == environment["cuda"]
    if environment["cuda"] is None:
        assert all(entry["owner"] == "extension" for entry in record["kernels"])
        return
    containers = [item for each in record["kernels"] if each["owner"] == "torch" for item in each["containers"].items()]
    commonest, _ = max(containers, key=lambda item: item[1])
    assert [f"sm_{name}" for name in commonest.split()] == environment["architectures"]

    code = "import torch; print(torch._C._cudnn.getRuntimeVersion(), torch.cuda.nccl.version(), sep='\\n')"
    cudnn, nccl = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).splitlines()
    for product, text in (("cudnn", cudnn), ("nccl", nccl)):
        assert record["uses"][product]["version"].split(".")[:3] == text.strip("()").split(", ")
    for product in ("cublas", "cusolver"):
        use = record["uses"][product]
        wheel = record["picked"].get(Path(use["path"]).name)
        assert use["version"] == metadata.version(wheel) if wheel else use["static"] and use["version"]


def test_only_a_library_that_the_toolkit_would_find_counts_as_forward_compatibility(tmp_path):
    (tmp_path / "lib.real").mkdir()
    for name in ("lib.real/libcuda.so.590.44.01", "libcuda.so.1"):
        (tmp_path / name).touch()
    assert toolchain.compat_driver(tmp_path) is None
    (tmp_path / "libcuda.so.550.54.15").touch()
    assert toolchain.compat_driver(tmp_path) == "550.54.15"
