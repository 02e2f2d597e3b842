"""Runs `audit` as its users do, in a folder of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from tests.probes.harness import ROOT


@dataclass
class Audited:
    code: int
    """The audit's exit status. The program's is `json["exit"]`."""
    json: Any
    stdout: str
    stderr: str

    @property
    def findings(self) -> list[dict[str, Any]]:
        return self.json["findings"]

    @property
    def unchecked(self) -> dict[str, str]:
        """The reason, by operator."""
        return {item["operator"]: item["reason"] for item in self.json["unchecked"]}

    @property
    def said(self) -> str:
        """stderr, without its line breaks."""
        return " ".join(self.stderr.split())


class Auditor:
    def __init__(self, folder: Path) -> None:
        self.cwd, self.temp = folder / "cwd", folder / "temp"
        self.cwd.mkdir()
        self.temp.mkdir()
        self.output = folder / "audit.json"
        self.env = {**os.environ, "TMPDIR": str(self.temp), "OMP_NUM_THREADS": "1"}
        for name in ("PYTHONPATH", "COLUMNS"):
            self.env.pop(name, None)
        # As `python -m probes`, but the checkout stays off the program's path.
        starter = f"import runpy, sys; sys.path[0] = {str(ROOT)!r}; runpy.run_module('probes', run_name='__main__')"
        self.launcher = [sys.executable, "-c", starter]

    def __call__(self, script: str, *options: str, before: Sequence[str] = ()) -> Audited:
        """Audit `python [before...] train.py`, where the file holds `script`."""
        self.write("train.py", script)
        return self.run([sys.executable, *before, "train.py"], *options)

    def patch(self, code: str) -> None:
        """Run a line of Python in the audit's own process, before it starts."""
        self.launcher[-1] = self.launcher[-1].replace("runpy.run_module", f"{code}; runpy.run_module")

    def write(self, name: str, text: str) -> Path:
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def run(self, command: Sequence[object], *options: str) -> Audited:
        return self.finish(self.start(command, *options))

    def plain(self, script: str) -> subprocess.CompletedProcess[str]:
        """Run the script with no audit, to compare with."""
        self.write("train.py", script)
        return subprocess.run([sys.executable, "train.py"], cwd=self.cwd, env=self.env, text=True, capture_output=True)

    def start(self, command: Sequence[object], *options: str, **popen: Any) -> subprocess.Popen[str]:
        if self.output.exists():
            self.output.unlink()
        words = [*self.launcher, "audit", "--output", str(self.output), *options, "--", *map(str, command)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(words, cwd=self.cwd, env=self.env, text=True, **{**streams, **popen})

    def finish(self, process: subprocess.Popen[str], timeout: float = 600) -> Audited:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert not list(self.temp.glob("torchmatrix-audit-*")), "the audit left its folder behind"
        report = json.loads(self.output.read_text()) if self.output.exists() else None
        return Audited(process.returncode, report, stdout or "", stderr or "")
