"""Reading all of a server's tools. A list that may lack one is an error, since it would read as a removal."""

import json

from cardwatch.cards.document import MAX_BYTES, TOO_LARGE, Json, JsonObject, fingerprint, write_json
from cardwatch.net.failures import NOT_A_CARD, FetchError
from cardwatch.net.mcp.messages import METHOD_NOT_FOUND, Rejected, members
from cardwatch.net.mcp.session import Session

MAX_PAGES = 200
_MAX_READINGS = 4
_BAD_CURSOR = -32602


def _name(tool: Json) -> str:
    return str(members(tool).get("name"))


class Listing:
    """One reading of every page."""

    def __init__(self) -> None:
        self.pages = 0
        self.overlaps = False  # a tool was on two pages, so another may have been on none
        self.names: set[str] = set()
        self._tools: list[tuple[str, str]] = []  # each name, and the tool as text with its keys in order
        self._size = 0

    def add(self, tools: list[Json]) -> None:
        page = [(_name(tool), fingerprint(tool)) for tool in tools]
        self.pages += 1
        self.overlaps |= not self.names.isdisjoint(name for name, _ in page)
        self.names.update(name for name, _ in page)
        self._tools = sorted(self._tools + page, key=lambda each: each[0])
        self._size += sum(len(text) for _, text in page)
        if self._size > 4 * MAX_BYTES:  # the text has escapes and spaces that the document will not have
            raise FetchError(TOO_LARGE, NOT_A_CARD, answered=True)

    def named(self, name: str) -> list[Json]:
        return [json.loads(text) for each, text in self._tools if each == name]

    def mark(self, server: JsonObject) -> int:
        """Equal for equal documents, and far cheaper to make than one."""
        return hash((fingerprint(server), *self._tools))

    def document(self, server: JsonObject) -> bytes:
        """The same bytes for the same tools, in whatever order the server gave them and their members."""
        tools = [json.loads(text) for _, text in self._tools]
        named = [{"name": tool["name"], **tool} if "name" in members(tool) else tool for tool in tools]
        about = {key: json.loads(fingerprint(value)) for key, value in server.items()}
        body = write_json(about | {"tools": named}, compact=True)
        if len(body) > MAX_BYTES:
            raise FetchError(TOO_LARGE, NOT_A_CARD, answered=True)
        return body


async def _page(session: Session, cursor: Json) -> tuple[list[Json], Json]:
    """Its tools, and the next cursor."""
    try:
        result = await session.ask("tools/list", {} if cursor is None else {"cursor": cursor})
    except Rejected as refusal:
        has_none = cursor is None and refusal.code == METHOD_NOT_FOUND and "tools" not in session.server["capabilities"]
        if has_none or (cursor == "" and refusal.code == _BAD_CURSOR):
            return [], None
        raise
    if not isinstance(result.get("tools"), list):
        raise Rejected("the reply to tools/list holds no list of tools")
    return result["tools"], result.get("nextCursor")


async def read_once(session: Session) -> Listing:
    listing, cursors = Listing(), set()
    tools, cursor = await _page(session, None)
    first = set(map(_name, tools))
    listing.add(tools)
    while cursor is not None and not listing.overlaps:
        if fingerprint(cursor) in cursors:
            raise FetchError("the pages of its tool list go round in a circle", answered=True)
        if listing.pages == MAX_PAGES:
            raise FetchError(f"its tool list has more pages than the limit of {MAX_PAGES}", answered=True)
        cursors.add(fingerprint(cursor))
        tools, following = await _page(session, cursor)
        # An empty cursor is a cursor, but some servers write one for "no more", and start again when given it.
        if cursor == "" and set(map(_name, tools)) == first:
            break
        listing.add(tools)
        cursor = following
    return listing


async def read_settled(session: Session) -> Listing:
    """Pages are not one snapshot, so several of them count only when two readings in a row agree."""
    earlier = None
    for left in reversed(range(_MAX_READINGS)):
        listing = await read_once(session)
        if listing.pages == 1:
            return listing
        # A tool whose text is never the same twice must not keep the others from being watched.
        agree = earlier and (earlier.mark({}) == listing.mark({}) if left else earlier.names == listing.names)
        if agree and not listing.overlaps:
            return listing
        earlier = None if listing.overlaps else listing
    raise FetchError("its tool list kept changing while its pages were read", answered=True)
