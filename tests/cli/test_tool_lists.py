"""show, lint and diff on tool lists, and diff with the needs of an export."""

import pytest

from cardwatch_tui.drawing.changes import change_lines
from tests.support.cards import card_v1, save, skill
from tests.support.tools import closing, tool, tool_list

EXPORT = """
[peers.tides]
address = "https://tides.test/mcp"
[peers.idle]
address = "https://idle.test"
[[needs]]
agent = "desk"
peer = "tides"
skill = "b"
version = "1"
[[needs]]
agent = "yard"
peer = "tides"
skill = "d"
[[needs]]
agent = "quay"
peer = "other"
"""
NEEDS = ("diff", "old.json", "new.json", "--needs", "peers.toml", "--peer")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "old.json", closing(""))
    save(tmp_path / "new.json", closing("abc"))
    (tmp_path / "peers.toml").write_text(EXPORT)


def test_show_and_lint_read_a_list_and_point_into_it_as_saved(cardwatch, tmp_path):
    assert cardwatch("show", "old.json", "--json").json[0]["dialect"] == "mcp"
    tools = [tool("high tide", description="You are a tide table."), {"name": "b", "inputSchema": {"type": "array"}}]
    save(tmp_path / "saved.json", {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}})
    (linted,) = cardwatch("lint", "saved.json", "--json", code=1).json
    assert [(each["rule"], each["path"]) for each in linted["findings"]] == [
        ("invalid-member", "/result/tools/1/inputSchema/type"),
        ("tool-name", "/result/tools/0/name"),
        ("no-description", "/result/tools/1"),
    ]


def test_a_page_is_not_compared(cardwatch, tmp_path):
    save(tmp_path / "page.json", tool_list(tool("a"), nextCursor="2"))
    result = cardwatch("diff", "old.json", "page.json", code=2)
    assert "one page" in result.err and "removed" not in result.out


@pytest.mark.parametrize(("form", "mark"), [("text", "witness: "), ("markdown", "```json"), ("github", "witness: ")])
def test_each_format_has_a_witness_for_each_tool_and_names_who_is_hit(cardwatch, home, form, mark):
    out = cardwatch(*NEEDS, "tides", "--format", form, code=1).out
    assert (out.count("input-narrowed"), out.count(mark)) == (1, 3)
    assert "desk" in out and "yard" not in out and "quay" not in out
    assert not home.exists()


def test_the_dashboard_draws_a_witness_for_each_tool(registry):
    (comparison,) = registry.documents.diff("old.json", "new.json")
    lines = ["".join(text for text, _ in line) for line in change_lines(comparison.changes, 80)]
    assert [line.split()[1] for line in lines if line.startswith("    - ")] == ["a", "b", "c"]
    assert sum(line.startswith("      ▏{") for line in lines) == 3


def test_only_what_can_hurt_affects_anyone(cardwatch, tmp_path):
    def affects(new, peer="tides"):
        save(tmp_path / "new.json", new)
        return {each["rule"]: each["affects"] for each in cardwatch(*NEEDS, peer, "--json", code=1).json[0]["changes"]}

    save(tmp_path / "old.json", card_v1(skill("b"), skill("d")))
    assert affects(card_v1(skill("b"), description="Boats.")) == {
        "skill-removed": ["yard"],
        "version-not-bumped": ["yard"],
        "card-reworded": [],
    }
    assert affects(card_v1(skill("b"), skill("d"), version="2.0.0"))["version-unwanted"] == ["desk"]
    assert affects(card_v1(skill("b")), "idle")["skill-removed"] == []


def test_needs_that_cannot_be_read_are_an_error(cardwatch, tmp_path):
    assert "did you mean 'tides'" in cardwatch(*NEEDS, "tide", code=2).err
    assert "go together" in cardwatch(*NEEDS[:-1], code=2).err
    (tmp_path / "peers.toml").write_text(EXPORT + 'skil = "a"\n')
    assert "need 3" in cardwatch(*NEEDS, "tides", code=2).err
    (tmp_path / "peers.toml").write_text(EXPORT.replace('"desk"', '""'))
    assert "need 1: a need names the agent" in cardwatch(*NEEDS, "tides", code=2).err


def test_an_export_that_powershell_wrote_is_read_and_a_mistyped_skill_is_named(cardwatch, tmp_path):
    (tmp_path / "peers.toml").write_text(EXPORT.replace('"d"', '"dd"'), encoding="utf-16")
    result = cardwatch(*NEEDS, "tides", code=1)
    assert "hits: desk" in result.out
    assert result.err == "warning: yard needs 'dd', which neither card has (did you mean 'd'?)\n"
