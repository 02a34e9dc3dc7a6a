"""Following the card that an agent serves itself. It has already changed when we see it, so only danger holds it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cardwatch.changes.change import Change, change
from cardwatch.changes.compare import compare_content, ranked
from cardwatch.changes.needs import affected
from cardwatch.changes.rules import Level
from cardwatch.errors import Do, Note
from cardwatch.proofs.interface import Prover
from cardwatch.publish.drafts import UNREADABLE, History, note_draft
from cardwatch.publish.gate import Draft, breaks_among, leaks
from cardwatch.publish.publisher import BREAK_PUBLISHED, CARD_HELD, CARD_UNREADABLE, Editing, Publisher
from cardwatch.publish.sources import Proposal
from cardwatch.publish.state import OwnedState, Turns
from cardwatch.store.alerts import ACCEPTED, Alert
from cardwatch.system.users import ENGINE, operator
from cardwatch.text import listing
from cardwatch.watch.alert_writer import AlertWriter

READS_TO_COMPARE = 4  # of a card that has changed, to see whether the replicas agree
_MISSES_UNTIL_ALERT = 3
_CALM_INTERVALS = 20
_STEADY_READS = 3
_TURNS_REMEMBERED = 8


@dataclass(frozen=True)
class Deploy:
    draft: Draft
    breaks: list[Change]  # all that callers have lost, and no person has accepted
    since: int  # the revision that had it
    unsettled: bool  # the replicas do not agree yet


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]


def _break_alert(alerts: Sequence[Alert]) -> Alert | None:
    return next((each for each in alerts if each.change.rule == BREAK_PUBLISHED and not each.undone), None)


def assess_deploy(publisher: Publisher, prover: Prover, draft: Draft, readings: Sequence[Proposal]) -> Deploy:
    """The `readings` of the agent's card may have come from different replicas."""
    agent, _ = publisher.load(draft.name)
    breaks, since = draft.breaks, draft.published_revision
    if (alert := _break_alert(publisher.store.alerts.open_for(agent.id))) and alert.from_revision:
        before = replace(publisher.contract(agent, alert.from_revision), url=draft.published.url)
        changes = compare_content(before, replace(draft.contract, url=before.url), prover)
        # Going back takes away what the bad deploy added. That is a break only for an agent that needs it by name.
        named = [need for need in draft.needs if need.skill]
        needed = [each for each in breaks if each.skills and affected(named, each)]
        if lasting := breaks_among(changes) or [alert.change for each in changes if each.unfinished]:
            breaks, since = ranked([*lasting, *breaks]), alert.from_revision
        else:
            breaks = needed
    bodies = {each.contract.body for each in readings}
    idle = draft.level in (None, Level.COSMETIC)  # as when each reply holds the time
    return Deploy(draft, breaks, since, len(bodies) > 1 and (idle or draft.published.body in bodies))


def _why_held(draft: Draft) -> list[str]:
    dangers = [
        each.summary for each in draft.changes if each.level == Level.SECURITY or each.rule == "comparison-failed"
    ]
    return [*(each.text for each in draft.faults), *dangers, *leaks(draft.new_warnings)]


def _takes_its_turn(state: OwnedState, draft: Draft, now: float, calm: float) -> bool:
    """A card may come back once, as in a rollback. After that it must be read several times in a row."""
    digest, turns = _digest(draft.contract.body), state.turns if now - state.turns.at < calm else Turns()
    reads = turns.reads + 1 if turns.waiting == digest else 1
    returning = digest in turns.left
    if returning and turns.returned and reads < _STEADY_READS:
        state.turns = replace(turns, at=now, waiting=digest, reads=reads)
        return False
    left = [*turns.left, _digest(draft.published.body)][-_TURNS_REMEMBERED:]
    state.turns = Turns(now, left, turns.returned or returning)
    return True


def _report_breaks(publisher: Publisher, editing: Editing, deploy: Deploy) -> None:
    writer, breaks = AlertWriter(publisher.store, editing.agent, editing.now), deploy.breaks
    if not breaks:
        writer.mirror(BREAK_PUBLISHED, None)
    elif all(each.rule != BREAK_PUBLISHED for each in breaks) or deploy.draft.breaks:
        hit = sorted({agent for each in breaks for agent in affected(deploy.draft.needs, each)})
        whom = f" for {listing(hit)}" if hit else ""
        summary = f"a deploy broke the card{whom}: {listing((each.summary for each in breaks), 3)}"
        skills = dict.fromkeys(skill for each in breaks for skill in each.skills)
        found = change(
            BREAK_PUBLISHED,
            "",
            summary,
            *(skills if all(each.skills for each in breaks) else ()),
            after=sorted(" ".join(each.key) for each in breaks),
            proof=next((each.proof for each in breaks if each.proof), ()),
        )
        alert = writer.report(found, (deploy.since, editing.state.contracts[-1]))
        alert.affects, alert.muted = hit, False  # each break says more exactly whom it hits than their sum does
        publisher.store.alerts.save(alert)
    writer.finish()


