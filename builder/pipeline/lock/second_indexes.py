"""Decides which index serves each name, where the requirements name more than the default one.

pip takes the highest version on any index, so whoever registers a private name in public wins it. uv takes the first
index that has the name, so a second index wins any name that it cares to serve. Here the default index keeps its names,
and a name that looks like a private one which it has outbid is refused.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import ResolveFailed
from builder.matrix.needs import addresses, torch_pins
from builder.matrix.needs.model import Index
from builder.matrix.site import Site
from builder.pipeline.lock.index_pages import File, Pages
from builder.pipeline.lock.request import Request, Server
from builder.recipe.lock import Origin
from builder.util import invocation
from builder.util.progress import Task

PYPI = "https://pypi.org/simple"


def default_server(site: Site) -> Server:
    url = re.sub(r"^[\w.-]+=", "", site.default_index or PYPI)  # uv also takes NAME=URL, and folders
    return Server(url if re.match(r"\w+://|file:", url) else Path(url).resolve().as_uri(), None)


def server_of(site: Site, index: Index) -> Server:
    default = default_server(site)
    url = index.address.url(site)
    if addresses.without_login(url).rstrip("/") == addresses.without_login(default.url).rstrip("/"):
        return default
    origin = Origin(kind="links" if index.is_flat else "index", url=index.address.public)
    return Server(url, origin, index.is_flat, index.is_first)


@dataclass
class Homes:
    """The index of each name that has been settled."""

    site: Site
    searched: Sequence[Server]
    settled: dict[str, Server]
    task: Task
    _offered: set[str] = field(default_factory=set)  # by a searched index

    @cached_property
    def default(self) -> Pages:
        return Pages(self.site, default_server(self.site))

    @cached_property
    def _pages(self) -> list[Pages]:
        return [Pages(self.site, server) for server in sorted(self.searched, key=lambda server: not server.is_first)]

    @property
    def elsewhere(self) -> dict[str, Server]:
        return {name: server for name, server in self.settled.items() if server.origin}

    def settle(self, needed_by: dict[str, list[str]], request: Request) -> None:
        """Settles these names. Each comes with the packages that need it, and with none if the user does."""
        names = [name for name in needed_by if name not in self.settled]
        with invocation.thread_pool(8) as pool:
            for pages in self._pages:
                listings = map(pages.files, names) if pages.server.is_flat else pool.map(pages.files, names)
                self._offered.update(name for name, files in zip(names, listings, strict=True) if files)
        private = self._offered | self.elsewhere.keys() | request.origins.keys()
        for name in names:
            # What a public package needs is public.
            may_be_private = all(parent in private for parent in needed_by[name])
            self.settled[name] = self._home(name, request, may_be_private=may_be_private, is_direct=not needed_by[name])

    def check_on_default(self, names: list[str], request: Request) -> None:
        """Refuses extensions and build tools that belong to a second index: their builds use only the default one."""
        self.settle({name: [] for name in names}, request)
        for name in names:
            server = self.settled[name]
            if server.origin and not (server.is_first and self.default.files(name)):
                raise ResolveFailed(
                    f"{name} is on {server.label}, but extensions and build requirements come from the default index. "
                    "List it under `packages`, or make that index the default one in the site file."
                )

    def check_serves(self, names: list[str]) -> None:
        """Raises Outage if the second index of one of these names does not answer."""
        for name in self.elsewhere.keys() & set(names):
            pages = Pages(self.site, self.settled[name])
            pages.files(name)
            pages.check_answers()

    def check_answers(self) -> None:
        for pages in self._pages:
            pages.check_answers()

    def _home(self, name: str, request: Request, *, may_be_private: bool, is_direct: bool) -> Server:
        default = self.default.server
        if name not in self._offered or name in torch_pins.FAMILY:
            return default
        having = [pages for pages in self._pages if pages.files(name)]
        second = next((pages for pages in having if _fitting(pages.files(name), request)), having[0])
        comes_with_torch = torch_pins.comes_with_torch(name)
        if second.server.is_first and not comes_with_torch:
            return second.server
        if not self.default.files(name):
            return second.server
        if comes_with_torch or not may_be_private:
            return default
        return self._winner(name, second, request, is_direct=is_direct)

    def _winner(self, name: str, second: Pages, request: Request, *, is_direct: bool) -> Server:
        """The index for a name that both have."""
        public = _fitting(self.default.files(name), request)
        other = _fitting(second.files(name), request)
        if other and not public:
            return second.server
        if not public or self._share_a_file(name, second):
            return self.default.server
        if is_direct and _builds_what_has_no_wheel(other, public):
            return second.server
        both = f"{name} is both on the default index and on {second.server.label}, with different files"
        option = "--find-links" if second.server.is_flat else "--index-url"
        for_second = f"'{name} {option} {second.server.label}'"
        if _newest(other) > _newest(public) if other else _is_hashed(name, request):
            self.task.note(f"{both}. It comes from the default one; for the other, add {for_second} to `packages`")
            return self.default.server
        raise ResolveFailed(
            f"{both}, so a stranger may have registered a private name. Say which one you mean: "
            f"add {for_second} or '{name} --index-url {PYPI}' to `packages`."
        )

    def _share_a_file(self, name: str, second: Pages) -> bool:
        """Whether the second index has a copy of the default one's package."""
        public = {file.filename: file for file in self.default.files(name)}
        namesakes = [file for file in second.files(name) if file.filename in public]
        stated = [file for file in namesakes if file.sha256] or namesakes[-1:]  # any other costs a download
        return any(second.digest(file) == self.default.digest(public[file.filename]) for file in stated)


def _fitting(files: list[File], request: Request) -> list[File]:
    """The files that the user's own lines about their package allow."""
    if not files:
        return []
    name = files[0].name
    for wanted in _about(name, request.overrides, request) or _about(
        name, request.requirements + request.constraints, request
    ):
        files = [file for file in files if wanted.specifier.contains(file.version, prereleases=True)]
    for entry in request.hashes:
        if _about(name, [entry.requirement], request) and entry.hashes[0].startswith("sha256:"):
            files = [file for file in files if file.sha256 in (None, *entry.hashes)]
    locked = [file for file in files if request.file_hashes.get(file.filename, "") == file.sha256]
    is_in_lock = name in request.kept and bool(request.file_hashes)
    return locked if is_in_lock and all(file.sha256 for file in files) else files


def _is_hashed(name: str, request: Request) -> bool:
    return name in request.kept or bool(_about(name, (entry.requirement for entry in request.hashes), request))


def _about(name: str, texts: Iterable[str], request: Request) -> list[Requirement]:
    parsed = [Requirement(text) for text in texts if canonicalize_name(text).startswith(name)]
    return [line for line in parsed if canonicalize_name(line.name) == name and request.fits(str(line.marker or ""))]


def _builds_what_has_no_wheel(other: list[File], public: list[File]) -> bool:
    """Whether the default index has only the source of releases that the other has wheels for, as of torch-scatter."""
    releases = {file.version.public for file in public}
    built = {file.version.public for file in other if file.filename.endswith(".whl")}
    return bool(built) and built <= releases and not any(file.filename.endswith(".whl") for file in public)


def _newest(files: list[File]) -> Version:
    return max(file.version for file in files)
