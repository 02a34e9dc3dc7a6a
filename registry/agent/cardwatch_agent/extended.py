"""Takes withdrawn skills out of the extended card that the app answers with."""

import json
from typing import Any

from cardwatch_agent.asgi import App, Receive, Scope, Send, for_a_plain_answer, without_headers

MAX_CARD = 8 * 1024 * 1024


def _remove(parent: Any, key: str, skills: frozenset[str]) -> bool:
    listed = parent.get("skills") if isinstance(parent, dict) else None
    if not isinstance(listed, list):
        return False
    parent["skills"] = [each for each in listed if not (isinstance(each, dict) and str(each.get(key)) in skills)]
    return len(parent["skills"]) < len(listed)


def _withdraw(card: Any, skills: frozenset[str]) -> bool:
    if not _remove(card, "id", skills):
        return False
    card.pop("signatures", None)  # they no longer fit, and would read as a forgery
    for extension in (card.get("capabilities") or {}).get("extensions") or ():
        _remove(extension.get("params"), "skillId", skills)
    return True


def _edited(body: bytes, skills: frozenset[str]) -> bytes | None:
    try:
        document = json.loads(body)
        replies = document if isinstance(document, list) else [document]
        changed = [_withdraw(each.get("result", each), skills) for each in replies]
        return json.dumps(document, separators=(",", ":")).encode() if any(changed) else None
    except (ValueError, RecursionError, AttributeError, TypeError):  # not a card
        return None


async def without_skills(app: App, scope: Scope, receive: Receive, send: Send, skills: frozenset[str]) -> None:
    start: Scope | None = None
    body = bytearray()

    async def edit(message: Scope) -> None:
        nonlocal start
        if message["type"] == "http.response.start" and message["status"] == 200:
            start = message
            return
        if start is not None and message["type"] == "http.response.body":
            body.extend(message.get("body", b""))
            more = message.get("more_body", False)
            if more and len(body) <= MAX_CARD:
                return
            edited = None if more else _edited(bytes(body), skills)
            if edited:
                start = without_headers(start, b"content-length", b"etag", b"last-modified", b"cache-control")
                start["headers"] += [(b"content-length", b"%d" % len(edited)), (b"cache-control", b"no-store")]
            message = {**message, "body": edited or bytes(body)}
        if start is not None:
            await send(start)
            start = None
        await send(message)

    await app(for_a_plain_answer(scope), receive, edit)
