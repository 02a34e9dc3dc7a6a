import random
import time

import pytest

from cardwatch import Registry
from cardwatch.changes.needs import Need
from cardwatch.net.addresses import parse_address
from cardwatch.store.settings import Settings
from cardwatch.times import DAY, HOUR, MINUTE
from tests.support.cards import card_v1
from tests.support.certificates import LOOPBACK, issue, presenting

ROOT = issue("root", ca=True)
WARNED = ["certificate-expiring"]


def living(since, until):
    return presenting(issue("peer", ROOT, names=[LOOPBACK], since=since, until=until))


@pytest.fixture
def site(make_site, monkeypatch, tmp_path):
    (tmp_path / "root.pem").write_bytes(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    return make_site(tls=living(-10 * DAY, 80 * DAY))


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        (-350 * DAY, 15 * DAY, []),
        (-352 * DAY, 13 * DAY, WARNED),
        (-61 * DAY, 29 * DAY, []),
        (-82 * DAY, 8 * DAY, WARNED),
        (-4 * DAY, 2 * DAY, []),
        (-40 * MINUTE, 20 * MINUTE, []),
        (-23 * HOUR, HOUR, WARNED),
    ],
)
def test_the_warning_comes_once_a_renewal_is_overdue(peer, site, since, until, expected):
    site.tls = living(since, until)
    assert peer.start(card_v1()).poll() == expected
    assert (peer.agent.status, peer.agent.certificate_expires) == ("ok", pytest.approx(time.time() + until, abs=60))


def test_it_is_sent_once_survives_an_accept_and_ends_with_the_renewal(peer, site, registry, sent, cardwatch):
    peer.start(card_v1())
    registry.needs.declare(Need("planner", "ferries"))
    site.tls = living(-85 * DAY, 5 * DAY)
    assert peer.poll(3) == WARNED
    assert peer.serve(card_v1(description="Other words.")) == peer.accept() == WARNED
    assert cardwatch.json("list")[0]["certificate_expires"] in peer.alerts[0].change.summary
    site.stop()
    assert peer.poll() == WARNED
    site.tls = living(0, 90 * DAY)
    site.start()
    assert peer.poll() == []
    assert [(each["event"], len(each["alerts"])) for each in sent()] == [("alert", 1), ("recovery", 0)]


def test_time_alone_brings_the_warning(peer, site, home):
    peer.start(card_v1())
    with Registry(home, clock=lambda: time.time() + 75 * DAY) as later:
        later.peers.poll()
    assert [alert.change.rule for alert in peer.alerts] == WARNED


def test_servers_that_take_turns_with_two_certificates_do_not_flood(peer, site, registry, sent):
    peer.start(card_v1())
    registry.needs.declare(Need("planner", "ferries"))
    for site.tls in [living(-85 * DAY, 5 * DAY), living(0, 90 * DAY)] * 6:
        peer.poll()
    assert (len(sent()), peer.alerts[0].flapping) == (3, True)


def test_the_rule_can_be_lowered(peer, site):
    site.tls = living(-85 * DAY, 5 * DAY)
    assert peer.start(card_v1(), levels={WARNED[0]: "cosmetic"}).poll() == []


def test_a_certificate_that_many_share_is_one_alert(registry, site, sent):
    site.tls = living(-85 * DAY, 5 * DAY)
    for number in range(12):
        registry.peers.enrol(parse_address(site.put(card_v1(), f"/{number}.json")), f"p{number}", Settings(), due=0)
    for _ in range(2):
        registry.peers.poll()
    (alert,) = registry.alerts.inbox()
    assert (alert.change.rule, registry.alerts.explain(alert.id).member_count) == (WARNED[0], 12)
    assert "12 use it: p0, p1" in alert.change.summary
    site.tls = living(0, 90 * DAY)
    registry.peers.poll()
    assert (registry.alerts.inbox(), [each["event"] for each in sent()]) == ([], ["alert", "recovery"])


@pytest.mark.parametrize("other_ends", [6 * DAY, 90 * DAY])
def test_many_peers_on_servers_that_take_turns_do_not_flood(registry, site, sent, other_ends):
    names = [f"p{number}" for number in range(6)]
    for name in names:
        registry.peers.enrol(parse_address(site.put(card_v1(), f"/{name}.json")), name, Settings(), due=0)
        registry.needs.declare(Need("planner", name))
    servers, chance = [living(-85 * DAY, 5 * DAY), living(-85 * DAY, other_ends)], random.Random(1)
    for _ in range(12):
        for name in names:
            site.tls = chance.choice(servers)
            registry.peers.poll([name])
    assert len(sent()) <= 15
    assert registry.alerts.inbox()


def test_paused_peers_do_not_make_an_incident(registry, peer, site, home):
    for number in range(4):
        registry.peers.add(site.put(card_v1(), f"/{number}.json"), f"p{number}", Settings())
    registry.peers.pause([f"p{number}" for number in range(4)])
    peer.start(card_v1())
    with Registry(home, clock=lambda: time.time() + 75 * DAY) as later:
        later.peers.poll()
    assert [alert.agent for alert in peer.alerts] == [peer.name]


def test_the_certificate_of_a_probed_endpoint_counts_too(peer, make_site):
    endpoint = make_site(tls=living(-85 * DAY, 5 * DAY))
    url = endpoint.put({"jsonrpc": "2.0", "id": "cardwatch", "error": {"code": -32001}}, "/rpc")
    interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    assert peer.start(card_v1(supportedInterfaces=[interface]), probe=True).poll() == WARNED
    assert peer.alerts[0].change.summary.startswith("endpoint's certificate expires")
    endpoint.tls = living(-85 * DAY, -MINUTE)
    assert peer.poll(3) == [*WARNED, "endpoint-down"]
    endpoint.tls = living(0, 90 * DAY)
    assert peer.poll() == []
    assert peer.agent.certificate_expires == pytest.approx(time.time() + 80 * DAY, abs=60)
