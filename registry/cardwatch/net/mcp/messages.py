"""MCP's JSON-RPC messages, the headers that repeat parts of them, and the ways in which a server says no."""

import base64
import json
from collections.abc import Iterator

from cardwatch import __version__
from cardwatch.cards.document import Json, JsonObject
from cardwatch.net.access import HEADER_NAME
from cardwatch.net.failures import NOT_A_CARD, FetchError
from cardwatch.text import brief, shorten

STATELESS = "2026-07-28"
WITH_HANDSHAKE = "2025-11-25"  # a server answers with an older revision if that is all it knows
METHOD_NOT_FOUND, UNSUPPORTED_VERSION = -32601, -32022
META = "io.modelcontextprotocol/"
ACCEPT = "application/json, text/event-stream"

_CLIENT = {"name": "cardwatch", "version": __version__}
HANDSHAKE = {"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": _CLIENT}
_ENVELOPE = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}, f"{META}clientInfo": _CLIENT}


class NotMcp(FetchError):
    """Something answered, but not as an MCP server does."""


class Rejected(FetchError):
    """The reply to a message was no result. `reply` is the JSON-RPC error, if there was one."""

    def __init__(self, cause: str, reply: Json = None, status: str = NOT_A_CARD, *, gone: bool = False) -> None:
        super().__init__(cause, status, answered=True, gone=gone)
        self.reply = reply

    @property
    def code(self) -> Json:
        return members(members(self.reply).get("error")).get("code")


def members(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def request(id_: int | str, method: str, params: JsonObject, version: str) -> JsonObject:
    params = params | {"_meta": _ENVELOPE} if version == STATELESS else params
    return {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}


def _answers(message: Json, id_: Json) -> bool:
    """An error has no id if the server could not read the request."""
    if not isinstance(message, dict) or "method" in message:
        return False
    return (message.get("id") == id_ and "result" in message) or (
        message.get("id") in (id_, None) and "jsonrpc" in message and "error" in message
    )


def answer_in(received: Json, id_: Json) -> JsonObject | None:
    """Revision 2025-03-26 lets a server send its messages in batches."""
    return next(
        (each for each in (received if isinstance(received, list) else [received]) if _answers(each, id_)), None
    )


def error_in(reply: Json) -> str:
    """What a JSON-RPC error says, or nothing."""
    error = members(members(reply).get("error"))
    return f"{shorten(str(error.get('message', '')), 300)} (code {brief(error.get('code'))})" if error else ""


def _header_value(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not value.startswith("=?base64?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _mirrored(schema: Json, arguments: Json) -> Iterator[tuple[str, str]]:
    """The arguments that a tool's schema wants repeated in headers, for gateways to route by."""
    for name, member in members(members(schema).get("properties")).items():
        value, header = members(arguments).get(name), members(member).get("x-mcp-header")
        if isinstance(value, dict):
            yield from _mirrored(member, value)
        elif isinstance(value, str | int | float) and isinstance(header, str) and HEADER_NAME.fullmatch(header):
            yield f"Mcp-Param-{header}", _header_value(value if isinstance(value, str) else json.dumps(value))


def headers_for(message: JsonObject, version: str, input_schema: Json = None) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept": ACCEPT}
    if version:
        headers["MCP-Protocol-Version"] = version
    if version == STATELESS:
        headers["Mcp-Method"] = message["method"]
        if message["method"] == "tools/call":
            headers["Mcp-Name"] = _header_value(message["params"]["name"])
            headers.update(_mirrored(input_schema, message["params"]["arguments"]))
    return headers
