import csv
import io
import sqlite3
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from cardwatch.model import AVAILABILITY_EXTENSION
from cardwatch.store.engine_status import EngineStatus, announce
from cardwatch.times import DAY, HOUR, iso
from tests.support.cards import arguments, card_v1, skill


def test_only_watched_time_counts(story):
    assert story.start().report.uptime is None
    story.poll(6).fail().serve()
    assert (story.report.watched_seconds, story.report.uptime) == (600, 0.7)
    story.poll(after=DAY)
    story.registry.peers.pause(["ferries"])
    story.poll(3)
    assert (story.report.watched_seconds, story.report.uptime) == (600, 0.7)


def test_heartbeats_extend_one_span_and_a_restart_leaves_a_gap(story):
    store = story.start().registry.store
    for pid in (1, 2):
        story.clock.now += 5
        for _ in range(11):
            story.clock.now += 2
            announce(store, EngineStatus(True, pid, story.clock.now))
    assert story.report.watched_seconds == 40
    assert store.database.value("SELECT count(*) FROM watching WHERE watcher = 'engine'") == 2


def test_watching_goes_on_after_a_wrong_clock_is_set_back(story):
    story.start().poll(after=365 * DAY).poll(after=-365 * DAY)
    before = story.report.watched_seconds
    assert story.poll(3).report.watched_seconds == before + 180


def test_the_strip_shows_the_worst_of_each_slice(story):
    extension = {"uri": AVAILABILITY_EXTENSION, "params": {"available": False}}
    story.start().poll(after=HOUR).poll(after=HOUR - 240).fail().serve().poll(after=HOUR)
    story.serve(card_v1("book", "cancel", capabilities={"extensions": [extension]}), after=0.01).poll(after=HOUR - 0.01)
    story.clock.now += HOUR
    strip = story.registry.record.strip("ferries", 6 * HOUR, 6)
    assert strip == ["not watched", "up", "down", "up", "degraded", "not watched"]


def test_a_break_is_one_revision_and_knows_its_version(story, home):
    story.start(card_v1("a", "b", "c", "d", version="1.0.0")).serve(card_v1("a", "b", version="1.1.0"))
    began = story.clock.now
    story.poll(5).registry.alerts.accept("ferries")
    story.serve(card_v1("a", version="2.0.0"))
    assert story.report[-4:] == (2, 1, 1, 300)
    assert story.serve(card_v1("z", version="2.1.0")).report[-4:] == (3, 2, 1, 300)
    with closing(sqlite3.connect(home / "registry.db")) as plain:
        assert plain.execute("SELECT * FROM break_history ORDER BY at").fetchone() == ("ferries", iso(began), 1, 300)
        assert plain.execute("SELECT at FROM timeline WHERE event = 'accepted'").fetchall() == [(iso(began + 300),)]


def test_a_peers_text_stays_text(cardwatch, site):
    title = "=cmd|x; @a <b>[l](http://x.test) \x1b[2J"
    cardwatch("add", site.put(card_v1(name=title)), "--name", "ferries")
    (row,) = csv.DictReader(io.StringIO(cardwatch("report", "--format", "csv").out))
    assert row["title"].startswith("'=cmd|x;' @a") and "\x1b" not in row["title"]
    html = MarkdownIt().enable("table").render(cardwatch("report", "--format", "markdown").out)
    assert (html.count("<td"), "<b>" in html, "<a " in html, "\x1b" in html) == (8, False, False, False)
    assert "unknown</td>" in html
    assert "ferries" in cardwatch("timeline", "ferries", "--since", "1h").out
    assert "no such agent" in cardwatch("report", "nobody", code=2).err


def test_a_break_that_grew_worse_is_timed_from_its_start_but_not_one_that_was_undone(story):
    def seats(**schema):
        return card_v1(skill("book", inputSchema=arguments(seats={"type": "integer", "maximum": 100} | schema)))

    story.start(seats()).serve(seats(maximum=70)).serve(seats())
    for card in (seats(maximum=50), seats(maximum=40), seats(type="string")):
        story.serve(card, after=HOUR)
    story.poll(after=HOUR).registry.alerts.accept("ferries")
    assert story.report[-4:] == (4, 4, 3, 2 * HOUR)


@pytest.mark.parametrize("set_back", [2 * HOUR, 20 * 365 * DAY])
def test_a_clock_that_is_set_back_loses_no_watched_time_and_counts_none_twice(story, set_back):
    story.start().poll(6, after=HOUR)
    story.poll(after=-set_back).poll().poll(after=set_back)
    assert 6 * HOUR <= story.report.watched_seconds <= 6 * HOUR + 60


@pytest.mark.parametrize("set_back", [5 * HOUR, 20 * 365 * DAY])
@pytest.mark.parametrize("still_down", [False, True])
def test_an_outage_that_begins_while_the_clock_is_behind_spares_the_time_before_it(story, set_back, still_down):
    story.start().poll(10, after=HOUR)
    story.clock.now -= set_back
    story.fail().poll(after=set_back).poll()
    if not still_down:
        story.serve()
    assert (story.report.outages, story.report.down_seconds) == (1, 60 if still_down else 120)


def test_an_outage_that_ends_while_the_clock_is_behind_keeps_its_length(story):
    story.start().fail().poll(2, after=HOUR)
    story.serve(after=-365 * DAY).poll(after=365 * DAY)
    assert story.report.down_seconds == 2 * HOUR + 120


def test_an_outage_is_timed_as_usual_after_a_clock_that_was_ahead(story):
    story.start().poll(after=3 * HOUR).poll(after=-3 * HOUR).fail(1).poll(8, after=HOUR / 2)
    assert story.serve().report.down_seconds == 4 * HOUR + 60
