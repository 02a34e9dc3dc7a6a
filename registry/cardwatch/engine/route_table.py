"""The routes of the whole fleet, kept current by reading only the agents that changed."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable

from cardwatch.engine.routes import Route, routes_of
from cardwatch.store import Store
from cardwatch.watch.seen_needs import read_claims

_CLAIMS_EVERY = 0.05
_AGENTS_IN_A_STEP = 50
_PARTIAL = "partial."
_MOST_BYTES = 15 * 1024 * 1024  # a guard ignores an answer of over 16 MiB


def _within_the_limit(by_agent: list[list[Route]]) -> list[bytes]:
    """Security comes first, and then the agents with the least to say, so that a huge card crowds out only itself."""
    by_agent = sorted(by_agent, key=lambda routes: sum(len(each.encoded) for each in routes))
    kept, room = [], _MOST_BYTES
    for route in sorted((each for routes in by_agent for each in routes), key=lambda each: each.kind != "security"):
        room -= len(route.encoded) + 1
        if room < 0:
            break
        kept.append(route.encoded)
    return sorted(kept)


class RouteTable:
    """`answer` is a version and its body.

    Until every card has been read once, it is not known who speaks for a peer's endpoint. If a peer has something to
    say meanwhile, the answer is partial: it holds only the routes of our own cards, which no other card can overrule.
    """

    def __init__(self, store: Store, on_change: Callable[[], None]) -> None:
        self._store, self._on_change = store, on_change
        self.answer: tuple[str, bytes] | None = None
        self._by_agent: dict[int, list[Route]] = {}
        self._routes_from = -1, -1, -1  # the agents' sequence, the last removal, and `_claims_serial`
        self._claims_from, self._claims_serial = -1, 0
        self._unread: list[int] = []
        self._claims_known = False

    def news_for(self, version: str) -> bytes:
        """The body for a guard that holds this version, if any. A partial answer never replaces a whole one."""
        if self.answer is None or self.answer[0] == version:
            return b""
        holds_more = self.answer[0].startswith(_PARTIAL) and version and not version.startswith(_PARTIAL)
        return b"" if holds_more else self.answer[1]

    async def follow_claims(self) -> Awaitable[None]:
        sequence = self._store.agents.sequence()[0]
        if not self._unread and sequence != self._claims_from:
            self._unread = await asyncio.to_thread(self._store.needs.claims.outdated, self._claims_from)
            self._claims_from = sequence
        if self._unread:
            await asyncio.to_thread(read_claims, self._store, self._unread[-_AGENTS_IN_A_STEP:])
            del self._unread[-_AGENTS_IN_A_STEP:]
            self._claims_serial += 1
        if not (self._claims_known or self._unread):
            self._claims_known, self._claims_serial = True, self._claims_serial + 1
        return asyncio.sleep(0 if self._unread else _CLAIMS_EVERY)

    async def follow_routes(self) -> None:
        now = *self._store.agents.sequence(), self._claims_serial
        if self._claims_serial and now != self._routes_from:
            self._by_agent, answer = await asyncio.to_thread(self._read, now, self._claims_known)
            self._routes_from = now
            if answer != self.answer:
                self.answer = answer
                self._on_change()

    def _read(self, now: tuple[int, int, int], known: bool) -> tuple[dict[int, list[Route]], tuple[str, bytes]]:
        agents, by_agent = self._store.agents, dict(self._by_agent)
        by_agent |= {agent.id: routes_of(self._store, agent) for agent in agents.changed_since(self._routes_from[0])}
        by_agent = {id_: routes for id_, routes in by_agent.items() if routes}
        if now[1] != self._routes_from[1]:
            by_agent = {agent.id: by_agent[agent.id] for agent in agents.by_ids(list(by_agent))}
        if self.answer and by_agent == self._by_agent and now[1:] == self._routes_from[1:]:
            return by_agent, self.answer
        sure = [routes for routes in by_agent.values() if known or routes[0].ours]
        return by_agent, self._encode(sure, _PARTIAL if len(sure) < len(by_agent) else "")

    def _encode(self, by_agent: list[list[Route]], prefix: str) -> tuple[str, bytes]:
        claims = self._store.needs.claims.approved_at({each.place.location for routes in by_agent for each in routes})
        standing = [[each for each in routes if each.stands(claims.get(each.place, ()))] for routes in by_agent]
        routes = b",".join(_within_the_limit(standing))
        version = prefix + hashlib.sha256(routes).hexdigest()[:24]
        return version, b'{"protocol":1,"version":"%b","routes":[%b]}' % (version.encode(), routes)
