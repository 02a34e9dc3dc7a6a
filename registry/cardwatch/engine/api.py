"""The API that guards use, as an ASGI app for an address of its own. docs/protocol.md has the format."""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from cardwatch.engine.route_table import RouteTable
from cardwatch.engine.usage_report import read_report
from cardwatch.errors import CardwatchError, StoreError
from cardwatch.publish.endpoint import Receive, Scope, Send, until_hang_up
from cardwatch.store import Store
from cardwatch.store.tokens import Token, token_hash
from cardwatch.system.open_files import files_for_a_port
from cardwatch.watch.seen_needs import learn

MOST_REPORT_BYTES = 512 * 1024
_LONGEST_WAIT = 25
_ROUTES_EVERY, _LONGEST_REST = 0.05, 10.0
_BYTES_A_SECOND = 50_000_000
_MOST_REPORTS_WAITING = 100
_METHODS = {"/v1/routes": "GET", "/v1/usage": "POST"}
_ADVICE = {401: (b"www-authenticate", b"Bearer"), 429: (b"retry-after", b"1"), 503: (b"retry-after", b"1")}


class _Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class _Rate:
    """A token bucket that starts full."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._left, self._at = burst, time.monotonic()

    def spend(self) -> None:
        before, self._at = self._at, time.monotonic()
        self._left = min(self._burst, self._left + (self._at - before) * self._per_second)
        if self._left < 1:
            raise _Refusal(429, "this token makes too many requests")
        self._left -= 1


@dataclass
class _Allowance:
    """What one token may use. All replicas of an agent may share it."""

    polls: _Rate = field(default_factory=lambda: _Rate(100, 1000))
    reports: _Rate = field(default_factory=lambda: _Rate(40, 200))
    held: int = 0


async def _read_body(receive: Receive) -> bytes:
    body, more = bytearray(), True
    while more:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MOST_REPORT_BYTES:
            raise _Refusal(413, f"a report has at most {MOST_REPORT_BYTES} bytes")
    return bytes(body)


class Api:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.routes = RouteTable(store, self._wake)
        self._tokens: dict[str, Token] = {}
        self._tokens_serial = -1
        self._allowances: dict[int, _Allowance] = defaultdict(_Allowance)
        self._most_held = files_for_a_port() * 3 // 4
        self._waiting: set[asyncio.Future[None]] = set()
        self._closing = False
        self._writing, self._reports_waiting = asyncio.Lock(), 0

    def _wake(self) -> None:
        for waiting in self._waiting:
            if not waiting.done():
                waiting.set_result(None)

    def close(self) -> None:
        """Answer the open polls, so that they do not hold up the engine's exit."""
        self._closing = True
        self._wake()

    def _follow_tokens(self) -> None:
        if (serial := self._store.tokens.serial()) != self._tokens_serial:
            before, self._tokens = self._tokens, self._store.tokens.by_hash()
            self._tokens_serial = serial
            if before.keys() - self._tokens.keys():
                self._wake()

    async def follow_tokens(self) -> None:
        self._follow_tokens()

    async def follow_routes(self) -> Awaitable[None]:
        """While much of the fleet is in trouble the answer is large, and changes are gathered for longer."""
        before, began, guards = self.routes.answer, time.monotonic(), len(self._waiting)
        await self.routes.follow_routes()
        answer, rest = self.routes.answer, time.monotonic() - began
        if before and answer and answer != before:
            rest += len(answer[1]) * guards / _BYTES_A_SECOND
        return asyncio.sleep(min(max(rest, _ROUTES_EVERY), _LONGEST_REST))

    def _token_of(self, scope: Scope) -> Token:
        scheme, _, secret = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        token = self._tokens.get(token_hash(secret.strip())) if scheme.lower() == b"bearer" else None
        if token is None:
            raise _Refusal(401, "the token is missing, unknown or revoked")
        return token

    async def _hold(self, scope: Scope, receive: Receive, version: str, seconds: int) -> None:
        """Until the routes change, the time is up or the guard has gone. A revoked token ends it with a refusal."""
        gone, deadline = asyncio.create_task(until_hang_up(receive)), time.monotonic() + seconds
        try:
            while not (self.routes.news_for(version) or gone.done() or self._closing or time.monotonic() >= deadline):
                woken = asyncio.get_running_loop().create_future()
                self._waiting.add(woken)
                try:
                    await asyncio.wait(
                        [woken, gone], timeout=deadline - time.monotonic(), return_when="FIRST_COMPLETED"
                    )
                finally:
                    self._waiting.discard(woken)
                self._token_of(scope)
        finally:
            gone.cancel()

    async def _poll(self, scope: Scope, receive: Receive, allowance: _Allowance) -> tuple[int, bytes]:
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        version, wait = query.get("version", ""), query.get("wait", "0")
        if not (wait.isascii() and wait.isdecimal() and len(wait) < 10):
            raise _Refusal(400, "`wait` must be a whole number of seconds")
        seconds = min(int(wait), _LONGEST_WAIT) if self.routes.answer else 2
        if self.routes.news_for(version) or not seconds:
            allowance.polls.spend()
        elif allowance.held >= self._most_held:
            raise _Refusal(429, "this token has too many polls open")
        else:
            allowance.held += 1
            try:
                await self._hold(scope, receive, version, seconds)
            finally:
                allowance.held -= 1
        if self.routes.answer is None or self._closing:
            raise _Refusal(503, "the engine is starting or stopping")
        body = self.routes.news_for(version)
        return 200 if body else 204, body

    async def _report(self, scope: Scope, receive: Receive, token: Token) -> tuple[int, bytes]:
        self._allowances[token.id].reports.spend()
        try:
            agent, calls = read_report(await _read_body(receive), self._store.now())
        except CardwatchError as error:
            raise _Refusal(400, str(error)) from None
        if agent != token.agent:
            raise _Refusal(403, "a token reports only the usage of its own agent")
        if self._reports_waiting >= _MOST_REPORTS_WAITING:
            raise _Refusal(503, "too many reports are waiting to be stored")
        self._reports_waiting += 1
        try:
            async with self._writing:  # one at a time, or a burst would take every thread that polling needs
                self._token_of(scope)
                await asyncio.to_thread(learn, self._store, token.agent, calls)
        except StoreError:
            raise _Refusal(503, "the registry cannot be written") from None
        finally:
            self._reports_waiting -= 1
        return 204, b""

    async def _answer(self, scope: Scope, receive: Receive) -> tuple[int, bytes]:
        with contextlib.suppress(StoreError):  # the tokens and routes in memory outlive a failing disk
            self._follow_tokens()
        token, method = self._token_of(scope), _METHODS.get(scope["path"])
        if method != scope["method"]:
            raise _Refusal(405 if method else 404, "there are GET /v1/routes and POST /v1/usage")
        if method == "GET":
            return await self._poll(scope, receive, self._allowances[token.id])
        return await self._report(scope, receive, token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, body = await self._answer(scope, receive)
        except _Refusal as refusal:
            status, body = refusal.status, json.dumps({"error": str(refusal)}).encode()
        headers = [(b"cardwatch-time", b"%.3f" % self._store.now()), (b"cache-control", b"no-store")]
        if body:
            headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        if status in _ADVICE:
            headers.append(_ADVICE[status])
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
