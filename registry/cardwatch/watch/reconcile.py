"""Bringing a peer's open alerts in line with what is true of its card, and with the time."""

from collections.abc import Callable

from cardwatch.cards.model import Card
from cardwatch.store import Store
from cardwatch.store.alerts import REASSESSED, REPLACED, Alert
from cardwatch.store.engine_status import note_polls
from cardwatch.times import DAY, parse_date
from cardwatch.watch.alert_writer import AlertWriter
from cardwatch.watch.assess import Assessment
from cardwatch.watch.findings import POLLING_RULES, WITHDRAWALS, is_joined, overstay

LONGEST_WITHDRAWAL = 7 * DAY
# A card is restored a moment after its stated end and is seen a poll later; that is no overstay.
_INTERVALS_OF_GRACE = 2
_TIMERS_IN_A_TRANSACTION = 50


def _withdrawal_ends(card: Card, since: float, interval: float) -> float:
    stated = parse_date(card.availability.until)
    return since + LONGEST_WITHDRAWAL if stated is None else stated + _INTERVALS_OF_GRACE * interval


def reconcile(
    writer: AlertWriter,
    assessment: Assessment,
    revision: int,
    interval: float,
    now: float,
    ended: Callable[[Alert], None],
) -> None:
    """Report every finding, and hand each open alert that is no longer true to `ended`."""
    before = {alert.change.key: alert for alert in writer.open_alerts()}
    fresh_rules = {each.change.rule for each in assessment.findings if each.change.key not in before}
    for finding in assessment.findings:
        known, due = before.pop(finding.change.key, None), None
        if finding.change.rule in WITHDRAWALS:
            due = _withdrawal_ends(assessment.snapshot.card, known.opened_at if known else now, interval)
            if known and not known.undone and known.due is None and due <= now:  # its overstay has been reported
                due = None
        revisions, unsettled = (finding.from_revision, revision), finding.notes.get("unsettled", False)
        writer.report(finding.change, revisions, notes=finding.notes, due=due, unsettled=unsettled)
    for alert in before.values():
        if outcome := _dismissal(alert, assessment, fresh_rules):
            writer.close(alert, outcome)
        elif alert.change.rule not in POLLING_RULES and not (assessment.interim and is_joined(alert)):
            ended(alert)


def _dismissal(alert: Alert, assessment: Assessment, fresh_rules: set[str]) -> str:
    """The outcome of an alert that closes without having been undone; empty for any other."""
    if not is_joined(alert):
        return assessment.dismissed.get(alert.change.key, "")
    if alert.change.rule in fresh_rules and not alert.flapping:
        return REPLACED
    unsure = assessment.interim or alert.notes.get("unfinished")
    return REASSESSED if assessment.same_card and not (unsure or alert.undone) else ""


def _has_successors(writer: AlertWriter, alert: Alert) -> bool:
    """Whether what a joined alert stood for may live on in alerts of its own."""
    return is_joined(alert) and any(
        each.change.rule == alert.change.rule and not each.undone for each in writer.open_alerts()
    )


def _time_out(store: Store, writer: AlertWriter, alert: Alert, now: float) -> None:
    if alert.undone and _has_successors(writer, alert):
        writer.close(alert, REPLACED)
    elif alert.calm_at is not None and alert.calm_at <= now and not alert.flapping:
        writer.release(alert)
    elif alert.calm_at is not None and alert.calm_at <= now:
        writer.calm(alert)
        if is_joined(alert):  # what it still stands for may now have alerts of its own
            store.polls.update(alert.agent_id or 0, unfinished=1)
    if alert.due is not None and alert.due <= now:
        alert.due = None
        store.alerts.save(alert)
        writer.report(overstay(alert.change))


def run_timers(store: Store, now: float) -> None:
    """What time alone changes: a withdrawal overstays, a flapping alert has calmed, or a held one is sent."""
    note_polls(store, now)
    while store.alerts.timed_out(now, 1):
        with store.transaction():
            by_agent: dict[int, list[Alert]] = {}
            for alert in store.alerts.timed_out(now, _TIMERS_IN_A_TRANSACTION):
                by_agent.setdefault(alert.agent_id or 0, []).append(alert)
            for agent_id, alerts in by_agent.items():
                writer = AlertWriter(store, store.agents.by_id(agent_id), now)
                for alert in alerts:
                    _time_out(store, writer, alert, now)
                writer.finish()
