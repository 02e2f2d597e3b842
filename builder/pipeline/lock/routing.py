"""Resolves with each package taken from its one index: torch's, a second one, or the default."""

import re
from dataclasses import dataclass, replace

from builder.errors import ResolveFailed
from builder.facts.values import requirement_name
from builder.matrix.needs.torch_pins import FAMILY
from builder.matrix.project import Project
from builder.pipeline.lock.resolver import Placeholder, Request, Resolution, explore, resolve
from builder.pipeline.lock.second_indexes import Homes
from builder.util.progress import Task

ROOT = "this-cell"


@dataclass
class Router:
    project: Project
    homes: Homes
    task: Task

    def resolve(self, request: Request, from_torch_index: frozenset[str] = frozenset()) -> Resolution:
        """Resolves a request, taking the names in `from_torch_index` from its `torch_index`."""
        try:
            return self._resolve(request, from_torch_index)
        except ResolveFailed as error:
            # uv says the same of an index that has refused the login.
            self.homes.check_serves(re.findall(r"([\w.-]+) was not found in the", str(error)))
            raise

    def _resolve(self, request: Request, from_torch_index: frozenset[str]) -> Resolution:
        """uv routes only direct requirements. Placeholders reveal the indirect ones, which then become direct."""
        if self.homes.searched:
            self._explore(request, from_torch_index)
        while True:
            routing, unseen = self._routed(request, from_torch_index)
            resolution = resolve(self.project, routing, self.task)
            needed = sorted(unseen & resolution.placeholders.keys())
            if needed:
                request = replace(request, requirements=[*request.requirements, *needed])
            elif not self._moves_any(resolution):
                return resolution

    def _routed(self, request: Request, from_torch_index: frozenset[str]) -> tuple[Request, frozenset[str]]:
        """The request with its direct requirements routed, and the other routed names, which get placeholders."""
        elsewhere = self.homes.elsewhere
        routed = (from_torch_index | elsewhere.keys()) - request.forced - request.origins.keys()
        direct = routed & _required(request)
        unseen = routed - direct
        routing = replace(
            request,
            from_torch_index=direct & from_torch_index,
            routes={name: elsewhere[name] for name in direct - from_torch_index},
            forced=request.forced | unseen,
            offered=request.offered | dict.fromkeys(unseen, Placeholder("0")),
        )
        return routing, unseen

    def _explore(self, request: Request, from_torch_index: frozenset[str]) -> None:
        """Settles the names that will be needed, before the default index is asked for what may be a private one.

        To ask it could mean to run a stranger's setup.py.
        """
        located = request.forced | request.origins.keys() | from_torch_index
        direct = _required(request) - located
        self.homes.settle({name: [] for name in sorted(direct)}, request)
        routing, _ = self._routed(request, from_torch_index | (FAMILY - _required(request)))
        # The packages on second indexes are to be seen here, and not hidden behind placeholders.
        hidden = self.homes.elsewhere.keys() & (routing.forced - request.forced)
        on_default = dict.fromkeys(direct - request.offered.keys(), self.homes.default.server)
        routing = replace(routing, routes=on_default | routing.routes)
        needed_by = explore(self.project, routing, self.homes.searched, self.task)
        names = {
            name: [via for via in parents if not via.startswith(("-", ROOT))] for name, parents in needed_by.items()
        }
        self.homes.settle({name: parents for name, parents in names.items() if name not in located | hidden}, request)
        self.homes.check_answers()

    def _moves_any(self, resolution: Resolution) -> bool:
        """Settles the names that showed only now. Returns whether one of them came from the wrong index."""
        if not self.homes.searched:
            return False
        names = [wheel.name for wheel in resolution.wheels if not wheel.origin and wheel.index == "default"]
        self.homes.settle({name: [ROOT] for name in names}, resolution.request)
        return not self.homes.elsewhere.keys().isdisjoint(names)


def _required(request: Request) -> frozenset[str]:
    """The names that the request needs in this cell."""
    texts = [text for text in request.requirements if " @ " in text or request.fits(text.partition(";")[2].strip())]
    return frozenset(map(requirement_name, texts))
