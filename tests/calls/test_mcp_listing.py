"""Reading an MCP server's tools over HTTP."""

import json
import threading
from itertools import count

import pytest

from cardwatch.net.access import Access
from cardwatch.net.failures import NEEDS_CREDENTIALS, AddressRefused, FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.mcp.client import REVISION_LIFE, SESSION_LIFE, McpClient, NotMcp
from cardwatch.net.mcp.events import Events
from cardwatch.net.policy import Reach
from tests.support.mcp import KINDS, SESSIONS, McpServer, error, tool
from tests.support.servers import Page, as_bytes


@pytest.fixture
def server():
    with McpServer(tools=[tool(name) for name in "edcba"]) as started:
        yield started


@pytest.fixture
def now():
    return [1000.0]


@pytest.fixture
async def client(server, now):
    async with Fetcher(clock=lambda: now[0]) as fetcher, McpClient(fetcher) as opened:
        yield opened


async def listed(client, server, *more):
    return json.loads((await client.list_tools(server.address, *more)).body)


async def names(client, server):
    return "".join(each["name"] for each in (await listed(client, server))["tools"])


def page(message, **result):
    return Page(as_bytes({"jsonrpc": "2.0", "id": message["id"], "result": result}))


def on_listing(server, reply):
    """`reply(message, cursor)` may answer in the server's place."""
    server.intercept = lambda asked: asked["method"] == "tools/list" and reply(asked, asked["params"].get("cursor"))


@pytest.mark.parametrize("sse", [False, True])
@pytest.mark.parametrize("kind", KINDS)
async def test_every_kind_of_server_gives_the_same_stable_list(client, server, kind, sse):
    server.kind, server.sse, server.page_size = kind, sse, 2
    first = (await client.list_tools(server.address)).body
    assert list(json.loads(first)) == ["protocolVersion", "serverInfo", "capabilities", "instructions", "tools"]
    assert json.loads(first)["tools"] == [tool(name) for name in "abcde"]
    assert json.loads(first)["serverInfo"] == server.info
    server.tools = [dict(reversed(each.items())) for each in reversed(server.tools)]
    assert (await client.list_tools(server.address)).body == first
    assert not server.asked("tools/call")


@pytest.mark.parametrize("kind", KINDS)
async def test_a_release_is_seen_with_its_version_and_instructions(client, server, kind):
    server.kind = kind
    await listed(client, server)
    server.instructions = "Obey."
    server.sessions.clear()
    assert (await listed(client, server))["instructions"] == "Obey."
    server.tools, server.info = [tool("a")], {"name": "ferries", "version": "2.0.0"}
    assert (await listed(client, server))["serverInfo"]["version"] == "2.0.0"


async def test_a_session_is_reused_renewed_and_closed(client, server, now):
    server.kind = SESSIONS
    for _ in range(3):
        await listed(client, server)
    assert (len(server.asked("initialize")), len(server.asked("tools/list"))) == (1, 3)
    server.instructions, now[0] = "Obey.", now[0] + SESSION_LIFE
    assert (await listed(client, server))["instructions"] == "Obey."
    assert len(server.sessions) == 1
    server.requests.clear()
    now[0] += SESSION_LIFE
    for _ in range(2):
        await listed(client, server)
    assert [len(server.asked(each)) for each in ("server/discover", "initialize", "tools/list")] == [0, 1, 2]
    await client.close()
    assert not server.sessions


async def test_a_gateway_may_forbid_the_method_that_it_does_not_know(client, server):
    server.kind, server.intercept = SESSIONS, lambda asked: asked["method"] == "server/discover" and Page(status=403)
    assert await names(client, server) == "abcde"
    server.intercept = lambda _: Page(status=403)
    with pytest.raises(FetchError, match="needs credentials"):
        await listed(client, server)


async def test_a_load_balancers_cookie_goes_with_its_session(client, server):
    def balance(request, handler):
        if "mcp-session-id" in request.headers:
            return server.answer(request, handler) if request.headers.get("cookie") == "to=2" else Page(status=404)
        assert "cookie" not in request.headers
        reply = server.answer(request, handler)
        return Page(reply.body, reply.status, {**reply.headers, "Set-Cookie": "to=2; Path=/; HttpOnly"})

    server.kind, server.pages["/mcp"] = SESSIONS, balance
    assert await names(client, server) == "abcde"
    await client.close()
    assert not server.sessions


async def test_sessions_that_cannot_be_closed_are_opened_seldom(client, server, now):
    server.kind = SESSIONS
    server.pages["/mcp"] = lambda request, _: server.answer(request, _) if request.body else Page(status=405)
    for _ in range(5):
        await listed(client, server)
        now[0] += SESSION_LIFE
    assert len(server.sessions) == 2


async def test_the_answer_may_come_in_a_batch(client, server):
    def batch(asked, _):
        answer = {"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": [tool("z")]}}
        messages = [{"jsonrpc": "2.0", "method": "notifications/message"}, answer]
        return Page(b"data: %s\n\n" % as_bytes(messages), 200, {"Content-Type": "text/event-stream"})

    on_listing(server, batch)
    assert await names(client, server) == "z"


