"""Peers that are down: one alert each, or one incident for many.

A credential of ours that fails is an incident of its own, whose members are the peers that cannot be read without it.
So is a certificate that many peers share, when it is about to expire.

A transaction only notes that the incident has changed, which costs the same for any number of members.
`review_incident` then works out its extent without holding the database, and announces it.

An incident is flapping once its members fall again soon after they recovered. That is sent once. It then stays listed,
and those members come and go in silence, until they have been calm.
"""

from dataclasses import replace
from functools import partial

from cardwatch.changes.change import Change, change
from cardwatch.changes.policy import Policy
from cardwatch.net.certificates import Certificate
from cardwatch.store import Store
from cardwatch.store.agents import Agent
from cardwatch.store.alerts import UNDONE, Alert
from cardwatch.store.incidents import Extent, Incidents
from cardwatch.text import listing
from cardwatch.times import iso
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.flapping import CALM_INTERVALS
from cardwatch.watch.pacing import JITTER
from cardwatch.watch.results import Overdue

CREDENTIAL_FAILED = "credential-failed"
CERTIFICATE_EXPIRING = "certificate-expiring"
PEERS_IN_AN_INCIDENT = 5
_INTERVALS_IN_A_WAVE = 2
_SUMMARY = "many peers failed together"
_ENDS = {
    "incident": "the peers that were down together answer again",
    CREDENTIAL_FAILED: "no peer waits for {} any more",
    CERTIFICATE_EXPIRING: "no peer uses {} any more",
}


def _shared_cause(incident: Alert) -> str:
    """The credential or certificate at fault. Empty for the incident of peers that are down themselves."""
    return str(incident.notes.get("shared", ""))


def _warning(certificate: Certificate, overdue: Overdue) -> Change:
    end, whose = iso(certificate.expires), "endpoint's " if overdue == Overdue.ENDPOINT else ""
    summary = f"{whose}certificate expires {end}, and has not been renewed"
    return replace(change(CERTIFICATE_EXPIRING, "", summary), after=end)


def _described(incident: Alert, extent: Extent) -> Change:
    others = extent.size - len(extent.first_names)
    names = listing(extent.first_names) + (f" and {others:,} more" if others else "")
    if _shared_cause(incident):
        fate = "not watched" if incident.change.rule == CREDENTIAL_FAILED else "use it"
        return replace(incident.change, summary=f"{incident.notes['cause']}; {extent.size:,} {fate}: {names}")
    return change("incident", "", f"{_SUMMARY}; {extent.size:,} down: {names}")


def _open_incidents(store: Store) -> dict[str, Alert]:
    return {_shared_cause(each): each for each in store.alerts.open_for(None) if each.change.rule in _ENDS}


