"""The whole diagnosis, on real faults that every release has and on planted ones."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch

# A planted fault must be in the diagnosis's processes too, as a real one would be.
PLANTING = """
import os, torch
os.environ["PYTHONPATH"] = os.pathsep.join([os.path.abspath("planted"), os.environ["PYTHONPATH"]])
exec(open("planted/sitecustomize.py").read())
"""
KERNEL = """
import os, signal, time, warnings, torch
warnings.simplefilter("ignore")
def kernel(x):
    right = (x.expm1() - (-x).expm1()) / 2
    {body}
library = torch.library.Library("aten", "IMPL")
library.impl("sinh", kernel, "CPU")
"""


def plant(audit, body):
    audit.write("planted/sitecustomize.py", KERNEL.format(body=body))


def run(audit, finding, **variables):
    command = [sys.executable, finding["reproducer"]]
    return subprocess.run(command, cwd=audit.cwd, env={**audit.env, **variables}, capture_output=True, text=True)


def test_a_real_fault_gets_its_cause_its_cure_and_a_reproducer_without_the_users_values(audit):
    script = """
        import torch; torch.manual_seed(0)
        pressure = (torch.randn(2, 4, 8, 8) + 1234.5).contiguous(memory_format=torch.channels_last)
        torch.nn.functional.group_norm(pressure, 2)
        torch.nn.functional.group_norm(pressure[:1].repeat(3, 1, 1, 1).contiguous(memory_format=torch.channels_last), 2)
        """
    (finding,) = audit(script, "--reproducers", "found").findings
    assert (finding["where"], finding["also_at"]) == ("train.py:3", ["train.py:4"])
    assert finding["cause"] == "It depends on the layout of the input, which is channels-last"
    assert finding["cure"].startswith("call .contiguous() on the input")
    assert "variance" in finding["known"]
    assert os.listdir(audit.cwd / "found") == ["native_group_norm.py"]
    source = (audit.cwd / finding["reproducer"]).read_text()
    assert f"torch {torch.__version__}" in source
    assert "1234" not in source
    assert "train.py" not in source
    with pytest.raises(AssertionError):
        exec(source, {})
    exec(source.replace("memory_format=torch.channels_last", ""), {})


@pytest.mark.slow
def test_a_fault_that_needs_the_users_values_keeps_them_apart(audit):
    plant(audit, "return right + (x == 0.40625) if x.dtype == torch.float32 else right")
    script = "x = torch.rand(6, 9)\nx[2, 3] = 0.40625\nx[:, :7].T.sinh()"
    audited = audit(PLANTING + script, "--reproducers", "found")
    (finding,) = audited.findings
    assert finding["cure"].startswith("compute it in float64")
    assert finding["tensors"] == "found/sinh.pt"
    assert "found/sinh.pt" in audited.said
    assert "0.406" not in (audit.cwd / finding["reproducer"]).read_text()
    (saved,) = torch.load(audit.cwd / finding["tensors"], weights_only=True).values()
    assert saved.count_nonzero() == 6 * 7  # and nothing of what lay between the rows
    assert "AssertionError" in run(audit, finding, PYTHONPATH="planted").stderr
    assert run(audit, finding).returncode == 0


@pytest.mark.slow
def test_variations_that_crash_or_hang_are_no_cures(audit):
    body = """if x.dtype == torch.float64: return right
    if x.is_contiguous(): os.kill(os.getpid(), signal.SIGSEGV)
    if not torch.backends.mkldnn.enabled: time.sleep(600)
    return 2 * right"""
    plant(audit, body)
    (finding,) = audit(PLANTING + "torch.rand(60, 90).T.sinh()", "--reproducers", "found").findings
    assert finding["cure"] == "compute it in float64, with .double() on the operands"
    assert "x = torch.randn(3, 2).T" in (audit.cwd / finding["reproducer"]).read_text().replace("2, 3", "3, 2")


@pytest.mark.slow
def test_a_call_that_is_right_when_repeated_says_so(audit):
    kernel = KERNEL.format(body="return right if x.dtype == torch.float64 else 2 * right")
    (finding,) = audit(kernel + "torch.rand(6).sinh()", "--reproducers", "found").findings
    assert "right in a new process" in finding["cause"]
    assert (finding["cure"], finding["reproducer"]) == (None, None)


@pytest.mark.slow
def test_ctrl_c_ends_the_diagnosis_and_keeps_the_finding(audit):
    body = """if x.dtype == torch.float64: return right
    if x.is_contiguous(): open("hanging", "w").write(str(os.getpid())); time.sleep(600)
    return 2 * right"""
    plant(audit, body)
    audit.write("train.py", PLANTING + "torch.rand(6, 9).T.sinh()")
    # The worker is never killed, so it must stop when it is asked to.
    audit.patch("from probes.audit.diagnose import starting; starting._GRACE_SECONDS *= 1000")
    # Where pytest is a background job, its children would ignore the signal.
    process = audit.start([sys.executable, "train.py"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    hanging = audit.cwd / "hanging"
    while not (hanging.exists() and hanging.read_text()):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    (finding,) = audit.finish(process).findings
    assert (finding["operator"], finding["remarks"]) == ("aten.sinh", ["The diagnosis was interrupted."])
    with pytest.raises(ProcessLookupError):
        os.kill(int(hanging.read_text()), 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "failure", ["os.kill(os.getpid(), signal.SIGSEGV)", "raise RuntimeError('MKL error: bad lda')"]
)
def test_a_call_that_crashes_or_raises_is_diagnosed(audit, failure):
    plant(audit, f"if not x.is_contiguous(): {failure}\n    return right")
    (finding,) = audit(PLANTING + "torch.rand(60, 90).T.sinh()", "--reproducers", "found").findings
    assert finding["cure"] == "call .contiguous() on the input"
    assert run(audit, finding, PYTHONPATH="planted").returncode != 0
    assert run(audit, finding).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(torch, "_weight_int8pack_mm"), reason="this torch lacks the operator")
def test_an_operator_with_only_a_reference_gets_a_reproducer(audit):
    kernel = """
        import os, torch, warnings
        warnings.simplefilter("ignore")
        def kernel(x, weight, scales):
            assert x.dtype == torch.float32
            return x @ weight.T.float() * scales * float(os.environ.get("FACTOR", 1.1))
        library = torch.library.Library("aten", "IMPL")
        library.impl("_weight_int8pack_mm", kernel, "CPU")
        """
    audit.write("planted/sitecustomize.py", kernel)
    script = "torch._weight_int8pack_mm(torch.randn(4, 32), torch.randint(9, (16, 32)).char(), torch.rand(16))"
    (finding,) = audit(PLANTING + script, "--reproducers", "found").findings
    assert "AssertionError" in run(audit, finding, PYTHONPATH="planted").stderr
    assert run(audit, finding, PYTHONPATH="planted", FACTOR="1").returncode == 0


@pytest.mark.slow
def test_a_call_beyond_the_budget_gets_a_small_reproducer(audit):
    plant(audit, "return right if x.is_contiguous() else 2 * right")
    script = PLANTING + "torch.rand(3000, 90, 20).mT.sinh()"
    (finding,) = audit(script, "--reproducers", "found", "--budget", "32M").findings
    assert finding["cure"] == "call .contiguous() on the input"
    assert "3000" not in (audit.cwd / finding["reproducer"]).read_text()
    assert "AssertionError" in run(audit, finding, PYTHONPATH="planted").stderr
