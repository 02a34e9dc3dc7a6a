"""Agents that share an app, an endpoint or a path: a degrade stops all calls to one, and nothing else."""

import asyncio
import contextlib
import itertools
import json

import pytest
from joserfc import jwk
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from cardwatch import Registry
from cardwatch.net.addresses import KEYS_PATH
from cardwatch_agent import Published, asgi
from tests.publish.test_live_agent import Deployment, send
from tests.support.cards import card_v1
from tests.support.commands import Cardwatch, eventually
from tests.support.owning import running_engine, serving
from tests.support.servers import CARD


class Team:
    """One app on one server, whose cards a real engine owns."""

    def __init__(self, home, engine, stack):
        self.run, self.registry = Cardwatch(home), stack.enter_context(Registry(home))
        self._engine, self._stack, self._cache = engine, stack, home.with_name("cache")
        self.url = stack.enter_context(serving(self._answer))

    async def _answer(self, scope, receive, respond):
        await self.app(scope, receive, respond)

    def wrap(self, app, name):
        published = Published(app, f"{self._engine}/{name}", cache_dir=self._cache)
        self._stack.callback(published.stop_following)
        return published

    def own(self, name, path=""):
        assert self.run.json("own", self.url + path, "--name", name, "--new-key")[0]["name"] == name
        eventually(lambda: self.registry.owned.confirm([name])[0].state == "live")

    def degrade(self, name):
        self.run("degrade", name)
        eventually(lambda: self.registry.owned.enforcement()[name].state == "enforced")


@pytest.fixture
def team(home):
    with running_engine(home) as engine, contextlib.ExitStack() as stack:
        yield Team(home, engine, stack)


def answers(path, document=None, methods=("GET", "POST")):
    return Route(path, lambda request: JSONResponse(document if request.method == "GET" else {}), methods=methods)


@pytest.mark.parametrize("around", ["the mount", "the whole app"])
def test_two_wrapped_agents_of_one_app_are_followed_and_stopped_apart(team, http, around):
    desk, other = Deployment(), Deployment()
    desk.url, other.url = team.url, f"{team.url}/other"
    for agent in (desk, other):
        agent.deploy("1.0.0", "book")
    mounted = team.wrap(other, "other") if around == "the mount" else other
    app = Starlette(routes=[Mount("/other", mounted), Mount("/", desk)])
    team.app = team.wrap(app if around == "the mount" else team.wrap(app, "other"), "desk")
    team.own("desk")
    team.own("other", "/other")
    other.deploy("1.1.0", "book", "quote")
    team.run("poll")
    eventually(lambda: http.get(other.url + CARD).json()["version"] == "1.1.0")
    for name, codes in {"desk": [503, 200], "other": [200, 503]}.items():
        team.degrade(name)
        assert [send(http, f"{each.url}/rpc").status_code for each in (desk, other)] == codes
        team.run("restore", name)


@pytest.mark.parametrize("endpoints", [("/desk", "/other"), ("/a2a", "/a2a/other")])
def test_two_agents_whose_cards_lie_side_by_side_are_stopped_apart(team, http, endpoints):
    urls = dict(zip(("desk", "other"), (team.url + path for path in endpoints), strict=True))
    cards = [answers(f"/{name}.json", card_v1(endpoint=url)) for name, url in urls.items()]
    team.app = team.wrap(team.wrap(Starlette(routes=[*cards, *map(answers, endpoints)]), "other"), "desk")
    for name in urls:
        team.own(name, f"/{name}.json")
    for name, codes in {"desk": [503, 200], "other": [200, 503]}.items():
        team.degrade(name)
        assert [send(http, url).status_code for url in urls.values()] == codes
        team.run("restore", name)


