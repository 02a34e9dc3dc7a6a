import asyncio
import json

from cardwatch.changes.needs import Need
from tests.support.cards import arguments, capability_list, card_v1, skill
from tests.support.dashboard import booking, dashboard
from tests.support.mcp import McpServer, tool
from tests.support.servers import Page


async def test_search_finds_skills_by_prefix_whatever_the_punctuation(registry, peers):
    await peers.add("ferries")
    await peers.add("words", card_v1(skill("translate-text", description="Renders C++ manuals in Welsh.")))
    async with dashboard(registry) as operator:
        await operator.press("4")
        await operator.see("Skills 3")
        await operator.type('/"transl-te (wel')
        await operator.see("Skills 1", "words · translate-text")
        await operator.type(" zzz")
        await operator.see("Nothing matches")
        await operator.press("escape")
        await operator.see("Skills 3")
        await operator.type("/manual")
        await operator.see("Skills 1")
        await operator.press("enter", "v")
        await operator.until(lambda: "Peers 2" in operator.text and "words" in operator.cursor_row)


async def test_needs_are_coloured_by_what_hits_them_and_can_be_edited(registry, peers):
    await peers.add("ferries")
    registry.needs.declare(Need("planner", "ferries", "book", samples=({"seats": 1},)))
    registry.needs.declare(Need("admin", "ferries", "cancel"))
    await peers.change("ferries", booking(most=4))
    async with dashboard(registry) as operator:
        await operator.press("5")
        await operator.see("planner → ferries", "Sample request")
        assert operator.order_of("planner", "breaking", "admin", "ok") == ["planner", "breaking", "admin", "ok"]
        await operator.press("e")
        await operator.see("Scopes held")
        await operator.type("read")
        await operator.press("enter")
        await operator.see("holds read, 1 sample")
        await operator.press("j", "x")
        await operator.see("Remove this need?")
        await operator.press("y")
        await operator.see("Needs 1")
        assert registry.needs.all() == [Need("planner", "ferries", "book", ("read",), samples=({"seats": 1},))]


async def test_a_skill_is_called_only_with_a_valid_request_and_approval(registry, peers, site):
    refund = {
        "id": "refund",
        "mode": "sync",
        "requiresApproval": True,
        "inputSchema": arguments("cents", cents={"type": "integer", "minimum": 1}),
        "outputSchema": arguments("receipt", receipt={"type": "string"}),
    }
    site.pages["/a2a"] = Page(json.dumps({"status": "completed", "output": {"receipt": 7}}).encode())
    await peers.add("till", capability_list(refund, endpoint=f"{site.url}/a2a", auth=[]))
    async with dashboard(registry) as operator:
        await operator.press("4")
        await operator.see("till · refund")
        await operator.press("t")
        await operator.see("The request fits the schema", "curl ")
        operator.app.screen.editor.load_text('{"cents": 0}')
        await operator.press("ctrl+s")
        await operator.see("Send it anyway?", "does not fit the schema")
        await operator.press("enter")
        await operator.lose("Send it anyway?")
        operator.app.screen.editor.load_text('{"cents": 250}')
        for answer in ("escape", "y"):
            await operator.press("ctrl+s")
            await operator.see("Approve this call?")
            assert not site.requests_for("/a2a")
            await operator.press(answer)
            await operator.lose("Approve this call?")
        await operator.see("✓ completed", "does not fit the output schema", '"receipt": 7')
        (request,) = site.requests_for("/a2a")
        assert b'"cents":250' in request.body.replace(b" ", b"")


async def test_the_witness_of_an_alert_can_be_sent_and_words_come_back_as_lines(registry, peers, site):
    def till(most):
        cents = arguments("cents", cents={"type": "integer", "maximum": most})
        return capability_list(
            {"id": "refund", "mode": "sync", "inputSchema": cents}, endpoint=f"{site.url}/a2a", auth=[]
        )

    site.pages["/a2a"] = Page(json.dumps("Paid.\nGood [b]bye\x1b").encode())
    await peers.add("till", till(9))
    await peers.change("till", till(8))
    async with dashboard(registry) as operator:
        await operator.press("2")
        await operator.see("Witness")
        await operator.press("t")
        await operator.see("does not fit the schema")
        await operator.press("ctrl+s")
        await operator.see("Send it anyway?")
        assert not site.requests_for("/a2a")
        await operator.press("y")
        await operator.see("✓ completed", "│ Paid. ", "│ Good [b]bye")
        assert "\x1b" not in operator.text
    (request,) = site.requests_for("/a2a")
    assert json.loads(request.body)["input"] == {"cents": 9}


