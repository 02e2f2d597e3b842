"""The user's own probes. The supervisor knows them only by description: their code runs in its children."""

from probes.user.files import LOAD_SECONDS, list_file
from probes.user.listing import FAMILY, commands_of, is_placeholder, owns, probes_of

__all__ = ["FAMILY", "LOAD_SECONDS", "commands_of", "is_placeholder", "list_file", "owns", "probes_of"]
