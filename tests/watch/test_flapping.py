"""Whatever a peer serves at each poll, its alerts, revisions and messages stay few, and a new break gets through."""

import time

import pytest

from cardwatch.changes.needs import Need
from cardwatch.times import HOUR
from cardwatch.watch import comparisons
from cardwatch.watch.bounds import MOST_OPEN
from cardwatch.watch.reconcile import run_timers
from tests.support.cards import arguments, capability_list, card_v1, skill

POLLS = 36


def limited(calls, *skills):
    return capability_list(*skills, rateLimit={"requestsPerMinute": calls, "concurrentTasks": 4})


def seats(most, *others):
    return card_v1(skill("book", inputSchema=arguments(seats={"type": "integer", "maximum": most})), *others)


def withdrawing(name, *served):
    extension = {"uri": "urn:cardwatch:availability:1", "params": {"withdrawnSkills": [name]}}
    return card_v1(*served, capabilities={"streaming": True, "extensions": [extension]})


def word(number):
    return "".join(chr(97 + (number * step + step) % 26) for step in (1, 3, 5, 7)) + "xyz"[number // 26 % 3] * 3


@pytest.fixture
def heard(registry):
    """The messages that wait for a channel that takes every level."""
    channel = registry.notifications.add("http://127.0.0.1:9/never-contacted", level="operational")
    return lambda: [letter.message for letter in registry.store.outbox.least_tried_after(channel.id, 0, 1000)]


# Each gives the card of a poll, with the skills that are given to it.
ONE_CAUSE = {
    "one replica is unavailable": lambda n, *kept: capability_list(*kept, available=n % 2 == 0),
    "one replica is limited": lambda n, *kept: limited(120 if n % 2 == 0 else 5, *kept),
    "a live limit": lambda n, *kept: limited(120 - n, *kept),
    "two replicas differ from the baseline": lambda n, *kept: seats(10 + n % 2 if n else 100, *kept[1:]),
    "seven replicas differ from the baseline": lambda n, *kept: seats(10 + n % 7 if n else 100, *kept[1:]),
    "a token in the endpoint": lambda n, *kept: card_v1(*kept, endpoint=f"https://harbour.test/{word(n)}/a2a"),
}
MANY_PLACES = {
    "another skill": lambda n, *kept: card_v1(*kept, word(n)),
    "a numbered skill": lambda n, *kept: card_v1(*kept, f"job-{n}"),
    "another site": lambda n, *kept: card_v1(*kept, endpoint=f"https://{word(n)}.test/a2a"),
    "another site at every other poll": lambda n, *kept: card_v1(*kept, endpoint=f"https://{word(n * (n % 2))}.test"),
    "another withdrawal": lambda n, *kept: withdrawing(word(n), *kept) if n else card_v1(*kept),
}


@pytest.mark.parametrize("card", ONE_CAUSE.values(), ids=ONE_CAUSE)
def test_one_cause_is_one_flapping_alert_and_a_new_break_gets_through(peer, heard, card):
    peer.start(card(0, "book", "cancel"))
    for number in range(1, POLLS):
        peer.serve(card(number, "book", "cancel"))
    assert [alert.state(time.time()) for alert in peer.alerts] == ["flapping"]
    assert len(heard()) == 3
    assert len(peer.history) < 28
    peer.serve(card(POLLS, "book"))
    assert [[each["rule"] for each in message["alerts"]] for message in heard()[3:]] == [["skill-removed"]]


@pytest.mark.parametrize("card", MANY_PLACES.values(), ids=MANY_PLACES)
def test_findings_in_ever_new_places_level_off_and_a_new_break_gets_through(peer, heard, card, monkeypatch):
    compared = []
    compare = comparisons.compare_content
    monkeypatch.setattr(comparisons, "compare_content", lambda *a, **k: compared.append(1) or compare(*a, **k))

    def totals(polls):
        for number in polls:
            compared.clear()
            peer.serve(card(number, "book", "cancel"))
        return len(peer.alerts), len(heard()), len(compared)

    peer.start(card(0, "book", "cancel"))
    halfway = totals(range(1, POLLS))
    assert totals(range(POLLS, POLLS + 14)) == halfway
    assert max(halfway) < 10
    assert len(peer.history) < 30
    peer.serve(card(2 * POLLS - 1, "book"))
    assert [each["skills"] for message in heard()[halfway[1] :] for each in message["alerts"]] == [["cancel"]]


def test_a_skill_that_stayed_a_while_is_missed_although_others_come_and_go(peer, heard):
    peer.start(card_v1("book", word(0)))
    for number in range(1, 20):
        peer.serve(card_v1("book", word(number), *["refund"] * (number > 10)))
    before = len(heard())
    peer.serve(card_v1("book", word(20)))
    assert [each["skills"] for message in heard()[before:] for each in message["alerts"]] == [["refund"]]


def test_a_value_that_a_flapping_alert_never_had_is_news(peer, heard):
    peer.start(seats(100))
    for number in range(12):
        peer.serve(seats(50 if number % 2 == 0 else 100))
    peer.serve(seats(3))
    assert ["100 -> 3" in message["alerts"][0]["summary"] for message in heard()[2:]] == [False, True]


def test_when_it_has_been_calm_the_last_value_is_sent_once(peer, registry, heard):
    peer.start(limited(120))
    for calls in range(100, 90, -1):
        peer.serve(limited(calls))
    registry.alerts.acknowledge([peer.alerts[0].id])
    peer.serve(limited(7))
    assert peer.alerts[0].acknowledged_at
    for _ in range(2):
        run_timers(registry.store, time.time() + HOUR)
    assert [alert.state(time.time()) for alert in peer.alerts] == ["open"]
    assert [message["alerts"][0]["after"] for message in heard() if message["event"] == "alert"] == [100, 99, 98, 7]


def test_a_peer_that_keeps_going_down_is_one_episode(peer, registry, heard):
    peer.start(card_v1())
    for _ in range(5):
        peer.serve(b"", status=503)
        peer.poll(2)
        peer.serve(card_v1())
    run_timers(registry.store, time.time() + HOUR)
    assert [message["event"] for message in heard()] == ["alert", "recovery", "alert", "recovery"]
    assert peer.alerts == []


def test_alerts_beyond_the_limit_are_one_but_a_needed_skill_keeps_its_own(peer, registry):
    names = [f"skill{number}" for number in range(MOST_OPEN + 100)]
    peer.start(card_v1("book", *names))
    registry.needs.declare(Need("planner", "ferries", "skill99"))
    peer.serve(card_v1("book"))
    assert len(peer.alerts) == MOST_OPEN + 2
    assert {skill for alert in peer.alerts for skill in alert.change.skills} == set(names)
    assert [alert.change.skills for alert in peer.alerts if alert.affects] == [("skill99",)]
    assert "capability-removed" in peer.serve(card_v1("book", capabilities={}))
    assert peer.serve(card_v1("book", *names)) == []


def test_a_skill_that_returns_changed_from_a_flapping_withdrawal_can_be_accepted(peer):
    peer.start(seats(9, "cancel"))
    for card in (withdrawing("book", "cancel"), seats(9, "cancel"), withdrawing("book", "cancel")):
        peer.serve(card)
    assert "input-narrowed" in peer.serve(seats(5, "cancel"))
    assert peer.accept() == []


@pytest.mark.parametrize("required", [True, False])
def test_a_needed_skill_with_another_argument_at_each_poll_levels_off(peer, registry, heard, required):
    def card(number, *others):
        name = word(number)
        schema = arguments(*([name] if required else []), **{name: {"type": "string"}})
        return card_v1(skill("book", inputSchema=schema), *others)

    peer.start(card(0, "cancel"))
    registry.needs.declare(Need("planner", "ferries", "book"))
    for number in range(1, 15):
        peer.serve(card(number, "cancel"))
    assert len(heard()) == 4
    assert [alert.affects for alert in peer.alerts if alert.change.path == "/*"] == [["planner"]]
    peer.serve(card(15))
    assert [each["rule"] for message in heard()[4:] for each in message["alerts"]] == ["skill-removed"]
