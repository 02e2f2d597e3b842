"""The cells that the runtimes are tried on, and a way to run a script in one."""

import json
import subprocess
import textwrap
import time

from tests.support import standins
from tests.support.samples import write_matrix, write_site
from tests.support.wheels import wheel

BASE = "test-runtimes/python:3.8"
TEXT = """a "b" 'c' $HOME $(id) `d` \\ e,f=g"""
TINY = {"name": "test-tiny", "cuda": "cpu", "torch": "2.4", "python": "3.8", "env": {"TEXT": TEXT, "LANG": "C.UTF-8"}}
REAL = {
    "name": "test-real",
    "cuda": "cpu",
    "torch": "1.13",
    "python": "3.8",
    "env": {"TEXT": "from the matrix"},
    "probes": [
        {"name": "variable", "command": 'test "$TEXT" = "from the matrix"'},
        {"name": "scratch", "command": 'head -c 100000000 /dev/zero > "$TMPDIR/large"'},
        {"name": "writes", "command": 'touch written "$HOME/written"'},
        {"name": "wrong", "command": "exit 1"},
        {"name": "crash", "command": "kill -SEGV $$"},
        {"name": "absent", "command": "no-such-program"},
    ],
    "waive": [
        {"probe": f"user/{name}", "reason": "it is meant to fail", "until": "2999-01-01"}
        for name in ("wrong", "crash", "absent")
    ],
}

# The commands hand a runtime only the suite, so other scripts go through the seam itself.
DRIVER = """
import dataclasses, json, os, signal, sys
from pathlib import Path
from builder import errors
from builder.matrix.project import Project
from builder.runtimes import choose
from builder.runtimes.base import Job
from builder.runtimes.containers import DriverRefused
from builder.runtimes.gpus import Device
from builder.util import temporary
from builder.util.progress import Task

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
name, handle, script, *uuids = sys.argv[1:]
project = Project.load(Path("matrix.yaml"), Path("site.yaml"))
gpus = [Device(uuid, "Tesla T4", "7.5", "535.1") for uuid in uuids]
mounts = tuple(entry.on_this_machine() for entry in project.site.mounts)
with temporary.folder() as folder:
    (folder / "script.py").write_text(script)
    network = os.environ.get("JOB_NETWORK", "none")
    job = Job(folder, ["script.py"], gpus, project.matrix.cells[0].env, mounts=mounts, network=network)
    job = dataclasses.replace(job, as_users_start_it=True)
    try:
        done = choose.named(name, project).execute(handle, job, Task("job", project.cache / "job.log"))
    except errors.Outage as outage:
        print(json.dumps({"outage": str(outage)}))
    except DriverRefused as refusal:
        print(json.dumps({"refused": refusal.condition}))
    else:
        files = {path.name: path.read_text() for path in folder.glob("out/*")}
        print(json.dumps({"code": done.code, "output": done.output, "files": files}))
"""


def write(project, block, base, index, **site):
    write_matrix(project, block, base={"image": base, "python": "3.8"})
    usual = {key: value for key, value in standins.site().items() if key in ("network", "ca-bundle")}
    write_site(project, torch_index=index, **usual | site)


def build(project, runtime, *arguments, **options):
    (record,) = project.run("build", "--runtime", runtime, "--format", "json", *arguments, **options).json
    return record


def start_script(project, record, script, gpus=(), env=None):
    command = [project.python, "-c", DRIVER, record["runtime"], record["handle"], textwrap.dedent(script), *gpus]
    options = {}
    if hasattr(project, "user"):
        project.user.give(project.folder)
        options = project.user.identity
    env = project.env | {name: str(value) for name, value in (env or {}).items()}
    return subprocess.Popen(command, cwd=project.path, env=env, stdout=subprocess.PIPE, text=True, **options)


def run_script(*arguments, **options):
    with start_script(*arguments, **options) as process:
        return json.loads(process.communicate(timeout=600)[0])


def evaluate(project, record, expression, **options):
    script = f"import json, os, socket, sys\njson.dump({expression}, open('out/value', 'w'))"
    done = run_script(project, record, script, **options)
    assert done.get("code") == 0, done
    return json.loads(done["files"]["value"])


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def real_torch():
    """The NGC stand-in's CPU torch as a wheel, since PyPI's bring gigabytes of CUDA."""
    libraries = standins.CACHE / "ngc/lib"
    packages = libraries / "python3.8/site-packages"
    paths = [*packages.glob("torch/**/*"), packages / "typing_extensions.py"]
    files = {
        str(one.relative_to(packages)): one.read_bytes() for one in paths if one.is_file() and one.suffix != ".pyc"
    }
    for pattern in ("libmkl_*.so.2", "libprotobuf.so.32", "libgomp.so.1", "libsleef.so.3"):
        files |= {f"torch/lib/{path.name}": path.read_bytes() for path in libraries.glob(pattern)}
    files["torch/version.py"] = files["torch/version.py"].replace(standins.NGC_TORCH.encode(), b"1.13.1+cpu")
    return wheel("torch", "1.13.1+cpu", files=files, tag="cp38-cp38-linux_x86_64")
