"""Edits that look like wording, after which an official client no longer reaches the agent."""

import copy

import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3.types import AgentCard as LegacyCard
from a2a.compat.v0_3.versions import is_legacy_version
from google.protobuf.json_format import ParseError
from pydantic import ValidationError

from cardwatch.changes.change import serious
from tests.support.cards import card_v03, card_v1, skill
from tests.support.mutations import places


@pytest.mark.parametrize("value", [..., "other", [1]])
def test_an_edit_after_which_the_03_sdk_refuses_a_card_is_never_quiet(compare_cards, value):
    flows = {"clientCredentials": {"tokenUrl": "https://id.harbour.test/token", "scopes": {}}}
    card = card_v03(
        "book",
        provider={"organization": "Harbour", "url": "https://harbour.test"},
        iconUrl="/icon.png",
        capabilities={"streaming": "True"},  # the 1.0 SDK refuses it already
        securitySchemes={"oauth": {"type": "oauth2", "flows": flows}},
    )
    del card["protocolVersion"]
    LegacyCard.model_validate(card)
    for index in range(len(list(places(card)))):
        edited = copy.deepcopy(card)
        parent, key = list(places(edited))[index]
        if value is ...:
            del parent[key]
        else:
            parent[key] = value
        found = serious(compare_cards(card, edited))
        try:
            LegacyCard.model_validate(edited)
        except ValidationError:
            assert found, key
        else:
            assert not any("0.3 clients now" in each.summary for each in found), key


@pytest.mark.parametrize("label", ["1.0.0", "v1.0", "1.0.2+build.7", "1.0.0-rc1", "1.0-draft", "1.0.x"])
def test_a_protocol_label_is_quiet_only_if_the_sdk_still_takes_it_for_10(compare_cards, label):
    card = card_v1()
    card["supportedInterfaces"][0]["protocolVersion"] = label
    try:
        ClientFactory(ClientConfig()).create(parse_agent_card(copy.deepcopy(card)))
        works = not is_legacy_version(label)
    except ValueError:
        works = False
    assert [each.rule for each in serious(compare_cards(card_v1(), card))] == ([] if works else ["spelling-unaccepted"])


@pytest.mark.parametrize(("layout", "rules"), [(card_v03, ["spelling-unaccepted"]), (card_v1, [])])
def test_a_new_skill_needs_its_tags_only_for_03_clients(compare_cards, layout, rules):
    bare = {"id": "tides", "name": "Tides", "description": "Lists tides."}
    assert [each.rule for each in serious(compare_cards(layout("book"), layout("book", bare)))] == rules


@pytest.mark.parametrize("cut", [card_v1("a", description="Ferries \ud83d"), card_v1(skill("a", tags=["\ud83d"]))])
def test_a_text_that_is_cut_inside_an_emoji_is_not_wording(compare_cards, cut):
    with pytest.raises(ParseError):
        parse_agent_card(copy.deepcopy(cut))
    assert [each.rule for each in serious(compare_cards(card_v1("a"), cut))] == ["spelling-unaccepted"]


def test_a_protocol_that_goes_back_below_03_is_not_quiet(compare_cards):
    older = card_v03(protocolVersion="0.2.6")
    with pytest.raises(ValueError, match="no compatible transports"):
        ClientFactory(ClientConfig()).create(parse_agent_card(copy.deepcopy(older)))
    assert [each.rule for each in serious(compare_cards(card_v03(), older))] == ["protocol-unclear"]
    assert serious(compare_cards(older, card_v03())) == []
