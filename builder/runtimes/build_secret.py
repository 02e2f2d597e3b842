"""The `site` secret: shell that gives a build its mirrors, proxies and logins without leaving them in the image."""

import netrc
import os
import re
import shlex
from urllib.parse import urlsplit

from builder.matrix.cells import Cell
from builder.matrix.site import Site
from builder.recipe.layers import in_a_build, requirements
from builder.recipe.lock import Lock, Wheel
from builder.runtimes import sources, uv
from builder.util import indexes, masking

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# A tmpfs in every build step, so nothing written here reaches a layer.
SCRATCH = "/dev/shm"


def site_script(site: Site, cell: Cell, lock: Lock | None = None) -> str:
    torch_index = site.index_mirror(cell.index_url) if cell.index_url else None
    indexes.note_use([site.default_index, torch_index], site.certificates)
    exported: dict[str, str | None] = {**uv.harmless_settings(), "UV_NO_WRAP": "1"}
    for name in PROXIES:
        exported[name] = exported[name.lower()] = os.environ.get(name) or os.environ.get(name.lower())
    exported |= {"UV_DEFAULT_INDEX": site.default_index, "TORCH_MIRROR": torch_index}
    if site.python_mirror:
        exported["UV_PYTHON_INSTALL_MIRROR"] = site.python_mirror
    lines = [f"export {name}={shlex.quote(value)}" for name, value in exported.items() if value]
    locked = lock.wheels.packages if lock and lock.wheels else []
    elsewhere = [wheel for wheel in locked if wheel.origin and not wheel.origin.is_tree]
    urls = {wheel.name: _url_in_a_build(site, cell, wheel) for wheel in elsewhere}
    if elsewhere:
        listing = shlex.quote(requirements(elsewhere, lambda wheel: urls[wheel.name]))
        lines += [f"printf %s {listing} > {SCRATCH}/elsewhere.txt", f"export ELSEWHERE={SCRATCH}/elsewhere.txt"]
    logins = _logins([site.default_index, torch_index, site.python_mirror, *urls.values()])
    if logins:
        lines += [f"printf %s {shlex.quote(logins)} > {SCRATCH}/netrc", f"export NETRC={SCRATCH}/netrc"]
    if cell.apt or cell.extensions or cell.compiler or cell.project:
        lines += _apt_lines(site)
    return "\n".join(lines) + "\n"


def _url_in_a_build(site: Site, cell: Cell, wheel: Wheel) -> str:
    assert wheel.origin
    return in_a_build(wheel) if wheel.origin.kind == "file" else sources.url_of(site, cell, wheel)


def _logins(urls: list[str | None]) -> str:
    """Only the netrc entries of the hosts that this build talks to."""
    try:
        known = netrc.netrc(os.environ.get("NETRC"))
    except (OSError, netrc.NetrcParseError):
        return ""
    lines = []
    for host in sorted({urlsplit(url).hostname or "" for url in urls if url and not url.startswith("file:")}):
        entry = known.authenticators(host)
        if entry:
            login, _, password = entry
            masking.hide([password or ""])
            lines.append(f"machine {host} login {_netrc_word(login)} password {_netrc_word(password)}\n")
    return "".join(lines)


def _netrc_word(word: str | None) -> str:
    escaped = re.sub(r'([\\"])', r"\\\1", word or "")
    return f'"{escaped}"'


def _apt_lines(site: Site) -> list[str]:
    """Points apt at the site's mirrors and CA. It reads copies of its sources, so the image keeps the base's own."""
    settings = [f'Dir::Etc::sourcelist "{SCRATCH}/apt/sources.list";']
    settings += [f'Dir::Etc::sourceparts "{SCRATCH}/apt/sources.list.d";']
    lines = [f"cp -rL /etc/apt {SCRATCH}/apt", f"touch {SCRATCH}/apt/sources.list"]
    for original, mirror in site.apt.items():
        pattern = re.sub(r"([.\[\]])", r"\\\1", original)
        script = f"s|{pattern}|{mirror}|g"
        lines.append(f"printf '%s\\n' {shlex.quote(script)} >> {SCRATCH}/mirrors.sed")
    if site.apt:
        lines.append(f"find {SCRATCH}/apt/sources.list* -type f -exec sed -i -f {SCRATCH}/mirrors.sed {{}} +")
    if site.certificates:
        # apt downloads as a user who cannot read secrets.
        lines.append(f"cat /run/secrets/ca-bundle > {SCRATCH}/ca-bundle")
        settings.append(f'Acquire::https::CaInfo "{SCRATCH}/ca-bundle";')
    lines.append(f"echo {shlex.quote(' '.join(settings))} > {SCRATCH}/apt.conf")
    return [*lines, f"export APT_CONFIG={SCRATCH}/apt.conf"]
