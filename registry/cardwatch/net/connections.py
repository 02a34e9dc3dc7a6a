"""Sending one request, and trying again where the fault may lie with the connection and not the server.

A kept connection may have died or been left behind by its host's name. A new one is made by rustls if the server's
certificate is known. If it has changed or anything goes wrong, OpenSSL has the last word, as it has for callers.
"""

import asyncio
import errno
import socket
import ssl
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import aiohttp
import httpx
from aiohttp.connector import Connection

from cardwatch.cards.digests import digest_of
from cardwatch.cards.urls import as_ip
from cardwatch.net.address_book import UNKNOWN_TTL, AddressBook
from cardwatch.net.certificates import Certificate, certificate_of
from cardwatch.net.failures import FetchError, own_fault
from cardwatch.net.tls import Tls

SILENCE = 2.0
"""How long a kept connection may say nothing before a fresh one is tried beside it. A handshake has twice as long."""

LONGEST_TRUST = 300.0
"""How long one handshake vouches for a kept connection, since the certificate may have been replaced."""


class Sent(NamedTuple):
    response: httpx.Response  # its body is still to be read
    ip: str
    certificate: Certificate | None
    on_kept: bool
    needed_openssl: bool


@dataclass(slots=True)
class _History:
    ip: str
    opened_at: float
    certificate: Certificate | None
    last_wait: float = 0  # for a reply; a server that is always slow is not asked twice each time

    @property
    def is_vouched_for(self) -> bool:
        if not self.certificate:
            return True
        return time.monotonic() < self.opened_at + LONGEST_TRUST and time.time() < self.certificate.expires


class Sending:
    """One request. Only a read is ever repeated, and then on a fresh connection. So only a read may use rustls."""

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport,
        request: httpx.Request,
        *,
        is_read: bool,
        vetted: tuple[str, ...],  # the certificates that rustls may accept
        fresh: bool = False,
    ) -> None:
        self._transport, self._request, self._is_read = transport, request, is_read
        self._vetted, self.fresh = vetted if is_read else (), fresh
        self.shortage: FetchError | None = None
        self._history: _History | None = None
        self._on_kept = self._on_rustls = self._needed_openssl = False
        self._timer: asyncio.TimerHandle | None = None
        self._second: asyncio.Task[Sent] | None = None
        self._overtaken = asyncio.timeout(None)

    async def run(self) -> Sent:
        try:
            async with self._overtaken:
                return await self._send()
        except TimeoutError:
            if not (self._second and self._overtaken.expired()):
                raise
            second, self._second = self._second, None
            return second.result()
        finally:
            await self._abandon_second()

    async def _send(self) -> Sent:
        _SENDING.set(self)
        started = time.monotonic()
        try:
            response = await self._transport.handle_async_request(self._request)
        except (httpx.TransportError, aiohttp.ClientError, OSError, ValueError):
            if self._on_kept or self._on_rustls:
                return await self._afresh()
            if self.shortage:
                raise self.shortage from None
            raise
        if self._on_kept and response.status_code == httpx.codes.REQUEST_TIMEOUT:  # sent as it closed an idle one
            await response.aclose()
            return await self._afresh()
        assert self._history
        self._history.last_wait = time.monotonic() - started
        return Sent(response, self._history.ip, self._history.certificate, self._on_kept, self._needed_openssl)

    async def _afresh(self) -> Sent:
        self._stop_timer()
        vetted = () if self._on_rustls else self._vetted
        again = Sending(self._transport, self._request, is_read=self._is_read, vetted=vetted, fresh=True)
        again._needed_openssl = self._on_rustls or self._needed_openssl
        return await again.run()

    def connecting(self) -> None:
        """aiohttp itself tries again after a lost connection, but would take the next dead one from its pool."""
        if self._history:
            if not self._is_read:
                raise FetchError("the connection was lost before a reply came", answered=True)
            self.fresh, self._on_kept = True, False
            if self._on_rustls:
                self._vetted, self._on_rustls, self._needed_openssl = (), False, True

    def context_for_handshake(self, tls: Tls) -> ssl.SSLContext:
        if not (self._vetted and tls.rustls):
            return tls.openssl
        self._on_rustls = True
        self._try_second_after(2 * SILENCE)  # some firewalls drop a greeting that is as long as rustls's
        return tls.rustls

    def accepts(self, certificate: Certificate | None) -> bool:
        """Whether a new connection may be used. If not, the next is OpenSSL's."""
        if self._on_rustls and not (certificate and certificate.digest in self._vetted):
            self._vetted, self._on_rustls = (), False
            return False
        return True

    def connected(self, history: _History, *, kept: bool) -> None:
        self._history, self._on_kept = history, kept
        if kept:
            self._try_second_after(max(SILENCE, 1.5 * history.last_wait))
        else:
            self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _try_second_after(self, seconds: float) -> None:
        self._stop_timer()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._start_second)

    def _start_second(self) -> None:
        """A firewall may have dropped the connection in silence, or the server is slow: the first reply wins."""
        if (self._on_kept or self._on_rustls) and not self._second:
            self._second = asyncio.create_task(self._afresh())
            self._second.add_done_callback(self._overtake)

    def _overtake(self, second: "asyncio.Task[Sent]") -> None:
        if second.cancelled():
            return
        error = second.exception()
        if self._second and (error is None or own_fault(error)):
            self._overtaken.reschedule(0)

    async def _abandon_second(self) -> None:
        self._stop_timer()
        second, self._second = self._second, None
        if second and not second.cancel() and not second.cancelled() and not second.exception():
            await second.result().response.aclose()


