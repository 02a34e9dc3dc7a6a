"""The Timeline view: what happened and who did it, with the diff of the current event."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import ClassVar

from cardwatch.errors import CardwatchError
from cardwatch.model import Event
from cardwatch_tui.drawing.badges import badge, clock, look, zone
from cardwatch_tui.drawing.lines import BLANK, Layout, Line, facts, message, wrap
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.query import FieldTest, containing, starting
from cardwatch_tui.live.tabs import comparison_page
from cardwatch_tui.screens.view import FILTER_KEY, GoTo, View, hints
from cardwatch_tui.widgets.detail import SETTLE_SECONDS, read_page
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.table import Column

_FIRST_READ, _GROWTH, _MOST = 1000, 10, 100_000  # a filter could not search more between two keys
_WIDE, _TALL = 110, 30
_ENDINGS = ("recovery", "closed")
_SHORT = {"acknowledged": "ack"}
_ROLES = {"down": "error", "degraded": "warning", "up": "success", "restored": "success", "recovery": "success"}
_FIELDS: dict[str, FieldTest[Event]] = {
    "": containing(lambda e: f"{e.agent} {e.event} {e.actor} {e.level} {e.summary} {e.note}"),
    "agent": starting(lambda event: (event.agent,)),
    "event": starting(lambda event: (event.event,)),
    "actor": starting(lambda event: (event.actor,)),
    "level": starting(lambda event: (event.level,)),
}


def _summary(event: Event) -> Line:
    times = f"{event.times:,}× " if event.times > 1 else ""
    return [(times, "warning"), (event.summary, ""), (f"  “{event.note}”" if event.note else "", "muted")]


def _actor_and_summary(event: Event) -> Line:
    """Where there is no room for a column of actors, only a person is named. Nor is the word "revision" repeated."""
    if event.event == "revision":
        event = event._replace(summary=event.summary.removeprefix("revision "))
    return [("" if event.actor in ("", "engine") else f"{event.actor}: ", "primary"), *_summary(event)]


def _mark(event: Event) -> Line:
    if event.event in _ENDINGS:
        return [("✓", "success")]
    return [look(event.level)] if event.level else BLANK


def _level(event: Event) -> Line:
    """The end of an alert has the level of that alert, but must not look like one."""
    return [(f"✓ {event.level}", "success")] if event.event in _ENDINGS else badge(event.level)


_COLUMNS: list[Column[Event]] = [
    Column(f"AT {zone()}", 11, lambda e: [(clock(e.at)[5:16], "muted")], most=_WIDE),
    Column(f"AT {zone()}", 14, lambda e: [(clock(e.at)[5:19], "muted")], least=_WIDE),
    Column("AGENT", 8, lambda e: [(e.agent or "incident", "bold")], share=1),
    Column("EVENT", 9, lambda e: [(_SHORT.get(e.event, e.event), _ROLES.get(e.event, ""))], most=_WIDE),
    Column("EVENT", 12, lambda e: [(e.event, _ROLES.get(e.event, ""))], least=_WIDE),
    Column("ACTOR", 6, lambda e: [(e.actor, "muted" if e.actor == "engine" else "primary")], share=1, least=_WIDE),
    Column("!", 1, _mark, most=_WIDE),
    Column("LEVEL", 14, _level, least=_WIDE),
    Column("SUMMARY", 16, _actor_and_summary, share=10, most=_WIDE),
    Column("SUMMARY", 16, _summary, share=10, least=_WIDE),
]


def _event_lines(event: Event, width: int) -> Iterator[Line]:
    yield from wrap([(event.summary, "bold")], width, [*_level(event), ("  " if event.level else "", "")])
    told = [
        (event.event, f"{clock(event.at)} by {event.actor or 'someone whose name was not kept'}"),
        ("again", f"{event.times - 1:,} more within the hour" if event.times > 1 else ""),
        ("note", event.note),
    ]
    yield from facts(told, width, 14)
    yield BLANK


def _revisions(event: Event) -> tuple[int, int] | None:
    old, new = event.from_revision, event.to_revision
    return (old, new) if old and new and old != new else None


class TimelineView(View[Event]):
    TITLE = "Timeline"
    LIST_BESIDE = False
    FILTER_HINT = "words, or agent: event: actor: level:   ! inverts"
    FILTER_FIELDS = _FIELDS
    BINDINGS: ClassVar[Keys] = [
        key("d", "diff", "diff", "Give the screen to this event's diff", show=True),
        key("a", "narrow", "one/all", "List only this agent's events, or those of all again", show=True),
        key("R", "screen.report", "report", "Report the uptime, outages and breaks of the peers", show=True),
        FILTER_KEY,
        key("v", "agent", "agent", "Go to the agent", show=True),
        key("m", "more", "older", "Also list older events", show=True),
        key("u", "unfold", "unfold", "Fold or unfold the unchanged parts of the diff"),
    ]

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, _COLUMNS, attrgetter("id"))
        self._only, self._most, self._folded = "", _FIRST_READ, True
        self._described: Event | None = None

    @property
    def most_list_rows(self) -> int:
        """A short screen has no room for a diff below the list, so the detail keeps only its first lines."""
        height = self.app.size.height
        return super().most_list_rows if height >= _TALL else height * 3 // 5

    def when_empty(self) -> Sequence[Line]:
        if self._only:
            return hints(f"Nothing has happened to {self._only} yet.", ("a", "list the events of all agents"))
        return hints("Nothing has happened yet.", ("1", "go to Peers, and add one"))

    def remarks(self) -> list[str]:
        remarks = [f"of {self._only}"] if self._only else []
        return [*remarks, "the newest; m adds older ones"] if len(self.everything) >= self._most else remarks

    def needs_row(self, action: str) -> bool:
        return action not in ("narrow", "more") and super().needs_row(action)

    @flow()
    async def reload(self) -> None:
        await self.list_latest(lambda: self.registry.record.timeline(self._only, most=self._most))

    def show_only(self, name: str) -> None:
        """With no name, every agent."""
        self._only, self._most = name, _FIRST_READ
        self.clear_filter()
        self.reload()

    def describe(self, item: Event | None) -> None:
        if item != self._described:
            self._described = item
            self._explain(item)

    def _diff(self, event: Event) -> Layout:
        if not (revisions := _revisions(event)):
            return message("")
        if not self.fleet.agent(event.agent_id):
            return message(f"{event.agent} was removed, and its revisions with it.")
        try:
            return comparison_page(self.registry, event.agent, *revisions, self._folded)
        except CardwatchError:
            return message(f"Revisions {revisions[0]} and {revisions[1]} are no longer both kept.")

    @flow(latest="explain")
    async def _explain(self, event: Event | None) -> None:
        self.detail.entitle(f"{event.agent or 'incident'} · {event.event}" if event else "")
        self.page.show(partial(_event_lines, event) if event else message(""))
        if event and _revisions(event):
            await asyncio.sleep(SETTLE_SECONDS)
            diff = await read_page(self.backend, partial(self._diff, event))
            self.page.show(lambda width: chain(_event_lines(event, width), diff(width)))

    def action_diff(self) -> None:
        if self.table.current and _revisions(self.table.current):
            self._zoom(self.detail)
            self.screen.set_focus(self.page)
        else:
            tell(self, "This event changed no revision, so it has no diff.")

    def action_narrow(self) -> None:
        self.show_only(self.table.current.agent if self.table.current and not self._only else "")

    def action_more(self) -> None:
        if len(self.everything) < self._most:
            tell(self, "These are all the events that are kept.")
        elif self._most >= _MOST:
            tell(self, "No more are listed here. Press a for one agent's, or use `cardwatch timeline`.")
        else:
            self._most *= _GROWTH
            self.reload()

    def action_unfold(self) -> None:
        self._folded = not self._folded
        self._explain(self.table.current)

    def action_agent(self) -> None:
        if self.table.current and self.table.current.agent:
            self.post_message(GoTo(self.table.current.agent))
