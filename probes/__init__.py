"""The checks that run inside an environment. Importing this package never imports torch."""

from probes.api import Run, probe

__all__ = ["Run", "probe"]
