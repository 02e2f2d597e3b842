"""torchmatrix, as its site carries it. It installs itself in your cache folder at first use, with no need of pip.

    python3 torchmatrix.pyz COMMAND...              the same as `torchmatrix COMMAND...`
    python3 torchmatrix.pyz cell NAME COMMAND...    unpacks one of the site's cells here, and runs the command on it

A cell that needs its project's files fetches that commit from the repository's host.
torchmatrix's dependencies come from PyPI, or from the index that PIP_INDEX_URL names.
"""

# This file is the __main__.py of the zipapp. It has only the standard library and the modules that archive.py
# puts beside it, and an old Python has to parse it.

import fcntl
import hashlib
import html
import os
import re
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
import venv
import zipfile
from pathlib import Path

from builder.report.carried import unpacking
from builder.report.carried.failure import BAD_INPUT, OUTAGE, Failure

OLDEST_PYTHON = (3, 10)
# Debian's and Ubuntu's Python comes with neither pip nor ensurepip.
PIP = "pip-26.3.1-py3-none-any.whl"
PIP_HASH = "5a08f47025d7d2502ca1434017098ba9ad26ab253cbfde8065aa4accc0d22afb"
TIMEOUT = 60


def main(arguments: "list[str]") -> None:
    if sys.version_info < OLDEST_PYTHON:
        raise Failure("torchmatrix needs Python 3.10 or later. Run this file with such a Python.", BAD_INPUT)
    if arguments in ([], ["--help"]):
        print(__doc__, flush=True)
    with zipfile.ZipFile(Path(__file__).parent) as archive:
        if arguments[:1] == ["cell"]:
            if len(arguments) < 3:
                raise Failure("`cell` takes a cell's name and a command, such as `build`.", BAD_INPUT)
            cell, arguments = arguments[1], arguments[2:]
            if f"cells/{cell}/{unpacking.NOTE}" in archive.namelist():  # the project's matrix has other cells too
                arguments = [arguments[0], "--cell", cell, *arguments[1:]]
            os.environ["TORCHMATRIX_MATRIX"] = str(unpack_cell(archive, cell, arguments))
        python = install(archive)
    # With -I, a folder named `builder` or `probes` in the user's project is not taken for ours.
    os.execv(python, [str(python), "-I", "-m", "builder", *arguments])


def unpack_cell(archive: zipfile.ZipFile, cell: str, arguments: "list[str]") -> Path:
    """Returns its matrix. The folder is named by its content, so a newer site's cell never meets an older lock."""
    prefix = f"cells/{cell}/"
    contents = {name[len(prefix) :]: archive.read(name) for name in archive.namelist() if name.startswith(prefix)}
    if not contents:
        raise Failure(f"This file has no cell {cell!r}. Copy the command from the cell's page again.", BAD_INPUT)
    folder = Path(f"{cell}-{short_hash(b''.join(contents.values()))}")
    if unpacking.NOTE in contents:
        say(f"The project's commit goes in {folder}")
        return unpacking.unpack_commit(folder, contents, arguments)
    for name, content in contents.items():
        path = folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    say(f"The cell's matrix and lock are in {folder}")
    return folder / "matrix.yaml"


def install(archive: zipfile.ZipFile) -> Path:
    """Returns the Python of a virtual environment that holds torchmatrix."""
    (wheel,) = [name for name in archive.namelist() if name.endswith(".whl")]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torchmatrix-pyz")
    folder = cache / short_hash(archive.read(wheel) + f"{sys.executable} {sys.version}".encode())
    python = folder / "bin" / "python"
    finished = folder / "finished"
    cache.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock, tempfile.TemporaryDirectory() as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if finished.exists():
            return python
        say(f"Installing torchmatrix in {folder}")
        pip = Path(scratch, PIP)
        pip.write_bytes(fetch_pip())
        venv.create(folder, clear=True, symlinks=True)
        options = ["--quiet", "--no-user", "--no-compile", "--disable-pip-version-check"]
        command = [str(python), "-I", str(pip / "pip"), "install", *options, archive.extract(wheel, scratch)]
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            raise Failure("pip could not install torchmatrix. Mend what it says above, and run this again.", OUTAGE)
        finished.touch()
    return python


def fetch_pip() -> bytes:
    index = urllib.parse.urlsplit(os.environ.get("PIP_INDEX_URL") or "https://pypi.org/simple")
    host = index.netloc.rpartition("@")[2]
    page = index._replace(netloc=host, path=index.path.rstrip("/") + "/pip/").geturl()
    logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if index.username:
        user, password = (urllib.parse.unquote(part or "") for part in (index.username, index.password))
        logins.add_password(None, host, user, password)
    opener = urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(logins))
    advice = "Check the network, or name an index in PIP_INDEX_URL."
    try:
        with opener.open(page, timeout=TIMEOUT) as reply:
            link = re.search(rf"""href=["']([^"']*{re.escape(PIP)}[^"']*)""", reply.read().decode(errors="replace"))
            if link is None:
                raise Failure(f"{host} has no {PIP}. {advice}", OUTAGE)
            address = urllib.parse.urljoin(reply.url, html.unescape(link[1]))
        with opener.open(address, timeout=TIMEOUT) as reply:
            content: bytes = reply.read()
    except (OSError, ValueError) as error:
        raise Failure(f"pip cannot be fetched from {host} ({error}). {advice}", OUTAGE) from error
    if hashlib.sha256(content).hexdigest() != PIP_HASH:
        raise Failure(f"The {PIP} from {host} has the wrong hash. {advice}", OUTAGE)
    return content


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Failure as failure:
        say(str(failure))
        sys.exit(failure.code)
    except OSError as error:
        say(f"{error}. Use a folder that you can write to, or set XDG_CACHE_HOME to one.")
        sys.exit(OUTAGE)
    except KeyboardInterrupt:
        sys.exit(130)
