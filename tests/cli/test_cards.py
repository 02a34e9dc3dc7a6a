"""The commands that read cards: show, history, diff, lint, verify and rules."""

import json
import subprocess
import sys

import pytest

from cardwatch_tui.drawing.card import card_lines
from cardwatch_tui.wording import card_facts
from tests.support.cards import ENDPOINT, arguments, card_v03, card_v1, save, skill, snapshot
from tests.support.servers import JWKS
from tests.support.signing import key_set, make_key, sdk_signed, signed


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, document):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save(tmp_path / name, document)
        return name

    return write


def booking(most):
    return card_v1(skill("book", inputSchema=arguments("seats", seats={"type": "integer", "maximum": most})))


def test_show_reads_the_good_files_names_the_bad_and_leaves_no_home(cardwatch, files, home):
    result = cardwatch("show", files("a.json", card_v03()), files("b.json", {}), "c.json", "--json", code=2)
    (card,) = result.json
    assert (card["name"], card["dialect"], card["version"], card["available"], card["trust"]) == (
        "a.json",
        "0.3",
        "1.2.0",
        True,
        "unsigned",
    )
    assert ([each["url"] for each in card["endpoints"]], [each["id"] for each in card["skills"]]) == (
        [ENDPOINT],
        ["book", "cancel"],
    )
    assert [line.split(":")[1] for line in result.err.splitlines()] == [" b.json is not a card", " cannot read c.json"]
    assert not home.exists()


def test_stored_revisions_can_be_listed_shown_and_compared(cardwatch, site, files):
    cardwatch("add", site.put(card_v1()), "--name", "ferries")
    url = site.put(card_v1("book", version="2.0.0"))
    cardwatch("poll")
    history = cardwatch.json("history", "ferries")
    assert [(each["revision"], each["level"], each["baseline"]) for each in history] == [
        (2, "breaking", False),
        (1, "none", True),
    ]
    assert [len(each["skills"]) for each in history] == [1, 2]
    assert cardwatch("show", "ferries@1", "--raw").out == json.dumps(card_v1())
    assert "Does book." in cardwatch("show", "ferries").out
    for new in ("ferries@2", "ferries", url, files("new.json", card_v1("book"))):
        assert "skill cancel was removed" in cardwatch("diff", "ferries@1", new, code=1).out
    assert "no revision 7" in cardwatch("show", "ferries@7", code=2).err


@pytest.mark.parametrize(
    ("new", "options", "level", "code"),
    [
        (card_v1(), [], "none", 0),
        (card_v1("book", "cancel", "tip"), [], "minor", 0),
        (card_v1("book", "cancel", "tip"), ["--fail-on", "minor"], "minor", 1),
        (card_v1(name="Other"), [], "review", 1),
        (card_v1(name="Other"), ["--fail-on", "breaking"], "review", 0),
        (card_v1("book"), ["--fail-on", "never"], "breaking", 0),
    ],
)
def test_diff_exits_1_from_review_up_unless_told_otherwise(cardwatch, files, new, options, level, code):
    (found,) = cardwatch(
        "diff", files("old.json", card_v1()), files("new.json", new), "--json", *options, code=code
    ).json
    assert (found["name"], found["level"]) == ("new.json", level)


def test_diff_carries_the_witness_in_every_format(cardwatch, files):
    pair = files("old.json", booking(120)), files("new,1.json", booking(99))
    change = cardwatch("diff", *pair, "--json", code=1).json[0]["changes"][0]
    assert 99 < change["witness"]["seats"] <= 120
    assert "`seats`: maximum 120 -> 99" in change["summary"]
    witness = json.dumps(change["witness"])
    assert f"witness: {witness}" in cardwatch("diff", *pair, code=1).out
    assert "```json\n{\n" in cardwatch("diff", *pair, "--format", "markdown", code=1).out
    annotation = cardwatch("diff", *pair, "--format", "github", code=1).out.splitlines()[0]
    assert annotation.startswith("::error file=new%2C1.json,title=breaking input-narrowed::")
    assert annotation.endswith(witness)


def test_two_folders_are_paired_by_file_name(cardwatch, files):
    for name, document in {"same": card_v1(), "edited": card_v1(), "gone": card_v1(), "schema": arguments()}.items():
        files(f"old/{name}.json", document)
    for name, document in {
        "same": card_v1(),
        "edited": card_v1("book"),
        "new": card_v1(),
        "schema": arguments(),
    }.items():
        files(f"new/{name}.json", document)
    levels = {each["name"]: each["level"] for each in cardwatch("diff", "old", "new", "--json", code=1).json}
    assert levels == {"edited.json": "breaking", "gone.json": "breaking", "new.json": "minor", "same.json": "none"}
    files("new/same.json", {"error": "oops"})
    assert "same.json is not a card" in cardwatch("diff", "old", "new", code=2).err


