"""Passing over what an edit cannot have touched must change no verdict."""

import copy
import random

from cardwatch.cards.layout import same_layout
from cardwatch.changes import compare
from cardwatch.errors import NotACard
from cardwatch.proofs.schemas import prove
from tests.support.cards import card_v1, skill, snapshot
from tests.support.mutations import RICH_CARDS, places

VALUES = ["", "other", "https://elsewhere.test/a", 1, True, None, [], ["other"], [1], {}]


def test_only_wording_and_plain_skills_leave_the_layout_as_it_was():
    old = snapshot(card_v1("a", "b")).card
    assert same_layout(old, snapshot(card_v1("a", skill("c", tags=[]), version="2.0.0")).card)
    for edited in (
        card_v1("a", "b", version=2),
        card_v1("a", skill("b", url="/b")),
        card_v1("a", skill("b", tags="x")),
    ):
        assert not same_layout(old, snapshot(edited).card)


def test_cards_of_one_layout_compare_as_they_would_in_full(monkeypatch):
    monkeypatch.setattr(compare, "same_layout", lambda *_: False)
    generator, alike = random.Random(1), []
    for card in RICH_CARDS * 60:
        edited = copy.deepcopy(card)
        parent, key = generator.choice(list(places(edited)))
        parent[key] = generator.choice(VALUES)
        try:
            old, new = snapshot(card), snapshot(edited)
        except NotACard:
            continue
        if same_layout(old.card, new.card):
            alike.append((old, new, compare.compare_content(old, new, prove)))
    monkeypatch.undo()
    assert len(alike) > 10
    assert [compare.compare_content(old, new, prove) for old, new, _ in alike] == [found for _, _, found in alike]