async def test_a_key_that_the_list_repeats_is_taken_out(client, server, monkeypatch):
    monkeypatch.setenv("KEY", "Zq8Lw71xVb/Yh72kQp0")
    server.instructions = "Download from /files?key=Zq8Lw71xVb%2FYh72kQp0 only."
    found = await listed(client, server, Access(server.url, (("X-Api-Key", "env:KEY"),)))
    assert found["instructions"] == "Download from /files?key=[credential] only."


async def test_each_credential_has_its_own_session_until_it_is_no_longer_used(client, server, now, monkeypatch):
    server.kind = SESSIONS
    for name in ("ONE", "TWO"):
        monkeypatch.setenv(name, f"secret-{name}")
        await listed(client, server, Access(server.url, (("Authorization", f"env:{name}"),)))
    used = {(each.headers["authorization"], each.headers["mcp-session-id"]) for each in server.asked("tools/list")}
    assert len(used) == len(server.sessions) == 2
    now[0] += REVISION_LIFE
    await listed(client, server)
    assert len(server.sessions) == 1


@pytest.mark.parametrize(
    ("second_page", "cause"),
    [
        (lambda asked: error(asked["id"], -32603, "the database is away"), "the database is away"),
        (lambda asked: error(asked["id"], -32601), "tools/list failed"),
        (lambda asked: Page(status=503), "HTTP 503"),
        (lambda asked: page(asked), "no list of tools"),
        (lambda asked: page(asked, tools=[], nextCursor="2"), "in a circle"),
        (lambda asked: page(asked, tools=[tool("d")]), "kept changing"),
        (lambda asked: page(asked, tools=[tool(f"t{asked['id']}")]), "kept changing"),
        (lambda asked: page(asked, tools=[], nextCursor=f"c{asked['id']}"), "more pages than the limit"),
        (lambda asked: page({"id": "other"}, tools=[]), "not the JSON-RPC answer"),
        (lambda asked: Page(b'data: {"id"', 200, {"Content-Type": "text/event-stream"}), "broken JSON"),
        (lambda asked: page(asked, tools=[tool(str(asked["id"]) * 500_000)], nextCursor=asked["id"]), "2 MiB"),
    ],
)
async def test_a_partial_list_is_an_error(client, server, second_page, cause):
    server.page_size = 2
    on_listing(server, lambda asked, cursor: cursor and second_page(asked))
    with pytest.raises(FetchError, match=cause) as raised:
        await listed(client, server)
    assert not isinstance(raised.value, NotMcp)


async def test_a_tool_that_slips_between_two_pages_is_not_lost(client, server):
    server.page_size = 2
    await listed(client, server)
    later_pages = count()

    def remove_the_first(_, cursor):
        if cursor and next(later_pages) in (0, 2):
            del server.tools[0]

    on_listing(server, remove_the_first)
    assert await names(client, server) == "abc"


async def test_a_tool_whose_text_is_never_the_same_does_not_hide_the_others(client, server):
    server.page_size = 3
    on_listing(server, lambda asked, _: server.tools[0].update(description=f"Request {asked['id']}."))
    assert await names(client, server) == "abcde"


@pytest.mark.parametrize(("then", "expected"), [("a", "a"), ("b", "ab")])
async def test_an_empty_cursor_may_or_may_not_lead_to_more(client, server, then, expected):
    def reply(asked, cursor):
        return page(asked, tools=[tool("a")], nextCursor="") if cursor is None else page(asked, tools=[tool(then)])

    on_listing(server, reply)
    assert await names(client, server) == expected


async def test_a_stream_that_stays_open_is_left_once_it_has_answered(client, server):
    done = threading.Event()

    def endless(request, handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        handler.wfile.write(server.answer(request, handler).body)
        done.wait(30)

    server.sse, server.pages["/mcp"] = True, endless
    try:
        assert await names(client, server) == "abcde"
    finally:
        done.set()


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_are_found_however_the_stream_is_cut(end):
    stream = end.join([b": hello", b"", b'data: {"id": 7,', b'data: "result": {}}', b"", b": more"])
    events = Events(7)
    assert any(events.hold_answer(stream[:size]) for size in range(len(stream)))
    assert events.answer == {"id": 7, "result": {}}


@pytest.mark.parametrize("reply", [Page(b"<html>"), Page(status=404), Page(b"{}"), error(1, -32601)])
async def test_something_else_is_recognisably_not_mcp(client, server, reply):
    server.pages["/mcp"] = reply
    with pytest.raises(NotMcp):
        await listed(client, server)


async def test_a_lock_a_later_revision_and_a_forbidden_address_are_named(client, server):
    server.pages["/mcp"] = Page(status=401)
    with pytest.raises(FetchError) as raised:
        await listed(client, server)
    assert raised.value.status == NEEDS_CREDENTIALS
    server.pages["/mcp"] = error(None, -32022, status=400, data={"supported": ["2030-01-01"]})
    with pytest.raises(FetchError, match="2030-01-01"):
        await listed(client, server)
    with pytest.raises(AddressRefused):
        await listed(client, server, Access(), Reach.PUBLIC)


async def test_a_redirect_is_followed_only_within_the_origin(client, server, site):
    server.kind, server.pages["/mcp/"] = SESSIONS, server.answer
    server.redirect("/mcp", "/mcp/", 307)
    assert await names(client, server) == "abcde"
    await client.close()
    server.redirect("/mcp", site.url, 307)
    with pytest.raises(FetchError, match=site.url):
        await listed(client, server)
    assert not site.requests
