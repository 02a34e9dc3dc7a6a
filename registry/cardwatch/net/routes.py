"""Where a URL leads. The policy checks the very text that the transport is then given."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_network
from urllib import request as urllib_request

import httpx

from cardwatch.cards.urls import as_ip, origin_of
from cardwatch.net.failures import FetchError
from cardwatch.net.policy import LARGEST_FLEET
from cardwatch.text import shorten

# Nothing to escape or resolve in the path. Nearly every poll is such a URL, and a full parse would be a fifth of it.
_PLAIN = re.compile(r"(https?://[a-z0-9.:-]+)((?:/\.?[\w~-][\w.~-]*)+)", re.ASCII)
_HOST_NAME = re.compile(r"[a-z0-9._-]+")


def written_ip(host: str) -> str:
    """The address that a host stands for without DNS. Sockets and proxies also take 2130706433, 0x7f.1 and 127.1."""
    host = host.rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return "127.0.0.1"
    try:
        return host if as_ip(host) else socket.inet_ntoa(socket.inet_aton(host))
    except (OSError, ValueError):
        return ""


@dataclass(frozen=True, slots=True)
class Route:
    base: str  # the scheme, host and port to ask
    origin: str
    host: str
    ip: str  # see written_ip
    secure: bool
    proxy: str

    @property
    def place(self) -> str:
        return self.base.partition("://")[2]


def _in_ranges(ip: str, entries: str) -> bool:
    """urllib reads the names in NO_PROXY, but not its ranges and IPv6 addresses."""
    address = as_ip(ip)
    for entry in entries.split(",") if address else ():
        with suppress(ValueError):
            if address in ip_network(entry.strip(" []"), strict=False):
                return True
    return False


class Routes:
    def __init__(self, *, direct: bool = False) -> None:
        self._proxies = {} if direct else urllib_request.getproxies_environment()
        self._route_to = lru_cache(maxsize=LARGEST_FLEET)(self._make)

    def find(self, url: str) -> tuple[Route, str]:
        """The route, and the escaped path and query."""
        with suppress(httpx.InvalidURL, ValueError):
            if plain := _PLAIN.fullmatch(url):
                return self._route_to(plain[1]), plain[2]
            target = httpx.URL(url)
            if not target.userinfo:
                return self._route_to(f"{target.scheme}://{target.netloc.decode()}"), target.raw_path.decode()
        shown = shorten(re.sub(r"//[^/]*@", "//…@", url))
        raise FetchError(f"refused {shown}: only plain http and https addresses are fetched", answered=True)

    def _make(self, base: str) -> Route:
        target = httpx.URL(base)
        scheme, host, place = target.scheme, target.raw_host.decode(), target.netloc.decode()
        ip = written_ip(host)
        if scheme not in ("http", "https") or not (ip or _HOST_NAME.fullmatch(host)):
            raise ValueError(base)
        if not 0 <= (target.port or 0) < 65536:
            raise ValueError(base)
        base = f"{scheme}://{place}"
        return Route(base, origin_of(base), host, ip, scheme == "https", self._proxy_for(scheme, place, host))

    def _proxy_for(self, scheme: str, place: str, host: str) -> str:
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        if (
            not proxy
            or urllib_request.proxy_bypass_environment(place, self._proxies)  # type: ignore[attr-defined]
            or _in_ranges(host, self._proxies.get("no", ""))
        ):
            return ""
        return proxy if "://" in proxy else f"http://{proxy}"
