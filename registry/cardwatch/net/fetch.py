"""HTTP requests within the limits. Each hop of a redirect is checked, and gets only its own origin's credentials."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import httpx

from cardwatch import __version__
from cardwatch.cards.urls import join, origin_of
from cardwatch.errors import Give, Step
from cardwatch.net.access import NO_ACCESS, Access
from cardwatch.net.address_book import AddressBook, Lookup
from cardwatch.net.bodies import Enough, finish
from cardwatch.net.certificates import Certificate, Vetted
from cardwatch.net.connections import Sending, Sent
from cardwatch.net.credential_cache import CredentialCache
from cardwatch.net.credentials import Credential, Credentials, Outgoing
from cardwatch.net.failures import AddressRefused, FetchError, own_fault
from cardwatch.net.network_errors import NETWORK_ERRORS, explain
from cardwatch.net.platforms import platform_headers
from cardwatch.net.policy import LARGEST_FLEET, Reach, reach_of
from cardwatch.net.reply import Reply
from cardwatch.net.resolver import Resolver
from cardwatch.net.routes import Route, Routes, written_ip
from cardwatch.net.slots import Slots
from cardwatch.net.transports import KEEP_ALIVE, Transports
from cardwatch.times import Clock

__all__ = ["Fetcher", "Reply"]

TIME_LIMIT = 10.0
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "user-agent": f"cardwatch/{__version__}",
    "accept": "application/json, */*;q=0.5",
    "accept-encoding": "gzip",
}
_REVALIDATE = {"cache-control": "max-age=0"}  # not no-cache, to which Express never answers 304
_parse_url = lru_cache(maxsize=LARGEST_FLEET)(httpx.URL)  # parsing is a fifth of the cost of a poll


def _without_echo(url: str, credentials: Credentials) -> str:
    """The URL of a reply is stored, and a redirect may have put a credential into its query.

    The path is left as it is, because the card's links are relative to it.
    """
    location, mark, query = url.partition("?")
    return location + mark + credentials.mask(query)


@dataclass(slots=True)
class _Job:
    """One request, over all its hops."""

    asked: Outgoing
    credentials: Credentials
    time_limit: float
    is_read: bool
    enough: Enough | None = None
    for_token: bool = False
    lane: Hashable = None
    timer: asyncio.Timeout = field(init=False)
    steps_if_slow: tuple[Step, ...] = ()
    certificate: Certificate | None = None  # of all hops, the first to be overdue

    def wants_body(self, status: int) -> bool:
        """That of a failed GET may be endless, so it is read only for a caller who says when to stop."""
        if self.enough and self.enough(b""):
            return False
        return status < 300 or self.asked.method != "GET" or (status >= 400 and self.enough is not None)

    def start_timer(self) -> asyncio.Timeout:
        self.timer = asyncio.timeout(self.time_limit)
        return self.timer

    @contextlib.contextmanager
    def timer_stopped(self) -> Iterator[None]:
        """A slow token service must not pass for a slow peer."""
        if self.timer.expired():
            raise TimeoutError
        loop = asyncio.get_running_loop()
        left = (self.timer.when() or 0) - loop.time()
        self.timer.reschedule(None)
        try:
            yield
        finally:
            self.timer.reschedule(loop.time() + left)


def _redirect_of(job: _Job, url: str, response: httpx.Response) -> str:
    """Where to ask next, if anywhere."""
    if response.status_code not in _REDIRECTS or "location" not in response.headers:
        return ""
    if job.asked.method == "GET":
        return join(url, response.headers["location"])
    onward = job.is_read and response.status_code in (307, 308) and join(url, response.headers["location"])
    return onward if onward and origin_of(onward) == origin_of(url) else ""


async def _refused(
    job: _Job, credentials: list[Credential], hop: Outgoing, response: httpx.Response, *, may_repeat: bool
) -> bool:
    """Whether to send the request again with a renewed credential. If so, or on an error, the response is closed."""
    if not credentials:
        return False
    again = True
    try:
        with job.timer_stopped() if response.is_client_error else contextlib.nullcontext():  # only then may it wait
            again = any([await each.answered(hop, response.status_code, may_repeat=may_repeat) for each in credentials])
        return again
    finally:
        if again:
            await finish(response, wanted=False)


class Fetcher:
    """Use within one event loop, as an async context manager. Its errors never hold a credential."""

    def __init__(
        self,
        *,
        ca: str = "",
        nameserver: str = "",
        lookup: Lookup | None = None,
        classify: Callable[[str], Reach] = reach_of,
        clock: Clock = time.time,
        direct: bool = False,  # whatever proxy the environment names
    ) -> None:
        self.resolver, self.credentials, self.now = (
            Resolver(nameserver),
            CredentialCache(self._ask_for_token, clock),
            clock,
        )
        self._book, self._classify = AddressBook(lookup or self.resolver.addresses), classify
        self._routes = Routes(direct=direct)
        self._transports = Transports(self._book, classify, ca)
        self._slots = Slots(idle_after=2 * KEEP_ALIVE)
        self._vetted = Vetted()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.credentials.close()
        self._book.close()
        await self._transports.close()

    async def reach_of_host(self, host: str) -> list[Reach]:
        """Where a host's addresses are. One that does not resolve counts as public."""
        try:
            return list(map(self._classify, [ip] if (ip := written_ip(host)) else await self._book.addresses(host)))
        except OSError as error:
            if fault := own_fault(error):
                raise fault from None
            return [Reach.PUBLIC]

    def recall_certificate(self, url: str, digest: str) -> None:
        """An earlier reply from there came with this certificate, so a handshake can take the quick way at once."""
        self._vetted.add(self._routes.find(url)[0].origin, digest)

    async def get(
        self, url: str, access: Access = NO_ACCESS, limit: Reach = Reach.TYPED, *, etag: str = "", modified: str = ""
    ) -> Reply:
        """A document, or a 304 for a validator that was sent. Anything else raises FetchError."""
        conditions = {"if-none-match": etag} if etag else {"if-modified-since": modified} if modified else {}
        reply = await self.request("GET", url, access, limit, headers=_REVALIDATE | conditions)
        if reply.status != 304 or not conditions:
            reply.ensure_success()
        return reply

    async def request(
        self,
        method: str,
        url: str,
        access: Access = NO_ACCESS,
        limit: Reach = Reach.TYPED,
        *,
        headers: Mapping[str, str],
        body: bytes | None = None,
        time_limit: float = 0,
        is_read: bool = False,
        enough: Enough | None = None,
    ) -> Reply:
        """A reply of any status. The time limit is by default that of `access`.

        Only a GET follows every redirect, since anything else would be sent twice. A POST that `is_read` changes
        nothing, so it may use a kept connection, be repeated, and follow a 307 or 308 within its origin.
        """
        credentials = self.credentials.of(access)
        all_headers = {**_HEADERS, "a2a-version": access.a2a_version}
        for name, value in headers.items():
            all_headers[name.lower()] = value
        asked, is_read = Outgoing(method, url, all_headers, body or b""), is_read or method in ("GET", "HEAD")
        job = _Job(asked, credentials, time_limit or access.timeout or TIME_LIMIT, is_read, enough)
        if access.of_a_peer and not time_limit:
            job.steps_if_slow = (Give("timeout", "DURATION", "to wait longer"),)
        try:
            return await self._follow(job, limit)
        except FetchError as error:
            raise credentials.masked(error) from None

    async def _ask_for_token(self, request: Outgoing, ca: str) -> Reply:
        """It takes no turn, since the requests that wait for the token may hold them all. Asking twice is harmless."""
        request.headers = _HEADERS | request.headers
        job = _Job(request, self.credentials.of(Access(ca=ca)), TIME_LIMIT, is_read=False, for_token=True)
        return await self._follow(job, Reach.TYPED)

    async def _follow(self, job: _Job, limit: Reach) -> Reply:
        credentials, time_limit = job.credentials, job.time_limit
        url, access = job.asked.url, credentials.access
        route, path = self._routes.find(url)
        redirects: tuple[str, ...] = ()
        response = None
        for credential in credentials.at(route.origin):
            await credential.prepare()
        job.lane = route.origin, access.ca, access.cert
        async with contextlib.nullcontext(False) if job.for_token else self._slots.turn(job.lane) as keep:
            started = time.monotonic()
            try:
                async with job.start_timer():
                    while True:
                        # What cannot be repeated is not risked on a kept connection, which may have died.
                        kept = keep and job.is_read and not redirects
                        response, reach = await self._send(job, route, path, limit, kept)
                        status, limit = response.status_code, reach.passed_on
                        body = await finish(response, wanted=job.wants_body(status), enough=job.enough)
                        if not (onward := _redirect_of(job, url, response)):
                            break
                        if len(redirects) == MAX_REDIRECTS:
                            raise FetchError(f"more redirects than the limit of {MAX_REDIRECTS}")
                        redirects += (credentials.mask(url),)
                        url = credentials.remove_from(onward)
                        route, path = self._routes.find(url)
            except TimeoutError:
                failure = FetchError(f"no complete reply within the limit of {time_limit:g} s", steps=job.steps_if_slow)
            except (FetchError, *NETWORK_ERRORS) as error:
                failure = own_fault(error) or explain(error, route)
            else:
                url, seconds = _without_echo(url, credentials) if redirects else url, time.monotonic() - started
                return Reply(
                    status,
                    response.headers,
                    body,
                    url,
                    route.origin,
                    limit,
                    credentials,
                    self.now(),
                    seconds,
                    redirects,
                    job.certificate,
                )
        if response:
            failure = failure.after_reply(credentials.mask(url) if redirects else "")
        raise failure

    async def _send(self, job: _Job, route: Route, path: str, limit: Reach, keep: bool) -> tuple[httpx.Response, Reach]:
        """One hop, with the credentials that its origin may have. Also says where the server turned out to be."""
        asked, credentials = job.asked, job.credentials
        reach = await self._check_address(route, limit) if route.ip or route.proxy else None
        transport = self._transports.get(route, credentials.access.at(route.origin), keep=keep)
        limit = Reach.TYPED if route.proxy else limit  # the operator named the proxy, and its target is checked above
        usable = credentials.at(route.origin)
        for last_try in (False, True):
            hop = Outgoing(asked.method, route.base + path, platform_headers(path) | asked.headers, asked.body)
            if usable:
                with job.timer_stopped():
                    for credential in usable:
                        await credential.add_to(hop)
            # Given a stream, httpx leaves Host and Content-Length to aiohttp, which would work them out anyway.
            stream = httpx.ByteStream(hop.body)
            request = httpx.Request(hop.method, _parse_url(hop.url), headers=hop.headers, stream=stream)
            request.read()
            repeatable, vetted = job.is_read or job.for_token, self._vetted.for_rustls(route.origin)
            sent = await Sending(transport, request, limit, job.time_limit, repeatable=repeatable, vetted=vetted).run()
            self._learn_from(sent, job, route)
            if not await _refused(job, usable, hop, sent.response, may_repeat=not last_try):
                break
        if reach is None:
            reach = self._classify(sent.ip) if sent.ip else Reach.PUBLIC
        return sent.response, reach

    def _learn_from(self, sent: Sent, job: _Job, route: Route) -> None:
        if sent.on_kept:
            self._slots.reused(job.lane)
        if sent.needed_openssl:
            self._vetted.leave_to_openssl(route.origin)
        if sent.certificate:
            self._vetted.add(route.origin, sent.certificate.digest)
            job.certificate = min(job.certificate or sent.certificate, sent.certificate)

    async def _check_address(self, route: Route, limit: Reach) -> Reach:
        """Apply the policy where the resolver will not: to an IP literal, and to any host behind a proxy."""
        reaches = [self._classify(route.ip)] if route.ip else await self.reach_of_host(route.host)
        if max(reaches) > limit:
            raise AddressRefused(route.host, max(reaches), limit)
        return min(reaches)
