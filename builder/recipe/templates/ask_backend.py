"""Calls one hook of the build back end of the project in the working folder: https://peps.python.org/pep-0517/

Usage: ask_backend.py FOLDER, which holds question.json and gets answer.json.

Locking cannot afford a real torch: it is gigabytes, and may be for another platform. A setup.py that imports torch gets
a stand-in, which knows the cell's version and CUDA, sees no GPU, and lets anything else pass.
"""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import json
import sys
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock


class TorchVersion(str):
    """Compares as a version, as `torch.__version__` does."""

    def _order(self, other: Any) -> int:
        mine, theirs = _numbers(self), _numbers(".".join(map(str, other)) if isinstance(other, tuple) else str(other))
        return (mine > theirs) - (mine < theirs)

    def __lt__(self, other: Any) -> bool:
        return self._order(other) < 0

    def __le__(self, other: Any) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: Any) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: Any) -> bool:
        return self._order(other) >= 0


def _numbers(version: str) -> list[int]:
    numbers = [int(part) for part in version.partition("+")[0].split(".") if part.isdigit()]
    return [*numbers, 0, 0][:3]


class StandIn:
    """Imports torch and any module in it."""

    def __init__(self, version: str, cuda: str | None) -> None:
        torch = mock.MagicMock(name="torch", __version__=TorchVersion(version), __file__="torch/__init__.py")
        has_cuda = cuda is not None and cuda.startswith("cu")
        torch.version.configure_mock(cuda=f"{cuda[2:-1]}.{cuda[-1]}" if cuda and has_cuda else None, hip=None, xpu=None)
        torch.version.__version__ = version
        torch.cuda.configure_mock(**{"is_available.return_value": False, "device_count.return_value": 0})
        torch.__config__ = mock.MagicMock(**{"parallel_info.return_value": "", "show.return_value": ""})
        self._torch = torch

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] != "torch":
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> Any:
        if spec.name == "torch":
            _fill_cpp_extension(self._torch.utils.cpp_extension)
        module = functools.reduce(getattr, spec.name.split(".")[1:], self._torch)
        module.__path__ = ["torch"]
        return module

    def exec_module(self, module: Any) -> None:
        pass


def _fill_cpp_extension(module: Any) -> None:
    """setuptools checks the types of what it gets from this module."""
    module.configure_mock(CUDA_HOME=None, ROCM_HOME=None, IS_HIP_EXTENSION=False, IS_WINDOWS=False)
    module.configure_mock(**{"include_paths.return_value": [], "library_paths.return_value": []})
    try:
        setuptools = importlib.import_module("setuptools")
        build_ext = importlib.import_module("setuptools.command.build_ext").build_ext
    except ImportError:
        return

    def extension(name: str, sources: Any, *_: Any, **__: Any) -> Any:
        return setuptools.Extension(name, [str(source) for source in sources])

    module.configure_mock(CppExtension=extension, CUDAExtension=extension, SyclExtension=extension)
    module.BuildExtension = type("BuildExtension", (build_ext,), {"with_options": classmethod(lambda cls, **_: cls)})


def load_backend(system: dict[str, Any]) -> Any:
    sys.path[:0] = [str(Path(entry).resolve()) for entry in system.get("backend-path", [])]
    module, _, attributes = system["build-backend"].partition(":")
    return functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))


def metadata(backend: Any, folder: Path) -> str:
    folder.mkdir()
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        name: str = backend.prepare_metadata_for_build_wheel(str(folder))
        return (folder / name / "METADATA").read_text("utf-8")
    with zipfile.ZipFile(folder / backend.build_wheel(str(folder))) as wheel:
        names = [name for name in wheel.namelist() if name.count("/") == 1 and name.endswith(".dist-info/METADATA")]
        return wheel.read(names[0]).decode()


def main(folder: Path) -> None:
    question = json.loads((folder / "question.json").read_bytes())
    sys.meta_path.insert(0, StandIn(question["torch"], question["cuda"]))
    backend = load_backend(question["system"])
    if question["hook"] == "metadata":
        answer: object = metadata(backend, folder / "metadata")
    else:
        answer = [str(text) for text in getattr(backend, "get_requires_for_build_wheel", list)()]
    (folder / "answer.json").write_text(json.dumps(answer), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
