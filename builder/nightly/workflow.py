"""Writes the nightly workflow for GitHub Actions."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import jinja2

from builder.errors import BadInput
from builder.matrix import git
from builder.matrix.cells import Cell
from builder.nightly.actions import SECRET_PREFIX
from builder.util import files
from builder.util.text import listed
from builder.util.user_text import read_text

TEMPLATE = Path(__file__).with_name("workflow.yml.j2")
PLACE = ".github/workflows/nightly.yml"
OTHER_PLACE = ".github/workflows/torchmatrix.yml"  # for a repository that has a nightly of its own
# The runner sets these itself, and no secret can be called GITHUB_*. `secrets.GITHUB_TOKEN` would be the job's token.
OF_THE_RUNNER = re.compile(r"(GITHUB|RUNNER|ACTIONS)_.*|CI|HOME|PATH|USER|LANG", re.IGNORECASE)


@dataclass(frozen=True)
class Workflow:
    matrix: str  # a path from the repository's top
    source: str  # what pip installs torchmatrix from
    runtime: str = "venv"
    publish: bool = False
    pages: bool = False
    secrets: Sequence[str] = ()
    has_submodules: bool = False
    has_lfs_files: bool = False

    def text(self) -> str:
        # GitHub has taken the usual braces.
        jinja = jinja2.Environment(
            variable_start_string="<<",
            variable_end_string=">>",
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        folder, _, file = self.matrix.rpartition("/")
        template = jinja.from_string(TEMPLATE.read_text("utf-8"))
        return template.render(
            asdict(self), folder=folder or ".", file=file, name=name_of(self.matrix), secret_prefix=SECRET_PREFIX
        )


def name_of(matrix: str) -> str:
    """Tells the history and the issue of this matrix from those of another in the same repository."""
    return files.fingerprint(matrix)[:8]


def add(matrix: Path, cells: Sequence[Cell], runtime: str | None, *, publish: bool, pages: bool) -> list[str]:
    """Writes the workflow into the matrix's repository, and returns lines on what the user has to do next."""
    folder = matrix.parent.resolve()
    repository = git.repository_of(folder)
    top = repository or folder
    relative = (folder / matrix.name).relative_to(top).as_posix()
    if not re.fullmatch(r"[\w.][\w./-]*", relative, re.ASCII):
        raise BadInput(f"A workflow cannot name {relative!r}. Keep its path to letters, digits, '_', '.' and '-'.")
    names = dict.fromkeys(name for cell in cells for name in cell.pass_env)
    workflow = Workflow(
        matrix=relative,
        source=_installed_from(),
        runtime=_runtime(runtime, cells, publish=publish),
        publish=publish,
        pages=pages,
        secrets=[name for name in names if not OF_THE_RUNNER.fullmatch(name)],
        has_submodules=(top / ".gitmodules").is_file(),
        has_lfs_files=repository is not None and git.has_lfs_files(top),
    )
    path = _place(top)
    if not os.path.lexists(path):
        files.write(path, workflow.text())
        return [f"Wrote {path}. {_purpose(workflow)}", *_next_steps(workflow)]
    present = read_text(path).replace("\r\n", "\n") if path.is_file() else ""
    if present == workflow.text():
        return [f"{path} is up to date."]
    raise BadInput(f"{path} already exists, and differs. Move it away to have a new one written.{_options_of(present)}")


def _runtime(chosen: str | None, cells: Sequence[Cell], *, publish: bool) -> str:
    """A venv is the quicker, unless something needs an image."""
    without_wheel = [cell.name for cell in cells if cell.preinstalled]
    if chosen == "venv" and publish:
        raise BadInput("--publish pushes images, and a venv makes none. Drop --runtime.")
    if chosen == "venv" and without_wheel:
        raise BadInput(f"The torch of {listed(without_wheel, 3)} exists only in an image. Drop --runtime.")
    needs_images = publish or without_wheel or any(cell.apt or cell.needs_toolkit for cell in cells)
    return chosen or ("docker" if needs_images else "venv")


def _place(top: Path) -> Path:
    usual, other = top / PLACE, top / OTHER_PLACE
    is_taken = usual.is_file() and "torchmatrix" not in read_text(usual).lower()
    return other if is_taken or os.path.lexists(other) else usual


def _options_of(workflow: str) -> str:
    """Names the options without which a new workflow would do less than this one."""
    signs = {"--publish": " publish --to ", "--pages": "actions/deploy-pages"}
    options = [option for option, sign in signs.items() if sign in workflow]
    return f" To keep all that it does, use `init --ci {' '.join(options)}`." if options else ""


def _purpose(workflow: Workflow) -> str:
    where = "a virtual environment" if workflow.runtime == "venv" else "an image"
    text = f"Every night it tests each cell in {where}, and keeps one issue up to date."
    if workflow.publish:
        text += " It pushes images, which hold your `project`, to ghcr.io, and its history to a branch."
    return text


def _next_steps(workflow: Workflow) -> list[str]:
    steps = []
    if not workflow.source:
        steps.append("Set the repository's variable TORCHMATRIX_SOURCE to what pip installs torchmatrix from.")
    if workflow.secrets:
        steps.append(f"Add the repository's secrets for `pass-env`: {', '.join(workflow.secrets)}.")
    if workflow.pages:
        steps.append(
            "Set the repository's Pages source to GitHub Actions. The report replaces its Pages site, "
            "which is public even for a private repository."
        )
    return steps


def _installed_from() -> str:
    """The public Git URL that this torchmatrix came from, or "". No other will do: the workflow runs elsewhere."""
    origin = json.loads(metadata.distribution("torchmatrix").read_text("direct_url.json") or "{}")
    source = f"git+{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id')}"
    return source if re.fullmatch(r"git\+https://[\w./-]+@[0-9a-f]{40}", source) else ""
