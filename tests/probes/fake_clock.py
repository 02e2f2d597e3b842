"""A clock that leaps when a probe hangs, so that a time limit passes at the hang and never before it."""

import os
import time

LIMIT = 50
"""The time limit for a probe that calls `hang`."""
HANGS = "FAKE_CLOCK_HANGS"
"""Names a file that gets a line for each hang. A shell can add one too."""


def install(path):
    """For this process and its forks."""
    os.environ[HANGS] = str(path)
    open(path, "a").close()
    real = time.monotonic
    time.monotonic = lambda: real() + (LIMIT - 1) * os.path.getsize(path)


def hang(*_):
    with open(os.environ[HANGS], "a") as file:
        file.write("\n")
    time.sleep(3600)
