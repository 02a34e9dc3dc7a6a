"""What a released cardwatch stored opens, whole, in every later one. The folders under `released` never change."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cardwatch import Registry
from cardwatch.store.database import FORMAT_VERSION
from cardwatch.times import DAY
from tests.notify.test_pagerduty import PagerDuty

RELEASED = Path(__file__).with_name("released")
FOLDERS = [f"format-{number}" for number in range(1, FORMAT_VERSION + 1)]
RENAMED = {"reach": "url_limit", "reached": "link_limit", "prunable": "retention"}
DROPPED = {"finding_count"}  # it is worked out from the card


def query(path, sql):
    with closing(sqlite3.connect(path / "registry.db")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql)]


def opened(path):
    with Registry(path) as registry:
        registry.agents.all()
    return path


def test_the_current_format_has_its_fixture():
    assert sorted(folder.name for folder in RELEASED.iterdir()) == FOLDERS


@pytest.mark.parametrize("folder", FOLDERS)
def test_an_upgraded_registry_has_the_schema_of_a_new_one(tmp_path, folder):
    schema = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
    upgraded = opened(shutil.copytree(RELEASED / folder, tmp_path / "old"))
    assert query(upgraded, schema) == query(opened(tmp_path / "new"), schema)
    assert query(upgraded, "PRAGMA foreign_key_check") == []


@pytest.mark.parametrize("folder", FOLDERS)
def test_an_upgrade_keeps_every_stored_value(home, folder):
    shutil.copytree(RELEASED / folder, home)
    names = query(home, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%migrations'")
    before = {each["name"]: query(home, f"SELECT * FROM {each['name']}") for each in names}
    opened(home)
    for table, rows in before.items():
        for old, new in zip(rows, query(home, f"SELECT * FROM {table}"), strict=True):
            kept = {RENAMED.get(column, column): value for column, value in old.items() if column not in DROPPED}
            assert {column: new[column] for column in kept} == kept, table


def test_a_backup_before_the_upgrade_is_one_that_the_older_release_can_open(cardwatch, home, tmp_path):
    shutil.copytree(RELEASED / "format-1", home)
    cardwatch("backup", tmp_path / "registry.db")
    assert query(tmp_path, "PRAGMA user_version") == query(home, "PRAGMA user_version") == [{"user_version": 1}]
    assert query(tmp_path, "SELECT * FROM revisions") == query(home, "SELECT * FROM revisions") != []


def test_format_1_opens_whole(cardwatch, home):
    shutil.copytree(RELEASED / "format-1", home)
    agents = {each["name"]: each for each in cardwatch.json("list")}
    assert {name: (each["kind"], each["status"], each["trust"]) for name, each in agents.items()} == {
        "ferries": ("peer", "paused", "verified"),
        "desk": ("owned", "degraded", "verified"),
    }
    assert agents["ferries"]["labels"] == ["travel"]
    assert [(each["revision"], each["baseline"]) for each in cardwatch.json("history", "ferries")] == [
        (2, False),
        (1, True),
    ]
    assert cardwatch.json("show", "ferries@1")[0]["skills"][0]["input_schema"]["properties"]["seats"]["maximum"] == 120
    (alert,) = cardwatch.json("alerts")
    assert (alert["rule"], alert["affects"], alert["note"]) == ("input-narrowed", ["planner"], "asked their team")
    assert [each["sample"] for each in alert["failing_samples"]] == [{"seats": 110}]
    assert {hit["name"] for hit in cardwatch.json("search", "book")} == {"ferries", "desk"}
    assert [channel["waiting"] for channel in cardwatch.json("notify", "list")] == [1]
    assert 'Authorization = "Bearer env:FERRY_TOKEN"' in cardwatch("export").out
    actions = [each["action"] for revision in cardwatch.json("history", "desk") for each in revision["publications"]]
    assert actions == ["degrade", "publish", "own"]

    cardwatch("accept", "ferries")
    cardwatch("restore", "desk", code=1)  # it is restored and signed with the stored key, but no engine serves it
    (card,) = cardwatch.json("show", "desk")
    assert (card["version"], card["available"], card["trust"]) == ("2.0.0", True, "verified")


@pytest.fixture
def format_2(home):
    """At the moment that it was written. Its peers' servers are gone, so nothing here may poll."""
    shutil.copytree(RELEASED / "format-2", home)
    (last,) = query(home, "SELECT max(ended) AS at FROM watching")
    with Registry(home, clock=lambda: last["at"]) as registry:
        yield registry


