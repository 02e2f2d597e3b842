"""Which torchmatrix this is, for the results that `doctor` writes."""

import contextlib
import json
from importlib import metadata
from pathlib import Path

from builder import __version__
from builder.errors import BadInput
from builder.matrix import git

SOURCE = Path(__file__).parents[2]
COMMIT_FILE = "commit.txt"  # in the metadata of the wheel that a site carries


def made_by() -> dict[str, str | None]:
    """The commit is that of the checkout that runs, or of the one that was installed. A release has none."""
    return {"version": __version__, "commit": _checked_out_commit() or _installed_commit()}


def _checked_out_commit() -> str | None:
    # Only at its very top: site-packages may lie in a repository of the user's.
    if not (SOURCE / ".git").exists():
        return None
    with contextlib.suppress(BadInput):
        head = git.head(SOURCE)
        if head:
            is_edited = any(name.startswith("probes/") for name in git.uncommitted_files(SOURCE, []))
            return f"{head[0]}-dirty" if is_edited else head[0]
    return None


def _installed_commit() -> str | None:
    for distribution in metadata.distributions(name="torchmatrix", path=[str(SOURCE)]):
        installed_from = json.loads(distribution.read_text("direct_url.json") or "{}")
        commit: str | None = installed_from.get("vcs_info", {}).get("commit_id")
        return commit or distribution.read_text(COMMIT_FILE)
    return None
