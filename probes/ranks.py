"""Runs a function on two ranks started by torchrun, and brings back what each returned."""

from __future__ import annotations

import faulthandler
import importlib
import os
import pickle
import signal
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, NoReturn

from probes.api import Run
from probes.bundle import IMPORT_ROOT
from probes.diagnosis import death, telling_part
from probes.execution import finding_for
from probes.lazy import torch
from probes.outcomes import Ended, Finding

WORLD_SIZE = 2
_RANK_SCRIPT = "import sys; sys.path.insert(0, {root!a}); from probes.ranks import serve; serve({folder!a})\n"


def on_two_ranks(run: Run, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Each rank's `function(rank, device, *arguments)`, called inside a process group. Keep tensors on the CPU."""
    if not torch.distributed.is_available():
        run.skip("this torch was built without torch.distributed")
    if run.device == "cuda" and run.gpu_count < WORLD_SIZE and run.exclusive_gpu:
        run.skip("the only GPU is in exclusive mode, so two ranks cannot share it")
    own_gpus = run.device == "cuda" and run.gpu_count >= WORLD_SIZE
    backend = "nccl" if own_gpus else "gloo"  # NCCL refuses two ranks on one GPU
    run.record(**{f"{run.device}_distributed_backend": backend})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps((backend, run.device, function, arguments)))
        (folder / "rank.py").write_text(_RANK_SCRIPT.format(root=str(IMPORT_ROOT), folder=name))
        return _answers(folder, _torchrun(folder / "rank.py"))


def serve(folder: str) -> NoReturn:
    """A rank's whole life."""
    faulthandler.enable(os.open(Path(folder, f"stack{os.environ['RANK']}"), os.O_WRONLY | os.O_CREAT), False)
    try:
        answer = _work(*pickle.loads(Path(folder, "job").read_bytes()))
    except BaseException as error:
        answer = finding_for(error)
    partial = Path(folder, f"answer{os.environ['RANK']}.partial")
    partial.write_bytes(pickle.dumps(answer))
    partial.replace(partial.with_suffix(""))
    os._exit(isinstance(answer, Finding))


def _work(backend: str, device_type: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    rank = int(os.environ["RANK"])
    device = torch.device(device_type)
    if device_type == "cuda":
        device = torch.device("cuda", rank if backend == "nccl" else 0)
        torch.cuda.set_device(device)
    torch.distributed.init_process_group(backend)
    answer = function(rank, device, *arguments)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    return answer


def _torchrun(script: Path) -> dict[int, int]:
    """Call torchrun's entry point, which saves importing torch again. Returns the exit codes of failed ranks."""
    torchrun = importlib.import_module("torch.distributed.run")
    errors = importlib.import_module("torch.distributed.elastic.multiprocessing.errors")
    loopback = "lo" if sys.platform == "linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    for name in [name for name in os.environ if name.startswith(("PET_", "TORCHELASTIC_")) or name == "PYTHON_EXEC"]:
        del os.environ[name]  # a surrounding job's settings would send the ranks to its rendezvous
    # --standalone has a fixed port in old releases and needs the host's name to resolve.
    with socket.socket() as reservation:
        # Bound but not listening: torchrun can take the port, and the kernel gives it to nobody else.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        options = {
            "nproc_per_node": WORLD_SIZE,
            "master_addr": "127.0.0.1",
            "master_port": reservation.getsockname()[1],
            "max_restarts": 0,
            "monitor_interval": 0.05,
        }
        try:
            torchrun.main([*(f"--{key}={value}" for key, value in options.items()), str(script)])
        except errors.ChildFailedError as failed:
            return {rank: failure.exitcode for rank, failure in failed.failures.items()}
    return {}


def _answers(folder: Path, exit_codes: dict[int, int]) -> list[Any]:
    answers, deaths, errors = [], [], []
    for rank in range(WORLD_SIZE):
        answer_file, stack = folder / f"answer{rank}", folder / f"stack{rank}"
        code = exit_codes.get(rank, 0)
        if answer_file.exists():
            answer = pickle.loads(answer_file.read_bytes())
            answers.append(answer)
            if isinstance(answer, Finding):
                errors.append(
                    (answer_file.stat().st_mtime_ns, replace(answer, message=f"rank {rank}: {answer.message}"))
                )
        else:
            last_words = telling_part(stack.read_text(errors="replace")) if stack.exists() else ""
            deaths.append((code not in (0, -signal.SIGTERM), death(code, last_words, f"rank {rank}")))
    # When one rank fails the other follows: it loses its connection, or torchrun stops it. Report the cause.
    causes = [finding for by_itself, finding in deaths if by_itself]
    causes += [finding for _, finding in sorted(errors, key=lambda error: error[0])]
    causes += [finding for _, finding in deaths]
    if causes:
        raise Ended(causes[0])
    return answers
