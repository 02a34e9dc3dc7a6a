"""The six places that findings come from, numbered as `assess` lists them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from cardwatch.changes.card_changes import unavailability
from cardwatch.changes.change import Change, area_of, skill_path
from cardwatch.changes.compare import ranked
from cardwatch.changes.drain_changes import drains
from cardwatch.changes.needs import ABSENCES, Need, unwanted_version
from cardwatch.changes.rules import Level
from cardwatch.changes.skill_changes import pair_skills, withdrawal
from cardwatch.changes.trust_changes import trust_changes
from cardwatch.store.alerts import Alert
from cardwatch.trust.pins import Pins
from cardwatch.trust.verdict import Trust
from cardwatch.watch.comparisons import Comparisons
from cardwatch.watch.findings import (
    SCHEMA_AREAS,
    STATE_RULES,
    Finding,
    Key,
    alerting,
    is_joined,
    needs_a_person,
    places_of,
    schema_path,
)
from cardwatch.watch.flapping import value_of
from cardwatch.watch.retired import returned


def signatures(cards: Comparisons, pins: Pins, listed_keys: Sequence[str], *, required: bool) -> list[Change]:
    """1. The card's signatures, checked against the pinned keys."""
    agent, new = cards.agent, cards.new
    baseline = cards.revision(agent.baseline) if agent.baseline else None
    # Signatures carry no time, so a return to the baseline is a rollback, not a replay.
    if agent.baseline and cards.identity(agent.baseline) == cards.new_identity and (new.verdict.holds or not required):
        return []
    if not baseline and agent.revision and new.verdict.trust == Trust.UNSIGNED:
        required = required or bool(cards.revision(1).verdict.claimed)  # dropping a bad signature mends nothing
    if agent.settings.jwks:  # the operator vouches for every key in a set that they gave
        pins = Pins(pins.pinned | dict.fromkeys(listed_keys, ""))
    return cards.policy.apply(trust_changes(baseline, new, pins, required=required))


def since_baseline(cards: Comparisons, needs: list[Need]) -> Iterator[Finding]:
    """2. The changes since the baseline, and a version that one of our agents does not want."""
    baseline = cards.agent.baseline or 1
    unwanted = cards.policy.apply(unwanted_version(needs, cards.revision(baseline).card, cards.new.card))
    return cards.findings(baseline, cards.since(baseline) + unwanted)


def since_approval(cards: Comparisons, retired: list[str], found: list[Finding]) -> Iterator[Finding]:
    """3. What the steps since a person's approval add up to, at the places where nothing as bad was `found`."""
    approved = cards.agent.approved or 1
    changes = cards.since(approved) + cards.policy.apply(returned(retired, cards.new))
    # Two comparisons may give one cause different rules, so they are matched by place.
    said = {each.path: each.level for each in reversed(ranked(finding.change for finding in found))}
    unsaid = [each for each in changes if not said.get(each.path, Level.COSMETIC).at_least(each.level)]
    return cards.findings(approved, filter(needs_a_person, unsaid))


def since_alerts(cards: Comparisons, alerts: list[Alert]) -> Iterator[Finding]:
    """4. What is still wrong at the place of each open alert, compared with the revision that it arose from."""
    by_revision: dict[int, list[Alert]] = {}
    for alert in alerts:
        if alert.from_revision and area_of(alert.change) != "trust" and not alert.notes.get("stays"):
            by_revision.setdefault(alert.from_revision, []).append(alert)
    for number, arisen in by_revision.items():
        yield from cards.findings(number, filter(_concerning(arisen), cards.since(number)))


