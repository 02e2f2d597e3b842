"""Starts the suite as its users do, in a sandbox of folders."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

import pytest

from probes.protocol.bundle import bundle
from tests.probes.bytecode import add_bytecode

ROOT = Path(__file__).resolve().parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

# For tests of the supervisor, where importing the real torch would only add seconds.
STUB_TORCH = """
from types import SimpleNamespace as Space

__version__ = "2.1.0+cu121"
version = Space(cuda="12.1")
cudnn = Space(allow_tf32=True, enabled=True, benchmark=False)
backends = Space(cuda=Space(matmul=Space(allow_tf32=True)), cudnn=cudnn, mkldnn=Space(enabled=True))
get_num_threads = lambda: 1
default_generator = Space(manual_seed=lambda seed: None)
cuda = Space(is_initialized=lambda: False, manual_seed=lambda seed: None)
distributed = Space(is_available=lambda: False)
randn = lambda *shape: None
_C = Space(_cuda_getArchFlags=lambda: "sm_50 sm_70 sm_80 sm_90")
"""
WORKING_GPU = """
    class Numbers(list):
        __mul__ = lambda self, factor: Numbers(each * factor for each in self)
        __add__ = lambda self, term: Numbers(each + term for each in self)
        sum = lambda self: Space(item=lambda: sum(self))
    def arange(count, device):
        assert device == "cuda"
        return Numbers(range(count))
"""


@dataclass
class Finished:
    code: int
    stderr: str
    result: Any
    stdout: str = ""

    def probe(self, probe_id: str, device: str = "cpu") -> dict[str, Any]:
        (found,) = [each for each in self.result["probes"] if (each["id"], each["device"]) == (probe_id, device)]
        return found

    def statuses(self, device: str = "cpu") -> dict[str, str]:
        return {each["id"]: each["status"] for each in self.result["probes"] if each["device"] == device}


class Sandbox:
    def __init__(self, folder: Path, *, bytecode: bool = True) -> None:
        """Without `bytecode`, the suite is the very file that users get, and starts more slowly."""
        self.folder = folder
        self.site, self.temp, self.cwd, self.out = (folder / name for name in ("site", "temp", "cwd", "out"))
        for each in (self.site, self.temp, self.cwd, self.out):
            each.mkdir()
        self.output = self.out / "result.json"
        self.suite = folder / "suite.pyz"
        self.suite.write_bytes(bundle())
        if bytecode:
            add_bytecode(self.suite)
        self.env = {**os.environ, "PYTHONPATH": str(self.site), "TMPDIR": str(self.temp), "CUDA_VISIBLE_DEVICES": ""}
        self.env.pop("COLUMNS", None)  # it would change where lines break

    def module(self, name: str, *sources: str) -> None:
        """Put a module ahead of the installed ones. `sitecustomize` runs in every process."""
        (self.site / f"{name}.py").write_text("\n".join(map(textwrap.dedent, sources)))

    def with_fake_clock(self) -> None:
        """Make `fake_clock.hang()` run out a time limit of `fake_clock.LIMIT`. Call it after `with_gpu`."""
        self.module("fake_clock", Path(__file__).with_name("fake_clock.py").read_text())
        with open(self.site / "sitecustomize.py", "a") as file:
            file.write(f"\nimport fake_clock\nfake_clock.install({str(self.folder / 'hangs')!r})\n")

    def with_gpu(self, **driver: Any) -> None:
        """Make the fake driver answer. It needs STUB_TORCH, with WORKING_GPU for `identity/gpu` to pass."""
        self.module("sitecustomize", Path(__file__).with_name("fake_driver.py").read_text())
        self.env["FAKE_DRIVER"] = json.dumps(driver)
        del self.env["CUDA_VISIBLE_DEVICES"]

    def start(self, *arguments: str, request: object = None) -> subprocess.Popen[str]:
        command = [sys.executable, str(self.suite), "--output", str(self.output), *arguments]
        if request is not None:
            (self.folder / "request.json").write_text(json.dumps(request))
            command += ["--request", str(self.folder / "request.json")]
        return self.launch(*command)

    def launch(self, *command: object) -> subprocess.Popen[str]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([str(word) for word in command], cwd=self.cwd, env=self.env, text=True, **pipes)

    def finish(self, process: subprocess.Popen[str], timeout: float = 600) -> Finished:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert "Traceback" not in stderr
        result = json.loads(self.output.read_text()) if self.output.exists() else None
        return Finished(process.returncode, stderr, result, stdout)

    def run(self, *arguments: str, request: object = None) -> Finished:
        return self.finish(self.start(*arguments, request=request))

    def run_own(self, probes: list[dict[str, Any]], files: dict[str, str], *arguments: str, **user: Any) -> Finished:
        """Hand over a read-only folder of `files` as the host does, and run the user's `probes` alone."""
        project = self.folder / "project"
        project.mkdir()
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(textwrap.dedent(text))
        paths = [project, *project.rglob("*")]
        for path in paths:
            path.chmod(0o555 if path.is_dir() or path.suffix == ".sh" else 0o444)
        try:
            request = {"user": {"folder": "../project", "probes": probes, **user}}
            return self.run(*(arguments or ("--only", "user")), request=request)
        finally:
            for path in paths:
                path.chmod(0o755)

    def survivors(self) -> list[str]:
        """The processes that still run with a path of this sandbox on their command line."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if f"{self.folder}/".encode() in path.read_bytes():
                    found.append(path.parent.name)
            except OSError:
                continue
        return found


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
