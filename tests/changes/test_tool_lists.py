"""What is no change to a tool list, and what only its clients mind."""

from itertools import permutations

import pytest

from cardwatch.changes.compare import compare
from cardwatch.changes.snapshot import MCP_SOURCE
from cardwatch.proofs.schemas import prove
from tests.support.cards import snapshot
from tests.support.tools import tool, tool_list

TOOLS = [tool("a"), tool("b")]


def rules(old, new):
    return [each.rule for each in compare(snapshot(old), snapshot(new), prove)]


def test_another_shape_order_protocol_or_version_is_no_change():
    whole = tool_list(*TOOLS, instructions="Ports go by name.", version="1.2.0")
    shapes = [
        TOOLS,
        {"tools": TOOLS[::-1]},
        {"jsonrpc": "2.0", "id": 7, "result": {"tools": TOOLS, "ttlMs": 5}},
        {"server": {key: value for key, value in whole.items() if key != "tools"}, "tools": TOOLS},
        whole,
        tool_list(*TOOLS, instructions="Ports go by name.", version="0.1.0", protocol="2026-07-28"),
        tool_list(*TOOLS, instructions="Ports go by name.", version=""),
    ]
    assert [rules(old, new) for old, new in permutations(shapes, 2)] == [[]] * 42


@pytest.mark.parametrize(
    "members",
    [
        {"inputSchema": {"properties": {}}},
        {"inputSchema": None},
        {"inputSchema": {"type": "object", "properties": {"port": True}}},
        {"outputSchema": {"type": "array"}},
        {"description": 5},
        {"icons": ["tide.png"]},
    ],
)
def test_one_tool_for_which_clients_refuse_the_list_is_not_quiet(members):
    spoiled = [*TOOLS, tool("c") | members]
    assert rules(TOOLS, spoiled) == ["spelling-unaccepted", "skill-added"]
    assert rules(spoiled, [*spoiled, tool("d") | members]) == ["skill-added"]


def test_a_null_that_a_server_starts_to_send_is_not_quiet():
    old, new = (snapshot(tools, source=MCP_SOURCE) for tools in (TOOLS, [each | {"title": None} for each in TOOLS]))
    assert [each.rule for each in compare(old, new, prove)] == ["spelling-unaccepted"]
    more = snapshot([each | {"title": None, "icons": None} for each in TOOLS], source=MCP_SOURCE)
    assert compare(new, more, prove) == []


def test_the_nulls_of_a_list_saved_from_an_sdk_are_no_fault():
    assert rules(TOOLS, [each | dict.fromkeys(("title", "outputSchema", "icons")) for each in TOOLS]) == []


@pytest.mark.parametrize(
    ("argument", "dropped"),
    [
        ({"type": "string", "x-mcp-header": "Region"}, False),
        ({"properties": {"x-mcp-header": {"type": "integer", "x-mcp-header": "Zone"}}}, False),
        ({"type": "string", "x-mcp-header": "Home Region"}, True),
        ({"type": "number", "x-mcp-header": "Region"}, True),
        ({"items": {"type": "string", "x-mcp-header": "Region"}}, True),
        ({"type": "string", "x-mcp-header": "TIDE"}, True),
    ],
)
def test_a_new_argument_whose_header_makes_clients_drop_the_tool_is_not_quiet(argument, dropped):
    tide = {"type": "string", "x-mcp-header": "Tide"}
    found = rules([tool("a", tide=tide)], [tool("a", tide=tide, region=argument)])
    assert found == ["spelling-unaccepted"] * dropped + ["input-field-added"]


def test_hints_under_a_name_that_clients_do_not_know_are_lost():
    hints = {"readOnlyHint": True}
    assert "hints-worsened" in rules([tool("a", annotations=hints)], [tool("a") | {"Annotations": hints}])


def test_a_break_is_not_held_against_the_version_and_a_name_is_wording():
    assert rules(tool_list(*TOOLS, version="1.2.0"), tool_list(TOOLS[0], version="1.2.1")) == ["skill-removed"]
    assert rules(tool_list(*TOOLS), tool_list(*TOOLS, name="tides-fastmcp")) == ["card-reworded"]
