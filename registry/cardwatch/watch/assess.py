"""The second step of a poll: what a peer's card means for its alerts, its baseline and its keys. Reads, never writes.

A finding comes from one of these places:

1. The card's signatures, checked against the pinned keys.
2. The card compared with the baseline, which follows harmless edits by itself.
3. The card compared with the revision that a person approved, so that harmless steps cannot add up to a harmful one,
   and with the destinations whose removal a person accepted.
4. The card compared with the revision that each open alert arose from, which shows whether the alert is still true.
5. The card compared with the revision before it. The baseline stands still while an alert is open, so only this step
   shows the loss of something that was added meanwhile. Such a finding is called passing.
6. What the card says of its own availability.

`checks` has a function for each of the six. `endings` then decides about the open alerts that were not found again,
`bounds` keeps their number in check, and `history` decides how the card is stored.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from cardwatch.changes.change import Change, area_of
from cardwatch.changes.needs import SampleCheck
from cardwatch.changes.policy import Policy
from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.proofs.interface import UNCHECKED, Prover
from cardwatch.store import Store
from cardwatch.store.agents import Agent, Memory
from cardwatch.store.alerts import Alert
from cardwatch.trust.pins import Pins
from cardwatch.watch import checks
from cardwatch.watch.bounds import JOINED_PATH, MOST_SKILLS_IN_TURN, TOO_OFTEN, Bounds
from cardwatch.watch.comparisons import Comparisons
from cardwatch.watch.endings import endings
from cardwatch.watch.findings import SCHEMA_AREAS, Finding, Key, alerting, needs_a_person
from cardwatch.watch.flapping import CALM_INTERVALS
from cardwatch.watch.groups import apart, outcomes
from cardwatch.watch.history import REVISIONS_RECALLED, Entry, History


@dataclass(frozen=True)
class Assessment:
    snapshot: Snapshot
    entry: Entry
    findings: list[Finding]  # everything that merits an open alert
    dismissed: dict[Key, str]  # the open alerts that close without having been undone, with their outcomes
    memory: Memory
    becomes_baseline: bool
    unfinished: bool  # a check could not run, so the card has to be assessed again
    same_card: bool  # as at the last assessment
    interim: bool = False  # its proofs are still running


class Assessor:
    """Assesses one snapshot of one peer."""

    def __init__(self, store: Store, prover: Prover, policy: Policy, agent: Agent, snapshot: Snapshot) -> None:
        self._store, self._prover, self._agent, self._new = store, prover, agent, snapshot
        self._cards = Comparisons(store, prover, policy, agent, snapshot)
        self._needs = store.needs.of_peer(agent.id)
        recent = store.revisions.recent(agent.id, REVISIONS_RECALLED) if agent.revision else []
        self._history = History(agent.revision, recent, store.now() - CALM_INTERVALS * agent.settings.interval)

    def of_poll(self, listed_keys: Sequence[str], *, interim: bool = False) -> Assessment:
        """An `interim` assessment leaves out whatever depends on a proof that is still running.

        When the proofs are in, call this again: it compares again, but reads no revision twice.
        """
        agent, cards = self._agent, self._cards
        cards.changes.clear()
        memory, alerts = self._store.agents.memory(agent.id), self._store.alerts.open_for(agent.id)
        previous = memory.pending_from or agent.revision
        trust = checks.signatures(cards, memory.pins, listed_keys, required=agent.settings.require_signature)
        found = self._standing(trust, alerts, memory.retired)
        if previous:
            found += checks.since_previous(cards, previous, apart(alerts), found)
            entry = self._history.entry(self._cards.new_identity, trust, cards.since(previous), apart(alerts))
        else:
            entry = self._history.first_entry(self._cards.new_identity)
        if interim:
            found = [each for each in found if not _awaits_proof(each)]
        if self._new.verdict.holds and not any(map(needs_a_person, trust)):
            updated = memory.pins.approving if agent.settings.jwks else memory.pins.following
            memory = memory._replace(pins=updated(self._new.verdict, listed_keys))
        memory = memory._replace(pending_from=previous if interim else None)
        assessment = self._conclude(found, alerts, memory, entry, previous)
        return replace(assessment, interim=True, unfinished=True) if interim else assessment

    def after_accept(self, memory: Memory, alerts: list[Alert]) -> Assessment:
        """The current card against a baseline that was just accepted. `alerts` are those that the accept leaves."""
        trust = checks.signatures(self._cards, memory.pins, memory.pins.listed, required=False)
        found = self._standing(trust, alerts, memory.retired)
        return self._conclude(found, alerts, memory, self._history.first_entry(self._cards.new_identity), None)

    def _standing(self, trust: list[Change], alerts: list[Alert], retired: list[str]) -> list[Finding]:
        """The findings that the next card will be checked for as well. Of two that are alike, the first counts."""
        found = [Finding(each, self._agent.baseline) for each in alerting(trust)]
        if self._agent.revision:
            found += checks.since_alerts(self._cards, apart(alerts))
            found += checks.since_baseline(self._cards, self._needs)
            found += checks.since_approval(self._cards, retired, found)
        return [*found, *checks.availability(self._cards, alerts)]

    def _conclude(
        self, found: list[Finding], alerts: list[Alert], memory: Memory, entry: Entry, previous: int | None
    ) -> Assessment:
        new, cards = self._new, self._cards
        before = cards.revision(previous) if previous else None
        restated = bool(previous and cards.identity(previous) == self._cards.new_identity)
        findings = _distinct(_as_first_reported(found, alerts), SampleCheck(self._needs, new, self._prover))
        keys = {each.change.key for each in findings}
        unverified = _is_unverified(new, memory.pins, findings)
        ended = endings(cards, apart(alerts), findings, unverified=unverified, restated=restated)
        findings += ended.kept
        unfinished = any(each.unfinished for changes in cards.changes.values() for each in changes)
        harmless = not (unverified or unfinished) and self._is_harmless(findings)
        if findings or alerts:
            findings = self._bounds(alerts, ended.hidden).apply(findings, keys)
        return Assessment(
            snapshot=new,
            entry=entry,
            findings=findings,
            dismissed=outcomes(ended.dismissed, alerts, findings),
            memory=memory,
            becomes_baseline=harmless and not any(map(_holds_baseline, findings)),
            unfinished=unfinished,
            same_card=restated or (before is not None and _as_fetched(before) == _as_fetched(new)),
        )

    def _is_harmless(self, findings: list[Finding]) -> bool:
        verdict = self._new.verdict
        if verdict.failed or (self._agent.settings.require_signature and not verdict.holds):
            return False
        return not any(needs_a_person(each.change) for each in findings)

    def _bounds(self, alerts: list[Alert], hidden: dict[str, list[str]]) -> Bounds:
        stored, id_, since = self._store.alerts, self._agent.id, self._history.calm_began
        needed = {need.skill for need in self._needs}
        restless = stored.restless_skills(id_, since, TOO_OFTEN) if needed else set()
        return Bounds(alerts, stored.turnover(id_, since), needed, restless, self._was_lasting, self._untouched, hidden)

    def _untouched(self, joined: Alert) -> set[str]:
        agent, lasting = self._agent, self._cards.revision(self._agent.baseline or 1).card.skills_by_id.keys()
        began = joined.opened_at - CALM_INTERVALS * agent.settings.interval
        touched = lasting & self._store.alerts.alerted_skills(agent.id, joined.change.rule, began)
        return lasting - touched if len(touched) < MOST_SKILLS_IN_TURN else set()

    def _was_lasting(self, finding: Finding) -> bool:
        older, key = self._history.a_while_ago, finding.change.key
        return older != finding.from_revision and any(each.key == key for each in self._cards.since(older))


def _as_fetched(snapshot: Snapshot) -> object:
    return snapshot.body, snapshot.documents, snapshot.extended


def _is_unverified(new: Snapshot, pins: Pins, findings: list[Finding]) -> bool:
    """Whether a key is pinned, and yet anyone may have written the card."""
    doubts = [each.change.level for each in findings if area_of(each.change) == "trust"]
    by_a_stranger = bool(doubts) and not pins.trusted_signers(new.verdict)
    return bool(pins.pinned) and (by_a_stranger or Level.SECURITY in doubts or not new.verdict.holds)


def _holds_baseline(finding: Finding) -> bool:
    """What a joined alert stands for is found again only by comparing with the baseline."""
    return needs_a_person(finding.change) or finding.change.path == JOINED_PATH


def _awaits_proof(finding: Finding) -> bool:
    return finding.change.unfinished or (finding.passing and area_of(finding.change) in SCHEMA_AREAS)


def _as_first_reported(found: list[Finding], alerts: list[Alert]) -> Iterator[Finding]:
    """Whether a lost skill was renamed, and to what, is a guess. Another guess is the same break, in other words."""
    losses = ("skill-removed", "skill-renamed")
    reported = {each.change.path: each.change for each in alerts if each.change.rule in losses and not each.undone}
    for finding in found:
        if finding.change.rule in losses and (first := reported.get(finding.change.path)):
            yield replace(finding, change=replace(finding.change, rule=first.rule, after=first.after))
        else:
            yield finding


def _distinct(found: Iterable[Finding], samples: SampleCheck) -> list[Finding]:
    """The first of each rule and path, with the samples that it makes fail."""
    findings: dict[Key, Finding] = {}
    for finding in found:
        if finding.change.key not in findings:
            failing = [each for each in samples.failing(finding.change) if not each["cause"].startswith(UNCHECKED)]
            notes = {"failing_samples": failing, "unfinished": finding.change.unfinished}
            extra = {name: value for name, value in notes.items() if value}
            findings[finding.change.key] = replace(finding, notes=finding.notes | extra)
    return list(findings.values())
