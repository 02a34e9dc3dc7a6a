"""The Owned view: the published, draft and live state of our own cards."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import ClassVar

from cardwatch.errors import CardwatchError
from cardwatch.model import ENFORCED, PARTLY, PERSON, Agent, Draft, Enforcement, OwnedState
from cardwatch.text import listing, plural
from cardwatch_tui.drawing.badges import badge, short_clock
from cardwatch_tui.drawing.lines import Line
from cardwatch_tui.drawing.owned import degrade_words, enforcement_badge
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.query import FieldTest, containing
from cardwatch_tui.live.tabs import DRAFT, OWNED_TABS
from cardwatch_tui.screens.agents import AGENT_KEYS, SKILL_KEYS, AgentsView, alert_mark
from cardwatch_tui.screens.dialog import confirm
from cardwatch_tui.screens.editing import edit_source
from cardwatch_tui.screens.owned_forms import configure_form, degrade_form, own_form, publish_form, tell_notes
from cardwatch_tui.screens.view import FILTER_KEY, MARK_KEYS, GoTo, hints
from cardwatch_tui.steps import for_dashboard
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.table import Column

_ROOMY, _WIDE = 90, 110
_FIELDS: dict[str, FieldTest[Agent]] = {"": containing(lambda agent: f"{agent.name} {agent.title} {agent.status}")}


class OwnedView(AgentsView):
    TITLE = "Owned"
    TABS = OWNED_TABS
    LIST_BESIDE = False
    FILTER_FIELDS = _FIELDS
    BINDINGS: ClassVar[Keys] = [
        key("d", "degrade", "degrade", "Degrade: republish with less, after a preview", show=True),
        key("r", "restore", "restore", "Restore a degraded card", show=True),
        key("p", "publish", "publish", "Publish the draft through the gate", show=True),
        key("e", "edit", "edit", "Edit the card's file in $EDITOR", show=True),
        key("b", "roll_back", "roll back", "Go back to the contract before this one", show=True),
        key("a", "own", "add", "Take a card file or an agent's URL as ours and publish it", show=True),
        key("A", "accept", "accept", "Accept what deploys broke, and close that alert", show=True),
        *AGENT_KEYS,
        key("o", "configure", "options", "Change where the card comes from and goes to", show=True),
        key("K", "new_key", "key", "Sign the card, or rotate its key", show=True),
        key("x,delete,ctrl+d", "remove", "remove", "Stop publishing the card", show=True),
        key("ctrl+r", "read_back", "refresh", "Look for a deploy or an edit now, and read the card back", show=True),
        *SKILL_KEYS,
        FILTER_KEY,
        *MARK_KEYS,
    ]

    def __init__(self, backend: Backend) -> None:
        columns: list[Column[Agent]] = [
            Column("!", 3, alert_mark),
            Column("NAME", 10, lambda a: [(a.name, "bold")], share=1),
            Column("VERSION", 7, lambda a: [(a.version, "")], least=_ROOMY),
            Column("STATUS", 11, lambda a: badge(a.status)),
            Column("LIVE", 13, lambda a: badge(self._states[a.name].live)),
            Column("CALLS", 16, self._calls, most=_WIDE),
            Column("CALLS", 32, partial(self._calls, in_full=True), least=_WIDE),
            Column("TRUST", 11, lambda a: badge(a.trust), least=120),
            Column("DEGRADE", 10, self._degrade, share=5, least=150),
            Column("DRAFT", 10, self._draft_level, most=_WIDE),
            Column("DRAFT", 12, self._draft, share=4, least=_WIDE),
        ]
        super().__init__(backend, columns)
        self._states: dict[str, OwnedState] = {}
        self._enforcement: dict[str, Enforcement] = {}
        self._wanted = 0

    def _draft_level(self, agent: Agent) -> Line:
        state = self._states[agent.name]
        return badge(state.draft_level) if state.draft else [("none", "muted")]

    def _draft(self, agent: Agent) -> Line:
        return [*self._draft_level(agent), (f"  {self._states[agent.name].draft.partition(';')[0]}", "muted")]

    def _calls(self, agent: Agent, *, in_full: bool = False) -> Line:
        found = self._enforcement.get(agent.name)
        if found is None or not found.state:
            return [(plural(found.replicas, "replica") if found and found.replicas else "no replica", "muted")]
        if found.state not in (ENFORCED, PARTLY):
            return enforcement_badge(found)
        word = found.state.partition(" ")[0]
        who = str(found.replicas) if found.state == ENFORCED else f"{found.enforcing}/{found.replicas}"
        return enforcement_badge(
            found, f"{word} by {who}, {found.refused:,} refused" if in_full else f"{word} by {who}"
        )

    def _degrade(self, agent: Agent) -> Line:
        degrades = self._states[agent.name].degrades.values()
        words = "; ".join(degrade_words(each, short_clock) for each in degrades)
        return [(words, "warning") if degrades else ("none", "muted")]

    def when_empty(self) -> Sequence[Line]:
        return hints(
            "No card of ours is published yet.", ("a", "take a card file or an agent's URL as ours, and serve it")
        )

    def needs_row(self, action: str) -> bool:
        return action != "own" and super().needs_row(action)

    @flow(latest="states")
    async def reload(self) -> None:
        owned = self.registry.owned
        self._states, self._enforcement = await self.backend.read(
            lambda: (owned.states(), owned.enforcement()), "inbox"
        )
        cards = (agent for agent in self.fleet.owned.values() if agent.name in self._states)
        self.list_all(sorted(cards, key=attrgetter("urgency")))
        if self._wanted and self.table.go_to(self._wanted):
            self._wanted = 0

    def reveal_card(self, id_: int) -> None:
        self._wanted = id_
        self.clear_filter()
        self.reload()

    async def _report(self, done: str, names: Sequence[str]) -> None:
        """Whatever publishes ends by reading its targets back."""
        found = await self.backend.write(partial(self.registry.owned.confirm, names))
        self.detail.show(self.table.current, again=True)
        states = "; ".join(f"{each.name} is {each.state} ({for_dashboard(each.note)})" for each in found)
        enforcement = await self.backend.read(self.registry.owned.enforcement)
        for name in names:
            if (its := enforcement[name]).state:
                states += f". {name}: {its.state} ({its.detail})"
        tell(self, f"{done}: {states}", "information" if all(each.state == "live" for each in found) else "warning")

    @flow(writes=True)
    async def action_read_back(self) -> None:
        names = self.chosen_names
        await self.backend.write(partial(self.registry.owned.poll, names))
        await self._report("Read back", names)

    @flow(writes=True)
    async def action_degrade(self) -> None:
        names = self.chosen_names
        form = await self.backend.read(partial(degrade_form, self.backend, names))
        if await self.app.push_screen_wait(form()):
            await self._report("Degraded", names)

    @flow(writes=True)
    async def action_restore(self) -> None:
        chosen, states = self.chosen_names, await self.backend.read(self.registry.owned.states)
        names = [name for name in chosen if PERSON in states[name].degrades]
        if not names:
            probed = any(states[name].degrades for name in chosen)
            raise CardwatchError(
                "It restores itself once its health check passes." if probed else "Nothing is degraded."
            )
        lifted = "\n".join(f"• {name}: {degrade_words(states[name].degrades[PERSON])}" for name in names)
        if await confirm(self, f"Restore {listing(names, 3)}?", f"This republishes without:\n{lifted}", "Restore"):
            await self.backend.write(partial(self.registry.owned.restore, names))
            await self._report("Restored", names)

    async def _through_the_gate(self, draft: Draft) -> None:
        if await self.app.push_screen_wait(publish_form(self.backend, draft)):
            await self._report("Rolled back" if draft.rollback_to else "Published", [draft.name])

    @flow(writes=True)
    async def action_publish(self) -> None:
        draft = await self.backend.read(partial(self.registry.owned.draft, self.agent.name))
        if not draft.differs:
            why = "it is as its agent serves it." if draft.deployed else "its file is as published. Press e to edit it."
            raise CardwatchError(f"{draft.name} has no draft: {why}")
        await self._through_the_gate(draft)

    @flow(writes=True)
    async def action_accept(self) -> None:
        name = self.agent.name
        if await confirm(self, f"Accept {name}?", "This closes the alert about what its deploys broke.", "Accept"):
            _, closed = await self.backend.write(partial(self.registry.owned.accept, name))
            tell(self, f"Accepted {name}." if closed else f"No deploy of {name} has an open break.")

    @flow(writes=True)
    async def action_roll_back(self) -> None:
        await self._through_the_gate(
            await self.backend.read(partial(self.registry.owned.rollback_draft, self.agent.name))
        )

    @flow(writes=True)
    async def action_edit(self) -> None:
        name = self.agent.name
        if self._states[name].publishing.app:
            raise CardwatchError(f"{name} follows the card that its agent serves, so change it there and deploy.")
        if await edit_source(self, self.backend, name, self._states[name].publishing):
            self.detail.show(self.table.current, again=True)
            self.detail.open(DRAFT)
            tell(self, f"Saved the draft of {name}; p publishes it.")

    @flow(writes=True)
    async def action_own(self) -> None:
        if owned := await self.app.push_screen_wait(own_form(self.backend)):
            name, notes = owned
            await self.backend.catch_up()
            self.post_message(GoTo(name))
            tell_notes(self, notes)
            await self._report("Published", [name])

    @flow(writes=True)
    async def action_configure(self) -> None:
        name = self.agent.name
        if await self.app.push_screen_wait(configure_form(self.backend, name, self._states[name].publishing)):
            await self._report("Configured", [name])

    @flow(writes=True)
    async def action_new_key(self) -> None:
        name, owned = self.agent.name, self.registry.owned
        if self._states[name].keys:
            verb, work = "Rotate", partial(owned.rotate_key, name)
            effect = "A new key signs from now on. The old one vouches for it for a period, so peers raise no alert."
        else:
            verb, work = "Sign", partial(owned.new_key, name)
            effect = "This makes a key and signs the card from now on. Peers are asked once to review the key."
        if await confirm(self, f"{verb} {name}?", effect, verb):
            await self.backend.write(work)
            await self._report("Signed", [name])

    @flow(writes=True)
    async def action_remove(self) -> None:
        names = self.chosen_names
        effect = f"Callers will no longer find {listing(names, 8)}. The history is lost; files and keys stay on disk."
        if await confirm(self, f"Stop publishing {listing(names, 3)}?", effect, "Remove", danger=True):
            for name in names:
                await self.backend.write(partial(self.registry.owned.remove, name))
            tell(self, f"Removed {listing(names, 3)}.")
