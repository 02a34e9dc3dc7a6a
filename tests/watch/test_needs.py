from dataclasses import replace

import pytest

from cardwatch.changes.needs import Need
from cardwatch.errors import CardwatchError
from tests.support.cards import arguments, card_v03, card_v1, peer_card, skill


def booking(most, skill_id="book"):
    return skill(skill_id, inputSchema=arguments("seats", seats={"type": "integer", "maximum": most}))


def declare(registry, agent, **terms):
    return registry.needs.declare(Need(agent, "ferries", **terms))


def test_a_change_to_a_skill_hits_its_needs_and_one_to_the_card_hits_all(peer, registry):
    peer.start(card_v1("book", "cancel", "tip"))
    declare(registry, "planner", skill="book")
    declare(registry, "support", skill="cancel")
    peer.serve(card_v1("cancel", endpoint="https://eu.harbour.test"))
    assert [(alert.change.path.split("/")[-1], alert.affects) for alert in peer.alerts if alert.change.skills] == [
        ("book", ["planner"]),
        ("tip", []),
    ]
    assert [alert.affects for alert in peer.alerts if not alert.change.skills] == [["planner", "support"]]
    assert peer.alerts[-1].affects == []


def test_an_alert_names_the_failing_samples_and_other_peers_that_take_them(peer, registry, site):
    peer.start(card_v1(booking(100)))
    for name, offered in {
        "roomy": booking(80, "reserve"),
        "small": booking(5),
        "other": skill("x", inputSchema=arguments()),
    }.items():
        registry.peers.add(site.put(card_v1(offered), f"/{name}.json"), name)
    declare(registry, "planner", skill="book", samples=({"seats": 2}, {"seats": 40}))
    declare(registry, "solo", skill="book", samples=({"seats": 1},))
    peer.serve(card_v1(booking(10)))
    (alert,) = peer.alerts
    assert alert.affects == ["planner", "solo"]
    assert [(each["agent"], each["sample"]) for each in alert.notes["failing_samples"]] == [("planner", {"seats": 40})]
    assert [(hit.agent, hit.id) for hit in registry.alerts.explain(alert.id).alternatives] == [("roomy", "reserve")]


def test_a_need_declared_after_the_break_is_named_at_once(peer, registry):
    peer.start(card_v1(booking(100))).serve(card_v1(booking(10)))
    (unmet,) = declare(registry, "planner", skill="book", samples=({"seats": 40},))
    assert "sample 1 does not fit today" in unmet
    assert peer.alerts[0].affects == ["planner"]
    assert len(peer.alerts[0].notes["failing_samples"]) == 1
    registry.needs.drop("planner", "ferries", "book")
    assert (peer.alerts[0].affects, peer.alerts[0].to_json(0)["failing_samples"]) == ([], [])


def test_a_need_that_holds_the_new_scope_is_not_hit(peer, registry):
    peer.start(peer_card())
    declare(registry, "planner", scopes=("ferries:book", "pay"))
    declare(registry, "support", scopes=("ferries:book",))
    peer.serve(peer_card(required_scopes=["ferries:book", "pay"]))
    assert peer.alerts[0].affects == ["support"]


def test_a_binding_or_capability_narrows_what_hits_a_need(peer, registry):
    rest = [{"url": "https://ferries.harbour.test/rest", "transport": "HTTP+JSON"}]
    peer.start(card_v03(additionalInterfaces=rest, capabilities={"streaming": True, "pushNotifications": True}))
    declare(registry, "rpc", binding="JSONRPC", capabilities=("streaming",))
    declare(registry, "rest", binding="HTTP+JSON", capabilities=("pushNotifications",))
    peer.serve(card_v03(capabilities={"pushNotifications": True}))
    assert {alert.change.rule: alert.affects for alert in peer.alerts} == {
        "endpoint-removed": ["rest"],
        "capability-removed": ["rpc"],
    }


def test_a_binding_in_a_need_may_be_spelled_loosely_and_a_slip_spares_nothing(peer, registry):
    rest = "https://ferries.harbour.test/rest"
    peer.start(card_v03(additionalInterfaces=[{"url": rest, "transport": "HTTP+JSON"}]))
    assert declare(registry, "dashed", binding="JSON-RPC") == declare(registry, "rest", binding="rest") == []
    assert declare(registry, "slip", binding="JSONRCP") == ["ferries lists no JSONRCP endpoint today"]
    peer.serve(card_v03(endpoint=rest, preferredTransport="HTTP+JSON"))
    assert {alert.change.rule: alert.affects for alert in peer.alerts} == {"endpoint-removed": ["dashed", "slip"]}


def test_a_version_that_leaves_a_need_is_for_review(peer, registry):
    peer.start(card_v1())
    declare(registry, "pinned", version="1")
    declare(registry, "loose", version=">=1.1")
    assert peer.serve(card_v1(version="1.9.0")) == []
    assert peer.serve(card_v1(version="2.0.0")) == ["version-unwanted"]
    assert peer.alerts[0].affects == ["pinned"]


def test_a_break_that_hits_nobody_is_muted_only_once_needs_are_complete_and_security_never(peer, registry, sent):
    peer.start(card_v1("book", "cancel", "tip"))
    declare(registry, "planner", skill="book")
    peer.serve(card_v1("book", "cancel"))
    registry.peers.edit("ferries", settings=replace(peer.agent.settings, needs_complete=True))
    peer.serve(card_v1("book"))
    assert ([alert.muted for alert in peer.alerts], len(sent())) == ([True, True], 1)
    registry.needs.drop("planner", "ferries", "book")
    peer.serve(card_v1("book", endpoint="https://elsewhere.test"))
    assert [alert["rule"] for alert in sent()[-1]["alerts"]] == ["endpoint-other-site"]


def test_by_default_a_lesser_change_is_sent_only_if_it_hits_a_need(peer, registry, sent):
    peer.start(peer_card()).serve(peer_card(available=False))
    peer.serve(peer_card())
    assert sent() == []
    declare(registry, "planner")
    peer.serve(peer_card(available=False, skills=peer_card("book")["skills"]))
    (message,) = sent()
    assert [alert["level"] for alert in message["alerts"]] == ["breaking", "operational"]


def test_a_mistyped_skill_is_refused_because_it_would_never_be_hit(peer, registry):
    peer.start(card_v1())
    with pytest.raises(CardwatchError, match="did you mean 'book'"):
        declare(registry, "planner", skill="boook")


def test_a_muted_break_is_sent_once_a_need_is_declared_that_it_hits(peer, registry, sent):
    peer.start(card_v1(), needs_complete=True)
    assert peer.serve(card_v1("book")) == ["skill-removed"]
    assert sent() == []
    registry.needs.declare(Need("planner", "ferries", "cancel"))
    assert [message["affects"] for message in sent()] == [["planner"]]
