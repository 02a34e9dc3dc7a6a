"""The frame of every dialog, and the ones that only ask a question."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.dom import DOMNode
from textual.reactive import Reactive
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Static
from textual.widgets.button import ButtonVariant

from cardwatch.text import shorten, visible
from cardwatch_tui.drawing.lines import Layout
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Page
from cardwatch_tui.widgets.pane import Pane

Result = TypeVar("Result")
_LONGEST_TEXT = 900


def literal(text: str) -> Content:
    return Content(visible(shorten(text, _LONGEST_TEXT), multiline=True))


def button(label: str, id_: str, variant: ButtonVariant = "default") -> Button:
    return Button(literal(label), variant, id=id_)


class Dialog(ModalScreen[Result | None]):
    BINDINGS: ClassVar[Keys] = [Binding("escape", "cancel", "close", show=False)]
    focused: Reactive[Widget | None] = Reactive(None, repaint=False)  # or each move would dim the screen below anew

    def __init__(self, title: str, keys_hint: str, *, large: bool = False) -> None:
        super().__init__()
        self.frame = Pane(classes="frame -large" if large else "frame")
        self.frame.entitle(title)
        self.frame.hint(keys_hint)
        self._shown_before = False

    def on_mount(self) -> None:
        self.app.clear_notifications()  # they would cover its buttons

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if not self._shown_before:  # it was styled a moment ago, as it was mounted
            self._shown_before, event.refresh_styles = True, False

    def close(self, result: Result | None) -> None:
        """Safe to call twice, as a double click does."""
        if self.is_active:
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.close(None)


class Question(Dialog[str]):
    """Each answer is a key and a label. The result is the key, or None for cancel."""

    BINDINGS: ClassVar[Keys] = [
        key("left", "app.focus_previous", "previous"),
        key("right", "app.focus_next", "next"),
        key("n", "cancel", "no"),
    ]

    def __init__(
        self,
        title: str,
        text: str,
        answers: Sequence[tuple[str, str]],
        danger: bool = False,
        page: Layout | None = None,
    ) -> None:
        keys_hint = " · ".join([*(f"{keys} {label.lower()}" for keys, label in answers), "esc cancel"])
        super().__init__(title, keys_hint, large=page is not None)
        self._text, self._answers, self._danger, self._layout_of_page = text, answers, danger, page
        self.frame.set_class(danger, "-danger")
        self.AUTO_FOCUS = "#cancel" if danger else "Button"  # type: ignore[misc]

    def compose(self) -> ComposeResult:
        with self.frame:
            yield Static(literal(self._text), classes="text")
            if self._layout_of_page:
                yield Page()
            with Horizontal(classes="buttons"):
                for number, (keys, label) in enumerate(self._answers):
                    yield button(label, keys, "default" if number else "error" if self._danger else "primary")
                yield button("Cancel", "cancel")

    def on_mount(self) -> None:
        if self._layout_of_page:
            self.query_one(Page).show(self._layout_of_page)

    def on_key(self, event: events.Key) -> None:
        if event.key in dict(self._answers):
            event.stop()
            self.close(event.key)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.close(None if event.button.id == "cancel" else event.button.id)


async def confirm(node: DOMNode, title: str, text: str, verb: str, *, danger: bool = False) -> bool:
    return bool(await node.app.push_screen_wait(Question(title, text, [("y", verb)], danger)))
