"""Training gone wrong. What an old torch or a CPU lacks is imitated, so that every probe runs on every release."""

from __future__ import annotations

import errno
import functools
import importlib
import os
import shutil
import tempfile
from dataclasses import replace
from importlib import metadata
from typing import Any, Callable

from probes.families.training import autocast, updates
from probes.lazy import torch
from probes.protocol.versions import numbers
from tests.probes import fake_cuda
from tests.probes.fake_scaler import Scaler
from tests.probes.sabotages.tools import DAMAGE, Sabotage, damaged, fail, patch, together, wrap

Step = Callable[[], None]
LINEAR = "nn.functional.linear"


def broken(probe: str, name: str, *steps: Step, says: str = "", status: str = "wrong") -> Sabotage:
    return Sabotage(name, f"training/{probe}", together(*steps), status, says)


def backward_only(path: str, factor: float = 1.01) -> Step:
    """The values are right, and the gradient is not."""
    return wrap(path, lambda result: result.detach() + factor * (result - result.detach()))


def on_step(kind: str, change: Callable[[Any], None]) -> Step:
    """Call `change` with the optimizer before each of its steps."""

    def make(real: Any) -> Any:
        def step(optimizer: Any, *arguments: Any, **options: Any) -> Any:
            change(optimizer)
            return real(optimizer, *arguments, **options)

        return step

    return patch(f"optim.{kind}.step", make)


def with_options(kind: str, **options: Any) -> Step:
    return on_step(kind, lambda optimizer: optimizer.param_groups[0].update(options))


def lose_the_last_chunk(optimizer: Any) -> None:
    for weight in optimizer.param_groups[0]["params"]:
        weight.grad.view(-1)[65_536:] = 0


def share_one_count(optimizer: Any) -> None:
    for weight in optimizer.param_groups[0]["params"]:
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)


def overwriting(real: Any) -> Any:
    """Each backward pass replaces the gradients."""

    def linear(x: Any, weight: Any, bias: Any) -> Any:
        weight.grad = None
        return real(x, weight, bias)

    return linear


def forget_the_random_state() -> None:
    module = importlib.import_module("torch.utils.checkpoint")
    module.checkpoint = functools.partial(module.checkpoint, preserve_rng_state=False)


def forget_the_state(real: Any) -> Any:
    return lambda optimizer, saved: real(optimizer, {**saved, "state": {}})


def pooling_the_least(real: Any) -> Any:
    def pool(x: Any, *arguments: Any, **options: Any) -> Any:
        values, places = real(-x, *arguments, **options)
        return -values, places

    return pool


def exact_sums() -> None:
    """Without this, an old torch skips on some processors."""
    autocast._sums_stop_growing = lambda: False


def scaler(**methods: Any) -> Step:
    """The imitation, with some methods replaced. The plain form of each optimizer stands in for the fused one."""

    def apply() -> None:
        torch.amp.GradScaler = type("GradScaler", (Scaler,), methods)
        updates.FORMS["fused"] = {}
        updates._has_fused = lambda _kind, _device: True

    return apply


def count_the_step(_scaler: Any, optimizer: Any) -> None:
    for state in optimizer.state.values():
        state.get("step", torch.zeros(())).add_(1)


def leave_momentum_unwritten(_scaler: Any, optimizer: Any) -> None:
    if isinstance(optimizer, torch.optim.SGD):
        for weight in optimizer.param_groups[0]["params"]:
            optimizer.state[weight].setdefault("momentum_buffer", torch.empty_like(weight))


def unscale_again(self: Any, optimizer: Any) -> None:
    self.overflowed = None
    Scaler.step(self, optimizer)


def batches(change: Callable[[Any], Any]) -> Step:
    """Pass the second tensor of each batch, the samples, through `change`, in the worker."""

    def make(real: Any) -> Any:
        def collate(samples: Any) -> Any:
            order, features = torch.utils.data.default_collate(samples)
            return [order, change(features)]

        return functools.partial(real, collate_fn=collate)

    return patch("utils.data.DataLoader", make)


def loader_with(**options: Any) -> Step:
    return patch("utils.data.DataLoader", lambda real: lambda data, **given: real(data, **{**given, **options}))


def small_shared_memory() -> None:
    shutil.disk_usage = lambda _path: (2**16, 0, 2**16)


def no_more_processes() -> None:
    os.fork = functools.partial(fail(OSError(errno.EAGAIN, "Resource temporarily unavailable")), None)


def long_temporary_path() -> None:
    tempfile.tempdir = tempfile.mkdtemp(prefix="long" * 30)


def stale_replays() -> None:
    """Only a graph's first replay does anything."""
    real = fake_cuda.Graph.replay
    fake_cuda.Graph.replay = functools.lru_cache(maxsize=None)(real)


def shared_gradients() -> None:
    torch.cuda.make_graphed_callables = functools.partial(fake_cuda.graphed, shares_gradients=True)


