"""The little of ASGI that the middleware needs."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_MOST_JSON = 1024 * 1024
APP_TIME_LIMIT = 5.0


def header(scope: Scope, name: bytes) -> bytes | None:
    return next((value for each, value in scope["headers"] if each == name), None)


def without_headers(message: Scope, *names: bytes) -> dict[str, Any]:
    return {**message, "headers": [each for each in message.get("headers", ()) if each[0].lower() not in names]}


def for_a_plain_answer(scope: Scope) -> dict[str, Any]:
    """A request whose answer is whole, uncompressed and in body messages, so that it can be edited."""
    return without_headers(scope, b"accept-encoding", b"if-none-match", b"if-modified-since", b"range") | {
        "extensions": {}
    }


async def json_from(app: App, scope: Scope) -> Any:
    """What the app answers to a GET of the scope's path. None unless that is a 200."""
    status, body, request = 0, bytearray(), [{"type": "http.request"}]

    async def receive() -> Scope:
        return request.pop() if request else await asyncio.Future()  # a disconnect would cut a stream short

    async def keep(message: Scope) -> None:
        nonlocal status
        status = message.get("status", status)
        body.extend(message.get("body", b"")[: _MOST_JSON - len(body)])

    plain = without_headers(for_a_plain_answer(scope), b"content-length", b"content-encoding", b"transfer-encoding")
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.suppress(RuntimeError):  # trio
            await stack.enter_async_context(asyncio.timeout(APP_TIME_LIMIT))
        await app(plain | {"method": "GET"}, receive, keep)
    return json.loads(body) if status == 200 else None


def paths_of(scope: Scope) -> tuple[str, ...]:
    """The path below the mount point and then, if there is one, with it. Servers differ on which they pass."""
    # Routers take these spellings for the plain path, so they must not lead around us.
    path: str = scope["path"].rstrip("/\n")
    if "//" in path:
        path = re.sub("/+", "/", path)
    root = scope.get("root_path", "").rstrip("/")
    if not root:
        return (path,)
    return (path.removeprefix(root), path) if f"{path}/".startswith(f"{root}/") else (path, root + path)


async def respond(send: Send, status: int, headers: Headers, body: bytes = b"") -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
