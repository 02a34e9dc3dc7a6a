import time

import pytest

from cardwatch.net.addresses import parse_address
from cardwatch.store.settings import Settings
from tests.support.cards import card_v1


@pytest.fixture
def fleet(registry, site):
    def enrol(size):
        for number in range(size):
            registry.peers.enrol(parse_address(site.put(card_v1(), f"/{number}.json")), f"p{number}", Settings(), due=0)
        registry.peers.poll()

    return enrol


def after_polls(registry, times):
    for _ in range(times):
        registry.peers.poll()
    return [(alert.agent, alert.change.rule) for alert in registry.alerts.inbox()]


def test_many_peers_failing_together_are_one_incident_and_one_recovery(registry, site, fleet, sent):
    fleet(12)
    site.stop()
    assert after_polls(registry, 2) == []
    assert after_polls(registry, 2) == [("", "incident")]
    assert len(registry.alerts.explain(registry.alerts.inbox()[0].id).members) == 12
    site.start()
    for number in range(12):
        registry.peers.poll([f"p{number}"])
    assert registry.alerts.inbox() == []
    assert [(message["event"], len(message["alerts"] + message["recovered"])) for message in sent()] == [
        ("alert", 1),
        ("recovery", 1),
    ]
    assert "12 down" in sent()[0]["alerts"][0]["summary"]


def test_four_peers_failing_are_four_alerts(registry, site, fleet):
    fleet(4)
    site.stop()
    assert sorted(after_polls(registry, 3)) == [(f"p{number}", "peer-down") for number in range(4)]


def test_a_peer_that_outlasts_the_incident_becomes_its_own_alert(registry, site, fleet):
    fleet(6)
    site.stop()
    after_polls(registry, 3)
    del site.pages["/0.json"]
    site.start()
    assert after_polls(registry, 2) == [("p0", "peer-down")]


def test_removing_or_pausing_every_member_ends_the_incident(registry, site, fleet):
    fleet(5)
    site.stop()
    after_polls(registry, 3)
    registry.peers.remove(["p0", "p1"])
    registry.peers.pause(["p2", "p3", "p4"])
    assert registry.alerts.inbox() == []


def test_a_peer_never_yet_reached_sends_nothing(registry, site, sent):
    for number in range(6):
        registry.peers.enrol(parse_address(f"{site.url}/{number}.json"), f"p{number}", Settings(), due=0)
    assert after_polls(registry, 4) == sent() == []
    assert {agent.status for agent in registry.agents.all()} == {"unreachable"}


def test_a_later_wave_of_failures_wakes_a_snoozed_incident(registry, site, fleet, sent):
    fleet(10)
    for number in range(5):
        del site.pages[f"/{number}.json"]
    after_polls(registry, 3)
    registry.alerts.snooze([registry.alerts.inbox()[0].id], 3600)
    site.stop()
    registry.peers.poll()
    for number in range(5, 10):
        registry.store.polls.update(registry.agents.get(f"p{number}").id, failing_since=time.time() + 600)
    assert after_polls(registry, 2) == [("", "incident")]
    assert ["10 down" in message["alerts"][0]["summary"] for message in sent()] == [False, True]