SHM_FULL = RuntimeError("unable to write to file </torch_1_2_0>: No space left on device (28)")
CUDA = fake_cuda.install
FILLS_NEW_MEMORY = numbers(metadata.version("torch")) >= (2, 1)

QUICK = [
    broken("loader", "samples of others", batches(DAMAGE["wrong batch order"]), says="the samples of epoch 1"),
    broken("loader", "a small /dev/shm", small_shared_memory, status="skipped", says="64 KiB is free"),
    broken("loader", "/dev/shm fills up", batches(fail(SHM_FULL)), status="skipped", says="filled up"),
    broken("loader", "a long TMPDIR", long_temporary_path, status="pass"),
    broken("steps", "a gradient 1% too large", backward_only(LINEAR), says="3 of 3 cases failed"),
    broken("autocast", "a gradient 10% too large", exact_sums, backward_only(LINEAR, 1.1), says="gradient of head"),
    broken(
        "cpu-autocast", "no cast", exact_sums, wrap(LINEAR, lambda x: x.float()), says="logits are in torch.float32"
    ),
    broken("accumulation", "overwritten gradients", patch(LINEAR, overwriting), says="gradient of head.weight"),
    broken("checkpointing", "another dropout", forget_the_random_state, says="2 of 2 cases failed"),
    broken(
        "resume", "lost state", patch("optim.Optimizer.load_state_dict", forget_the_state), says="at step 2, the up"
    ),
    broken("optimizers", "a step 1% too long", with_options("AdamW", lr=0.0101), says="plain AdamW"),
    broken("clipping", "a norm 1% too large", wrap("nn.utils.clip_grad_norm_", DAMAGE["1% too large"]), says="norm"),
    broken("scaler", "a skipped step counted", scaler(skip=count_the_step), says="at step 4, the update"),
    broken("optimizer-options", "no AMSGrad", with_options("Adam", amsgrad=False), says="amsgrad=True"),
    broken("fused-unscale", "unscaled twice", scaler(step=unscale_again), says="fused SGD"),
    broken("half-weights", "no update", with_options("SGD", lr=0), says="in bfloat16"),
    broken("late-gradient", "one count for all", on_step("Adam", share_one_count), says="plain Adam"),
    broken("fused-first-skip", "no step skipped", scaler(skip=lambda _, optimizer: optimizer.step()), says="changed"),
    broken("streams", "a gradient 1% too large", CUDA, backward_only(LINEAR), says="4 of 4 cases failed"),
    broken("graphs", "stale replays", CUDA, stale_replays, says="3 of 4 cases failed"),
    broken("graphed-accumulation", "shared buffers", CUDA, shared_gradients, says="1 of 2 cases failed"),
]
LAYERS = ("embedding", "layer_norm", "gelu", "cross_entropy", "conv2d", "batch_norm", "relu", "adaptive_avg_pool2d")
SLOW = [
    *[broken(name, "imitated streams and graphs", CUDA, status="pass") for name in ("streams", "graph*")],
    *[broken(name, "an imitated scaler", scaler(), status="pass") for name in ("scaler", "fused-*")],
    *damaged("training/steps", LINEAR, "zeros", "one NaN", "1% too large", "wrong order"),
    *[broken("steps", f"{name}'s gradient", backward_only(f"nn.functional.{name}")) for name in LAYERS],
    broken("steps", "a ReLU that cuts too high", wrap("nn.functional.relu", lambda x: x * (x > 0.5)), says="logits"),
    broken("steps", "pooling the least", patch("nn.functional.max_pool2d", pooling_the_least), says="logits"),
    broken("steps", "no decay", with_options("AdamW", weight_decay=0), says="the update"),
    broken(
        "checkpointing", "no dropout", patch("nn.functional.dropout", lambda _: lambda x, *_: x / 0.75), says="0.0%"
    ),
    broken("optimizers", "a lost chunk", on_step("SGD", lose_the_last_chunk), says="the weight 'long'"),
    broken("optimizers", "another beta", with_options("Adam", betas=(0.9, 0.9)), says="at step 2"),
    broken("clipping", "no clipping", patch("nn.utils.clip_grad_value_", lambda _: lambda *_: None), says="values"),
    broken("scaler", "a fixed scale", scaler(update=lambda self: vars(self).update(overflowed=None)), says="the scale"),
    broken("loader", "a dropped batch", loader_with(drop_last=True), says="lost or repeated"),
    broken("loader", "no shuffling", loader_with(shuffle=False), says="shuffled alike"),
    broken("loader", "no more processes", no_more_processes, status="skipped", says="could not start"),
]
if FILLS_NEW_MEMORY:
    SLOW.append(broken("fused-first-skip", "unwritten momentum", scaler(skip=leave_momentum_unwritten), says="NaN"))

SABOTAGES = [*QUICK, *(replace(sabotage, slow=True) for sabotage in SLOW)]
