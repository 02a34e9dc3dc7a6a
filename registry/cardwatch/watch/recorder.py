"""The last step of a poll. A revision, its alerts, its notifications and its ETag go in together or not at all."""

from collections.abc import Sequence

from cardwatch.changes.change import change
from cardwatch.changes.policy import Policy
from cardwatch.errors import CardwatchError, Note
from cardwatch.net.failures import NO_TOKEN, FetchError
from cardwatch.store import Store
from cardwatch.store.agents import ENDPOINT_DOWN, Agent, one_line
from cardwatch.store.polls import FAILED, Target
from cardwatch.store.revisions import Retention
from cardwatch.system.log import emit
from cardwatch.trust.verdict import Trust
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.assess import Assessment
from cardwatch.watch.endpoint_alerts import EndpointOutages, failures_after, mirror_extended
from cardwatch.watch.pacing import POLLS_UNTIL_DOWN, delay_after
from cardwatch.watch.reconcile import reconcile
from cardwatch.watch.results import Answer, Assessed, PollResult, Unchanged


def _copy_age(target: Target, answer: Answer) -> int:
    """An age that only grows is stored again each time that it has doubled."""
    return target.copy_age if target.copy_age <= answer.copy_age < 2 * target.copy_age else answer.copy_age


def _has_same_certificate(target: Target, answer: Answer) -> bool:
    digest = answer.certificate.digest if answer.certificate else ""
    return digest == target.certificate and answer.certificate_overdue == target.certificate_overdue


def _is_uneventful(target: Target, answer: Answer) -> bool:
    failing = answer.link_problems or answer.extended_failure or answer.probe_failure
    failed = target.failures or target.extended_failures or target.probe_failures
    as_before = _copy_age(target, answer) == target.copy_age and _has_same_certificate(target, answer)
    return as_before and not (failing or failed)


def record(store: Store, policy: Policy, results: Sequence[PollResult]) -> list[PollResult]:
    """Commit a batch. Returns the results with news that were dropped because their peer had moved on."""
    with store.transaction():
        now, rows, eventful = store.now(), [], []
        for result in results:
            target, started, found = result.target, result.started, result.found
            if isinstance(found, Unchanged) and _is_uneventful(target, found.answer):
                milliseconds, etag, modified = found.answer[:3]
                due = started + delay_after(target.interval)
                rows.append((due, started, etag, modified, milliseconds, target.id, target.generation, started, now))
            else:
                eventful.append(result)
        store.polls.record_unchanged(rows)
        if not eventful:
            return []
        recorder = _Recorder(store, policy, now)
        dropped = [result for result in eventful if not recorder.record(result)]
        recorder.outages.finish()
        return dropped


