import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cardwatch import Registry
from cardwatch.changes.needs import Need
from cardwatch.errors import CardwatchError
from cardwatch.times import DAY, HOUR
from cardwatch.watch.alert_writer import remove_agent
from tests.support.cards import card_v1


def keys(alerts):
    return [alert["dedup_key"] for alert in alerts]


def test_two_outages_are_two_episodes_with_a_key_each(story):
    story.start().fail().serve().poll(12).fail().serve()
    assert [each.event for each in story.events()] == ["added", "revision", *["down", "alert", "up", "recovery"] * 2]
    assert (story.report.outages, story.report.down_seconds) == (2, 360)


def test_a_key_lasts_from_an_alert_to_its_end_and_no_longer(story):
    story.start().serve(card_v1("book")).serve().poll(12).serve(card_v1("book"))
    first, over, second = story.sent()
    assert keys(first["alerts"]) == keys(over["recovered"]) != keys(second["alerts"])


def test_answers_go_only_where_the_alert_went(story, monkeypatch):
    registry = story.start().serve(card_v1("book")).registry
    late = registry.notifications.add(f"{story.site.url}/late")
    monkeypatch.setenv("SUDO_USER", "ana")
    monkeypatch.delenv("CARDWATCH_USER", raising=False)
    registry.alerts.acknowledge([registry.alerts.inbox()[0].id] * 2, "looking")
    monkeypatch.setenv("CARDWATCH_USER", "ben")
    registry.alerts.accept("ferries", note="agreed")
    alert, *answers = story.sent()
    assert [(each["event"], each["actor"], each["note"]) for each in answers] == [
        ("acknowledged", "ana", "looking"),
        ("accepted", "ben", "agreed"),
    ]
    assert all(each.keys() > alert.keys() and keys(each[each["event"]]) == keys(alert["alerts"]) for each in answers)
    assert [each["alerts"] + each["recovered"] for each in answers] == [[], []]
    assert story.sent(late) == []


def test_pausing_closes_an_outage_without_a_recovery(story, monkeypatch):
    monkeypatch.setenv("CARDWATCH_USER", "ana")
    channel = story.registry.notifications.add(f"{story.site.url}/all", level="operational")
    story.start().fail().registry.peers.pause(["ferries"])
    alert, closed = story.sent(channel)
    assert (closed["event"], closed["recovered"], keys(closed["closed"])) == ("closed", [], keys(alert["alerts"]))
    assert [(each.event, each.actor) for each in story.events()[-2:]] == [("settings", "ana"), ("closed", "ana")]


def test_a_removed_peer_leaves_its_events_and_closes_its_alerts(story):
    registry = story.start().serve(card_v1("book")).registry
    remove_agent(registry.store, registry.agents.get("ferries"))
    alert, closed = story.sent()
    assert (closed["event"], keys(closed["closed"])) == ("closed", keys(alert["alerts"]))
    assert [each.event for each in registry.record.timeline("ferries")][:3] == ["removed", "closed", "alert"]
    with pytest.raises(CardwatchError, match="no such agent"):
        registry.record.timeline("never")


def test_every_key_that_was_sent_is_ended_while_a_card_churns(story):
    story.start(card_v1("book", "cancel", *(f"s{n}" for n in range(30))))
    for turn in range(1, 30):
        story.serve(card_v1("book", "cancel", *(f"s{n}" for n in range(turn, 30))))
    story.poll(2, after=HOUR).registry.alerts.accept("ferries")
    paging = set()
    for message in story.sent():
        paging -= {*keys(message["recovered"]), *keys(message["closed"]), *keys(message["accepted"])}
        paging |= set(keys(message["alerts"]))
    assert len(story.sent()) > 2
    assert not paging


def test_a_broken_need_stops_the_muting(story):
    story.start(card_v1("book", "cancel")).registry.needs.declare(Need("planner", "ferries", "book"))
    story.registry.peers.change("ferries", {"needs_complete": True})
    story.serve(card_v1("reserve", "cancel")).registry.alerts.accept("ferries")
    assert [each["event"] for each in story.serve(card_v1("reserve")).sent()] == ["alert", "accepted", "alert"]


