"""Remembering where host names lead, so that a move is seen without a lookup at every request."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from math import inf
from typing import NamedTuple

Lookup = Callable[[str], Awaitable[tuple[list[str], float | None]]]
"""Gives a host's addresses, and their time to live if it is known. Raises OSError for a name that has none."""

UNKNOWN_TTL = 55.0
SHORTEST_TTL = 1.0
_OLDEST_TO_CONNECT = 10.0  # a connection that has just failed may be the first sign of a move
_WAIT_WHILE_CONNECTED = 1.0
_GRACE = 300.0  # how long an old answer vouches for a working connection while the name server gives none


class _Entry(NamedTuple):
    addresses: list[str]
    asked_at: float
    expires: float


class AddressBook:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._entries: dict[str, _Entry] = {}
        self._asking: dict[str, asyncio.Task[list[str]]] = {}
        self._tidied_at = time.monotonic()

    async def addresses(self, host: str, wanted_since: float = inf) -> list[str]:
        """Where to make a new connection. An answer from after `wanted_since` (monotonic) is always new enough."""
        entry = self._entries.get(host)
        if entry and min(time.monotonic(), wanted_since) < min(entry.expires, entry.asked_at + _OLDEST_TO_CONNECT):
            return entry.addresses
        return await asyncio.shield(self._ask(host))

    async def still_leads_to(self, host: str, ip: str) -> bool:
        """Whether a kept connection may be used again."""
        entry = self._entries.get(host)
        if entry and time.monotonic() >= entry.expires:
            await asyncio.wait([self._ask(host)], timeout=_WAIT_WHILE_CONNECTED)
            entry = self._entries.get(host)
        return entry is not None and ip in entry.addresses and time.monotonic() < entry.expires + _GRACE

    def _ask(self, host: str) -> "asyncio.Task[list[str]]":
        """One lookup at a time for a host, however many requests wait for it."""

        def finished(task: "asyncio.Task[list[str]]") -> None:
            del self._asking[host]
            if not task.cancelled():
                task.exception()  # those who asked may have stopped waiting

        if host not in self._asking:
            self._asking[host] = asyncio.create_task(self._refresh(host))
            self._asking[host].add_done_callback(finished)
        return self._asking[host]

    async def _refresh(self, host: str) -> list[str]:
        now = time.monotonic()
        try:
            addresses, ttl = await self._lookup(host)
        except socket.gaierror as error:
            if error.errno != socket.EAI_AGAIN:  # the name is gone, and not merely unanswered
                self._entries.pop(host, None)
            raise
        if now > self._tidied_at + _GRACE:
            self._entries = {name: each for name, each in self._entries.items() if now < each.expires + _GRACE}
            self._tidied_at = now
        self._entries[host] = _Entry(addresses, now, now + (UNKNOWN_TTL if ttl is None else max(ttl, SHORTEST_TTL)))
        return addresses

    def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
