"""The Peers view."""

import time
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import ClassVar

from cardwatch.documents import parse_version
from cardwatch.model import STATUS_RANKS, Agent, PollHistory, Trust
from cardwatch.text import listing, plural
from cardwatch_tui import screens
from cardwatch_tui.drawing.badges import age, badge, poll_strip
from cardwatch_tui.drawing.lines import BLANK, Line
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.fleet import WORST_FIRST
from cardwatch_tui.live.order import SortKey
from cardwatch_tui.live.query import FieldTest, matching, parse_query, starting
from cardwatch_tui.live.tabs import PEER_TABS
from cardwatch_tui.screens.agents import AGENT_KEYS, SKILL_KEYS, AgentsView, alert_mark
from cardwatch_tui.screens.view import FILTER_KEY, MARK_KEYS, GoTo, hints
from cardwatch_tui.steps import DashboardWords, for_dashboard
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.recent import RecentChanges
from cardwatch_tui.widgets.table import Column, Table

_ROOMY, _WIDE, _VAST = 90, 104, 130
_ROWS_AROUND_LIST = 13
_TRUST_RANKS = {trust.value: rank for rank, trust in enumerate(Trust)}
_SORTS: dict[str, SortKey] = {
    "worst": WORST_FIRST,
    "name": attrgetter("name"),
    "status": lambda agent: (STATUS_RANKS[agent.status], agent.id),
    "version": lambda agent: (parse_version(agent.version) or (), agent.version, agent.id),
    "trust": lambda agent: (_TRUST_RANKS.get(agent.trust, len(_TRUST_RANKS)), agent.id),
    "skills": lambda agent: (-agent.skill_count, agent.id),
    "change": lambda agent: (-(agent.changed_at or 0), agent.id),
}
_FIELDS: dict[str, FieldTest[Agent]] = {
    "status": starting(lambda agent: (agent.status,)),
    "trust": starting(lambda agent: (agent.trust,)),
    "label": starting(lambda agent: agent.settings.labels),
    "level": starting(lambda agent: (agent.worst_level or "",)),
    "version": starting(lambda agent: (agent.version,)),
    "dialect": starting(lambda agent: (agent.dialect,)),
}
_SOUND_TRUST = ("", Trust.VERIFIED, Trust.PARTIAL, Trust.UNSIGNED)


def _has_fault(agent: Agent) -> bool:
    return bool(agent.alert_count) or agent.status not in ("ok", "pending", "paused") or agent.trust not in _SOUND_TRUST


