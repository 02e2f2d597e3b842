"""Registry logins, from wherever Docker, Podman or Apptainer keeps them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import Outage
from builder.util import masking

# Azure, whose logins are identity tokens, also takes one as this user's password. Apptainer can be given no other form.
TOKEN_USER = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class Login:
    user: str
    secret: str = field(repr=False)
    is_identity_token: bool = False  # an OAuth2 refresh token, as `az acr login` stores


def _other_files() -> list[str]:
    """The login files of Podman and Apptainer that exist. They have the format of Docker's."""
    paths: list[str | Path] = [os.environ.get("REGISTRY_AUTH_FILE", "")]
    if os.environ.get("XDG_RUNTIME_DIR"):
        paths.append(Path(os.environ["XDG_RUNTIME_DIR"], "containers/auth.json"))
    if os.name == "posix":
        paths.append(f"/run/containers/{os.getuid()}/auth.json")
    paths.append(Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "containers/auth.json"))
    paths.append(Path(os.environ.get("APPTAINER_CONFIGDIR") or Path.home() / ".apptainer", "docker-config.json"))
    return [str(path) for path in paths if os.path.isfile(path)]


def registry_login(registry: str) -> Login | None:
    """The login for a registry, from a file or its credential helper. Docker's come first."""
    import docker.auth
    import docker.errors

    for path in (None, *_other_files()):
        try:
            entry = docker.auth.load_config(path).resolve_authconfig(registry) or {}
        except docker.errors.DockerException as error:
            source = f"The login for {registry} in {path}" if path else f"Docker's login for {registry}"
            step = "Log in again." if path else "Run `docker login`."
            raise Outage(f"{source} cannot be read ({error}). {step}") from error
        entry = {key.lower(): value for key, value in entry.items()}
        if entry.get("identitytoken"):
            masking.hide([entry["identitytoken"]])
            return Login(TOKEN_USER, entry["identitytoken"], is_identity_token=True)
        if entry.get("username") and entry.get("password"):
            masking.hide([entry["password"]])
            return Login(entry["username"], entry["password"])
    return None
