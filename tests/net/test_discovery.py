import pytest

from cardwatch.errors import CardwatchError
from cardwatch.net import fetch
from cardwatch.net.access import NO_ACCESS
from cardwatch.net.addresses import parse_address
from cardwatch.net.discovery import discover
from tests.support.cards import card_v03, card_v1
from tests.support.network import pretending, streaming
from tests.support.servers import CARD, OLD_CARD, Page

INDEX_PAGE = {"name": "Ferry API", "description": "See /docs.", "version": "1", "url": "https://harbour.test/api"}


def paths(site):
    return [request.path for request in site.requests]


def failure(registry, address):
    with pytest.raises(CardwatchError) as raised:
        registry.peers.add(address)
    assert registry.agents.all() == []
    return str(raised.value)


def test_only_the_old_file_name_is_served(registry, site):
    url = site.put(card_v03(), OLD_CARD)
    added = registry.peers.add(site.url)
    registry.peers.poll()
    assert added.url == url
    assert "old file name" in added.remarks[0]
    assert paths(site) == [CARD, OLD_CARD, OLD_CARD]


def test_the_given_path_comes_first_and_a_405_does_not_end_the_search(registry, site):
    site.fallback = Page(status=405)
    site.put(card_v1(name="Someone Else"))
    url = site.put(card_v1(), f"/t/1{CARD}")
    assert registry.peers.add(f"{site.url}/t/1/").url == url


@pytest.mark.parametrize(("endpoint", "doubted"), [("/a2a", False), ("/a2a/v1", False), ("/a2a-other", True)])
def test_an_rpc_endpoint_leads_to_the_origins_card(registry, site, endpoint, doubted):
    url = site.put(card_v1(endpoint=site.url + endpoint))
    added = registry.peers.add(f"{site.url}/a2a")
    assert added.url == url
    assert any("check that it is the one you mean" in remark for remark in added.remarks) == doubted


def test_the_card_beside_an_rpc_endpoint_counts_only_if_it_names_that_endpoint(registry, site):
    url = site.put(card_v1(endpoint=f"{site.url}/t/1/rpc"), f"/t/1{CARD}")
    assert "another agent's card" in failure(registry, f"{site.url}/t/1/other")
    assert registry.peers.add(f"{site.url}/t/1/rpc").url == url


@pytest.mark.parametrize(("status", "word"), [(401, "needs-credentials"), (503, "unreachable"), (429, "unreachable")])
def test_the_hosts_card_does_not_stand_in_for_an_agent_that_is_locked_or_down(registry, site, status, word):
    site.put(card_v1(name="Someone Else"))
    site.put({}, f"/t/1{CARD}", status=status)
    message = failure(registry, f"{site.url}/t/1")
    assert f"({word})" in message
    assert "another agent's card" in message


@pytest.mark.parametrize("path", ["/cards/desk.json", "/card?agent=desk", "/v1/card", "/c.json?v=2", "/?agent=desk"])
def test_an_exact_address_is_fetched_as_given(registry, site, path):
    assert registry.peers.add(site.put(card_v1(), path)).url == site.url + path
    assert paths(site) == [path]


def test_a_missing_file_is_not_replaced_by_the_hosts_card(registry, site):
    site.put(card_v1())
    assert "HTTP 404" in failure(registry, f"{site.url}/cards/desk.json")


def test_a_real_card_wins_over_an_index_page(registry, site):
    site.put(INDEX_PAGE, "/desk")
    url = site.put(card_v1(), f"/desk{CARD}")
    assert registry.peers.add(f"{site.url}/desk").url == url


def test_an_index_page_does_not_stand_in_for_a_locked_card(registry, site):
    site.put(INDEX_PAGE, "/")
    site.put({}, status=401)
    assert "(needs-credentials)" in failure(registry, site.url)


def test_a_forbidden_root_says_nothing_about_credentials(registry, site):
    site.put(b"", "/", status=403)
    assert "(unreachable)" in failure(registry, site.url)


@pytest.mark.parametrize("page", [streaming(b": ping\n\n", 0.05), lambda *_: None], ids=["event stream", "hang-up"])
async def test_an_endpoint_that_mistreats_a_get_does_not_end_the_search(fetcher, site, monkeypatch, page):
    request = fetch.Fetcher.request

    def impatient(self, method, url, *arguments, **options):
        return request(self, method, url, *arguments, **options, time_limit=1 if url.endswith("/a2a") else 10)

    monkeypatch.setattr(fetch.Fetcher, "request", impatient)
    site.pages["/a2a"] = page
    url = site.put(card_v1())
    assert (await discover(fetcher, parse_address(f"{site.url}/a2a"), NO_ACCESS)).url == url


def test_a_failure_lists_each_address_in_order_with_its_outcome(cardwatch, site):
    site.put(b"", "/a2a", status=405)
    site.put(b"<html>", CARD)
    site.put({"error": "maintenance"}, OLD_CARD)
    (line,) = cardwatch("add", f"{site.url}/a2a", code=2).err.splitlines()
    tried = ["/a2a", f"/a2a{CARD}", f"/a2a{OLD_CARD}", CARD, OLD_CARD]
    assert paths(site) == [*tried, "/a2a", "/a2a"]  # last, as an MCP endpoint of either kind
    outcomes = ["HTTP 405", "HTTP 404", "HTTP 404", "not a card: the document is HTML", "not a card"]
    places = [line.index(f"{site.url}{path} ({outcome}") for path, outcome in zip(tried, outcomes, strict=True)]
    assert places == sorted(places)


async def test_a_host_that_does_not_resolve_is_tried_once(fetcher):
    with pytest.raises(CardwatchError, match=r"the name nowhere\.test does not resolve") as raised:
        await discover(fetcher, parse_address("https://nowhere.test/a2a"), NO_ACCESS)
    assert str(raised.value).count("does not resolve") == 1


async def test_plain_http_that_the_operator_typed_serves_a_mesh(site):
    site.put(card_v1())
    async with pretending({"desk.ns.svc.cluster.local": [site.host]}) as fetcher:
        found = await discover(fetcher, parse_address(f"http://desk.ns.svc.cluster.local:{site.port}"), NO_ACCESS)
    assert found.card.name == "Ferry Desk"


def test_a_redirect_chain_is_shown_and_followed_again_at_each_poll(registry, site, make_site):
    other = make_site()
    site.redirect(OLD_CARD, CARD, 301)
    site.redirect(CARD, other.put(card_v1()), 307)
    added = registry.peers.add(site.url + OLD_CARD)
    assert f"redirected: {site.url}{OLD_CARD} -> {site.url}{CARD} -> {other.url}{CARD}" in added.remarks
    registry.peers.poll()
    assert paths(site) == [OLD_CARD, CARD] * 2
    assert other.requests[-1].status == 304


async def test_a_missing_login_is_named_once(site, fetcher):
    site.fallback = Page(status=401)
    with pytest.raises(CardwatchError) as failure:
        await discover(fetcher, parse_address(site.url), NO_ACCESS)
    assert str(failure.value).count("HTTP 401") == 1
    assert OLD_CARD in str(failure.value)
