"""The Alerts view: an inbox, and the story and diff of the current alert."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import ClassVar

from cardwatch.errors import CardwatchError
from cardwatch.model import Alert, Explanation
from cardwatch.text import plural
from cardwatch.times import HOUR, parse_duration
from cardwatch_tui.drawing.alignment import Row
from cardwatch_tui.drawing.badges import age, badge, look
from cardwatch_tui.drawing.changes import explanation_lines
from cardwatch_tui.drawing.diff import snapshot_rows
from cardwatch_tui.drawing.lines import BLANK, Line, facts, message, wrap
from cardwatch_tui.live.backend import Backend, cause, flow, tell
from cardwatch_tui.live.desktop import copy
from cardwatch_tui.live.query import FieldTest, containing, starting
from cardwatch_tui.reports import alert_markdown
from cardwatch_tui.screens.accept import accept_revision
from cardwatch_tui.screens.call import try_skill
from cardwatch_tui.screens.form import Field, Form, Values
from cardwatch_tui.screens.view import FILTER_KEY, MARK_KEYS, GoTo, View, hints
from cardwatch_tui.steps import for_dashboard
from cardwatch_tui.widgets.detail import SETTLE_SECONDS
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.table import Column

_WIDE = 110
_KEY_REPEAT_SECONDS = 0.8
_MEMBERS_SHOWN = 200
_FIELDS: dict[str, FieldTest[Alert]] = {
    "": containing(lambda a: f"{a.agent} {a.change.level} {a.change.rule} {a.change.summary} {' '.join(a.affects)}"),
    "agent": starting(lambda alert: (alert.agent,)),
    "level": starting(lambda alert: (alert.change.level,)),
    "rule": starting(lambda alert: (alert.change.rule,)),
    "hits": starting(lambda alert: alert.affects),
    "state": starting(lambda alert: (alert.state(time.time()),)),
}


def _weight(alert: Alert, unseen: str = "") -> str:
    return unseen if alert.state(time.time()) == "open" else "muted"


def _state(alert: Alert) -> Line:
    state = alert.state(time.time())
    return [("seen" if state == "acknowledged" else state, _weight(alert, "bold"))]


_COLUMNS: list[Column[Alert]] = [
    Column("!", 1, lambda a: [look(a.change.level)], most=_WIDE),
    Column("LEVEL", 14, lambda a: badge(a.change.level), least=_WIDE),
    Column("AGENT", 10, lambda a: [(a.agent or "incident", _weight(a, "bold"))], share=1),
    Column("CHANGE", 20, lambda a: [(a.change.summary, _weight(a))], share=8),
    Column("HITS", 8, lambda a: [(", ".join(a.affects), "warning")], share=1),
    Column("STATE", 8, _state),
    Column("AGE", 3, lambda a: [(age(a.opened_at), "muted")], right=True),
]


class AlertsView(View[Alert]):
    TITLE = "Alerts"
    LIST_BESIDE = False
    FILTER_HINT = "words, or agent: level: rule: hits: state:   ! inverts"
    FILTER_FIELDS = _FIELDS
    BINDINGS: ClassVar[Keys] = [
        key("a", "acknowledge", "ack", "Acknowledge: it stays listed, as seen", show=True),
        key("s", "snooze", "snooze", "Snooze for an hour", show=True),
        key("A", "accept", "accept", "Accept the revision on screen as the peer's baseline", show=True),
        key("c", "copy", "copy", "Copy as Markdown, to send to the peer's team", show=True),
        FILTER_KEY,
        key("v", "agent", "agent", "Go to the agent", show=True),
        key("t", "try_skill", "try", "Try the skill, starting from the witness", show=True),
        key("u", "unfold", "unfold", "Fold or unfold the unchanged parts of the diff", show=True),
        key("H", "history", "history", "Also list snoozed and closed alerts, or not", show=True),
        key("n", "acknowledge_noting", "ack, note", "Acknowledge with a note", show=True),
        key("N", "accept_noting", "accept, note", "Accept the revision on screen with a note", show=True),
        key("L", "timeline", "timeline", "Show this agent's timeline", show=True),
        key("S", "snooze_for", "snooze for", "Snooze for a time that you choose, with a note"),
        key("r,ctrl+r", "renew", "newest", "Show the newest revision"),
        *MARK_KEYS,
    ]

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, _COLUMNS, attrgetter("id"))
        self._with_history, self._folded = False, True
        self._asked: Alert | None = None
        self._newer: int | None = None  # a revision that came after the one on screen
        self._shown: Explanation | None = None
        self._rows: Sequence[Row] = ()
        self._last_diff: tuple[object, Sequence[Row]] = (None, ())
        self._wanted_agent = ""
        self._accept_pressed_at, self._last_accepted = -_KEY_REPEAT_SECONDS, 0

    def when_empty(self) -> Sequence[Line]:
        return hints("✓ No open alerts.", ("H", "also list snoozed and closed alerts"))

    def remarks(self) -> list[str]:
        return [*super().remarks(), "with snoozed and closed"] if self._with_history else super().remarks()

    def needs_row(self, action: str) -> bool:
        return action != "history" and super().needs_row(action)

    @flow()
    async def reload(self) -> None:
        if await self.list_latest(lambda: self.registry.alerts.inbox(everything=self._with_history)):
            self._go_to_wanted()

    def reveal_agent(self, name: str) -> None:
        self._wanted_agent = name
        self.clear_filter()
        self.reload()

    def _go_to_wanted(self) -> None:
        name, self._wanted_agent = self._wanted_agent, ""
        if name and (first := next((alert for alert in self.everything if alert.agent == name), None)):
            self.table.go_to(first.id)
        elif name:
            tell(self, f"{name} has no alert of its own in this list; H adds snoozed and closed ones.")

    def describe(self, item: Alert | None) -> None:
        """The revision on screen never changes by itself, or a key meant for it could accept another."""
        shown, asked, self._asked = self._shown, self._asked, item
        if item is None or asked is None or item.id != asked.id:
            self._explain(item)
        elif shown and shown.alert.id == item.id:
            agent, still_true = self.fleet.agent(item.agent_id), item.closed_at is None and not item.undone
            arrived = agent.revision if agent and still_true and shown.revision else None
            newer = arrived if (arrived or 0) > (shown.revision or 0) else None
            if not shown.revision and (item != asked or shown.members):
                self._explain(item, keep_place=True)
            elif item != asked or newer != self._newer:
                told = replace(item, change=shown.alert.change, notes=shown.alert.notes) if newer else item
                self._shown, self._newer = replace(shown, alert=told), newer
                self._draw(keep_place=True)

    @flow(latest="explain")
    async def _explain(self, alert: Alert | None, *, keep_place: bool = False) -> None:
        def read(id_: int) -> tuple[Explanation, Sequence[Row]]:
            found = self.registry.alerts.explain(id_, most_members=_MEMBERS_SHOWN)
            if not (found.old and found.new):
                return found, ()
            # The alerts of one revision share its diff.
            pair = [(each.body, each.documents) for each in (found.old, found.new)]
            if pair != self._last_diff[0]:
                self._last_diff = (pair, snapshot_rows(found.old, found.new))
            return found, self._last_diff[1]

        self.detail.entitle(f"{alert.agent or 'incident'} · alert {alert.id}" if alert else "")
        if not keep_place:
            self._shown = None
            self.page.show(message(alert.change.summary if alert else ""))
        if alert is None:
            return
        await asyncio.sleep(SETTLE_SECONDS)
        try:
            self._shown, self._rows = await self.backend.read(partial(read, alert.id), "detail")
        except Exception as error:
            self.page.show(message(cause(error), "warning"))
            return
        self._newer = None
        self._draw(keep_place=keep_place)
        if self._asked != alert:
            latest, self._asked = self._asked, alert
            self.describe(latest)

    def _draw(self, *, keep_place: bool) -> None:
        shown, rows, folded = self._shown, self._rows, self._folded
        if shown is None:
            return
        notice = f" Revision {self._newer} has arrived since. Accepting names {shown.revision}; r shows the newest. "
        banner = [(notice, "loud")] if self._newer else BLANK

        def layout(width: int) -> Iterator[Line]:
            yield from wrap(banner, width) if banner else ()
            yield from explanation_lines(shown, rows, width, folded)
            if shown.problem and shown.problem.steps:
                yield from facts([("next", [(for_dashboard(shown.problem), "warning")])], width, 9)

        self.page.show(layout, keep_place=keep_place)

    def _on_screen(self) -> Explanation:
        current = self.table.current
        if self._shown is None or current is None or self._shown.alert.id != current.id:
            raise CardwatchError("This alert is not on screen yet; try again in a moment.")
        return self._shown

    def action_renew(self) -> None:
        self._explain(self.table.current)

    def action_unfold(self) -> None:
        self._folded = not self._folded
        self._draw(keep_place=True)

    def action_history(self) -> None:
        self._with_history = not self._with_history
        self.reload()

    def action_agent(self) -> None:
        if self.table.current and self.table.current.agent:
            self.post_message(GoTo(self.table.current.agent))

    def action_timeline(self) -> None:
        if self.table.current and self.table.current.agent:
            self.post_message(GoTo(self.table.current.agent, timeline=True))

    async def _ask_for_note(self, title: str, verb: str) -> str | None:
        """None if the person thought better of it."""
        field = Field("note", "Note", hint="kept in the timeline, and sent to the channels")
        return await self.app.push_screen_wait(Form(self.backend, title, [field], verb, itemgetter("note")))

    async def _acknowledge(self, ids: list[int], note: str = "") -> None:
        await self.backend.write(partial(self.registry.alerts.acknowledge, ids, note))
        self._answered(f"Acknowledged {plural(len(ids), 'alert')}.")

    @flow(writes=True)
    async def action_acknowledge(self) -> None:
        await self._acknowledge([alert.id for alert in self.chosen])

    @flow(writes=True)
    async def action_acknowledge_noting(self) -> None:
        ids = [alert.id for alert in self.chosen]
        if (note := await self._ask_for_note(f"Acknowledge {plural(len(ids), 'alert')}", "Acknowledge")) is not None:
            await self._acknowledge(ids, note)

    @flow(writes=True)
    async def action_snooze(self) -> None:
        ids = [alert.id for alert in self.chosen]
        await self.backend.write(partial(self.registry.alerts.snooze, ids, HOUR))
        self._answered(f"Snoozed {plural(len(ids), 'alert')} for an hour.")

    @flow(writes=True)
    async def action_snooze_for(self) -> None:
        ids = [alert.id for alert in self.chosen]

        def snooze(values: Values) -> str:
            self.registry.alerts.snooze(ids, parse_duration(values["for"]), values["note"])
            return f"Snoozed {plural(len(ids), 'alert')} for {values['for']}."

        fields = [Field("for", "For", "1d", "such as 30m, 4h or 7d"), Field("note", "Note", hint="kept with the alert")]
        form = Form(self.backend, f"Snooze {plural(len(ids), 'alert')}", fields, "Snooze", snooze)
        if outcome := await self.app.push_screen_wait(form):
            self._answered(outcome)

    def _answered(self, outcome: str) -> None:
        self.clear_marks()
        self.reload()
        tell(self, outcome)

    @flow(writes=True)
    async def action_accept(self) -> None:
        await self._accept(noting=False)

    @flow(writes=True)
    async def action_accept_noting(self) -> None:
        await self._accept(noting=True)

    async def _accept(self, *, noting: bool) -> None:
        repeated = time.monotonic() - self._accept_pressed_at < _KEY_REPEAT_SECONDS
        self._accept_pressed_at = time.monotonic()
        shown = self._on_screen()
        alert = shown.alert
        if repeated and not noting and alert.id != self._last_accepted:
            return  # a key that is held down must not accept the alerts that move up under the cursor
        self._last_accepted = alert.id
        if alert.closed_at is not None:
            raise CardwatchError(f"This alert is already closed ({alert.outcome}).")
        if shown.revision is None or self.fleet.agent(alert.agent_id) is None:
            raise CardwatchError("There is no revision to accept: this alert closes by itself once the fault ends.")
        if self.table.marks - {alert.id}:
            raise CardwatchError("Accepting applies only to the revision on screen; press esc to clear the marks.")
        title = f"Accept revision {shown.revision} of {alert.agent}"
        note = await self._ask_for_note(title, "Accept") if noting else ""
        if note is not None and (done := await accept_revision(self, self.backend, alert, shown.revision, note)):
            self._asked = None
            self._answered(done)

    @flow()
    async def action_copy(self) -> None:
        copy(self.app, alert_markdown(self._on_screen()), "the alert as Markdown")

    @flow()
    async def action_try_skill(self) -> None:
        alert = self._on_screen().alert
        if not alert.change.skills:
            raise CardwatchError("This alert is not about one skill; press v, and choose one under Skills.")
        witness = alert.change.of_skill(alert.change.skills[0]).proof if alert.change.rule.startswith("input") else ()
        await try_skill(self, self.backend, alert.agent, alert.change.skills[0], *witness)
