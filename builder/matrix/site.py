"""site.yaml: what differs between places, kept out of the matrix, the locks and the Dockerfiles."""

import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from builder.errors import BadInput, Outage
from builder.facts import values, versions
from builder.matrix import urls
from builder.matrix.mounts import MountEntry, path_problem
from builder.matrix.slurm import Slurm, check_targets
from builder.util import masking
from builder.util.image_names import Reference
from builder.util.validation import Section, check_version, salvage
from builder.util.yaml_file import Document

INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")


def _index_key(key: str) -> str:
    if key != "default" and not key.startswith(("http://", "https://")):
        raise ValueError("this key names no index. Write `default`, or the URL that the mirror stands for.")
    return key.rstrip("/")


def _python(text: str) -> str:
    if "://" in text:
        masking.hide_url(text)
    if text.startswith(("http://", "https://")):
        urls.check_address(text)
    return text


def _index_from(variable: str) -> str:
    """The index that a variable names. uv takes a URL, NAME=URL or a folder there."""
    value = os.environ[variable].strip()
    url = re.sub(r"^[\w.-]+=", "", value)
    try:
        if url.lower().startswith(("http://", "https://")):
            urls.check_address(url)
        elif not (url.startswith("file:") or os.path.isdir(url)):
            raise ValueError("it is neither an http or https URL nor a folder. Correct it.")
    except ValueError as error:
        raise BadInput(f"{variable} cannot be used: {error}") from None
    return value


class ApptainerSite(Section):
    scratch: values.Line | None = None

    @property
    def scratch_folder(self) -> Path:
        """The site's `scratch`, unless it has a variable that is unset here, as $SLURM_TMPDIR is on a login node."""
        named = os.path.expandvars(self.scratch or "")
        if named and "$" not in named:
            return Path(named)
        return Path(os.environ.get("APPTAINER_TMPDIR") or tempfile.gettempdir())


class Site(Section):
    version: str | None = None
    registries: dict[values.Line, values.Image] = Field(default_factory=dict)
    indexes: dict[Annotated[str, AfterValidator(_index_key)], urls.IndexMirror] = Field(default_factory=dict)
    apt: dict[urls.Url, urls.Mirror] = Field(default_factory=dict)
    python: Annotated[values.Line, AfterValidator(_python)] | None = None
    ca_bundle: values.Line | None = None
    network: Annotated[Literal["default", "host", "none"], values.AnyCase] = "default"
    substitutes: dict[values.Image, values.Image] = Field(default_factory=dict)
    mounts: Annotated[list[MountEntry], values.OneOrMore] = Field(default_factory=list)
    apptainer: ApptainerSite = Field(default_factory=ApptainerSite)
    slurm: Slurm = Field(default_factory=Slurm)

    @property
    def default_index(self) -> str | None:
        """The index that stands for PyPI. None leaves the choice to uv, which takes PyPI itself."""
        if "default" in self.indexes:
            return self.indexes["default"]
        for variable in INDEX_VARIABLES:
            if os.environ.get(variable, "").strip():
                return _index_from(variable)
        return None

    @property
    def certificates(self) -> Path | None:
        path = self.ca_bundle or os.environ.get("SSL_CERT_FILE")
        return Path(path) if path and os.path.isfile(path) else None

    @property
    def python_mirror(self) -> str | None:
        return self.python if self.python and "://" in self.python else None

    @property
    def python_folder(self) -> Path | None:
        return Path(self.python) if self.python and not self.python_mirror else None

    def index_mirror(self, url: str) -> str:
        """The URL through the mirror that covers most of it, or as it is."""
        for original in sorted(self.indexes, key=len, reverse=True):
            if url == original or url.startswith(original + "/"):
                mirror, mark, query = self.indexes[original].partition("?")
                return mirror.rstrip("/") + url.removeprefix(original) + mark + query
        return url

    def without_mirrors(self) -> "Site":
        """What may be written to disk for a job that downloads nothing. A mirror's URL may hold a password."""
        return self.model_copy(update={"indexes": {}, "apt": {}, "python": None if self.python_mirror else self.python})

    def registry_mirror(self, image: str) -> str:
        """The image's name at its registry's mirror, or as it is."""
        reference = Reference.parse(image)
        mirror = self.registries.get(reference.registry)
        return f"{mirror}/{reference.repository}{reference.suffix}" if mirror else image

    def substitute(self, image: str) -> str | None:
        """The image that the site uses in place of this one, if any."""
        wanted = Reference.parse(image)
        for original, substitute in self.substitutes.items():
            if Reference.parse(original) == wanted:
                return substitute
        return None


def load_site(path: Path | None) -> Site:
    if path is None:
        return Site()
    document = Document(path)
    check_version(document)
    site, _ = salvage(document, Site, document.data, ())
    check_targets(document)
    _resolve_paths(site, document)
    document.check()
    return site


def _resolve_paths(site: Site, document: Document) -> None:
    """Makes the site's paths absolute, from its file's folder, and complains about those that lead nowhere."""
    folder = document.path.parent
    if site.ca_bundle:
        site.ca_bundle = str((folder / Path(site.ca_bundle).expanduser()).resolve())
        if not os.path.isfile(site.ca_bundle):
            document.complain(("ca-bundle",), f"{site.ca_bundle} is not a file. Name a bundle of PEM certificates.")
    if site.python_folder:
        site.python = str((folder / site.python_folder.expanduser()).resolve())
        if not os.path.isdir(site.python):
            document.complain(("python",), f"{site.python} is neither a folder nor a URL. Correct it.")
    if site.apptainer.scratch and not site.apptainer.scratch.startswith("$"):
        site.apptainer.scratch = str(folder.resolve() / os.path.expanduser(site.apptainer.scratch))
    _resolve_mounts(site, document)


def _resolve_mounts(site: Site, document: Document) -> None:
    """Whether a folder exists is not asked here: it may be on the compute nodes alone."""
    paths = set()
    for index, mount in enumerate(site.mounts):
        if not mount.path.startswith("$"):
            mount.path = os.path.normpath(document.path.parent.resolve() / os.path.expanduser(mount.path))
        problem = f"{mount.path} is listed twice. Keep one." if mount.path in paths else path_problem(mount.path)
        if problem:
            document.complain(("mounts", index), problem)
        paths.add(mount.path)


def folder_python(folder: Path, wanted: str) -> Path:
    """The newest `<version>` in the site's folder that can be the wanted Python."""
    fitting = []
    for entry in folder.iterdir():
        has_version = versions.starts_with(entry.name, wanted) or entry.name == versions.minor(wanted)
        if has_version and (entry / "bin/python3").exists():
            fitting.append(entry)
    if not fitting:
        raise Outage(f"The site file's folder of Pythons has no {wanted}/bin/python3. Add it to {folder}.")
    return max(fitting, key=lambda entry: versions.numbers(entry.name))
