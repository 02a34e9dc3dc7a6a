"""Polling MCP endpoints for their tools. No tool is ever called here.

    async with McpClient(fetcher) as client:  # or `await client.close()`, before the fetcher closes
        reply = await client.list_tools(url, access, limit)

The body is `{"protocolVersion", "serverInfo", "capabilities", "instructions"?, "tools"}`, and has the same bytes for
as long as the server offers the same. A failure is a FetchError; it is a NotMcp if something else answered.
"""

import asyncio
import contextlib
from dataclasses import replace
from typing import Self

import httpx

from cardwatch.net.access import NO_ACCESS, Access
from cardwatch.net.failures import NEEDS_CREDENTIALS, FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.mcp.http import Http
from cardwatch.net.mcp.listing import read_once, read_settled
from cardwatch.net.mcp.messages import NotMcp, Rejected
from cardwatch.net.mcp.session import Session
from cardwatch.net.policy import Reach
from cardwatch.net.reply import Reply
from cardwatch.times import MINUTE

__all__ = ["McpClient", "NotMcp"]

SESSION_LIFE = 2 * MINUTE  # a session may go on showing what the server offered when it began
REVISION_LIFE = 15 * MINUTE  # for how long we go by what kind of server it was
_TIME_TO_CLOSE = 3.0
_HEADERS = httpx.Headers({"content-type": "application/json"})


class _Endpoint:
    """One address, as one set of credentials sees it."""

    def __init__(self, http: Http) -> None:
        self.http, self.session, self.lock = http, Session(http), asyncio.Lock()
        self.good_until = self._session_ends = 0.0
        self._mark, self._body = 0, b""

    async def tools(self, now: float) -> bytes:
        """A change is read again in a new session, so that the server's version and instructions go with it."""
        if now < self.good_until and await self._unchanged(now):
            return self._body
        self.good_until = 0.0
        await self.session.open()
        listing = await read_settled(self.session)
        assert self.http.last
        self._body = self.http.last.credentials.without_secrets(listing.document(self.session.server))
        self._mark = listing.mark(self.session.server)
        self.good_until, self._session_ends = now + REVISION_LIFE, now + SESSION_LIFE
        return self._body

    async def _unchanged(self, now: float) -> bool:
        """Servers differ in how they refuse a session that they have forgotten."""
        try:
            is_old = now >= self._session_ends and self.http.ends_sessions  # or they would pile up at the server
            await self.session.refresh(anew=is_old)
            if is_old:
                self._session_ends = now + SESSION_LIFE
            return (await read_once(self.session)).mark(self.session.server) == self._mark
        except FetchError as error:
            if isinstance(error, Rejected) or (error.status == NEEDS_CREDENTIALS and self.http.holds_state):
                return False
            raise


class McpClient:
    """Keeps a session for each address and set of credentials. Use it within the fetcher's life."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._endpoints: dict[tuple[str, Access, Reach], _Endpoint] = {}
        self._tidy_at = fetcher.now() + REVISION_LIFE

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def list_tools(self, url: str, access: Access = NO_ACCESS, limit: Reach = Reach.TYPED) -> Reply:
        now, key = self._fetcher.now(), (url, access, limit)
        if now >= self._tidy_at:
            await self._drop_unused(now)
        if key not in self._endpoints:
            self._endpoints[key] = _Endpoint(Http(self._fetcher, url, access, limit))
        endpoint = self._endpoints[key]
        async with endpoint.lock:
            endpoint.http.allow()
            with self._fetcher.credentials.of(access).masking():
                body = await endpoint.tools(now)
            assert endpoint.http.last
            last, seconds = endpoint.http.last, endpoint.http.seconds
            return replace(last, status=200, headers=_HEADERS, body=body, url=url, seconds=seconds)

    async def close(self) -> None:
        """End every session. A server that is slow to hear of it is not waited for."""
        endpoints, self._endpoints = self._endpoints, {}
        await _close(list(endpoints.values()))

    async def _drop_unused(self, now: float) -> None:
        """Such as those of a peer that was removed, or given other credentials."""
        self._tidy_at = now + REVISION_LIFE
        unused = [key for key, each in self._endpoints.items() if each.good_until <= now and not each.lock.locked()]
        await _close([self._endpoints.pop(key) for key in unused])


async def _close(endpoints: list[_Endpoint]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_TIME_TO_CLOSE):
            await asyncio.gather(*(each.session.close() for each in endpoints if each.http.holds_state))
