"""An edit counts at once, from the stored card, even for a peer that is paused or down."""

import pytest

from cardwatch.changes.needs import Need
from tests.support.cards import card_v1


def rules(peer):
    return sorted(alert.change.rule for alert in peer.alerts)


@pytest.mark.parametrize("paused", [True, False])
def test_a_needed_version_opens_and_ends_its_alert(peer, registry, sent, paused):
    peer.start(card_v1("book", "cancel")).serve(card_v1("book", version="2.0.0"))
    registry.peers.pause(["ferries"], paused=paused)
    registry.needs.declare(Need("planner", "ferries", version="1"))
    assert rules(peer) == ["skill-removed", "version-unwanted"]
    registry.needs.drop("planner", "ferries")
    assert rules(peer) == peer.poll() == ["skill-removed"]
    assert [message["event"] for message in sent()] == ["alert", "alert", "closed"]


def test_ignoring_a_path_of_a_peer_that_is_down_is_no_recovery_and_can_be_taken_back(peer, registry, sent):
    peer.start(card_v1("book", "cancel")).serve(card_v1("book"))
    peer.serve(b"", status=503)
    peer.poll(2)
    registry.peers.change("ferries", {"ignore": ("/skills/cancel",)})
    assert (rules(peer), peer.agent.status) == (["peer-down"], "unreachable")
    assert [message["event"] for message in sent()] == ["alert", "closed"]
    registry.peers.change("ferries", {"ignore": ()})
    assert rules(peer) == ["peer-down", "skill-removed"]
