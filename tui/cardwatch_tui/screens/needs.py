"""The Needs view: which of our agents depend on which peers, and how those are doing."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import ClassVar

from cardwatch.model import SEEN, Agent, Need, NeedState, Unwatched
from cardwatch_tui.drawing.card import need_words
from cardwatch_tui.drawing.lines import BLANK, Line, message
from cardwatch_tui.drawing.needs import Link, callers_by_peer, link_lines, reached_through
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.query import FieldTest
from cardwatch_tui.screens.dialog import confirm
from cardwatch_tui.screens.need_form import declare_need, edit_need, move_needs, watch_endpoint
from cardwatch_tui.screens.tokens import Tokens
from cardwatch_tui.screens.view import FILTER_KEY, GoTo, View, hints
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.table import Column

_REST_FOR_WORK, _LONGEST_REST = 10, 8.0  # many guards report all the time, and a long list is costly to read
_SLOW_TO_CHECK = 300
_AGENT = attrgetter("agent")
_FIELDS: dict[str, FieldTest[Link]] = {"": lambda word: lambda link: word in link.words}
_BRANCHES = {(True, True): "───", (True, False): "─┬─", (False, False): " ├─", (False, True): " └─"}


def _skill(link: Link) -> Line:
    return [(link.need.skill, "secondary") if link.need.skill else ("any", "muted")]


class NeedsView(View[Link]):
    TITLE = "Needs"
    FILTER_FIELDS = _FIELDS
    BINDINGS: ClassVar[Keys] = [
        FILTER_KEY,
        key("a,n", "declare", "add", "Declare that an agent of ours needs a peer", show=True),
        key("e", "edit", "edit", "Edit this need", show=True),
        key("x,delete,ctrl+d", "remove", "remove", "Remove this need", show=True),
        key("m", "move", "move", "Move every need of a skill that is gone to its successor", show=True),
        key("W", "watch", "watch", "Watch an endpoint that is called but not watched", show=True),
        key("v", "visit", "alerts or peer", "Go to the alerts that hit it, or else to the peer", show=True),
        key("K", "tokens", "tokens", "Make and revoke the tokens of guards", show=True),
    ]

    def __init__(self, backend: Backend) -> None:
        columns: list[Column[Link]] = [
            Column("OUR AGENT", 10, self._agent, share=1),
            Column("     DEPENDS ON", 18, self._edge, share=2),
            Column("SKILL", 12, _skill, share=2),
            Column("HEALTH", 14, lambda link: [(f"{link.look[0]} {link.health}", link.look[1])], share=1),
            Column("SOURCE", 8, lambda link: [(link.need.source, "muted")]),
            Column("CALLS", 7, lambda link: [(f"{link.calls:,}", "")] if link.calls else BLANK, least=88),
            Column("TERMS", 14, lambda link: [(need_words(link.need), "muted")], share=3, least=96),
        ]
        super().__init__(backend, columns, lambda link: (link.need.agent, link.need.peer, link.need.skill))
        self._described: Link | None = None
        self._outdated, self._reading, self._reports = True, False, 0
        self._next_look = 0.0
        self._needing: dict[str, list[str]] = {}
        self._first: dict[str, Link] = {}  # of the listed links of each of our agents
        self._last: dict[str, Link] = {}

    def _agent(self, link: Link) -> Line:
        return [(link.need.agent, "primary bold")] if self._first[link.need.agent] is link else BLANK

    def _edge(self, link: Link) -> Line:
        branch = _BRANCHES[self._first[link.need.agent] is link, self._last[link.need.agent] is link]
        return [(f"{branch}▶ ", link.look[1]), (link.need.peer, "bold")]

    def when_empty(self) -> Sequence[Line]:
        return hints(
            "No needs are declared, so alerts cannot say whom they hit.",
            ("a", "declare that an agent of ours relies on a peer"),
            ("n", "does the same from any skill"),
            ("K", "make a token, so that a guard reports needs by itself"),
        )

    def needs_row(self, action: str) -> bool:
        return action not in ("declare", "tokens") and super().needs_row(action)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        about = self.table.current.about if self.table.current else None
        fits = {
            "watch": isinstance(about, Unwatched),
            "move": isinstance(about, NeedState) and about.successor is not None,
            **dict.fromkeys(("edit", "visit"), isinstance(about, NeedState)),
        }
        return fits.get(action, True) and super().check_action(action, parameters)

    def _read_unchecked(self, agents: Mapping[str, Agent]) -> list[Link]:
        """Checking a need can mean reading its peer's card, so a long list is shown before that."""
        needs = self.registry.needs.all()
        known = (need for need in needs if need.peer in agents) if len(needs) > _SLOW_TO_CHECK else ()
        return [Link(need, NeedState(need, agents[need.peer]), checked=False) for need in sorted(known, key=_AGENT)]

    def _read_links(self) -> list[Link]:
        needs = self.registry.needs
        self._reports = needs.reports()
        states = needs.states()
        alerts = {peer: self.registry.alerts.of(peer) for peer in {s.need.peer for s in states if s.peer.alert_count}}
        by_agent = defaultdict(list)
        for state in states:
            hits = [each for each in alerts.get(state.need.peer, ()) if state.need.is_hit_by(each.change)]
            by_agent[state.need.agent].append(Link(state.need, state, hits))
        for called in needs.unwatched():
            by_agent[called.agent].append(Link(Need(called.agent, called.endpoint, source=SEEN), called))
        trees = [sorted(links, key=lambda link: link.standing[0]) for links in by_agent.values()]
        return [link for tree in sorted(trees, key=lambda links: links[0].standing[0]) for link in tree]

    def reload(self) -> None:
        self._outdated = True

    def tick(self) -> None:
        super().tick()
        # A guard's report changes no agent, so the fleet does not tell of it.
        look = time.monotonic() >= self._next_look and not self.fleet.problem
        if (self._outdated or look) and not self._reading:
            self._reading = True
            self._catch_up()

    async def _list_unchecked(self) -> None:
        if links := await self.backend.read(partial(self._read_unchecked, self.fleet.by_name()), "needs"):
            self.list_all(links)

    @flow()
    async def _catch_up(self) -> None:
        try:
            if not self._next_look:
                await self._list_unchecked()
            if await self.backend.read(self.registry.needs.reports, "needs") != self._reports:
                self._outdated = True
            while self._outdated:  # changes that come meanwhile are read once, afterwards
                self._outdated, began = False, time.monotonic()
                links = await self.backend.read(self._read_links, "needs")
                self._needing = callers_by_peer(links)
                if self.table.current and not self.table.current.checked and not self.table.cursor:
                    self.table.items = ()  # the cursor stays at the top, where the worst now are
                self.list_all(links)
                self._next_look = began + min(_REST_FOR_WORK * (time.monotonic() - began), _LONGEST_REST)
        finally:
            self._reading = False

    def filtered(self) -> Sequence[Link]:
        links = super().filtered()
        self._first = {link.need.agent: link for link in reversed(links)}
        self._last = {link.need.agent: link for link in links}
        return links

    def describe(self, item: Link | None) -> None:
        if item != self._described:
            same = bool(item and self._described and item.need == self._described.need)
            self.detail.entitle(f"{item.need.agent} → {item.need.peer}" if item else "")
            reached = reached_through(item.need.agent, self._needing) if item else []
            self.page.show(partial(link_lines, item, reached) if item else message(""), keep_place=same)
            self._described = item
            self.refresh_bindings()

    def action_visit(self) -> None:
        link = self.chosen[0]
        self.post_message(GoTo(link.need.peer, alerts=bool(link.alerts)))

    def action_tokens(self) -> None:
        self.app.push_screen(Tokens(self.backend))

    @flow(writes=True)
    async def action_declare(self) -> None:
        await declare_need(self, self.backend)

    @flow(writes=True)
    async def action_edit(self) -> None:
        await edit_need(self, self.backend, self.chosen[0].need)

    @flow(writes=True)
    async def action_move(self) -> None:
        state = self.chosen[0].about
        if isinstance(state, NeedState):
            await move_needs(self, self.backend, state.need, state.successor or "")

    @flow(writes=True)
    async def action_watch(self) -> None:
        await watch_endpoint(self, self.backend, self.chosen[0].need.peer)

    @flow(writes=True)
    async def action_remove(self) -> None:
        link, needs = self.chosen[0], self.registry.needs
        need, remove = link.need, partial(needs.drop, link.need.agent, link.need.peer, link.need.skill)
        what = f"{need.skill} of {need.peer}" if need.skill else need.peer
        effect = f"Alerts about {what} will no longer name {need.agent}, and the need's samples are lost."
        if need.source == SEEN:
            effect = f"The calls of {need.agent} to {what} are forgotten, until its guard reports another."
        if isinstance(link.about, Unwatched):
            remove = partial(needs.forget_calls, need.agent, need.peer)
        if await confirm(self, "Remove this need?", effect, "Remove", danger=True):
            await self.backend.write(remove)
            tell(self, f"{need.agent} no longer needs {what}.")
