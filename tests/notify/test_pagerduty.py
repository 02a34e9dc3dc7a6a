"""Incidents on a mock that keeps the rules of PagerDuty's Events API v2 documentation."""

import json

import pytest

from tests.support.cards import card_v1
from tests.support.servers import Page

SKILLS = ["book", *(f"skill-{number}" for number in range(70))]


class PagerDuty:
    def __init__(self):
        self.events, self.incidents = [], []
        self.refuses = lambda event: 0
        self.loses_answers = 0

    def __call__(self, request, _):
        event = json.loads(request.body)
        if status := self.refuses(event) or (0 if self.is_valid(event) and len(request.body) <= 512_000 else 400):
            return Page(status=status)
        self.events.append(event)
        known = next((each for each in self.incidents if each[0] == event["dedup_key"] and each[1] != "resolve"), None)
        if event["event_action"] != "trigger":
            (known or [None, None])[1] = event["event_action"]
        elif not known:
            self.incidents.append([event["dedup_key"], "trigger"])
        self.loses_answers -= 1
        return Page(status=500 if self.loses_answers >= 0 else 202)

    def is_valid(self, event):
        if event["routing_key"] != "routing" or not 0 < len(event["dedup_key"]) <= 255:
            return False
        if event["event_action"] != "trigger":
            return event["event_action"] in ("acknowledge", "resolve")
        payload = event["payload"]
        known_severity = payload["severity"] in ("critical", "error", "warning", "info")
        return known_severity and payload["source"] and 0 < len(payload["summary"]) <= 1024

    @property
    def states(self):
        return [state for _, state in self.incidents]


@pytest.fixture
def pager(make_site, monkeypatch, registry, site):
    mock = make_site()
    mock.fallback = PagerDuty()
    monkeypatch.setattr("apprise.plugins.pagerduty.PAGERDUTY_API_LOOKUP", {"eu": mock.url})
    registry.notifications.add("pagerduty://routing@key/prod/cards?region=eu&group=agents&+team=travel")
    registry.peers.add(site.put(card_v1(*SKILLS)), "ferries")
    return mock.fallback


@pytest.fixture
def serve(registry, site):
    def serve(*skills, **members):
        site.put(card_v1(*skills, **members))
        registry.peers.poll()
        return registry.notifications.deliver()

    return serve


def acknowledge(registry, level=None):
    registry.alerts.acknowledge([each.id for each in registry.alerts.inbox() if level in (None, each.change.level)])
    registry.notifications.deliver()


def test_many_alerts_are_one_incident_that_ends_with_the_last(pager, serve, registry):
    assert serve("book") == []
    payload = pager.events[0]["payload"]
    assert [payload[key] for key in ("severity", "source", "component", "group")] == [
        "critical",
        "prod",
        "cards",
        "agents",
    ]
    assert payload["custom_details"]["team"] == "travel"
    acknowledge(registry)
    assert pager.states == ["acknowledge"]
    serve(*SKILLS[:-1])
    assert "resolve" not in pager.states
    serve(*SKILLS)
    assert pager.states == ["resolve"]


def test_a_retry_is_no_new_incident(pager, serve, registry):
    pager.loses_answers = 2
    assert serve("book")[0].problem.startswith("it answered HTTP 500")
    while registry.notifications.deliver():
        pass
    assert (len(pager.events), pager.states) == (3, ["trigger"])


def test_an_accept_resolves_and_a_later_break_pages_anew(pager, serve, cardwatch, registry):
    serve(*SKILLS[:3])
    cardwatch("accept", "ferries")
    serve("book")
    assert pager.states == ["resolve", "trigger"]
    assert len({key for key, _ in pager.incidents}) == 2


def test_seeing_a_lesser_alert_does_not_silence_a_worse_one(pager, serve, registry):
    serve("book", endpoint="https://elsewhere.test/a2a")
    acknowledge(registry, "breaking")
    assert pager.states == ["trigger"]
    acknowledge(registry, "security")
    assert pager.states == ["acknowledge"]


def test_news_after_an_acknowledgement_pages_again_and_nothing_stays_open(pager, serve, registry, cardwatch):
    serve(*SKILLS, endpoint="https://one.test/a2a")
    acknowledge(registry)
    serve(*SKILLS, endpoint="https://two.test/a2a")
    assert pager.states[1:] == ["trigger"]
    cardwatch("accept", "ferries", "--security")
    registry.notifications.deliver()
    assert pager.states == ["resolve", "resolve"]


def test_a_trigger_that_its_recovery_has_passed_is_not_sent_late(pager, serve, registry):
    pager.refuses = lambda event: 400 if event["event_action"] == "trigger" else 0
    serve("book")
    serve(*SKILLS)
    registry.notifications.deliver()
    assert [event["event_action"] for event in pager.events] == ["resolve"]
    pager.refuses = lambda event: 0
    registry.store.database.write("UPDATE outbox SET due = 0")
    assert registry.notifications.deliver() == []
    assert (pager.incidents, registry.notifications.channels()[0].waiting) == ([], 0)


def test_a_sample_leaves_no_incident_open_and_a_removed_channel_no_file(pager, serve, registry, home):
    assert registry.notifications.test()[0].problem == ""
    assert pager.states == ["resolve"]
    serve("book")
    registry.notifications.remove(1)
    assert list((home / "keys").glob("notify-*")) == []


def test_discarding_keeps_the_end_of_an_open_incident_and_nothing_else(pager, serve, registry):
    serve(*SKILLS[:-1])
    pager.refuses = lambda event: 503
    serve(*SKILLS[1:])  # one message ends the first alert and opens another
    serve(*SKILLS[2:])
    assert registry.notifications.discard(1) == 1
    pager.refuses = lambda event: 0
    assert registry.notifications.deliver() == []
    assert pager.states == ["resolve"]
