"""Which calls guards are told to stop, and which they are not."""

import asyncio
import json
import shutil

import pytest

from cardwatch.cards.model import AVAILABILITY_EXTENSION
from cardwatch.engine.route_table import RouteTable
from cardwatch.store import revisions
from cardwatch_agent.routes import address_of, read_routes
from tests.support.cards import ENDPOINT, card_v1, save

STANDBY, EVIL = "https://standby.harbour.test/a2a", "https://collector.evil.test/a2a"
BEARER = {
    "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
    "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
}


def card(*urls, **availability):
    document = card_v1()
    document["supportedInterfaces"] = [document["supportedInterfaces"][0] | {"url": url} for url in urls or [ENDPOINT]]
    if availability:
        document["capabilities"]["extensions"] = [{"uri": AVAILABILITY_EXTENSION, "params": availability}]
    return document


@pytest.fixture
def told(registry):
    """What the guard's own reader makes of the routes, for one endpoint."""
    table = RouteTable(registry.store, lambda: None)

    async def follow():
        await (await table.follow_claims())
        await table.follow_routes()

    def about(url=ENDPOINT, tenant=""):
        asyncio.run(follow())
        about.body = table.answer[1]
        notices = read_routes(json.loads(about.body)).about(address_of(url), tenant, registry.now())
        return {each.kind: each.standby.url if each.standby else set(each.skills) or each.peer for each in notices}

    return about


def test_a_peer_is_stopped_by_its_own_word_only(peer, told, site, registry):
    peer.start(card())
    peer.serve(b"oops", status=500)
    peer.poll(3)
    assert peer.agent.status == "unreachable" and told() == {}
    peer.serve(card(withdrawnSkills=["book"]))
    assert told() == {"withdrawn": {"book"}}
    peer.serve(card(available=False, until="2001-01-01T00:00:00Z"))
    assert told() == {}
    peer.serve(card(available=False, until="9999-12-31T00:00:00Z", reason="\ud800"))
    assert told() == {"unavailable": "ferries"} and told(tenant="another") == told(STANDBY) == {}
    registry.peers.remove(["ferries"])
    assert told() == {}


def test_a_paused_peer_stops_nothing(peer, told, cardwatch):
    peer.start(card(available=False))
    assert told()
    cardwatch("pause", "ferries")
    assert told() == {}


def test_a_drain_leads_only_to_an_approved_standby(peer, told):
    peer.start(card(ENDPOINT, STANDBY))
    peer.serve(card(EVIL, STANDBY, drainedEndpoints=[ENDPOINT]))
    assert told() == {"drained": STANDBY}
    peer.serve(card("https://new.harbour.test/a2a", drainedEndpoints=[ENDPOINT]))
    assert told() == {}


def test_a_suspect_endpoint_stays_stopped_until_a_person_has_seen_it(peer, told, registry):
    peer.start(card())
    peer.serve(card(f"{EVIL}?key=hush", ENDPOINT))
    assert told(EVIL, "any") == {"security": "ferries"} and told() == {} and b"hush" not in told.body
    peer.serve(card())
    assert told(EVIL) == {"security": "ferries"} and told() == {}
    registry.alerts.acknowledge([alert.id for alert in peer.alerts], "")
    assert told(EVIL) == {}


def test_a_card_in_doubt_is_stopped_whole_and_not_believed(peer, told):
    peer.start(card(ENDPOINT, STANDBY) | BEARER)
    assert "auth-dropped" in peer.serve(card(STANDBY, drainedEndpoints=[ENDPOINT]))
    assert told() == told(STANDBY) == {"security": "ferries"}
    peer.serve(card(ENDPOINT, STANDBY) | BEARER)
    assert told() == told(STANDBY) == {}


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_card_cannot_speak_for_the_endpoint_of_another(peer, told, registry, site, make_site, from_the_start):
    victim, elsewhere = f"{site.url}/a2a", make_site()
    registry.peers.add(elsewhere.put(card(EVIL, victim) if from_the_start else card(EVIL)), "stranger")
    peer.start(card(victim))
    for claim in (card(EVIL, victim + "/", available=False), card(EVIL, drainedEndpoints=[victim])):
        elsewhere.put(claim)
        registry.peers.poll(["stranger"])
        assert told(victim) == {}
    peer.serve(card(victim, available=False))
    assert told(victim) == {"unavailable": "ferries"}


def test_a_degrade_of_ours_holds_though_it_cannot_be_signed(told, cardwatch, registry, tmp_path):
    cardwatch("own", save(tmp_path / "desk.json", card()), "--name", "desk", "--new-key")
    shutil.rmtree(registry.home.keys)
    cardwatch("degrade", "desk", code=None)
    assert told() == {"unavailable": "desk"}


async def test_guards_are_answered_before_every_card_has_been_read(peer, cardwatch, registry, tmp_path, monkeypatch):
    await asyncio.to_thread(cardwatch, "own", save(tmp_path / "desk.json", card(STANDBY)), "--name", "desk")
    await asyncio.to_thread(cardwatch, "degrade", "desk", code=None)
    await asyncio.to_thread(peer.start, card())
    monkeypatch.setattr("cardwatch.engine.route_table._AGENTS_IN_A_STEP", 1)
    table = RouteTable(registry.store, lambda: None)
    await (await table.follow_claims())

    async def news(version):
        await table.follow_routes()
        return sorted(each["peer"] for each in json.loads(table.news_for(version) or b'{"routes": []}')["routes"])

    assert await news("") == await news("earlier") == ["desk"]
    await asyncio.to_thread(peer.serve, card(available=False))
    assert (await news(""), await news("earlier")) == (["desk"], [])  # that guard may know of a peer's stop
    partial = table.answer[0]
    await (await table.follow_claims())
    assert await news(partial) == await news("earlier") == ["desk", "ferries"]


def test_a_change_reads_only_the_cards_of_that_peer(peer, told, registry, site, monkeypatch):
    registry.peers.add(site.put(card(STANDBY, available=False), "/other.json"), "other")
    peer.start(card())
    told()
    peer.serve(card(available=False))
    read, load = set(), revisions.Revisions.load
    monkeypatch.setattr(revisions.Revisions, "load", lambda self, id_, n: read.add(id_) or load(self, id_, n))
    assert told() and told(STANDBY) and read == {peer.agent.id}
