"""The main screen: the header, one view at a time, and the keys that work in it."""

import asyncio
from functools import partial
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.reactive import Reactive
from textual.screen import Screen
from textual.widget import Widget

from cardwatch_tui import screens
from cardwatch_tui.live.backend import Backend, cause, flow, tell
from cardwatch_tui.screens.peers import PeersView
from cardwatch_tui.screens.view import GoTo, View
from cardwatch_tui.widgets.bars import KeyBar, usable_bindings
from cardwatch_tui.widgets.header import Header
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.pane import Backdrop

_TITLES = ("Peers", "Alerts", "Owned", "Skills", "Needs", "Timeline")
_SECONDS_BETWEEN_MOUNTS = 0.3


def _view_class(title: str) -> Any:
    return getattr(screens, f"{title}View")


class MainScreen(Backdrop, Screen[None]):
    AUTO_FOCUS = ""
    focused: Reactive[Widget | None] = Reactive(None, repaint=False)  # Screen's own repaints it all at each move
    BINDINGS: ClassVar[Keys] = [
        *(key(str(number), f"view('{title}')", title, f"Go to {title}") for number, title in enumerate(_TITLES, 1)),
        Binding("tab", "app.focus_next", "pane", show=False, tooltip="Move to the next pane"),
        key("w", "channels", "channels", "Show where alerts are sent"),
        key("R", "report", "report", "Report the uptime, outages and breaks of the peers, or of the marked ones"),
        key("question_mark,f1", "help", "help", "List the keys", show=True),
        key("colon,ctrl+p", "app.command_palette", "commands", "Find a command, an agent or a theme"),
        key("q", "app.quit", "quit", show=True),
    ]

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self.header = Header(backend, _TITLES)
        self.peers = PeersView(backend)
        self.view: View[Any] = self.peers
        self._views: dict[str, Any] = {self.peers.TITLE: self.peers}
        self._mounting = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield from (self.header, self.view, KeyBar(self._backend.read_only))

    def on_mount(self) -> None:
        self.view.tick()
        self.view.enter()
        self.call_after_refresh(self._follow_registry)
        self.call_after_refresh(self._prepare_views)

    async def _view(self, title: str) -> Any:
        async with self._mounting:
            if title not in self._views:
                view = _view_class(title)(self._backend)
                view.display = False
                await self.mount(view, after=self.header)
                self._views[title] = view
        return self._views[title]

    @flow()
    async def _prepare_views(self) -> None:
        """After the first frame, and one at a time, so that neither it nor a key waits for them."""
        for title in _TITLES[1:]:
            await asyncio.sleep(_SECONDS_BETWEEN_MOUNTS)
            await self._backend.read(partial(_view_class, title))
            await self._view(title)

    @flow()
    async def _follow_registry(self) -> None:
        while True:
            await self._backend.catch_up()
            try:
                self.view.tick()
            except Exception as error:  # ending this loop would leave a screen that looks live and is not
                self._backend.fleet.problem = cause(error)
            self.header.update()
            await self._backend.rest()

    async def action_view(self, title: str) -> None:
        view = await self._view(title)
        self.view.display = False
        self.view = view
        self.view.display = True
        self.header.active = title
        self.header.update()
        self.view.enter()
        self.call_after_refresh(lambda: self.view.tick())  # what it last showed goes up first

    async def _open(self, title: str) -> Any:
        await self.action_view(title)
        return self.view

    async def on_go_to(self, event: GoTo) -> None:
        agent = self._backend.fleet.by_name().get(event.name)
        if agent is None:
            tell(self, f"{event.name} is no longer in the registry.", "warning")
        elif event.timeline:
            (await self._open("Timeline")).show_only(agent.name)
        elif event.alerts:
            (await self._open("Alerts")).reveal_agent(agent.name)
        elif agent.id in self._backend.fleet.peers:
            (await self._open("Peers")).reveal(agent.id)
        else:
            (await self._open("Owned")).reveal_card(agent.id)

    def action_help(self) -> None:
        self.app.push_screen(screens.Help(self.view.TITLE, usable_bindings(self, self._backend.read_only)))

    @flow()
    async def action_report(self) -> None:
        marked = self.peers.chosen_names if self.view is self.peers and self.peers.table.marks else []
        if name := await self.app.push_screen_wait(screens.Report(self._backend, marked)):
            self.post_message(GoTo(name, timeline=True))

    def action_channels(self) -> None:
        self.app.push_screen(screens.Channels(self._backend))
