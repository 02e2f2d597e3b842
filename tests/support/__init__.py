"""Local stand-ins for what the tool talks to: package indexes, base images and a registry."""


class Unavailable(Exception):
    """This machine lacks something that a test needs. The test skips with this reason, or fails in CI."""
