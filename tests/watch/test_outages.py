import time
from functools import partial

import pytest

from cardwatch import Registry
from cardwatch.changes.needs import Need
from cardwatch.net.addresses import parse_address
from cardwatch.store.settings import Settings
from cardwatch.store.usage import Call
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.outages import Outages, review_incident
from tests.support.cards import ENDPOINT, card_v1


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


def test_the_first_member_announces_the_size_labels_and_callers_of_the_whole_wave(registry, site, fleet, sent):
    fleet(9)
    for name, label in (("p7", "billing"), ("p8", "unharmed")):
        registry.peers.edit(name, settings=Settings(labels=(label,)))
        registry.store.needs.save(registry.agents.get(name).id, Need(f"caller-of-{name}", name))
    pages = {f"/{number}.json": site.pages.pop(f"/{number}.json") for number in range(8)}
    after_polls(registry, 2)
    for number in range(8):
        registry.peers.poll([f"p{number}"])
    site.pages |= pages
    assert after_polls(registry, 1) == []
    told = [(message["event"], message["labels"], message["affects"]) for message in sent()]
    assert told == [(event, ["billing"], ["caller-of-p7"]) for event in ("alert", "recovery")]
    assert sent()[0]["alerts"][0]["summary"].endswith("8 down: p0, p1, p2, p3, p4 and 3 more")


def work_of_the_largest_transaction(database, act):
    """In steps of SQLite's virtual machine, which count every row that is read or written."""
    connection, steps = database._session.connection, [0]

    def step():
        steps[-1] += connection.in_transaction

    connection.set_progress_handler(step, 10)
    connection.set_trace_callback(lambda sql: sql.startswith("BEGIN") and steps.append(0))
    act()
    connection.set_progress_handler(None, 0)
    connection.set_trace_callback(None)
    return max(steps)


def test_no_transaction_grows_with_the_number_of_peers_that_are_down(registry, sent):
    store, policy, now = registry.store, registry.config.policy, time.time()

    def settle(names, *, down):
        with store.transaction():
            outages = Outages(store, policy, now)
            for agent in map(store.agents.get, names):
                desk = AlertWriter(store, agent, now)
                outages.failed(desk, agent, now, "refused") if down else outages.recovered(desk)
            outages.finish()

    def upkeep(name):
        for down in (False, True):
            settle([name], down=down)
            review_incident(store)
        store.polls.undo_clock_jump(now - 10**6)
        store.polls.prune_resources()

    work = []
    for names in ([f"p{number}" for number in numbers] for numbers in (range(300), range(300, 1500))):
        address = parse_address("http://ferries.test/card.json")
        registry.peers.enrol_many([(address, name, Settings(), now) for name in names])
        store.database.write("UPDATE polls SET failing_since = ?1, due = ?1 + 800", now)
        settle(names, down=True)
        work.append(work_of_the_largest_transaction(store.database, partial(upkeep, names[0])))
    assert 0 < work[1] < 1.2 * work[0]
    assert "1,500 down" in registry.alerts.inbox()[0].change.summary
    assert max(due for _, due in store.polls.due(2 * now, 1500)) < now
    assert len(sent()) == 1


def test_four_peers_failing_are_four_alerts(registry, site, fleet):
    fleet(4)
    site.stop()
    assert sorted(after_polls(registry, 3)) == [(f"p{number}", "peer-down") for number in range(4)]


def test_a_peer_that_outlasts_the_incident_becomes_its_own_alert(registry, site, fleet, sent):
    fleet(6)
    site.stop()
    after_polls(registry, 3)
    del site.pages["/0.json"]
    site.start()
    assert after_polls(registry, 2) == [("p0", "peer-down")]
    site.put(card_v1(), "/0.json")
    assert after_polls(registry, 1) == []
    told = [(message["event"], message["agent"]) for message in sent()]
    assert told == [("alert", ""), ("alert", "p0"), ("recovery", ""), ("recovery", "p0")]
    assert sent()[2]["recovered"][0]["summary"].endswith("or have alerts of their own")


def test_an_incident_hits_the_callers_that_guards_have_seen(registry, site, fleet, sent):
    fleet(5)
    registry.store.needs.usage.add("planner", [Call(ENDPOINT, "", "", "", ENDPOINT, 1, time.time())])
    registry.store.database.write("UPDATE usage SET peer_id = ?", registry.agents.get("p3").id)
    site.stop()
    after_polls(registry, 3)
    assert [message["affects"] for message in sent()] == [["planner"]]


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


