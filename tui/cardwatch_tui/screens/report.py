"""How the peers did over a period: uptime, outages, breaks and time to accept."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import ClassVar

from textual.app import ComposeResult

from cardwatch.model import PeerReport
from cardwatch.text import listing
from cardwatch.times import parse_duration
from cardwatch_tui.drawing.lines import Line, message
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.desktop import copy
from cardwatch_tui.peer_report import MEANINGS, as_csv, as_markdown, figures
from cardwatch_tui.screens.dialog import Dialog
from cardwatch_tui.screens.file_form import file_form
from cardwatch_tui.screens.form import Field, Values
from cardwatch_tui.widgets.bars import Bar, KeyBar, Part
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Page
from cardwatch_tui.widgets.table import Column, Table

_PERIODS = ("24h", "7d", "30d", "90d", "365d")
_WIDE = 100


def _figure(at: int, role: str, peer: PeerReport) -> Line:
    text = figures(peer)[at]
    return [(text, "muted" if text in ("0", "0s", "unknown") else role)]


_COLUMNS: list[Column[PeerReport]] = [
    Column("PEER", 10, lambda peer: [(peer.name, "bold")], share=1),
    Column("UPTIME", 7, partial(_figure, 0, ""), right=True),
    Column("WATCHED", 7, partial(_figure, 1, "muted"), right=True),
    Column("OUTAGES", 7, partial(_figure, 2, "error"), right=True),
    Column("DOWN", 7, partial(_figure, 3, "error"), right=True),
    Column("BREAKS", 6, partial(_figure, 4, "warning"), right=True),
    Column("NO MAJOR", 8, partial(_figure, 5, "warning"), right=True, most=_WIDE),
    Column("WITHOUT MAJOR", 13, partial(_figure, 5, "warning"), right=True, least=_WIDE),
    Column("TO ACCEPT", 9, partial(_figure, 6, ""), right=True, most=_WIDE),
    Column("TIME TO ACCEPT", 14, partial(_figure, 6, ""), right=True, least=_WIDE),
]


class Report(Dialog[str]):
    """Of the named peers, or of all. The result is the peer whose timeline was asked for."""

    BINDINGS: ClassVar[Keys] = [
        key("right,l", "turn(1)", "period", "A longer period", show=True),
        key("left,h", "turn(-1)", "shorter"),
        key("enter,L", "timeline", "its timeline", show=True),
        key("c", "copy", "copy as Markdown", show=True),
        key("E", "export", "export", show=True),
    ]

    def __init__(self, backend: Backend, names: Sequence[str] = ()) -> None:
        super().__init__(f"Report on {listing(names, 3) or 'all peers'}", "esc close", large=True)
        self._backend, self._names, self._period = backend, names, "30d"
        self._periods, self._table, self._meanings = Bar(), Table(_COLUMNS, attrgetter("name")), Page()
        self._meanings.can_focus = False
        self._peers: Sequence[PeerReport] = ()
        self._times = (0.0, 0.0)

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self._periods, self._table, self._meanings, KeyBar(self._backend.read_only))

    def on_mount(self) -> None:
        self._meanings.show(message(MEANINGS.replace("*", "")))
        self._read()

    def _read_peers(self, seconds: float) -> tuple[list[PeerReport], list[PeerReport]]:
        """By name, as they are exported, and worst first."""
        peers = self._backend.registry.record.report(self._names, seconds)
        return peers, sorted(peers, key=lambda peer: (1 if peer.uptime is None else peer.uptime, -peer.breaks))

    @flow(latest="report")
    async def _read(self) -> None:
        tabs = ((f" {each} ", "cursor primary bold" if each == self._period else "muted") for each in _PERIODS)
        self._periods.show([Part([("  The last ", "muted"), *tabs])])
        self._table.when_empty = [[("Reading…", "muted")]]
        self._table.show(())
        seconds, now = parse_duration(self._period), self._backend.registry.now()
        self._peers, worst_first = await self._backend.read(partial(self._read_peers, seconds), "report")
        self._times = (now - seconds, now)
        self._table.when_empty = [[("No peers are watched yet.", "muted")]]
        self._table.show(worst_first)

    def action_turn(self, by: int) -> None:
        self._period = _PERIODS[(_PERIODS.index(self._period) + by) % len(_PERIODS)]
        self._read()

    def action_timeline(self) -> None:
        if self._table.current:
            self.close(self._table.current.name)

    @flow()
    async def action_copy(self) -> None:
        if self._table.items:
            copy(self.app, await self._backend.read(partial(as_markdown, self._peers, *self._times)), "the report")

    def _content(self, values: Values) -> str:
        is_csv = values["file"].lower().endswith(".csv")
        return as_csv(self._peers) if is_csv else as_markdown(self._peers, *self._times)

    @flow(writes=True)
    async def action_export(self) -> None:
        fields = [Field("file", "File", "report.md")]
        form = file_form(
            self._backend, "Export the report: CSV if the name ends in .csv, else Markdown", fields, self._content
        )
        if self._table.items and (path := await self.app.push_screen_wait(form)):
            tell(self, f"Wrote {path}.")
