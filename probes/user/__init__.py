"""The user's own probes. The supervisor knows them only by description: their code runs in its children."""

from probes.user.files import LOAD_SECONDS
from probes.user.listing import FAMILY, Listing, commands_of, is_placeholder, list_probes, owns, source_of

__all__ = ["FAMILY", "LOAD_SECONDS", "Listing", "commands_of", "is_placeholder", "list_probes", "owns", "source_of"]
