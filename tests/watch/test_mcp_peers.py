import pytest

from tests.support.cards import card_v1
from tests.support.commands import eventually
from tests.support.mcp import KINDS, SESSIONS, McpServer, error, tool
from tests.support.servers import CARD, Page, as_bytes
from tests.watch.conftest import Peer


@pytest.fixture
def server():
    with McpServer(SESSIONS, page_size=1) as started:
        yield started


@pytest.mark.parametrize("kind", KINDS)
def test_a_server_is_watched_through_a_breaking_release(registry, kind):
    with McpServer(kind, sse=True) as server:
        assert registry.peers.add(server.address, "ferries").agent.dialect == "mcp"
        peer = Peer(registry, server)
        assert (peer.poll(2), len(peer.history), registry.agents.snapshot("ferries").source) == ([], 1, "mcp")
        server.tools = [tool("book", "port", "day")]
        peer.poll()
        assert {(each.change.level, each.change.skills) for each in peer.alerts} == {
            ("breaking", ("book",)),
            ("breaking", ("cancel",)),
        }
        assert (server.sessions, server.asked("tools/call")) == (set(), [])


def test_a_partial_listing_is_a_failed_poll(registry, server):
    registry.peers.add(server.address, "ferries")
    server.intercept = lambda message: message.get("params", {}).get("cursor") and error(message["id"], -32603)
    peer = Peer(registry, server)
    assert (peer.poll(3), peer.agent.skill_count) == (["peer-down"], 2)
    server.intercept = lambda _: Page(status=401)
    peer.poll()
    assert peer.agent.status == "needs-credentials"


def test_commands_take_the_url_and_leave_no_session(cardwatch, server):
    assert cardwatch.json("show", server.address)[0]["dialect"] == "mcp"
    assert cardwatch.json("lint", server.address)[0]["findings"] == []
    assert "MCP server, 2 tools" in cardwatch("add", server.address, "--name", "ferries").out
    assert cardwatch.json("list")[0]["dialect"] == "mcp"
    server.tools.pop()
    assert "cancel" in cardwatch("diff", "ferries", server.address, code=1).out
    assert server.sessions == set()


def test_a_locked_server_needs_credentials_whatever_card_its_host_has(cardwatch, server):
    server.put(card_v1())
    server.intercept = lambda _: Page(status=401)
    assert "needs-credentials" in cardwatch("add", server.address, code=2).err


def test_a_card_for_that_address_wins_but_an_index_page_or_another_agents_card_does_not(registry, server):
    server.put(card_v1())
    index = Page(as_bytes({"name": "Ferry API", "description": "See /docs.", "version": "1", "url": server.url}))
    server.pages["/api"] = lambda request, _: index if request.method == "GET" else server.answer(request, _)
    assert registry.peers.add(server.url + "/api", "a").agent.dialect == "mcp"
    assert registry.peers.add(server.address, "b").agent.dialect == "mcp"
    server.put(card_v1(), f"/mcp{CARD}")
    assert registry.peers.add(server.address, "c").agent.dialect == "1.0"


def test_the_engine_reuses_a_session_and_closes_it_at_its_end(cardwatch, server):
    cardwatch("add", server.address, "--every", "1s")
    server.requests.clear()
    engine = cardwatch.start("run", "--listen", "127.0.0.1:0")
    eventually(lambda: len(server.asked("tools/list")) >= 3)
    assert len(server.sessions) == len(server.asked("initialize")) == 1
    engine.terminate()
    engine.wait()
    assert server.sessions == set()


def test_an_empty_listing_counts_only_once_it_lasts(registry, server):
    registry.peers.add(server.address, "ferries")
    peer, tools, server.tools = Peer(registry, server), server.tools, []
    assert peer.poll(2) == []
    server.tools = tools
    assert (peer.poll(), len(peer.history)) == ([], 1)
    server.tools = []
    assert peer.poll(3) == peer.poll() == ["skill-removed"] * 2
