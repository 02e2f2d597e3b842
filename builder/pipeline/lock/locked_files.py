"""Turns a package in uv's pylock.toml into its entry in the lock, and holds it to the user's hashes."""

from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.errors import ResolveFailed
from builder.matrix.needs import addresses
from builder.matrix.needs.torch_pins import exact_version
from builder.matrix.project import Project
from builder.matrix.site import Site
from builder.pipeline.lock import downloads
from builder.pipeline.lock.request import Request
from builder.recipe.lock import Origin, Wheel

File = dict[str, Any]


def locked_wheel(project: Project, package: dict[str, Any], request: Request) -> Wheel:
    name = package["name"]
    if "directory" in package:
        raise ResolveFailed(f"A package needs {name} from a folder. Add that folder to `packages`.")
    version = package.get("version", "0")
    if "vcs" in package:
        return Wheel(name=name, version=version, source_only=True, hashes=[], origin=_commit(package, request))

    server = request.routes.get(name)
    site = downloads.with_logins(project.site, [server.url] if server else [])
    is_torchs = bool(request.torch_index) and name in request.from_torch_index
    files = _admitted(site, package, request, is_torchs=is_torchs)
    origin = _origin(project, package, files[0], request)
    if origin and origin.kind == "file":
        files = files[:1]
    hashes = sorted({_hash(site, file, "sha256", name) for file in files})
    # A wheel's size picks its layer, so the same wheel keeps the size that it was locked with.
    megabytes = request.sizes.get(tuple(hashes))
    if megabytes is None:
        megabytes = downloads.megabytes(site, files[0], name)
    return Wheel(
        name=name,
        version=version,
        index="torch" if is_torchs else "default",
        source_only=not _file_name(files[0]).endswith(".whl"),
        megabytes=megabytes,
        hashes=hashes,
        origin=origin,
    )


def _commit(package: dict[str, Any], request: Request) -> Origin:
    vcs = package["vcs"]
    origin = request.origins.get(package["name"]) or Origin(
        kind="git", url=addresses.public_url(vcs["url"], kind="git")
    )
    return Origin(**origin.model_dump() | {"commit": vcs["commit-id"], "subdirectory": vcs.get("subdirectory")})


def _origin(project: Project, package: dict[str, Any], file: File, request: Request) -> Origin | None:
    name = package["name"]
    server = request.routes.get(name)
    if "archive" in package and name in request.origins:
        return request.origins[name]
    if "archive" not in package and not (server and server.origin):
        return None
    subdirectory = file.get("subdirectory")
    if file["url"].startswith("file:"):
        path = addresses.public_path(downloads.local_path(file["url"]), project.root)
        return Origin(kind="file", url=path, subdirectory=subdirectory)
    if "archive" in package or server is None:
        return Origin(kind="url", url=addresses.public_url(file["url"], kind="file"), subdirectory=subdirectory)
    return server.origin


def _admitted(site: Site, package: dict[str, Any], request: Request, *, is_torchs: bool) -> list[File]:
    """The wheels that the user's hashes allow, or else the source archive if they allow that."""
    name, version = package["name"], package.get("version", "0")
    wheels = package.get("wheels", [])
    archives = [package[key] for key in ("sdist", "archive") if key in package]
    if not (wheels or archives):
        raise ResolveFailed(f"{name} comes without a file, so it cannot be locked. Take it from an index.")
    for allowed in _allowed_hashes(name, version, request, is_torchs=is_torchs):
        wheels = [file for file in wheels if _has_one_of(site, file, allowed, name)]
        archives = [
            file for file in archives if not wheels and _has_one_of(site, file, allowed, name)
        ] or archives * bool(wheels)
        if not (wheels or archives):
            raise ResolveFailed(
                f"No file of {name} {version} that fits this cell has a hash that your requirements give. "
                "Check the index, or add the hashes for this Python and platform."
            )
    for file in wheels or archives:
        stated = request.file_hashes.get(_file_name(file))
        if stated and not is_torchs and stated != _hash(site, file, "sha256", name):
            raise ResolveFailed(
                f"{_file_name(file)} differs from its hash in your lock file. Check the index or mirror."
            )
    return list(wheels or archives)


def _allowed_hashes(name: str, version: str, request: Request, *, is_torchs: bool) -> list[tuple[str, ...]]:
    """The hashes of each line that is about this version. As for pip, a file must satisfy all of those lines."""
    allowed = []
    for entry in request.hashes:
        if not canonicalize_name(entry.requirement).startswith(name):  # spares parsing each line for each package
            continue
        wanted = Requirement(entry.requirement)
        if canonicalize_name(wanted.name) != name or not request.fits(str(wanted.marker or "")):
            continue
        is_other_flavour = is_torchs and not ("+" in version and exact_version(wanted) == version)
        if wanted.specifier.contains(version, prereleases=True) and not is_other_flavour:
            allowed.append(entry.hashes)
    return allowed


def _has_one_of(site: Site, file: File, allowed: tuple[str, ...], name: str) -> bool:
    algorithms = sorted({text.partition(":")[0] for text in allowed}, key=lambda algorithm: algorithm != "sha256")
    return any(_hash(site, file, algorithm, name) in allowed for algorithm in algorithms)


def _hash(site: Site, file: File, algorithm: str, name: str) -> str:
    """The hash that the index states, or else that of the file's content."""
    known = file.setdefault("hashes", {})
    if algorithm not in known:
        known[algorithm] = downloads.digest(site, file["url"], algorithm, name).partition(":")[2]
    return f"{algorithm}:{known[algorithm]}"


def _file_name(file: File) -> str:
    return unquote(urlsplit(file["url"]).path.rpartition("/")[2])
