"""What becomes of an open alert that a card's comparisons no longer find. It closes only on evidence."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache

from cardwatch.changes.change import Change, area_of, skill_path
from cardwatch.changes.drain_changes import drains
from cardwatch.changes.needs import ABSENCES
from cardwatch.changes.rules import RULES
from cardwatch.store.alerts import REASSESSED, REPLACED, Alert
from cardwatch.watch.comparisons import Comparisons
from cardwatch.watch.findings import (
    POLLING_RULES,
    SCHEMA_AREAS,
    STATE_RULES,
    Finding,
    Key,
    is_joined,
    places_of,
    schema_path,
)

_SCHEMA_UNSEEN = ("schema-undecided", "schema-removed")


@dataclass
class Endings:
    """An alert that is in none of these has been undone."""

    kept: list[Finding] = field(default_factory=list)  # nothing shows that it is over
    dismissed: dict[Key, str] = field(default_factory=dict)  # it closes with this outcome, and is no recovery
    hidden: dict[str, list[str]] = field(default_factory=dict)  # by rule: a joined alert's skills that went unseen


def _unseen_places(changes: Iterable[Change]) -> set[str]:
    """Where the comparison could not tell. An empty path stands for the whole card."""
    places = set()
    for each in changes:
        if each.rule in _SCHEMA_UNSEEN or each.partial:
            places.add(schema_path(each))
        elif each.unfinished:
            places.add(each.path)
    return places


class _Evidence:
    """What one assessment saw, and what it could not see."""

    def __init__(self, cards: Comparisons, findings: list[Finding], unverified: bool) -> None:
        self._card, self._still_served, self._unverified = cards.new.card, cache(cards.still_served), unverified
        tools = (each for each in self._card.skills if each.is_tool)
        undeclared = {skill_path(each.id, "input") for each in tools if each.input_schema is None}
        self._unseen = {number: _unseen_places(changes) | undeclared for number, changes in cards.changes.items()}
        self._at: dict[str, list[Change]] = {}
        self._below: dict[str, list[Change]] = {}
        for finding in findings:
            self._at.setdefault(finding.change.path, []).append(finding.change)
            for place in places_of(finding.change.path) if area_of(finding.change) in SCHEMA_AREAS else ():
                self._below.setdefault(place, []).append(finding.change)

    def is_replaced(self, change: Change, opened: set[Key]) -> bool:
        """Whether a new finding, as bad or worse, now says what is wrong there."""
        others = [*self._at.get(change.path, ())]
        if area_of(change) in SCHEMA_AREAS:
            above = (each for place in places_of(change.path) for each in self._at.get(place, ()))
            others += [each for each in above if area_of(each) in SCHEMA_AREAS] + self._below.get(change.path, [])
        return any(
            each.key not in opened and each.level.at_least(change.level) and each.rule not in STATE_RULES
            for each in others
        )

    def is_unseen(self, alert: Alert) -> bool:
        change = alert.change
        if change.rule in STATE_RULES:
            return False
        unseen = self._unseen.get(alert.from_revision or 0, set())
        return not unseen.isdisjoint(["", *places_of(change.path)]) or self._unverified or self._is_away(alert)

    def _is_away(self, alert: Alert) -> bool:
        """A skill's going away undoes none of its breaks: they wait for its return. Nor does withdrawing it."""
        change, skills = alert.change, set(alert.change.skills)
        if change.rule == "text-for-model":  # text does its harm only while the card holds it
            return False
        if not skills:  # the same goes for a drained endpoint
            return any(each.path in places_of(change.path) for each in drains(self._card))
        if change.rule == "withdrawal-overdue" or change.rule in ABSENCES:
            return change.skills[0] in self._card.availability.withdrawn
        listed = self._card.skills_by_id
        return skills.isdisjoint(listed) and skills.isdisjoint(self._still_served(alert.from_revision or 0))

    def unseen_skills(self, joined: Alert) -> list[str] | None:
        """A joined alert is unseen if any part of it is. None if all of it was seen."""
        change = joined.change
        if not change.skills:
            return [] if self.is_unseen(joined) else None
        places = ("/input", "/output") if area_of(change) in SCHEMA_AREAS else ("",)

        def part(skill: str, place: str) -> Alert:
            return replace(joined, change=replace(change, skills=(skill,), path=skill_path(skill) + place))

        return [each for each in change.skills if any(self.is_unseen(part(each, place)) for place in places)] or None


def endings(
    cards: Comparisons, alerts: list[Alert], findings: list[Finding], *, unverified: bool, restated: bool
) -> Endings:
    """`unverified` says that anyone may have written the card, and `restated` that it was assessed before."""
    evidence, result = _Evidence(cards, findings, unverified), Endings()
    alerts = [alert for alert in alerts if not alert.undone]
    opened, found = ({each.change.key for each in listed} for listed in (alerts, findings))
    for alert in filter(is_joined, alerts):
        if (skills := evidence.unseen_skills(alert)) is not None:
            result.hidden[alert.change.rule] = skills
    for alert in alerts:
        if is_joined(alert) or alert.change.rule in POLLING_RULES or alert.change.key in found:
            continue
        levelled = cards.policy.alerting([replace(alert.change, level=RULES[alert.change.rule].level)])
        if not levelled:
            result.dismissed[alert.change.key] = REASSESSED
        elif evidence.is_replaced(levelled[0], opened):
            result.dismissed[alert.change.key] = REPLACED
        elif evidence.is_unseen(alert):
            result.kept.append(Finding(levelled[0], alert.from_revision, alert.notes))
        elif restated and not alert.notes.get("unfinished"):
            result.dismissed[alert.change.key] = REASSESSED
    return result
