"""What MCP's official clients refuse in a tool list. Our reader forgives it."""

import re
from collections.abc import Iterator

from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.schema_drafts import map_subschemas
from cardwatch.cards.shapes import misfits
from cardwatch.cards.spellings import HINTS

_SCHEMA = {"type!": ("object",), "properties": {"*": dict}, "required": [str]}
_TOOL = {
    "title": str,
    "description": str,
    "inputSchema!": _SCHEMA,
    "outputSchema": _SCHEMA,
    "annotations": {"title": str, **dict.fromkeys(HINTS.values(), bool)},
    "execution": {"taskSupport": ("forbidden", "optional", "required")},
    "icons": [{"src!": str, "mimeType": str, "sizes": [str], "theme": ("light", "dark")}],
    "_meta": dict,
}
_HEADER = "x-mcp-header"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def refused_members(tools: list[JsonObject], *, minds_nulls: bool) -> dict[str, list[str]]:
    """The members for which a client refuses the whole list, each with the tools that have it so.

    The TypeScript SDK refuses a null. In a file it means nothing, since a list saved from an SDK's objects has them.
    """
    refused: dict[str, list[str]] = {}
    for tool in tools:
        for path in dict.fromkeys(misfits(tool, _TOOL, null_is_absent=not minds_nulls)):
            refused.setdefault(path[1:], []).append(tool["name"])
    return refused


def _named(schema: JsonObject, keyword: str) -> list[Json]:
    return list(schema[keyword].values()) if isinstance(schema.get(keyword), dict) else []


def _headers(schema: Json, *, is_argument: bool = False, on_plain_way: bool = True) -> Iterator[str]:
    """The header of each argument that is to be sent as one. An empty name stands for one that cannot be."""
    if not isinstance(schema, dict):
        return
    if _HEADER in schema:
        name = schema[_HEADER]
        fits = is_argument and schema.get("type") in ("string", "integer", "boolean")
        yield name.lower() if fits and isinstance(name, str) and _TOKEN.fullmatch(name) else ""
    for member in _named(schema, "properties"):
        yield from _headers(member, is_argument=on_plain_way, on_plain_way=on_plain_way)
    others = _named(schema, "$defs") + _named(schema, "definitions")
    map_subschemas(schema | {"properties": {}}, others.append)
    for other in others:
        yield from _headers(other, on_plain_way=False)


def has_unusable_header(input_schema: Json) -> bool:
    """From revision 2026-07-28 on, a client must leave such a tool out."""
    headers = list(_headers(input_schema)) if _HEADER in repr(input_schema) else []
    return "" in headers or len(set(headers)) < len(headers)