class _Recorder:
    def __init__(self, store: Store, policy: Policy, now: float) -> None:
        self._store, self._policy, self._now = store, policy, now
        self.outages = EndpointOutages(store, policy, now)

    def record(self, result: PollResult) -> bool:
        target, found, polls = result.target, result.found, self._store.polls
        if not isinstance(found, FetchError):
            due, milliseconds = result.started + delay_after(target.interval), found.answer.milliseconds
        elif found.ours:
            self._postpone(target)
            return True
        else:
            due, milliseconds = self._now + delay_after(target.interval, target.failures + 1, found.retry_after), FAILED
        if not polls.claim(target, result.started, self._now, due, milliseconds):
            return False
        agent = self._store.agents.by_id(target.id)
        assert agent
        writer = AlertWriter(self._store, agent, self._now)
        if isinstance(found, FetchError):
            self._failed(writer, agent, result, found)
        else:
            self._succeeded(writer, agent, target, found)
            self._endpoint_alerts(writer, agent, result, found.answer)
        writer.finish()
        return True

    def _postpone(self, target: Target) -> None:
        agent = self._store.agents.by_id(target.id)
        if agent and not agent.settings.paused:
            self._store.polls.update(agent.id, due=self._now + delay_after(target.interval))

    def _log(self, event: str, *, fault: bool = False, **fields: object) -> None:
        self._store.database.after_commit(lambda: emit(event, fault=fault, **fields))

    def _failed(self, writer: AlertWriter, agent: Agent, result: PollResult, failure: FetchError) -> None:
        target, problem = result.target, one_line(str(failure), 2000)
        # Polls that never reached the peer do not count against it. Their alert stays open meanwhile.
        unwatched = target.failures >= POLLS_UNTIL_DOWN and NO_TOKEN in agent.problem
        failures = 1 if unwatched and not failure.credential else target.failures + 1
        began = target.failing_since if failures > 1 else None
        since = (began or result.started) if agent.revision else None
        self._store.polls.update(agent.id, failures=failures, failing_since=since)
        self._store.agents.set_status(agent.id, failure.status, failure.note)
        if failure.status != agent.status:
            self._log("poll-failed", fault=True, agent=agent.name, status=failure.status, cause=problem)
        if since and failures >= POLLS_UNTIL_DOWN:
            self.outages.failed(writer, agent, since, problem, failure.credential)

    def _succeeded(self, writer: AlertWriter, agent: Agent, target: Target, found: Unchanged | Assessed) -> None:
        answer, problems = found.answer, found.answer.link_problems
        # An upgrade may find fault with a card that was there all along. That is listed, but it is not news.
        upgrade = isinstance(found, Assessed) and found.assessment.same_card and not target.assessed_under
        earlier = writer.open_alerts() if upgrade else []
        link_failures = max(target.link_failures + 1, POLLS_UNTIL_DOWN if upgrade else 0) if problems else 0
        self._store.polls.update(
            agent.id,
            failures=0,
            failing_since=None,
            link_failures=link_failures,
            etag=answer.etag,
            modified=answer.modified,
        )
        if isinstance(found, Assessed):
            self._store_assessed(writer, agent, target, found)
        state: dict[str, object] = {"copy_age": _copy_age(target, answer)}
        if problems or target.link_failures:
            state["trust"] = self._link_alerts(writer, agent, problems, link_failures)
        failure = answer.probe_failure or answer.extended_failure
        notes = [*([failure.note] if failure else []), *problems.values()]
        status = ENDPOINT_DOWN if answer.probe_failure and not answer.probe_failure.credential else "ok"
        self._store.agents.set_status(agent.id, status, CardwatchError.of(notes).note, **state)
        if upgrade:
            writer.restated(earlier)
        self._note_certificate(writer, agent, target, answer)
        if target.failures:
            self.outages.recovered(writer)
            self._log("poll-recovered", agent=agent.name)

    def _note_certificate(self, writer: AlertWriter, agent: Agent, target: Target, answer: Answer) -> None:
        certificate, overdue = answer.certificate, answer.certificate_overdue
        if overdue and not certificate:
            return
        if not _has_same_certificate(target, answer):
            digest, expires = (certificate.digest, certificate.expires) if certificate else ("", None)
            self._store.polls.update(agent.id, certificate=digest, certificate_overdue=int(overdue))
            self._store.agents.update(agent.id, certificate_expires=expires)
        if overdue or target.certificate_overdue:
            self.outages.expiring(writer, agent, certificate, overdue)

    def _endpoint_alerts(self, writer: AlertWriter, agent: Agent, result: PollResult, answer: Answer) -> None:
        target = result.target
        probes, fetches = failures_after(target, answer)
        if not (probes or fetches or target.probe_failures or target.extended_failures):
            return
        since = target.failing_since or result.started
        self._store.polls.update(
            agent.id, probe_failures=probes, extended_failures=fetches, failing_since=since if probes else None
        )
        self.outages.asked(writer, agent, since, answer, fetches)
        self.outages.probed(writer, agent, since, answer.probe_failure, probes)
        mirror_extended(writer, self._policy.then(agent.settings.policy), answer.extended_failure, fetches)

    def _link_alerts(self, writer: AlertWriter, agent: Agent, problems: dict[str, Note], failures: int) -> Trust:
        policy = self._policy.then(agent.settings.policy)
        for rule in ("schema-unreachable", "keys-unreachable"):
            due = rule in problems and failures >= POLLS_UNTIL_DOWN
            found = policy.alerting([change(rule, "", problems[rule].text)] if due else [])
            writer.mirror(rule, found[0] if found else None)
        verdict = self._store.revisions.current_verdict(agent.id)
        # The last good keys still verify the card, but we cannot tell whether they have been revoked.
        return Trust.KEYS_UNREACHABLE if "keys-unreachable" in problems and verdict.holds else verdict.trust

    def _store_assessed(self, writer: AlertWriter, agent: Agent, target: Target, found: Assessed) -> None:
        store, assessment = self._store, found.assessment
        number = self._store_revision(agent, assessment)
        if number != agent.revision:
            store.skills.index(agent.id, agent.name, assessment.snapshot.card)
        baseline = number if assessment.becomes_baseline else agent.baseline
        store.agents.show_card(
            agent.id,
            assessment.snapshot,
            revision=number,
            baseline=baseline,
            approved=agent.approved or baseline,
            changed_at=agent.changed_at if number == agent.revision else self._now,
        )
        store.agents.remember(agent.id, assessment.memory)
        store.polls.update(
            agent.id,
            **found.position._asdict(),
            assessed_under=target.assessed_under if assessment.interim else found.standard,
            unfinished=_unfinished_in_a_row(target, assessment),
        )
        reconcile(writer, assessment, number, agent.settings.interval, self._now, writer.resolve)
        if assessment.entry.existing is None and assessment.entry.retention != Retention.ALWAYS:
            store.alerts.prune(agent.id)
            store.revisions.prune(agent.id, assessment.entry.retention)

    def _store_revision(self, agent: Agent, assessment: Assessment) -> int:
        revisions, entry = self._store.revisions, assessment.entry
        if entry.existing is None:
            facts = entry.level, entry.summary, entry.identity, entry.retention
            number = revisions.add(agent.id, assessment.snapshot, self._now, *facts)
            self._log("revision", agent=agent.name, number=number, level=entry.level or "none", summary=entry.summary)
            return number
        if entry.level and entry.existing == agent.revision and not assessment.same_card:
            revisions.reclassify(agent.id, entry.existing, entry.level, entry.summary, entry.retention)
        return entry.existing


def _unfinished_in_a_row(target: Target, assessment: Assessment) -> int:
    if not assessment.unfinished:
        return 0
    return (target.unfinished if assessment.same_card else 0) + 1
