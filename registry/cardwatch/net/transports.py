"""httpx transports on aiohttp, one for each TLS setting and proxy."""

import contextlib
import os
import ssl
from collections.abc import Callable
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from cardwatch.cards.document import MAX_BYTES
from cardwatch.net.access import Access
from cardwatch.net.address_book import AddressBook
from cardwatch.net.connector import Connector, EitherContext
from cardwatch.net.failures import FetchError
from cardwatch.net.policy import Reach
from cardwatch.net.routes import Route
from cardwatch.net.tls import Tls, shared_tls

KEEP_ALIVE = 75.0
_LONGEST_HEADER = 32 * 1024  # a real Content-Security-Policy can pass aiohttp's own limit
_MOST_HEADERS = 1000


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Any) -> aiohttp.ClientResponse:
        """The transport fails on a reason phrase that is not UTF-8, and we never use one."""
        await super().start(connection)
        self.reason = None
        return self


def _proxy(url: str) -> httpx.Proxy:
    """The error leaves the URL out, since it may hold a password."""
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        proxy = httpx.Proxy(url)
        if proxy.url.scheme in ("http", "https"):
            return proxy
    raise FetchError("the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http(s) URL; correct or unset it")


class Transports:
    def __init__(self, book: AddressBook, classify: Callable[[str], Reach], ca: str) -> None:
        self._book, self._classify, self._ca = book, classify, ca
        self._roots = os.environ.get("SSL_CERT_FILE", "")
        self._open: dict[tuple[object, ...], tuple[AiohttpTransport, Tls | None]] = {}

    def get(self, route: Route, access: Access, *, keep: bool) -> AiohttpTransport:
        key = (keep, route.proxy, route.secure, access.ca, access.cert, access.key)
        if key not in self._open:
            self._open[key] = self._make(route, access, keep)
        transport, tls = self._open[key]
        if tls:
            tls.load_if_changed()
        return transport

    def _make(self, route: Route, access: Access, keep: bool) -> tuple[AiohttpTransport, Tls | None]:
        proxy = _proxy(route.proxy) if route.proxy else None
        tls, context = None, EitherContext(ssl.PROTOCOL_TLS_CLIENT)
        if route.secure or route.proxy.startswith("https:"):
            cas = tuple(filter(None, (self._ca, access.ca)))
            tls = context.tls = shared_tls(self._roots, cas, access.cert, access.key)
            if proxy:
                context.proxy_host, context.for_proxy = proxy.url.host, shared_tls(self._roots, cas, "", "")
        # We close what we do not keep: a server is free to ignore `Connection: close`.
        lifetime: dict[str, Any] = {"keepalive_timeout": KEEP_ALIVE} if keep else {"force_close": True}
        session = aiohttp.ClientSession(
            connector=Connector(self._book, self._classify, ssl=context, **lifetime),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
            response_class=_Response,
            read_bufsize=MAX_BYTES,  # uvloop drops the rest of a reply if the server closes while reading is paused
        )
        return AiohttpTransport(context, client=session, proxy=proxy), tls

    async def close(self) -> None:
        for transport, _ in self._open.values():
            await transport.aclose()
