"""Sending one request, and trying again where the fault may lie with the connection and not the server.

A kept connection may have died or been left behind by its host's name. A new one is made by rustls if the server's
certificate is known. If it has changed or anything goes wrong, OpenSSL has the last word, as it has for callers.
"""

import asyncio
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import aiohttp
import httpx

from cardwatch.net.address_book import UNKNOWN_TTL
from cardwatch.net.certificates import Certificate, digest_among, digest_by_openssl, roots_of
from cardwatch.net.failures import FetchError, own_fault
from cardwatch.net.policy import Reach
from cardwatch.net.tls import RustlsObject, Tls

SILENCE = 2.0
"""How long a kept connection may say nothing before a fresh one is tried beside it. rustls has up to twice as long."""

LONGEST_TRUST = 300.0
"""How long one handshake vouches for a kept connection, since the certificate may have been replaced."""

_TRUST_IF_OVERDUE = 1.0  # or old and new connections would disagree for minutes on whether it has been renewed


class Sent(NamedTuple):
    response: httpx.Response  # its body is still to be read
    ip: str
    certificate: Certificate | None
    on_kept: bool
    needed_openssl: bool


@dataclass(slots=True)
class History:
    ip: str
    opened_at: float
    certificate: Certificate | None
    last_wait: float = 0  # for a reply; a server that is always slow is not asked twice each time

    def is_too_old(self, *, proxied: bool) -> bool:
        age = time.monotonic() - self.opened_at
        if self.certificate:
            overdue = time.time() >= self.certificate.overdue_from
            if age >= (_TRUST_IF_OVERDUE if overdue else LONGEST_TRUST):
                return True
        return proxied and age >= UNKNOWN_TTL  # only the proxy knows where its tunnel ends


class Sending:
    """One request. Only a `repeatable` one is ever sent again, on a fresh connection, so only such may use rustls."""

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport,
        request: httpx.Request,
        limit: Reach,
        time_limit: float,
        *,
        repeatable: bool,
        vetted: tuple[str, ...],  # the certificates that rustls may accept
        fresh: bool = False,
    ) -> None:
        self._transport, self.request, self.limit, self._repeatable = transport, request, limit, repeatable
        self._time_limit = time_limit
        self._vetted, self.fresh = vetted if repeatable else (), fresh
        self.started = time.monotonic()
        self.shortage: FetchError | None = None
        self._history: History | None = None
        self._on_kept = self._on_rustls = self._needed_openssl = False
        self._timer: asyncio.TimerHandle | None = None
        self._second: asyncio.Task[Sent] | None = None
        self._overtaken = asyncio.timeout(None)

    async def run(self) -> Sent:
        before = SENDING.set(self)
        try:
            async with self._overtaken:
                return await self._send()
        except TimeoutError:
            if not (self._second and self._overtaken.expired()):
                raise
            second, self._second = self._second, None
            return second.result()
        finally:
            SENDING.reset(before)  # or the task and all that it holds would wait for the collector
            await self._abandon_second()

    async def _send(self) -> Sent:
        try:
            response = await self._transport.handle_async_request(self.request)
        except (httpx.TransportError, aiohttp.ClientError, OSError, ValueError):
            if self._on_kept or self._on_rustls:
                return await self._afresh()
            if self.shortage:
                raise self.shortage from None
            raise
        # A 408 is sent as an idle connection is closed, and a filter against bots may know rustls by its greeting.
        if (self._on_kept and response.status_code == 408) or (self._on_rustls and response.status_code == 403):
            await response.aclose()
            return await self._afresh()
        assert self._history
        self._history.last_wait = time.monotonic() - self.started
        return Sent(response, self._history.ip, self._history.certificate, self._on_kept, self._needed_openssl)

    async def _afresh(self) -> Sent:
        self._stop_timer()
        vetted = () if self._on_rustls else self._vetted
        again = Sending(
            self._transport, self.request, self.limit, self._time_limit, repeatable=True, vetted=vetted, fresh=True
        )
        again._needed_openssl = self._on_rustls or self._needed_openssl
        return await again.run()

    def connecting(self) -> None:
        """aiohttp itself tries again after a lost connection, but would take the next dead one from its pool."""
        if self._history:
            if not self._repeatable:
                raise FetchError("the connection was lost before a reply came", answered=True)
            self.fresh, self._on_kept = True, False
            if self._on_rustls:
                self._vetted, self._on_rustls, self._needed_openssl = (), False, True

    def begin_handshake(self, tls: Tls, *buffers: Any, **options: Any) -> Any:
        if not (self._vetted and (context := tls.rustls(roots_of(self._vetted)))):
            return tls.openssl.wrap_bio(*buffers, **options)
        self._on_rustls = True
        # Some firewalls drop a greeting that is as long as rustls's, and it stalls on a very long certificate.
        self._try_second_after(min(2 * SILENCE, self._time_limit / 2))
        return RustlsObject(context, *buffers, **options)

    def vetted_digest(self, connection: Any) -> str:
        """That of a new connection's certificate. If it is empty, OpenSSL has to make the connection again."""
        if not isinstance(connection, RustlsObject):
            return digest_by_openssl(connection)
        if not (digest := digest_among(self._vetted, connection)):
            self._vetted, self._on_rustls = (), False
        return digest

    def connected(self, history: History, *, kept: bool) -> None:
        self._history, self._on_kept = history, kept
        if kept:
            self._try_second_after(max(SILENCE, 1.5 * history.last_wait))
        else:
            self._stop_timer()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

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


SENDING: ContextVar[Sending] = ContextVar("sending")
"""The transport passes nothing of ours on to the connector."""
