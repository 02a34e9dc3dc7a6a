"""The main job in one sitting, against real servers and the engine that the dashboard starts."""

import httpx

from cardwatch.changes.needs import Need
from cardwatch_tui.screens import main
from tests.support.dashboard import booking, dashboard
from tests.support.servers import CARD


async def test_launch_browse_accept_a_break_then_degrade_and_restore(registry, site, desk, monkeypatch):
    monkeypatch.setattr(main, "_SECONDS_BETWEEN_MOUNTS", 0.01)
    site.put(booking())
    async with dashboard(registry, paint=True, manage_engine=True, listen="127.0.0.1:0") as operator:
        await operator.see("No peers are watched yet", "add an A2A agent", "♥ engine", "alerts are sent nowhere")
        await operator.press("a")
        await operator.see("Add a peer")
        for text in (site.url, "ferries"):
            await operator.type(text)
            await operator.press("tab")
        await operator.type("0.2s")
        await operator.press("enter")
        await operator.see("● 1 ok", "Ferry Desk 1.2.0", "Books ferry crossings.")

        await operator.press("right")
        await operator.see("seats  integer  required  1 to 9")

        await operator.elsewhere(registry.needs.declare, Need("planner", "ferries", "book"))
        site.put(booking(most=4))
        await operator.see("▲ 1 breaking")
        await operator.press("2")
        await operator.see("planner", "Witness, a request that was valid", '"maximum": 9', '"maximum": 4')
        await operator.press("A")
        await operator.see("No open alerts")
        assert registry.agents.get("ferries").baseline == 2

        url = f"http://{registry.engine().address}/desk{CARD}"
        healthy = httpx.get(url)
        await operator.press("3")
        await operator.see("Publishing")
        await operator.press("d")
        await operator.see("desk will say: unavailable")
        await operator.type("storm")
        await operator.see('"reason": "storm"')
        assert httpx.get(url).content == healthy.content
        await operator.press("enter")
        await operator.told("Degraded: desk is live")
        await operator.see("◐ degraded")
        degraded = httpx.get(url, headers={"If-None-Match": healthy.headers["etag"]})
        assert degraded.json()["capabilities"]["extensions"][0]["params"] == {"available": False, "reason": "storm"}

        await operator.press("r")
        await operator.see("Restore desk?")
        await operator.press("y")
        await operator.told("Restored: desk is live")
        assert httpx.get(url).content == healthy.content

        await operator.press("q")
        await operator.see("Leave it running")
        await operator.press("q")
    assert not registry.engine().running