def _note_reading(publisher: Publisher, editing: Editing, proposal: Proposal) -> None:
    # A deploy that loses `Published` unsigns the card, and the read-back has to go on looking there to say so.
    editing.state.source_misses, editing.state.app_path = 0, proposal.app_path or editing.state.app_path
    publisher.mirror(editing, CARD_UNREADABLE, None)


def _settle_change(publisher: Publisher, editing: Editing, deploy: Deploy) -> Note | None:
    """Publishes it, or says why not."""
    draft, calm = deploy.draft, _CALM_INTERVALS * publisher.config.interval
    if held := _why_held(draft):
        summary = f"the served card is behind the agent's own, which is held: {listing(held, 3)}"
        publisher.mirror(editing, CARD_HELD, change(CARD_HELD, "", summary, after=sorted(held)))
        return Note(f"held: {listing(held, 3)}", () if draft.faults else (Do("publish", draft.name),))
    if deploy.unsettled or not _takes_its_turn(editing.state, draft, editing.now, calm):
        editing.state.waiting_since = editing.state.waiting_since or editing.now
        if deploy.breaks and editing.now - editing.state.waiting_since > calm:  # it is no rolling deploy
            what = listing((each.summary for each in deploy.breaks), 3)
            summary = f"the served card is behind some of the agent's replicas, which still disagree: {what}"
            publisher.mirror(editing, CARD_HELD, change(CARD_HELD, "", summary))
        return Note("its replicas serve different cards; it is followed once they agree")
    publisher.adopt_contract(editing, draft, answered=False)
    publisher.sign_and_write(editing, "publish", "the agent's card changed", ENGINE)
    _report_breaks(publisher, editing, deploy)
    return None


def settle_deploy(publisher: Publisher, history: History, proposal: Proposal, deploy: Deploy | None) -> None:
    """`deploy` is None if the agent's card is as published."""
    name, was = history.name, history.state
    if not (deploy or was.draft or was.source_misses or proposal.app_path not in ("", was.app_path)):
        return
    with publisher.store.transaction():
        with publisher.edit(name) as editing:
            state = editing.state
            if (state.contracts[-1], state.publishing) != (was.contracts[-1], was.publishing):
                return  # a person acted meanwhile
            _note_reading(publisher, editing, proposal)
            if deploy is None:
                state.turns = replace(state.turns, waiting="", reads=0)
                publisher.mirror(editing, CARD_HELD, None)
            waits = _settle_change(publisher, editing, deploy) if deploy else None
            state.waiting_since = state.waiting_since if waits else 0
        note_draft(
            publisher, name, (deploy.draft.level or Level.COSMETIC) if deploy and waits else "", waits or Note("")
        )


def note_unreadable(publisher: Publisher, name: str, cause: Note) -> None:
    """The last card stays. An agent that restarts is away for a moment, so one miss is no alert."""
    note_draft(publisher, name, UNREADABLE, cause)
    if publisher.load(name)[1].source_misses >= _MISSES_UNTIL_ALERT:
        return
    with publisher.edit(name) as editing:
        editing.state.source_misses += 1
        if editing.state.source_misses == _MISSES_UNTIL_ALERT:
            summary = f"the agent's own card cannot be read, so the served one may be behind: {cause.text}"
            publisher.mirror(editing, CARD_UNREADABLE, change(CARD_UNREADABLE, "", summary))


def accept_breaks(publisher: Publisher, name: str, note: str) -> tuple[int, list[Alert]]:
    """A person answers for what deploys broke. Returns the published revision, and the alerts that this closed."""
    with publisher.edit(name) as editing:
        writer, revision = (
            AlertWriter(publisher.store, editing.agent, editing.now, operator()),
            editing.state.contracts[-1],
        )
        closed = [alert for alert in writer.open_alerts() if alert.change.rule == BREAK_PUBLISHED]
        for alert in closed:
            writer.close(alert, ACCEPTED, note)
        if closed:
            writer.accepted(revision, closed, note)
        writer.finish()
    return revision, closed
