"""Every owned card of a registry, as the engine serves them. They are held in memory and outlive a failing disk."""

import asyncio
from collections import Counter
from contextlib import suppress

from cardwatch.cards.urls import host_of, split
from cardwatch.errors import StoreError
from cardwatch.net.addresses import CARD_PATH
from cardwatch.publish.endpoint import Document, Receive, Scope, Send, respond
from cardwatch.publish.phases import headers_for
from cardwatch.publish.replicas import PATH, Replicas
from cardwatch.publish.state import OwnedState
from cardwatch.publish.webroot import with_old_name
from cardwatch.store import Store

FRESH = b"fresh"  # a request with this query gets what was published a moment ago, without waiting for a refresh
_LOOK_EVERY = 0.01
_OURS = (b"cardwatch-served", b"engine")  # so that behind a proxy we know our own reply from the agent's


def _hosts(state: OwnedState) -> set[bytes]:
    url = state.publishing.url
    return {split(url).netloc.lower().encode(), host_of(url).encode()} - {b""}


class Site:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._serial: int | None = None
        self._state_serial: int | None = None
        self._replicas, self._looking = Replicas(store), False
        self._by_path: dict[str, Document] = {}
        self._by_host: dict[tuple[bytes, str], Document] = {}

    def refresh(self) -> None:
        """Call it from the event loop."""
        serials = self._store.owned.serial(), self._store.owned.state_serial()
        if serials != (self._serial, self._state_serial):
            states = {name: OwnedState.from_json(stored) for name, stored in self._store.owned.states().items()}
            if serials[0] != self._serial:
                self._load_documents(states)
            self._replicas.show(states)
            self._serial, self._state_serial = serials
        self._replicas.review()

    def close(self) -> None:
        self._replicas.release()

    def _load_documents(self, states: dict[str, OwnedState]) -> None:
        cards_on_host = Counter(host for state in states.values() for host in _hosts(state))
        by_path, by_host = {}, {}
        for name, state in states.items():
            public, hosts = split(state.publishing.url).path, _hosts(state)
            base = public.partition("/.well-known/")[0].rstrip("/")
            for path, body in with_old_name(self._store.owned.served(name)).items():
                by_path[f"/{name}{path}"] = document = Document(body, [*headers_for(state, path), _OURS])
                for host in hosts:
                    by_host[host, base + path] = document
                    if cards_on_host[host] == 1:  # on a shared host, a caller could get the wrong agent
                        by_host[host, path] = document
                    if path == CARD_PATH and public.endswith(".json"):
                        by_host[host, public] = document
        self._by_path, self._by_host = by_path, by_host

    def _look_soon(self) -> None:
        if not self._looking:
            self._looking = True
            asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def _look(self) -> None:
        """Other processes publish through the database, so it is looked at often while replicas wait for a change."""
        self._looking = False
        if self._replicas.are_waiting:
            with suppress(StoreError):
                self.refresh()
            self._look_soon()

    def _find(self, scope: Scope) -> Document | None:
        if scope["query_string"] == FRESH:
            with suppress(StoreError):
                self.refresh()
        path = scope["path"]
        if document := self._by_path.get(path):
            return document
        host = next((value.lower() for name, value in scope["headers"] if name == b"host"), b"")
        return self._by_host.get((host, path)) or self._by_host.get((host.rpartition(b":")[0], path))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Before the first refresh, "no such card" would lift every degrade.
        if self._serial is not None and scope.get("method") == "GET" and scope["path"].endswith(PATH):
            self._look_soon()
            await self._replicas(scope, receive, send)
        else:
            await respond(scope, receive, send, self._find)
