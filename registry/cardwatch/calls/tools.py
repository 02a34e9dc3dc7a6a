"""Calling a tool of an MCP server."""

from collections.abc import Iterator
from dataclasses import dataclass

from cardwatch.calls.answers import Answer, read_tool_result
from cardwatch.calls.protocols import Protocol, Request, Turn
from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.model import Skill
from cardwatch.changes.snapshot import Snapshot
from cardwatch.net.mcp import messages


@dataclass(frozen=True)
class Mcp(Protocol):
    """`version` is the revision that the last poll found. A call agrees on one afresh."""

    @classmethod
    def of(cls, url: str, snapshot: Snapshot) -> "Mcp":
        version = snapshot.card.document.get("protocolVersion")
        return cls(url, version if isinstance(version, str) else messages.STATELESS)

    @property
    def name(self) -> str:
        return f"MCP {self.version}"

    def params(self, skill: Skill, value: Json) -> JsonObject:
        return {"name": skill.id, "arguments": value}

    def start(self, skill: Skill, value: Json, turn: Turn) -> Request:
        message = messages.request(turn.id, "tools/call", self.params(skill, value), self.version)
        return Request(self.url, message, messages.headers_for(message, self.version, skill.input_schema))

    def read(self, status: int, reply: Json) -> Answer:
        return read_tool_result(reply)

    def needs_approval(self, skill: Skill) -> bool:
        return not skill.hints.read_only

    def left_out(self) -> Iterator[str]:
        if self.version != messages.STATELESS:
            yield "the handshake: a server that keeps sessions wants the Mcp-Session-Id that `initialize` gives"
