"""httpx transports on aiohttp, one for each address limit, TLS setting and proxy.

A limit has its own connection pool and resolver, so a connection made for a trusted address is never reused for
one that a peer supplied, and the addresses that pass the policy are the very ones connected to.
"""

import os
import socket
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib import request as urllib_request

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver, ResolveResult
from httpx_aiohttp import AiohttpTransport

from cardwatch.cards.urls import split
from cardwatch.net.access import Access
from cardwatch.net.failures import AddressRefused, FetchError
from cardwatch.net.policy import Reach
from cardwatch.net.resolver import Resolve

KEEP_ALIVE = 75.0
CONNECTED_TO: ContextVar[str] = ContextVar("connected_to", default="")
"""The IP address behind the current task's last request."""


class _PolicedResolver(AbstractResolver):
    def __init__(self, resolve: Resolve, classify: Callable[[str], Reach], limit: Reach) -> None:
        self._resolve, self._classify, self._limit = resolve, classify, limit

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        addresses = await self._resolve(host)
        allowed = [address for address in addresses if self._classify(address) <= self._limit]
        if not allowed:
            raise AddressRefused(f"{host} ({addresses[0]})", self._classify(addresses[0]), self._limit)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        families = {address: socket.AF_INET6 if ":" in address else socket.AF_INET for address in allowed}
        return [
            ResolveResult(hostname=host, host=address, port=port, family=family, proto=0, flags=flags)
            for address, family in families.items()
        ]

    async def close(self) -> None:
        """There is nothing to release."""


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *arguments: Any, **options: Any) -> Any:
        connection = await super().connect(*arguments, **options)
        peer = connection.transport.get_extra_info("peername") if connection.transport else None
        CONNECTED_TO.set(peer[0] if peer else "")
        return connection


@lru_cache(maxsize=256)
def tls_context(roots: str, cas: tuple[str, ...], cert: str, key: str) -> ssl.SSLContext:
    """The usual roots, and the operator's on top."""
    reading = roots
    try:
        context = ssl.create_default_context(cafile=roots) if roots else httpx.create_ssl_context()
        for reading in cas:
            context.load_verify_locations(reading)
        if reading := cert:
            context.load_cert_chain(cert, key or None, password="")
    except OSError as error:
        cause = "it is not an unencrypted PEM file" if isinstance(error, ssl.SSLError) else error.strerror
        raise FetchError(f"cannot use the certificate file {reading}: {cause}") from None
    return context


class Transports:
    def __init__(self, resolve: Resolve, classify: Callable[[str], Reach], ca: str) -> None:
        self._resolve, self._classify, self._ca = resolve, classify, ca
        self._proxies = urllib_request.getproxies_environment()
        self._roots = os.environ.get("SSL_CERT_FILE", "")
        self._open: dict[tuple[object, ...], AiohttpTransport] = {}

    def proxy_for(self, origin: str) -> str:
        parts = split(origin)
        proxy = self._proxies.get(parts.scheme) or self._proxies.get("all")
        if not proxy or urllib_request.proxy_bypass_environment(parts.netloc, self._proxies):  # type: ignore[attr-defined]
            return ""
        return proxy if "://" in proxy else f"http://{proxy}"

    def get(self, limit: Reach, access: Access, proxy: str, *, secure: bool) -> AiohttpTransport:
        # The operator named the proxy; the caller judges the target behind it.
        limit = Reach.TYPED if proxy else limit
        key = (limit, proxy, secure, access.ca, access.cert, access.key)
        if key not in self._open:
            # Loading the roots takes a while, and plain http has no use for them.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if secure or proxy:
                context = tls_context(self._roots, tuple(filter(None, (self._ca, access.ca))), access.cert, access.key)
            resolver = _PolicedResolver(self._resolve, self._classify, limit)
            connector = _Connector(ssl=context, resolver=resolver, limit=0, keepalive_timeout=KEEP_ALIVE)
            session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
            self._open[key] = AiohttpTransport(context, client=session, proxy=httpx.Proxy(proxy) if proxy else None)
        return self._open[key]

    async def close(self) -> None:
        for transport in self._open.values():
            await transport.aclose()
