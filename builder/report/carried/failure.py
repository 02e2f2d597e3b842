"""How the launcher stops. It is part of the zipapp, so it has only the standard library."""

BAD_INPUT = 2
OUTAGE = 3


class Failure(Exception):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code
