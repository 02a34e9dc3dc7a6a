"""An extended card that has verified must go on doing so. One that never did is not held to it."""

import pytest
from a2a.utils.signing import create_agent_card_signer
from joserfc import jwk

from cardwatch.cards.model import AVAILABILITY_EXTENSION
from cardwatch.store.settings import Settings
from tests.support.extended import ExtendedAgent
from tests.support.servers import JWKS, Page, as_bytes
from tests.support.signing import key_set, make_key, rotated, signed
from tests.watch.conftest import Peer
from tests.watch.test_extended import LOGIN, Desk, skills_of, token  # noqa: F401

ONE, TWO = make_key("one"), make_key("two")


@pytest.fixture
def desk(site):
    desk = Desk(site)
    site.put(key_set(ONE), JWKS)
    desk.public, desk.plain = signed(desk.card("book"), ONE), desk.extended
    desk.edited, desk.extended = desk.card("book", "refund", "audit"), signed(desk.plain, ONE)
    site.put(desk.public)
    return desk


@pytest.mark.parametrize(
    ("forge", "rule"),
    [
        (lambda desk: desk.extended | desk.edited, "signature-invalid"),
        (lambda desk: desk.edited, "signature-lost"),
        (lambda desk: desk.plain, "signature-lost"),
        (lambda desk: desk.public | desk.edited, "signature-lost"),
        (lambda desk: signed(desk.edited, TWO), "key-unannounced"),
    ],
)
def test_a_forgery_is_a_security_alert_until_it_is_signed(registry, desk, forge, rule):
    peer = desk.watched(registry, headers=LOGIN)
    desk.extended = forge(desk)
    assert peer.poll() == [rule]
    assert (peer.alerts[0].change.level, peer.alerts[0].change.path) == ("security", "/extended/signatures")
    desk.reply = Page(status=503)
    assert peer.serve(signed(desk.card("book", description="New."), ONE)) == [rule]
    desk.reply, desk.extended = None, signed(desk.edited, ONE)
    peer.poll()
    assert [alert for alert in peer.alerts if not alert.undone] == []


def test_a_key_that_the_forger_lists_does_not_help(registry, desk, site):
    peer = desk.watched(registry, headers=LOGIN)
    site.put(key_set(ONE, TWO), JWKS)
    desk.extended = signed(desk.edited, TWO)
    assert peer.poll() == ["change-unverified", "key-unvouched"]
    assert peer.accept(security=True) == peer.poll() == []


def test_an_outage_of_the_key_set_does_not_unpin_it(registry, desk, site):
    peer = desk.watched(registry, headers=LOGIN)
    site.pages[JWKS], desk.extended = Page(status=503), signed(desk.plain, TWO)
    assert "key-unknown" in peer.poll()
    desk.extended = desk.edited
    assert "signature-lost" in peer.poll()


def test_fresh_signatures_and_a_rotation_are_quiet(registry, desk, site):
    peer = desk.watched(registry, headers=LOGIN)
    desk.extended = signed(desk.plain, ONE)
    assert (peer.poll(), len(peer.history)) == ([], 1)
    site.put(key_set(ONE, TWO), JWKS)
    desk.extended = signed(desk.edited, TWO)
    assert peer.serve(rotated(desk.card("book"), TWO, ONE)) == []


@pytest.mark.parametrize("signers", [(), (ONE,), (TWO,)])
def test_a_peer_may_sign_only_its_public_card(registry, desk, signers):
    """Some copy that card, signatures and all."""
    copied = signed(desk.card("book"), *signers)
    desk.extended = copied | desk.plain
    peer = desk.watched(registry, headers=LOGIN, require_signature=True)
    for edit in (copied | desk.edited, desk.edited):
        desk.extended = edit
        assert peer.poll() == []
    assert "audit" in skills_of(peer)


def test_a_pinned_keys_signature_that_does_not_fit_is_an_alert_at_first_sight(registry, desk):
    desk.extended |= desk.edited
    peer = desk.watched(registry, headers=LOGIN)
    assert peer.poll() == ["signature-invalid"]
    assert peer.accept(security=True) == peer.serve(signed(desk.card("book", description="New."), ONE)) == []


def test_a_degrade_may_take_skills_out_of_it_unsigned_and_nothing_else(registry, desk):
    peer = desk.watched(registry, headers=LOGIN)
    notice = {"uri": AVAILABILITY_EXTENSION, "params": {"withdrawnSkills": ["refund"]}}
    degraded = desk.card("book", capabilities={"extendedAgentCard": True, "extensions": [notice]})
    desk.extended = desk.card("book")
    assert peer.serve(signed(degraded, ONE)) == peer.poll() == ["skill-withdrawn"]
    desk.extended = desk.card("book", "audit")
    assert peer.poll() == ["signature-lost", "skill-withdrawn"]


@pytest.mark.parametrize(("binding", "version"), [("JSONRPC", "1.0"), ("HTTP+JSON", "0.3")])
def test_what_the_sdk_signs_verifies(registry, tmp_path, binding, version):
    pem = jwk.import_key(ONE.secret).as_pem(private=True)
    sign = create_agent_card_signer(pem, {"alg": "ES256", "kid": "one", "typ": "JOSE"})
    (keys := tmp_path / "keys.json").write_bytes(as_bytes(key_set(ONE)))
    with ExtendedAgent(binding, version) as agent:
        for card in (agent.card, agent.extended):
            card.CopyFrom(sign(card))
        registry.peers.add(agent.url, "ferries", Settings(headers=LOGIN, jwks=str(keys)))
        peer = Peer(registry, None)
        assert peer.poll() == []
        assert registry.agents.snapshot("ferries").extended.verdict.holds
        agent.extended.skills[1].description = "Forged."
        assert peer.poll() == ["signature-invalid"]
