import asyncio
import resource
import time

from cardwatch.net import slots
from cardwatch.net.addresses import parse_address
from cardwatch.store.settings import Settings
from cardwatch.watch import sweep
from tests.support.cards import card_v1
from tests.support.network import pretending, stalling
from tests.support.servers import CARD, Page, as_bytes


async def test_one_origin_gets_few_connections_which_are_reused(fetcher, site, monkeypatch):
    monkeypatch.setattr(slots, "PATIENCE", 60)
    url = site.put(b"{}")
    await asyncio.gather(*(fetcher.get(url) for _ in range(60)))
    assert len(site.requests) == 60
    assert len(site.connections) <= slots.PER_ORIGIN


async def test_stalled_agents_do_not_hold_up_another_on_their_host(fetcher, site, monkeypatch):
    monkeypatch.setattr(slots, "PATIENCE", 0.02)
    site.fallback = stalling
    url = site.put(b"{}")
    stalled = [asyncio.create_task(fetcher.get(f"{site.url}/{number}")) for number in range(20)]
    await asyncio.sleep(0)
    assert (await fetcher.get(url)).body == b"{}"
    assert not any(task.done() for task in stalled)
    for task in stalled:
        task.cancel()
    await asyncio.wait(stalled)


async def test_one_dead_host_cannot_take_every_slot_and_cancelling_frees_them(site, make_site, monkeypatch):
    monkeypatch.setattr(slots, "files_for_fetching", lambda: 106)
    monkeypatch.setattr(slots, "PATIENCE", 0.001)
    site.fallback = stalling
    async with pretending() as fetcher:
        stalled = [asyncio.create_task(fetcher.get(site.url)) for _ in range(200)]
        await asyncio.sleep(0.2)
        assert (await fetcher.get(make_site().put(b"{}"))).body == b"{}"
        assert len(site.connections) <= 256 // 8
        for task in stalled:
            task.cancel()
        await asyncio.wait(stalled)
        assert (await fetcher.get(site.put(b"{}"))).body == b"{}"


def test_more_origins_than_the_file_limit_allows_at_once(cardwatch, site, tmp_path):
    def never_closing(_, handler):
        handler.close_connection = False
        return Page(as_bytes(card_v1()))

    site.pages[CARD] = never_closing
    (tmp_path / "list").write_text("".join(f"http://a{number}.localhost:{site.port}{CARD}\n" for number in range(200)))
    cardwatch("import", tmp_path / "list")
    polled = cardwatch.process(
        "poll", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    )
    assert [(agent["status"], agent["problem"]) for agent in polled.json] == [("ok", "")] * 200


async def test_a_burst_leaves_every_origin_a_kept_connection_and_throws_none_away(monkeypatch):
    monkeypatch.setattr(slots, "files_for_fetching", lambda: 300)
    monkeypatch.setattr(slots, "PATIENCE", 60)
    shared = slots.Slots(idle_after=60)

    async def request(origin):
        async with shared.turn(origin) as kept:
            await asyncio.sleep(0)
            return kept

    assert all(await asyncio.gather(*(request(origin) for origin in range(50) for _ in range(10))))


def test_a_sweep_of_many_origins_starts_only_a_few_at_a_time(registry, make_site, monkeypatch):
    monkeypatch.setattr(sweep, "_AT_ONCE", 3)
    running, most = set(), []

    def answer(_, handler):
        running.add(handler)
        time.sleep(0.02)
        most.append(len(running))
        running.remove(handler)
        return Page(as_bytes(card_v1()))

    for number in range(12):
        site = make_site()
        site.fallback = answer
        registry.peers.enrol(parse_address(site.url + CARD), f"p{number}", Settings(), due=0)
    registry.peers.poll()
    assert ({agent.status for agent in registry.agents.all()}, max(most) <= 3) == ({"ok"}, True)