class Outages:
    """Collects the failures and recoveries of one transaction; `finish` then notes them on the incidents."""

    def __init__(self, store: Store, policy: Policy, now: float) -> None:
        self._store, self._policy, self._now = store, policy, now
        self._incidents = _open_incidents(store)
        self._changed: set[int | None] = set()  # the ids of incidents
        self._recovering: set[int | None] = set()

    def failed(self, writer: AlertWriter, agent: Agent, since: float, problem: str, credential: str = "") -> None:
        """A once-good peer has failed three polls or more, the last time perhaps for want of our `credential`."""
        if credential:
            self._unwatched(writer, agent, since, problem, credential)
            return
        self._release(writer, CREDENTIAL_FAILED)
        self._down(writer, agent, since, change("peer-down", "", f"no card in three polls: {problem}"))

    def _down(self, writer: AlertWriter, agent: Agent, since: float, found: Change) -> None:
        """An alert of its own, or a member of the incident if many fail together."""
        down = self._policy.then(agent.settings.policy).alerting([found])
        if not down:
            return
        known = self._store.alerts.find(agent.id, down[0])
        many = self._many_fail_near(since, agent)
        incident_id = None
        if known and known.closed_at is None:
            if known.incident_id and not many:  # the others are back, so this is a fault of its own
                writer.close(known, UNDONE)
                self._changed.add(known.incident_id)
                if incident := self._incidents.get(""):
                    incident.notes["outlasted"] = True
        elif many:
            incident_id = self._join(since, agent, known, change("incident", "", _SUMMARY)).id
        writer.report(down[0], incident_id=incident_id)

    def _unwatched(self, writer: AlertWriter, agent: Agent, since: float, problem: str, credential: str) -> None:
        """A peer that is known to be down stays so, since nothing has shown otherwise."""
        found = self._policy.then(agent.settings.policy).alerting([change(CREDENTIAL_FAILED, "", problem)])
        if not found or any(alert.change.rule == "peer-down" and not alert.undone for alert in writer.open_alerts()):
            return
        known, incident = self._store.alerts.find(agent.id, found[0]), self._incidents.get(credential)
        if known and known.closed_at is None:
            if incident and known.incident_id == incident.id:
                return
            self._release(writer, CREDENTIAL_FAILED)  # it has been given another credential
        incident = self._join(since, agent, known, found[0], credential)
        incident.notes["cause"] = problem
        writer.report(found[0], incident_id=incident.id)

    def expiring(self, writer: AlertWriter, agent: Agent, certificate: Certificate | None, overdue: Overdue) -> None:
        """A certificate is overdue for renewal, or none is any longer. A peer's servers may each have their own."""
        warnings = [_warning(certificate, overdue)] if certificate and overdue else []
        found = self._policy.then(agent.settings.policy).alerting(warnings)
        if not (found and certificate):
            self._release(writer, CERTIFICATE_EXPIRING)
            return
        known, incident_id = self._store.alerts.find(agent.id, found[0]), None
        if known and known.closed_at is None and not known.undone:  # another overdue one is no news
            known.change = replace(known.change, after=found[0].after)
            self._store.alerts.save(known)
        else:
            incident_id = self._join_if_shared(agent, known, found[0], certificate.digest)
        writer.report(found[0], incident_id=incident_id)

    def _join_if_shared(self, agent: Agent, known: Alert | None, found: Change, digest: str) -> int | None:
        incidents, shared = Incidents(self._store.database), f"the certificate {digest[:16]}"
        if shared in self._incidents:
            return self._join(self._now, agent, known, found, shared).id
        many = incidents.sharing_certificate(digest, PEERS_IN_AN_INCIDENT) >= PEERS_IN_AN_INCIDENT
        if not (many or self._just_left(agent, known)):
            return None
        incident = self._join(self._now, agent, known, found, shared)
        incidents.gather_earlier(incident.id, CERTIFICATE_EXPIRING, digest)
        return incident.id

    def _just_left(self, agent: Agent, before: Alert | None) -> int | None:
        """The incident that the peer was in a short while ago."""
        calm = CALM_INTERVALS * agent.settings.interval
        return before.incident_id if before and self._now - (before.closed_at or 0) < calm else None

    def _join(self, since: float, agent: Agent, before: Alert | None, about: Change, shared: str = "") -> Alert:
        """The open incident. Without a `shared` cause, it is news again if this peer fell in a later wave."""
        window, calm = (intervals * agent.settings.interval for intervals in (_INTERVALS_IN_A_WAVE, CALM_INTERVALS))
        just_left = self._just_left(agent, before)
        wave = {"wave": since, "window": window, "unannounced": True}
        incident = self._incidents.get(shared)
        repeats = incident and incident.flapping and just_left in (incident.id, incident.notes["follows"])
        if not incident:
            notes = wave | {"shared": shared, "cause": about.summary}
            incident = Alert(0, None, "", about, notes=notes, opened_at=self._now)
            self._store.alerts.save(incident)
        elif not repeats and (incident.undone or (not shared and since > incident.notes["wave"] + window)):
            incident.notes.update(wave)
        if just_left:
            if not incident.flapping:
                incident.flapping, incident.notes["follows"] = True, just_left
            incident.notes.update(calm=calm, turned_at=self._now)
        incident.undone, self._incidents[shared] = False, incident
        self._changed.add(incident.id)
        return incident

    def _many_fail_near(self, since: float, agent: Agent) -> bool:
        window = agent.settings.interval * (1 + JITTER)
        return (
            Incidents(self._store.database).failing_around(since, window, PEERS_IN_AN_INCIDENT) >= PEERS_IN_AN_INCIDENT
        )

    def recovered(self, writer: AlertWriter) -> None:
        self._release(writer, "peer-down", CREDENTIAL_FAILED)

    def _release(self, writer: AlertWriter, *rules: str) -> None:
        for alert in writer.open_alerts():
            if alert.change.rule in rules:
                writer.resolve(alert)
                self._recovering.add(alert.incident_id)

    def members_left(self) -> None:
        """Peers were removed or paused. An incident that this empties is over, though nothing has recovered."""
        for incident in self._incidents.values():
            if Incidents(self._store.database).has_members(incident.id):
                self._note(incident, recovering=False)
            elif not incident.undone:
                writer = AlertWriter(self._store, None, self._now)
                writer.close(incident, UNDONE, "its peers were paused or removed")
                writer.finish(incident.notes.get("labels", ()))
        self._store.database.after_commit(partial(review_incident, self._store))

    def finish(self) -> None:
        for incident in self._incidents.values():
            if incident.id in self._changed | self._recovering:
                self._note(incident, recovering=incident.id in self._recovering)

    def _note(self, incident: Alert, *, recovering: bool) -> None:
        notes = incident.notes
        if recovering:
            notes["turned_at"] = self._now
        if Incidents(self._store.database).has_members(incident.id):
            notes["changes"] = notes.get("changes", 0) + 1
            if recovering:
                notes["last_recovery"] = notes["changes"]
            self._store.alerts.save(incident)
        else:
            _end(self._store, incident, self._now)


