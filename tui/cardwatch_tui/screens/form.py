"""A form that stays open until its work succeeds, so that a mistake costs nothing that was typed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from cardwatch.errors import BadSetting, CardwatchError, Give
from cardwatch.text import listing, plural, visible
from cardwatch_tui.drawing.lines import Layout, message
from cardwatch_tui.live.backend import Backend, cause, flow
from cardwatch_tui.screens.dialog import Dialog, button, literal
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Page
from cardwatch_tui.widgets.ticks import Ticks

Result = TypeVar("Result")
Values = dict[str, Any]
"""By field name: a string, a bool, or the list that was chosen."""
_FRAME_ROWS = 5  # the border, the padding, the count of hidden fields and the buttons
_ROWS_ABOVE_PREVIEW = 14
_FIELDS_A_KEY_UNFOLDS = 5  # more would make that key slow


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
        return Input(visible(self.value), visible(self.hint), password=self.secret)


def retyped(fields: Sequence[Field], values: Values) -> Values:
    """Saving only these keeps what was changed elsewhere while the form was open."""
    return {field.name: values[field.name] for field in fields if values[field.name] != field.value}


def _settings_named(error: Exception) -> list[str]:
    if isinstance(error, BadSetting):
        return [error.setting]
    steps = error.steps if isinstance(error, CardwatchError) else ()
    return [step.setting for step in steps if isinstance(step, Give)]


def _row(field: Field, control: Widget) -> Widget:
    return Horizontal(
        Static(field.label, classes="label"), control, classes="field -tall" if field.choices else "field"
    )


class _Fields(VerticalScroll, can_focus=False):
    """Says in words what is out of sight, since a thin scrollbar is easily missed."""

    def __init__(self, rows: Sequence[Widget], folded: str) -> None:
        super().__init__(*rows, classes="fields")
        self.folded = folded
        self.more = Static(folded, classes="more")
        self.more.display = bool(folded)

    def on_mount(self) -> None:
        self.watch(self, "scroll_y", self.recount, init=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self.recount)

    def recount(self) -> None:
        top, rows = round(self.scroll_y), [row.virtual_region for row in self.children]
        above = sum(row.y < top for row in rows)
        below = sum(row.bottom > top + self.size.height for row in rows)
        parts = [f"{arrow} {plural(count, 'more field')}" for arrow, count in (("↑", above), ("↓", below)) if count]
        text = self.folded or "   ".join(parts)
        if text != self.more.content:
            self.more.display = bool(text)
            self.more.update(text)


class Form(Dialog[Result]):
    """`work` runs in a thread. So does `preview`, on each edit; `work` only ever gets values that it has drawn.

    The fields from `fold_at` on are folded away, until a person moves on to them or an error asks for one.
    """

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[Keys] = [
        key("enter", "submit", "submit"),
        key("tab", "next_field", "next field"),
        key("shift+tab", "app.focus_previous", "previous field"),
        Binding("down", "next_field", "next field"),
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
        *,
        fold_at: str = "",
    ) -> None:
        scroll = " · pgdn scroll" if preview else ""
        tick = " · space tick" if any(field.choices or isinstance(field.value, bool) for field in fields) else ""
        super().__init__(
            title, f"enter {verb.lower()} · tab next{tick}{scroll} · esc cancel", large=preview is not None
        )
        self._backend, self._verb, self._work, self._preview = backend, verb, work, preview
        self._fields = {field.name: field for field in fields}
        self._folded = fields[list(self._fields).index(fold_at) :] if fold_at else ()
        self._controls = {field.name: field.control() for field in fields if field not in self._folded}
        self._rows = _Fields([_row(self._fields[name], each) for name, each in self._controls.items()], self._fold_hint)
        self.status, self.page = Static(classes="status"), Page()
        self._previewed: Values | None = None
        self._previewing = asyncio.Lock()
        self._working = False

    def compose(self) -> ComposeResult:
        self._share_rows()
        with self.frame:
            yield from (self._rows, self._rows.more)
            if self._preview:
                yield self.page
            yield self.status
            yield Horizontal(button(self._verb, "submit", "primary"), button("Cancel", "cancel"), classes="buttons")

    def on_mount(self) -> None:
        self._edited()

    def on_resize(self) -> None:
        self._share_rows()

    def _share_rows(self) -> None:
        """The fields scroll, so that an error is read to its end, where the next step is."""
        said, width = self.status.content, self.status.size.width
        status = said.get_height({}, width) if isinstance(said, Content) and width else 1
        room = max(self.app.size.height - _FRAME_ROWS - status, 3)
        self._rows.styles.max_height = min(room, _ROWS_ABOVE_PREVIEW) if self._preview else room

    @property
    def _fold_hint(self) -> str:
        return f"↓ {listing((field.label for field in self._folded), 3)}" if self._folded else ""

    async def _unfold(self, most: int = _FIELDS_A_KEY_UNFOLDS) -> None:
        if fields := self._folded[:most]:
            self._folded = self._folded[most:]
            self._rows.folded = self._fold_hint
            self._controls |= {field.name: field.control() for field in fields}
            await self._rows.mount_all(_row(field, self._controls[field.name]) for field in fields)
            self.call_after_refresh(self._rows.recount)

    async def action_next_field(self) -> None:
        if self.focused is [*self._controls.values()][-1]:
            await self._unfold()
        self.focus_next()

    async def on_click(self, event: events.Click) -> None:
        if self._rows.more.region.contains_point(event.screen_offset):
            await self._unfold(len(self._folded))

    async def _go_to_cause(self, error: Exception) -> None:
        names = {name.replace("-", "_"): name for name in self._fields}
        if name := next((names[each] for each in _settings_named(error) if each in names), None):
            if name not in self._controls:
                await self._unfold(len(self._folded))
            self.call_after_refresh(self._controls[name].focus)

    @property
    def values(self) -> Values:
        values: Values = {field.name: field.value for field in self._folded}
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
        self._share_rows()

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
            await self._go_to_cause(error)
        finally:
            self._working = False
