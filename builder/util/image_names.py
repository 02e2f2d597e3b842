"""Image references, split as Docker splits them."""

import ipaddress
from dataclasses import dataclass

DOCKER_HUB = "docker.io"


@dataclass(frozen=True)
class Reference:
    registry: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        name, _, digest = text.partition("@")
        first, slash, rest = name.partition("/")
        has_registry = slash and ("." in first or ":" in first or first == "localhost")
        registry, path = (first, rest) if has_registry else (DOCKER_HUB, name)
        repository, _, tag = path.partition(":")
        if registry == DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        if not tag and not digest:
            tag = "latest"
        return cls(registry, repository, tag or None, digest or None)

    @property
    def name(self) -> str:
        return f"{self.registry}/{self.repository}"

    @property
    def is_nowhere(self) -> bool:
        """Whether its registry is under `.invalid`, which is reserved for no host at all."""
        return self.registry.endswith(".invalid")

    @property
    def suffix(self) -> str:
        tag = f":{self.tag}" if self.tag else ""
        digest = f"@{self.digest}" if self.digest else ""
        return tag + digest


def is_loopback(host: str) -> bool:
    """Whether a registry is on this machine. Docker too speaks plain HTTP to such a one, and to no other."""
    name = host.partition(":")[0]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
