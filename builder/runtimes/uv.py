"""Runs uv, without the host's secrets or the settings that would change where a package comes from."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from builder.errors import Outage
from builder.facts.values import PLATFORMS
from builder.matrix.urls import has_token
from builder.recipe.lock import uv_version
from builder.runtimes import inherited
from builder.util import indexes, processes, temporary
from builder.util.progress import Task
from builder.util.tool_failures import diagnose

if TYPE_CHECKING:
    from builder.matrix.project import Project

HARMLESS_SETTINGS = ("UV_HTTP_", "UV_CONCURRENT_", "UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_DOWNLOADS_JSON_URL")
FOREIGN_SETTINGS = ("UV_", "PIP_", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX")

# What git needs to reach a private repository. The settings in the user's home reach it anyway.
GIT_SETTINGS = ("SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL", "GIT_SSL_CAINFO")


@cache
def executable() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def host_platform() -> str:
    machine = platform.machine().lower()
    architectures = {"x86_64": "amd64", "aarch64": "arm64"}
    return f"{sys.platform}/{architectures.get(machine, machine)}"


def harmless_settings() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key.startswith(HARMLESS_SETTINGS)}


def environment(project: "Project", *, index: str | None = None) -> dict[str, str]:
    """uv's variables. `index` replaces the default one, and travels among them because it may hold a password."""
    site = project.site
    settings = {
        "UV_NO_CONFIG": "1",
        "UV_NO_PROGRESS": "1",
        "UV_NO_WRAP": "1",  # a secret that is split over two lines would not be masked
        "UV_SYSTEM_CERTS": "1",
        "UV_CACHE_DIR": project.cache / "uv",
        "UV_PYTHON_INSTALL_DIR": project.cache / "pythons",
        "UV_PYTHON_INSTALL_MIRROR": site.python_mirror,
        "UV_DEFAULT_INDEX": index or site.default_index,
        "SSL_CERT_FILE": site.certificates,
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_SSL_CAINFO": site.certificates,
    }
    in_requirements = any(address.has_token for cell in project.matrix.cells for address in cell.needs.addresses)
    if in_requirements or any(has_token(url) for url in (index, site.default_index, *site.indexes.values()) if url):
        settings["UV_NO_CACHE"] = "1"  # uv's cache keeps the URLs that it fetched, less only their logins
    env = {key: value for key, value in inherited.for_installing().items() if not key.startswith(FOREIGN_SETTINGS)}
    env |= {key: os.environ[key] for key in GIT_SETTINGS if key in os.environ}
    return env | harmless_settings() | {key: str(value) for key, value in settings.items() if value}


def run(
    project: "Project",
    task: Task,
    *arguments: str | Path,
    index: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> processes.Finished:
    """Runs uv with the site's settings, and these `variables`. `index` replaces the default one."""
    env = environment(project, index=index) | dict(variables or {})
    if arguments[0] == "cache":
        env.pop("UV_NO_CACHE", None)
    indexes.note_use([index] if index else _indexes_of(project, task.name), project.site.certificates)
    project.cache.mkdir(parents=True, exist_ok=True)
    return processes.run([executable(), "--color", "never", *arguments], task.log, env, cwd=project.cache)


def _indexes_of(project: "Project", cell_name: str) -> list[str | None]:
    """The default index and the cell's own, which a resolution names in a file."""
    urls = [project.site.default_index]
    for cell in project.matrix.cells:
        if cell.name == cell_name and cell.index_url:
            urls.append(project.site.index_mirror(cell.index_url))
    return urls


def standalone_python(wanted: str, cell_platform: str) -> tuple[str, str] | None:
    """The version and build of the newest matching Python that this uv can install. uv carries its hash."""
    request = f"cpython-{wanted}-linux-{PLATFORMS[cell_platform]}-gnu"
    command = [executable(), "python", "list", request, "--no-config", "--only-downloads", "--all-platforms"]
    command += ["--all-arches", "--output-format=json"]
    processes.announce(command)
    listing = subprocess.run(command, capture_output=True, check=False)
    for entry in json.loads(listing.stdout or "[]"):
        if entry["variant"] == "default":
            return entry["version"], entry["url"].split("/")[-2]
    return None


def binary_folder(project: "Project", task: Task, wanted: str, cell_platform: str) -> Path:
    """A folder that holds `uv` for the cell's platform and stands in for uv's image, to spare builds a registry."""
    folder = project.cache / "tools" / f"uv-{wanted}-{PLATFORMS[cell_platform]}"
    with project.exclusive(folder.name, task):
        if (folder / "uv").exists():
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        with temporary.folder(folder.parent) as scratch:
            binary = Path(scratch, "bin", "uv")
            if (wanted, cell_platform) == (uv_version(), host_platform()):
                binary.parent.mkdir()
                shutil.copyfile(executable(), binary)
            else:
                where = ["--target", str(scratch), "--python-platform", f"{PLATFORMS[cell_platform]}-manylinux_2_28"]
                done = run(project, task, "pip", "install", "--python", sys.executable, *where, f"uv=={wanted}")
                if done.code:
                    raise diagnose(done.output, Outage(f"uv {wanted} cannot be fetched. Run `lock --upgrade`."))
            binary.chmod(0o755)
            binary.replace(folder / "uv")
    return folder
