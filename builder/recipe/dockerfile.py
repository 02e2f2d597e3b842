"""Renders a cell and its lock into a build context."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import jinja2

from builder.facts import versions
from builder.matrix import project_files
from builder.matrix.cells import Cell
from builder.recipe import cuda_compat, image_settings, project_step
from builder.recipe.layers import layers, requirements
from builder.recipe.lock import FILE_NAME, Lock, Wheel, wheel_request
from builder.util import files

TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True)
class Context:
    """The files that an image is built from, by their paths."""

    files: dict[str, bytes]

    @cached_property
    def inputs(self) -> str:
        return project_files.digest(self.files)


def _quoted(text: str) -> str:
    """A Dockerfile string in which nothing expands."""
    return '"' + re.sub(r'([\\"$])', r"\\\1", text) + '"'


@cache
def _dockerfile() -> jinja2.Template:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["quoted"] = _quoted
    return jinja.get_template("Dockerfile.j2")


def render(cell: Cell, lock: Lock) -> Context:
    """The Dockerfile and every file beside it. Their bytes are the cell's `inputs`, so a change voids results."""
    lock_file = lock.text(cell).encode()
    wheel_layers = layers(lock.wheels.packages if lock.wheels else [])
    contents = {FILE_NAME: lock_file, "site.sh": _script("site.sh")}
    for layer in wheel_layers:
        contents[f"wheels/{layer.name}.txt"] = requirements(layer.wheels).encode()
    contents |= _image_files(cell, lock)
    contents |= _extension_files(cell, lock)
    contents |= project_step.files(cell, lock)

    def mark(*prefixes: str) -> str:
        """A short hash of the files whose paths start so."""
        marked = {name: data for name, data in contents.items() if name.startswith(prefixes)}
        return project_files.digest(marked)[:12]

    # Even a Dockerfile that cannot build yet must change with the matrix, or an old failure would stay evidence.
    request = files.fingerprint([wheel_request(cell, lock.base), cell.env])[:16]
    dockerfile = _dockerfile().render(
        cell=cell,
        lock=lock,
        lock_hash=files.sha256(lock_file),
        request=request,
        layers=wheel_layers,
        mark=mark,
        variables=image_settings.variables(cell),
        first_kept_compat_branch=cuda_compat.first_kept_branch(cell),
        base_python=_base_python(cell),
        libcuda_stub=lock.wheels and image_settings.needs_libcuda_stub(cell, lock.wheels),
    )
    return Context(contents | {"Dockerfile": dockerfile.encode()})


def _base_python(cell: Cell) -> str | None:
    """The command of the base's Python, if the cell uses that. Any other Python brings its own headers."""
    if not cell.uses_base_python:
        return None
    return "python3" if cell.preinstalled else f"python{versions.minor(cell.python or '')}"


@cache
def _script(name: str) -> bytes:
    """Read as text, which undoes the line endings of a Windows checkout."""
    return (TEMPLATES / name).read_text("utf-8").encode()


def _image_files(cell: Cell, lock: Lock) -> dict[str, bytes]:
    if not (lock.wheels and lock.python):
        return {}
    contents = {
        "settings.py": _script("settings.py"),
        image_settings.FILE_NAME: image_settings.text(cell, lock.wheels).encode(),
    }
    if cell.compiler or cell.apt:
        contents["system.sh"] = _script("system.sh")
    return contents


def _extension_files(cell: Cell, lock: Lock) -> dict[str, bytes]:
    if not (lock.wheels and lock.wheels.extensions):
        return {}
    archives = [
        Wheel(name=source.name, version=source.version, hashes=[source.hash])
        for source in lock.wheels.extensions
        if source.version
    ]
    contents = {
        "compile.py": _script("compile.py"),
        "compiler.sh": _script("compiler.sh"),
        "extensions/build-tools.txt": requirements(lock.wheels.build_tools).encode(),
        "extensions/archives.txt": requirements(archives).encode(),
    }
    for extension in cell.extensions:
        for path, data in extension.sources.items():
            contents[f"extensions/folders/{extension.name}/{path}"] = data
    return contents