def test_a_settings_event_names_a_credential_without_its_value(story, monkeypatch):
    monkeypatch.setenv("FERRY_TOKEN", "hunter2")
    story.start().registry.peers.change("ferries", {"headers": {"X-Key": "env:FERRY_TOKEN"}, "interval": 300})
    (event,) = story.events("settings")
    assert "interval is now 5m" in event.summary and "headers changed" in event.summary
    assert "FERRY_TOKEN" not in str(event) and "hunter2" not in str(event)


def test_unchanged_polls_store_nothing_and_churn_stays_bounded(story):
    def rows():
        return sum(
            story.registry.store.database.value(f"SELECT count(*) FROM {t}") for t in ("events", "spans", "watching")
        )

    def churn(turns):
        for turn in turns:
            story.clock.now -= 50
            story.fail(1).serve(card_v1("book", "cancel", description=f"Run {turn}"), after=10)
        return rows()

    before = story.start() and rows()
    assert story.poll(5) and rows() == before
    assert churn(range(25)) == churn(range(25, 40))
    assert sum(each.times for each in story.events("down")) == 40
    assert (story.report.down_seconds, story.report.outages) == (400, 0)


def test_pruning_keeps_what_is_newer_or_still_going_on(story):
    story.start().fail().serve().poll(12).fail()
    story.registry.store.events.prune(story.clock.now - 60)
    assert [each.event for each in story.events()] == ["alert"]
    assert story.report.outages == 1


def test_what_format_1_stored_becomes_the_first_events(home):
    shutil.copytree(Path(__file__).parents[1] / "store" / "released" / "format-1", home)
    with closing(sqlite3.connect(home / "registry.db")) as old:
        revisions, publications, alerts = (
            old.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
            for rows in ("revisions JOIN polls USING (agent_id)", "publications", "alerts")
        )
    with Registry(home) as registry:
        kinds = [each.event for each in registry.record.timeline()]
        (ferries,) = registry.record.report(["ferries"], registry.now())
    assert (kinds.count("revision"), kinds.count("alert")) == (revisions, alerts)
    assert sum(map(kinds.count, ("published", "degraded", "restored"))) == publications
    assert (ferries.uptime, ferries.breaks > 0) == (None, True)


def test_a_registry_that_is_only_polled_forgets_old_events(story):
    story.start().serve(card_v1("book", "cancel", "more"), after=399 * DAY).poll(after=2 * DAY)
    assert [each.to_revision for each in story.events("revision")] == [2]


def test_a_recovery_does_not_read_as_a_failure(story):
    alert, recovery = story.start().fail().serve().events("alert", "recovery")
    assert recovery.summary == f"over: {alert.summary}"


def test_a_settings_event_uses_a_persons_words(story):
    edits = {"call_origin": story.site.url, "call_headers": {"X-Key": "env:FERRY_TOKEN"}}
    story.start().registry.peers.change("ferries", edits)
    assert [each.summary for each in story.events("settings")] == ["credentials for calls changed"]


def test_adding_or_importing_a_peer_names_the_person(cardwatch, site, tmp_path, monkeypatch):
    monkeypatch.setenv("CARDWATCH_USER", "morag")
    cardwatch("add", site.put(card_v1()), "--name", "ferries")
    (tmp_path / "peers.csv").write_text(f"name,url\nbuses,{site.url}/buses.json\ntrams,{site.url}/trams.json\n")
    monkeypatch.setenv("CARDWATCH_USER", "ewan")
    for options in (["--dry-run"], [], []):
        cardwatch("import", tmp_path / "peers.csv", *options)
    added = [(each["agent"], each["actor"]) for each in cardwatch.json("timeline") if each["event"] == "added"]
    assert sorted(added) == [("buses", "ewan"), ("ferries", "morag"), ("trams", "ewan")]
