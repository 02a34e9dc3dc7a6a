"""Classified changes, and the alerts that they open."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

from cardwatch.model import RULES, Alert, Change, Explanation
from cardwatch.text import brief, plural
from cardwatch_tui.drawing.alignment import Row
from cardwatch_tui.drawing.badges import age, badge, clock
from cardwatch_tui.drawing.diff import SIDE_BY_SIDE_FROM, diff_lines
from cardwatch_tui.drawing.document import json_lines
from cardwatch_tui.drawing.lines import BLANK, Layout, Line, beside, facts, fit, heading, prose, wrap
from cardwatch_tui.reports import listed_parts, witness_label
from cardwatch_tui.wording import added_words

_INDENT: Line = [("  ", "")]
_STORY_WIDTH = 60


def _part_lines(parts: Sequence[Change], width: int) -> Iterator[Line]:
    if parts[0].proved:
        yield from prose(f"Each with its witness, {witness_label(parts[0])}:", width, "warning", [("    ", "")])
    for part in parts:
        yield from wrap([(part.summary, "")], width, [("    - ", "muted")])
        if part.proved:
            yield from json_lines(part.witness, width, [("      ▏", "warning")])


def change_lines(changes: Sequence[Change], width: int) -> Iterator[Line]:
    """By level, each with the witness that proves it."""
    if not changes:
        yield [("No change of meaning.", "muted")]
    for level, group in groupby(changes, lambda each: each.level):
        yield badge(level)
        for each in group:
            yield from wrap([(each.summary, ""), ("  ", ""), (each.rule, "muted")], width, [("  • ", "muted")])
            if parts := listed_parts(each):
                yield from _part_lines(parts, width)
            elif each.proved:
                yield from prose(f"Witness, {witness_label(each)}:", width, "warning", [("    ", "")])
                yield from json_lines(each.witness, width, [("    ▏", "warning")])
            if words := added_words(each):
                yield from prose("All that was added:", width, "warning", [("    ", "")])
                yield from wrap([(words, "")], width, [("    ▏", "warning")], [("    ▏", "warning")])


def alert_lines(alerts: Sequence[Alert], width: int) -> Iterator[Line]:
    """By level, each with the agents of ours that it hits."""
    for level, group in groupby(alerts, lambda alert: alert.change.level):
        yield badge(level)
        for alert in group:
            hits = [(f"  hits {', '.join(alert.affects)}", "warning")] if alert.affects else []
            yield from wrap([(alert.change.summary, ""), *hits], width, [("  • ", "muted")])


def with_diff(story: Layout, note: str, rows: Sequence[Row], width: int, folded: bool) -> Iterator[Line]:
    """The diff goes beside the story where it can still be side by side itself, and otherwise below."""

    def diff(room: int) -> Iterator[Line]:
        return chain(heading("Diff", room, note), diff_lines(rows, room, folded=folded))

    if not rows:
        return iter(story(width))
    if width < _STORY_WIDTH + SIDE_BY_SIDE_FROM + 3:
        return chain(story(width), diff(width))
    left = max(_STORY_WIDTH, width * 3 // 8)
    return beside(story(left), islice(diff(width - left - 3), 1, None), left, [("   ", "")])


def _sending(failing: dict[str, Any]) -> str:
    to = f" to {failing['skill']}" if "skill" in failing else ""
    return f"{failing['agent']} sends {brief(failing['sample'], 200)}{to}"


def _story(explanation: Explanation, width: int) -> Iterator[Line]:
    alert, now = explanation.alert, time.time()
    rule, state = RULES.get(alert.change.rule), alert.state(now)
    if state == "snoozed":
        state += f" until {clock(alert.snoozed_until or now)}"
    yield from wrap([(alert.change.summary, "bold")], width, [*badge(alert.change.level), *_INDENT])
    yield from prose(rule.why if rule else "", width, "muted")
    yield BLANK
    yield from facts(
        [
            ("hits", [(", ".join(alert.affects), "warning bold")] if alert.affects else "no known need"),
            *(
                ("fails", [(f"{_sending(each)}: ", ""), (each["cause"], "error")])
                for each in alert.notes.get("failing_samples", ())
            ),
            *(("instead", f"{hit.agent} offers {hit.id}") for hit in explanation.alternatives),
            ("state", f"{state}; opened {clock(alert.opened_at)}"),
            ("note", alert.note),
        ],
        width,
        9,
    )
    if explanation.members:
        yield from heading("In this incident", width, plural(explanation.member_count, "peer"))
        names = min(max(len(member.agent) for member in explanation.members), width // 3) + 2
        for member in explanation.members:
            lead = [*fit([(member.agent, "bold")], names), *fit([(age(member.opened_at), "muted")], 5)]
            yield fit([*lead, (member.change.summary, "")], width)
        if (others := explanation.member_count - len(explanation.members)) > 0:
            yield [(f"and {others:,} more; the Peers view lists them all", "muted")]
    elif explanation.revision:
        yield from heading("Changes", width, f"{len(explanation.changes):,}")
        yield from change_lines(explanation.changes, width)


def explanation_lines(explanation: Explanation, rows: Sequence[Row], width: int, folded: bool) -> Iterator[Line]:
    old, new = (each.card.version if each else "" for each in (explanation.old, explanation.new))
    versions = f", version {old or 'none'} → {new or 'none'}" if old != new else ""
    note = f"revision {explanation.from_revision} → {explanation.revision}{versions}"
    return with_diff(partial(_story, explanation), note, rows, width, folded)
