"""One peer's trouble stays with that peer, and nothing keeps the engine from stopping."""

import contextlib
import resource
import socket
import sqlite3
import sys
from pathlib import Path

import pytest

from cardwatch.net.addresses import parse_address
from cardwatch.store.settings import Settings
from tests.support.cards import arguments, card_v1, skill
from tests.support.commands import COMMAND, eventually
from tests.support.network import stalling
from tests.support.receivers import Hook, break_card, watch

PROMISED_SECONDS_TO_STOP = 5
WITH_AN_ENDLESS_COMPARISON = """import asyncio, os, sys
from cardwatch.engine import process
from cardwatch.watch import poller
process._SECONDS_TO_STOP = 0.7
def endless(*_):
    print("comparing", file=sys.stderr, flush=True)
    while True:
        pass
async def on_the_loop(*_, **__):
    endless()
async def in_a_thread(*_, **__):
    await asyncio.to_thread(endless)
poller.Poller.poll = globals()[os.environ["WHERE"]]
from cardwatch_tui.cli import main
main()
"""


def refuse(registry, name, writes, column):
    """Make the database reject some writes about one peer."""
    registry.store.database.write(
        f"""CREATE TRIGGER refuse BEFORE {writes} WHEN new.{column} = {registry.agents.get(name).id}
        BEGIN SELECT raise(ABORT, 'no room for this one'); END"""
    )


@pytest.fixture
def hook(cardwatch, site):
    """Three peers, each of which has just broken."""
    hook = Hook(site)
    cardwatch("notify", "add", hook.url)
    for name in ("first", "odd", "last"):
        watch(cardwatch, site, name, "--every", "0.1s")
        break_card(site, name)
    return hook


def test_a_result_that_cannot_be_stored_fails_its_peer_alone_until_it_can(cardwatch, registry, hook):
    refuse(registry, "odd", "INSERT ON revisions", "agent_id")
    cardwatch.engine()
    eventually(lambda: len(hook.agents) == 2 and registry.alerts.of("odd"))
    assert sorted(hook.agents) == ["first", "last"]
    assert [alert.change.rule for alert in registry.alerts.of("odd")] == ["peer-down"]
    assert "could not be stored" in (problem := registry.agents.get("odd").problem) and "no room" in problem

    registry.store.database.write("DROP TRIGGER refuse")
    eventually(lambda: "odd" in hook.agents)


def test_a_peer_of_which_nothing_can_be_stored_is_named_by_poll_and_by_the_engine(cardwatch, registry, site, hook):
    registry.peers.edit("odd", settings=Settings(interval=3600))
    refuse(registry, "odd", "UPDATE ON polls", "agent_id")
    assert "1 peer could not be polled: odd: " in cardwatch("poll", code=2).err
    assert sorted(alert.agent for alert in registry.alerts.inbox()) == ["first", "last"]

    site.requests.clear()
    cardwatch.engine()
    assert "odd: the result of its poll could not be stored" in eventually(lambda: registry.engine().problem)
    eventually(lambda: len(site.requests_for("/first.json")) > 3)
    assert len(site.requests_for("/odd.json")) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's process limits")
def test_running_out_of_files_is_the_engines_own_problem_and_no_break_is_missed(cardwatch, registry, site):
    watch(cardwatch, site, "ferries", "--every", "0.1s")
    site.pages["/ferries.json"].headers["Connection"] = "close"
    engine = cardwatch.engine()
    eventually(lambda: len(site.requests) > 5)
    limits = resource.prlimit(engine.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(engine.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    eventually(lambda: 'chore="spoiled polls"' in engine.log.read_text())
    break_card(site, "ferries")
    resource.prlimit(engine.pid, resource.RLIMIT_NOFILE, limits)
    assert [alert.change.rule for alert in eventually(registry.alerts.inbox)] == ["skill-removed"]
    assert "poll-failed" not in engine.log.read_text()


def enrol(registry, site, names, interval):
    addresses = {name: parse_address(site.put(card_v1(), f"/{name}.json")) for name in names}
    registry.peers.enrol_many([(address, name, Settings(interval=interval), 0) for name, address in addresses.items()])


def test_a_host_with_more_hanging_peers_than_connections_holds_up_no_other(cardwatch, registry, site, make_site):
    hanging = make_site()
    enrol(registry, hanging, [f"hanging-{number}" for number in range(600)], 0.1)
    hanging.pages, hanging.fallback = {}, stalling
    watch(cardwatch, site, "ferries", "--every", "0.1s")
    cardwatch.engine(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512)))
    eventually(lambda: len(hanging.requests) > 20)
    break_card(site, "ferries")
    assert [alert.agent for alert in eventually(registry.alerts.inbox)] == ["ferries"]


