"""The long poll of `Published`, and what the engine keeps of the replicas that make it.

Anyone can claim to be one, and is told all that a replica is. Only those that are verified are believed.
"""

import asyncio
import hashlib
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl

from cardwatch.cards.document import JsonObject, write_json
from cardwatch.cards.model import Card
from cardwatch.cards.urls import as_ip
from cardwatch.errors import StoreError
from cardwatch.publish.endpoint import Receive, Scope, Send, until_hang_up
from cardwatch.publish.enforcement import Tally, load_tallies, save_tallies, stamp_of
from cardwatch.publish.layout import places_of, shares_an_origin
from cardwatch.publish.phases import Phases
from cardwatch.publish.state import OwnedState
from cardwatch.store import Store
from cardwatch.system.open_files import files_for_a_port

PATH = "/.cardwatch/published"
MOST_REPLICAS = 1000  # of one card; any more are answered, and not counted
_LONGEST_WAIT = 25
_GONE_AFTER = 3.0
_BACK_WITHIN = 6.0  # a replica that lost the engine asks again at least every five seconds
_TALLY_EVERY = 0.1
_RECOUNT_EVERY = 0.5
_REPLICA = re.compile(r"[0-9a-f]{16}")
_COUNTS = ("refused_unavailable", "refused_withdrawn", "refused_limit")
_FORWARDED = {b"forwarded", b"via", b"x-forwarded-for", b"x-real-ip"}


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 13 else 0


def _is_on_this_machine(scope: Scope) -> bool:
    """And not just through a proxy that is. A bare nginx adds no header, but speaks HTTP/1.0."""
    address = as_ip((scope.get("client") or [""])[0])
    direct = scope.get("http_version") != "1.0" and _FORWARDED.isdisjoint(name for name, _ in scope["headers"])
    return direct and address is not None and address.is_loopback


def _is_verified(scope: Scope, state: OwnedState) -> bool:
    """We send the secret only to the agent's own addresses."""
    secret = next((value for name, value in scope["headers"] if name == b"cardwatch-source"), b"")
    if hashlib.sha256(secret).hexdigest() == state.source_sha256:
        return True
    return not (state.publishing.app and state.app_path) and _is_on_this_machine(scope)


@dataclass(frozen=True)
class _Answer:
    version: str
    body: bytes

    @classmethod
    def of(cls, content: JsonObject, stamp: str) -> "_Answer":
        """The version begins with the stamp, so a replica that only lacks its new share still counts as told."""
        version = f"{stamp}.{hashlib.sha256(write_json(content, compact=True)).hexdigest()[:16]}"
        return cls(version, write_json({"protocol": 1, "version": version, **content}, compact=True))


_NO_SUCH_CARD = _Answer.of({"phases": []}, "none")


@dataclass(slots=True)
class _Replica:
    refused: int
    version: str = ""
    polls: int = 0  # that are open
    seen_at: float = 0


class _Followed:
    """One card, and the replicas that follow it."""

    def __init__(self, phases: Phases, saved: Tally) -> None:
        self._replicas: dict[str, _Replica] = {}
        self._unverified: dict[str, _Replica] = {}  # apart, so that they cannot crowd the others out
        self._refused, self._shared_by, self._shared_at = saved.refused, 1, -math.inf
        # Those of the last engine still take calls, so the first one back must not pass for all of them.
        self._awaited, self._awaited_until = saved.replicas, time.monotonic() + _BACK_WITHIN
        self.show(phases)

    @property
    def _count(self) -> int:
        return max(len(self._replicas), self._awaited)

    @property
    def _shares(self) -> int:
        """An unverified replica may well be real, but together they get at most half of a limit."""
        return max(self._count + min(len(self._unverified), self._count), 1)

    def show(self, phases: Phases) -> None:
        self.phases, self._stamp = phases, stamp_of(phases.state)
        self._shared_by = self._shares
        self.answer = _Answer.of(phases.to_json(self._shared_by), self._stamp)
        if not phases.state.degrades:
            self._refused = 0

    def hear(self, query: dict[str, str], *, verified: bool) -> _Replica | None:
        id_, refused = query.get("replica", ""), sum(_number(query.get(name, "")) for name in _COUNTS)
        verified = verified or id_ in self._replicas
        known = self._replicas if verified else self._unverified
        if id_ not in known and (len(known) >= MOST_REPLICAS or not _REPLICA.fullmatch(id_)):
            return None
        # What it refused before we knew it may have been counted by an earlier engine.
        replica = known.setdefault(id_, self._unverified.pop(id_, _Replica(refused)))
        if verified:
            self._refused += max(refused - replica.refused, 0) if self.phases.state.degrades else 0
            replica.refused = max(refused, replica.refused)
        replica.version, replica.seen_at = query.get("version", "")[:64], time.monotonic()
        return replica

    def review(self, now: float) -> Tally:
        """Forget the replicas that are gone, and share a limit anew."""
        self._replicas, self._unverified = (
            {id_: each for id_, each in known.items() if each.polls or now - each.seen_at < _GONE_AFTER}
            for known in (self._replicas, self._unverified)
        )
        if now >= self._awaited_until or len(self._replicas) >= self._awaited:
            self._awaited = 0
        resharing = self.phases.shares_a_limit and self._shared_by != self._shares
        if resharing and now - self._shared_at >= _RECOUNT_EVERY:
            self._shared_at = now
            self.show(self.phases)
        current = sum(each.version.startswith(self._stamp) for each in self._replicas.values())
        return Tally(self._stamp, self._count, current, self._refused, len(self._unverified))