def test_format_2_keeps_its_peers(format_2):
    agents = {each.name: each for each in format_2.agents.all()}
    assert {name: each.status for name, each in agents.items()} == {
        **dict.fromkeys(("ferries", "tools", "tides"), "ok"),
        **{f"pier-{number}": "unreachable" for number in range(5)},
        "desk": "degraded",
    }
    ferries = agents["ferries"]
    assert (ferries.approved, ferries.baseline, ferries.revision, ferries.trust) == (2, 3, 4, "verified")
    assert (ferries.settings.client_id, ferries.settings.client_secret) == ("watcher", "env:FERRY_SECRET")
    assert round((ferries.certificate_expires - format_2.now()) / DAY) == 80
    assert [(hit.agent, hit.extended) for hit in format_2.agents.search("refund")] == [("ferries", True)]
    assert [each.id for each in format_2.agents.snapshot("ferries", 1).card.skills] == ["book", "refund"]
    assert agents["tools"].dialect == "mcp"
    assert [each.id for each in format_2.agents.snapshot("tools", 1).card.skills] == ["book", "cancel"]
    assert agents["tides"].settings.query == {"api_key": "env:TIDE_KEY"}
    assert [each.agent for each in format_2.tokens.all()] == ["concierge"]
    assert {(each.agent, each.peer, each.skill, each.source) for each in format_2.needs.of("tides")} == {
        ("concierge", "tides", "tides", "seen")
    }


def test_format_2_keeps_its_record(format_2):
    assert [(each.event, each.actor) for each in format_2.record.timeline("ferries")[::-1]] == [
        ("added", "morag"),
        *((event, "engine") for event in ("revision", "revision", "alert")),
        *((event, "morag") for event in ("accepted", "closed")),
        *((event, "engine") for event in ("revision", "revision", "alert")),
        ("acknowledged", "morag"),
    ]
    ferries, pier, tides = format_2.record.report(["ferries", "pier-0", "tides"])
    assert (ferries.uptime, ferries.breaks, ferries.breaks_accepted) == (1, 2, 1)
    assert all(each.outages == 1 and 0 < each.down_seconds < each.watched_seconds for each in (pier, tides))


def test_format_2_keeps_its_alerts_and_resolves_their_pages(format_2, site, monkeypatch):
    pager = site.fallback = PagerDuty()
    monkeypatch.setattr("apprise.plugins.pagerduty.PAGERDUTY_API_LOOKUP", {"us": site.url})
    alerts = {each.agent: each for each in format_2.alerts.inbox()}
    assert {name: each.change.rule for name, each in alerts.items()} == {
        "ferries": "input-narrowed",
        "tools": "skill-removed",
        "": "incident",
    }
    assert (alerts["ferries"].affects, alerts["ferries"].note) == (["planner"], "asked their team")
    assert len(format_2.alerts.explain(alerts[""].id).members) == 5
    format_2.alerts.accept("ferries")
    format_2.notifications.deliver()
    sent = [(each["event_action"], each["dedup_key"]) for each in pager.events]
    assert sent == [("resolve", alerts["ferries"].dedup_key)]


def test_format_2_keeps_its_drained_card_and_the_key_that_signs_it(format_2):
    def endpoints():
        snapshot = format_2.agents.snapshot("desk")
        assert snapshot.verdict.trust == "verified"
        return [each.url.rpartition("/")[2] for each in snapshot.card.endpoints]

    assert endpoints() == ["west"]
    format_2.owned.restore(["desk"])
    assert endpoints() == ["east", "west"]
