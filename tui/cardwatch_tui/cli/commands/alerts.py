"""Commands for reviewing alerts."""

from typing import Annotated

import typer

from cardwatch.model import Explanation, NeedsSecurityConfirmation, split_revision
from cardwatch.registry import Registry
from cardwatch.text import brief, plural
from cardwatch.times import format_duration, parse_duration, rough_duration
from cardwatch_tui.cli.base import AsJson, Note, argument, ask, open_registry, option
from cardwatch_tui.cli.output import BOLD, remark, say, say_changes, say_json, say_lines, say_table
from cardwatch_tui.reports import alert_markdown
from cardwatch_tui.steps import for_commands
from cardwatch_tui.wording import added_words

Ids = Annotated[list[int], argument("ID...", "Alert ids, as `cardwatch alerts` lists them.")]


def alerts(
    everything: Annotated[bool, option("Also snoozed and closed alerts.", "--all")] = False, as_json: AsJson = False
) -> None:
    """List the open alerts, worst first. Exits 1 if there are any."""
    with open_registry() as registry:
        found, now = registry.alerts.inbox(everything=everything), registry.now()
    if as_json:
        say_json(alert.to_json(now) for alert in found)
    elif found:
        rows = (
            (
                a.id,
                a.change.level,
                a.agent,
                a.state(now),
                rough_duration(now - a.opened_at),
                ", ".join(a.affects),
                a.change.summary,
            )
            for a in found
        )
        say_table(("ID", "LEVEL", "AGENT", "STATE", "AGE", "HITS", "CHANGE"), rows, spare=("AGE",))
    else:
        remark("no open alerts")
    raise typer.Exit(int(any(alert.closed_at is None for alert in found)))


def _say_explanation(explanation: Explanation, now: float) -> None:
    alert = explanation.alert
    say(f"{alert.agent or 'incident'}: {alert.change.summary}", style=BOLD)
    facts = [
        ("state", alert.state(now)),
        ("revisions", explanation.revision and f"{explanation.from_revision or 'none'} -> {explanation.revision}"),
        ("added", added_words(alert.change)),
        ("hits", ", ".join(alert.affects)),
        *(
            ("fails", f"{each['agent']}: {brief(each['sample'])}: {each['cause']}")
            for each in alert.notes.get("failing_samples", ())
        ),
        *(("instead", f"{hit.agent}: {hit.id}") for hit in explanation.alternatives),
        *(("peer", f"{member.agent}: {member.change.summary}") for member in explanation.members),
        ("next", for_commands(explanation.problem) if explanation.problem and explanation.problem.steps else ""),
        ("note", alert.note),
    ]
    say_table((), (fact for fact in facts if fact[1]), indent="  ")
    say()
    say_changes(explanation.changes)


def explain(
    alert_id: Annotated[int, argument("ID", "An alert id.")],
    markdown: Annotated[bool, option("Print Markdown to send to the peer's team.", "--markdown")] = False,
    as_json: AsJson = False,
) -> None:
    """Show an alert in full. That is its changes, witness and failing samples, and other peers that would take them."""
    with open_registry() as registry:
        explanation, now = registry.alerts.explain(alert_id), registry.now()
    if as_json:
        context = {
            "changes": [each.to_json() for each in explanation.changes],
            "alternatives": [{"agent": hit.agent, "skill": hit.id} for hit in explanation.alternatives],
            "members": [member.agent for member in explanation.members],
        }
        say_json([explanation.alert.to_json(now) | context])
    elif markdown:
        say_lines(alert_markdown(explanation))
    else:
        _say_explanation(explanation, now)


def _say_answered(registry: Registry, ids: list[int], as_json: bool, done: str) -> None:
    if as_json:
        say_json(registry.alerts.get(id_).to_json(registry.now()) for id_ in ids)
    remark(done)


def ack(ids: Ids, note: Note = "", as_json: AsJson = False) -> None:
    """Mark alerts as seen. They stay listed until they are accepted or undone."""
    with open_registry() as registry:
        registry.alerts.acknowledge(ids, note)
        _say_answered(registry, ids, as_json, f"acknowledged {plural(len(ids), 'alert')}")


def snooze(
    ids: Ids,
    duration: Annotated[str, option("For how long (default 1h).", "--for", metavar="DURATION")] = "1h",
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Hide alerts for a while. A new value brings one back at once."""
    seconds = parse_duration(duration)
    with open_registry() as registry:
        registry.alerts.snooze(ids, seconds, note)
        _say_answered(registry, ids, as_json, f"snoozed {plural(len(ids), 'alert')} for {format_duration(seconds)}")


def accept(
    spec: Annotated[str, argument("NAME[@REV]", "The peer, and the revision (default: the current one).", names=True)],
    note: Note = "",
    security: Annotated[bool, option("Confirm that its security changes are accepted too.", "--security")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a revision the baseline, and close the alerts it covers."""
    name, revision = split_revision(spec)
    with open_registry() as registry:
        # Fixed now, so that a revision that arrives while the question is open is not accepted with it.
        revision = revision or registry.agents.get(name).revision
        try:
            number, closed = registry.alerts.accept(name, revision, note, security=security)
        except NeedsSecurityConfirmation as confirmation:
            if not ask(f"Security: {'; '.join(confirmation.summaries)}. Accept?"):
                raise
            number, closed = registry.alerts.accept(name, revision, note, security=True)
        still_open, now = registry.agents.get(name).alert_count, registry.now()
    closed = sorted(closed, key=lambda alert: alert.change.level.rank)
    if as_json:
        named = [alert.to_json(now) for alert in closed]
        ids = [alert.id for alert in closed]
        say_json([{"name": name, "baseline": number, "closed": ids, "closed_alerts": named, "open": still_open}])
    else:
        say(f"{name}@{number} is the baseline; {plural(len(closed), 'alert')} closed, {still_open} still open")
        say_table((), ((a.id, a.change.level, a.change.rule, a.change.summary) for a in closed), indent="  ")
