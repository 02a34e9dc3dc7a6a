"""An incident from start to finish, as the dashboard, the commands and a webhook each tell it."""

import asyncio
import time

from cardwatch.store.settings import Settings
from cardwatch.times import parse_date
from tests.support.dashboard import SMALL, booking, dashboard
from tests.support.owning import running_engine
from tests.support.receivers import Hook
from tests.support.servers import CARD
from tests.watch.test_extended import LOGIN, Desk


async def test_an_incident_reads_the_same_everywhere(registry, home, site, make_site, desk, cardwatch, monkeypatch):
    hook = Hook(make_site())
    registry.notifications.add(hook.url, level="operational")
    monkeypatch.setenv("CARDWATCH_USER", "cleo")
    await asyncio.to_thread(registry.peers.add, site.put(booking()), "ferries", Settings(interval=0.2))
    async with dashboard(registry) as operator:
        with running_engine(home):
            del site.pages[CARD]
            await operator.until(lambda: len(hook.received) == 1)
        stopped = time.time()
        site.put(booking())
        with running_engine(home):
            restarted = time.time()
            await operator.until(lambda: len(hook.received) == 2)
            site.put(booking(most=4))
            await operator.press("2")
            await operator.see('"maximum": 4')
            for user, key, note, done in (("ana", "n", "on it", "Acknowledged"), ("ben", "N", "agreed", "baseline")):
                monkeypatch.setenv("CARDWATCH_USER", user)
                await operator.press(key)
                await operator.see("Cancel")
                await operator.type(f"{note}\r")
                await operator.told(done)
            await operator.press("3", "d")
            await operator.see("desk will say: unavailable")
            await operator.press("enter")
            await operator.told("Degraded")
            await operator.see("◐ degraded")
            await operator.press("r")
            await operator.see("Restore desk?")
            await operator.press("y")
            await operator.told("Restored")
            await operator.until(lambda: len(hook.received) == 5)
        await operator.press("6")
        await operator.see("restored", "“agreed”", "“on it”")
        await operator.type("/event:accepted\r")
        await operator.press("d")
        await operator.see("by ben", '"maximum": 9', '"maximum": 4')

    def command(*words):
        return asyncio.to_thread(cardwatch.json, *words)

    events = (await command("timeline", "ferries"))[::-1]
    assert [(each["event"], each["actor"]) for each in events] == [
        ("added", "cleo"),
        *((kind, "engine") for kind in ("revision", "down", "alert", "up", "recovery", "revision", "alert")),
        ("acknowledged", "ana"),
        ("accepted", "ben"),
        ("closed", "ben"),
    ]
    assert [each["event"] for each in await command("timeline", "desk")] == ["restored", "degraded", "published"]
    sent = [each for each in events if each["event"] in ("alert", "recovery", "acknowledged", "accepted")]
    assert [(each["event"], each["at"], each["note"]) for each in sent] == [
        (each["event"], each["at"], each.get("note", "")) for each in hook.received
    ]
    assert [each["actor"] for each in hook.received[3:]] == ["ana", "ben"]
    (report,) = await command("report")
    at = {each.event: each.at for each in registry.record.timeline("ferries")[::-1]}
    assert (report["outages"], report["breaks"], report["breaks_without_major"]) == (1, 1, 1)
    assert abs(report["seconds_to_accept"] - (at["accepted"] - at["alert"])) < 0.001
    assert abs(report["seconds_to_accept"] - (parse_date(sent[4]["at"]) - parse_date(sent[2]["at"]))) <= 1
    unwatched = min(restarted, at["up"]) - stopped
    assert abs(report["down_seconds"] - (at["up"] - at["down"] - unwatched)) < 1
    assert 0 < report["uptime"] < 1


async def test_one_agents_timeline_and_strip_on_a_small_screen(registry, peers):
    for name in ("ferries", "trains"):
        await peers.add(name)
    async with dashboard(registry, SMALL) as operator:
        await operator.see("last day    " + "·" * 48, "last month  " + "·" * 30, "× down")
        await operator.press("L")
        await operator.see("Timeline 2 · of ferries")
        assert "trains" not in operator.text
        await operator.press("d")
        await operator.told("has no diff")
        await operator.press("a")
        await operator.see("Timeline 4", "trains", "6 Timeline")


async def test_the_report_lists_the_worst_first_and_is_exported_as_the_command_writes_it(
    registry, peers, cardwatch, tmp_path
):
    for name in ("ferries", "trains"):
        await peers.add(name)
    await peers.change("trains", booking(most=4))
    async with dashboard(registry, SMALL) as operator:
        await operator.press("R")
        await operator.see("Report on all peers", "ferries", "TO ACCEPT", "Time to accept is the mean")
        assert "trains" in next(line for line in operator.lines if "▌" in line)
        await operator.press("c")
        await operator.told("Copied the report")
        assert "| trains (Ferry Desk) |" in operator.app.clipboard
        await operator.press("E")
        await operator.see("report.md")
        await operator.type(f"{tmp_path}/month.csv\r")
        await operator.told("Wrote")
        await operator.press("enter")
        await operator.see("· of trains")
    written = await asyncio.to_thread(cardwatch, "report", "--format", "csv")
    assert (tmp_path / "month.csv").read_text() == written.out


async def test_an_outage_shows_its_next_step(registry, peers):
    await peers.add("ferries")
    for _ in range(3):
        await peers.change("ferries", {}, status=401)
    assert registry.alerts.explain(registry.alerts.inbox()[0].id).problem.steps
    async with dashboard(registry) as operator:
        await operator.press("2")
        await operator.see("│ next  ")


async def test_the_overview_marks_an_extended_skill(registry, site, monkeypatch):
    monkeypatch.setenv("FERRY_TOKEN", "a-secret-of-ours")
    await asyncio.to_thread(Desk(site).watched, registry, headers=LOGIN)
    async with dashboard(registry) as operator:
        await operator.see("refund  (extended) Does refund")


async def test_a_small_screen_gives_its_room_to_the_events(registry, peers):
    await peers.add("ferries")
    for most in (*range(10, 20), 4):
        await peers.change("ferries", booking(most=most))
    await peers.change("ferries", booking(most=19))
    async with dashboard(registry, SMALL) as operator:
        await operator.press("6")
        await operator.see("✓ over: book input: `seats`: maximum 19", "by engine")
        assert sum(" ferries " in line for line in operator.text.splitlines()) >= 11