class PeersView(AgentsView):
    TITLE = "Peers"
    TABS = PEER_TABS
    FILTER_HINT = "words, or status: label: trust: skill: level: version:   ! inverts"
    BINDINGS: ClassVar[Keys] = [
        FILTER_KEY,
        key("a", "add", "add", "Add a peer", show=True),
        *AGENT_KEYS,
        key("r,ctrl+r", "poll", "poll", "Poll now", show=True),
        key("f", "faults", "faults", "List only peers with a fault, or all again", show=True),
        key("e", "edit", "edit", "Edit the peer's address and settings", show=True),
        key("p", "pause", "pause", "Pause or resume polling", show=True),
        key("x,delete,ctrl+d", "remove", "remove", "Remove the peer", show=True),
        *SKILL_KEYS,
        key("O", "own", "own", "This agent is ours: publish its card, keeping its history and needs", show=True),
        key("i", "import_peers", "import", "Import peers from a list, a catalog or an export", show=True),
        key("E", "export_peers", "export", "Export the peers and needs as TOML", show=True),
        *MARK_KEYS,
        key("W", "sort('worst')", "sort", "Sort worst first; any sort key again reverses"),
        *(
            key(letter, f"sort('{sort}')", "sort", f"Sort by {sort}")
            for letter, sort in zip("NSVTKC", list(_SORTS)[1:], strict=True)
        ),
    ]

    def __init__(self, backend: Backend) -> None:
        self._recent = RecentChanges(backend)
        self._recent.display = False
        super().__init__(backend, self._columns(), self._recent)
        self.table.sorted_by = "worst"
        self._faults_only = False
        self._polls: dict[int, PollHistory] = {}
        self._with_skill: dict[str, set[int]] = {}

    def _columns(self) -> list[Column[Agent]]:
        return [
            Column("!", 3, alert_mark, most=_ROOMY, sort="worst"),
            Column("ALERT", 13, lambda a: badge(a.worst_level), least=_ROOMY, sort="worst"),
            Column("NAME", 10, lambda a: [(a.name, "bold")], share=1, sort="name"),
            Column("STATUS", 15, lambda a: badge(a.status), most=_VAST, sort="status"),
            Column("STATUS", 19, lambda a: badge(a.status), least=_VAST, sort="status"),
            Column("VERSION", 8, lambda a: [(a.version, "")], sort="version"),
            Column("TRUST", 10, lambda a: badge(a.trust), most=_WIDE, sort="trust"),
            Column("TRUST", 12, lambda a: badge(a.trust), least=_WIDE, sort="trust"),
            Column("SK", 3, self._skill_count, right=True, most=_ROOMY, sort="skills"),
            Column("SKILLS", 7, self._skill_count, right=True, least=_ROOMY, sort="skills"),
            Column("CHG", 4, self._changed, right=True, most=_ROOMY, sort="change"),
            Column("CHANGED", 7, self._changed, right=True, least=_ROOMY, sort="change"),
            Column("POLLS", 11, partial(self._strip, 5), least=66, most=_WIDE),
            Column("POLLS", 14, partial(self._strip, 8), least=_WIDE, most=_VAST),
            Column("POLLS", 18, partial(self._strip, 12), least=_VAST),
            Column("ADDRESS", 10, lambda a: [(a.address, "muted")], share=2, least=150),
        ]

    @staticmethod
    def _skill_count(agent: Agent) -> Line:
        return [(str(agent.skill_count), "")] if agent.revision else BLANK

    @staticmethod
    def _changed(agent: Agent) -> Line:
        """Counting seconds would repaint every row each second after an import."""
        recent = agent.changed_at and time.time() - agent.changed_at < 60
        return [("<1m" if recent else age(agent.changed_at), "muted")]

    def _strip(self, most: int, agent: Agent) -> Line:
        history = self._polls.get(agent.id)
        return poll_strip(history.milliseconds, most) if history else BLANK

    def when_empty(self) -> Sequence[Line]:
        return [
            *hints(
                "No peers are watched yet.",
                ("a", "add an A2A agent or an MCP server by its URL"),
                ("i", "import a list or a catalog"),
            ),
            (),
            [("To look around first, quit and run: cardwatch demo", "muted")],
        ]

    def remarks(self) -> list[str]:
        return [*super().remarks(), "faults only"] if self._faults_only else super().remarks()

    def needs_row(self, action: str) -> bool:
        return action not in ("add", "import_peers", "faults") and super().needs_row(action)

    def tick(self) -> None:
        super().tick()
        self._read_polls()

    def describe(self, item: Agent | None) -> None:
        super().describe(item)
        if any(agent.id not in self._polls for agent in self.table.visible_items):
            self._read_polls()

    def on_resize(self) -> None:
        self._share_list_pane()
        self.call_after_refresh(self._read_polls)

    def _share_list_pane(self) -> None:
        """Where a short list leaves much of its pane empty, recent changes fill it."""
        rows = len(self.everything) + 1
        self._recent.display = self.list_is_beside and 1 < rows <= self.app.size.height - _ROWS_AROUND_LIST
        self.table.styles.height = max(rows, 3) if self._recent.display else "1fr"
        if self._recent.display:
            self._recent.update()

    @flow(latest="polls")
    async def _read_polls(self) -> None:
        top, rows = self.table.scroll_offset.y, self.app.size.height
        ids = [agent.id for agent in self.table.items[max(top - rows, 0) : top + 2 * rows]]
        if ids and not self.fleet.problem:
            polls = await self.backend.read(partial(self.registry.agents.polls, ids), "fleet")
            if polls != self._polls:
                self._polls = polls
                self.table.redraw()

    def reload(self) -> None:
        peers = self.fleet.order.peers
        self.list_all(peers[::-1] if self.table.descending else peers)
        self._share_list_pane()
        if self._with_skill:
            self._search_skills()

    def _skill_words(self) -> list[str]:
        return [term.value for term in parse_query(self.filter.value, ["skill"]) if term.field]

    def filtered(self) -> Sequence[Agent]:
        if not self._with_skill.keys() >= set(self._skill_words()):
            self._search_skills()
            return [agent for each in self.table.items if (agent := self.fleet.peers.get(each.id))]
        fields: dict[str, FieldTest[Agent]] = {
            "": lambda word: lambda agent: word in self.fleet.words_of(agent),
            "skill": lambda words: lambda agent: agent.id in self._with_skill[words],
            **_FIELDS,
        }
        peers = list(filter(_has_fault, self.everything)) if self._faults_only else self.everything
        return matching(peers, parse_query(self.filter.value, fields), fields)

    @flow(latest="skills")
    async def _search_skills(self) -> None:
        wanted, search = self._skill_words(), self.registry.agents.with_skill
        self._with_skill = await self.backend.read(lambda: {words: search(words) for words in wanted}, "search")
        self.refilter(afresh=True)

    def clear_filter(self) -> None:
        self._faults_only = self._faults_only and bool(self.filter.value)
        super().clear_filter()

    def action_faults(self) -> None:
        self._faults_only = not self._faults_only
        self.refilter(afresh=True)

    def action_sort(self, sort: str) -> None:
        table = self.table
        table.sorted_by, table.descending = sort, sort == table.sorted_by and not table.descending
        self.fleet.sort_by(_SORTS[sort])
        self.reload()

    def on_table_sort_chosen(self, event: Table.SortChosen) -> None:
        self.action_sort(event.sort)

    @flow(writes=True)
    async def action_add(self) -> None:
        if added := await self.app.push_screen_wait(screens.add_form(self.backend)):
            await self.backend.catch_up()
            self.reveal(added.agent.id)
            offer = [for_dashboard(added.offer)] if added.offer else []
            tell(self, "; ".join([f"Watching {added.agent.name}", *added.remarks, *offer]))

    @flow(writes=True)
    async def action_edit(self) -> None:
        form = (
            screens.labels_form(self.backend, self.chosen_names)
            if self.table.marks
            else screens.edit_form(self.backend, self.agent)
        )
        if outcome := await self.app.push_screen_wait(form):
            tell(self, outcome)

    @flow(writes=True)
    async def action_own(self) -> None:
        peer = self.agent.name
        address = await self.backend.read(partial(self.registry.owned.address_of_peer, peer))
        if owned := await self.app.push_screen_wait(screens.own_form(self.backend, peer, address)):
            name, notes = owned
            await self.backend.catch_up()
            self.post_message(GoTo(name))
            screens.tell_notes(self, notes)
            tell(self, f"{name} is now a card of ours.")

    @flow(writes=True)
    async def action_import_peers(self) -> None:
        if done := await self.app.push_screen_wait(screens.import_form(self.backend)):
            known = f"{len(done.updated):,} updated, {len(done.unchanged):,} already watched"
            tell(self, f"Added {plural(len(done.added), 'peer')}; {known}.")
            if done.problems:
                problems = "; ".join(map(DashboardWords({"fetch": "Nested", "header": "Headers"}), done.problems[:3]))
                tell(self, f"Left out {len(done.problems):,}: {problems}", "warning")

    @flow(writes=True)
    async def action_export_peers(self) -> None:
        if path := await self.app.push_screen_wait(screens.export_form(self.backend)):
            tell(self, f"Wrote {path}.")

    @flow(writes=True)
    async def action_poll(self) -> None:
        names = self.chosen_names
        if len(names) > 1:
            tell(self, f"Polling {plural(len(names), 'peer')}…")
        await self.backend.write(partial(self.registry.peers.poll, names))
        tell(self, f"Polled {listing(names, 3)}.")

    @flow(writes=True)
    async def action_pause(self) -> None:
        names, pausing = self.chosen_names, not all(agent.settings.paused for agent in self.chosen)
        await self.backend.write(partial(self.registry.peers.pause, names, paused=pausing))
        tell(self, f"{'Paused' if pausing else 'Resumed'} {listing(names, 3)}.")

    @flow(writes=True)
    async def action_remove(self) -> None:
        names = self.chosen_names
        question = f"This forgets {listing(names, 8)}, with all history, alerts and needs. It cannot be undone."
        if await screens.confirm(self, f"Remove {plural(len(names), 'peer')}?", question, "Remove", danger=True):
            await self.backend.write(partial(self.registry.peers.remove, names))
            tell(self, f"Removed {listing(names, 3)}.")
