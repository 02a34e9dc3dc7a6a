"""Serving cards over ASGI, with no framework. The engine serves through the same code."""

import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from email.utils import formatdate
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cardwatch.cards.document import JsonObject, parse_json, write_json
from cardwatch.cards.reader import read_card
from cardwatch.errors import AgentCardError, NotACard
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH, OLD_CARD_PATH
from cardwatch.publish.patches import deprecated_since
from cardwatch.times import parse_date

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

MAX_AGE = 10
_OLD_MAJOR = re.compile(r"/(v\d{1,9}(?:\.\d{1,9})?)(/.*)")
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


def sunset_headers(deprecated: float, sunset: float, successor: str) -> Headers:
    return [
        (b"deprecation", b"@%d" % deprecated),
        (b"sunset", formatdate(sunset, usegmt=True).encode()),
        (b"link", b'<%s>; rel="successor-version"' % quote(successor, safe=":/?&=%@+,;[]").encode()),
    ]


def _card_headers(body: bytes) -> Headers:
    card = read_card(body)
    since = deprecated_since(card)
    if since and card.deprecation and (sunset := parse_date(card.deprecation.sunset)):
        return sunset_headers(since, sunset, card.deprecation.successor)
    return []


def _key_set_headers(body: bytes) -> Headers:
    parse_json(body)
    return []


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


async def until_hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _decline(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    for phase in ("startup", "shutdown"):
        await receive()
        await send({"type": f"lifespan.{phase}.complete"})


class _FollowedFile:
    """The file's current content, or its last good content while it is missing or broken."""

    def __init__(self, path: Path, headers_of: Callable[[bytes], Headers], max_age: int) -> None:
        self._path, self._headers_of, self._max_age = path, headers_of, max_age
        self._stamp: tuple[int, ...] = ()
        self._document: Document | None = None

    def current(self) -> Document | None:
        try:
            status = os.stat(self._path)
            stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
            if stamp != self._stamp:
                self._stamp, body = stamp, self._path.read_bytes()
                self._document = Document(body, self._headers_of(body), self._max_age)
        except (OSError, NotACard):
            pass
        return self._document


class CardEndpoint:
    """An ASGI app that serves one card at /.well-known/agent-card.json and agent.json.

    Give it a card, or the path of the folder that `cardwatch own --to` writes (or of the card file in it). With a
    path it follows that file, its key set and any older major, so a degrade in the dashboard reaches the agent's app.
    """

    def __init__(self, card: Mapping[str, Any] | bytes | str | os.PathLike[str], *, max_age: int = MAX_AGE) -> None:
        self._max_age = max_age
        self._sources: dict[str, Callable[[], Document | None]] = {}
        self._root: Path | None = None
        self._old_majors: dict[str, CardEndpoint] = {}
        if isinstance(card, (Mapping, bytes)):
            self.serve(card)
        else:
            self.follow(card)

    def serve(self, card: Mapping[str, Any] | bytes, key_set: JsonObject | None = None) -> None:
        """Replace what is published."""
        body = card if isinstance(card, bytes) else write_json(dict(card), compact=True)
        try:
            document = Document(body, _card_headers(body), self._max_age)
        except NotACard as error:
            raise AgentCardError(f"cannot serve this as a card: {error}") from None
        keys = Document(write_json(key_set, compact=True), max_age=self._max_age) if key_set else None
        self._sources = {CARD_PATH: lambda: document, OLD_CARD_PATH: lambda: document, KEYS_PATH: lambda: keys}
        self._root = None

    def follow(self, path: str | os.PathLike[str]) -> None:
        root = Path(path).expanduser().absolute()
        file = root if root.suffix == ".json" else root / CARD_PATH.lstrip("/")
        card = _FollowedFile(file, _card_headers, self._max_age)
        keys = _FollowedFile(file.with_name("jwks.json"), _key_set_headers, self._max_age)
        card.current()
        keys.current()
        self._sources = {CARD_PATH: card.current, OLD_CARD_PATH: card.current, KEYS_PATH: keys.current}
        self._root, self._old_majors = file.parent.parent if file.parent.name == ".well-known" else None, {}

    def _at(self, path: str) -> Document | None:
        if source := self._sources.get(path):
            return source()
        match = _OLD_MAJOR.fullmatch(path)
        # An old major goes with its file: its sunset is no accident to be bridged.
        if not (match and self._root and os.path.exists(self._root / f"{match[1]}{CARD_PATH}")):
            return None
        if match[1] not in self._old_majors:
            self._old_majors[match[1]] = CardEndpoint(self._root / match[1], max_age=self._max_age)
        return self._old_majors[match[1]]._at(match[2])

    def _find(self, scope: Scope) -> Document | None:
        # Mounted in another app, the path may still start with the mount point, which may itself be /.well-known.
        path, mount = scope["path"], scope.get("root_path", "")
        if mount.endswith("/.well-known") and not path.startswith(mount):
            path = mount + path
        return self._at(path.removeprefix(mount.removesuffix("/.well-known")))

    def around(self, app: App) -> App:
        """An app that serves the card in place of this one's own, and passes everything else on.

        A mount would lose to a framework's own card route, or hide the routes that it adds at start-up.
        """

        async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
            await (self if scope["type"] == "http" and self._find(scope) else app)(scope, receive, send)

        return wrapped

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await respond(scope, receive, send, self._find)
