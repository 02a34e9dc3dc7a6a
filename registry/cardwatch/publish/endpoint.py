"""Serving cards over ASGI, with no framework. The engine serves through the same code."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

from cardwatch.cards.document import JsonObject, parse_json, write_json
from cardwatch.cards.reader import read_card
from cardwatch.errors import AgentCardError, NotACard
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH, OLD_CARD_PATH

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

MAX_AGE = 10
_METHODS = b"GET, HEAD, OPTIONS"
_ANY_ORIGIN = (b"access-control-allow-origin", b"*")
_EMPTY = (b"content-length", b"0")
_PREFLIGHT = [
    _ANY_ORIGIN,
    (b"allow", _METHODS),
    (b"access-control-allow-methods", _METHODS),
    (b"access-control-allow-headers", b"*, authorization, if-none-match, a2a-version"),
    (b"access-control-max-age", b"86400"),
]


class Document:
    """A body with its replies worked out in advance."""

    __slots__ = ("body", "etag", "full", "unmodified")

    def __init__(self, body: bytes, extra_headers: Sequence[tuple[bytes, bytes]] = (), max_age: int = MAX_AGE) -> None:
        self.body = body
        self.etag = b'"%s"' % hashlib.sha256(body).hexdigest()[:32].encode()
        self.unmodified: Headers = [
            (b"etag", self.etag),
            (b"cache-control", b"public, max-age=%d" % max_age),
            _ANY_ORIGIN,
            (b"access-control-expose-headers", b"*"),
            *extra_headers,
        ]
        self.full: Headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        self.full += self.unmodified

    def matches(self, headers: Headers) -> bool:
        for name, value in headers:
            if name == b"if-none-match" and (
                value == self.etag
                or any(tag.strip().removeprefix(b"W/") in (self.etag, b"*") for tag in value.split(b","))
            ):
                return True
        return False


async def respond(scope: Scope, receive: Receive, send: Send, find: Callable[[Scope], Document | None]) -> None:
    if scope["type"] != "http":
        await _decline(scope, receive, send)
        return
    document, method, body = find(scope), scope["method"], b""
    if document is None:
        status, headers = 404, [_ANY_ORIGIN, _EMPTY]
    elif method == "GET" or method == "HEAD":
        if document.matches(scope["headers"]):
            status, headers = 304, document.unmodified
        else:
            status, headers, body = 200, document.full, document.body if method == "GET" else b""
    elif method == "OPTIONS":
        status, headers = 204, _PREFLIGHT
    else:
        status, headers = 405, [(b"allow", _METHODS), _ANY_ORIGIN, _EMPTY]
    # A copy, because middleware may append to the list.
    await send({"type": "http.response.start", "status": status, "headers": headers.copy()})
    await send({"type": "http.response.body", "body": body})


async def _decline(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    for phase in ("startup", "shutdown"):
        await receive()
        await send({"type": f"lifespan.{phase}.complete"})


class _FollowedFile:
    """The file's current content, or its last good content while it is missing or broken."""

    def __init__(self, path: Path, check: Callable[[bytes], object], max_age: int) -> None:
        self._path, self._check, self._max_age = path, check, max_age
        self._stamp: tuple[int, ...] = ()
        self._document: Document | None = None

    def current(self) -> Document | None:
        try:
            status = os.stat(self._path)
            stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
            if stamp != self._stamp:
                self._stamp, body = stamp, self._path.read_bytes()
                self._check(body)
                self._document = Document(body, max_age=self._max_age)
        except (OSError, NotACard):
            pass
        return self._document


class CardEndpoint:
    """An ASGI app that serves one card at /.well-known/agent-card.json and agent.json.

    Give it a card, or the path of the folder that `cardwatch own --to` writes (or of the card file in it). With a
    path it follows that file and the key set beside it, so a degrade in the dashboard reaches the agent's own app.
    """

    def __init__(self, card: Mapping[str, Any] | bytes | str | os.PathLike[str], *, max_age: int = MAX_AGE) -> None:
        self._max_age = max_age
        self._sources: dict[str, Callable[[], Document | None]] = {}
        if isinstance(card, (Mapping, bytes)):
            self.serve(card)
        else:
            self.follow(card)

    def serve(self, card: Mapping[str, Any] | bytes, key_set: JsonObject | None = None) -> None:
        """Replace what is published."""
        body = card if isinstance(card, bytes) else write_json(dict(card), compact=True)
        try:
            read_card(body)
        except NotACard as error:
            raise AgentCardError(f"cannot serve this as a card: {error}") from None
        document = Document(body, max_age=self._max_age)
        keys = Document(write_json(key_set, compact=True), max_age=self._max_age) if key_set else None
        self._sources = {CARD_PATH: lambda: document, OLD_CARD_PATH: lambda: document, KEYS_PATH: lambda: keys}

    def follow(self, path: str | os.PathLike[str]) -> None:
        root = Path(path).absolute()
        file = root if root.suffix == ".json" else root / CARD_PATH.lstrip("/")
        card = _FollowedFile(file, read_card, self._max_age)
        keys = _FollowedFile(file.with_name("jwks.json"), parse_json, self._max_age)
        card.current()
        self._sources = {CARD_PATH: card.current, OLD_CARD_PATH: card.current, KEYS_PATH: keys.current}

    def _find(self, scope: Scope) -> Document | None:
        path = scope["path"]
        # Mounted in another app, the path may still start with the mount point, which may itself be /.well-known.
        source = self._sources.get(path) or self._sources.get(
            path.removeprefix(scope.get("root_path", "").removesuffix("/.well-known"))
        )
        return source() if source else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await respond(scope, receive, send, self._find)
