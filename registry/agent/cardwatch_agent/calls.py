"""Tells what an A2A request asks for. A call is read to its end, since a later member can overrule an earlier one."""

import json
import re
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cardwatch_agent.asgi import Receive, Scope, header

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
_EARLY = 32 * 1024  # how far into an unfinished body we look for a reason to stop reading
_MOST_GROWTH, _LEAST_ROOM = 20, 128 * 1024  # of a packed body, so that a small request cannot cost the agent much
_PLAIN, _PACKED = (b"", b"identity"), (b"gzip", b"x-gzip", b"deflate")
_UTF7 = re.compile(rb"utf[\W_]*7", re.IGNORECASE)  # Express decodes it, and it can spell any word in another way
_ENVELOPE = re.compile(r'"(jsonrpc|id|method|params)"')
_SENDS = re.compile(rf'"method"\s*:\s*"({"|".join(SEND_METHODS)})"')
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
    unreadable: bool = False  # so it may name any skill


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


def _document(text: str) -> Any:
    """The object or array that the text begins with, if it is whole."""
    with suppress(ValueError, RecursionError):
        return _decode(text)[0] if text.startswith(("{", "[")) else None
    return None


def _is_no_json(text: str) -> bool:
    return text[:1] not in ("", "{", "[")


class HeldBody:
    """Reads ahead of the app, and then gives it the very same messages.

    At an endpoint, what cannot be read counts as new work. Any other path may be another route of the app.
    """

    def __init__(self, scope: Scope, receive: Receive, *, rest: bool, at_endpoint: bool) -> None:
        self._receive, self._rest, self._at_endpoint = receive, rest, at_endpoint or rest
        self._encoding = (header(scope, b"content-encoding") or b"").strip().lower()
        self._foreign = self._encoding not in _PLAIN + _PACKED or _UTF7.search(header(scope, b"content-type") or b"")
        self._held: deque[Scope] = deque()

    async def receive(self) -> Scope:
        return self._held.popleft() if self._held else await self._receive()

    def _text(self, body: bytes | bytearray) -> str:
        if self._encoding in _PACKED:
            room = min(_LEAST_ROOM + _MOST_GROWTH * len(body), MAX_HELD)
            with suppress(zlib.error):  # an app that ignores the header may yet read it
                body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, room)
        return body.decode(json.detect_encoding(bytes(body[:4])), "ignore").lstrip() if len(body) >= 4 else ""

    def _needs_no_more(self, beginning: bytearray) -> bool:
        text = self._text(beginning)
        is_upload = not self._at_endpoint and len(beginning) == _EARLY and not _ENVELOPE.search(text)
        return is_upload or _is_no_json(text) or _document(text) is not None

    async def _read(self) -> bytearray:
        body = bytearray()
        while not self._is_full(body):
            self._held.append(message := await self._receive())
            body += message.get("body", b"")
            looks = len(self._held).bit_count() == 1  # ever more rarely, so that a trickle costs little
            if not message.get("more_body") or (looks and self._needs_no_more(body[:_EARLY])):
                break
        return body

    def _is_full(self, body: bytearray) -> bool:
        return len(body) + 256 * len(self._held) >= MAX_HELD  # a message takes room too

    def _may_be_a_call(self, body: bytearray, text: str) -> bool:
        if not self._at_endpoint:
            return not _is_no_json(text) and bool(_SENDS.search(text))
        if self._foreign or self._encoding in _PACKED:
            return True
        return not _is_no_json(text) and (bool(text) or self._is_full(body))

    async def asked(self, tenants: frozenset[str]) -> Asked:
        """With `tenants`, a call that names another tenant asks for nothing."""
        body = await self._read()
        if self._held[-1]["type"] != "http.request":  # the caller has left
            return Asked([])
        text = self._text(body)
        document = None if self._foreign else _document(text)
        if document is None and self._may_be_a_call(body, text):
            return Asked([set()], ids=None if self._rest else [], unreadable=True)
        return _asked(document, self._rest, tenants)
