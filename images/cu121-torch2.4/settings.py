"""Makes the image a place to work in: constraints for pip and uv, a profile for login shells, a user and a home.

It also takes out the base's forward-compatibility library, where that would keep GeForce cards from starting CUDA.

Usage: settings.py SETTINGS.json
"""

from __future__ import annotations

import configparser
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

CONSTRAINTS = Path("/etc/torchmatrix/constraints.txt")
PROFILE = Path("/etc/profile.d/zz-torchmatrix.sh")  # after the base's own
HOME = Path("/home/user")
CUDA_COMPAT = Path("/usr/local/cuda/compat")  # where NVIDIA's container toolkit looks

# Compiled for one another, so that none can be replaced alone.
TORCH_STACK = re.compile(
    r"torch|torchvision|torchaudio|(pytorch-)?triton"
    r"|nvidia-(cublas|cuda-(cupti|nvrtc|runtime)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl|nvjitlink"
    r"|nvshmem|nvtx)(-cu\d+)?"
)
NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
NESTED_FILE = re.compile(r"(?:-[cr]|--constraint|--requirement)[\s=]*(\S+)")

# A profile may have reset PATH, and ssh starts with none of the image's variables.
RESTORE_PATH = """\
missing_folders=
for folder in {folders}; do
    case ":$PATH:" in *":$folder:"*) ;; *) missing_folders="$missing_folders$folder:" ;; esac
done
export PATH="$missing_folders$PATH"
unset folder missing_folders
"""

# Python runs the first at every start, which imports the second only for a command that has the option.
WATCH_FOR_USER = 'import sys; "--user" in sys.argv and __import__("_pip_without_user")\n'
DROP_USER = r'''"""pip refuses `--user` in a virtual environment. Anyone may install into this one, so it is dropped."""

import re
import sys

with open("/proc/self/cmdline", "rb") as file:  # sys.argv does not yet name the module of `python -m`
    program = file.read().split(b"\0")[-len(sys.argv) - 1]
if re.fullmatch(rb"(-m|.*/)?pip[\d.]*", program) and "install" in sys.argv:
    print(f"Leaving out --user: every user installs into {sys.prefix}.", file=sys.stderr)
    sys.argv[:] = [word for word in sys.argv if word != "--user"]
'''


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_in(requirement: str) -> str:
    name = NAME.match(requirement)
    return normalised(name[0]) if name else ""


def pins(settings: dict[str, Any]) -> Iterator[str]:
    """The versions that must stay. A base's own torch was also compiled for its NumPy."""
    versions = {}
    for distribution in reversed(list(metadata.distributions())):  # the first on sys.path is the one that imports
        versions[normalised(distribution.metadata["Name"] or "")] = distribution.version
    for name, version in sorted({**versions, **settings["locked"]}.items()):
        is_bound = TORCH_STACK.fullmatch(name) or (name == "numpy" and settings["preinstalled"])
        # With a pin that torch's metadata contradicts, pip could install nothing that needs torch.
        if is_bound and (name == "torch" or name not in settings["overridden"]):
            yield f"{name}=={version}"


def asked_by_torch(overridden: list[str]) -> Iterator[str]:
    """pip checks these only when it is asked for torch, too."""
    try:
        requirements = metadata.requires("torch") or []
    except metadata.PackageNotFoundError:
        return
    for line in requirements:
        requirement, _, marker = line.partition(";")
        has_bounds = re.search("[<>=]", requirement) and "@" not in requirement
        if has_bounds and "extra" not in marker and name_in(line) not in overridden:
            yield re.sub(r"\[.*?\]", "", line, count=1)  # a constraint may have no extras


def base_constraint_files() -> list[str]:
    """Those that the base's variables and pip.conf name, since the image's variables take their place."""
    config = configparser.RawConfigParser(strict=False)
    places = ["/etc/xdg/pip", "/etc", f"{Path.home()}/.pip", f"{Path.home()}/.config/pip", sys.prefix]
    config.read([*(Path(place, "pip.conf") for place in places), os.environ.get("PIP_CONFIG_FILE", "")])
    configured = config.get("install", "constraint", fallback=config.get("global", "constraint", fallback=""))
    names = f"{os.environ.get('PIP_CONSTRAINT') or configured} {os.environ.get('BASE_UV_CONSTRAINT', '')}"
    return list(dict.fromkeys(names.split()))


