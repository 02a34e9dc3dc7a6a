"""Signatures over time: pins, rotation, and what a peer's keys may vouch for."""

import pytest

from cardwatch.store.settings import Settings
from tests.support.cards import ENDPOINT, card_v1, save
from tests.support.servers import CARD, JWKS
from tests.support.signing import key_set, make_key, sdk_signed, signed

ONE, TWO = make_key("one"), make_key("two")


@pytest.fixture
def pinned(peer, site):
    site.put(key_set(ONE), JWKS)
    return peer.start(signed(card_v1(), ONE))


def test_a_fresh_signature_by_the_same_key_is_no_new_revision(pinned):
    assert pinned.serve(signed(card_v1(), ONE)) == []
    assert (pinned.agent.trust, len(pinned.history)) == ("verified", 1)


def test_a_first_key_on_an_unsigned_peer_is_pinned_quietly(peer, site):
    peer.start(card_v1())
    site.put(key_set(ONE), JWKS)
    assert peer.serve(signed(card_v1(), ONE)) == []
    assert peer.serve(card_v1()) == ["signature-lost"]


def test_a_co_signed_rotation_is_quiet_and_the_old_key_is_then_retired(pinned, site):
    site.put(key_set(ONE, TWO), JWKS)
    assert pinned.serve(signed(card_v1(), TWO, ONE)) == pinned.serve(signed(card_v1(), TWO)) == []
    assert pinned.serve(signed(card_v1(), ONE)) == ["key-retired"]


def test_a_key_that_was_only_listed_beforehand_is_for_review(pinned):
    assert pinned.serve(key_set(ONE, TWO), JWKS) == []
    assert pinned.serve(signed(card_v1(), TWO)) == ["key-listed-only"]
    assert pinned.accept() == pinned.serve(signed(card_v1(version="1.3.0"), TWO)) == []


@pytest.mark.parametrize(("key", "rule"), [(TWO, "key-unannounced"), (make_key("one"), "key-replaced")])
def test_a_key_that_nothing_vouches_for_stays_a_security_alert(pinned, site, key, rule):
    site.put(key_set(key), JWKS)
    assert pinned.serve(signed(card_v1(), key)) == [rule]
    assert pinned.serve(signed(card_v1(description="Again."), key)) == [rule]
    assert (pinned.agent.trust, pinned.agent.baseline, pinned.agent.worst_level) == ("verified", 1, "security")
    assert not pinned.alerts[0].undone


def test_a_tampered_card_is_stored_and_shown_but_never_becomes_the_baseline(pinned, registry):
    assert pinned.serve(signed(card_v1(), ONE) | {"description": "Tampered."}) == ["signature-invalid"]
    assert registry.agents.snapshot("ferries").card.description == "Tampered."
    assert (pinned.agent.trust, pinned.agent.baseline) == ("invalid", 1)


def test_a_first_card_that_fails_verification_is_no_baseline(peer, site):
    site.put(key_set(ONE), JWKS)
    peer.start(signed(card_v1(), ONE) | {"name": "Tampered"})
    assert (peer.agent.baseline, peer.poll()) == (None, ["signature-invalid"])
    assert peer.accept(security=True) == peer.poll() == []


def test_a_return_to_the_baseline_is_a_rollback_not_a_replay(pinned, site):
    site.put(key_set(ONE, TWO), JWKS)
    pinned.serve(signed(card_v1("book"), TWO, ONE))
    pinned.serve(signed(card_v1("book"), TWO))
    assert pinned.serve(signed(card_v1(), ONE)) == []


def test_a_revoked_key_is_noticed_while_the_card_answers_304(pinned):
    assert pinned.serve(key_set(TWO), JWKS) == ["key-unannounced"]
    assert pinned.agent.trust == "unknown-key"


def test_an_outage_of_the_key_set_is_not_reported_as_tampering(pinned, site):
    assert pinned.serve(b"", JWKS, status=503) == []
    assert pinned.agent.trust == "keys-unreachable"
    assert pinned.serve(signed(card_v1(description="New."), TWO)) == []
    assert (pinned.poll(), pinned.agent.baseline) == (["keys-unreachable"], 1)
    site.put(key_set(ONE), JWKS)
    assert pinned.serve(signed(card_v1(), ONE)) == []
    assert pinned.agent.trust == "verified"


def test_a_jku_counts_only_on_the_cards_own_origin(peer, site, make_site, registry):
    foreign = make_site()
    site.put(key_set(TWO), JWKS)
    peer.start(sdk_signed(card_v1(), ONE, jku=foreign.put(key_set(ONE), "/keys.json")))
    assert (peer.agent.trust, foreign.requests) == ("unknown-key", [])
    peer.serve(sdk_signed(card_v1(), ONE, jku=site.put(key_set(ONE), "/keys.json")))
    assert peer.agent.trust == "verified"


def test_keys_under_the_cards_own_path_count_and_vouch_for_no_neighbour(registry, site):
    site.put(key_set(ONE), "/a" + JWKS)
    site.put(key_set(TWO), "/b" + JWKS)
    added = [registry.peers.add(site.put(signed(card_v1(), ONE), f"/{name}{CARD}"), name) for name in "ab"]
    assert [each.agent.trust for each in added] == ["verified", "unknown-key"]


def test_a_key_set_from_the_operator_is_the_only_one_that_counts(peer, site, tmp_path):
    site.put(key_set(TWO), JWKS)
    given = save(tmp_path / "keys.json", key_set(ONE))
    peer.start(signed(card_v1(), ONE), jwks=str(given))
    assert peer.serve(signed(card_v1(), TWO)) == ["key-unannounced"]
    save(given, key_set(ONE, TWO))
    peer.poll()
    assert (peer.agent.trust, [alert.change.rule for alert in peer.alerts if not alert.undone]) == ("verified", [])


def test_a_peer_can_be_required_to_sign(registry, peer):
    peer.start(card_v1())
    registry.peers.edit("ferries", settings=Settings(require_signature=True))
    assert peer.poll() == ["signature-lost"]


@pytest.mark.parametrize(
    ("added", "alerts"),
    [
        ({"mascot": "puffin"}, False),
        ({"url": ENDPOINT}, False),
        ({"url": ENDPOINT + "2"}, True),
        ({"available": False}, True),
        ({"security": [{}]}, True),
    ],
)
def test_partial_alone_is_quiet_but_a_new_unsigned_endpoint_auth_or_availability_value_is_not(pinned, added, alerts):
    rules = pinned.serve(sdk_signed(card_v1(), ONE) | added)
    assert (pinned.agent.trust, "unsigned-value" in rules, bool(rules)) == ("partial", alerts, alerts)


def test_proofs_that_are_not_jws_raise_nothing_on_a_peer_that_never_signed(peer):
    peer.start(card_v1(signatures=[{"type": "DidProof", "created": "2026-01-01"}]))
    assert peer.serve(card_v1(signatures=[{"type": "DidProof", "created": "2026-02-02"}])) == []
    assert (peer.agent.trust, peer.agent.baseline) == ("invalid", 2)


def test_accepting_a_card_during_an_outage_of_the_key_set_keeps_the_pins(pinned, site):
    site.put(b"", JWKS, status=503)
    assert pinned.serve(signed(card_v1("book"), TWO)) == ["skill-removed"]
    assert pinned.accept() == []
    assert pinned.serve(key_set(TWO), JWKS) == ["key-unannounced"]
