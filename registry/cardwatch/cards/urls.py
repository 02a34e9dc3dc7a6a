"""When two addresses are the same, and when they belong to the same people."""

import re
from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import SplitResult, urljoin, urlsplit

import idna
from publicsuffixlist import PublicSuffixList

URL_IN_TEXT = re.compile(r"https?://[^\s\"']+")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_LONGEST_REMEMBERED = 500
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://\S")
_SLASHES = re.compile(r"^(https?):/*", re.IGNORECASE)
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_PARTS = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.DOTALL)
_AUTHORITY = re.compile(r"([\w.~%!$&'()*+,=:-]*@)?(?P<host>\[[0-9a-fA-F:.]+\]|[^\s:@\\\[\]]+)(:[0-9]*)?", re.ASCII)
_NAME = re.compile(r"[\w-]+(\.[\w-]+)*\.?", re.ASCII)
_ENDS_IN_A_NUMBER = re.compile(r"(^|\.)(\d+|0x[0-9a-f]*)\.?$", re.IGNORECASE)

# Providers that give each customer a host, and that the Public Suffix List lacks in whole or in part.
_SHARED_HOSTING = frozenset(
    {"okta.com", "oktapreview.com", "okta-emea.com", "okta-gov.com", "auth0.com", "onelogin.com", "kinde.com"}
    | {"b2clogin.com", "ciamlogin.com", "amazoncognito.com", "authkit.app", "zitadel.cloud", "frontegg.com"}
    | {"amazonaws.com", "azure.com", "azure.net", "windows.net", "dynamics.com", "powerplatform.com"}
    | {"salesforce.com", "force.com", "service-now.com", "atlassian.net", "ondemand.com", "oraclecloud.com"}
    | {"databricks.com", "databricksapps.com", "azuredatabricks.net", "snowflakecomputing.com"}
    | {"langgraph.app", "modal.run", "n8n.cloud", "railway.app"}
)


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
    try:  # the standard library's older rules take straße.de for strasse.de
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


def _without_dot_segments(path: str) -> str:
    """RFC 3986 5.2.4. `urljoin` would also drop empty segments, which are part of the address."""
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments and segments[-1] in (".", ".."):
        kept.append("")
    return "".join(f"/{segment}" for segment in kept)


def _plain_escapes(text: str) -> str:
    return re.sub("%([0-9a-fA-F]{2})", _unquote_unreserved, text)


def exact_origin(url: str) -> str:
    """Like `origin_of`, but with a host's last dot, which changes the name that is looked up and the one sent."""
    host = host_of(url)
    dotted = (split(url).hostname or "").endswith(".")
    return origin_of(url).replace(f"//{host}", f"//{host}.", 1) if dotted else origin_of(url)


def normalise(url: str) -> str:
    """Equal only where RFC 3986 says so: case, default port, needless escapes, dot segments and an empty path."""
    return _remembered(url) if len(url) < _LONGEST_REMEMBERED else _normalised(url)


def _normalised(url: str) -> str:
    parts = _PARTS.fullmatch(url)
    if not parts or is_ambiguous(url):
        return url
    user, at, _ = parts["authority"].rpartition("@")
    path = _without_dot_segments(_plain_escapes(parts["path"]))
    origin = exact_origin(url).replace("://", f"://{_plain_escapes(user)}{at}", 1)
    return origin + ("" if path == "/" else path) + _plain_escapes(parts["rest"])


_remembered = lru_cache(maxsize=1024)(_normalised)  # each rule asks again about the same few addresses


def location_of(url: str) -> str:
    """Equal for addresses that a person means as one place, with or without a last slash. Never for a verdict."""
    parts = split(url)
    if not parts.hostname:
        return url.strip()
    path = _without_dot_segments(_plain_escapes(parts.path)).rstrip("/")
    return origin_of(url) + path + (f"?{parts.query}" if parts.query else "")


def _is_plain_name(host: str) -> bool:
    if not host.isascii():
        try:
            # IDNA 2003, which Java and Python's sockets follow, has to agree with IDNA 2008.
            encoded = host.encode("idna").decode().lower().rstrip(".")
        except UnicodeError:
            return False
        return encoded == host_of(f"//{host}") and _is_plain_name(encoded)
    # Browsers and libc read 0x7f.1 and 2130706433 as IP addresses, and other parsers as names.
    return bool(_NAME.fullmatch(host)) and not _ENDS_IN_A_NUMBER.search(host)


def is_ambiguous(url: str) -> bool:
    """Whether parsers could disagree on the host of an absolute URL, or find none."""
    parts, host = _PARTS.fullmatch(url), split(url).hostname
    authority = _AUTHORITY.fullmatch(parts["authority"]) if parts else None
    if not authority or not host:
        return True
    if authority["host"].startswith("["):
        return as_ip(host) is None
    return as_ip(host) is None and not _is_plain_name(authority["host"])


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
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def site_of(url: str) -> str:
    """The registrable domain, or the host itself where there is none or where a provider's customers share it."""
    host = host_of(url)
    domain = None if not host or as_ip(host) else _suffixes().privatesuffix(host)
    return host if domain is None or domain in _SHARED_HOSTING else domain


def same_site(first: str, second: str) -> bool:
    return host_of(first) == host_of(second) or site_of(first) == site_of(second)
