"""Planted faults and honest programs, each on a line that the tests know by its comment."""

import contextlib
import itertools
import json
import os
import threading

import _audit
import torch

from probes.audit.watch.allowance import Allowance

Allowance.elapsed = lambda self: 3600.0  # as an hour into a run, so that a busy machine costs no check
runs = itertools.count(1)
_audit.plant("sinh", _audit.sinh)
_audit.plant("tanh_backward", lambda gradient, y: gradient * (1 - y * y))
_audit.plant("cosh", lambda x: (x.exp() + (-x).exp()) / 2, lambda x: next(runs) >= 3)
_audit.plant("tan", lambda x: x.sin() / x.cos(), lambda x: not x.is_contiguous())
_audit.plant("asinh", lambda x: (x + (x * x + 1).sqrt()).log(), lambda x: x.max() > 50, error=float("nan"))


def failing(x):
    raise RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`")


_audit.plant("erfc", failing)
_audit.start()
threading.excepthook = lambda _: None
torch.default_generator.manual_seed(0)


def in_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


torch.rand(5).sinh()  # forward
in_a_thread(lambda: torch.rand(6).sinh())  # thread
with torch.inference_mode():
    torch.rand(7).sinh()  # inference
if os.fork() == 0:
    torch.rand(8).sinh()  # fork
    os._exit(0)
os.wait()

for _ in range(3):
    torch.rand(5).cosh()  # third
torch.rand(4, 4).tan()  # contiguous
torch.rand(4, 4).t().tan()  # transposed
for step in range(20):
    (torch.rand(4) + (60 if step == 9 else 1)).asinh()  # values
for step in range(50):
    torch.ones(3).addcdiv(torch.ones(3), torch.ones(3), value=0.3 / (step + 1))

with contextlib.suppress(RuntimeError):
    torch.ones(3).erfc()  # caught
torch.ones(3).neg()
in_a_thread(lambda: torch.ones(4).erfc())  # uncaught
if os.fork() == 0:
    try:
        torch.ones(5).erfc()  # worker
    finally:
        os._exit(1)
os.wait()
in_a_thread(lambda: torch.ones(2, 3) @ torch.ones(2, 3))  # shapes

total = torch.empty(8)  # allocated
total += torch.rand(8)  # accumulated
filled = torch.empty(8)
filled.numpy()[:] = 0
filled += torch.rand(8)  # numpy
half = torch.empty(8)
half[4:] = 1
torch.ones(2).add_(half.index_select(0, torch.tensor([5, 6])))  # half
torch.empty(4, 4).addmm_(torch.rand(4, 4), torch.rand(4, 4), beta=0)  # beta
torch.empty(8).mul_(0.1).copy_(torch.rand(8))  # loaded
torch.empty(2, 4) @ torch.rand(4, 4)  # dummy

weights = torch.rand(5, requires_grad=True)
hidden = weights.tanh()  # gradient
loss = hidden[1:].square().sum()
loss.backward()
print(json.dumps(None))
