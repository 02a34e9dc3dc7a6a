import asyncio
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest

from cardwatch.net import fetch, oauth
from cardwatch.net.credentials import Outgoing
from cardwatch.net.failures import FetchError
from cardwatch.net.masking import without
from tests.support.network import stalling
from tests.support.servers import Page, as_bytes


@pytest.mark.parametrize(("method", "requests"), [("basic", 2), ("body", 3)])
async def test_the_way_to_authenticate_is_found_and_kept(fetcher, site, issuer, clock, method, requests):
    issuer.method, url = method, issuer.protect(site)
    for _ in range(2):
        await fetcher.get(url, issuer.settings(site, oauth_scope="read cards").access)
        clock.time += 4000
    assert len(issuer.requests) == requests
    form = dict(parse_qsl(issuer.requests[-1].body.decode()))
    assert (form["grant_type"], form["scope"]) == ("client_credentials", "read cards")


async def test_many_peers_share_one_token_even_from_their_own_origin(fetcher, site, issuer):
    places = [(issuer.protect(each, f"/{n}.json"), each) for each in (site, issuer.site) for n in range(15)]
    await asyncio.gather(*(fetcher.get(url, issuer.settings(each).access) for url, each in places))
    assert len(issuer.requests) == 1


@pytest.mark.parametrize("down", [False, True])
async def test_clients_of_one_service_take_turns_and_do_not_queue_for_a_dead_one(down):
    under_way, crowds = [], []

    async def post(request, _):
        under_way.append(request)
        crowds.append(len(under_way))
        fails = down or len(crowds) % 10 == 0
        await asyncio.sleep(0)
        under_way.pop()
        if fails:
            raise FetchError("no reply")
        return SimpleNamespace(status=200)

    service, request = oauth.TokenService(post, ""), Outgoing("POST", "", {}, b"")
    results = await asyncio.gather(*(service.post(request) for _ in range(2000)), return_exceptions=True)
    failed = sum(isinstance(each, FetchError) for each in results)
    assert max(crowds) == oauth.AT_ONCE
    assert (failed, len(crowds) <= 2 * oauth.AT_ONCE) == ((2000, True) if down else (200, False))
    down, crowds[:] = False, []
    assert (await service.post(request)).status == 200


async def test_a_token_that_is_forbidden_is_replaced_soon_and_the_request_is_not_repeated(fetcher, site, issuer, clock):
    """A role that is granted later is only in a later token."""
    site.pages["/card"] = lambda request, _: Page(status=403 if "tk0" in request.headers["authorization"] else 200)
    statuses = []
    for seconds in (1, 60, 0):
        reply = await fetcher.request("POST", f"{site.url}/card", issuer.settings(site).access, headers={})
        statuses.append(reply.status)
        clock.time += seconds
    assert (statuses[:2], len(site.requests)) == ([403, 403], 3)
    async with asyncio.timeout(5):
        while (
            await fetcher.request("GET", f"{site.url}/card", issuer.settings(site).access, headers={})
        ).status != 200:
            pass
    assert len(issuer.issued) == 2


@pytest.mark.parametrize("echo", [r"Zq8\u002BLw7\/1xVb\u003d", "Zq8%2bLw7/1xVb%3D", "Zq8+Lw7/1xVb="])
def test_a_token_is_taken_out_of_a_body_however_it_is_escaped(echo):
    assert without(f'["{echo}", "Zq8 Lw7 1xVb"]'.encode(), ["Zq8+Lw7/1xVb="]) == b'["[credential]", "Zq8 Lw7 1xVb"]'


@pytest.mark.parametrize("lifetime", [2, "2", 60])
async def test_a_token_is_renewed_before_it_is_refused(fetcher, site, issuer, clock, lifetime):
    issuer.lifetime, url = lifetime, issuer.protect(site)
    for _ in range(20):
        await fetcher.get(url, issuer.settings(site).access)
        clock.time += float(lifetime) / 8
    assert {request.status for request in site.requests} == {200}
    assert 4 <= len(issuer.issued) <= 5


async def test_a_revoked_token_is_replaced_each_time_even_beside_a_peer_that_refuses_all(fetcher, site, issuer):
    url, access = issuer.protect(site), issuer.settings(site).access
    for number in range(20):
        with pytest.raises(FetchError, match="refused the credentials") as failure:
            await fetcher.get(site.put(b"", f"/locked/{number}", status=401), access)
        assert not failure.value.credential
    assert len(issuer.issued) == 2
    for _ in range(3):
        replies = await asyncio.gather(*(fetcher.request("POST", url, access, headers={}) for _ in range(5)))
        assert {reply.status for reply in replies} == {200}
        issuer.valid.clear()
    assert len(issuer.issued) == 4


