"""Reading and answering alerts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from cardwatch.changes.change import Change
from cardwatch.changes.compare import compare_content, ranked
from cardwatch.changes.groups import grouped
from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Note, See
from cardwatch.operations.context import Operations
from cardwatch.operations.owned import Owned
from cardwatch.store.agents import OWNED, Agent
from cardwatch.store.alerts import UNDONE, Alert
from cardwatch.store.skills import SkillHit
from cardwatch.system.users import operator
from cardwatch.watch.accept import accept
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.findings import POLLING_RULES

_CANDIDATES = 40
_ALTERNATIVES = 5
_SECONDS_FOR_ALTERNATIVES = 3.0
_Compared = tuple[Snapshot | None, Snapshot | None, list[Change]]


@dataclass(frozen=True)
class Explanation:
    """An alert with its context. Accepting from it should name `revision`, the one that was shown."""

    alert: Alert
    from_revision: int | None = None
    revision: int | None = None
    old: Snapshot | None = None
    new: Snapshot | None = None
    changes: list[Change] = field(default_factory=list)  # all between the two, worst first
    alternatives: list[SkillHit] = field(default_factory=list)  # other peers' skills that take the failing samples
    members: list[Alert] = field(default_factory=list)  # of an incident
    member_count: int = 0  # including those that were left out
    problem: Note | None = None  # why the peer's polls fail, with what a person can do about it


class Alerts(Operations):
    _last_compared: tuple[object, _Compared] | None = None

    def inbox(self, *, everything: bool = False) -> list[Alert]:
        """Open alerts that are not snoozed, worst first; or every alert there has been."""
        return self._store.alerts.inbox(self._store.now(), everything=everything)

    def of(self, name: str) -> list[Alert]:
        """One agent's open alerts, worst first."""
        found = self._store.alerts.open_for(self._store.agents.get(name).id)
        return sorted(found, key=lambda alert: alert.change.level.rank)

    def counts(self) -> dict[Level, int]:
        return self._store.alerts.counts(self._store.now())

    def get(self, id_: int) -> Alert:
        alert = self._store.alerts.by_id(id_)
        if alert is None:
            raise CardwatchError(f"no alert {id_} in {self._context.home.path}", See("alerts"))
        return alert

    def acknowledge(self, ids: Sequence[int], note: str = "") -> None:
        """Mark as seen. An undone security alert was waiting only for that."""
        with self._store.transaction():
            now = self._store.now()
            for writer, alerts in self._answering(ids, now):
                for alert in alerts:
                    alert.acknowledged_at, alert.note = now, note or alert.note
                writer.acknowledged(alerts, note)
                self._save(writer, alerts)

    def snooze(self, ids: Sequence[int], seconds: float, note: str = "") -> None:
        with self._store.transaction():
            now = self._store.now()
            for writer, alerts in self._answering(ids, now):
                for alert in alerts:
                    if alert.change.level == Level.SECURITY and not alert.acknowledged_at:
                        alert.acknowledged_at = now
                    alert.snoozed_until, alert.note = now + seconds, note or alert.note
                writer.snoozed(alerts, note)
                self._save(writer, alerts)

    def _answering(self, ids: Sequence[int], now: float) -> list[tuple[AlertWriter, list[Alert]]]:
        """These open alerts by agent, so that a channel gets one message for each agent."""
        store, actor = self._store, operator()
        by_agent: dict[int, list[Alert]] = {}
        found = {alert.id: alert for alert in store.alerts.by_ids(ids)}
        for id_ in dict.fromkeys(ids):
            alert = found.get(id_) or self.get(id_)
            if alert.closed_at is not None:
                raise CardwatchError(f"alert {id_} is already closed ({alert.outcome})", See("alerts"))
            by_agent.setdefault(alert.agent_id or 0, []).append(alert)
        return [(AlertWriter(store, store.agents.by_id(id_), now, actor), alerts) for id_, alerts in by_agent.items()]

    def _save(self, writer: AlertWriter, alerts: list[Alert]) -> None:
        self._store.alerts.save_answers(alerts)
        for alert in alerts:
            if alert.undone and not alert.flapping:
                writer.close(alert, UNDONE)
        writer.finish()

    def accept(
        self, name: str, revision: int | None = None, note: str = "", *, security: bool = False
    ) -> tuple[int, list[Alert]]:
        """Move the baseline. Raises NeedsSecurityConfirmation unless `security` confirms any security change."""
        self._store.database.ensure_writable()
        if self._store.agents.get(name).kind == OWNED:
            return Owned(self._context).accept(name, note)
        return accept(self._store, self._context.prover, self._context.config.policy, name, revision, note, security)

    def explain(self, id_: int, *, most_members: int | None = None) -> Explanation:
        store, alert = self._store, self.get(id_)
        agent = store.agents.by_id(alert.agent_id or 0)
        if agent is None or alert.to_revision is None:
            members, count = store.alerts.members(alert.id, most_members), store.alerts.member_count(alert.id)
            failing = alert.change.rule in POLLING_RULES and alert.closed_at is None
            problem = agent.problem_note if agent and agent.problem and failing else None
            return Explanation(alert, changes=[alert.change], members=members, member_count=count, problem=problem)
        still_true = alert.closed_at is None and not alert.undone
        revision = (agent.revision if still_true else None) or alert.to_revision
        old, new, between = self._compared(agent, alert.from_revision, revision)
        others = (each.change for each in store.alerts.open_for(agent.id) if still_true and not each.undone)
        changes = [alert.change, *(each for each in others if each.rule not in POLLING_RULES)]
        changes = grouped(ranked(changes + between))
        return Explanation(alert, alert.from_revision, revision, old, new, changes, self.alternatives(alert))

    def _compared(self, agent: Agent, *numbers: int | None) -> _Compared:
        """The last comparison is kept, since a person steps through the alerts of one revision."""
        key, last = (agent.id, agent.stored_settings, numbers), self._last_compared
        if last and last[0] == key:
            return last[1]
        old, new = (self._store.revisions.load(agent.id, number or 0) for number in numbers)
        policy = self._context.config.policy.then(agent.settings.policy)
        changes = compare_content(old, new, self._context.prover, policy) if old and new else []
        if not any(each.unfinished for each in changes):
            self._last_compared = key, (old, new, changes)
        return old, new, changes

    def alternatives(self, alert: Alert) -> list[SkillHit]:
        """Other peers' skills whose input schema accepts every sample that this alert makes fail."""
        samples = [failing["sample"] for failing in alert.notes.get("failing_samples", ())]
        if not samples:
            return []
        words = [*alert.change.skills, *(key for sample in samples if isinstance(sample, dict) for key in sample)]
        deadline = time.monotonic() + _SECONDS_FOR_ALTERNATIVES
        found: list[SkillHit] = []
        for hit in self._store.skills.resembling(words, alert.agent_id or 0, _CANDIDATES):
            if len(found) == _ALTERNATIVES or time.monotonic() > deadline:
                break
            if self._accepts(hit, samples):
                found.append(hit)
        return found

    def _accepts(self, hit: SkillHit, samples: list[object]) -> bool:
        agent = self._store.agents.find(hit.agent)
        snapshot = self._store.revisions.load(agent.id, agent.revision or 0) if agent else None
        skill = snapshot.card.skills_by_id.get(hit.id) if snapshot else None
        if not (agent and snapshot and skill) or agent.worst_level == Level.SECURITY:
            return False
        schema, missing = snapshot.resolve(skill.input_schema)
        # An open object accepts anything, so a skill counts only if it declares an argument that the samples use.
        declared = schema.get("properties") if isinstance(schema, dict) else None
        related = all(not isinstance(each, dict) or not each or each.keys() & set(declared or ()) for each in samples)
        return bool(related) and not missing and not any(self._context.prover.rejections(schema, samples))
