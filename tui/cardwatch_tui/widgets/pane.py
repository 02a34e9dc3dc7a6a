"""A bordered box whose titles are always literal text."""

from rich.text import Text
from textual.containers import Vertical
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from cardwatch.text import shorten, visible


class Backdrop(Widget):
    """A container whose rows are all alike but for the first and last, so that one is drawn for all of them."""

    def render_lines(self, crop: Region) -> list[Strip]:
        if crop.height <= 3:
            return super().render_lines(crop)
        top, middle = super().render_lines(crop._replace(height=2))
        (bottom,) = super().render_lines(crop._replace(y=crop.bottom - 1, height=1))
        return [top, *[middle] * (crop.height - 2), bottom]


class Pane(Backdrop, Vertical):
    _title = _hint = ""

    def entitle(self, title: str) -> None:
        if title != self._title:
            self._title, self.border_title = title, Text(visible(shorten(title, 200))) if title else None

    def highlight(self, on: bool) -> None:
        """Restyles this box alone, where `:focus-within` would restyle all that it holds."""
        if on != self.has_class("-current"):
            self.set_class(on, "-current", update=False)
            self.app.stylesheet.update_nodes([self])

    def hint(self, keys: str) -> None:
        if keys != self._hint:
            self._hint, self.border_subtitle = keys, Text(keys) if keys else None
