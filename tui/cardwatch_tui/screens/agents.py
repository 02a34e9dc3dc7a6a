"""What the Peers and Owned views share: a list of agents, with tabs about the current one."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import ClassVar

from textual.widget import Widget

from cardwatch.model import Agent
from cardwatch.text import visible
from cardwatch_tui import screens
from cardwatch_tui.drawing.badges import look
from cardwatch_tui.drawing.document import harmless_json
from cardwatch_tui.drawing.lines import BLANK, Line
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.desktop import copy
from cardwatch_tui.live.tabs import RAW, SKILLS, Tab
from cardwatch_tui.screens.view import GoTo, View
from cardwatch_tui.widgets.detail import Detail
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Lines
from cardwatch_tui.widgets.table import Column

AGENT_KEYS: Keys = [
    key("right,l,right_square_bracket", "turn(1)", "next tab", "Next tab of the detail", show=True),
    key("left,h,left_square_bracket", "turn(-1)", "previous tab", "Previous tab of the detail"),
    key("v", "alerts", "its alerts", "Show this agent's alerts"),
    key("L", "timeline", "its timeline", "Show this agent's timeline"),
    key("y", "raw", "raw", "Show the raw document"),
    key("c", "copy", "copy", "Copy the address, or on the Raw tab the document"),
    key("u", "unfold", "unfold", "Fold or unfold the unchanged parts of a diff"),
]
SKILL_KEYS: Keys = [
    key("n", "need", "need", "Declare that an agent of ours needs this skill", show=True),
    key("t", "try_skill", "try", "Try this skill: build, check and send a request", show=True),
]


def alert_mark(agent: Agent) -> Line:
    """The worst open alert's symbol, and how many there are."""
    if agent.worst_level is None:
        return BLANK
    symbol, role = look(agent.worst_level)
    return [(f"{symbol}{agent.alert_count if agent.alert_count < 100 else '+'}", role)]


class AgentsView(View[Agent]):
    TABS: ClassVar[Sequence[Tab]]
    detail: Detail

    def __init__(self, backend: Backend, columns: Sequence[Column[Agent]], *below_list: Widget) -> None:
        super().__init__(backend, columns, attrgetter("id"), Detail(backend, self.TABS), below_list)

    @property
    def detail_entry(self) -> Lines:
        return self.detail.entry

    @property
    def agent(self) -> Agent:
        """Actions that use this are off while the list is empty."""
        return self.table.items[self.table.cursor]

    @property
    def chosen_names(self) -> list[str]:
        return [agent.name for agent in self.chosen]

    def tick(self) -> None:
        super().tick()
        if self.detail.list.display:
            self.detail.list.redraw()  # it shows ages

    def describe(self, item: Agent | None) -> None:
        self.detail.entitle(item.name if item else "")
        self.detail.show(item)

    def action_turn(self, by: int) -> None:
        self.detail.turn(by)

    def action_raw(self) -> None:
        self.detail.open(RAW)

    def action_unfold(self) -> None:
        self.detail.toggle_folding()

    def action_alerts(self) -> None:
        self.post_message(GoTo(self.agent.name, alerts=True))

    def action_timeline(self) -> None:
        self.post_message(GoTo(self.agent.name, timeline=True))

    @flow()
    async def action_copy(self) -> None:
        agent = self.agent
        if self.detail.tab is RAW:
            snapshot = await self.backend.read(partial(self.registry.agents.snapshot, agent.name))
            copy(self.app, harmless_json(snapshot.card.document), f"the card of {agent.name}")
        else:
            copy(self.app, visible(agent.address), f"the address of {agent.name}")

    @flow(writes=True)
    async def action_need(self) -> None:
        await screens.declare_need(self, self.backend, self.agent.name, self.detail.skill)

    @flow()
    async def action_try_skill(self) -> None:
        if self.detail.skill or not self.agent.skill_count:
            await screens.try_skill(self, self.backend, self.agent.name, self.detail.skill)
        else:
            self.detail.open(SKILLS)
            self.action_open()
            tell(self, "Choose a skill, then press t again.")
