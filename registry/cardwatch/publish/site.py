"""Every owned card of a registry, as the engine serves them. They are held in memory and outlive a failing disk."""

from email.utils import formatdate

from cardwatch.cards.urls import split
from cardwatch.net.addresses import CARD_PATH
from cardwatch.publish.endpoint import Document, Headers, Receive, Scope, Send, respond
from cardwatch.publish.render import successor_url
from cardwatch.publish.state import OwnedState
from cardwatch.publish.webroot import with_old_name
from cardwatch.store import Store


def _sunset_headers(state: OwnedState, path: str) -> Headers:
    major = state.old_majors.get(path.split("/")[1])
    if major is None:
        return []
    return [
        (b"deprecation", b"@%d" % major.deprecated),
        (b"sunset", formatdate(major.sunset, usegmt=True).encode()),
        (b"link", b'<%s>; rel="successor-version"' % successor_url(state).encode()),
    ]


class Site:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._serial: int | None = None
        self._by_path: dict[str, Document] = {}
        self._by_host: dict[tuple[bytes, str], Document] = {}

    def refresh(self) -> None:
        serial = self._store.owned.serial()
        if serial == self._serial:
            return
        by_path, by_host = {}, {}
        for name, stored in self._store.owned.states().items():
            state = OwnedState.from_json(stored)
            public = split(state.publishing.url)
            base = public.path.partition("/.well-known/")[0].rstrip("/")
            for path, body in with_old_name(self._store.owned.served(name)).items():
                by_path[f"/{name}{path}"] = document = Document(body, _sunset_headers(state, path))
                for host in {public.netloc.lower().encode(), (public.hostname or "").encode()} - {b""}:
                    by_host[host, base + path] = document
                    by_host.setdefault((host, path), document)
                    if path == CARD_PATH and public.path.endswith(".json"):
                        by_host[host, public.path] = document
        self._serial, self._by_path, self._by_host = serial, by_path, by_host

    def _find(self, scope: Scope) -> Document | None:
        path = scope["path"]
        if document := self._by_path.get(path):
            return document
        host = next((value.lower() for name, value in scope["headers"] if name == b"host"), b"")
        return self._by_host.get((host, path)) or self._by_host.get((host.rpartition(b":")[0], path))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await respond(scope, receive, send, self._find)