@pytest.mark.parametrize("outage", [Page(status=503), stalling])
async def test_a_valid_token_outlives_an_outage(fetcher, site, issuer, clock, monkeypatch, outage):
    url, access = issuer.protect(site), issuer.settings(site).access
    await fetcher.get(url, access)
    monkeypatch.setattr(fetch, "TIME_LIMIT", 0.3)
    issuer.instead = outage
    clock.time += 3500
    await fetcher.get(url, access)
    clock.time += 200
    for _ in range(10):
        with pytest.raises(FetchError, match="cannot get our credential from the token service") as failure:
            await fetcher.get(url, access)
    assert issuer.url in failure.value.credential
    assert len(issuer.requests) <= 3
    monkeypatch.undo()
    monkeypatch.setenv("CLIENT_SECRET", issuer.secret)
    issuer.instead = None
    clock.time += 31
    await fetcher.get(url, access)


async def test_a_slow_renewal_after_a_refusal_is_not_blamed_on_the_peer(fetcher, site, issuer, monkeypatch):
    url, access = issuer.protect(site), issuer.settings(site, timeout=0.5).access
    await fetcher.get(url, access)
    monkeypatch.setattr(fetch, "TIME_LIMIT", 0.7)
    issuer.instead, issuer.valid = stalling, {}
    with pytest.raises(FetchError) as failure:
        await fetcher.get(url, access)
    assert failure.value.credential


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (Page(b"<html>"), "no access token"),
        (Page(b"[]"), "no access token"),
        (Page(status=404), "give its token endpoint"),
        (Page(as_bytes({"access_token": "a\r\nb: c"})), "no access token"),
        (Page(as_bytes({"error": "invalid_scope"}), 400), "check the scope"),
        (Page(as_bytes({"error": ["odd"]}), 400), "HTTP 400"),
        (Page(status=307, headers={"Location": "/elsewhere"}), "follows no redirect"),
    ],
)
async def test_a_bad_reply_of_the_service_is_named(fetcher, site, issuer, page, cause):
    issuer.instead = page
    with pytest.raises(FetchError, match=cause):
        await fetcher.get(issuer.protect(site), issuer.settings(site).access)
    assert not site.requests
    assert issuer.requests == issuer.site.requests


async def test_the_token_stays_with_its_origin_and_out_of_errors(fetcher, site, make_site, issuer):
    other, access = make_site(), issuer.settings(site).access
    site.pages["/moved"] = lambda *_: Page(status=302, headers={"Location": f"{other.url}/?t={issuer.issued[0]}"})
    with pytest.raises(FetchError, match=r"t=\[credential\]"):
        await fetcher.get(f"{site.url}/moved", access)
    assert "authorization" not in other.requests[0].headers


def test_a_token_follows_a_moved_peer_only_when_its_client_is_given_again(cardwatch, site, make_site, issuer):
    client, other = ("--oauth", issuer.url, "--client-id", "w", "--client-secret", "env:CLIENT_SECRET"), make_site()
    cardwatch("add", issuer.protect(site), "--name", "desk", "--header", "X-Tenant=acme", *client)
    cardwatch("edit", "desk", "--address", issuer.protect(other))
    cardwatch("edit", "desk", "--oauth-scope", "cards")
    cardwatch("edit", "desk", "--header", "")
    assert "--oauth again" in cardwatch("edit", "desk", "--header", "User-Agent=monitor", code=2).err
    cardwatch("poll")
    assert {request.headers.get("authorization") for request in other.requests} == {None}
    cardwatch("edit", "desk", "--oauth", issuer.url)
    assert cardwatch.json("poll")[0]["status"] == "ok"


def test_the_commands_add_edit_and_export_a_client(cardwatch, site, issuer, home, tmp_path, monkeypatch):
    url = issuer.protect(site)
    client = ["--oauth", issuer.url, "--client-id", "watcher", "--client-secret"]
    assert "give --client-secret" in cardwatch("add", url, *client[:-1], code=2).err
    assert "hunter2" not in cardwatch("add", url, *client, "hunter2", code=2).err
    monkeypatch.setenv("WRONG", "Wr0ngS3cr3tValue")
    refused = cardwatch("add", url, *client, "env:WRONG", code=2).err
    assert "invalid_client" in refused
    assert "Wr0ng" not in refused

    cardwatch("add", url, "--name", "desk", *client, "env:CLIENT_SECRET", "--timeout", "30s", "--no-probe")
    assert "only one of" in cardwatch("edit", "desk", "--header", "Authorization=env:A", code=2).err
    exported = cardwatch("export").out
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()) + exported.encode()
    assert not any(secret.encode() in stored for secret in (issuer.secret, *issuer.issued))

    (tmp_path / "peers.toml").write_text(exported)
    cardwatch("edit", "desk", "--oauth", "")
    assert "client" not in cardwatch("export").out
    cardwatch("import", tmp_path / "peers.toml")
    assert cardwatch("export").out == exported
    assert cardwatch.json("poll")[0]["status"] == "ok"
