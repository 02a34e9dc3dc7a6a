"""Plain headers, bot challenges, timeouts, caches, and a POST that is a read."""

import asyncio

import pytest

from cardwatch.errors import CardwatchError
from cardwatch.net import fetch
from cardwatch.net.access import parse_header
from cardwatch.net.failures import NEEDS_CREDENTIALS, FetchError
from cardwatch.store.setting_kinds import HEADERS
from cardwatch.store.settings import Settings
from tests.support.cards import card_v1
from tests.support.dashboard import SMALL, dashboard
from tests.support.network import stalling, streaming
from tests.support.servers import CARD, Page

BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36"


@pytest.mark.parametrize(
    "header",
    [
        f"User-Agent={BROWSER}",
        "X-Tenant=acme",
        "X-Tenant-ID=72f988bf-86f1-41af-91ab-2d7cd011db47",
        "Accept-Language=nl, en;q=0.8",
        "api-version=2025-05-15-preview",
        "x-goog-user-project=ferries-prod-123456",
    ],
)
def test_a_plain_header_may_be_written_out(header):
    headers = HEADERS.parse(HEADERS.split(f"{header}; X-Key=env:KEY;"))
    assert HEADERS.show(headers) == f"{header}; X-Key=env:KEY"
    settings = Settings(origin="https://a.test", headers=dict([parse_header(header)]))
    assert not settings.has_credentials("https://a.test")


@pytest.mark.parametrize(
    "header",
    [
        *("Authorization=Bearer abc", "X-Api-Key=acme", "Cookie=a=b", "X-Custom=hunter2", "X-Tenant-Token=acme"),
        *("X-Secret-Name=acme", "X-Tenant=sk-9fQ2mZx81LpT4vB7", "X-Tenant=Bearer abc", "User-Agent=a\r\nB: c"),
        "X-Tenant=env:not a name",
    ],
)
def test_what_may_be_a_secret_is_refused_and_not_repeated(header):
    with pytest.raises(CardwatchError, match="never stored") as refusal:
        parse_header(header)
    assert header.partition("=")[2] not in str(refusal.value)


@pytest.mark.parametrize(
    ("status", "header"), [(403, "cf-mitigated"), (429, "x-vercel-mitigated"), (202, "x-amzn-waf-action")]
)
async def test_a_bot_challenge_is_named(fetcher, site, status, header):
    with pytest.raises(FetchError, match="bot challenge") as failure:
        await fetcher.get(site.put(b"<html>", status=status, headers={header: "challenge"}))
    assert failure.value.status != NEEDS_CREDENTIALS


def test_a_peer_is_sent_its_plain_headers_and_asked_for_a_fresh_copy(cardwatch, site):
    cardwatch("add", site.put(card_v1()), "--header", f"User-Agent={BROWSER}")
    cardwatch("poll")
    asked = site.requests_for(CARD)
    assert [(each.headers["user-agent"], each.headers["cache-control"]) for each in asked] == [
        (BROWSER, "max-age=0")
    ] * 2


def test_a_peer_has_its_own_timeout(cardwatch, site, monkeypatch):
    url = site.put(card_v1())
    site.pages["/slow.json"] = stalling
    refusal = cardwatch("add", f"{site.url}/slow.json", "--timeout", "0.1s", code=2).err
    assert "limit of 0.1 s" in refusal
    assert "give --timeout" in refusal
    monkeypatch.setattr(fetch, "TIME_LIMIT", 1e-6)
    cardwatch("add", url, "--timeout", "30s")
    assert cardwatch.json("poll")[0]["status"] == "ok"


async def test_a_post_that_reads_follows_a_redirect_only_within_its_origin(fetcher, site, make_site):
    site.redirect("/near", site.put({}, "/here"), 307)
    site.redirect("/far", make_site().put({}), 308)
    asks = [("/near", True), ("/near", False), ("/far", True)]
    replies = [await fetcher.request("POST", site.url + to, headers={}, body=b"?", is_read=read) for to, read in asks]
    assert [reply.status for reply in replies] == [200, 307, 308]
    assert site.requests_for("/here")[0].body == b"?"


async def test_a_post_that_reads_is_repeated_when_its_kept_connection_has_died(fetcher, site):
    pages = iter([Page(), None, Page()])
    site.pages["/"] = lambda *_: next(pages)
    for _ in range(2):
        assert (await fetcher.request("POST", f"{site.url}/", headers={}, body=b"?", is_read=True)).status == 200
    assert len(site.connections) == 2


async def test_a_stream_is_read_only_until_there_is_enough(fetcher, site):
    site.pages["/"] = streaming(b"data: 1\n\n", 0.01)
    reply = await fetcher.request("POST", f"{site.url}/", headers={}, enough=lambda body: b"\n\n" in body)
    assert reply.body.startswith(b"data: 1\n\n")


async def test_a_client_is_given_in_the_form_on_a_small_screen(registry, site, issuer):
    async with dashboard(registry, SMALL) as operator:
        await operator.press("a")
        await operator.see("Add a peer")
        await operator.type(issuer.protect(site) + "\tdesk")
        given = {"OAuth URL": issuer.url, "Client id": "watcher", "Client secret": "env:CLIENT_SECRET"}
        for label, text in given.items():
            while operator.app.focused.parent.children[0].content != label:
                await operator.press("tab")
            operator.app.focused.insert_text_at_cursor(text)  # as when it is pasted
            await operator.see(label, text, "Cancel")
        await operator.press("enter")
        await operator.lose("Add a peer")
    assert (await asyncio.to_thread(registry.agents.get, "desk")).status == "ok"
