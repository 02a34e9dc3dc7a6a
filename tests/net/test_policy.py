import pytest

from cardwatch.net import address_book
from cardwatch.net.access import NO_ACCESS
from cardwatch.net.addresses import parse_address
from cardwatch.net.discovery import discover
from cardwatch.net.failures import FetchError
from cardwatch.net.link_loader import direct_loader
from cardwatch.net.links import follow_links
from cardwatch.net.policy import Reach, reach_of
from tests.support.cards import card_v1, skill
from tests.support.network import LINK_LOCAL, LOOPBACK, PRIVATE, PUBLIC, pretending
from tests.support.servers import CARD, JWKS

SIGNED = [{"protected": "eyJhbGciOiJFUzI1NiIsImtpZCI6ImsifQ", "signature": "AAAA"}]
KINDS = {
    Reach.PUBLIC: ["11.1.1.1", "2a00::1", "::ffff:11.1.1.1", "64:ff9b::b01:101"],
    Reach.PRIVATE: ["10.0.0.1", "172.16.0.1", "100.64.0.1", "fd00::1", "fec0::1", "::a00:1", "2002:a00:1::"],
    Reach.LOOPBACK: ["127.9.9.9", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1", "64:ff9b::7f00:1"],
    Reach.TYPED: ["169.254.7.7", "fe80::1%eth0", "::ffff:169.254.7.7", "224.0.0.1", "nonsense"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_address(kind):
    assert {address: reach_of(address) for address in KINDS[kind]} == dict.fromkeys(KINDS[kind], kind)


async def link_problems(fetcher, url):
    found = await discover(fetcher, parse_address(url), NO_ACCESS)
    loader = direct_loader(fetcher, NO_ACCESS, found.reply.link_limit)
    loaded = {}

    async def load(link, fresh):
        loaded[link] = await loader(link, fresh)
        return loaded[link]

    await follow_links(found.card, found.reply.body, found.reply.url, load, now=0)
    return [resource.problem for resource in loaded.values()]


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    ("start", "allowed"),
    [
        (PUBLIC, {PUBLIC}),
        (PRIVATE, {PUBLIC, PRIVATE}),
        (LOOPBACK, {PUBLIC, PRIVATE, LOOPBACK}),
        (LINK_LOCAL, {PUBLIC, PRIVATE}),
    ],
)
async def test_a_redirect_may_be_no_more_private_than_the_peer(make_site, start, allowed, by_name):
    peer = make_site(host=start)
    for host in (PUBLIC, PRIVATE, LOOPBACK, LINK_LOCAL):
        target = make_site(host=host)
        target.put(b"{}", "/x")
        peer.redirect("/", f"http://{'target.test' if by_name else host}:{target.port}/x")
        async with pretending({"target.test": [host]}) as fetcher:
            if host in allowed:
                assert (await fetcher.get(peer.url)).body == b"{}"
            else:
                with pytest.raises(FetchError, match=f"refused to follow .*{host}"):
                    await fetcher.get(peer.url)
                assert target.connections == []


async def test_a_chain_that_went_outward_cannot_come_back(fetcher, site, make_site):
    outer = make_site(host=PUBLIC)
    site.redirect("/", outer.url)
    outer.redirect("/", site.put(b"{}", "/inner"))
    with pytest.raises(FetchError, match="refused to follow a public peer"):
        await fetcher.get(site.url)
    assert site.requests_for("/inner") == []


async def test_references_and_key_sets_are_held_to_the_same_limit(fetcher, site, make_site):
    peer = make_site(host=PUBLIC)
    peer.put(card_v1(skill("book", inputSchema={"$ref": site.put({}, "/schema.json")}), signatures=SIGNED))
    peer.redirect(JWKS, site.put({"keys": []}, JWKS))
    problems = await link_problems(fetcher, peer.url)
    assert [problem.startswith("refused to follow") for problem in problems] == [True, True]
    assert site.connections == []


async def test_a_name_that_resolves_inward_the_second_time(make_site, monkeypatch):
    monkeypatch.setattr(address_book, "UNKNOWN_TTL", 0)
    peer = make_site(host=PUBLIC)
    inner = make_site(host=PRIVATE, port=peer.port)
    peer.put(card_v1(skill("book", inputSchema={"$ref": "/schema.json"})))
    answers = iter([[PUBLIC], [PRIVATE]])
    async with pretending({"peer.test": lambda: next(answers)}) as fetcher:
        (problem,) = await link_problems(fetcher, f"http://peer.test:{peer.port}")
    assert f"peer.test ({PRIVATE}), a private address" in problem
    assert inner.connections == []


async def test_a_peer_is_where_it_was_connected_to_and_only_allowed_addresses_are_tried(make_site):
    peer = make_site(host=PUBLIC)
    inner = make_site(host=PRIVATE, port=peer.port)
    peer.put(b"{}")
    url = f"http://peer.test:{peer.port}{CARD}"
    async with pretending({"peer.test": [PRIVATE, PUBLIC]}) as fetcher:
        assert (await fetcher.get(url, limit=Reach.PUBLIC)).link_limit == Reach.PUBLIC
    assert inner.connections == []
    async with pretending({"peer.test": [PUBLIC, PRIVATE]}) as fetcher:
        assert (await fetcher.get(url)).link_limit == Reach.PUBLIC


async def test_an_open_connection_to_a_typed_address_is_not_lent_to_a_peer(site):
    site.put(b"{}")
    async with pretending({"inner.test": [LOOPBACK]}) as fetcher:
        await fetcher.get(url := f"http://inner.test:{site.port}{CARD}")
        with pytest.raises(FetchError, match="refused"):
            await fetcher.get(url, limit=Reach.PUBLIC)
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    "host",
    [
        "2130706433",
        "0x7f000001",
        "0x7f.1",
        "127.1",
        "0177.0.0.1",
        "127.0.0.1.",
        "[::ffff:127.0.0.1]",
        "LOCALHOST.",
        "a.localhost",
        "%31%32%37.0.0.1",
        "１２７.0.0.1",
        f"{PUBLIC}@127.0.0.1",
        f"{PUBLIC}\\@127.0.0.1",
    ],
)
@pytest.mark.parametrize("proxied", [False, True])
async def test_no_spelling_of_loopback_gets_through(site, monkeypatch, host, proxied):
    if proxied:
        monkeypatch.setenv("HTTP_PROXY", site.url)
    async with pretending() as fetcher:
        with pytest.raises(FetchError, match="refused"):
            await fetcher.get(f"http://{host}:{site.port}/", limit=Reach.PRIVATE)
    assert site.connections == []


async def test_a_file_is_never_read_for_a_peer(fetcher, site, tmp_path):
    (file := tmp_path / "card.json").write_text('{"type": "object"}')
    site.redirect("/moved", file.as_uri())
    with pytest.raises(FetchError, match="refused file:"):
        await fetcher.get(f"{site.url}/moved")
    site.put(card_v1(skill("book", inputSchema={"$ref": file.as_uri()})))
    (problem,) = await link_problems(fetcher, site.url)
    assert problem.startswith("refused file:")


async def test_a_connection_is_shared_only_with_requests_that_could_have_made_it(make_site):
    inner, outer = make_site(host=PRIVATE), make_site(host=PUBLIC)
    async with pretending({"inner.test": [PRIVATE], "outer.test": [PUBLIC]}) as fetcher:
        for name, site in (("inner", inner), ("outer", outer)):
            site.put(b"{}", "/")
            await fetcher.get(f"http://{name}.test:{site.port}/")
        await fetcher.get(f"http://outer.test:{outer.port}/", limit=Reach.PUBLIC)
        with pytest.raises(FetchError, match="a private address"):
            await fetcher.get(f"http://inner.test:{inner.port}/", limit=Reach.PUBLIC)
    assert (len(inner.requests), len(outer.requests), len(outer.connections)) == (1, 2, 1)
