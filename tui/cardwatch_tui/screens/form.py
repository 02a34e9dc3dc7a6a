"""A form that stays open until its work succeeds, so that a mistake costs nothing that was typed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from cardwatch.text import plural, visible
from cardwatch_tui.drawing.lines import Layout, message
from cardwatch_tui.live.backend import Backend, cause, flow
from cardwatch_tui.screens.dialog import Dialog, button, literal
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Page
from cardwatch_tui.widgets.ticks import Ticks

Result = TypeVar("Result")
Values = dict[str, Any]
"""By field name: a string, a bool, or the list that was chosen."""


@dataclass(frozen=True)
class Field:
    name: str  # that of the command's option, where there is one, so that an error naming it can point here
    label: str
    value: str | bool = ""
    hint: str = ""
    choices: Sequence[str] = ()
    chosen: Sequence[str] = ()
    secret: bool = False

    def control(self) -> Widget:
        if self.choices:
            return Ticks(self.choices, self.chosen)
        if isinstance(self.value, bool):
            return Ticks([self.hint], [self.hint] if self.value else [])
        return Input(visible(self.value), self.hint, password=self.secret, compact=True)


def retyped(fields: Sequence[Field], values: Values) -> Values:
    """Saving only these keeps what was changed elsewhere while the form was open."""
    return {field.name: values[field.name] for field in fields if values[field.name] != field.value}


def _row(field: Field, control: Widget) -> Widget:
    return Horizontal(
        Static(field.label, classes="label"), control, classes="field -tall" if field.choices else "field"
    )


class _Fields(VerticalScroll, can_focus=False):
    """Says in words what is out of sight, since a thin scrollbar is easily missed."""

    def __init__(self, rows: Sequence[Widget]) -> None:
        super().__init__(*rows, classes="fields")
        self.more = Static(classes="more")
        self.more.display = False

    def on_mount(self) -> None:
        self.watch(self, "scroll_y", self._count, init=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self._count)

    def _count(self) -> None:
        top, rows = round(self.scroll_y), [row.virtual_region for row in self.children]
        above = sum(row.y < top for row in rows)
        below = sum(row.bottom > top + self.size.height for row in rows)
        parts = [f"{arrow} {plural(count, 'more field')}" for arrow, count in (("↑", above), ("↓", below)) if count]
        self.more.display = bool(parts)
        self.more.update("   ".join(parts))


class Form(Dialog[Result]):
    """`work` runs in a thread. So does `preview`, on each edit; `work` only ever gets values that it has drawn."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[Keys] = [
        key("enter", "submit", "submit"),
        key("tab", "app.focus_next", "next field"),
        key("shift+tab", "app.focus_previous", "previous field"),
        Binding("down", "app.focus_next", "next field"),
        Binding("up", "app.focus_previous", "previous field"),
        key("pagedown", "leap(1)", "page down"),
        key("pageup", "leap(-1)", "page up"),
    ]

    def __init__(
        self,
        backend: Backend,
        title: str,
        fields: Sequence[Field],
        verb: str,
        work: Callable[[Values], Result],
        preview: Callable[[Values], Layout] | None = None,
    ) -> None:
        scroll = " · pgdn scroll" if preview else ""
        tick = " · space tick" if any(field.choices or isinstance(field.value, bool) for field in fields) else ""
        super().__init__(
            title, f"enter {verb.lower()} · tab next{tick}{scroll} · esc cancel", large=preview is not None
        )
        self._backend, self._verb, self._work, self._preview = backend, verb, work, preview
        self._fields = {field.name: field for field in fields}
        self._controls = {field.name: field.control() for field in fields}
        self.status, self.page = Static(classes="status"), Page()
        self._previewed: Values | None = None
        self._previewing = asyncio.Lock()
        self._working = False

    def compose(self) -> ComposeResult:
        rows = [_row(field, self._controls[name]) for name, field in self._fields.items()]
        with self.frame:
            yield (fields := _Fields(rows))
            yield fields.more
            if self._preview:
                yield self.page
            yield self.status
            yield Horizontal(button(self._verb, "submit", "primary"), button("Cancel", "cancel"), classes="buttons")

    def on_mount(self) -> None:
        self._edited()

    @property
    def values(self) -> Values:
        values: Values = {}
        for name, control in self._controls.items():
            if isinstance(control, Ticks):
                values[name] = control.ticked if self._fields[name].choices else bool(control.ticked)
            elif isinstance(control, Input):
                given = str(self._fields[name].value)  # it was shown with its controls spelled out
                values[name] = given if control.value == visible(given) else control.value.strip()
        return values

    def _in_our_terms(self, error: Exception) -> str:
        return visible(cause(error, {name.replace("-", "_"): field.label for name, field in self._fields.items()}))

    async def _draw_preview(self) -> Values:
        async with self._previewing:
            values = self.values
            if self._preview and values != self._previewed:
                self._previewed = None
                self.page.show(await self._backend.read(partial(self._preview, values), "preview"), keep_place=True)
                self._previewed = values
            return values

    @flow()
    async def _edited(self) -> None:
        try:
            await self._draw_preview()
        except Exception as error:
            self.page.show(message(self._in_our_terms(error), "warning"))

    def on_input_changed(self) -> None:
        self._edited()

    on_ticks_changed = on_input_changed

    def action_leap(self, pages: int) -> None:
        self.page.action_leap(pages)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "submit" or not isinstance(self.focused, Button)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "submit":
            self.action_submit()
        else:
            self.action_cancel()

    def action_cancel(self) -> None:
        if self._working:  # closing would pass for cancelling, while the work went on
            self._say("Still working; this cannot be called off now.")
        else:
            self.close(None)

    def _say(self, text: str, *, failed: bool = False) -> None:
        self.status.set_class(failed, "-failed").update(literal(text))

    @flow()
    async def action_submit(self) -> None:
        if self._working:
            return
        self._working = True
        self._say("Working…")
        try:
            values = await self._draw_preview()
            async with self._previewing:
                self.close(await self._backend.write(partial(self._work, values)))
        except Exception as error:
            self._say(f"× {self._in_our_terms(error)}", failed=True)
            self._previewed = None
            self._edited()
        finally:
            self._working = False