def _concerning(alerts: list[Alert]) -> Callable[[Change], bool]:
    """Whatever is wrong at an alert's place counts, and so does what a check that failed before finds now."""
    places = {each.change.path for each in alerts}
    schemas = {schema_path(each.change) for each in alerts if area_of(each.change) in SCHEMA_AREAS}
    # A skill that was away is compared with its last definition when it returns.
    away = {each.change.skills for each in alerts if each.change.rule in ABSENCES}
    joined = {(each.change.rule, skill) for each in filter(is_joined, alerts) for skill in each.change.skills}
    everything = any(each.change.rule == "comparison-failed" for each in alerts)

    def concerns(found: Change) -> bool:
        of_a_skill = found.skills in away or (found.rule, *found.skills) in joined
        return everything or of_a_skill or found.path in places or not schemas.isdisjoint(places_of(found.path))

    return concerns


def since_previous(cards: Comparisons, previous: int, alerts: list[Alert], found: list[Finding]) -> Iterable[Finding]:
    """5. What only the last step shows, unless it merely undoes an alert or changes what an alert is about again."""
    now = {each.change.key: each.change for each in found}
    # Destinations are compared with what was approved, never with a card that may have been forged.
    step = [c for c in alerting(cards.since(previous)) if c.key not in now and area_of(c) != "destinations"]
    if not step:
        return []
    paths = _baseline_paths(cards, previous)
    step = [each for each in step if (each.rule, _renamed(each, paths)) not in now]
    is_known = _explained_by(cards, list(filter(_can_be_undone, alerts)), now)
    return cards.findings(previous, [each for each in step if not is_known(each)], passing=True)


def _baseline_paths(cards: Comparisons, number: int) -> dict[str, str]:
    """By skill of a revision, its path in the baseline if that differs. Some agents make up skill ids at each start."""
    pairs = pair_skills(cards.revision(cards.agent.baseline or 1).card, cards.revision(number).card)
    return {now.id: skill_path(was.id) for was, now in pairs if was.id != now.id}


def _renamed(change: Change, paths: dict[str, str]) -> str:
    if change.skills and (path := paths.get(change.skills[0])):
        return change.path.replace(skill_path(change.skills[0]), path, 1)
    return change.path


def _can_be_undone(alert: Alert) -> bool:
    between_cards = bool(alert.from_revision and alert.to_revision) and alert.change.rule not in STATE_RULES
    return between_cards and not (alert.undone or alert.notes.get("stays"))


def _explained_by(cards: Comparisons, alerts: list[Alert], now: dict[Key, Change]) -> Callable[[Change], bool]:
    """A change of the last step is explained by a fresh finding on its subject, or by an alert that it undoes."""
    was = {each.change.key: value_of(each.change) for each in alerts}
    fresh = [each for each in ranked(now.values()) if was.get(each.key) != value_of(each)]
    said = {_subject(each): each.level for each in reversed(fresh)}
    renamed_to = {(each.change.after,) for each in alerts if each.change.rule == "skill-renamed"}
    ways_back = {(each.to_revision or 0, each.from_revision or 0) for each in alerts if each.change.key not in now}
    undoing = {each.key for bad, good in ways_back for each in cards.between(bad, good)}

    def is_explained(change: Change) -> bool:
        as_bad_was_said = said.get(_subject(change), Level.COSMETIC).at_least(change.level)
        return as_bad_was_said or change.key in undoing or change.skills in renamed_to

    return is_explained


def _subject(found: Change) -> tuple[str, ...]:
    """What a change is about, such that changing the same thing again has the same subject."""
    area = area_of(found)
    return (area, *found.skills) if area in ("endpoints", "auth") else (found.path,)


def availability(cards: Comparisons, alerts: list[Alert]) -> Iterator[Finding]:
    """6. The skills and endpoints that the card says are withdrawn, and whether the whole agent is unavailable."""
    card = cards.new.card
    states = [withdrawal(card, id_) for id_ in card.availability.withdrawn]
    states += drains(card)
    states += [] if card.availability.available else [unavailability(card)]
    last_defined = {a.change.skills: a.from_revision for a in alerts if a.change.rule in ABSENCES and not a.undone}
    for each in cards.policy.alerting(states):
        yield Finding(each, last_defined.get(each.skills, cards.agent.revision))
