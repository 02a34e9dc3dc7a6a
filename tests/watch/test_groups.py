"""One cause that reaches several tools is one alert, for as long as it lasts."""

from cardwatch.changes.needs import Need
from cardwatch.store import revisions
from tests.support.tools import closing, tool, tool_list


def listed(peer):
    return sorted((alert.change.rule, "".join(alert.change.skills)) for alert in peer.alerts)


def events(sent):
    return [(len(message["alerts"]), len(message["recovered"])) for message in sent()]


def test_it_hits_the_needs_of_its_tools_and_checks_their_samples(peer, registry, sent):
    peer.start(closing(""))
    for agent, skill in (("desk", "b"), ("quay", "c"), ("yard", "d")):
        registry.needs.declare(Need(agent, peer.name, skill, samples=({"port": "Oban", "day": 1},)))
    peer.serve(closing("abc"))
    (alert,) = peer.alerts
    assert alert.affects == ["desk", "quay"]
    assert [(each["agent"], each["skill"]) for each in alert.notes["failing_samples"]] == [("desk", "b"), ("quay", "c")]
    ((told,),) = [message["alerts"] for message in sent()]
    assert [part["skills"] for part in told["parts"] if "witness" in part] == [["a"], ["b"], ["c"]]
    assert registry.alerts.explain(alert.id).changes == [alert.change]


def test_a_tool_that_joins_is_news_and_one_that_leaves_is_not(peer, sent):
    peer.start(closing("")).serve(closing("ab"))
    (first,) = peer.alerts
    for closed, messages in (("abc", 2), ("bc", 2), ("c", 2)):
        peer.serve(closing(closed))
        assert [(alert.id, "".join(alert.change.skills)) for alert in peer.alerts] == [(first.id, closed)]
        assert len(sent()) == messages
    assert peer.serve(closing("")) == []
    assert events(sent) == [(1, 0), (1, 0), (0, 1)]


def test_one_tools_alert_gives_way_without_a_recovery(peer, sent):
    peer.start(closing("")).serve(closing("a"))
    assert peer.alerts[0].change.path == "/skills/a/input/*"
    peer.serve(closing("ab"))
    assert (listed(peer), events(sent)) == ([("input-narrowed", "ab")], [(1, 0), (1, 0)])


def test_a_tool_that_cannot_be_checked_stays_in_it(peer):
    peer.start(closing("")).serve(closing("abc"))
    unseen = tool_list({"name": "a", "description": "Reads table a."}, tool("c"), tool("d"))
    peer.serve(unseen)
    assert listed(peer) == [("input-narrowed", "ab"), ("skill-removed", "b"), ("spelling-unaccepted", "")]
    assert peer.serve(closing("")) == []


def test_a_tool_that_came_after_the_baseline_is_in_it_too(peer):
    peer.start(closing("", "abz")).serve(closing("", "abc"))
    peer.serve(closing("abc", "abc"))
    assert listed(peer) == [("input-narrowed", "abc"), ("skill-removed", "z")]
    peer.serve(closing("c", "abc"))
    assert listed(peer) == [("input-narrowed", "c"), ("skill-removed", "z")]
    assert peer.serve(closing("", "abc")) == ["skill-removed"]


def test_a_tool_that_came_while_it_was_open_joins_it_and_outlasts_pruning(peer, monkeypatch):
    monkeypatch.setattr(revisions, "NEWEST_KEPT", dict.fromkeys(revisions.NEWEST_KEPT, 1))
    peer.start(closing("", "ab")).serve(closing("ab", "ab"))
    for closed, names in (("ab", "abc"), ("abc", "abc"), ("abc", "abcd"), ("abc", "abcde"), ("abc", "abcdef")):
        peer.serve(closing(closed, names))
        assert listed(peer) == [("input-narrowed", closed)]


def test_another_break_at_the_same_places_is_no_recovery(peer, sent):
    def days(first, second):
        return tool_list(tool("a", days={"maximum": first}), tool("b", days={"maximum": second}))

    peer.start(days(9, 9)).serve(days(5, 5))
    peer.serve(days(3, 4))
    assert (listed(peer), events(sent)) == ([("input-narrowed", "a"), ("input-narrowed", "b")], [(1, 0), (2, 0)])


def test_accepting_closes_it_for_good(peer):
    peer.start(closing("")).serve(closing("abc"))
    assert peer.accept() == []
    peer.serve(closing("abcd"))
    assert listed(peer) == [("input-narrowed", "d")]


def test_the_revision_is_summed_up_by_the_shared_cause(peer):
    peer.start(closing("")).serve(closing("abc"))
    assert peer.history[0].summary == peer.alerts[0].change.summary
    assert peer.history[0].summary.endswith("in 3 tools: a, b, c")


def test_a_list_that_official_clients_refuse_is_sent_by_default(peer, sent):
    peer.start(tool_list(tool("a")))
    assert peer.serve(tool_list(tool("a"), {"name": "b"})) == ["spelling-unaccepted"]
    assert events(sent) == [(1, 0)]
