"""What a probe may change in its process, and the next probe there must not inherit."""

from __future__ import annotations

import warnings

from probes.lazy import load_torch, switch_off_tf32, torch


class Settings:
    """The settings as they are now."""

    def __init__(self) -> None:
        self._threads = torch.get_num_threads()
        self._uses_cudnn = torch.backends.cudnn.enabled
        self._tunes_cudnn = torch.backends.cudnn.benchmark
        self._uses_onednn = torch.backends.mkldnn.enabled
        self._warnings = warnings.catch_warnings()
        self._warnings.__enter__()

    def restore(self) -> None:
        # Only when needed, since the call itself can upset MKL: https://github.com/pytorch/pytorch/issues/142815
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        torch.backends.cudnn.enabled = self._uses_cudnn
        torch.backends.cudnn.benchmark = self._tunes_cudnn
        torch.backends.mkldnn.enabled = self._uses_onednn
        switch_off_tf32(load_torch())
        self._warnings.__exit__(None, None, None)
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # probes size themselves to the memory that the driver calls free