def test_poll_reaches_the_peers_that_wait_behind_hanging_ones_on_their_host(registry, site, monkeypatch):
    monkeypatch.setattr("cardwatch.watch.sweep.SLOW_AFTER", 0.1)
    names = [f"slow-{number}" for number in range(8)]
    enrol(registry, site, [*names, "last"], 60)

    def once_the_last_is_stored(page):
        return lambda *_: eventually(lambda: registry.agents.get("last").revision) and page

    for name in names:
        site.pages[f"/{name}.json"] = once_the_last_is_stored(site.pages[f"/{name}.json"])
    registry.peers.poll()
    assert {agent.status for agent in registry.agents.all()} == {"ok"}


def assert_stops(engine):
    engine.terminate()
    assert engine.wait(PROMISED_SECONDS_TO_STOP) == 0


def test_it_stops_beside_a_locked_database_and_a_mail_server_that_hangs(cardwatch, registry, home, site):
    watch(cardwatch, site, "ferries", "--every", "0.1s")
    break_card(site, "ferries")
    with socket.create_server(("127.0.0.1", 0)) as mail:
        cardwatch("notify", "add", f"mailto://127.0.0.1:{mail.getsockname()[1]}?from=a@harbour.test&to=b@harbour.test")
        engine = cardwatch.engine()
        mail.settimeout(30)
        with mail.accept()[0], contextlib.closing(sqlite3.connect(home / "registry.db", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert_stops(engine)
    assert not registry.engine().running
    assert registry.notifications.channels()[0].waiting == 1


@pytest.mark.parametrize("where", ["in_a_thread", "on_the_loop"])
def test_it_stops_during_an_endless_comparison(cardwatch, site, monkeypatch, where):
    watch(cardwatch, site, "ferries", "--every", "0.1s")
    monkeypatch.setattr("tests.support.commands.COMMAND", [COMMAND[0], "-c", WITH_AN_ENDLESS_COMPARISON])
    engine = cardwatch.start("run", "--listen", "127.0.0.1:0", env={"WHERE": where})
    assert any("comparing" in line for line in engine.stderr)
    assert_stops(engine)


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")
def test_slow_proofs_hold_up_neither_a_ninth_peer_nor_stopping_and_no_worker_is_left(cardwatch, registry, site):
    def put(number, code):
        return site.put(card_v1(skill("book", inputSchema=arguments("code", code=code))), f"/{number}.json")

    watch(cardwatch, site, "ninth", "--every", "0.1s")
    for number in range(8):
        address = parse_address(put(number, {"const": "a" * 60 + "!"}))
        registry.peers.enrol(address, f"slow{number}", Settings(interval=0.1), due=0)
    registry.peers.poll()
    for number in range(8):
        put(number, {"type": "string", "pattern": "^(a+)+$", "maxLength": 99 + number})
    engine = cardwatch.engine()

    def workers():
        return [pid for file in Path(f"/proc/{engine.pid}/task").glob("*/children") for pid in file.read_text().split()]

    eventually(workers)
    break_card(site, "ninth")
    assert [alert.change.rule for alert in eventually(lambda: registry.alerts.of("ninth"))] == ["skill-removed"]
    assert not all(registry.alerts.of(f"slow{number}") for number in range(8))
    started = workers()
    assert_stops(engine)
    eventually(lambda: not any(map(is_running, started)), PROMISED_SECONDS_TO_STOP)
