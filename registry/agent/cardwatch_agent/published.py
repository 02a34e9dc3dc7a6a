"""ASGI middleware that serves an agent's published card and enforces its degrade."""

import hashlib
import json
import logging
import math
import os
import secrets
import time
import weakref
from typing import Any
from urllib.parse import quote

import httpx

from cardwatch_agent.asgi import App, Receive, Scope, Send, header, paths_of, respond, without_headers
from cardwatch_agent.cache import Cache
from cardwatch_agent.calls import CARD_PATHS, SEND_PATHS, Asked, HeldBody
from cardwatch_agent.extended import without_skills
from cardwatch_agent.follower import Follower, engine_url
from cardwatch_agent.key_set import with_the_apps_keys
from cardwatch_agent.neighbours import is_for_a_neighbour
from cardwatch_agent.phases import Admission, Document, Phase, Publication, Refusal, read_publication
from cardwatch_agent.wire import JsonObject

log = logging.getLogger("cardwatch_agent")

_SOURCE, _SERVED, _PATH = b"cardwatch-source", b"cardwatch-served", b"cardwatch-path"
_LONGEST_SECRET = 1000
_PREFLIGHT = [
    (b"access-control-allow-methods", b"GET, HEAD, OPTIONS"),
    (b"access-control-allow-headers", b"*, authorization"),
]


class _Replica(Follower[Publication]):
    """One process's view of the card, and its counts."""

    def __init__(self, url: str, cache_dir: str | os.PathLike[str] | None) -> None:
        self.secret = b""
        self._secret_file = Cache(f"{url}#secret", cache_dir)
        super().__init__(url, Publication(), {}, Cache(url, cache_dir))

    def is_secret(self, value: bytes) -> bool:
        return hashlib.sha256(value).hexdigest() == self.answer.source_sha256

    def headers(self) -> dict[str, str]:
        """Only the agent's own address is sent the secret, so it shows the engine that this replica is real."""
        if self.answer.source_sha256 and not self.is_secret(self.secret):
            # The workers of one server share its port, and the engine may only ever reach one of them.
            kept = self._secret_file.read(_LONGEST_SECRET) or b""
            self.secret = kept if self.is_secret(kept) else self.secret
        return {_SOURCE.decode(): self.secret.decode("latin-1")} if self.is_secret(self.secret) else {}

    def begin_process(self) -> None:
        super().begin_process()
        self._id = secrets.token_hex(8)
        self.refused = {"unavailable": 0, "withdrawn": 0, "limit": 0}
        self._reported = dict(self.refused)
        self._shown: dict[str, str] = {}
        self._allowance, self._allowed_at = math.inf, time.monotonic()

    def read(self, answer: JsonObject) -> Publication:
        publication = read_publication(answer)
        if not publication.phases and answer["version"] != self.version:
            log.warning("The engine at %s owns no such card. The app's own card is served.", self.url)
        return publication

    def meanwhile(self) -> str:
        return "Its last answer still holds." if self.answer.phases else "The app's own card is served, unsigned."

    def query(self) -> dict[str, str | int]:
        return super().query() | {"replica": self._id} | {f"refused_{kind}": n for kind, n in self.refused.items()}

    async def report(self, transport: httpx.AsyncHTTPTransport) -> None:
        refused, shown = dict(self.refused), self.headers()
        if (refused, shown) != (self._reported, self._shown):
            await self.exchange(transport, "GET", self.url, params=self.query() | {"wait": 0})
            if shown and shown != self._shown:
                self._secret_file.write(self.secret)
            self._reported, self._shown = refused, shown

    def wait_for_turn(self, calls: int, admission: Admission) -> float:
        """A token bucket: zero if the calls are admitted, else the seconds until they would be."""
        now = time.monotonic()
        self._allowance = min(admission.burst, self._allowance + (now - self._allowed_at) * admission.per_second)
        self._allowed_at = now
        # A batch larger than the burst is admitted on a full bucket, and paid off afterwards.
        lacking = min(calls, admission.burst) - self._allowance
        if lacking > 0:
            return lacking / admission.per_second
        self._allowance -= calls
        return 0


