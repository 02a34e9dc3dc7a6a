"""Which replicas the engine believes, and what they are told to stop."""

import itertools
from ipaddress import ip_address

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from cardwatch.publish import replicas
from cardwatch_agent import Published
from tests.publish.test_live_agent import Deployment, send
from tests.support.cards import card_v1
from tests.support.commands import eventually
from tests.support.owning import running_engine, serving


@pytest.fixture
def balanced(engine, tmp_path):
    """Three replicas with no disk in common, which take turns behind one address."""
    agent = Deployment()
    copies = [Published(agent, f"{engine}/desk", cache_dir=tmp_path / f"cache-{n}") for n in range(3)]
    # The engine's reads have turns of their own, so that calls are spread evenly.
    turns = {method: itertools.cycle(copies) for method in ("GET", "POST")}

    async def balancer(scope, receive, respond):
        await next(turns[scope.get("method", "GET")])(scope, receive, respond)

    with serving(balancer) as agent.url:
        agent.deploy("1.0.0", "book")
        yield agent
    for each in copies:
        each.stop_following()


def claim(http, engine, number, **options):
    url, query = f"{engine}/desk{replicas.PATH}", {"replica": f"{number:016x}"}
    version = http.get(url, params=query, **options).json()["version"]
    http.get(url, params=query | {"version": version, "refused_unavailable": 500}, **options)


def test_claimed_replicas_change_no_count_and_starve_no_real_one(cardwatch, registry, engine, balanced, http):
    def found():
        return registry.owned.enforcement()["desk"]

    for _ in range(3):
        send(http, f"{balanced.url}/rpc")
    cardwatch("own", balanced.url, "--name", "desk")
    eventually(lambda: (found().replicas, found().unverified) == (3, 0))
    for number in range(40):
        claim(http, engine, number, headers={"cardwatch-source": "a guess"})
    cardwatch("degrade", "desk", "--calls-per-minute", "12")
    codes = [send(http, f"{balanced.url}/rpc").status_code for _ in range(6)]
    claim(http, engine, 1)
    assert codes == [200] * 6
    eventually(lambda: found().unverified and found().state == "enforced")
    assert (found().replicas, found().enforcing, found().refused) == (3, 3, 0)


@pytest.mark.parametrize("header", ["x-forwarded-for", "forwarded"])
def test_a_claim_through_a_proxy_does_not_make_a_card_from_a_file_enforced(desk, registry, engine, http, site, header):
    desk.own(card_v1(endpoint=f"{site.url}/rpc"))
    desk.cardwatch("degrade", "desk")
    claim(http, engine, 1, headers={header: "192.0.2.1"})
    found = eventually(lambda: (found := registry.owned.enforcement()["desk"]).unverified and found)
    assert (found.state, found.replicas, found.refused) == ("advertised", 0, 0)
    assert "1 unverified replica not counted" in found.detail


def test_a_replica_of_a_card_from_a_file_is_verified_at_the_cards_endpoint(
    desk, registry, engine, balanced, http, monkeypatch
):
    monkeypatch.setattr(replicas, "as_ip", lambda _: ip_address("10.0.0.7"))  # all come from a private network
    desk.own(card_v1(endpoint=f"{balanced.url}/rpc"))
    desk.cardwatch("degrade", "desk")
    claim(http, engine, 1)
    found = eventually(lambda: (found := registry.owned.enforcement()["desk"]).unverified and found)
    assert (found.state, found.replicas) == ("advertised", 0)
    assert [send(http, f"{balanced.url}/rpc").status_code for _ in range(3)] == [503] * 3
    found = eventually(lambda: (found := registry.owned.enforcement()["desk"]).enforcing == 3 and found)
    assert (found.state, found.replicas) == ("enforced", 3)


def test_the_secret_is_not_sent_to_an_endpoint_where_published_does_not_answer(desk, engine, http):
    sent = []

    async def partner(scope, receive, respond):
        sent.append(dict(scope["headers"])[b"cardwatch-source"])
        await Starlette()(scope, receive, respond)

    with serving(partner) as url:
        desk.own(card_v1(endpoint=f"{url}/rpc"))
        claim(http, engine, 1, headers={"via": "1.1 proxy"})
        eventually(lambda: len(sent) > 1)
    assert set(sent) == {b"unknown"}


def test_after_a_restart_the_first_replica_back_does_not_pass_for_all(desk, registry, home, http, monkeypatch):
    def found():
        return registry.owned.enforcement()["desk"]

    desk.own()
    with running_engine(home) as engine:
        for number in range(3):
            claim(http, engine, number)
        eventually(lambda: found().replicas == 3)
    desk.cardwatch("degrade", "desk")
    with running_engine(home) as engine:
        claim(http, engine, 0)
        eventually(lambda: found().enforcing)
        assert (found().state, found().replicas) == ("partly enforced", 3)
    monkeypatch.setattr(replicas, "_BACK_WITHIN", 0)
    with running_engine(home) as engine:
        claim(http, engine, 0)
        eventually(lambda: found().state == "enforced")
    assert "replicas do as they were last told" in desk.cardwatch("restore", "desk").out


@pytest.mark.parametrize(("url", "binding"), [("ferries.test:443", "gRPC"), ("wss://ferries.test/a2a", "WebSocket")])
def test_a_card_with_another_binding_is_only_partly_enforced(desk, registry, engine, http, url, binding):
    card = card_v1()
    card["supportedInterfaces"].append({"url": url, "protocolBinding": binding.upper(), "protocolVersion": "1.0"})
    desk.own(card)
    desk.cardwatch("degrade", "desk")
    claim(http, engine, 1)
    found = eventually(lambda: (found := registry.owned.enforcement()["desk"]).enforcing and found)
    assert found.state == "partly enforced" and binding in found.detail
    assert f"{binding} will not be stopped" in desk.cardwatch("degrade", "desk", "--dry-run").err


def test_a_degrade_at_the_root_spares_our_agent_that_is_mounted_below(cardwatch, engine, http, tmp_path):
    desk, other = Deployment(), Deployment()
    app = Starlette(routes=[Mount("/other", other), Mount("/", desk)])
    published = Published(app, f"{engine}/desk", cache_dir=tmp_path)
    with serving(published) as desk.url:
        other.url = f"{desk.url}/other"
        for name, agent in {"desk": desk, "other": other}.items():
            agent.deploy("1.0.0", "book")
            assert "plain clients ignore" not in cardwatch("own", agent.url, "--name", name).err
        cardwatch("degrade", "desk")
        eventually(lambda: send(http, f"{desk.url}/rpc").status_code == 503)
        assert send(http, f"{other.url}/rpc").status_code == 200
    published.stop_following()
