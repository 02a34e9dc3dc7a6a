"""The help page, built from the bindings that work where it was opened."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import ActiveBinding

from cardwatch_tui.drawing.badges import LEVEL_LOOKS, STATUS_LOOKS, TRUST_LOOKS, badge
from cardwatch_tui.drawing.lines import Line, beside, fit, heading, joined, wrap
from cardwatch_tui.screens.dialog import Dialog
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Lines, Page

_KEYS_WIDTH = 13
_TWO_COLUMNS_FROM = 120
_MOVING, _EVERYWHERE = "Moving", "Everywhere"


class Help(Dialog[None]):
    BINDINGS: ClassVar[Keys] = [key("question_mark,f1,q", "cancel", "close")]

    def __init__(self, view: str, bindings: Iterable[ActiveBinding]) -> None:
        super().__init__("Keys", "j k scroll · esc close", large=True)
        self._view, self._page = view, Page()
        self._sections: dict[str, dict[str, list[str]]] = {view: {}, _MOVING: {}, _EVERYWHERE: {}}
        self._active = [each for each in bindings if each.binding.tooltip]

    def compose(self) -> ComposeResult:
        with self.frame:
            yield self._page

    def on_mount(self) -> None:
        for node, binding, *_ in self._active:
            moving = isinstance(node, Lines) or binding.action in ("open", "back", "zoom")
            title = _MOVING if moving else self._view if node.parent not in (None, self.app) else _EVERYWHERE
            self._sections[title].setdefault(binding.tooltip, []).append(self.app.get_key_display(binding))
        self._page.show(self._lines)

    def _section(self, title: str, width: int) -> Iterator[Line]:
        yield from heading(title, width)
        for meaning, keys in self._sections[title].items():
            yield from wrap([(meaning, "")], width, fit([(" ".join(keys), "primary bold")], _KEYS_WIDTH))

    def _general(self, width: int) -> Iterator[Line]:
        yield from chain(self._section(_MOVING, width), self._section(_EVERYWHERE, width), heading("Symbols", width))
        for label, looks in (("status", STATUS_LOOKS), ("level", LEVEL_LOOKS), ("trust", TRUST_LOOKS)):
            badges = ([(text.replace(" ", "\xa0"), role) for text, role in badge(state)] for state in looks)
            yield from wrap(joined(badges), width, fit([(label, "muted")], _KEYS_WIDTH))

    def _lines(self, width: int) -> Iterator[Line]:
        if width < _TWO_COLUMNS_FROM:
            lines = chain(self._section(self._view, width), self._general(width))
        else:
            half = width // 2 - 2
            lines = chain(beside(self._section(self._view, half), self._general(half), half, [("    ", "")]))
        next(lines)  # the blank line above the first heading
        return lines
