"""Git repositories that hold a tiny package, and a server for them on loopback."""

import subprocess

from tests.support.wheels import BACKEND, PYPROJECT, wheel


def git(folder, *arguments):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def write_package(folder, name, version, *, requires=()):
    """A source tree whose build downloads nothing."""
    built = wheel(name, version, requires=requires)
    built.save(folder)
    project = f"[project]\nname = {name!r}\nversion = {version!r}\ndependencies = {list(requires)!r}\n"
    (folder / "pyproject.toml").write_text(PYPROJECT + project)
    (folder / "backend.py").write_text(BACKEND.format(filename=built.filename))


def commit_package(folder, name, version, *, requires=(), subdirectory=""):
    """Commits a version of the package to the branch `main`, and returns the commit."""
    write_package(folder / subdirectory, name, version, requires=requires)
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", version)
    return git(folder, "rev-parse", "HEAD")


def serve(folder, index, name):
    """Serves a repository beside an index's files, by git's dumb protocol. Returns its path on that server."""
    git(folder, "update-server-info")
    for path in (folder / ".git").rglob("*"):
        if path.is_file():
            index.put(f"{name}.git/{path.relative_to(folder / '.git').as_posix()}", path.read_bytes())
    return f"/{name}.git"
