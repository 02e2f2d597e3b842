"""Runs the program the way a user does: as a process, in a folder of its own."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

# Settings of whoever runs the tests, or of tox, that would change what the program does or prints.
NOT_INHERITED = ("TORCHMATRIX_", "GITHUB_", "FORCE_COLOR", "UV_SYSTEM_CERTS", "UV_PYTHON", "VIRTUAL_ENV")


def inherited_variables():
    return {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def __str__(self):
        return f"exit code {self.code}\n--- stdout\n{self.stdout}\n--- stderr\n{self.stderr}"


class Project:
    """`path` is the working folder. `cache` lies beside it, so `files()` shows only what a user would see.

    With `forks`, the servers of `tests.support.forks`, `run` spares the program its imports.
    """

    python = sys.executable

    def __init__(self, folder, *, engine, forks=None):
        self.forks = forks
        self.path = folder / "project"
        self.cache = folder / "cache"
        self.path.mkdir()
        self.env = inherited_variables()
        self.env["TORCHMATRIX_CACHE"] = str(self.cache)
        # Where Podman is installed, it would stand in for the Docker that a test hides.
        self.env["CONTAINER_HOST"] = f"unix://{folder}/none.sock"
        if not engine:
            self.env = {name: value for name, value in self.env.items() if not name.startswith("DOCKER_")}
            self.env["DOCKER_HOST"] = f"unix://{folder}/none.sock"
        self._processes = []

    def write(self, name, text):
        """Write text, dedented, or bytes as they are."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8", errors="replace")

    def files(self):
        return sorted(path.relative_to(self.path).as_posix() for path in self.path.rglob("*") if path.is_file())

    def start(self, *args, env=None, **options):
        """Start the program with piped output. In `env`, None unsets a variable; `options` go to Popen."""
        variables = self._variables(env)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.python, "-m", "builder", *map(str, args)]
        process = subprocess.Popen(command, env=variables, encoding="utf-8", **{"cwd": self.path, **pipes, **options})
        self._processes.append(process)
        return process

    def run(self, *args, code=0, env=None, timeout=600):
        """Run to the end, and insist on the exit code (None takes any) and on no traceback."""
        __tracebackhide__ = True
        variables = self._variables(env)
        if self.forks and self.python == sys.executable and self.forks.can_run(variables):
            done = self.forks.run(list(map(str, args)), cwd=self.path, env=variables, timeout=timeout)
            result = Result(done.returncode, done.stdout, done.stderr)
        else:
            process = self.start(*args, env=env)
            stdout, stderr = process.communicate(timeout=timeout)
            result = Result(process.returncode, stdout, stderr)
        assert "Traceback (most recent call last)" not in result.stderr, str(result)
        assert code in (None, result.code), f"expected exit code {code}, got {result}"
        return result

    def close(self):
        for process in self._processes:
            with process:
                process.kill()

    def _variables(self, changes):
        return {name: str(value) for name, value in (self.env | (changes or {})).items() if value is not None}
