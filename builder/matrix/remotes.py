"""The web address of a git remote, and of its commits. A remote may hold a login or a local path, which stay out."""

import re
from urllib.parse import urlsplit

from builder.matrix.urls import has_token

FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
# Under any other login, ssh reaches someone's own files, and no forge.
FORGE_LOGINS = ("git", "gitlab", "gitea", "forgejo")
SCP_FORM = re.compile(r"(?P<login>(?:[^@/]+@)?[^@/:]+):(?P<path>(?!//).*)")
HOST = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,}")
PATH = re.compile(r"~?\w[\w.%-]*(?:/\.?\w[\w.%-]*)*", re.ASCII)
AZURE_SSH = re.compile(r"v3/([^/]+/[^/]+)/([^/]+)")
LOCAL_DOMAINS = (".local", ".localhost", ".localdomain")


def web_address(remote: str) -> str | None:
    """Such as https://github.com/owner/name. None unless the remote is on a web host."""
    scp = SCP_FORM.fullmatch(remote)
    if scp:
        remote = f"ssh://{scp['login']}/{scp['path']}"
    try:
        parts = urlsplit(remote)
        port = f":{parts.port}" if parts.port else ""
    except ValueError:
        return None
    host = parts.hostname or ""
    path = parts.path.removeprefix("/").rstrip("/").removesuffix(".git")
    if parts.scheme in ("http", "https"):
        return _address(parts.scheme, host, port, path)
    if parts.scheme not in ("ssh", "git+ssh", "git"):
        return None
    return _address_over_ssh(parts.username, host, path)


def _address_over_ssh(login: str | None, host: str, path: str) -> str | None:
    azure = AZURE_SSH.fullmatch(path)
    if azure and host == "ssh.dev.azure.com":
        return _address("https", "dev.azure.com", "", f"{azure[1]}/_git/{azure[2]}")
    for forge in FORGES:
        # ssh.github.com serves port 443, and github.com-work is the usual alias for a second key.
        if re.fullmatch(rf"(?:(?:alt)?ssh\.)?{re.escape(forge)}(?:-[\w-]+)?", host):
            return _address("https", forge, "", path)
    if login not in FORGE_LOGINS or path.startswith(("~", "home/", "srv/", "var/", "opt/", "mnt/")):
        return None
    return _address("https", host, "", path)


def _address(scheme: str, host: str, port: str, path: str) -> str | None:
    if not HOST.fullmatch(host) or host.endswith(LOCAL_DOMAINS) or not PATH.fullmatch(path):
        return None
    address = f"{scheme}://{host}{port}/{path}"
    if host not in FORGES and has_token(address):
        return None
    return address


def commit_address(repository: str, commit: str) -> str:
    if _host(repository) == "bitbucket.org":
        return f"{repository}/commits/{commit}"
    return f"{_pages(repository)}/commit/{commit}"


def comparison_address(repository: str, before: str, after: str) -> str | None:
    """The page of the commits after `before`, up to `after`. None on a host whose form for it is not known."""
    if _host(repository) == "bitbucket.org" or "/_git/" in repository:
        return None
    return f"{_pages(repository)}/compare/{before}...{after}"


def archive_addresses(repository: str, commit: str) -> list[str]:
    """Where the commit's files may be, as a tar.gz. There is none on Azure DevOps."""
    host = _host(repository)
    on_gitlab = f"{repository}/-/archive/{commit}/source.tar.gz"
    usual = f"{repository}/archive/{commit}.tar.gz"  # GitHub, Gitea and Forgejo
    if "/_git/" in repository:
        return []
    if host == "bitbucket.org":
        return [f"{repository}/get/{commit}.tar.gz"]
    if "gitlab" in host:
        return [on_gitlab]
    return [usual] if host in FORGES else [usual, on_gitlab]


def _host(repository: str) -> str:
    return repository.partition("://")[2].partition("/")[0]


def _pages(repository: str) -> str:
    return f"{repository}/-" if "gitlab" in _host(repository) else repository
