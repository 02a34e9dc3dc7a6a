"""An MCP server's tool list, in any of the shapes in which people save one, read into the one model."""

from cardwatch.cards import spellings
from cardwatch.cards.document import Json, JsonObject, child_path
from cardwatch.cards.members import Members
from cardwatch.cards.model import NO_HINTS, Availability, Card, Dialect, Finding, Skill
from cardwatch.cards.read_skills import MAX_SKILLS, check_ids, read_hints, within_limit
from cardwatch.errors import NotACard
from cardwatch.text import brief

_OF_THE_PROTOCOL = frozenset(
    {"tools", "nextCursor", "_meta", "ttlMs", "cacheScope", "resultType"}
    | {"protocolVersion", "supportedVersions", "capabilities", "serverInfo", "server", "instructions"}
)
_OF_A_CARD = (*spellings.NAME, *spellings.ENVELOPE, *spellings.ENDPOINT, "id", "url", "skills", "supportedInterfaces")
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_MODES = {"forbidden": "sync", "optional": "either", "required": "async"}


def _object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _has_a_tool(items: list[Json]) -> bool:
    return any("name" in item and "inputSchema" in item for item in map(_object, items))


def _listing(document: Json) -> tuple[JsonObject, str] | None:
    """The object that holds the tools, and the pointer to them. None for anything but a tool list."""
    if isinstance(document, list):
        return ({"tools": document}, "") if _has_a_tool(document) else None
    top = _object(document)
    enveloped = isinstance(top.get("result"), dict) and top.keys() <= {"jsonrpc", "id", "result"}
    result = top["result"] if enveloped else top
    if not isinstance(result.get("tools"), list):
        return None
    unnamed = not Members(result, "", []).key(*_OF_A_CARD)
    if result.keys() <= _OF_THE_PROTOCOL or (unnamed and ("serverInfo" in result or _has_a_tool(result["tools"]))):
        return result, "/result/tools" if enveloped else "/tools"
    return None


def _exact(item: Members, name: str) -> Json:
    """MCP's clients know each member by one spelling, so any other stays unread."""
    return item.take(name) if item.raw.get(name) is not None else None


def _mode(item: Members) -> str:
    """Whether the tool is called directly, as a task, or in either way."""
    if item.raw.get("execution") is None:
        return "sync"
    execution = item.child("execution")
    stated = str(execution.raw.get("taskSupport"))
    if stated in _MODES:
        execution.take("taskSupport")
    return _MODES.get(stated, "sync")


def _tool(index: int, written: Json, findings: list[Finding]) -> Skill:
    name = _object(written).get("name")
    if not name or not isinstance(name, str):
        raise NotACard(f"tool {index + 1} of the list has no name: {brief(written, 60)}")
    item = Members(written, child_path("/tools", index), findings)
    item.take("name")
    titles = item.text("title"), item.child("annotations").text("title")
    return Skill(
        id=name,
        name=titles[0] or titles[1],
        description=item.text("description"),
        input_schema=_exact(item, "inputSchema"),
        output_schema=_exact(item, "outputSchema"),
        mode=_mode(item),
        hints=NO_HINTS if item.raw.get("annotations") is None else read_hints(item),
        unknown={at.removeprefix(item.path): value for at, value in item.unread({}).items()},
        path=item.path,
        is_tool=True,
    )


def read_tool_list(document: Json, findings: list[Finding], duplicates: tuple[str, ...]) -> Card | None:
    """The card's `document` has one layout whatever the shape, and leaves out what only concerns the connection."""
    if not (found := _listing(document)):
        return None
    result, tools_at = found
    if result.get("nextCursor", result.get("next_cursor")) is not None:  # the second is how an SDK's object is dumped
        raise NotACard("this is one page of a longer tool list, as its nextCursor says; save all the pages as one list")
    within_limit(len(result["tools"]), MAX_SKILLS, "tools")
    handshake = next((each for each in map(_object, result.values()) if "serverInfo" in each), {})
    server = {**handshake, **_object(result.get("server")), **result}
    info = _object(server.get("serverInfo") or _object(server.get("_meta")).get(_SERVER_INFO))
    said = {"serverInfo": {key: value for key, value in info.items() if key != "version"}}
    said = {key: value for key, value in (said | {"instructions": server.get("instructions")}).items() if value}
    top, about = Members(said, "", findings), Members(info, "/serverInfo", findings)
    tools = [_tool(index, written, findings) for index, written in enumerate(result["tools"])]
    check_ids(tools, top)
    return Card(
        dialect=Dialect.MCP,
        name=about.text("name"),
        description=top.text("instructions") or about.text("description"),
        version=about.text("version"),
        provider="",
        links={"homepage": url} if (url := about.text("websiteUrl")) else {},
        endpoints=(),
        other_urls=(),
        capabilities=dict.fromkeys(spellings.CAPABILITY_FLAGS, False),
        extensions=(),
        input_modes=(),
        output_modes=(),
        skills=tuple(tools),
        schemes={},
        requirements=(),
        audience="",
        issuers=(),
        limits={},
        availability=Availability(),
        deprecation=None,
        schema_digests={},
        unknown={},
        findings=tuple(dict.fromkeys(findings)),
        duplicate_members=duplicates,
        document=said | {"tools": result["tools"]},
        tools_at=tools_at,
    )
