"""One small function is compiled, and shown to run as a generated kernel."""

from __future__ import annotations

from probes.api import Run
from probes.families._numerics import epsilon
from probes.families.compile import compiler, needs, start
from probes.lazy import torch
from probes.protocol.outcomes import Ended

KERNEL = "compile/kernel"

_SOURCE = """
def wave(x):
    return x.sin() * 3 + x.square().mean(-1, keepdim=True), is_tracing()
"""
_SHAPE = (5, 77)  # longer than a vector register, so that both the kernel's body and its tail run


def check(run: Run) -> None:
    """End the probe unless compiling works."""
    needs.skip_if_unsupported(run)
    if run.expected.compiler is False:
        run.unmet("the cell has `compiler: false`")  # a skip would count as a pass, were that key removed
    lacks = needs.lacks(run.device)
    if lacks:
        needs.end_for(run, lacks, "torch.compile cannot work here")
    needs.need_scratch(run)
    try:
        start.set_up(run.device)
        with start.precompiling():
            _run_a_kernel(run)
    except Exception as error:
        if needs.REFUSAL.search(str(error)):  # torch 2.0 says so only now
            run.skip(f"this torch cannot compile on this Python: {error}")
        if run.device == "cpu" and start.trusts_the_processor() and run.send_checkpoint:
            start.distrust_the_processor()
            run.checkpoint("the shortcut may be at fault")
            raise  # which starts a new process
        raise Ended(compiler.failure(error, run.device)) from None


def need_compiler(run: Run) -> None:
    """For the other probes: one cause fails one probe. In a process that has compiled before, this is quick."""
    apart = Run(run.device, run.expected)  # so that this error is not reported as the other probe's
    apart.send_checkpoint = run.send_checkpoint
    try:
        check(apart)
    except Ended as ended:
        if ended.finding.failed:
            run.unmet(f"torch.compile does not work: see {KERNEL}")
        raise


def _run_a_kernel(run: Run) -> None:
    wave = compiler.define(_SOURCE, "wave", is_tracing=compiler.tracing_test())
    optimized = compiler.compiled(wave)
    optimized(torch.randn(_SHAPE).to(run.device))

    # New values, so that an answer that was kept from the first call fails.
    values = torch.randn(_SHAPE)
    given = values.to(run.device)
    with torch.autograd.profiler.profile() as profile:
        result = optimized(given)
        given.cos()
    called = {event.name for event in profile.function_events}
    if "aten::cos" not in called:
        run.unmet("torch's profiler saw no eager call, so it cannot tell one from a generated kernel")
    run.require("aten::sin" not in called, "the compiled function called torch's own sin, not a generated kernel")

    expected, _ = wave(values.double())
    run.close(result, expected, 64 * epsilon(torch.float32), "the compiled function")
