"""The engine's API, on a real engine: tokens, limits, and real guards between real clients and servers."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from cardwatch import Registry
from cardwatch.engine import api as limits
from cardwatch.publish.state import Publishing
from cardwatch_agent import PeerUnavailable, guard
from tests.agent.standins import sdk_app, send
from tests.support.calls_seen import report
from tests.support.cards import card_v1, save
from tests.support.commands import Cardwatch, eventually
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    commands, address = Cardwatch(tmp_path_factory.mktemp("api") / "home"), f"127.0.0.1:{free_port()}"
    commands.engine("--api-listen", address)
    with Registry(commands.home) as registry, httpx.Client(base_url=f"http://{address}", verify=False) as client:
        yield SimpleNamespace(run=commands, registry=registry, url=f"http://{address}", client=client)
    commands.stop_all()


def bearer(running, agent="planner"):
    return {"authorization": f"Bearer {running.run('token', 'new', agent).out.strip()}"}


def usage(agent="planner", **members):
    call = {"endpoint": "https://nobody.test/rpc", "count": 1, "last": time.time()} | members
    return {"protocol": 1, "agent": agent, "calls": [call]}


@pytest.fixture
def planner(running):
    made = guard("planner", engine=running.url, token=running.registry.tokens.new("planner")[1])
    yield made
    made.close()


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


async def told(planner, change, *arguments):
    """Make a change, and wait until the guard has heard of it."""
    before = planner.version
    await asyncio.to_thread(change, *arguments)
    await until(lambda: planner.version != before)


def test_the_engine_says_where_its_api_is(running):
    assert f"http://{running.registry.engine().api_address}" == running.url


def test_a_token_is_printed_alone_and_stored_hashed(cardwatch):
    (secret,) = cardwatch("token", "new", "planner").out.split()
    assert not any(secret.encode() in each.read_bytes() for each in cardwatch.home.rglob("*") if each.is_file())
    assert [(each["id"], each["agent"]) for each in cardwatch.json("token", "list")] == [(1, "planner")]
    cardwatch("token", "revoke", 1)
    assert "there is no token 1" in cardwatch("token", "revoke", 1, code=2).err
    assert "names the agent" in cardwatch("token", "new", " ", code=2).err


def test_the_api_has_a_port_of_its_own(cardwatch):
    address = f"127.0.0.1:{free_port()}"
    assert "cannot share port" in cardwatch.process("run", "--listen", address, "--api-listen", address).err


def test_an_engine_follows_its_config_and_forgets_what_is_old(cardwatch, home, site):
    address = f"127.0.0.1:{free_port()}"
    with Registry(home, clock=lambda: time.time() - 40 * 86400) as earlier:
        earlier.peers.add(site.put(card_v1()), "ferries")
        report(earlier, "planner")
        home.joinpath("config.toml").write_text(f'api_listen = "{address}"\nkeep_events = "1d"\n')

        def events():
            return cardwatch.json("timeline", "--since", "100d")

        old = events()
        assert old and earlier.needs.of("ferries")
        cardwatch.engine()
        eventually(lambda: old[-1] not in events() and not earlier.needs.of("ferries"))
    assert httpx.get(f"http://{address}/v1/routes", verify=False).status_code == 401


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer cw_wrong", "Basic abc"])
def test_every_request_needs_a_token(running, header):
    for method, path in (("GET", "/v1/routes"), ("POST", "/v1/usage"), ("GET", "/")):
        assert running.client.request(method, path, headers={"authorization": header}).status_code == 401


def test_revoking_ends_an_open_poll(running):
    token, secret = running.registry.tokens.new("leaver")
    client, headers = running.client, {"authorization": f"Bearer {secret}"}
    version = client.get("/v1/routes", headers=headers).json()["version"]
    unchanged = client.get("/v1/routes", headers=headers, params={"version": version, "wait": 0})
    assert unchanged.status_code == 204 and float(unchanged.headers["cardwatch-time"]) == pytest.approx(time.time())
    with ThreadPoolExecutor() as pool:
        held = pool.submit(client.get, "/v1/routes", headers=headers, params={"version": version, "wait": 25})
        time.sleep(0.2)
        assert not held.done()
        running.registry.tokens.revoke(token.id)
        assert held.result().status_code == 401


def test_reports_are_checked_and_limited(running):
    headers = bearer(running, "noisy")

    def post(**body):
        return running.client.post("/v1/usage", headers=headers, **body).status_code

    assert post(json=usage("planner")) == 403
    assert post(content=b" " * (limits.MOST_REPORT_BYTES + 1)) == 413
    for bad in ({"count": 0}, {"count": True}, {"last": "now"}, {"skill": "x" * 129}, {"endpoint": 7}):
        assert post(json=usage("noisy", **bad)) == 400
    assert post(content=b"[" * 100_000) == post(json=usage("noisy") | {"calls": usage()["calls"] * 101}) == 400
    assert post(json=usage("noisy", endpoint="https://me:secret@nobody.test/rpc?key=secret", last=1e30)) == 204
    (stored,) = [each for each in running.run.json("needs", "--unwatched") if each["agent"] == "noisy"]
    assert stored["endpoint"] == "https://nobody.test/rpc"
    eventually(lambda: 429 in [post(content=b"") for _ in range(50)])
    assert running.client.post("/v1/usage", headers=bearer(running), json=usage()).status_code == 204


async def test_a_guard_follows_a_peer_and_its_need_is_learned(running, planner, serve, site, client_of):
    server, elsewhere, registry = serve(sdk_app), serve(sdk_app), running.registry
    card, client = card_v1(endpoint=f"{server.url}/rpc"), client_of(server.url)

    def publish(document):
        site.put(document)
        registry.peers.poll(["ferries"])

    await send(client, skillId="book")
    await until(lambda: f"{server.url}/rpc" in [each.endpoint for each in registry.needs.unwatched()])
    await asyncio.to_thread(registry.peers.add, site.put(card), "ferries")
    await until(lambda: registry.needs.of("ferries"))
    (need,) = [each for each in running.run.json("needs") if each["peer"] == "ferries"]
    assert [need[key] for key in ("agent", "skill", "source", "count", "problem")] == ["planner", "book", "seen", 1, ""]

    await told(planner, publish, card | {"available": False, "availabilityReason": "storm"})
    with pytest.raises(PeerUnavailable, match="ferries is unavailable: storm"):
        await send(client)
    assert [alert.affects for alert in registry.alerts.of("ferries")] == [["planner"]]
    await told(planner, publish, card)
    assert await send(client)

    other_site = elsewhere.url.replace("127.0.0.1", "localhost")
    await told(planner, publish, card_v1(endpoint=f"{other_site}/rpc"))
    with pytest.raises(PeerUnavailable, match="security alert"):
        await send(client_of(other_site))
    assert await send(client) and not elsewhere.app.state.received
    await told(planner, lambda: registry.alerts.accept("ferries", security=True))
    assert await send(client_of(other_site))


async def test_a_guard_follows_a_card_of_ours(running, planner, serve, tmp_path, client_of):
    main, standby = serve(sdk_app), serve(sdk_app)
    card, client = card_v1(endpoint=f"{main.url}/rpc"), client_of(main.url)
    card["supportedInterfaces"].append(card["supportedInterfaces"][0] | {"url": f"{standby.url}/rpc"})
    await asyncio.to_thread(running.registry.owned.own, "desk", Publishing(str(save(tmp_path / "desk.json", card))))
    await told(planner, running.run, "degrade", "desk", "--drain", f"{main.url}/rpc")
    await send(client)
    assert (len(main.app.state.received), len(standby.app.state.received)) == (0, 1)
    await told(planner, running.run, "restore", "desk")
    await told(planner, running.run, "degrade", "desk", "--skill", "book", "--for", "1h")
    with pytest.raises(PeerUnavailable) as raised:
        await send(client, skillId="book")
    assert raised.value.until.timestamp() == pytest.approx(time.time() + 3600, abs=60)
    assert await send(client, skillId="cancel")
