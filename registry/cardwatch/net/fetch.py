"""HTTP requests within the limits, with redirects followed and judged one hop at a time."""

import asyncio
import os
import socket
import ssl
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Self

import aiohttp
import httpx

from cardwatch import __version__
from cardwatch.cards.document import MAX_BYTES, TOO_LARGE
from cardwatch.cards.urls import as_ip, join
from cardwatch.net.access import NO_ACCESS, Access, read_secret
from cardwatch.net.failures import NEEDS_CREDENTIALS, NOT_A_CARD, AddressRefused, FetchError
from cardwatch.net.policy import Reach, reach_of
from cardwatch.net.resolver import Resolve, system_resolve
from cardwatch.net.slots import Slots
from cardwatch.net.transports import CONNECTED_TO, KEEP_ALIVE, Transports
from cardwatch.text import shorten

TIME_LIMIT = 10.0
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "user-agent": f"cardwatch/{__version__}",
    "accept": "application/json, */*;q=0.5",
    "accept-encoding": "gzip",
}
_NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


@dataclass(slots=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    url: str
    origin: str
    reach: Reach  # the limit for any address that this reply supplies
    seconds: float = 0
    redirects: tuple[str, ...] = ()  # the URLs that led here

    def validator(self, name: str) -> str:
        """An ETag or date that can be sent back exactly as it came."""
        value: str = self.headers.get(name, "")
        return value if value.isascii() and value.isprintable() and len(value) <= 1024 else ""

    def ensure_success(self) -> None:
        if 200 <= self.status < 300:
            return
        what = f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        what += f" (redirected to {shorten(self.url, 200)})" if self.redirects else ""
        if self.status in (401, 403):
            raise FetchError(
                f"{what}: it needs credentials; give --header NAME=env:VAR", NEEDS_CREDENTIALS, answered=True
            )
        retry_after = _retry_after(self.headers.get("retry-after", ""))
        raise FetchError(what, answered=True, gone=self.status in (404, 405, 410), retry_after=retry_after)


def _retry_after(value: str) -> float:
    try:
        return float(value[:12]) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def _parse(url: str) -> tuple[httpx.URL, str]:
    """The URL as the transport will read it, which is the reading that the policy must judge, and its origin."""
    try:
        target = httpx.URL(url)
        if (
            target.scheme in ("http", "https")
            and target.raw_host
            and not target.userinfo
            and (target.port or 0) < 65536
        ):
            return target, f"{target.scheme}://{target.netloc.decode()}"
    except (httpx.InvalidURL, ValueError):
        pass
    raise FetchError(f"refused {shorten(url)}: only plain http and https addresses are fetched", answered=True)


def _explain(error: BaseException, host: str) -> FetchError:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, FetchError):
            return cause
        if isinstance(cause, ssl.SSLCertVerificationError):
            return FetchError(f"certificate error: {cause.verify_message}; for a private CA give --ca FILE")
        if isinstance(cause, ssl.SSLError):
            return FetchError(f"TLS failed ({cause.reason}); check http against https, or give --cert FILE")
        if isinstance(cause, socket.gaierror):
            return FetchError(f"the name {host} does not resolve; check its spelling")
        if isinstance(cause, aiohttp.ClientHttpProxyError):  # its own text holds the proxy's URL, password and all
            return FetchError(f"the proxy answered HTTP {cause.status}")
        if isinstance(cause, OSError) and cause.errno and not cause.__cause__:
            return FetchError(f"cannot connect to {host}: {os.strerror(cause.errno).lower()}")
        error, cause = cause, cause.__cause__
    return FetchError(f"the exchange with {host} failed: {shorten(str(error) or type(error).__name__, 160)}")


async def _read_body(response: httpx.Response) -> bytes:
    """Inflated here, with a cap: httpx would turn a few hundred bytes into gigabytes."""
    encoding = response.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate", ""):
        raise FetchError(f"the reply is encoded as '{shorten(encoding, 40)}', which we did not ask for", NOT_A_CARD)
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if encoding in ("gzip", "deflate") else None
    body, received = bytearray(), 0
    assert isinstance(response.stream, httpx.AsyncByteStream)
    async for chunk in response.stream:
        received += len(chunk)
        try:
            body += inflater.decompress(chunk, MAX_BYTES + 1 - len(body)) if inflater else chunk
        except zlib.error:
            raise FetchError("the reply's compression is damaged", NOT_A_CARD, answered=True) from None
        if max(len(body), received) > MAX_BYTES:
            raise FetchError(TOO_LARGE, NOT_A_CARD, answered=True)
    return bytes(body)


