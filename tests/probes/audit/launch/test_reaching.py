"""Every Python of the command is audited, and is otherwise as it would be."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from probes.audit.launch import interpreters, shims
from probes.protocol.bundle import bundle
from tests.probes.harness import linux_only

CALL = "import sys, torch; torch.call(sys.argv[1])"
SELF_PORTRAIT = """
    import json, os, sys
    mine = [getattr(sys.modules.get(name), "MINE", None) for name in ("sitecustomize", "usercustomize")]
    print(json.dumps([sys.path, sys.argv, tuple(sys.flags), __name__, mine, "torch" in sys.modules]))
"""


def test_python_is_as_it_would_be_and_its_own_customizing_runs(audit):
    audit.write("mine/sitecustomize.py", "MINE = 'site'; import usercustomize")
    audit.write("mine/usercustomize.py", "MINE = 'user'")
    audit.env["PYTHONPATH"] = str(audit.cwd / "mine")
    audited = audit(SELF_PORTRAIT)
    assert audited.stdout == audit.plain(SELF_PORTRAIT).stdout
    assert json.loads(audited.stdout)[-2:] == [["site", "user"], False]
    assert (audited.code, audited.json["exit"]) == (2, 0)
    assert "saw no torch call" in audited.said
    assert sorted(path.name for path in audit.cwd.iterdir()) == ["mine", "train.py"]


def test_children_are_followed_however_they_start(stubbed):
    stubbed.write("child.py", CALL)
    stubbed.write("probes.py", "MINE = True")
    stubbed.write("tool", f"#!{sys.executable}\n{CALL}").chmod(0o755)
    done = stubbed(
        f"""
        import importlib.util, multiprocessing, os, subprocess, sys

        def work(name):
            import torch
            torch.call(name)

        if __name__ == "__main__":
            assert importlib.util.find_spec("torch") and "torch" not in sys.modules
            import probes
            assert probes.MINE
            work("main")
            for method in ("fork", "spawn"):
                process = multiprocessing.get_context(method).Process(target=work, args=(method,))
                process.start()
                process.join()
            subprocess.run(["./tool", "replaced"], env={{**os.environ, "PYTHONPATH": "src"}}, check=True)
            subprocess.run([sys.executable, "child.py", "cleared"], env={{}}, check=True)
            subprocess.run([sys.executable, "-ES", "child.py", "deaf"], check=True)
            assert os.system("{sys.executable} child.py shell") == 0
            assert subprocess.check_output(["/usr/bin/env"], env={{}}) == b""
        """
    )
    assert (done.code, done.json["checked"], done.json["unwatched"]) == (0, 7, []), done.stderr


def test_a_shell_script_may_replace_pythonpath(stubbed):
    stubbed.env["PATH"] = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    stubbed.write("src/mine.py", "import os, torch; torch.call('a'); print(os.environ['PATH'])")
    stubbed.write("train.sh", "export PYTHONPATH=src\npython3 -m mine")
    done = stubbed.run(["sh", "train.sh"])
    assert (done.code, done.stdout.strip()) == (0, stubbed.env["PATH"]), done.stderr


@pytest.mark.parametrize(
    ("line", "needed"),
    [("PYTHONPATH=. python a.py", True), ("PYTHONPATH=.:${PYTHONPATH} python a.py", False), ("python a.py", False)],
)
def test_path_changes_only_for_a_command_that_needs_it(tmp_path, line, needed):
    assert shims.are_needed(["sh", "-c", line], tmp_path) == needed


@pytest.mark.parametrize("words", [["-I", "sub/show.py"], ["-Em", "sub.show"], ["-SWignore", "-c", "import sub.show"]])
def test_a_python_that_ignores_its_environment_is_audited_all_the_same(stubbed, words):
    rest = "\n    sys.path.insert(0, os.getcwd()); import torch; torch.journal and torch.call('a'); 1 / 0"
    stubbed.write(
        "sub/show.py", SELF_PORTRAIT.replace("sys.path,", "[p for p in sys.path if 'audit-' not in p],") + rest
    )
    command = [sys.executable, *words, "-x", "two words"]
    plain = subprocess.run(command, cwd=stubbed.cwd, env=stubbed.env, text=True, capture_output=True)
    done = stubbed.run(command)
    assert (done.stdout, done.json["exit"], done.json["checked"]) == (plain.stdout, 1, 1)
    assert "starter" not in done.stderr
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("words", [["a.py", "-I"], ["-WI", "a.py"], ["-X", "E", "-m", "a", "-S"], ["-I"], ["-I", "-"]])
def test_other_commands_run_as_they_are(words):
    assert interpreters.reaching("/folder", ["python", *words]) == ["python", *words]


@linux_only
def test_a_process_that_escapes_is_named_with_the_cause(stubbed):
    stubbed.write("libtorch_cpu.so", "all that shows from outside is that this file is mapped")
    stubbed.write("own/sitecustomize.py", "")
    stubbed.write(
        "a.py",
        """
        import mmap, os, time, torch
        library = mmap.mmap(os.open("libtorch_cpu.so", os.O_RDONLY), 0, access=mmap.ACCESS_READ)
        looks = os.path.getsize("looks")
        while os.path.getsize("looks") < looks + 2:  # one may have been under way
            time.sleep(0.02)
        """,
    )
    stubbed.write("looks", "")
    stubbed.patch("from probes.audit.launch.lookout import Lookout; look, looks = Lookout.look, open('looks', 'ab', 0)")
    stubbed.patch("Lookout.look = lambda self: (look(self), looks.write(b'.'))")
    python = sys.executable
    lines = [f"{python} a.py seen", f"{python} -E a.py --token hunter2hunter2", f"env -i {python} a.py"]
    lines.append(f"PYTHONPATH=own:$PYTHONPATH {python} a.py own")
    done = stubbed.run(["sh", "-c", " & ".join([*lines, "wait"])])
    causes = sorted(reason.partition("was not audited: ")[2].split(".")[0] for reason in done.json["unwatched"])
    assert causes == [
        "-E keeps Python from loading the audit",
        "another sitecustomize",
        "its PYTHONPATH was cleared or replaced",
    ]
    assert "hunter2" not in done.stderr + json.dumps(done.json)


def test_a_torch_that_cannot_be_watched_does_not_break_the_program(audit):
    audit.write("torch.py", "")
    done = audit("import torch; print('ran')")
    assert (done.code, done.stdout) == (2, "ran\n")
    assert "could not start" in done.said


@pytest.mark.parametrize("name", ["python2.7", "python3.7"])
def test_an_old_python_runs_on_and_is_named(audit, name):
    if not shutil.which(name) or subprocess.run([name, "-V"], capture_output=True).returncode:
        pytest.skip(f"needs {name}")
    audit.write("mine/sitecustomize.py", "import sys; sys.mine = 'mine'")
    audit.env["PYTHONPATH"] = "mine"
    done = audit.run([name, "-c", "import sys; print(sys.mine)"])
    assert (done.code, done.stdout) == (2, "mine\n")
    assert "needs 3.8 or later" in done.said
    assert audit.run([name, "-Ec", "print('ran')"]).stdout == "ran\n"


def test_the_bundle_audits_real_torch(audit, tmp_path):
    (tmp_path / "doctor.pyz").write_bytes(bundle())
    audit.launcher = [sys.executable, str(tmp_path / "doctor.pyz")]
    done = audit("import torch; print((torch.ones(2) + 1).log().sub(1).sqrt().isnan().all().item())")
    assert (done.code, done.stdout, done.findings, done.json["unwatched"]) == (0, "True\n", [], [])
    assert done.json["checked"] >= 4
    assert "first NaN came from aten.sqrt on cpu, at train.py:1: its inputs were finite." in done.said