_SENDING: ContextVar[Sending] = ContextVar("sending")
"""The transport passes nothing of ours on to the connector."""


def _has_route(address: Any) -> bool:
    """Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(address) == 0


class _Socket(socket.socket):
    """Notes a shortage as it happens, since the failures of a host's several addresses are merged into one text."""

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
    sending = _SENDING.get()
    sending.shortage = sending.shortage or own_fault(error)


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    try:
        return _Socket(*address[:3])
    except OSError as error:
        _note_shortage(error)
        raise


class EitherContext(ssl.SSLContext):
    """Lets each request choose the library for its handshake."""

    tls: Tls

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return _SENDING.get().context_for_handshake(self.tls).wrap_bio(*arguments, **options)


def _begin_history(transport: asyncio.Transport | None, *, secure: bool) -> _History:
    peer = transport.get_extra_info("peername") if transport else None
    certificate = None
    if transport and secure and (facts := transport.get_extra_info("peercert")):
        digest = digest_of(transport.get_extra_info("ssl_object").getpeercert(binary_form=True))
        certificate = certificate_of(digest, facts["notBefore"], facts["notAfter"])
    return _History(peer[0] if peer else "", time.monotonic(), certificate)


class Connector(aiohttp.TCPConnector):
    def __init__(self, book: AddressBook, **options: Any) -> None:
        super().__init__(limit=0, use_dns_cache=False, socket_factory=_open_socket, **options)
        self._book = book
        self._histories: WeakKeyDictionary[Any, _History] = WeakKeyDictionary()

    async def connect(self, req: aiohttp.ClientRequest, *arguments: Any, **options: Any) -> Connection:
        sending = _SENDING.get()
        sending.connecting()
        while True:
            connection = await super().connect(req, *arguments, **options)
            protocol, transport, usable = connection.protocol, connection.transport, False
            kept = protocol in self._histories
            try:
                if kept:
                    history = self._histories[protocol]
                    usable = not sending.fresh and history.is_vouched_for and await self._leads_to_host(req, history)
                else:
                    history = self._histories[protocol] = _begin_history(transport, secure=req.is_ssl())
                    usable, sending.shortage = sending.accepts(history.certificate), None
            finally:
                if transport and (self.force_close or not usable):  # a polite end costs another round, and may hang
                    connection.add_callback(transport.abort)
                if not usable:
                    connection.close()
            if usable:
                sending.connected(history, kept=kept)
                return connection

    async def _leads_to_host(self, request: aiohttp.ClientRequest, history: _History) -> bool:
        if request.proxy:  # only the proxy knows where its tunnel ends
            return time.monotonic() < history.opened_at + UNKNOWN_TTL
        host = request.url.raw_host or ""
        if host == history.ip or (":" in host and as_ip(host)):
            return True
        return await self._book.still_leads_to(host, history.ip)