def _end(store: Store, incident: Alert, now: float) -> None:
    writer = AlertWriter(store, None, now)
    over = _ENDS[incident.change.rule].format(_shared_cause(incident))
    if incident.notes.pop("outlasted", False):
        over += ", or have alerts of their own"
    incident.change = replace(incident.change, summary=over)
    if "labels" not in incident.notes:  # it was over before it could be announced, so there is no message to take back
        writer.close(incident, UNDONE)
    elif incident.flapping:
        incident.undone = True
        store.alerts.save(incident)
    else:
        writer.settle(incident)
    writer.finish(incident.notes.get("labels", ()))


def _has_calmed(incident: Alert, now: float) -> bool:
    return incident.flapping and now > incident.notes["turned_at"] + incident.notes["calm"]


def _stop_flapping(store: Store, shared: str) -> None:
    with store.transaction():
        if (incident := _open_incidents(store).get(shared)) and _has_calmed(incident, store.now()):
            incident.flapping = False
            if incident.undone:
                _end(store, incident, store.now())
            else:
                store.alerts.save(incident)
                AlertWriter(store, None, store.now()).finish()


def _concerns_others(store: Store, incident: Alert, extent: Extent) -> bool:
    """A peer that is polled less often joins late. Its callers, and the channels for its labels, have yet to hear."""
    told = set(incident.notes.get("labels", ()))
    return not set(extent.affects) <= set(incident.affects) or any(
        told.isdisjoint(channel.labels) and set(channel.labels) & set(extent.labels)
        for channel in store.outbox.channels()
    )


def review_incident(store: Store) -> None:
    """Bring the open incidents up to date, and announce those that are news. Call this outside a transaction."""
    for shared, seen in _open_incidents(store).items():
        if not seen.undone and not Incidents(store.database).has_members(seen.id):
            _end_if_empty(store, shared)
        elif not seen.undone and seen.notes.get("reviewed", 0) != seen.notes.get("changes", 0):
            _review_members(store, seen)
        if _has_calmed(seen, store.now()):
            _stop_flapping(store, shared)


def _end_if_empty(store: Store, shared: str) -> None:
    """Its last member's alert was closed by something other than a recovery, such as an accept."""
    with store.transaction():
        incident = _open_incidents(store).get(shared)
        if incident and not incident.undone and not Incidents(store.database).has_members(incident.id):
            _end(store, incident, store.now())


def _review_members(store: Store, seen: Alert) -> None:
    if seen.notes.get("last_recovery", 0) > seen.notes.get("reviewed", 0):
        store.polls.hasten_failing(store.now())
    incidents = Incidents(store.database)
    shared = _shared_cause(seen)
    if seen.change.rule == CERTIFICATE_EXPIRING:
        extent = incidents.extent_of_certificate(seen.id)
    elif shared:
        extent = incidents.extent_of_credential(seen.id, shared)
    else:
        extent = incidents.extent(seen.id, seen.notes["wave"], seen.notes.get("window", 0))
    with store.transaction():
        incident = _open_incidents(store).get(shared)
        if not incident or incident.undone or (incident.id, incident.notes["wave"]) != (seen.id, seen.notes["wave"]):
            return
        notes, writer = incident.notes, AlertWriter(store, None, store.now())
        news = notes.pop("unannounced", False) or _concerns_others(store, incident, extent)
        notes.update(reviewed=seen.notes["changes"], labels=sorted({*notes.get("labels", ()), *extent.labels}))
        incident.affects = sorted({*incident.affects, *extent.affects})
        incident.change = _described(incident, extent)
        if news:
            writer.renew(incident)
        store.alerts.save(incident)
        writer.finish(notes["labels"])
