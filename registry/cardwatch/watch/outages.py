"""Peers that are down: one alert each, or one incident for many."""

from dataclasses import replace

from cardwatch.changes.change import Change, change
from cardwatch.changes.policy import Policy
from cardwatch.store import Store
from cardwatch.store.agents import Agent
from cardwatch.store.alerts import Alert
from cardwatch.text import listing
from cardwatch.watch.desk import UNDONE, AlertDesk
from cardwatch.watch.pacing import JITTER

PEERS_IN_AN_INCIDENT = 5


def _incident(names: list[str]) -> Change:
    return change("incident", "", f"many peers failed together; {len(names):,} down: {listing(sorted(names))}")


class Outages:
    """Collects the failures and recoveries of one transaction; `finish` then settles the incident."""

    def __init__(self, store: Store, policy: Policy, now: float) -> None:
        self._store, self._policy, self._now = store, policy, now
        self._incident = next(iter(store.alerts.open_for(None)), None)
        self._desk = AlertDesk(store, None, now)
        self._changed = self._recovering = False

    def failed(self, desk: AlertDesk, agent: Agent, since: float, problem: str) -> None:
        """A once-good peer has failed three polls or more."""
        down = self._policy.then(agent.settings.policy).alerting(
            [change("peer-down", "", f"no card in three polls: {problem}")]
        )
        if not down:
            return
        known = self._store.alerts.find(agent.id, down[0])
        many = self._many_fail_near(since, agent)
        incident_id = None
        if known and known.closed_at is None:
            if known.incident_id and not many:  # the others are back, so this is a fault of its own
                desk.close(known, UNDONE)
                self._changed = True
        elif many:
            incident_id = self._join(since, agent).id
        desk.report(down[0], incident_id=incident_id)

    def _join(self, since: float, agent: Agent) -> Alert:
        """The open incident, which is news again if this peer fell in a later wave than the rest."""
        incident = self._incident = self._incident or self._desk.report(_incident([]), notes={"wave": since})
        if since > incident.notes["wave"] + 2 * agent.settings.interval:
            incident.notes["wave"] = since
            self._desk.renew(incident)
        self._changed = True
        return incident

    def _many_fail_near(self, since: float, agent: Agent) -> bool:
        window = agent.settings.interval * (1 + JITTER)
        return self._store.polls.failing_around(since, window, PEERS_IN_AN_INCIDENT) >= PEERS_IN_AN_INCIDENT

    def recovered(self, desk: AlertDesk) -> None:
        for alert in desk.open_alerts():
            if alert.change.rule == "peer-down":
                desk.resolve(alert)
                self._recovering |= alert.incident_id is not None

    def finish(self) -> None:
        incident = self._incident
        if not incident or not (self._changed or self._recovering):
            return
        if self._recovering:
            self._store.polls.hasten_failing(self._now)
        members = self._store.alerts.members(incident.id)
        if members:
            agents = (self._store.agents.by_id(member.agent_id or 0) for member in members)
            labels = {
                *incident.notes.get("labels", ()),
                *(label for agent in agents if agent for label in agent.settings.labels),
            }
            incident.notes["labels"] = sorted(labels)
            incident.affects = sorted({*incident.affects, *(name for member in members for name in member.affects)})
            incident.change = _incident([member.agent for member in members])
            self._store.alerts.save(incident)
        else:
            incident.change = replace(incident.change, summary="the peers that were down together answer again")
            self._desk.settle(incident)
        self._desk.finish(incident.notes.get("labels", ()))

    def members_left(self) -> None:
        """Peers were removed or paused, which may have emptied the incident."""
        self._changed = True
