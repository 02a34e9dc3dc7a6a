"""Cards that are hostile, or merely huge."""

from rich.cells import cell_len

from cardwatch.changes.change import change
from cardwatch.changes.needs import Need
from cardwatch.changes.rules import Level
from cardwatch.store.alerts import Alert
from tests.support.cards import arguments, card_v1, skill, snapshot
from tests.support.dashboard import SMALL, dashboard

NASTY = "[/x][@click=app.quit]\x1b]0;t\x07\x9b2J\u202e\ud800\\"
SPELLED_OUT = "[/x][@click=app.quit]\\x1b"


def hostile(most):
    schema = arguments(NASTY, **{NASTY: {"type": "integer", "maximum": most, "description": NASTY}})
    return card_v1(
        skill(NASTY, name=NASTY, description=NASTY, tags=[NASTY], inputSchema=schema),
        name=NASTY,
        description=NASTY,
        version=NASTY,
        securitySchemes={NASTY: {"type": NASTY}},
        **{NASTY: NASTY},
    )


async def test_hostile_text_stays_text_in_every_view(registry, peers):
    await peers.add("evil", hostile(9))
    await peers.change("evil", hostile(4))
    registry.needs.declare(Need("planner", "evil"))
    async with dashboard(registry, size=(170, 60), paint=True) as operator:
        pages = [
            *(("1", "Watching"), ("l", "integer"), ("l", "scheme"), ("l", "no signature"), ("l", "")),
            *(("l", "Revision 1 → 2"), ("l", '"name"'), ("2", "Diff"), ("4", "integer"), ("n", "Declare a need")),
            *(("escape", "integer"), ("t", "Start from"), ("escape", "integer"), ("5", "planner → evil")),
        ]
        for key, shown in pages:
            await operator.press(key)
            await operator.see(shown)
            assert all(line.isprintable() and cell_len(line) == 170 for line in operator.lines), operator.lines
        assert SPELLED_OUT in operator.text
        assert not operator.messages


async def test_wide_and_right_to_left_text_keeps_the_columns_straight(registry, peers):
    for name, version in (("plain", "1.0"), ("wide", "版本一点零点零"), ("hebrew", "גרסה"), ("emoji", "🚢🚢e\u0301")):
        await peers.add(name, card_v1(version=version))
    async with dashboard(registry, SMALL) as operator:
        await operator.see("Peers 4")
        rows = [line for line in operator.lines if "● ok  " in line and "Ferry" not in line]
        assert len(rows) == 4
        assert len({cell_len(row.partition("unsigned")[0]) for row in rows}) == 1
        assert "גרסה\u200e" in operator.text


async def test_two_thousand_skills_and_a_mebibyte_diff_can_be_walked_to_their_ends(registry, peers):
    def huge(last):
        return card_v1(*(skill(f"s{n}", description="word " * 90) for n in range(1999)), skill("final", name=last))

    await peers.add("huge", huge("Before"))
    await peers.change("huge", huge("After"))
    async with dashboard(registry) as operator:
        await operator.press("l", "enter")
        await operator.see("s0  S0")
        await operator.press("G")
        await operator.see("final  After")
        await operator.press("y")
        await operator.see('"name": "Ferry Desk",')
        await operator.press("G")
        await operator.see('"name": "After",')
        await operator.press("h")
        await operator.see('"name": "Before"', '"name": "After"', "unchanged lines   skills › final")


async def test_ten_thousand_alerts_are_listed_and_filtered(registry, peers):
    await peers.add("noisy")
    agent = registry.agents.get("noisy")
    with registry.store.transaction():
        for n in range(10_000):
            found = change("skill-removed", f"/skills/s{n}", f"skill s{n}x is gone")
            registry.store.alerts.save(Alert(0, agent.id, "noisy", found, opened_at=1))
    async with dashboard(registry) as operator:
        await operator.press("2")
        await operator.see("Alerts 10,000")
        await operator.press("G")
        assert "s9999x" in operator.cursor_row
        await operator.type("/s777x")
        await operator.see("Alerts 1/10,000")
        assert "s777x" in operator.cursor_row


async def test_the_ends_of_five_thousand_revisions_can_be_compared(registry, peers):
    await peers.add("busy", card_v1("book"))
    agent, later = registry.agents.get("busy"), snapshot(card_v1("book", "refund"))
    with registry.store.transaction():
        for _ in range(4999):
            registry.store.revisions.add(agent.id, later, 1, Level.MINOR, "something was added")
    async with dashboard(registry) as operator:
        await operator.press("h", "h", "enter")
        await operator.see("Revision 4999 → 5000")
        await operator.press("space", "G")
        await operator.see("Revision 1 → 5000", "skill refund was added")


async def test_a_long_page_is_laid_out_as_the_reader_moves_down(registry, peers):
    await peers.add("long", card_v1(numbers=[*range(700), "the end"]))
    async with dashboard(registry) as operator:
        await operator.press("y", "enter")
        await operator.see('"name": "Ferry Desk",')
        page = operator.app.screen.view.detail.page
        assert page.virtual_size.height < 700
        await operator.until(lambda: page.action_leap(3) or "the end" in operator.text)