def test_an_agent_that_we_do_not_own_is_spared_and_a_second_mount_of_ours_is_not(team, http):
    desk = Deployment()
    desk.url = team.url
    desk.deploy("1.0.0", "book")
    other = [answers(CARD, card_v1() | {"name": "Tides"}), answers("/{rest:path}", methods=["POST"])]
    team.app = team.wrap(
        Starlette(routes=[Mount("/tides", routes=other), Mount("/old", desk), Mount("/", desk)]), "desk"
    )
    team.own("desk")
    team.degrade("desk")
    for base, status in {"": 503, "/old": 503, "/tides": 200}.items():
        assert {send(http, team.url + base + path).status_code for path in ("/", "/rpc", "/rest/message:send")} == {
            status
        }


def test_an_agent_whose_card_is_at_its_endpoint_keeps_taking_calls(team, http):
    url = team.url + (path := "/agents/desk")
    team.app = team.wrap(Starlette(routes=[answers(path, card_v1(endpoint=url)), answers("/agents/next")]), "desk")
    team.own("desk", path)
    assert "signatures" in http.get(url).json() and send(http, url).status_code == 200
    assert "cardwatch-served" not in http.options(url, headers={"access-control-request-method": "POST"}).headers
    team.degrade("desk")
    assert send(http, url).status_code == 503
    assert send(http, f"{team.url}/agents/next").status_code == 200


def test_an_endpoint_at_the_root_is_stopped_though_its_card_is_further_down(team, http):
    routes = [answers(f"/desk{CARD}", card_v1(endpoint=team.url)), answers("/{rest:path}", methods=["POST"])]
    team.app = team.wrap(Starlette(routes=routes), "desk")
    team.own("desk", "/desk")
    team.degrade("desk")
    paths = "/", "/message:send", "/next", "/next/message:send"
    assert [send(http, team.url + path).status_code for path in paths] == [503, 503, 200, 200]


def test_an_endpoint_beside_the_card_is_stopped_behind_a_proxy_that_strips_a_prefix(team, http):
    card = card_v1(endpoint=f"{team.url}/public/rpc")
    published = team.wrap(Starlette(routes=[answers("/cards/desk.json", card), answers("/rpc")]), "desk")
    team.app = lambda scope, *more: published(scope | {"path": scope["path"].removeprefix("/public")}, *more)
    team.own("desk", "/public/cards/desk.json")
    team.degrade("desk")
    assert send(http, f"{team.url}/public/rpc").status_code == 503


def test_a_degrade_spares_the_other_tenants_of_an_endpoint(team, http):
    card = card_v1()
    card["supportedInterfaces"] = [
        {"url": team.url + path, "protocolBinding": binding, "protocolVersion": "1.0", "tenant": "isles"}
        for path, binding in {"/rpc": "JSONRPC", "/rest": "HTTP+JSON"}.items()
    ]
    routes = [answers(f"/isles{CARD}", card), answers("/{rest:path}", methods=["POST"])]
    team.app = team.wrap(Starlette(routes=routes), "desk")
    team.own("desk", "/isles")
    team.degrade("desk")

    def status(path, **params):
        body = params if path != "/rpc" else {"id": 1, "method": "SendMessage", "params": params}
        return http.post(team.url + path, json=body).status_code

    for tenant, expected in {"isles": 503, "": 503, "lakes": 200}.items():
        assert status("/rpc", tenant=tenant) == status("/rest/message:send", tenant=tenant) == expected
        assert status(f"/rest/{tenant}/message:send") == status(f"/rest/{tenant}/v1/message:send") == expected
    assert status("/rest/isles/message:send", tenant="lakes") == 503


