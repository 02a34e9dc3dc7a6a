"""Waiting for an agent to post its result to an unguessable URL that works once."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cardwatch.calls.answers import ERROR, Answer, read_envelope
from cardwatch.cards.document import MAX_BYTES, TOO_LARGE, parse_json
from cardwatch.cards.urls import is_http, is_local, split
from cardwatch.config import split_host_port
from cardwatch.errors import CardwatchError, NotACard
from cardwatch.net.listening import listen_on

if TYPE_CHECKING:
    from aiohttp import web

BEHIND_A_PROXY = "127.0.0.1:8421"
_SILENT = logging.Logger(__name__, logging.CRITICAL)  # a stranger's broken request is not worth a traceback


@dataclass(frozen=True)
class Callback:
    base_url: str  # how the agent reaches us; empty for wherever we listen
    listen: str  # empty if the agent has no way to reach us


def plan_callback(endpoint_url: str, base_url: str, listen: str) -> Callback:
    """A plain http URL with a port is listened on as it stands; any other is taken to be a proxy or tunnel."""
    if listen:
        split_host_port(listen)
    if not base_url:
        return Callback("", (listen or "127.0.0.1:0") if is_local(endpoint_url) else "")
    parts = split(base_url)
    if not is_http(base_url) or parts.query or parts.fragment or "@" in parts.netloc:
        raise CardwatchError("--callback-url takes a plain http(s) URL, such as https://hooks.example.com/cardwatch")
    direct = parts.scheme == "http" and parts.port
    return Callback(base_url.rstrip("/"), listen or (parts.netloc if direct else BEHIND_A_PROXY))


class Receiver:
    def __init__(self, base_url: str) -> None:
        self._token = secrets.token_urlsafe(32)
        self.url = f"{base_url}/{self._token}"
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

    async def receive(self, request: "web.BaseRequest") -> int:
        """The status to reply with. Only the last step of the path counts, since a proxy may rewrite the rest."""
        if not secrets.compare_digest(ascii(request.raw_path.rpartition("/")[2]), ascii(self._token)):
            return 404
        if request.method != "POST":
            return 405
        body = bytearray()
        try:
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise NotACard(TOO_LARGE)
            answer, status = read_envelope(parse_json(bytes(body))), 200
        except NotACard as error:
            answer, status = Answer(ERROR, None, message=f"the callback cannot be read: {error}"), 400
        if self.answer.done():
            return 404
        if not answer.under_way:
            self.answer.set_result(answer)
        return status


@contextlib.asynccontextmanager
async def receiving(callback: Callback) -> AsyncIterator[Receiver]:
    from aiohttp import web

    try:
        listener, address = listen_on(callback.listen)
    except CardwatchError as error:
        raise CardwatchError(f"nothing was sent: {error}; give --callback-listen HOST:PORT for the callback") from None
    receiver = Receiver(callback.base_url or f"http://{address}")

    async def handle(request: web.BaseRequest) -> web.Response:
        return web.Response(status=await receiver.receive(request))

    runner = web.ServerRunner(web.Server(handle, access_log=None, logger=_SILENT), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield receiver
    finally:
        await runner.cleanup()
