"""Talking to one MCP server, whatever carries the messages."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import count

from cardwatch.cards.document import Json, JsonObject
from cardwatch.net.failures import UNREACHABLE, FetchError
from cardwatch.net.mcp import messages
from cardwatch.net.mcp.messages import META, STATELESS, NotMcp, Rejected, members
from cardwatch.text import brief

_REVISION = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


class Transport(ABC):
    handshake_first = False
    holds_state = False  # whether the server keeps something of the handshake, until `end`

    @abstractmethod
    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> JsonObject:
        """The message that answers a request; for a notification, an empty one."""

    @abstractmethod
    async def end(self, version: str) -> None:
        """Let the server forget us. It never fails."""


class Session:
    def __init__(self, transport: Transport) -> None:
        self._transport, self._ids = transport, count(1)
        self.version = ""
        self.server: JsonObject = {}  # what it says of itself, laid out like the result of a handshake

    async def ask(self, method: str, params: JsonObject, input_schema: Json = None) -> JsonObject:
        """The result of a request. Raises Rejected if the server answers with anything else."""
        message = messages.request(next(self._ids), method, params, self.version)
        reply = await self._transport.send(message, messages.headers_for(message, self.version, input_schema))
        if error := messages.error_in(reply):
            raise Rejected(f"{method} failed: {error}", reply, UNREACHABLE)
        if not isinstance(reply.get("result"), dict):
            raise Rejected(f"the reply to {method} holds no result")
        return members(reply["result"])

    async def open(self) -> None:
        """Find out which kind of server it is. Only a reply counts: an outage says nothing of that."""
        await self.close()
        ways = [self._discover, self._shake_hands]
        refusals: list[Rejected] = []
        for way in reversed(ways) if self._transport.handshake_first else ways:
            try:
                return await way()
            except Rejected as refusal:
                refusals.append(refusal)
            except FetchError as error:
                # A gateway may forbid the methods that it does not know, and let the handshake through.
                if refusals or way != self._discover or not str(error).startswith("HTTP 403"):
                    raise
        raise _no_way_in(refusals)

    async def refresh(self, *, anew: bool) -> None:
        """A server that keeps no session may have been replaced unseen, so it is asked again about itself."""
        if self.version == STATELESS:
            await self._discover()
        elif not self._transport.holds_state:
            await self._shake_hands()
        elif anew:
            await self.close()
            await self._shake_hands()

    async def close(self) -> None:
        await self._transport.end(self.version)
        self.version = ""

    async def _discover(self) -> None:
        self.version = STATELESS
        result = await self.ask("server/discover", {})
        versions = result.get("supportedVersions")
        if not isinstance(versions, list) or STATELESS not in versions:
            raise Rejected(f"the reply to server/discover does not offer revision {STATELESS}")
        self._describe(result, members(result.get("_meta")).get(f"{META}serverInfo") or result.get("serverInfo"))

    async def _shake_hands(self) -> None:
        self.version = ""
        result = await self.ask("initialize", messages.HANDSHAKE)
        version = result.get("protocolVersion")
        if not isinstance(version, str) or not _REVISION.fullmatch(version):
            raise Rejected("the reply to initialize names no revision of MCP")
        self.version = version
        self._describe(result, result.get("serverInfo"))
        ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        await self._transport.send(ready, messages.headers_for(ready, version))

    def _describe(self, result: JsonObject, info: Json) -> None:
        self.server = {
            "protocolVersion": self.version,
            "serverInfo": members(info),
            "capabilities": members(result.get("capabilities")),
        }
        if result.get("instructions") is not None:
            self.server["instructions"] = result["instructions"]


def _no_way_in(refusals: list[Rejected]) -> FetchError:
    for each in refusals:
        if each.code == messages.UNSUPPORTED_VERSION:
            offered = brief(members(each.reply["error"].get("data")).get("supported"))
            return FetchError(f"it speaks MCP {offered}, and cardwatch speaks up to {STATELESS}", answered=True)
    last = refusals[-1]
    return NotMcp(f"it does not answer as an MCP server: {last}", last.status, answered=True, gone=last.gone)
