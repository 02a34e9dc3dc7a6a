"""The main job through the command line: watch a peer, see a break, degrade and republish."""

import httpx

from tests.support.cards import arguments, card_v1, save, skill
from tests.support.commands import Cardwatch, eventually
from tests.support.servers import CARD


def test_a_break_opens_an_alert_that_stays_until_accepted(cardwatch, site):
    site.put(card_v1(skill("book", inputSchema=arguments("port", port={"type": "string"}))))
    cardwatch("add", site.url, "--name", "ferries")
    cardwatch("need", "planner", "ferries", "--skill", "book")
    cardwatch("poll")
    assert site.requests[-1].status == 304

    narrowed = arguments("port", "date", port={"type": "string"}, date={"type": "string"})
    site.put(card_v1(skill("book", inputSchema=narrowed)))
    cardwatch("poll")
    cardwatch("poll")
    (alert,) = cardwatch("alerts", "--json", code=1).json
    assert (alert["agent"], alert["level"], alert["affects"]) == ("ferries", "breaking", ["planner"])
    assert set(alert["witness"]) == {"port"}

    cardwatch("accept", "ferries")
    assert cardwatch("alerts", "--json").json == []


def test_a_second_registry_sees_our_card_degrade_and_recover(cardwatch, tmp_path):
    engine = cardwatch.engine()
    assert "live" in cardwatch("own", save(tmp_path / "card.json", card_v1()), "--name", "desk").out
    url = f"{engine.url}/desk{CARD}"
    healthy = httpx.get(url)
    other = Cardwatch(tmp_path / "other")
    other("add", url, "--name", "desk")

    assert cardwatch.json("degrade", "desk", "--reason", "storm")[0]["state"] == "live"
    assert httpx.get(url, headers={"If-None-Match": healthy.headers["etag"]}).status_code == 200
    assert other.json("poll")[0]["status"] == "degraded"
    assert [(alert["level"], alert["summary"]) for alert in other.json("alerts")] == [
        ("operational", "the agent is unavailable: storm")
    ]

    cardwatch("restore", "desk")
    assert httpx.get(url).content == healthy.content
    assert other.json("poll")[0]["status"] == "ok"
    assert other.json("alerts") == []


def test_the_engine_polls_a_peer_that_another_process_adds(cardwatch, site):
    engine = cardwatch.engine()
    site.put(card_v1("book", "cancel"))
    cardwatch("add", site.url, "--name", "ferries", "--every", "0.2s")
    site.put(card_v1("book"))
    assert eventually(lambda: cardwatch.json("alerts"))[0]["rule"] == "skill-removed"
    site.put(card_v1("book", "cancel"))
    eventually(lambda: not cardwatch.json("alerts"))

    engine.terminate()
    assert engine.wait(10) == 0
    events = [line.split()[2] for line in engine.log.read_text().splitlines()]
    assert events == ["started", "listening", "revision", "alert", "revision", "recovery", "stopped"]
