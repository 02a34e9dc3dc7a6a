"""The Needs view: broken and seen needs, endpoints that are not watched, and tokens."""

import re
import threading

from cardwatch.changes.needs import Need
from cardwatch.store.tokens import token_hash
from cardwatch_tui.screens import needs
from tests.support.calls_seen import report
from tests.support.cards import card_v1
from tests.support.dashboard import SMALL, booking, dashboard


async def test_a_broken_need_is_moved_with_one_key(registry, peers):
    await peers.add("ferries")
    registry.needs.declare(Need("planner", "ferries", "book"))
    renamed = booking()
    renamed["skills"][0]["id"] = "reserve"
    await peers.change("ferries", renamed)
    async with dashboard(registry, SMALL) as operator:
        await operator.elsewhere(registry.alerts.accept, "ferries")
        await operator.click_on("Needs")
        await operator.see("≠ broken", "m moves its needs to reserve")
        await operator.press("m")
        await operator.see("To the skill")
        await operator.press("ctrl+u")
        await operator.see("it has cancel, reserve")
        await operator.type("reserve")
        await operator.press("enter")
        await operator.told("Moved the needs of planner to reserve")
        await operator.see("reserve", "● ok")


async def test_what_guards_report_shows_and_an_endpoint_is_watched(registry, peers, make_site):
    await peers.add("ferries", card_v1(available=False))
    await peers.add("planner", card_v1(endpoint="https://planner.test"))
    await peers.add("tax", card_v1(endpoint="https://tax.test"))
    registry.needs.declare(Need("shop", "planner"))
    other = make_site()
    other.put(card_v1(endpoint=f"{other.url}/rpc", name="Trains"))
    async with dashboard(registry) as operator:
        await operator.click_on("Needs")
        await operator.see("● ok")
        report(registry, "planner", calls=1200)
        report(registry, "planner", "https://tax.test", version="0.9")
        report(registry, "planner", f"{other.url}/rpc")
        await operator.see("hit upstream", "stale card", "not watched", "1,200", "seen")
        await operator.see("ferries is down, which reaches planner")
        await operator.type("/watched\r")
        await operator.see("no watched card")
        await operator.press("W")
        await operator.see("Watch this endpoint")
        await operator.press("enter")
        await operator.told("Watching trains")


async def test_a_long_list_is_shown_while_it_is_checked_and_then_starts_at_the_worst(registry, peers, monkeypatch):
    await peers.add("ferries")
    for agent, version in (("planner", ""), ("shop", "7")):
        registry.needs.declare(Need(agent, "ferries", version=version))
    checked, states = threading.Event(), registry.needs.states
    monkeypatch.setattr(needs, "_SLOW_TO_CHECK", 1)
    monkeypatch.setattr(registry.needs, "states", lambda: checked.wait(30) and states())
    async with dashboard(registry, SMALL) as operator:
        await operator.press("5")
        await operator.see("Needs 2", "… checking", "planner → ferries")
        assert "no open alert hits it" not in operator.text
        checked.set()
        await operator.see("shop → ferries")
        assert "≠ broken" in operator.cursor_row and "checking" not in operator.text


async def test_a_token_is_made_with_all_that_a_guard_needs_and_revoked(registry):
    config = '# ours\n[levels]\nskill-added = "review"\n'
    registry.home.create()
    registry.home.config.write_text(config)
    async with dashboard(registry, SMALL) as operator:
        await operator.click_on("Needs")
        await operator.press("K")
        await operator.see("A guard is a line")
        await operator.press("a")
        await operator.see("Our agent")
        await operator.type("planner\t:8420\r")
        await operator.see("a port of its own")
        assert not registry.tokens.all()
        await operator.press("ctrl+u")
        await operator.type(":9421\r")
        await operator.see("cannot be shown again", 'guard("planner", engine="http://127.0.0.1:9421",')
        assert registry.home.config.read_text() == f'api_listen = ":9421"\n{config}'
        assert token_hash(re.search(r"cw_[\w-]+", operator.text)[0].encode()) in registry.store.tokens.by_hash()
        await operator.press("escape")
        await operator.see("OUR AGENT", "planner")
        await operator.press("x")
        await operator.see("Revoke token 1?")
        await operator.press("y")
        await operator.told("Revoked")
        assert not registry.tokens.all()
