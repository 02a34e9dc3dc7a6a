"""The events of one agent in one transaction, and the spans that follow from its state."""

from collections.abc import Sequence

from cardwatch.cards.versions import parse_version, series
from cardwatch.changes.rules import Level
from cardwatch.net.failures import NO_TOKEN
from cardwatch.settings.fields import rows
from cardwatch.store import Store
from cardwatch.store.agents import ENDPOINT_DOWN, PEER, Agent
from cardwatch.store.alerts import REPLACED, Alert
from cardwatch.store.events import Event
from cardwatch.store.polls import Target
from cardwatch.store.settings import Settings, load_settings
from cardwatch.store.spans import ACTIVE, DEGRADED, DOWN, Spans
from cardwatch.system.users import ENGINE, operator
from cardwatch.times import format_duration
from cardwatch.watch.pacing import POLLS_UNTIL_DOWN

_SETTING_WORDS = {row.name: row.label for row in rows(Settings)} | {
    "origin": "where credentials go",
    "query_origin": "where credentials go",
    "query": "secrets in the address",
    "jwks": "trusted keys",
    "require_signature": "whether a signature is required",
    "needs_complete": "whether all needs are declared",
    "ignore": "ignored paths",
    "within": "addresses that may be reached",
    "imported_from": "source of the import",
    "call_origin": "credentials for calls",
    "call_headers": "credentials for calls",
}


def _named(setting: str) -> str:
    words = _SETTING_WORDS.get(setting) or setting.replace("_", " ")
    return words.lower() if words[1:].islower() else words


def _edited(old: Settings, new: Settings) -> list[str]:
    """Any other setting is only named, since its value may be a secret or lead to one."""
    shown = {
        "paused": "paused" if new.paused else "resumed",
        "interval": f"interval is now {format_duration(new.interval)}",
        "labels": f"labels are now {', '.join(new.labels) or 'none'}",
    }
    return list(dict.fromkeys(shown.get(name) or f"{_named(name)} changed" for name in new.differences(old)))


def _is_a_break(alert: Alert) -> bool:
    return alert.change.level == Level.BREAKING and alert.to_revision is not None


def _states(agent: Agent, target: Target) -> set[str]:
    """None while nothing is known of the peer."""
    if agent.settings.paused or not agent.revision:
        return set()
    if not target.failures and agent.status != ENDPOINT_DOWN:
        return {ACTIVE, DEGRADED} if agent.status == "degraded" else {ACTIVE}
    # It was paused while it failed and has not been asked since, or we had no token to ask with.
    unasked = target.failing_since is None or agent.problem.startswith(NO_TOKEN)
    return set() if unasked else {ACTIVE, DOWN}


class Journal:
    def __init__(self, store: Store, agent: Agent | None, now: float, actor: str) -> None:
        self._store, self._agent, self._now, self._spans = store, agent, now, Spans(store.database)
        self._blank = Event(now, agent.id if agent else None, agent.name if agent else "", "", actor, "")

    def add(self, event: str, summary: str, note: str = "", revisions: Sequence[int | None] = (None, None)) -> None:
        entry = self._blank._replace(event=event, summary=summary, note=note)
        self._store.events.append(entry._replace(from_revision=revisions[0], to_revision=revisions[1]))

    def add_alerts(self, event: str, alerts: Sequence[Alert], note: str = "", prefix: str = "") -> None:
        at, agent_id, name, _, actor = self._blank[:5]
        entries = []
        for alert in alerts:
            found, ids = alert.change, (alert.id, alert.from_revision, alert.to_revision)
            entry = Event(at, agent_id, name, event, actor, prefix + found.summary, note, found.level.value, *ids)
            # Any other alert is held back by its own flapping.
            if alert.incident_id and actor == ENGINE:
                self._store.events.append_or_fold(entry)
            else:
                entries.append(entry)
        self._store.events.append(*entries)

    def add_breaks(self, opened: Sequence[Alert]) -> None:
        """A revision is one break, even if slow proofs open some of its alerts in a later poll."""
        revisions = {alert.to_revision: alert for alert in opened if _is_a_break(alert)}
        if not (revisions and self._agent):
            return
        agent = self._agent
        for number, alert in revisions.items():
            at = self._store.alerts.first_break(agent.id, number) or alert.opened_at
            before = alert.from_revision if agent.revision == number else agent.revision
            stored = (self._store.revisions.find(agent.id, each) for each in (before, number))
            old, new = (parse_version(each.version) if each else None for each in stored)
            self._store.events.add_break(agent.id, at, without_major=not (old and new and series(new) > series(old)))

    def accept_breaks(self, accepted: Sequence[Alert]) -> None:
        """A break that a later one made worse or replaced was never undone, so it is accepted with that one."""
        assert self._agent
        standing, times = {alert.id for alert in accepted}, {alert.opened_at for alert in accepted}
        for event in self._store.events.of_alerts(self._agent.name, self._agent.id):
            if event.event == "alert":
                if event.alert_id in standing:
                    times.add(event.at)
            elif event.at in times and event.summary.startswith(f"{REPLACED}: "):
                standing.add(event.alert_id or 0)
            else:
                standing.discard(event.alert_id or 0)
        for at in times:
            self._store.events.accept_break(self._agent.id, at, self._now)

    def follow(self, agent: Agent) -> None:
        """Record what has become of a peer. An edit is a person's, and so is all that follows from it."""
        if agent.kind != PEER:
            return
        if edit := self._store.events.take_edit(agent.id):
            self._blank = self._blank._replace(actor=operator())
            moved = [] if edit[0] == agent.address else ["address changed"]
            if changes := moved + _edited(load_settings(edit[1]), agent.settings):
                self.add("settings", "; ".join(changes))
        if self._agent and agent.revision != self._agent.revision and agent.changed_at == self._now:
            self._add_revision(agent, self._agent.revision)
        self._follow_state(agent)

    def _add_revision(self, agent: Agent, before: int | None) -> None:
        revision = self._store.revisions.find(agent.id, agent.revision)
        assert revision
        summary = f"revision {revision.number}: {revision.summary}"
        entry = self._blank._replace(event="revision", from_revision=before, to_revision=revision.number)
        if revision.seen_at == self._now:
            self._store.events.append_or_fold(entry._replace(summary=summary, level=revision.level))
        else:
            self._store.events.append_or_fold(entry._replace(summary=f"back to revision {revision.number}"))

    def _follow_state(self, agent: Agent) -> None:
        (target,) = self._store.polls.targets([agent.id])
        states = _states(agent, target)
        before = self._spans.open_for(agent.id)
        at = (target.failing_since if DOWN in states - before and ACTIVE in before else None) or self._now
        for state in before - states:
            self._spans.end(agent.id, state, at)
        for state in states - before:
            self._spans.begin(agent.id, state, at)
        if DOWN in states and max(target.failures, target.probe_failures) >= POLLS_UNTIL_DOWN:
            self._spans.count_outage(agent.id)
        if states:
            self._add_turns(agent, before - states, states - before, at)

    def _add_turns(self, agent: Agent, ended: set[str], begun: set[str], at: float) -> None:
        turns = (
            (DOWN in begun, "down", agent.problem),
            (DOWN in ended, "up", "it answers again"),
            (DEGRADED in begun, "degraded", "its card says that it is degraded, or lowers its limits"),
            (DEGRADED in ended and DOWN not in begun, "restored", "it is no longer degraded"),
        )
        for happened, event, summary in turns:
            if happened:
                self._store.events.append_or_fold(self._blank._replace(at=at, event=event, summary=summary))