def outage(registry, site, numbers, *, ends=True):
    pages = {f"/{number}.json": site.pages.pop(f"/{number}.json") for number in numbers}
    after_polls(registry, 3)
    if ends:
        site.pages |= pages
        after_polls(registry, 1)


class Clock:
    ahead = 0

    def __call__(self, seconds):
        self.ahead += seconds

    def now(self):
        return time.time() + self.ahead


@pytest.fixture
def later():
    """Call it to move the registry's clock on."""
    return Clock()


@pytest.fixture
def registry(home, later):
    with Registry(home, clock=later.now) as opened:
        yield opened


def events(sent):
    return [message["event"] for message in sent()]


@pytest.mark.parametrize("ends", [True, False])
def test_an_outage_that_keeps_returning_is_one_flapping_incident(registry, site, fleet, sent, later, ends):
    fleet(5)
    for turn in range(4):
        outage(registry, site, range(5), ends=ends or turn < 3)
        later(4 * Settings().interval)
    assert events(sent) == ["alert", "recovery", "alert"]
    assert sent()[2]["alerts"][0]["state"] == registry.alerts.inbox()[0].state(registry.now()) == "flapping"
    later(7 * Settings().interval)
    registry.peers.poll()
    assert [alert.state(registry.now()) for alert in registry.alerts.inbox()] == ([] if ends else ["open"])
    assert events(sent)[3:] == (["recovery"] if ends else [])


def test_a_peer_that_missed_one_turn_belongs_to_the_same_episode(registry, site, fleet, sent, later):
    fleet(6)
    for size in (6, 5, 6):
        outage(registry, site, range(size))
        later(3 * Settings().interval)
    assert events(sent) == ["alert", "recovery", "alert"]


def test_peers_flap_quietly_in_a_lasting_incident_and_others_still_get_through(registry, site, fleet, sent, later):
    fleet(15)
    outage(registry, site, range(5), ends=False)
    for _ in range(4):
        later(4 * Settings().interval)
        outage(registry, site, range(5, 10))
    assert [message["alerts"][0]["state"] for message in sent()] == ["open", "open", "flapping"]
    outage(registry, site, range(10, 15), ends=False)
    assert events(sent) == ["alert"] * 4


@pytest.mark.parametrize("concerned", ["channel", "caller", "nobody"])
def test_a_late_member_is_announced_to_those_who_have_yet_to_hear(cardwatch, registry, site, fleet, sent, concerned):
    fleet(6)
    registry.peers.edit("p5", settings=Settings(interval=3600, labels=("billing",)))
    if concerned == "channel":
        cardwatch("notify", "add", f"{site.url}/hook", "--label", "billing")
    if concerned == "caller":
        registry.store.needs.save(registry.agents.get("p5").id, Need("desk", "p5"))
    outage(registry, site, range(5), ends=False)
    outage(registry, site, [5], ends=False)
    told = {(tuple(message["labels"]), tuple(message["affects"])) for message in sent()} - {((), ())}
    assert told == {"channel": {(("billing",), ())}, "caller": {(("billing",), ("desk",))}, "nobody": set()}[concerned]


def test_paused_peers_do_not_make_one_failure_an_incident(registry, site, fleet):
    fleet(5)
    site.stop()
    after_polls(registry, 1)
    registry.peers.pause(["p1", "p2", "p3", "p4"])
    assert after_polls(registry, 2) == [("p0", "peer-down")]


def test_only_a_healthy_peer_is_polled_early_and_only_by_a_fiftieth_of_its_interval(registry):
    now, polls = registry.now(), registry.store.polls
    peers = {
        "due": (60, 0, 0),
        "nearly": (60, 0.9, 0),
        "failing": (60, 0.9, 1),
        "quick": (10, 0.9, 0),
        "far": (900, 2, 0),
    }
    for name, (interval, left, failures) in peers.items():
        registry.peers.enrol(parse_address(f"https://{name}.test"), name, Settings(interval=interval), due=now + left)
        polls.update(registry.agents.get(name).id, failures=failures)
    taken = [id_ for id_, _ in polls.due(now, 10, ahead=1)]
    assert [each.name for each in polls.targets(taken)] == ["due", "nearly"]
    assert polls.due_targets([each.id for each in registry.agents.all()], now) == polls.targets(taken)
