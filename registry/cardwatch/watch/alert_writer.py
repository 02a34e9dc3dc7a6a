"""The life of an alert: opened, changed, undone, closed. Use a writer inside a transaction, and finish it there."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from cardwatch.cards.document import JsonObject
from cardwatch.changes.change import Change, area_of
from cardwatch.changes.needs import Need, affected
from cardwatch.changes.rules import Level
from cardwatch.store import Store
from cardwatch.store.agents import OWNED, PEER, Agent
from cardwatch.store.alerts import ACCEPTED, REMOVED, UNDONE, Alert, Episode
from cardwatch.store.outbox import Channel
from cardwatch.store.settings import Settings
from cardwatch.system.log import emit
from cardwatch.system.users import ENGINE, operator
from cardwatch.times import iso
from cardwatch.watch import flapping, runs
from cardwatch.watch.journal import Journal
from cardwatch.watch.messages import message

_ALWAYS_SENT = ("destinations", "trust", "text")  # the areas whose `review` alerts are sent by default


def _is_over(alert: Alert) -> bool:
    """Whether its channels have been told that it ended."""
    return alert.closed_at is not None or (alert.undone and not alert.flapping)


def _is_always_sent(alert: Alert) -> bool:
    level = alert.change.level
    urgent = area_of(alert.change) in _ALWAYS_SENT or alert.change.rule == "spelling-unaccepted"
    return level.at_least(Level.BREAKING) or (level == Level.REVIEW and urgent)


class AlertWriter:
    """Handles the alerts of one agent, or with no agent those of incidents. All it did goes out as one message."""

    def __init__(self, store: Store, agent: Agent | None, now: float, actor: str = ENGINE) -> None:
        self._store, self._agent, self._now, self._actor = store, agent, now, actor
        self._journal = Journal(store, agent, now, actor)
        self._settings = agent.settings if agent else Settings()
        self._opened: list[Alert] = []
        self._released: list[Alert] = []  # they opened earlier, and their message was held
        self._outlasting: set[int] = set()  # still true as they leave an incident, whose end must not be the last word
        self._recovered: list[Alert] = []
        self._closed: list[Alert] = []  # neither undone nor accepted
        self._closings: list[tuple[Alert, str]] = []  # every one that is no recovery, with its note

    @cached_property
    def _needs(self) -> list[Need]:
        return self._store.needs.of_peer(self._agent.id) if self._agent else []

    @cached_property
    def _needs_are_complete(self) -> bool:
        agent = self._agent and self._settings.needs_complete and self._store.agents.by_id(self._agent.id)
        return bool(agent and self._store.needs.are_complete(agent))  # as it is now, with any new revision

    def open_alerts(self) -> list[Alert]:
        return self._store.alerts.open_for(self._agent.id if self._agent else None)

    def update_affected(self, alert: Alert) -> None:
        """Work out who of ours it hits, and save it."""
        was_muted, hit_before = alert.muted, bool(alert.affects)
        if self._agent:
            alert.affects = list(affected(self._needs, alert.change))
        alert.muted = not alert.affects and alert.change.level != Level.SECURITY and self._needs_are_complete
        if was_muted and not (alert.muted or alert.undone):  # nobody was told of it
            self.renew(alert)
        elif alert.id and alert.affects and not hit_before and self._is_unheard(alert):
            self._released.append(alert)
        self._store.alerts.save(alert)

    def _is_unheard(self, alert: Alert) -> bool:
        """Whether a channel with the default routing passed it over, and no person has seen it either."""
        seen = alert.acknowledged_at or alert.snoozed_until or alert in self._opened
        return not (seen or alert.undone or alert.calm_at or _is_always_sent(alert) or alert.sent_to is None)

    def report(
        self,
        change: Change,
        revisions: tuple[int | None, int | None] = (None, None),
        *,
        notes: JsonObject | None = None,
        due: float | None = None,
        incident_id: int | None = None,
        affects: Sequence[str] = (),
        unsettled: bool = False,
    ) -> Alert:
        """This is true now. `unsettled` says that it keeps changing, so that it is flapping from the start."""
        agent_id, name = (self._agent.id, self._agent.name) if self._agent else (None, "")
        known = self._store.alerts.find(agent_id, change) if agent_id else None
        value = flapping.value_of(change)
        if known and known.closed_at is None and not known.undone and flapping.value_of(known.change) == value:
            alert = replace(known, change=change, notes=notes or {}, due=due)
            if not known.change.level.at_least(change.level):
                self.renew(alert)
        else:
            alert = Alert(known.id if known else 0, agent_id, name, change, list(affects), notes or {})
            alert.from_revision, alert.to_revision = revisions
            alert.opened_at, alert.due, alert.incident_id = self._now, due, incident_id
            if known and not _is_over(known):
                alert.dedup_key, alert.sent_to = known.dedup_key, known.sent_to
            if known and known.incident_id and known.closed_at == self._now and not incident_id:
                self._outlasting.add(known.id)
            self._turn(alert, known if self._continues(known, alert) else None, value, unsettled=unsettled)
        self.update_affected(alert)
        return alert

    def _continues(self, known: Alert | None, alert: Alert) -> bool:
        """Whether this is the same episode as before. An incident is the episode of its members."""
        if known is None or known.outcome == ACCEPTED or known.incident_id or alert.incident_id:
            return False
        return self._now - known.episode.last_turn < self._calm

    def _turn(self, alert: Alert, known: Alert | None, value: str, *, unsettled: bool) -> None:
        affects = list(affected(self._needs, alert.change))
        before = known.episode if known else Episode()
        was_flapping = bool(known and known.flapping)
        news = not was_flapping or flapping.is_surprise(before, value, affects)
        alert.episode = flapping.turned(before, value, affects, self._now, told=news, while_flapping=was_flapping)
        alert.flapping = unsettled or was_flapping or alert.episode.turns >= flapping.TURNS_UNTIL_FLAPPING
        alert.calm_at = self._now + self._calm if alert.flapping else None
        if news:
            self._opened.append(alert)
        elif known:
            alert.opened_at, alert.note = known.opened_at, known.note
            if alert.change.level != Level.SECURITY or value in before.values:
                alert.acknowledged_at, alert.snoozed_until = known.acknowledged_at, known.snoozed_until

    def renew(self, alert: Alert) -> None:
        """There is more to it than whoever saw it was told."""
        alert.acknowledged_at = alert.snoozed_until = None
        alert.calm_at = alert.calm_at if alert.flapping else None
        if alert not in self._opened:
            self._opened.append(alert)

    @property
    def _calm(self) -> float:
        return flapping.CALM_INTERVALS * self._settings.interval

    def resolve(self, alert: Alert) -> None:
        """This is no longer true."""
        if alert.undone:
            return
        alert.episode = flapping.ceased(alert.episode, self._now)
        if alert.flapping:
            alert.undone, alert.due, alert.calm_at = True, None, self._now + self._calm
            self._store.alerts.save(alert)
        else:
            self.settle(alert)

    def release(self, alert: Alert) -> None:
        """Its message has been held for long enough."""
        alert.calm_at = None
        self._released.append(alert)
        self._store.alerts.save(alert)

    def calm(self, alert: Alert) -> None:
        """It has stopped flapping. Whoever was told of it learns how it ended up, if that is news."""
        told, alert.episode = alert.episode.told, Episode()
        if alert.undone:
            self.settle(alert)
            return
        alert.flapping, alert.calm_at = False, None
        if told not in ("", flapping.value_of(alert.change)):
            self.renew(alert)
        self._store.alerts.save(alert)

    def settle(self, alert: Alert) -> None:
        """This is over. A security alert stays listed until a person has seen it."""
        alert.flapping, alert.due, alert.calm_at = False, None, None
        self._recovered.append(alert)
        if alert.change.level == Level.SECURITY and not alert.acknowledged_at:
            alert.undone = True
            self._store.alerts.save(alert)
        else:
            self._shut(alert, UNDONE)

    def close(self, alert: Alert, outcome: str, note: str = "") -> None:
        """It ends without a recovery."""
        self._closings.append((alert, note))
        if outcome != ACCEPTED and not _is_over(alert):
            self._closed.append(alert)
        self._shut(alert, outcome, note)

    def _shut(self, alert: Alert, outcome: str, note: str = "") -> None:
        alert.closed_at, alert.outcome, alert.note, alert.undone = self._now, outcome, note or alert.note, False
        self._store.alerts.save(alert)

    def acknowledged(self, alerts: list[Alert], note: str) -> None:
        self._journal.add_alerts("acknowledged", alerts, note)
        self._tell_of_answer("acknowledged", alerts, note)

    def snoozed(self, alerts: list[Alert], note: str) -> None:
        self._journal.add_alerts("snoozed", alerts, note, f"until {iso(alerts[0].snoozed_until or 0)}: ")

    def accepted(self, revision: int, alerts: list[Alert], note: str) -> None:
        """A person moved the baseline, which closed these alerts."""
        assert self._agent
        self._journal.add("accepted", f"revision {revision} is the baseline", note, (self._agent.baseline, revision))
        self._journal.accept_breaks(alerts)
        self._tell_of_answer("accepted", alerts, note)

    def _tell_of_answer(self, event: str, alerts: list[Alert], note: str) -> None:
        labels = self._settings.labels if self._agent else alerts[0].notes.get("labels", ())
        for channel in self._store.outbox.channels():
            if told := [alert for alert in alerts if self._was_told(channel, alert, labels)]:
                answer = message(self._name, labels, self._now, **{event: told})
                self._store.outbox.post(channel.id, answer | {"actor": self._actor, "note": note})

    @property
    def _name(self) -> str:
        return self._agent.name if self._agent else ""

    def _was_told(self, channel: Channel, alert: Alert, labels: Sequence[str]) -> bool:
        return self._wants(channel, alert, labels) if alert.sent_to is None else channel.id in alert.sent_to

    def mirror(self, rule: str, change: Change | None) -> None:
        """Keep the one alert of a rule in step with a state: open while there is a change, else closed."""
        if change:
            self.report(change)
        for alert in self.open_alerts():
            if alert.change.rule == rule and (change is None or alert.change.key != change.key):
                self.resolve(alert)

    def _wants(self, channel: Channel, alert: Alert, labels: Sequence[str]) -> bool:
        if alert.muted or alert.incident_id or (channel.labels and not set(channel.labels) & set(labels)):
            return False
        if channel.level:
            return alert.change.level.at_least(Level(channel.level))
        if not self._agent or self._agent.kind == OWNED:
            return True
        return _is_always_sent(alert) or bool(alert.affects) or alert.id in self._outlasting

    def restated(self, earlier: list[Alert]) -> None:
        """All that was done so far only put the `earlier` alerts in other words. It is no news, and stays seen."""
        for alert in self._opened:
            rule, path = alert.change.key
            same = [each for each in earlier if each.change.rule == rule and each.change.path.startswith(path)]
            if same:
                alert.dedup_key, alert.sent_to = same[0].dedup_key, same[0].sent_to
                self._store.alerts.save(alert)
            if same and all(each.acknowledged_at or each.snoozed_until for each in same):
                seen = same[0]
                alert.acknowledged_at, alert.snoozed_until = seen.acknowledged_at, seen.snoozed_until
                alert.opened_at, alert.note = seen.opened_at, seen.note
                self._store.alerts.save(alert)
        self._write_events()
        self._opened, self._released, self._recovered, self._closed, self._closings = [], [], [], [], []

    def finish(self, labels: Sequence[str] = ()) -> None:
        """Bring the agent's row up to date, record what happened, and queue the news."""
        if self._agent:
            self._journal.follow(self._restate(self._agent.id))
        else:
            self._store.database.advance("sequence")
        if self._opened or self._released or self._recovered or self._closings:
            self._write_events()
            self._journal.add_breaks(self._opened)
            news = self._opened
            if news and self._agent and self._agent.kind == PEER and self._agent.alert_count >= runs.POLLS_IN_A_RUN:
                news = runs.to_send(self._store, self._agent, self._needs, news, self._now)
            for channel in self._store.outbox.channels():
                self._tell(channel, news, labels or self._settings.labels)
            self._store.database.after_commit(self._log)

    def _write_events(self) -> None:
        for alert, note in self._closings:
            prefix = "" if note and alert.outcome == UNDONE else f"{alert.outcome}: "
            self._journal.add_alerts("closed", [alert], note, prefix)
        # An incident's summary already tells of its end.
        self._journal.add_alerts("recovery", self._recovered, prefix="over: " if self._agent else "")
        self._journal.add_alerts("alert", self._opened)

    def _tell(self, channel: Channel, news: list[Alert], labels: Sequence[str]) -> None:
        unheard = [alert for alert in self._released if channel.id not in (alert.sent_to or ())]
        opened = [alert for alert in (*news, *unheard) if self._wants(channel, alert, labels)]
        recovered, closed = (
            [alert for alert in alerts if self._was_told(channel, alert, labels)]
            for alerts in (self._recovered, self._closed)
        )
        self._store.alerts.mark_sent(opened, channel.id)
        if opened or recovered or closed:
            told = message(self._name, labels, self._now, alert=opened, recovery=recovered, closed=closed)
            self._store.outbox.post(channel.id, told)

    def _restate(self, agent_id: int) -> Agent:
        agent = self._store.agents.by_id(agent_id)
        assert agent
        count, worst, throttled = self._store.alerts.standing(agent_id)
        status = agent.status
        if status in ("ok", "degraded"):
            status = "degraded" if agent.degraded or (throttled and agent.kind == PEER) else "ok"
        self._store.agents.update(agent_id, alert_count=count, worst_rank=worst, status=status)
        return replace(agent, status=status)

    def _log(self) -> None:
        for event, alerts in (("alert", self._opened), ("recovery", self._recovered)):
            for alert in alerts:
                if not alert.incident_id:
                    found = alert.change
                    facts = {"id": alert.id, "agent": alert.agent, "level": found.level.value, "rule": found.rule}
                    emit(event, fault=event == "alert", **facts, summary=found.summary)


def remove_agent(store: Store, agent: Agent) -> None:
    """Forget an agent. Its events stay, and the channels that heard of its alerts learn that they are closed."""
    with store.transaction():
        now, actor = store.now(), operator()
        writer = AlertWriter(store, agent, now, actor)
        for alert in writer.open_alerts():
            writer.close(alert, REMOVED)
        writer.finish()
        Journal(store, agent, now, actor).add("removed", "removed from the registry")
        store.agents.remove(agent.id)
