import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from cardwatch.cards.lint import lint_card
from cardwatch.errors import NotACard
from cardwatch.text import visible
from cardwatch.trust.verify import verify
from cardwatch_tui.cli.views import card_json, say_card
from cardwatch_tui.reports import changes_markdown, github_annotation
from tests.support.cards import snapshot
from tests.support.mutations import RICH_CARDS, damaged, shuffled, snake_cased
from tests.support.signing import make_key, public_keys, signed

KEY = make_key("one")
KEYS = public_keys(KEY)
SIGNED = [signed(card, KEY) for card in RICH_CARDS]


@given(st.sampled_from(RICH_CARDS), st.randoms(use_true_random=False), st.booleans())
def test_a_card_against_its_respelling_is_quiet(compare_cards, card, generator, snake):
    snake = snake and "url" not in card  # the 0.3 members have only one spelling
    respelled = shuffled(snake_cased(card) if snake else card, generator)
    assert {each.level for each in compare_cards(card, respelled)} <= {"cosmetic"}


def test_a_real_card_against_itself_reordered_is_quiet(compare_cards, shared_data):
    generator = random.Random(1)
    for path in sorted((shared_data / "cards").iterdir()):
        card = json.loads(path.read_bytes())
        assert {each.level for each in compare_cards(card, shuffled(card, generator))} <= {"cosmetic"}, path.name


@settings(max_examples=200)
@given(st.sampled_from(SIGNED).flatmap(lambda card: st.tuples(st.just(card), damaged(card))))
def test_a_damaged_card_is_read_verified_compared_and_shown_or_else_refused(compare_cards, capsys, pair):
    original, mutant = pair
    try:
        read = snapshot(mutant)
    except NotACard:
        return
    verdict = verify(read.card, KEYS)
    if verdict.trust == "verified":
        assert {each.level for each in compare_cards(original, mutant)} <= {"cosmetic"}
    assert compare_cards(mutant, mutant) == []
    changes = compare_cards(original, mutant) + compare_cards(mutant, original)
    assert "comparison-failed" not in {each.rule for each in changes}
    json.dumps(
        [card_json("x", read), *(each.to_json() for each in changes), [each.message for each in lint_card(read.card)]]
    )
    say_card("x", read)
    shown = "\n".join(
        [capsys.readouterr().out, *changes_markdown(changes), *(github_annotation("x", c) for c in changes)]
    )
    assert visible(shown, multiline=True) == shown
