"""The main screen: the header, one view at a time, and the keys that work in it."""

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from cardwatch_tui.live.backend import Backend, cause, flow, tell
from cardwatch_tui.screens.alerts import AlertsView
from cardwatch_tui.screens.channels import Channels
from cardwatch_tui.screens.help import Help
from cardwatch_tui.screens.needs import NeedsView
from cardwatch_tui.screens.owned import OwnedView
from cardwatch_tui.screens.peers import PeersView
from cardwatch_tui.screens.report import Report
from cardwatch_tui.screens.skills import SkillsView
from cardwatch_tui.screens.timeline import TimelineView
from cardwatch_tui.screens.view import GoTo, View
from cardwatch_tui.widgets.bars import KeyBar, usable_bindings
from cardwatch_tui.widgets.header import Header
from cardwatch_tui.widgets.keys import Keys, key

_TITLES = [view.TITLE for view in (PeersView, AlertsView, OwnedView, SkillsView, NeedsView, TimelineView)]


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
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
        self.peers, self.alerts, self.owned = PeersView(backend), AlertsView(backend), OwnedView(backend)
        self.timeline = TimelineView(backend)
        views: list[View[Any]] = [self.peers, self.alerts, self.owned, SkillsView(backend), NeedsView(backend)]
        self._views = {view.TITLE: view for view in (*views, self.timeline)}
        self.view: View[Any] = self.peers

    def compose(self) -> ComposeResult:
        yield self.header
        for view in self._views.values():
            view.display = view is self.view
            yield view
        yield KeyBar(self._backend.read_only)

    def on_mount(self) -> None:
        self.view.tick()
        self.view.enter()
        self.call_after_refresh(self._follow_registry)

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

    def action_view(self, title: str) -> None:
        self.view.display = False
        self.view = self._views[title]
        self.view.display = True
        self.header.active = title
        self.header.update()
        self.view.enter()
        self.call_after_refresh(lambda: self.view.tick())  # what it last showed goes up first

    def on_go_to(self, event: GoTo) -> None:
        agent = self._backend.fleet.by_name().get(event.name)
        if agent is None:
            tell(self, f"{event.name} is no longer in the registry.", "warning")
        elif event.timeline:
            self.action_view(self.timeline.TITLE)
            self.timeline.show_only(agent.name)
        elif event.alerts:
            self.action_view(self.alerts.TITLE)
            self.alerts.reveal_agent(agent.name)
        elif agent.id in self._backend.fleet.peers:
            self.action_view(self.peers.TITLE)
            self.peers.reveal(agent.id)
        else:
            self.action_view(self.owned.TITLE)
            self.owned.reveal_card(agent.id)

    def action_help(self) -> None:
        self.app.push_screen(Help(self.view.TITLE, usable_bindings(self, self._backend.read_only)))

    @flow()
    async def action_report(self) -> None:
        marked = self.peers.chosen_names if self.view is self.peers and self.peers.table.marks else []
        if name := await self.app.push_screen_wait(Report(self._backend, marked)):
            self.post_message(GoTo(name, timeline=True))

    def action_channels(self) -> None:
        self.app.push_screen(Channels(self._backend))