async def test_an_endpoint_that_nobody_approved_is_called_only_after_a_question(registry, peers, site):
    site.pages["/new"] = Page(json.dumps({"status": "completed", "output": {}}).encode())
    await peers.add("till", capability_list("refund", endpoint=f"{site.url}/old", auth=[]))
    await peers.change("till", capability_list("refund", endpoint=f"{site.url}/new", auth=[]))
    async with dashboard(registry) as operator:
        await operator.press("4")
        await operator.see("till · refund")
        await operator.press("t")
        await operator.see("nobody has approved")
        for answer in ("escape", "y"):
            await operator.press("ctrl+s")
            await operator.see("Use this endpoint?")
            assert not site.requests_for("/new")
            await operator.press(answer)
            await operator.lose("Use this endpoint?")
        await operator.see("✓ completed")
        assert len(site.requests_for("/new")) == 1


async def test_plain_words_are_sent_and_a_question_is_answered(registry, peers, site):
    def reply(request, _):
        state, text = ("completed", "Booked.") if b"Monday" in request.body else ("input-required", "Which day?")
        task = {"id": "t1", "status": {"state": state, "message": {"parts": [{"text": text}]}}}
        return Page(json.dumps({"result": {"task": task}}).encode())

    site.pages["/a2a"] = reply
    await peers.add("desk", card_v1(skill("chat", inputModes=["text/plain"], examples=[]), endpoint=f"{site.url}/a2a"))
    async with dashboard(registry) as operator:
        await operator.press("4")
        await operator.see("desk · chat")
        await operator.press("t")
        await operator.see("The request is plain words")
        for words, shown in (("Ferry", "Type your answer"), ("Monday", "✓ completed")):
            await operator.type(words)
            await operator.press("ctrl+s")
            await operator.see(shown)
    sent = [json.loads(each.body)["params"]["message"] for each in site.requests_for("/a2a")]
    assert [(each["parts"], each.get("taskId")) for each in sent] == [
        ([{"text": "Ferry"}], None),
        ([{"text": "Monday"}], "t1"),
    ]


async def test_a_tool_that_may_write_is_tried_after_a_question(registry):
    with McpServer(tools=[tool("book", "port")]) as server:
        await asyncio.to_thread(registry.peers.add, server.address, "ferries")
        async with dashboard(registry) as operator:
            await operator.press("4")
            await operator.see("ferries · book")
            await operator.press("t")
            await operator.see("The request fits the schema")
            await operator.press("ctrl+s")
            await operator.see("Approve this call?")
            assert not server.asked("tools/call")
            await operator.press("y")
            await operator.see("✓ completed", "done")


async def test_a_tool_that_is_no_longer_read_only_is_not_tried_unasked(registry):
    with McpServer(tools=[tool("find", annotations={"readOnlyHint": True})]) as server:
        await asyncio.to_thread(registry.peers.add, server.address, "ferries")
        server.tools = [tool("find")]
        async with dashboard(registry) as operator:
            await operator.press("4")
            await operator.see("ferries · find")
            await operator.press("t")
            await operator.see("The request fits the schema")
            await operator.press("ctrl+s")
            await operator.see("no longer lists find")
            assert not server.asked("tools/call")


async def test_a_tool_has_no_callback_and_a_preview_does_not_speak_of_sending(registry):
    with McpServer(tools=[tool("book", "port")]) as server:
        await asyncio.to_thread(registry.peers.add, server.address, "ferries")
        async with dashboard(registry) as operator:
            await operator.press("4")
            await operator.see("ferries · book")
            await operator.press("t")
            await operator.see("The request fits the schema")
            operator.app.screen.editor.load_text('{"port": null}')
            await operator.see('port: null is not of type "string"')
            assert "Callback URL" not in operator.text and "was sent" not in operator.text
            await operator.press("ctrl+s")
            await operator.see("Send it anyway?")


async def test_a_skill_that_posts_its_result_back_is_offered_a_callback(registry, peers, site):
    await peers.add("till", capability_list({"id": "refund", "mode": "async"}, endpoint=f"{site.url}/a2a", auth=[]))
    async with dashboard(registry) as operator:
        await operator.press("4")
        await operator.see("till · refund")
        await operator.press("t")
        await operator.see("Callback URL")
