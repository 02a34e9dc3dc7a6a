"""What the views have in common: a list that can be filtered and marked, and a pane about its current row."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.geometry import Size
from textual.message import Message
from textual.reactive import Reactive
from textual.widget import Widget
from textual.widgets import Input

from cardwatch_tui.drawing.lines import Line
from cardwatch_tui.live.backend import Backend
from cardwatch_tui.live.query import FieldTest, matching, parse_query
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Lines, Page
from cardwatch_tui.widgets.pane import Backdrop, Pane
from cardwatch_tui.widgets.table import Column, Table

Item = TypeVar("Item")
_BESIDE_FROM = 140
_WHILE_TYPING = ("keep_filter", "drop_filter", "nudge")
FILTER_KEY = key("slash", "filter", "filter", "Filter as you type; ! inverts a word or term", show=True)
MARK_KEYS: Keys = [
    key("space", "mark", "mark", "Mark the row, to act on several at once"),
    key("ctrl+a", "mark_all", "mark all", "Mark every row that is listed"),
]


class GoTo(Message):
    """Show an agent in the view that lists it, or its alerts in the inbox, or its timeline."""

    def __init__(self, name: str, *, alerts: bool = False, timeline: bool = False) -> None:
        super().__init__()
        self.name, self.alerts, self.timeline = name, alerts, timeline


class _Filter(Input):
    virtual_size = Reactive(Size(0, 0))  # Input's own lays the whole screen out again at each letter


class View(Backdrop, Container, Generic[Item]):
    TITLE: ClassVar[str]
    FILTER_HINT: ClassVar[str] = "words"
    FILTER_FIELDS: ClassVar[dict[str, FieldTest[Any]]]
    LIST_BESIDE: ClassVar[bool] = True  # where there is room; otherwise it is above the detail
    BINDINGS: ClassVar[Keys] = [
        key("enter", "open", "open", "Move into the detail"),
        key("escape", "back", "back", "Go back, or clear the marks or the filter"),
        key("z", "zoom", "zoom", "Give the whole screen to this pane, and back"),
        key("enter", "keep_filter", "keep", "Keep the filter, and go to the list", show=True),
        key("escape", "drop_filter", "clear", "Clear the filter", show=True),
        key("down", "nudge(1)", "down"),
        key("up", "nudge(-1)", "up"),
    ]

    def __init__(
        self,
        backend: Backend,
        columns: Sequence[Column[Item]],
        identify: Callable[[Item], Hashable],
        detail: Pane | None = None,
        below_list: Sequence[Widget] = (),
    ) -> None:
        super().__init__()
        self.backend, self.registry, self.fleet = backend, backend.registry, backend.fleet
        self.table = Table(columns, identify, self._cursor_moved)
        self.filter = _Filter(placeholder=self.FILTER_HINT, compact=True, select_on_focus=False, classes="filter")
        self.filter.display = False
        self._list = Pane(self.filter, self.table, *below_list)
        self.page = Page()
        self.detail = detail or Pane(self.page, classes="detail")
        self.everything: Sequence[Item] = ()
        self._version = -1
        self._zoomed: Widget | None = None
        self._had_row = False
        self._reading, self._stale = False, False

    def compose(self) -> ComposeResult:
        yield from (self._list, self.detail)

    def reload(self) -> None:
        """The registry has changed: list its rows anew."""
        raise NotImplementedError

    def filtered(self) -> Sequence[Item]:
        return matching(self.everything, parse_query(self.filter.value, self.FILTER_FIELDS), self.FILTER_FIELDS)

    def describe(self, item: Item | None) -> None:
        """Bring the detail in line with the row under the cursor. Often called with the same row."""
        raise NotImplementedError

    def when_empty(self) -> Sequence[Line]:
        raise NotImplementedError

    def remarks(self) -> list[str]:
        """For the list's title."""
        return [f"{len(self.table.marks):,} marked"] if self.table.marks else []

    def tick(self) -> None:
        """Called on each reading of the registry while the view is on show."""
        if self._version != self.fleet.version:
            self._version = self.fleet.version
            self.reload()
        self.table.redraw()

    async def list_latest(self, read: Callable[[], Sequence[Item]]) -> bool:
        """One reading at a time, so that a long list still arrives while the registry keeps changing.

        Returns False if this was left to a reading that is under way.
        """
        self._stale = True
        if self._reading:
            return False
        self._reading = True
        try:
            while self._stale:
                self._stale = False
                self.list_all(await self.backend.read(read, "inbox"))
        finally:
            self._reading = False
        return True

    def list_all(self, everything: Sequence[Item]) -> None:
        self.everything = everything
        if self.table.marks:
            self.table.marks &= set(map(self.table.identify, everything))
        self.refilter()
        self._arrange_panes()

    def refilter(self, *, afresh: bool = False) -> None:
        unmatched = [[("Nothing matches. Press ", "muted"), ("esc", "primary bold"), (" to see all.", "muted")]]
        self.table.when_empty = unmatched if self.everything or self.filter.value else self.when_empty()
        self.table.show(self.filtered(), afresh=afresh)
        self.retitle()

    def count(self) -> str:
        shown, total = len(self.table.items), len(self.everything)
        return f"{total:,}" if shown == total else f"{shown:,}/{total:,}"

    def retitle(self) -> None:
        self._list.entitle(" · ".join([f"{self.TITLE} {self.count()}", *self.remarks()]))

    @property
    def chosen(self) -> list[Item]:
        """The marked rows, or else the one under the cursor."""
        table = self.table
        if table.marks:
            return [item for item in self.everything if table.identify(item) in table.marks]
        return [] if table.current is None else [table.current]

    def clear_marks(self) -> None:
        self.table.marks = set()
        self.table.redraw()
        self.retitle()

    def clear_filter(self) -> None:
        self.filter.value = ""
        self.filter.display = False
        self.refilter()

    def reveal(self, identity: Hashable) -> None:
        self.tick()
        if not self.table.go_to(identity):
            self.clear_filter()
            self.table.go_to(identity)

    def _cursor_moved(self) -> None:
        self.describe(self.table.current)
        if self._had_row != (self.table.current is not None):
            self._had_row = not self._had_row
            self.refresh_bindings()

    @property
    def detail_entry(self) -> Lines:
        return self.page

    def enter(self) -> None:
        self.screen.set_focus(self.detail_entry if self._zoomed is self.detail else self.table)

    def on_descendant_focus(self) -> None:
        if self.has_focus_within:
            for pane in (self._list, self.detail):
                pane.highlight(pane.has_focus_within)

    def on_resize(self) -> None:
        self._arrange_panes()

    @property
    def list_is_beside(self) -> bool:
        return self.LIST_BESIDE and self.app.size.width >= _BESIDE_FROM

    @property
    def most_list_rows(self) -> int:
        """While the list is above the detail."""
        return self.app.size.height * 2 // 5

    def _arrange_panes(self) -> None:
        alone = self._zoomed if self.everything or self.filter.value else self._list
        beside = self.list_is_beside
        self._list.display, self.detail.display = alone is not self.detail, alone is not self._list
        self.styles.layout = "horizontal" if beside else "vertical"
        rows = min(len(self.everything) + (4 if self.filter.display else 3), self.most_list_rows)
        self._list.styles.height = "1fr" if alone or beside else max(rows, 5)
        self._list.styles.width = "60%" if beside and not alone else "1fr"
        narrow = self.app.size.width < _BESIDE_FROM
        self.detail.hint("esc back" if alone else "enter expands" if narrow else "")
        if not self.detail.display and self.detail.has_focus_within:
            self.screen.set_focus(self.table)

    def _zoom(self, pane: Widget | None) -> None:
        self._zoomed = pane
        self._arrange_panes()

    def needs_row(self, action: str) -> bool:
        return action not in ("back", "filter")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.screen.focused is self.filter:
            return action in _WHILE_TYPING
        if action in ("mark", "mark_all", "open") and self.screen.focused is not self.table:
            return False
        return action not in _WHILE_TYPING and (self.table.current is not None or not self.needs_row(action))

    def action_filter(self) -> None:
        self.filter.display = True
        self._zoom(None if self._zoomed is self.detail else self._zoomed)
        self.screen.set_focus(self.filter)

    def on_mount(self) -> None:
        # Sooner than Input.Changed, so that a letter and the rows that it leaves come in one frame.
        self.watch(self.filter, "value", self._typed, init=False)

    def _typed(self) -> None:
        self.refilter(afresh=True)

    def action_nudge(self, by: int) -> None:
        self.table.action_step(by)

    def action_keep_filter(self) -> None:
        self.filter.display = bool(self.filter.value)
        self.screen.set_focus(self.table)

    def action_drop_filter(self) -> None:
        self.screen.set_focus(self.table)
        self.clear_filter()
        self._arrange_panes()

    def action_open(self) -> None:
        self._zoom(self.detail if self.app.size.width < _BESIDE_FROM else None)
        self.screen.set_focus(self.detail_entry)

    def on_table_opened(self) -> None:
        if self.table.has_focus:
            self.action_open()

    def action_zoom(self) -> None:
        self._zoom(None if self._zoomed else self.detail if self.detail.has_focus_within else self._list)

    def action_back(self) -> None:
        if self.screen.focused is self.table and not self._zoomed:
            (self.clear_marks if self.table.marks else self.clear_filter)()
        self._zoomed = None
        self._arrange_panes()
        self.screen.set_focus(self.table)

    def action_mark(self) -> None:
        self.table.toggle_mark()
        self.table.action_step(1)
        self.retitle()

    def action_mark_all(self) -> None:
        listed = set(map(self.table.identify, self.table.items))
        self.table.marks = set() if listed == self.table.marks else listed
        self.table.redraw()
        self.retitle()


def hints(title: str, *steps: tuple[str, str]) -> list[Line]:
    """What an empty list says: how things stand, and the keys that change that."""
    return [[(title, "bold")], (), *([(f"{keys}  ", "primary bold"), (what, "")] for keys, what in steps)]
