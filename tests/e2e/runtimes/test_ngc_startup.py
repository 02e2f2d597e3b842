"""An image that switches forward compatibility on as NGC's do, in each runtime of images."""

import signal
import subprocess
import time

import pytest

from tests.e2e.runtimes.cells import TINY, build, run_script, start_script, until
from tests.e2e.runtimes.test_contract import is_running
from tests.support.samples import write_matrix

pytestmark = pytest.mark.cluster

BASE = "test.invalid/ngc:1"
ODD = """\
RUN sed -i '2i echo "ERROR: This container was built for a later driver"; export FROM_ENTRYPOINT=1' \\
    /opt/nvidia/nvidia_entrypoint.sh
ENTRYPOINT ["sleep", "1000"]
"""


@pytest.fixture(scope="module")
def ngc_base(base, user, engine, standins):
    steps = f"FROM {base}\n{standins.NGC_STARTUP_STEPS}{ODD}"
    command = ["docker", "buildx", "build", "--quiet", "--network=none", f"--tag={BASE}", "-"]
    subprocess.run(command, input=steps.encode(), check=True)
    with subprocess.Popen(["docker", "save", BASE], stdout=subprocess.PIPE) as saving:
        user.run("podman", "load", stdin=saving.stdout)
    yield BASE
    engine.images.remove(BASE)


@pytest.fixture(scope="module", params=["docker", "podman", "apptainer"])
def built(request, ngc_base, lasting_project):
    project = lasting_project(request.param)
    write_matrix(project, TINY | {"name": "test-startup"}, base={"image": ngc_base, "python": "3.8"})
    return project, build(project, request.param)


def test_a_job_has_what_the_start_up_sets_and_keeps_its_output_and_code(built):
    script = """
        import os, sys
        print(os.environ["LD_LIBRARY_PATH"].split(":")[0], os.environ["FROM_ENTRYPOINT"], sys.prefix, flush=True)
        sys.exit(7)
    """
    done = run_script(*built, script)
    assert done["code"] == 7, done
    assert "/usr/local/cuda/compat/lib.real 1 /opt/venv" in done["output"].splitlines()
    assert "== CUDA ==" not in done["output"]
    assert "ERROR" not in done["output"]


def test_an_interrupt_gets_through_the_start_up(built):
    mark = f"ngc{time.time_ns() % 10**10}"
    with start_script(*built, f"import time; open('/proc/self/comm', 'w').write({mark!r}); time.sleep(300)") as process:
        until(lambda: is_running(mark))
        process.send_signal(signal.SIGINT)
        process.wait(timeout=60)
    until(lambda: not is_running(mark))
