"""When two addresses are the same, and when they belong to the same people."""

import re
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any
from urllib.parse import SplitResult, urljoin, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://\S")
_SLASHES = re.compile(r"^(https?):/*", re.IGNORECASE)
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")


def split(url: str) -> SplitResult:
    """Like urlsplit, but a malformed address has no scheme and no host instead of raising."""
    try:
        # Read as browsers and Node do: for them `https://a\@b`, `https:a` and `https:///a` all lead to a.
        parts = urlsplit(_SLASHES.sub(r"\1://", url.strip().replace("\\", "/")))
        _ = parts.port
    except ValueError:
        return SplitResult("", "", url, "", "")
    return parts


def join(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        return reference


def is_url(value: object) -> bool:
    return isinstance(value, str) and _URL.match(value) is not None


def is_http(url: str) -> bool:
    parts = split(url)
    return parts.scheme in _DEFAULT_PORTS and bool(parts.hostname)


def host_of(url: str) -> str:
    host = (split(url).hostname or "").rstrip(".")
    if host.isascii():
        return host
    import idna  # the standard library's older rules take straße.de for strasse.de

    try:
        return idna.encode(host, uts46=True).decode()
    except UnicodeError:
        return host


def origin_of(url: str) -> str:
    parts, host = split(url), host_of(url)
    port = "" if parts.port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def _unquote_unreserved(match: re.Match[str]) -> str:
    character = chr(int(match[1], 16))
    return character if _UNRESERVED.match(character) else match[0].upper()


def normalise(url: str) -> str:
    """Equal for equivalent URLs: case, default port, needless escapes, dot segments and a last slash aside."""
    parts = split(url)
    if not parts.hostname:
        return url.strip()
    origin = origin_of(url)
    path = re.sub("%([0-9a-fA-F]{2})", _unquote_unreserved, parts.path)
    if "/." in path:
        path = split(join(origin, path)).path
    return origin + path.rstrip("/") + (f"?{parts.query}" if parts.query else "")


def as_ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_local(url: str) -> bool:
    """Whether the address means 'this machine' to whoever reads it."""
    host = host_of(url)
    address = as_ip(host)
    if address is None:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def site_of(url: str) -> str:
    """The registrable domain, or the host itself where there is none."""
    host = host_of(url)
    return host if not host or as_ip(host) else _suffixes().privatesuffix(host) or host


def same_site(first: str, second: str) -> bool:
    return host_of(first) == host_of(second) or site_of(first) == site_of(second)
