"""Tells what an A2A request asks for, reading no more of its body than that takes."""

import json
import re
import zlib
from collections import deque
from dataclasses import dataclass
from typing import Any

from cardwatch_agent.asgi import Receive, Scope

SEND_METHODS = (
    *("SendMessage", "SendStreamingMessage"),
    *("message/send", "message/stream"),
    *("tasks/send", "tasks/sendSubscribe"),
)
SEND_PATHS = ("/message:send", "/message:stream")
CARD_METHODS = ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard")
CARD_PATHS = ("/extendedAgentCard", "/v1/card", "/agent/authenticatedExtendedCard")
SKILL_KEYS = ("skillId", "skill_id", "skill", "skillID", "skill-id")

MAX_HELD = 32 * 1024 * 1024
_EARLY = 256 * 1024  # how far into an unfinished body we look for a reason to stop reading
_MOST_MEMBERS = 200  # of an unfinished object or array, as these are read in Python
_ENVELOPE = {"jsonrpc", "id", "method", "params"}
_GAP = re.compile(r"[\s,:]*")
_OPERATION = re.compile(f"(/v1)?({'|'.join(SEND_PATHS + CARD_PATHS)})$")
_decode = json.JSONDecoder().raw_decode


def endpoint_of(path: str) -> str:
    """The path without the REST operation at its end."""
    return _OPERATION.sub("", path)


def _object(parent: Any, *names: str) -> dict[str, Any]:
    """The first of these members that is an object."""
    values = (parent.get(name) for name in names) if isinstance(parent, dict) else ()
    return next((each for each in values if isinstance(each, dict)), {})


def _message(params: Any) -> dict[str, Any]:
    return _object(params, "message", "request")  # the second is its name in 0.3's protobuf


def _continues_a_task(params: Any) -> bool:
    message = _message(params)
    tasks = [message[name] for name in ("taskId", "task_id") if name in message]  # servers differ on which wins
    return bool(tasks) and all(isinstance(each, str) and each for each in tasks)


def _is_for(params: Any, tenants: frozenset[str]) -> bool:
    tenant = params.get("tenant") if isinstance(params, dict) else None
    return not (tenants and tenant and isinstance(tenant, str)) or tenant in tenants


def _skills(params: Any) -> set[str]:
    places = _object(params, "metadata"), _object(_message(params), "metadata")
    return {place[key] for place in places for key in SKILL_KEYS if isinstance(place.get(key), str)}


@dataclass(frozen=True)
class Asked:
    new_work: list[set[str]]  # the skills that each new call names
    extended_card: bool = False
    ids: list[Any] | None = None  # of the JSON-RPC requests; None for REST
    batch: bool = False


def _asked(document: Any, rest: bool, tenants: frozenset[str]) -> Asked:
    if rest:
        return Asked([_skills(document)] if _is_for(document, tenants) and not _continues_a_task(document) else [])
    batch = isinstance(document, list)
    calls = [each for each in (document if batch else [document]) if isinstance(each, dict)]
    ours = [each for each in calls if _is_for(each.get("params"), tenants)]
    sends = [each.get("params") for each in ours if each.get("method") in SEND_METHODS]
    return Asked(
        [_skills(params) for params in sends if not _continues_a_task(params)],
        any(each.get("method") in CARD_METHODS for each in ours),
        [each["id"] if isinstance(each["id"], (str, int, float)) else None for each in calls if "id" in each],
        batch,
    )


def _beginning(text: str, at: int = 0, depth: int = 5) -> tuple[Any, int | None]:
    """As much of a JSON value as is there, and where it ends if it does."""
    try:
        return _decode(text, at)
    except (ValueError, RecursionError):
        opening = text[at : at + 1]
    if not depth or opening not in ("{", "["):
        return None, None
    values: list[Any] = []
    end: int | None = at + 1
    while end is not None and len(values) < _MOST_MEMBERS:
        gap = _GAP.match(text, end)
        value, end = _beginning(text, gap.end() if gap else end, depth - 1)
        values.append(value)
    if opening == "[":
        return values, None
    return {name: value for name, value in zip(values[::2], values[1::2], strict=False) if isinstance(name, str)}, None


def _text(body: bytearray) -> str:
    return body.decode(json.detect_encoding(bytes(body[:4])), "ignore").lstrip()


def _needs_no_more(body: bytearray, rest: bool) -> bool:
    text = _text(body)
    document, end = _beginning(text)
    if end is not None or text[:1] not in ("", "{", "["):
        return True
    if rest:
        return _continues_a_task(document)
    first = document[0] if isinstance(document, list) else document
    if len(body) > _EARLY // 4 and not (isinstance(first, dict) and _ENVELOPE & first.keys()):
        return True  # an upload to one of the app's other routes
    if not isinstance(document, dict) or document.get("method") is None:
        return False
    return document["method"] not in SEND_METHODS or _continues_a_task(document.get("params"))


class HeldBody:
    """Reads ahead of the app, and then gives it the very same messages."""

    def __init__(self, receive: Receive, encoding: bytes) -> None:
        self._receive = receive
        packed = encoding.strip().lower() in (b"gzip", b"x-gzip", b"deflate")  # Express unpacks these by default
        self._unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32) if packed else None
        self._held: deque[Scope] = deque()

    async def receive(self) -> Scope:
        return self._held.popleft() if self._held else await self._receive()

    def _plain(self, chunk: bytes, most: int) -> bytes:
        try:
            return self._unpacker.decompress(chunk, most) if self._unpacker else chunk
        except zlib.error:  # an app that ignores the header may yet read it
            self._unpacker = None
            return chunk

    async def _read(self, rest: bool) -> tuple[bytearray, bool]:
        """The body so far, and whether it was cut short by its size."""
        body, look_at, held = bytearray(), 4, 0
        while max(held, len(body)) < MAX_HELD:
            message = await self._receive()
            self._held.append(message)
            held += len(chunk := message.get("body", b"")) + 256  # a message takes room too
            body += self._plain(chunk, MAX_HELD - len(body))
            if not message.get("more_body"):
                return body, len(body) >= MAX_HELD
            if look_at <= len(body):
                if _needs_no_more(body[:_EARLY], rest):
                    return body, False
                # Ever more rarely, so that a trickle costs little.
                look_at = MAX_HELD if len(body) >= _EARLY else len(body) + len(body) // 8 + 1
        return body, True

    async def asked(self, rest: bool, tenants: frozenset[str]) -> Asked:
        """With `tenants`, a call that names another tenant asks for nothing."""
        body, cut = await self._read(rest)
        if self._held[-1]["type"] != "http.request":  # the caller has left
            return Asked([])
        document, _ = _beginning(_text(body))
        if cut and isinstance(document, dict) and _message(document.get("params")):
            document.setdefault("method", SEND_METHODS[0])  # it is yet to come, and only a send holds a message
        return _asked(document, rest, tenants)
