"""Labelled schema pairs, as the input of a skill and reversed as its output."""

import json

import pytest

from cardwatch.changes.compare import compare_content
from cardwatch.changes.rules import RULES, Level
from cardwatch.proofs.schemas import prove
from tests.support.cards import card_v1, skill, snapshot
from tests.support.schemas import is_valid


def schema_changes(pair, side):
    schemas = (pair["old"], pair["new"]) if side == "input" else (pair["new"], pair["old"])
    old, new = (snapshot(card_v1(skill("book", **{f"{side}Schema": schema}))) for schema in schemas)
    return [change for change in compare_content(old, new, prove) if RULES[change.rule].area != "version"]


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize(("corpus", "share"), [("tools", 0.99), ("suite", 0.97)])
def test_breaks_have_witnesses_and_safe_pairs_are_quiet(shared_data, corpus, share, side):
    witnessed, quiet = [], []
    for line in (shared_data / "schema-pairs" / f"{corpus}.jsonl").read_text().splitlines():
        pair = json.loads(line)
        changes = schema_changes(pair, side)
        alerts = [change for change in changes if change.level.at_least(Level.REVIEW)]
        witnesses = [change.witness for change in changes if change.proved]
        assert all(is_valid(pair["old"], each) and not is_valid(pair["new"], each) for each in witnesses), pair["id"]
        if side == "output" and pair["kind"] == "property-removed-from-closed" and not alerts:
            assert {change.rule for change in changes} == {"output-field-added"}, pair["id"]
        elif pair["narrowed"]:
            assert alerts or any(change.rule == "input-field-added" for change in changes), pair["id"]
            witnessed.append(bool(witnesses))
        elif pair["narrowed"] is False:
            assert all(change.level is Level.REVIEW for change in alerts), pair["id"]
            quiet.append(all(change.rule.endswith("-field-removed") for change in alerts))
        elif pair["kind"] == "optional-property-added":
            assert not witnesses, pair["id"]
    assert sum(witnessed) / len(witnessed) >= share
    assert sum(quiet) / len(quiet) >= 0.98
