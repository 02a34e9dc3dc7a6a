"""Follows the engine with a long poll, on a thread of its own, and keeps its last good answer."""

import asyncio
import contextlib
import json
import logging
import os
import random
import re
import ssl
import threading
import time
import weakref
from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import httpx

from cardwatch_agent.cache import Cache
from cardwatch_agent.wire import PROTOCOL, JsonObject, member, number

log = logging.getLogger("cardwatch_agent")
T = TypeVar("T")

WAIT = 25  # seconds for which the engine may hold a poll
TIME_LIMIT = 10.0  # for a whole exchange, beyond that wait
START_WAIT = 1.0
FIRST_RETRY, LAST_RETRY = 0.2, 5.0
REPORT_EVERY = 0.5
MAX_ANSWER = 16 * 1024 * 1024
_REFUSED = "it refuses the token"
_VERSION = re.compile(r"[A-Za-z0-9._-]{1,64}")


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes


def engine_url(address: str) -> str:
    try:
        url = httpx.URL(address)
    except (httpx.InvalidURL, TypeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise ValueError("the engine's address must be an http:// or https:// URL, with no password or query")
    return str(url).rstrip("/")


class Follower(ABC, Generic[T]):
    def __init__(self, url: str, nothing: T, headers: dict[str, str], cache: Cache | None = None) -> None:
        self.url, self.answer, self.version = url, nothing, ""
        self.skew = 0.0  # the engine's clock less ours
        self._headers, self._cache = headers, cache
        self._stopped, self._unsaved = False, b""
        self.begin_process()
        _followers.add(self)

    @abstractmethod
    def read(self, answer: JsonObject) -> T:
        """Raises if the answer makes no sense."""

    @abstractmethod
    async def report(self, transport: httpx.AsyncHTTPTransport) -> None:
        """Tell the engine what is new, if anything is."""

    @abstractmethod
    def meanwhile(self) -> str:
        """For the log: what happens while the engine is away."""

    def headers(self) -> dict[str, str]:
        return self._headers

    def query(self) -> dict[str, str | int]:
        return {"version": self.version}

    def begin_process(self) -> None:
        """Also runs in the child of a fork, which has neither our thread nor a use for our locks."""
        self._starting = threading.Lock()
        self._asked = threading.Event()
        self._wait_ends: float | None = None
        self.settled = False

    def now(self) -> float:
        return time.time() + self.skew

    def start(self) -> float:
        """Returns how much longer the first answer is worth waiting for."""
        with self._starting:
            if self._wait_ends is None:
                self._wait_ends = time.monotonic() + START_WAIT
                self._load()
                try:
                    threading.Thread(target=self._run, name="cardwatch-agent", daemon=True).start()
                except RuntimeError as error:
                    log.error("cardwatch cannot follow %s: %s. %s", self.url, error, self.meanwhile())
        return 0 if self._asked.is_set() else max(0, self._wait_ends - time.monotonic())

    def settle_blocking(self) -> None:
        self._asked.wait(self.start())
        self.settled = True

    async def settle(self) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:  # trio
            self.settle_blocking()
        while self.start():
            await asyncio.sleep(0.005)
        self.settled = True

    def stop(self) -> None:
        self._stopped = True

    def connect(self) -> httpx.AsyncHTTPTransport:
        """A bare transport follows no redirect, uses no proxy, and logs no line for each poll."""
        plain = self.url.startswith("http:")  # then spare the cost of loading every authority's certificate
        return httpx.AsyncHTTPTransport(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True)

    async def exchange(
        self, transport: httpx.AsyncHTTPTransport, method: str, url: str, wait: int = 0, **options: Any
    ) -> Reply:
        body = bytearray()
        async with asyncio.timeout(wait + TIME_LIMIT):
            request = httpx.Request(method, url, headers=self.headers(), **options)
            async with contextlib.aclosing(await transport.handle_async_request(request)) as response:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_ANSWER:
                        raise ValueError("the answer is too large")
        return Reply(response.status_code, response.headers, bytes(body))

    def _take(self, body: bytes, skew: float) -> None:
        answer = json.loads(body)
        if not isinstance(answer, dict) or answer.get("protocol") != PROTOCOL:
            raise ValueError(f"the answer is not in version {PROTOCOL} of the protocol")
        version = member(answer, "version", str)
        if not _VERSION.fullmatch(version):
            raise ValueError("`version` is malformed")
        self.answer, self.skew, self.version = self.read(answer), skew, version

    def _load(self) -> None:
        if self._cache and (kept := self._cache.read(MAX_ANSWER + 100)):
            skew, _, body = kept.partition(b"\n")
            with contextlib.suppress(Exception):  # a damaged file is as good as none
                self._take(body, int(skew) / 1000)

    async def _poll(self, transport: httpx.AsyncHTTPTransport, wait: int) -> None:
        reply = await self.exchange(transport, "GET", self.url, wait, params=self.query() | {"wait": wait})
        if reply.status not in (200, 204):
            raise ValueError(_REFUSED if reply.status in (401, 403) else f"HTTP {reply.status}")
        if "cardwatch-time" not in reply.headers:
            raise ValueError("the answer is not from a cardwatch engine")
        skew = number({"time": float(reply.headers["cardwatch-time"])}, "time") - time.time()
        if reply.status == 200:
            self._take(reply.body, skew)
            self._unsaved = reply.body
        self.skew = skew
        if self._cache and self._unsaved and self._cache.write(b"%d\n%b" % (skew * 1000, self._unsaved)):
            self._unsaved = b""

    async def _keep_polling(self, transport: httpx.AsyncHTTPTransport) -> None:
        wait, retry, logged = 0, 0.0, ""
        while True:
            began, version = time.monotonic(), self.version
            try:
                await self._poll(transport, wait)
            except Exception as error:  # whatever the engine does, the agent goes on
                cause = str(error) or type(error).__name__
                if not retry or logged != cause == _REFUSED:  # an outage must not hide that, which will not pass
                    logged = cause
                    log.warning("cardwatch has no answer from %s (%s). %s", self.url, cause, self.meanwhile())
                wait, retry = 0, min(2 * retry or FIRST_RETRY, LAST_RETRY)
                pause = random.uniform(retry / 2, retry)
            else:
                if retry:
                    log.info("cardwatch follows %s again.", self.url)
                # An engine that holds no poll must not make us spin.
                least = 1 if wait and self.version == version else 0.02
                wait, retry, pause = WAIT, 0, began + least - time.monotonic()
            self._asked.set()
            await asyncio.sleep(pause)

    async def _follow(self) -> None:
        async with self.connect() as transport:
            polling = asyncio.create_task(self._keep_polling(transport))
            while not self._stopped:
                await asyncio.sleep(REPORT_EVERY)
                try:
                    await self.report(transport)
                except Exception as error:
                    log.debug("cardwatch could not report to %s: %r", self.url, error)
                    await asyncio.sleep(random.uniform(LAST_RETRY / 2, LAST_RETRY))
            polling.cancel()
            await asyncio.wait([polling])

    def _run(self) -> None:
        try:
            asyncio.run(self._follow())
        except Exception:
            log.exception("cardwatch cannot follow %s. %s", self.url, self.meanwhile())
        finally:
            self._asked.set()


_followers: weakref.WeakSet[Follower[Any]] = weakref.WeakSet()


def _after_fork() -> None:
    for follower in _followers:
        follower.begin_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