class Published:
    """Wraps an agent's ASGI app. `url` is `http://ENGINE/NAME`, the address of the owned card on the engine.

    The engine's last answer is kept in `cache_dir`, by default in the user's cache folder. Attributes that are not
    its own are those of the app, so that it can stand where the app stood.
    """

    __slots__ = ("__weakref__", "_app", "_replica")

    def __init__(self, app: App, url: str, *, cache_dir: str | os.PathLike[str] | None = None) -> None:
        url = engine_url(url).partition("/.well-known/")[0] + "/.cardwatch/published"
        self._app = app
        self._replica = _Replica(url, cache_dir)
        weakref.finalize(self, self._replica.stop)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_app"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Published.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self._app, name, value)

    def stop_following(self) -> None:
        """End the background thread. The last answer still holds."""
        self._replica.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replica = self._replica
        if not replica.settled:
            # Not before the first call: a process that only imports the app, or forks its workers, is no replica.
            await replica.settle()
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        phase, paths = replica.answer.at(replica.now()), paths_of(scope)
        document = (phase.documents.get(paths[0]) or phase.documents.get(paths[-1])) if _reads(scope) else None
        secret = header(scope, _SOURCE) if scope["method"] == "GET" else None
        if secret and replica.is_secret(secret):
            replica.secret, scope = secret, without_headers(scope, _SOURCE)
        elif document:
            return await self._serve(document, scope, send)
        if secret:  # one that is not ours goes on, since it may be for another `Published` inside the app
            send = _as_source(send, paths[0])
        if phase.admission and phase.admission.covers(paths) and not document:
            return await self._admit(phase, phase.admission, scope, receive, send)
        return await self._app(scope, receive, send)

    async def _serve(self, document: Document, scope: Scope, send: Send) -> None:
        method = scope["method"]
        if document.key_set and method != "OPTIONS":
            document = await with_the_apps_keys(document, self._app, scope)
        # Without `Vary`, a cache would answer the engine's request for the app's own card with this one.
        headers = [*document.headers, (b"etag", document.etag), (b"vary", _SOURCE)]
        headers.append((_SERVED, self._replica.version.encode()))
        held = [tag.strip().removeprefix(b"W/") for tag in (header(scope, b"if-none-match") or b"").split(b",")]
        if method == "OPTIONS":
            await respond(send, 204, headers + _PREFLIGHT)
        elif document.etag in held or b"*" in held:
            await respond(send, 304, headers)
        else:
            headers.append((b"content-length", b"%d" % len(document.body)))
            await respond(send, 200, headers, document.body if method == "GET" else b"")

    async def _admit(self, phase: Phase, admission: Admission, scope: Scope, receive: Receive, send: Send) -> None:
        paths = paths_of(scope)
        path, tenant = paths[-1], admission.tenant_in(paths)
        if tenant and tenant not in admission.tenants:
            asked = Asked([])
        elif scope["method"] == "POST":
            rest = path.lower().endswith(SEND_PATHS)
            body = HeldBody(scope, receive, rest=rest, at_endpoint=admission.is_endpoint(paths))
            tenants = frozenset() if tenant else admission.tenants  # the path's tenant wins over the body's
            asked, receive = await body.asked(tenants), body.receive
        else:
            asked = Asked([], extended_card=scope["method"] == "GET" and path.endswith(CARD_PATHS))
        if (asked.new_work or asked.extended_card) and await is_for_a_neighbour(self._app, scope, phase, admission):
            await self._app(scope, receive, send)
        elif asked.new_work and (refused := self._refusal(admission, asked)):
            await self._refuse(*refused, asked, send)
        elif asked.extended_card and admission.skills:
            await without_skills(self._app, scope, receive, send, admission.skills)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, admission: Admission, asked: Asked) -> tuple[Refusal, float] | None:
        """Why the request is refused, and for how many seconds."""
        named = asked.unreadable or any(skills & admission.skills for skills in asked.new_work)
        if refusal := admission.unavailable or (admission.withdrawn if named else None):
            left = refusal.until - self._replica.now()
            return refusal, refusal.retry_after if math.isinf(left) else left
        if admission.limit and (wait := self._replica.wait_for_turn(len(asked.new_work), admission)):
            return admission.limit, min(wait, admission.limit.retry_after)
        return None

    async def _refuse(self, refusal: Refusal, seconds: float, asked: Asked, send: Send) -> None:
        self._replica.refused[refusal.kind] += len(asked.new_work)
        reply: Any = refusal.rest
        if asked.ids is not None:
            # Bounded, or a huge batch would be answered at many times its size.
            errors = [{"jsonrpc": "2.0", "id": each, "error": refusal.jsonrpc} for each in asked.ids[:1000] or [None]]
            reply = errors if asked.batch else errors[0]
        body = json.dumps(reply, separators=(",", ":")).encode()
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(body)),
            (b"retry-after", b"%d" % max(1, math.ceil(seconds))),
            (_SERVED, self._replica.version.encode()),
        ]
        await respond(send, refusal.status, headers, body)


def _reads(scope: Scope) -> bool:
    """Whether it is a GET or a HEAD, or a preflight of one. The card's path may be the agent's endpoint too."""
    if scope["method"] == "OPTIONS":
        return header(scope, b"access-control-request-method") in (None, b"GET", b"HEAD")
    return scope["method"] in ("GET", "HEAD")


def _as_source(send: Send, path: str) -> Send:
    """No cache may keep the app's own card for the public. The path shows the engine what a proxy made of it."""

    async def marked(message: Scope) -> None:
        names = (name for name, _ in message.get("headers", ()))
        if message["type"] == "http.response.start" and {_SERVED, _PATH}.isdisjoint(names):  # of an inner `Published`
            message = without_headers(message, b"cache-control")
            seen = quote(path or "/", errors="replace").encode()
            message["headers"] += [(b"cache-control", b"private, no-store"), (_PATH, seen)]
        await send(message)

    return marked