def test_the_keys_that_an_app_signs_its_push_notifications_with_stay_in_its_key_set(team, http, monkeypatch):
    own = {"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "push", "x": "A" * 43}]}
    app = Starlette(routes=[answers(CARD, card_v1()), answers(KEYS_PATH, own)])
    team.app = team.wrap(app, "desk")
    team.own("desk")
    (ours,) = team.registry.owned.state("desk").keys

    def kids():
        return [key["kid"] for key in http.get(team.url + KEYS_PATH).json()["keys"]]

    assert kids() == ["push", ours.kid]

    async def hangs(_):
        await asyncio.Future()

    monkeypatch.setattr(asgi, "APP_TIME_LIMIT", 0.05)
    for failing in (hangs, lambda _: 1 / 0, lambda _: JSONResponse({}, 401), lambda _: JSONResponse([])):
        app.routes[1] = Route(KEYS_PATH, failing)
        assert kids() == [ours.kid]


@pytest.mark.parametrize("kind", [("EC", "P-256"), ("OKP", "Ed25519"), ("RSA", 2048)], ids=lambda kind: kind[0])
def test_a_revoked_key_is_not_served_though_the_app_still_lists_it(team, http, tmp_path, kind):
    leaked, push = jwk.generate_key(*kind, {"kid": "card"}), jwk.generate_key("EC", "P-256", {"kid": "push"})
    (file := tmp_path / "key.json").write_text(json.dumps(leaked.as_dict(private=True)))
    own = {"keys": [each.as_dict(private=False) for each in (leaked, push)]}
    team.app = team.wrap(Starlette(routes=[answers(CARD, card_v1()), answers(KEYS_PATH, own)]), "desk")
    team.run("own", team.url, "--name", "desk", "--key", file)
    team.run("keys", "rotate", "desk", "--revoke")
    (ours,) = team.registry.owned.state("desk").keys
    assert [key["kid"] for key in http.get(team.url + KEYS_PATH).json()["keys"]] == ["push", ours.kid]

    own["keys"][1]["kid"] = ours.kid
    assert "peers cannot verify it" in team.registry.owned.confirm(["desk"])[0].detail


def test_a_card_is_not_live_while_one_replica_serves_another(team):
    app = Starlette(routes=[answers(CARD, card_v1())])
    team.app = published = team.wrap(app, "desk")
    team.own("desk")
    eventually(lambda: team.registry.owned.enforcement()["desk"].replicas)
    turns = itertools.cycle([published, published, app])
    team.app = lambda scope, *more: (next(turns) if scope["path"] == CARD else published)(scope, *more)
    assert [team.registry.owned.confirm(["desk"])[0].state for _ in range(3)] == ["not served"] * 3


def test_a_deploy_that_loses_the_wrapper_is_not_live_and_raises_an_alert(team):
    app = Starlette(routes=[answers(CARD, card_v1())])
    team.app = team.wrap(app, "desk")
    team.own("desk")
    team.app = app
    (found,) = team.registry.owned.poll(["desk"])
    assert found.state == "not served" and "wrap the agent in `Published`" in found.detail
    assert [each["rule"] for each in team.run.json("alerts")] == ["public-card-differs"]


def test_a_shared_cache_hides_no_deploy_and_gives_no_false_confirmation(team, http):
    card, kept = card_v1(), {}
    published = team.wrap(Starlette(routes=[answers(CARD, card)]), "desk")

    async def cache(scope, receive, respond):
        """Like nginx, it obeys `Vary` and `private`, and not a request's `no-cache`."""
        source, messages = dict(scope["headers"]).get(b"cardwatch-source"), []

        async def keep(message):
            messages.append(message)

        if not (found := kept.get((scope["path"], source)) or kept.get((scope["path"], "any"))):
            await published(scope, receive, keep)
            headers = dict(messages[0]["headers"])
            if b"public" in headers.get(b"cache-control", b""):
                kept[scope["path"], source if b"cardwatch-source" in headers.get(b"vary", b"") else "any"] = messages
        for message in found or messages:
            await respond(message)

    team.app = published
    team.own("desk")
    team.app = cache
    http.get(team.url + CARD)
    card["version"] = "1.3.0"
    (found,) = team.registry.owned.poll(["desk"])
    assert team.registry.owned.contract("desk").version == "1.3.0"
    assert found.state == "waiting" and "earlier card" in found.detail
