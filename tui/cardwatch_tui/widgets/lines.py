"""Scrolling text that draws only its visible lines, however many there are."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

from rich.style import Style
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from cardwatch_tui.drawing.lines import BLANK, Layout, Line, prose
from cardwatch_tui.live.backend import cause
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.painter import painter_of

_FAR = 10**9
_SLICE_SECONDS = 0.006
_LINES_AHEAD = 500


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[Keys] = [
        key("down,j", "step(1)", "down"),
        key("up,k", "step(-1)", "up"),
        key("pagedown,ctrl+f", "leap(1)", "page down"),
        key("pageup,ctrl+b", "leap(-1)", "page up"),
        key("home,g", f"step({-_FAR})", "to the top"),
        key("end,G", f"step({_FAR})", "to the bottom"),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._base = Style()
        self._drawn: dict[int, tuple[Line, str]] = {}

    @property
    def text_width(self) -> int:
        """The scrollbar's column is always kept, so that lines do not rewrap when it appears."""
        return max(self.size.width - 2, 1)

    def watch_has_focus(self, _has_focus: bool) -> None:
        """No style here depends on the focus, so none needs working out again."""

    def line_at(self, y: int) -> tuple[Line, str]:
        """What this row of the widget shows, and the roles of the whole row."""
        raise NotImplementedError

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line, roles = self._drawn[y] = self.line_at(y)
        return painter_of(self.app).strip(line, self.size.width, self._base, roles)

    def redraw(self) -> None:
        """Repaints the rows that changed."""
        width, height = self.size
        if changed := [Region(0, y, width, 1) for y in range(height) if self._drawn.get(y) != self.line_at(y)]:
            self.refresh(*changed)

    def set_length(self, lines: int) -> None:
        size = Size(0, lines)
        if size != self.virtual_size:
            # Assigning it would lay out the whole screen again, which a list of fixed size does not need.
            # Textual has no public way to update only the scrollbar.
            self.set_reactive(ScrollView.virtual_size, size)
            self._scroll_update(size)

    def jump_to(self, y: float) -> None:
        self.scroll_to(y=y, animate=False, force=True)

    def action_step(self, by: int) -> None:
        self.jump_to(self.scroll_y + by)

    def action_leap(self, pages: int) -> None:
        self.action_step(pages * max(self.size.height - 2, 1))


def _guarded(layout: Layout, width: int) -> Iterator[Line]:
    try:
        yield from map(tuple, layout(width))  # the garbage collector skips tuples of text, and so pauses less
    except Exception as error:
        yield from prose(f"The rest cannot be drawn: {cause(error)}", width, "error")


class Page(Lines):
    """A long layout is taken a slice at a time between frames, and only so far ahead of the reader."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._page: Layout = lambda width: ()
        self._lines: list[Line] = []
        self._rest: Iterator[Line] | None = None
        self._laid_out_at = 0
        self._to_the_end = self._slice_due = False

    def show(self, layout: Layout, *, keep_place: bool = False) -> None:
        self._page = layout
        if not keep_place:
            self._to_the_end = False
            self.jump_to(0)
        self._lay_out()

    def on_resize(self) -> None:
        if self._laid_out_at != self.text_width:
            self._lay_out()

    def _lay_out(self) -> None:
        self._laid_out_at = self.text_width
        self._rest = _guarded(self._page, self.text_width) if self.size.width else iter(())
        self._lines = list(islice(self._rest, self.scroll_offset.y + self.size.height))
        self._take_more()

    @property
    def _wants_more(self) -> bool:
        return self._to_the_end or len(self._lines) < self.scroll_offset.y + self.size.height + _LINES_AHEAD

    def _read_ahead(self) -> None:
        if self._rest and self._wants_more and not self._slice_due:
            self._slice_due = True
            self.set_timer(_SLICE_SECONDS, self._take_slice)

    def _take_slice(self) -> None:
        self._slice_due = False
        self._take_more()

    def _take_more(self) -> None:
        deadline = time.monotonic() + _SLICE_SECONDS
        for line in self._rest or ():
            self._lines.append(line)
            if time.monotonic() > deadline or not self._wants_more:
                break
        else:
            self._rest = None
        self.set_length(len(self._lines))
        if self._to_the_end:
            self.jump_to(_FAR)
            self._to_the_end = self._rest is not None
        self.redraw()
        self._read_ahead()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._read_ahead()

    def action_step(self, by: int) -> None:
        self._to_the_end = by == _FAR and self._rest is not None
        super().action_step(by)
        self._read_ahead()

    def line_at(self, y: int) -> tuple[Line, str]:
        index = y + self.scroll_offset.y
        return self._lines[index] if index < len(self._lines) else BLANK, ""
