"""Bringing a peer's open alerts in line with what is true of its card."""

from collections.abc import Callable

from cardwatch.cards.model import Card
from cardwatch.changes.change import change
from cardwatch.store import Store
from cardwatch.store.alerts import Alert
from cardwatch.times import DAY, parse_date
from cardwatch.watch.desk import AlertDesk
from cardwatch.watch.judge import POLLING_RULES, Judgement

LONGEST_WITHDRAWAL = 7 * DAY
# A card is restored a moment after its stated end and is seen a poll later; that is no overstay.
_INTERVALS_OF_GRACE = 2


def _withdrawal_ends(card: Card, since: float, interval: float) -> float:
    stated = parse_date(card.availability.until)
    return since + LONGEST_WITHDRAWAL if stated is None else stated + _INTERVALS_OF_GRACE * interval


def reconcile(
    desk: AlertDesk, judgement: Judgement, revision: int, interval: float, now: float, ended: Callable[[Alert], None]
) -> None:
    """Report every finding, and hand each open alert that is no longer true to `ended`."""
    card = judgement.snapshot.card
    before = {alert.change.key: alert for alert in desk.open_alerts()}
    for finding in judgement.findings:
        known, due = before.pop(finding.change.key, None), None
        if finding.change.rule == "skill-withdrawn":
            due = _withdrawal_ends(card, known.opened_at if known else now, interval)
            if known and known.due is None and due <= now:  # its overstay has been reported already
                before.pop(("withdrawal-overdue", finding.change.path), None)
                due = None
        desk.report(finding.change, (finding.from_revision, revision), notes=finding.notes, due=due)
    for alert in before.values():
        if alert.change.rule not in POLLING_RULES:
            ended(alert)


def run_timers(store: Store, now: float) -> None:
    """What time alone changes: a withdrawal overstays, or replicas have agreed for long enough."""
    if not store.alerts.timed_out(now):
        return
    with store.transaction():
        by_agent: dict[int, list[Alert]] = {}
        for alert in store.alerts.timed_out(now):
            by_agent.setdefault(alert.agent_id or 0, []).append(alert)
        for agent_id, alerts in by_agent.items():
            desk = AlertDesk(store, store.agents.by_id(agent_id), now)
            for alert in alerts:
                if alert.undone:
                    desk.settle(alert)
                    continue
                alert.due = None
                store.alerts.save(alert)
                skill = alert.change.skills[0]
                desk.report(
                    change(
                        "withdrawal-overdue",
                        alert.change.path,
                        f"skill {skill} is still withdrawn, past its end",
                        skill,
                    )
                )
            desk.finish()
