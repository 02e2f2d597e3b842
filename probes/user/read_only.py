"""Makes folders read-only for one process and its children, where no container has done so.

It takes a mount namespace, which Linux may refuse: https://man7.org/linux/man-pages/man7/mount_namespaces.7.html
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from pathlib import Path
from typing import Sequence

from probes.protocol.own_request import Mount

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
# nosuid, nodev and noexec, which a remount may not drop. statvfs and mount use the same bits for them.
_LOCKED_FLAGS = 0x2 | 0x4 | 0x8


def protect(mounts: Sequence[Mount]) -> None:
    """Make those read-only that are not meant to be written, if this machine allows it."""
    if sys.platform != "linux":
        return
    if any(not mount.writable and os.access(mount.path, os.W_OK) for mount in mounts) and _is_allowed(mounts):
        _remount(mounts)


def _is_allowed(mounts: Sequence[Mount]) -> bool:
    """Try it in a fork, since a process that is refused halfway is left without a user."""
    pid = os.fork()
    if pid == 0:
        code = 1
        try:
            with contextlib.suppress(OSError):
                _remount(mounts)
                code = 0
        finally:
            os._exit(code)
    return os.waitpid(pid, 0)[1] == 0


def _remount(mounts: Sequence[Mount]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_CLONE_NEWNS) != 0:
        _check(libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")

    def mount(path: str, flags: int) -> None:
        _check(libc.mount(os.fsencode(path), os.fsencode(path), None, ctypes.c_ulong(flags), None))

    mount("/", _MS_REC | _MS_SLAVE)  # so that nothing below reaches the host
    # Each becomes a mount of its own first, so that a writable folder inside a read-only one stays writable.
    for folder in sorted(mounts, key=lambda folder: folder.path):
        mount(folder.path, _MS_BIND | _MS_REC)
    for folder in mounts:
        if not folder.writable:
            locked = os.statvfs(folder.path).f_flag & _LOCKED_FLAGS
            mount(folder.path, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | locked)


def _check(returned: int) -> None:
    if returned != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
