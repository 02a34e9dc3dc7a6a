"""A peer that breaks one more thing at each poll. Every break has its alert at once, but they share their messages.

From the fourth such poll of one rule, alerts are held. They are sent when the run has doubled in length, when it has
paused for three intervals, when one of them has waited for thirty, or when one is of particular concern to an agent
of ours.
"""

from collections import defaultdict
from collections.abc import Sequence

from cardwatch.changes.needs import Need
from cardwatch.changes.rules import Level
from cardwatch.store import Store
from cardwatch.store.agents import Agent
from cardwatch.store.alerts import Alert
from cardwatch.watch.findings import is_joined
from cardwatch.watch.flapping import CALM_INTERVALS

POLLS_IN_A_RUN = 3
_INTERVALS_HELD = 3
_MOST_INTERVALS_HELD = 30  # a run whose other breaks come and go never doubles


def _runs(alerts: Sequence[Alert]) -> dict[tuple[str, int | None], list[Alert]]:
    """Those that may be held, by rule and by the revision that they are a change to."""
    runs = defaultdict(list)
    for alert in alerts:
        if alert.to_revision and alert.change.level != Level.SECURITY and not (alert.flapping or is_joined(alert)):
            runs[alert.change.rule, alert.from_revision].append(alert)
    return runs


def _polls(alerts: Sequence[Alert], since: float = 0) -> int:
    return len({alert.opened_at for alert in alerts if alert.opened_at > since})


def _cannot_wait(alert: Alert, told: Sequence[Alert], needs: Sequence[Need]) -> bool:
    named = any(need.skill in alert.change.skills for need in needs)
    return named or not set(alert.affects) <= {name for each in told for name in each.affects}


def _may_wait(fresh: Sequence[Alert], earlier: Sequence[Alert], needs: Sequence[Need], since: float) -> bool:
    told = [alert for alert in earlier if not alert.calm_at]
    has_doubled = _polls(earlier) + 1 >= 2 * _polls(told)
    urgent = any(_cannot_wait(alert, told, needs) for alert in fresh)
    return _polls(earlier, since) >= POLLS_IN_A_RUN and not (has_doubled or urgent)


def to_send(store: Store, agent: Agent, needs: Sequence[Need], opened: list[Alert], now: float) -> list[Alert]:
    """What is sent now, of the alerts that opened and of those that were held. The others get a time to be sent."""
    interval, sent = agent.settings.interval, {alert.id: alert for alert in opened}
    earlier = _runs([alert for alert in store.alerts.open_for(agent.id) if alert.id not in sent])
    for run, fresh in _runs([alert for alert in opened if alert.opened_at == now and not alert.sent_to]).items():
        held = [alert for alert in earlier[run] if alert.calm_at]
        overdue = any(now - alert.opened_at >= _MOST_INTERVALS_HELD * interval for alert in held)
        if not overdue and _may_wait(fresh, earlier[run], needs, now - CALM_INTERVALS * interval):
            for alert in (*held, *fresh):
                sent.pop(alert.id, None)
                alert.calm_at = now + _INTERVALS_HELD * interval
                store.alerts.save(alert)
        else:
            for alert in held:
                sent[alert.id], alert.calm_at = alert, None
                store.alerts.save(alert)
    return list(sent.values())
