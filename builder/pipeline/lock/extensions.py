"""Pins extensions without building them: their sources, what they need to run, and what they need to compile."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import IO, NamedTuple

from builder.errors import BadInput, ResolveFailed, suggestion
from builder.facts.values import check_requirement, requirement_name
from builder.matrix.cells import Cell, Extension
from builder.matrix.needs import torch_pins
from builder.matrix.needs.declared import Declared
from builder.matrix.needs.setup_script import Unknown
from builder.matrix.package_metadata import FILES, Declaration, read_declaration
from builder.matrix.project import Project
from builder.pipeline.lock import downloads
from builder.pipeline.lock.resolver import Placeholder, Request, compile_packages, resolve
from builder.recipe.lock import Source, Wheel
from builder.util.files import sha256
from builder.util.progress import Task
from builder.util.user_text import decode

BUILD_TOOLS = ("pip", "setuptools", "wheel", "ninja", "packaging")
# An extension must be compiled against the very ones that it will run with.
SHARED_ABI = ("torch", "numpy")
METADATA = re.compile(rf"[^/]+/(?:({'|'.join(map(re.escape, FILES))})|(?:src/)?[^/]+\.egg-info/(requires\.txt))")
MAX_METADATA_BYTES = 5_000_000
# zipfile raises RuntimeError for a password and for an unknown compression.
DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


class Pinned(NamedTuple):
    """An extension's source as the lock holds it, and the requirements that it declares."""

    source: Source
    declared: Declaration


def pin_source(project: Project, extension: Extension, request: Request, kept: list[Source], task: Task) -> Pinned:
    """Pins an extension from a folder by its content, and one from an index by its source archive."""
    if extension.declared:
        return Pinned(Source(name=extension.name, hash=f"sha256:{extension.digest}"), extension.declared)
    preferences = {source.name: source.version for source in kept if source.version}
    alone = Request(request.python, request.platform, [extension.requirement], preferences=preferences)
    (package,) = compile_packages(project, alone, task, "--no-deps", "--no-binary=:all:")
    archive = downloads.content(project.site, package["sdist"]["url"], f"The source of {extension.name}")
    digest = sha256(archive)
    stated_digest = package["sdist"].get("hashes", {}).get("sha256")
    if stated_digest not in (None, digest):
        raise ResolveFailed(f"The source of {extension.name} differs from its index's hash. Check the index or mirror.")
    try:
        declared = read_declaration(_metadata_files(archive))
    except DAMAGED as error:
        raise ResolveFailed(f"The source of {extension.name} is a damaged archive. Choose another version.") from error
    except ValueError as error:
        raise ResolveFailed(f"The source of {extension.name} cannot be used: {error} Or choose another.") from error
    return Pinned(Source(name=extension.name, version=package["version"], hash=f"sha256:{digest}"), declared)


def with_their_requirements(request: Request, cell: Cell, sources: list[Pinned]) -> Request:
    """Adds the extensions to a request, as placeholders, so that a package which needs one fetches no other copy."""
    offered = {source.name: Placeholder(source.version or "0", list(declared.requires)) for source, declared in sources}
    wanted = [extension.requirement for extension in cell.extensions]
    wanted += [text for extension in cell.extensions if extension.declared for text in _of_its_extras(extension)]
    return replace(
        request,
        requirements=[*request.requirements, *wanted],
        offered=request.offered | offered,
        forced=request.forced.union(offered),
    )


def _of_its_extras(extension: Extension) -> list[str]:
    """What the extras in an entry such as `.[lora]` need."""
    pending = list(torch_pins.extras_of(extension.requirement))
    if not pending:
        return []
    try:
        extras = Declared(lambda name: decode(extension.sources.get(name, b""))).extras()
        texts = []
        for extra in pending:  # it grows where an extra names others
            if extra not in extras:
                raise ValueError(f"there is no extra {extra!r}. {suggestion(extra, extras)}")
            for text in map(check_requirement, extras[extra]):
                texts.append(text)
                if requirement_name(text) == extension.name:
                    pending += sorted(set(torch_pins.extras_of(text)).difference(pending))
    except Unknown:
        raise BadInput(f"The extension {extension.name} computes its extras. Make it the `project`.") from None
    except ValueError as error:
        raise BadInput(f"In the extension {extension.name}, {error}") from error
    return texts


def build_tools(
    project: Project,
    request: Request,
    declared: list[str],
    present: dict[str, str],
    kept: list[Wheel],
    task: Task,
    *,
    shared: Collection[str] = (),
) -> list[Wheel]:
    """Resolves what compiles the extensions and the project. `present` has the versions that they will run with.

    Of those, torch, NumPy and the `shared` ones serve the build too.
    """
    offered = {name: Placeholder(present[name]) for name in (*SHARED_ABI, *shared) if name in present}
    tools = Request(
        request.python,
        request.platform,
        [*BUILD_TOOLS, *declared],
        constraints=request.constraints,
        overrides=[text for text in request.overrides if requirement_name(text) in BUILD_TOOLS],
        preferences={wheel.name: wheel.version for wheel in kept},
        offered=offered,
        sizes=request.sizes,
        forced=frozenset(offered),
    )
    return resolve(project, tools, task).wheels


def _metadata_files(archive: bytes) -> dict[str, str]:
    """The texts of the files in a source archive that may declare requirements, by their base names."""
    texts = {}
    if zipfile.is_zipfile(io.BytesIO(archive)) and archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            for name in zipped.namelist():
                match = METADATA.fullmatch(name)
                if match:
                    texts[match[1] or match[2]] = _text(name, zipped.open(name))
    else:
        with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
            for member in packed:
                match = METADATA.fullmatch(member.name)
                if match and member.isfile():
                    texts[match[1] or match[2]] = _text(member.name, packed.extractfile(member) or io.BytesIO())
    return texts


def _text(name: str, member: IO[bytes]) -> str:
    with member:
        data = member.read(MAX_METADATA_BYTES + 1)
    if len(data) > MAX_METADATA_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_METADATA_BYTES // 10**6} MB. Shorten it.")
    return decode(data)
