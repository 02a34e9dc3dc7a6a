"""Where alerts are sent, and whether they arrive."""

from functools import partial
from operator import attrgetter
from typing import ClassVar

from textual.app import ComposeResult

from cardwatch.fields import words
from cardwatch.model import ChannelStatus
from cardwatch.text import plural
from cardwatch_tui.drawing.lines import Line, message
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.screens.dialog import Dialog, confirm
from cardwatch_tui.screens.form import Field, Form, Values
from cardwatch_tui.screens.view import hints
from cardwatch_tui.widgets.bars import KeyBar
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Page
from cardwatch_tui.widgets.table import Column, Table


def _delivery(channel: ChannelStatus) -> Line:
    waiting = f", {channel.waiting:,} waiting" if channel.waiting else ""
    return [(f"× failing{waiting}", "error")] if channel.problem else [(f"● no fault{waiting}", "success")]


_COLUMNS: list[Column[ChannelStatus]] = [
    Column("CHANNEL", 16, lambda each: [(each.display, "bold")], share=2),
    Column("SENDS", 12, lambda each: [(" ".join([each.level or "defaults", *each.labels]), "")], share=1),
    Column("DELIVERY", 22, _delivery),
]


class Channels(Dialog[None]):
    BINDINGS: ClassVar[Keys] = [
        key("a", "add", "add", show=True),
        key("t", "test", "send a test", show=True),
        key("x,delete", "remove", "remove", show=True),
    ]

    def __init__(self, backend: Backend) -> None:
        super().__init__("Where alerts are sent", "esc close")
        self._backend, self._notifications = backend, backend.registry.notifications
        self._table, self._problem = Table(_COLUMNS, attrgetter("id"), self._describe), Page()
        self._table.when_empty = hints(
            "Alerts are sent nowhere, and nobody watches at night.",
            ("a", "add a webhook, Slack, e-mail, PagerDuty or another"),
        )

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self._table, self._problem, KeyBar(self._backend.read_only))

    def on_mount(self) -> None:
        self._list()
        self.set_interval(0.25, self._list)

    def _list(self) -> None:
        self._table.show(self._backend.fleet.channels or ())

    def _describe(self) -> None:
        channel = self._table.current
        self._problem.show(message(channel.problem if channel else "", "error"), keep_place=True)

    @flow(writes=True)
    async def action_add(self) -> None:
        def add(values: Values) -> ChannelStatus:
            routing = {"level": values["level"], "labels": words(values["label"])}
            return self._notifications.add(values["url"], secret=values["secret"], name=values["name"], **routing)

        fields = [
            Field("url", "URL", hint="a webhook, slack://… or the like, or env:VAR", secret=True),
            Field("name", "Name", hint="to tell it from others"),
            Field("level", "From level", hint="security, breaking, review or operational"),
            Field("label", "Only labels", hint="all agents, if empty"),
            Field("secret", "HMAC secret", hint="signs a webhook's body", secret=True),
        ]
        if added := await self.app.push_screen_wait(Form(self._backend, "Send alerts to", fields, "Add", add)):
            tell(self, f"Alerts now go to {added.display}; t sends a test.")

    @flow(writes=True)
    async def action_test(self) -> None:
        if channel := self._table.current:
            (result,) = await self._backend.write(partial(self._notifications.test, channel.id))
            if result.problem:
                tell(self, f"The test did not reach {result.display}: {result.problem}", "error")
            else:
                tell(self, f"The test reached {result.display}.")

    @flow(writes=True)
    async def action_remove(self) -> None:
        if channel := self._table.current:
            effect = f"Its URL is deleted, with the {plural(channel.waiting, 'message')} waiting for it."
            if await confirm(self, f"Remove {channel.display}?", effect, "Remove", danger=True):
                await self._backend.write(partial(self._notifications.remove, channel.id))
