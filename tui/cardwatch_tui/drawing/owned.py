"""The pages about a card of ours."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from cardwatch.model import ENFORCED, PERSON, Degrade, Draft, Enforcement, OwnedState, Publication, Publishing
from cardwatch.times import format_duration
from cardwatch_tui.drawing.alignment import Row
from cardwatch_tui.drawing.badges import badge, clock
from cardwatch_tui.drawing.card import finding_lines
from cardwatch_tui.drawing.changes import change_lines, with_diff
from cardwatch_tui.drawing.lines import BLANK, Line, facts, fit, heading, wrap
from cardwatch_tui.steps import for_dashboard


def degrade_words(degrade: Degrade, as_time: Callable[[float], str] = clock) -> str:
    return degrade.words(as_time) + (f": {degrade.reason}" if degrade.reason else "")


def enforcement_badge(enforcement: Enforcement, words: str = "") -> Line:
    mark, role = ("■", "success") if enforcement.state == ENFORCED else ("□", "warning")
    return [(f"{mark} {words or enforcement.state}", role)]


def enforcement_line(enforcement: Enforcement) -> Line:
    if not enforcement.state:
        return [(enforcement.detail or "no replica follows this card, so a degrade is only advertised", "muted")]
    return [*enforcement_badge(enforcement), (f"  {enforcement.detail}", "")]


def _source_fact(publishing: Publishing) -> tuple[str, str]:
    if publishing.app:
        return "follows", publishing.app
    return "file", publishing.source + (" (compatible edits publish by themselves)" if publishing.auto_publish else "")


def _how_to_enforce(published_at: str) -> list[tuple[str, str | Line]]:
    line = f'app = Published(app, "{published_at}")'
    return [
        ("to enforce", "wrap the agent's ASGI app, with cardwatch_agent:"),
        ("to enforce", [(line, "primary")]),
    ]


def state_lines(state: OwnedState, width: int, enforcement: Enforcement | None, published_at: str) -> Iterator[Line]:
    """`published_at` is where the engine serves this card, if one runs."""
    publishing = state.publishing
    draft = (
        [*badge(state.draft_level), (f"  {for_dashboard(state.draft_note)}", "")]
        if state.draft
        else f"none; the {'agent’s card' if publishing.app else 'file'} is as published"
    )
    health = f"{publishing.health_url} every {format_duration(publishing.health_every)}"
    yield from heading("Publishing", width)
    yield from facts(
        [
            ("live", [*badge(state.live), (f"  {for_dashboard(state.live_note)}", "")]),
            *(
                ("degraded" if by == PERSON else "health check", [(degrade_words(each), "warning")])
                for by, each in state.degrades.items()
            ),
            ("calls", enforcement_line(enforcement) if enforcement else ""),
            *(_how_to_enforce(published_at) if published_at and enforcement and not enforcement.replicas else ()),
            ("draft", draft),
            ("published", f"revision {state.contracts[-1]}"),
            _source_fact(publishing),
            ("public URL", publishing.url),
            ("web root", publishing.to),
            ("probing", health if publishing.health_url else ""),
            *(("key", key.kid + (" (retiring)" if key.signs_until else "")) for key in state.keys),
            *(("also serves", f"{path} until {clock(old.sunset)}") for path, old in state.old_majors.items()),
        ],
        width,
        14,
    )


def publication_lines(publications: Sequence[Publication], width: int) -> Iterator[Line]:
    for each in publications:
        lead = [(f"{clock(each.at)}  ", "muted"), *fit([(each.action, "bold")], 12)]
        what = [(f"revision {each.revision} by {each.who}", ""), (f"  {each.reason}", "muted")]
        yield from wrap(what, width, lead)


def _verdict(draft: Draft) -> Line:
    if draft.faults:
        return [("× The gate refuses this: ", "error bold"), ("; ".join(map(for_dashboard, draft.faults)), "")]
    if draft.needs_override:
        way = f"Use version {draft.version_to_use}, or" if draft.version_to_use else "It has no usable version, so"
        cause = f"it breaks callers without a new major version. {way} publish with an override reason."
        return [("× The gate refuses this: ", "error bold"), (cause, "")]
    if draft.needs_confirmation:
        return [("? The gate lets this through once you have read the changes.", "warning bold")]
    return [("✓ The gate lets this through.", "success bold")]


def _gate_report(draft: Draft, width: int) -> Iterator[Line]:
    yield from wrap(_verdict(draft), width, hang=[("  ", "")])
    yield BLANK
    versions = " → ".join(each.card.version or "none" for each in (draft.published, draft.contract))
    hits = [(", ".join(draft.affects), "warning bold")] if draft.affects else ""
    yield from facts([("version", versions), ("hits", hits)], width, 9)
    yield from heading("Changes", width, f"{len(draft.changes):,}")
    yield from change_lines(draft.changes, width)
    if draft.warnings:
        yield from heading("Lint", width)
        yield from finding_lines(draft.warnings, width)


def draft_lines(draft: Draft, rows: Sequence[Row], width: int, folded: bool = True) -> Iterator[Line]:
    note = f"published → {'the contract before' if draft.rollback_to else 'draft'}"
    return with_diff(partial(_gate_report, draft), note, rows, width, folded)