def _told_of(state: OwnedState) -> object:
    return stamp_of(state), state.contracts, state.old_majors, state.app_path, state.source_sha256, state.publishing


class Replicas:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._states: dict[str, OwnedState] = {}
        self._cards: dict[str, _Followed] = {}
        self._held: dict[asyncio.Future[None], tuple[str, str]] = {}  # each with its card and the version that it has
        self._most_held = files_for_a_port() * 3 // 4  # readers of cards need connections too
        self._saved: dict[str, Tally] = {}
        self._saving: asyncio.Future[None] | None = None
        self._reviewed_at = -math.inf

    @property
    def are_waiting(self) -> bool:
        return bool(self._held)

    def _contracts(self, name: str) -> list[Card]:
        """The current one, and then the old majors. None if the card has just been removed."""
        state, agent = self._states[name], self._store.agents.find(name)
        revisions = state.contracts[-1], *(each.revision for each in state.old_majors.values())
        return [found.card for each in revisions if agent and (found := self._store.revisions.load(agent.id, each))]

    def _phases(self, name: str) -> Phases:
        store, state = self._store, self._states[name]
        served, afterwards = store.owned.served(name), store.owned.served_afterwards(store.agents.get(name).id)
        contract, *old = self._contracts(name)
        return Phases(name, state, contract, old, served, afterwards, self._neighbours(state))

    def _neighbours(self, state: OwnedState) -> list[str]:
        places: set[str] = set()
        for name, other in self._states.items() if state.degrades else ():
            if other is not state and shares_an_origin(state, other):
                places |= places_of(other, (each for card in self._contracts(name) for each in card.endpoints), state)
        return sorted(places)

    def _card(self, name: str) -> _Followed | None:
        if name in self._states and name not in self._cards:
            self._cards[name] = _Followed(self._phases(name), self._saved.get(name, Tally()))
        return self._cards.get(name)

    def _answer(self, name: str) -> _Answer:
        return card.answer if (card := self._card(name)) else _NO_SUCH_CARD

    def _is_behind(self, told: Phases, state: OwnedState) -> bool:
        return (_told_of(told.state), told.neighbours) != (_told_of(state), self._neighbours(state))

    def show(self, states: dict[str, OwnedState]) -> None:
        self._states, self._saved = states, self._saved or load_tallies(self._store)
        self._cards = {name: card for name, card in self._cards.items() if name in states}
        for name in (*self._saved, *self._cards):
            if (card := self._card(name)) and self._is_behind(card.phases, states[name]):
                card.show(self._phases(name))
        self._wake()

    def _wake(self) -> None:
        for poll, (name, version) in self._held.items():
            if not poll.done() and self._answer(name).version != version:
                poll.set_result(None)

    def release(self) -> None:
        """Answer the open polls, so that they do not hold up the engine's exit."""
        for poll in self._held:
            if not poll.done():
                poll.set_result(None)

    def review(self) -> None:
        """Call it often, from the event loop."""
        now = time.monotonic()
        if now - self._reviewed_at < _TALLY_EVERY or (self._saving and not self._saving.done()):
            return
        self._reviewed_at = now
        tallies = {name: card.review(now) for name, card in self._cards.items()}
        self._wake()
        if tallies != self._saved:
            self._saving = asyncio.get_running_loop().run_in_executor(None, self._save, tallies)

    def _save(self, tallies: dict[str, Tally]) -> None:
        with suppress(StoreError):  # the next review tries again
            save_tallies(self._store, tallies)
            self._saved = tallies

    async def _hold(self, name: str, version: str, seconds: int, receive: Receive) -> None:
        changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._held[changed], hung_up = (name, version), asyncio.ensure_future(until_hang_up(receive))
        try:
            await asyncio.wait([changed, hung_up], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._held[changed]
            hung_up.cancel()

    async def _poll(self, name: str, scope: Scope, receive: Receive) -> tuple[int, bytes]:
        query = dict(parse_qsl(scope["query_string"][:1000].decode("latin-1")))
        verified = name in self._states and _is_verified(scope, self._states[name])
        version, wait = query.get("version", ""), min(_number(query.get("wait", "")), _LONGEST_WAIT)
        replica = card.hear(query, verified=verified) if (card := self._card(name)) else None
        if wait and version == self._answer(name).version:
            if len(self._held) >= (self._most_held if verified else self._most_held // 2):
                return 503, b""  # it asks again within seconds, and then hears of any change
            replica = replica or _Replica(0)
            replica.polls += 1
            try:
                await self._hold(name, version, wait, receive)
            finally:
                replica.polls, replica.seen_at = replica.polls - 1, time.monotonic()
        answer = self._answer(name)
        return (204, b"") if answer.version == version else (200, answer.body)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, body = await self._poll(scope["path"].removesuffix(PATH)[1:], scope, receive)
        except StoreError:
            status, body = 503, b""
        headers = [(b"cardwatch-time", b"%.3f" % self._store.now()), (b"cache-control", b"no-store")]
        if status != 204:
            headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
