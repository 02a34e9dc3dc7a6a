"""Finding or making the connection for a request, within the address policy."""

import asyncio
import errno
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection

from cardwatch.cards.urls import as_ip
from cardwatch.net.address_book import AddressBook
from cardwatch.net.certificates import certificate_of
from cardwatch.net.connections import SENDING, History
from cardwatch.net.failures import AddressRefused, own_fault
from cardwatch.net.policy import Reach
from cardwatch.net.tls import Tls


def _has_route(address: Any) -> bool:
    """Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(address) == 0


class _Socket(socket.socket):
    """Notes a shortage as it happens, since the failures of a host's several addresses are merged into one text."""

    # As plain numbers, since they are read so often.
    family, type = socket.SocketType.family, socket.SocketType.type  # type: ignore[assignment]

    def connect(self, address: Any) -> None:
        try:
            super().connect(address)
        except BlockingIOError:
            raise
        except OSError as error:
            # Having no IPv6 gives the same error as having no port left, but does not pass.
            if error.errno == errno.EADDRNOTAVAIL and self.family == socket.AF_INET6 and not _has_route(address):
                error.errno = errno.ENETUNREACH
            _note_shortage(error)
            raise


def _note_shortage(error: OSError) -> None:
    sending = SENDING.get()
    sending.shortage = sending.shortage or own_fault(error)


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    try:
        return _Socket(*address[:3])
    except OSError as error:
        _note_shortage(error)
        raise


class _PolicedResolver(AbstractResolver):
    """The addresses that pass the policy are the very ones connected to."""

    def __init__(self, book: AddressBook, classify: Callable[[str], Reach]) -> None:
        self._book, self._classify = book, classify

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        sending = SENDING.get()
        limit, addresses = sending.limit, await self._book.addresses(host, sending.started)
        allowed = [address for address in addresses if self._classify(address) <= limit]
        if not allowed:
            raise AddressRefused(f"{host} ({addresses[0]})", self._classify(addresses[0]), limit)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        families = {address: socket.AF_INET6 if ":" in address else socket.AF_INET for address in allowed}
        return [
            ResolveResult(hostname=host, host=address, port=port, family=family, proto=0, flags=flags)
            for address, family in families.items()
        ]

    async def close(self) -> None:
        """There is nothing to release."""


class EitherContext(ssl.SSLContext):
    """Lets each request choose the library for its handshake."""

    tls: Tls
    for_proxy: Tls  # without the client certificate, which is for the peer alone
    proxy_host = ""

    def wrap_bio(self, *buffers: Any, **options: Any) -> Any:
        sending = SENDING.get()
        if self.proxy_host and options["server_hostname"] == self.proxy_host != sending.request.url.host:
            self.for_proxy.load_if_changed()
            return self.for_proxy.openssl.wrap_bio(*buffers, **options)
        return sending.begin_handshake(self.tls, *buffers, **options)


def _begin_history(transport: asyncio.Transport | None, *, secure: bool) -> History:
    peer = transport.get_extra_info("peername") if transport else None
    certificate = None
    if transport and secure and (facts := transport.get_extra_info("peercert")):
        digest = SENDING.get().vetted_digest(transport.get_extra_info("ssl_object"))
        certificate = certificate_of(digest, facts["notBefore"], facts["notAfter"])
    return History(peer[0] if peer else "", time.monotonic(), certificate)


class Connector(aiohttp.TCPConnector):
    def __init__(self, book: AddressBook, classify: Callable[[str], Reach], **options: Any) -> None:
        resolver = _PolicedResolver(book, classify)
        super().__init__(limit=0, resolver=resolver, use_dns_cache=False, socket_factory=_open_socket, **options)
        self._book, self._classify = book, classify
        self._histories: WeakKeyDictionary[Any, History] = WeakKeyDictionary()

    async def connect(self, req: aiohttp.ClientRequest, *arguments: Any, **options: Any) -> Connection:
        sending = SENDING.get()
        sending.connecting()
        while True:
            connection = await super().connect(req, *arguments, **options)
            protocol, transport, usable = connection.protocol, connection.transport, False
            kept = protocol in self._histories
            try:
                if kept:
                    history = self._histories[protocol]
                    usable = not sending.fresh and await self._may_reuse(req, history, sending.limit)
                else:
                    history = self._histories[protocol] = _begin_history(transport, secure=req.is_ssl())
                    usable, sending.shortage = not history.certificate or bool(history.certificate.digest), None
            finally:
                if transport and (self.force_close or not usable):  # a polite end costs another round, and may hang
                    connection.add_callback(transport.abort)
                if not usable:
                    connection.close()
            if usable:
                sending.connected(history, kept=kept)
                return connection

    async def _may_reuse(self, request: aiohttp.ClientRequest, history: History, limit: Reach) -> bool:
        """One that was made for a trusted address is never used for one that a peer may not send us to."""
        if history.is_too_old(proxied=bool(request.proxy)):
            return False
        if request.proxy:
            return True
        if self._classify(history.ip) > limit:
            return False
        host = request.url.raw_host or ""
        if host == history.ip or (":" in host and as_ip(host)):
            return True
        return await self._book.still_leads_to(host, history.ip)