def test_files_stay_offline_unless_fetch_is_passed(cardwatch, files, site):
    def referring(name, schema):
        return files(f"{name}.json", card_v1(skill("book", inputSchema={"$ref": site.put(schema, f"/{name}")})))

    pair = (
        referring("old", arguments(port={"type": "string"})),
        referring("new", arguments("port", port={"type": "string"})),
    )
    assert cardwatch.json("diff", *pair)[0]["level"] == "review"
    cardwatch("lint", *pair)
    assert site.requests == []
    assert cardwatch.json("diff", *pair, "--fetch")[0]["level"] == "breaking"


def test_lint_exits_1_on_a_finding(cardwatch, files):
    assert cardwatch("lint", files("good.json", card_v1()), "--json").json == [{"name": "good.json", "findings": []}]
    (bad,) = cardwatch("lint", files("bad.json", card_v03(endpoint="http://0.0.0.0")), "--json", code=1).json
    assert [finding["rule"] for finding in bad["findings"]] == ["listen-address"]


def test_verify_names_what_is_unsigned_for_files_and_for_peers(cardwatch, files, site):
    key = make_key("one")
    keys = files("keys.json", key_set(key))
    cardwatch("verify", files("whole.json", signed(card_v1(), key)), "--jwks", keys)
    partial = sdk_signed(card_v1(), key) | {"available": False}
    site.put(key_set(key), JWKS)
    cardwatch("add", site.put(partial), "--name", "ferries")
    found = cardwatch.json("verify", files("part.json", partial), "--jwks", keys) + cardwatch.json("verify", "ferries")
    assert [(each["trust"], each["unsigned_paths"]) for each in found] == [("partial", ["/available"])] * 2
    assert "--jwks" in cardwatch("verify", "whole.json", code=1).out
    assert "not a key set" in cardwatch("verify", "whole.json", "--jwks", "part.json", code=2).err


def test_a_mistyped_scheme_reads_no_local_file(cardwatch, files, tmp_path):
    files("card.json", card_v1())
    for address in (f"file://{tmp_path}/card.json", "htp://x/card.json"):
        assert "not an http(s) URL" in cardwatch("show", address, code=2).err


def test_rules_lists_the_table(cardwatch):
    assert {"rule": "skill-removed", "level": "breaking"}.items() <= cardwatch.json("rules")[0].items()
    assert "listen-address" in cardwatch("rules", "--lint").out


def test_a_schema_file_beside_the_card_is_compared_but_none_outside_its_folder(cardwatch, files):
    files("outside.json", arguments("secret"))
    for folder, required in (("old", []), ("new", ["port"])):
        references = {"inputSchema": {"$ref": "./in.json"}, "outputSchema": {"$ref": "%2e%2e/outside.json"}}
        files(f"{folder}/card.json", card_v1(skill("book", **references)))
        files(f"{folder}/in.json", arguments(*required, port={"type": "string"}))
    for pair in (["old", "new"], ["old/card.json", "new/card.json"]):
        assert [each["level"] for each in cardwatch("diff", *pair, "--json", code=1).json] == ["breaking"]
    assert "secret" not in cardwatch("show", "new/card.json", "--json").out


def test_show_and_the_dashboard_list_the_same_facts(cardwatch, files):
    document = card_v1(documentationUrl="https://docs.test/desk", provider={"organization": "Harbour Ltd"})
    shown = " ".join(cardwatch("show", files("a.json", document)).out.split())
    card = snapshot(document).card
    drawn = " ".join("".join(text for line in card_lines(card, 200) for text, _ in line).split())
    facts = [f"{label} {value}" for label, value in card_facts(card) if value]
    assert all(fact in shown and fact in drawn for fact in facts)
    assert "https://docs.test/desk" in shown and "Harbour Ltd" in shown


def test_verifying_an_eddsa_signature_prints_no_warning(files):
    key = make_key("k1", "EdDSA")
    card, keys = files("a.json", signed(card_v1(), key)), files("keys.json", key_set(key))
    command = [sys.executable, "-m", "cardwatch_tui", "verify", card, "--jwks", keys]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_no_cell_of_a_report_is_a_formula_even_where_semicolons_split_it(cardwatch, site):
    cardwatch("add", site.put(card_v1(name="=1;=2; @x")))
    assert "\"'=1;'=2;' @x\"" in cardwatch("report", "--format", "csv").out
