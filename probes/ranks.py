"""Runs a function on one or two ranks, started by torchrun or forked, and brings back what each returned."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Callable, NoReturn

from probes.api import Run
from probes.lazy import torch
from probes.protocol.bundle import IMPORT_ROOT
from probes.protocol.outcomes import Ended, Finding
from probes.workers.crash_causes import death, telling_part
from probes.workers.execution import finding_for
from probes.workers.processes import exit_code

WORLD_SIZE = 2
_RANK_SCRIPT = "import sys; sys.path.insert(0, {root!a}); from probes.ranks import serve; serve({folder!a})\n"


def on_two_ranks(run: Run, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Each rank's `function(rank, device, *arguments)`, called inside a process group. Keep tensors on the CPU."""
    job = _Job(_backend(run), run.device, function, arguments)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(job))
        (folder / "rank.py").write_text(_RANK_SCRIPT.format(root=str(IMPORT_ROOT), folder=name))
        return _answers(folder, _torchrun(folder / "rank.py"), WORLD_SIZE)


def on_two_forks(run: Run, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The same without torchrun's imports. Call it first: neither CUDA nor a thread pool survives a fork."""
    return _on_forks(_Job(_backend(run), run.device, function, arguments))


def on_one_fork(run: Run, function: Callable[..., Any], *arguments: Any) -> Any:
    """The same in a group of one rank, which is all that NCCL admits on one GPU."""
    need_distributed(run)
    backend = "nccl" if run.device == "cuda" else "gloo"
    if backend == "nccl" and not torch.distributed.is_nccl_available():
        run.skip("this torch was built without NCCL")
    (answer,) = _on_forks(_Job(backend, run.device, function, arguments, world_size=1))
    return answer


def need_distributed(run: Run) -> None:
    """Skip the probe on a torch without `torch.distributed`."""
    if not torch.distributed.is_available():
        run.skip("this torch was built without torch.distributed")


def serve(folder: str) -> NoReturn:
    """Where a rank of torchrun begins."""
    _run_rank(Path(folder), int(os.environ["RANK"]), lambda: pickle.loads(Path(folder, "job").read_bytes()))


@dataclass(frozen=True)
class _Job:
    backend: str
    device_type: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    world_size: int = WORLD_SIZE

    def work(self, rank: int, meeting_file: Path | None) -> Any:
        """Join the process group and call the function. The ranks meet in the file, or where torchrun says."""
        device = torch.device(self.device_type)
        if self.device_type == "cuda":
            device = torch.device("cuda", rank if self.backend == "nccl" else 0)
            torch.cuda.set_device(device)
        loopback = "lo" if sys.platform == "linux" else "lo0"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        store = torch.distributed.FileStore(str(meeting_file), self.world_size) if meeting_file else None
        torch.distributed.init_process_group(self.backend, store=store, rank=rank, world_size=self.world_size)
        answer = self.function(rank, device, *self.arguments)
        torch.distributed.barrier()
        # No destroy_process_group(): it can deadlock, holding the GIL while a gloo thread needs it to free a tensor.
        return answer


def _on_forks(job: _Job) -> list[Any]:
    with tempfile.TemporaryDirectory() as name:
        return _answers(Path(name), _fork(Path(name), job), job.world_size)


def _backend(run: Run) -> str:
    need_distributed(run)
    if run.device == "cuda" and run.gpu_count < WORLD_SIZE and run.exclusive_gpu:
        run.unmet("the only GPU is in exclusive mode, so two ranks cannot share it")
    gpu_per_rank = run.device == "cuda" and run.gpu_count >= WORLD_SIZE
    backend = "nccl" if gpu_per_rank else "gloo"  # NCCL refuses two ranks on one GPU
    run.record(**{f"{run.device}_distributed_backend": backend})
    return backend


def _run_rank(folder: Path, rank: int, job: Callable[[], _Job], meeting_file: Path | None = None) -> NoReturn:
    """Do the job, leave its answer or its failure in `folder`, and end this process."""
    gc.disable()  # a rank's life is short, and mostly imports, which collections slow down
    code = 1
    try:
        faulthandler.enable(os.open(folder / f"stack{rank}", os.O_WRONLY | os.O_CREAT), all_threads=False)
        try:
            loaded = job()
            answer = loaded.work(rank, meeting_file)
        except BaseException as error:
            answer = finding_for(error)
        partial = folder / f"answer{rank}.partial"
        partial.write_bytes(pickle.dumps(answer))
        partial.replace(partial.with_suffix(""))
        if not isinstance(answer, Finding):
            code = 0
            _wait_for_answers(folder, loaded.world_size)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)  # a fork must never unwind into the probe


def _wait_for_answers(folder: Path, world_size: int) -> None:
    """A rank that left early would reset a connection that the other may still be reading."""
    while not all((folder / f"answer{rank}").exists() for rank in range(world_size)):
        time.sleep(0.005)


def _fork(folder: Path, job: _Job) -> dict[int, int]:
    """Run each rank in a fork and return their exit codes. Like torchrun, stop one rank when the other fails."""
    running = {}
    for rank in range(job.world_size):
        running[rank] = os.fork()
        if running[rank] == 0:
            torch.set_num_threads(1)
            _run_rank(folder, rank, lambda: job, folder / "store")
    codes: dict[int, int] = {}
    while running:
        for rank, pid in list(running.items()):
            if any(codes.values()):
                os.kill(pid, signal.SIGTERM)
            code = exit_code(pid, wait=0.01)
            if code is not None:
                codes[rank] = code
                del running[rank]
    return codes


def _torchrun(script: Path) -> dict[int, int]:
    """Call torchrun's entry point, which saves importing torch again. Returns the exit codes of failed ranks."""
    torchrun = importlib.import_module("torch.distributed.run")
    errors = importlib.import_module("torch.distributed.elastic.multiprocessing.errors")
    for name in list(os.environ):
        if name.startswith(("PET_", "TORCHELASTIC_")) or name == "PYTHON_EXEC":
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


def _answers(folder: Path, exit_codes: dict[int, int], world_size: int) -> list[Any]:
    """What each rank returned. If any failed, the probe ends with the failure that caused the others."""
    answers = []
    crashes: list[Finding] = []
    errors_by_time: list[tuple[int, Finding]] = []
    stopped: list[Finding] = []
    for rank in range(world_size):
        answer_file = folder / f"answer{rank}"
        if answer_file.exists():
            answer = pickle.loads(answer_file.read_bytes())
            answers.append(answer)
            if isinstance(answer, Finding):
                error = replace(answer, message=f"rank {rank}: {answer.message}")
                errors_by_time.append((answer_file.stat().st_mtime_ns, error))
            continue
        code = exit_codes.get(rank, 0)
        stack = folder / f"stack{rank}"
        last_words = telling_part(stack.read_text(errors="replace")) if stack.exists() else ""
        ending = death(code, last_words, who=f"rank {rank}")
        if code in (0, -signal.SIGTERM):
            stopped.append(ending)
        else:
            crashes.append(ending)
    # When one rank fails the other follows: it loses its connection, or is stopped.
    errors_by_time.sort(key=lambda timed_error: timed_error[0])
    causes = [*crashes, *(error for _, error in errors_by_time), *stopped]
    if causes:
        raise Ended(causes[0])
    return answers