def lines_of(file: str) -> Iterator[str]:
    """The lines of a constraints file, and of those that it names."""
    if "://" in file:
        yield f"-c {file}"
    elif os.path.isfile(file):
        for line in Path(file).read_text("utf-8-sig", "replace").replace("\\\n", " ").splitlines():
            nested = NESTED_FILE.match(line.strip())
            if nested:
                yield from lines_of(nested[1] if "://" in nested[1] else str(Path(file).parent / nested[1]))
            elif line.strip():
                yield line.strip()


def constraints(settings: dict[str, Any]) -> str:
    lines = ["# What torch needs", *pins(settings), *asked_by_torch(settings["overridden"]), *settings["constraints"]]
    # What the lock chose in place of a base's version is what was tested.
    of_base = [line for file in base_constraint_files() for line in lines_of(file)]
    of_base = [line for line in of_base if name_in(line) not in settings["locked"]]
    if of_base:
        lines += ["# From the base", *of_base]
    return "".join(f"{line}\n" for line in dict.fromkeys(lines))


def profile(settings: dict[str, Any]) -> str:
    # Only these two of the base's variables are written down: a build's others may hold a proxy's password.
    path = os.environ["PATH"].replace("/run/tools:", "", 1)
    variables = {
        "PATH": path if settings["preinstalled"] else f"/opt/venv/bin:{path}",
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH"),
        **settings["variables"],
    }
    folders = filter(None, variables.pop("PATH").split(":"))
    text = RESTORE_PATH.format(folders=shlex.join(folders))
    for name, value in variables.items():
        if value is not None:
            text += f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(value)}\n'
    return text


def add_entry(database: Path, entry: str) -> None:
    """Unlike useradd, this writes no date, and lets the id be that of the base's own first user."""
    lines = database.read_text("utf-8", "surrogateescape").splitlines() if database.exists() else []
    if not any(line.startswith("user:") for line in lines):
        database.write_text("\n".join([*lines, entry, ""]), "utf-8", "surrogateescape")


def add_user() -> None:
    add_entry(Path("/etc/passwd"), f"user:*:1000:1000::{HOME}:/bin/bash")
    add_entry(Path("/etc/group"), "user:*:1000:")
    # Whoever came first would make the inner ones, for themselves alone. A mount under one of them does that as root.
    for folder in (HOME, HOME / ".cache", HOME / ".config", HOME / ".local"):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o1777)


def accept_pip_user() -> None:
    """A real user site would let the packages of a mounted home into the tested environment."""
    packages = Path(sysconfig.get_path("purelib"))
    (packages / "_pip_without_user.pth").write_text(WATCH_FOR_USER, "utf-8")
    (packages / "_pip_without_user.py").write_text(DROP_USER, "utf-8")


def remove_cuda_compat(first_kept_branch: int | None) -> None:
    library = next(CUDA_COMPAT.glob("libcuda.so.[0-9][0-9][0-9].*"), None)
    if library is None or (CUDA_COMPAT / "lib.real").exists():  # NGC tries its own before it uses it
        return
    branch = int(library.name.split(".")[2])
    if first_kept_branch is not None and branch >= first_kept_branch:
        return
    # Each deleted file would leave a dated mark in the layer. A new, empty folder leaves none.
    folder = CUDA_COMPAT.resolve()
    shutil.rmtree(folder)
    folder.mkdir()


def main(settings: dict[str, Any]) -> None:
    os.umask(0o022)
    for path, text in ((CONSTRAINTS, constraints(settings)), (PROFILE, profile(settings))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    add_user()
    remove_cuda_compat(settings["first_kept_compat_branch"])
    if not settings["preinstalled"]:
        accept_pip_user()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