class Fetcher:
    """Use within one event loop, as an async context manager."""

    def __init__(
        self, *, ca: str = "", resolve: Resolve = system_resolve, classify: Callable[[str], Reach] = reach_of
    ) -> None:
        self._resolve, self._classify = resolve, classify
        self._transports = Transports(resolve, classify, ca)
        self._slots = Slots(idle_after=2 * KEEP_ALIVE)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transports.close()

    async def reach_of_host(self, host: str) -> list[Reach]:
        """Where a host's addresses are. One that does not resolve counts as public."""
        try:
            return [self._classify(address) for address in ([host] if as_ip(host) else await self._resolve(host))]
        except OSError:
            return [Reach.PUBLIC]

    async def get(
        self, url: str, access: Access = NO_ACCESS, limit: Reach = Reach.TYPED, *, etag: str = "", modified: str = ""
    ) -> Reply:
        """A document, or a 304 for a validator that was sent. Anything else raises FetchError."""
        conditions = {"if-none-match": etag} if etag else {"if-modified-since": modified} if modified else {}
        reply = await self.request("GET", url, access, limit, headers=conditions)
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
        time_limit: float = TIME_LIMIT,
    ) -> Reply:
        """A reply of any status. Only a GET follows redirects, since anything else would be sent twice."""
        target, origin = _parse(url)
        redirects: tuple[str, ...] = ()
        async with self._slots[origin] as keep:
            started = time.monotonic()
            try:
                async with asyncio.timeout(time_limit):
                    while True:
                        sent = {**headers} if keep and not redirects else {**headers, "connection": "close"}
                        reply = await self._exchange(method, target, origin, access.at(origin), limit, sent, body)
                        if method != "GET" or reply.status not in _REDIRECTS or "location" not in reply.headers:
                            reply.url, reply.redirects, reply.seconds = url, redirects, time.monotonic() - started
                            return reply
                        if len(redirects) == MAX_REDIRECTS:
                            raise FetchError(f"more redirects than the limit of {MAX_REDIRECTS}", answered=True)
                        redirects += (url,)
                        url, limit = join(url, reply.headers["location"]), reply.reach
                        target, origin = _parse(url)
            except TimeoutError:
                raise FetchError(f"no complete reply within the limit of {time_limit:g} s") from None
            except _NETWORK_ERRORS as error:
                raise _explain(error, target.netloc.decode()) from None

    async def _judge(self, host: str, limit: Reach, proxied: bool) -> Reach | None:
        """Apply the policy where the resolver will not: to an IP literal, and to any host behind a proxy."""
        # Sockets also take 2130706433, 0x7f.1 and 127.1 for addresses, so those are resolved and judged here too.
        if not proxied and (limit == Reach.TYPED or not (":" in host or host.replace(".", "").isdecimal())):
            return None
        reaches = await self.reach_of_host(host)
        if max(reaches) > limit:
            raise AddressRefused(host, max(reaches), limit)
        return min(reaches)

    async def _exchange(
        self,
        method: str,
        url: httpx.URL,
        origin: str,
        access: Access,
        limit: Reach,
        headers: dict[str, str],
        body: bytes | None,
    ) -> Reply:
        proxy = self._transports.proxy_for(origin)
        reach = await self._judge(url.raw_host.decode(), limit, bool(proxy))
        headers = {**_HEADERS, "a2a-version": access.a2a_version, **headers}
        headers.update((name.lower(), read_secret(reference)) for name, reference in access.headers)
        transport = self._transports.get(limit, access, proxy, secure=url.scheme == "https")
        response = await transport.handle_async_request(httpx.Request(method, url, headers=headers, content=body))
        if reach is None:
            reach = self._classify(address) if (address := CONNECTED_TO.get()) else Reach.PUBLIC
        assert isinstance(response.stream, httpx.AsyncByteStream)
        try:
            # The body of a failed GET is never used, and may be endless.
            wanted = response.status_code < 300 or method != "GET"
            content = await _read_body(response) if wanted else b""
        finally:
            await response.stream.aclose()
        return Reply(response.status_code, response.headers, content, "", origin, reach.passed_on)
