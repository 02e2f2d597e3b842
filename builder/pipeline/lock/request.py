"""What uv is told for one resolution."""

from dataclasses import dataclass, field

from packaging.markers import Marker

from builder.matrix.needs.model import Hashed
from builder.recipe.lock import Origin


@dataclass(frozen=True)
class Server:
    """An index, as this site reaches it."""

    url: str = field(repr=False)  # it may hold a login
    origin: Origin | None  # None is the default index
    is_flat: bool = False
    is_first: bool = False  # it stands for the default index

    @property
    def label(self) -> str:
        return self.origin.url if self.origin else "the default index"


@dataclass(frozen=True)
class Placeholder:
    """Stands for a package in the resolution, so that no index is asked for it."""

    version: str
    requires: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """All that uv is told for one resolution."""

    python: str
    platform: str  # as uv names it
    requirements: list[str]
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    preferences: dict[str, str] = field(default_factory=dict)
    torch_index: str | None = None
    from_torch_index: frozenset[str] = frozenset()
    offered: dict[str, Placeholder] = field(default_factory=dict)  # beside the index's own versions
    forced: frozenset[str] = frozenset()  # offered placeholders that satisfy any requirement
    binary_only: frozenset[str] = frozenset()
    sizes: dict[tuple[str, ...], int] = field(default_factory=dict)  # those of the stored lock, by hashes
    # A line of `requirements`, `constraints` or `overrides` may hold a URL, and so a login.
    origins: dict[str, Origin] = field(default_factory=dict)  # of the packages that have such a line
    routes: dict[str, Server] = field(default_factory=dict)  # the one index of a direct requirement
    hashes: tuple[Hashed, ...] = ()  # the user's
    file_hashes: dict[str, str] = field(default_factory=dict)  # from the user's lock file, by file name
    kept: frozenset[str] = frozenset()  # the names whose preferences come from the user's lock file
    excludes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    def fits(self, marker: str | None) -> bool:
        """Whether a marker holds in the cell."""
        full_version = self.python if self.python.count(".") > 1 else f"{self.python}.0"
        cell = {"python_version": ".".join(self.python.split(".")[:2]), "python_full_version": full_version}
        cell |= {"implementation_version": full_version, "implementation_name": "cpython"}
        cell |= {"platform_python_implementation": "CPython", "platform_machine": self.platform.partition("-")[0]}
        cell |= {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_release": "0"}
        try:
            return not marker or Marker(marker).evaluate(cell)
        except (ValueError, KeyError):
            return False  # it compares what cannot be compared
