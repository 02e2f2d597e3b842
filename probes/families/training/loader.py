"""A DataLoader with worker processes, and with pinned memory on a GPU."""

from __future__ import annotations

import contextlib
import errno
import functools
import gc
import multiprocessing
import os
import re
import shutil
import socket
import tempfile
from typing import Any, Iterator

from probes.api import Run
from probes.families._cases import Case
from probes.lazy import Tensor, torch

SAMPLES, FEATURES, BATCH, WORKERS, EPOCHS = 100, 257, 16, 2, 2
SHARED_FOLDER = "/dev/shm"
SHARED_BYTES = 2**20
"""Several times what an epoch takes."""
SECONDS_PER_BATCH = 60

_LONGEST_FOLDER = 60  # a socket's path holds about 100 bytes, and multiprocessing adds 32 or more
_SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)
_SHARED_MEMORY_FULL = re.compile(r"No space left on device|out of shared memory|insufficient shared memory")


def cases(run: Run) -> Iterator[Case]:
    for persistent in (False, True):
        yield f"persistent_workers={persistent}", functools.partial(_load, run, persistent=persistent)


def _load(run: Run, *, persistent: bool) -> None:
    """Each epoch must bring every sample once, intact, and in a new order."""
    features = torch.randn(SAMPLES, FEATURES)
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(torch.arange(SAMPLES), features),
        batch_size=BATCH,
        shuffle=True,
        num_workers=WORKERS,
        persistent_workers=persistent,
        pin_memory=run.device == "cuda",
        timeout=SECONDS_PER_BATCH,
        multiprocessing_context="fork",  # the other methods would import torch again in each worker
    )
    orders = []
    with _room_for_workers(run):
        for epoch in range(1, EPOCHS + 1):
            order, loaded = _epoch(run, loader)
            run.require(sorted(order.tolist()) == list(range(SAMPLES)), f"epoch {epoch} lost or repeated samples")
            run.close(loaded, features[order], 0, f"the samples of epoch {epoch}")
            orders.append(order)
    run.require(not orders[0].equal(orders[1]), "two epochs were shuffled alike")


def _epoch(run: Run, loader: Any) -> tuple[Tensor, Tensor]:
    """Nothing is read back before the end, so a buffer that is reused too early shows."""
    gc.collect()  # a forked worker that collects a CUDA tensor aborts
    batches = []
    for batch in loader:
        if loader.pin_memory:
            run.require(all(tensor.is_pinned() for tensor in batch), "a batch is not in pinned memory")
        batches.append([tensor.to(run.device, non_blocking=True) for tensor in batch])
    order, features = (torch.cat(parts).cpu() for parts in zip(*batches))
    return order, features


@contextlib.contextmanager
def _room_for_workers(run: Run) -> Iterator[None]:
    """Leave the case out where the machine lacks what workers need. Left alone, that would hang or end the run."""
    with _short_temporary_path():
        _need_shared_memory(run)
        _need_sockets(run)
        try:
            yield
        except OSError as error:
            if error.errno not in _SHORTAGES:
                raise
            run.unmet(f"the workers could not start ({error.strerror}); check the limits on processes and files")
        except RuntimeError as error:
            _need_shared_memory(run)  # a worker that cannot hand a batch over only makes the loader time out
            if not _SHARED_MEMORY_FULL.search(str(error)):
                raise
            run.unmet(f"{SHARED_FOLDER} filled up; free some of it, or give the container more shared memory")


def _need_shared_memory(run: Run) -> None:
    try:
        multiprocessing.get_context("fork").Lock()  # on Linux, a file in that folder
    except (OSError, ImportError) as error:
        run.unmet(f"workers need a writable {SHARED_FOLDER} ({error}); give the container shared memory")
    if os.path.isdir(SHARED_FOLDER):
        total, _, free = shutil.disk_usage(SHARED_FOLDER)
        if total and free < SHARED_BYTES:  # a tmpfs without a limit has a size of 0
            run.unmet(
                f"workers need {SHARED_BYTES // 1024} KiB of {SHARED_FOLDER}, and {free // 1024} KiB is free; "
                "free some of it, or give the container more shared memory"
            )


def _need_sockets(run: Run) -> None:
    """A worker hands over each batch through a socket in the temporary folder."""
    try:
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(os.path.join(folder, "listener-12345678"))
    except OSError as error:
        run.unmet(f"workers need a socket in the temporary folder ({error}); point TMPDIR at a short, local path")


@contextlib.contextmanager
def _short_temporary_path() -> Iterator[None]:
    """Reach the temporary folder through a descriptor, which the workers inherit, if its own path is too long."""
    folder = tempfile.gettempdir()
    descriptor = os.open(folder, os.O_RDONLY)
    alias = f"/proc/self/fd/{descriptor}"
    if len(os.fsencode(folder)) > _LONGEST_FOLDER and os.path.isdir(alias):
        tempfile.tempdir = alias
    try:
        yield
    finally:
        tempfile.tempdir = folder
        os.close(descriptor)
