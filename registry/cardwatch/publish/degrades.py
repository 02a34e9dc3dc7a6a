"""Working out what a degrade would publish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cardwatch.cards.document import JsonObject
from cardwatch.cards.drains import place_of, places_in
from cardwatch.cards.model import Card, Dialect
from cardwatch.errors import CardwatchError, Give, Note, Refused
from cardwatch.publish import patches
from cardwatch.publish.enforcement import unstopped_bindings
from cardwatch.publish.limits import MAX_REASON
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.render import overlaid
from cardwatch.publish.state import PERSON, Degrade
from cardwatch.text import listing, nearest, plural, shorten, visible

_MOST_CALLS = 10**9


@dataclass(frozen=True)
class DegradePreview:
    name: str
    degrade: Degrade
    revision: int  # the contract that it was worked out on
    before: JsonObject
    after: JsonObject
    notes: list[Note]  # what plain clients will and will not notice


def _check_degrade(name: str, degrade: Degrade, cards: Sequence[Card], standing: Degrade) -> None:
    if degrade.skills and cards[0].dialect == Dialect.PEER_CARD:
        raise Refused(f"{name} is a peer card, which cannot withdraw one skill; degrade the whole card instead")
    if degrade.calls_per_minute is not None and not 1 <= degrade.calls_per_minute <= _MOST_CALLS:
        raise CardwatchError(
            f"calls per minute must be from 1 to {_MOST_CALLS:,}; for none at all, leave the limit out"
        )
    served = dict.fromkeys(skill.id for card in cards for skill in card.skills)
    for skill in degrade.skills:
        if skill not in served and skill not in standing.skills:
            raise CardwatchError(
                f"{name} has no skill '{skill}'{nearest(skill, served)}; it has {listing(served) or 'none'}"
            )


def _check_drain(name: str, degrade: Degrade, cards: Sequence[Card], standing: Degrade) -> None:
    listed = dict.fromkeys(each.url for card in cards for each in card.endpoints)
    for url in degrade.drained:
        if place_of(url) not in map(place_of, (*listed, *standing.drained)):
            raise CardwatchError(f"{name} has no endpoint {shorten(url, 200)}; it has {listing(listed) or 'none'}")
    places = set(map(place_of, degrade.drained))
    if places - set(map(place_of, standing.drained)) and places_in(cards[0].endpoints) <= places:
        raise Refused(f"the last endpoint of {name} cannot be drained; degrade the whole card instead")


def _enforcement_notes(card: Card, degrade: Degrade, replicas: int) -> list[str]:
    if not replicas:
        return ["The withdrawal cannot be enforced, since no replica follows this card."] if degrade.skills else []
    who, notes = plural(replicas, "replica"), []
    if degrade.unavailable:
        notes.append(f"{who} will turn new calls away; tasks under way go on.")
    elif degrade.calls_per_minute:
        notes.append(f"{who} will enforce the limit, in equal shares.")
    if notes and (bindings := unstopped_bindings(card)):
        notes.append(f"Calls over {bindings} will not be stopped.")
    if degrade.skills and not degrade.unavailable:
        notes.append("The withdrawal cannot be enforced for a call that does not name its skill, and most do not.")
    return notes


def preview_degrade(
    publisher: Publisher, name: str, degrade: Degrade, *, adding: bool, replicas: int
) -> DegradePreview:
    agent, state = publisher.load(name)
    revisions = state.contracts[-1], *(major.revision for major in state.old_majors.values())
    cards = [publisher.contract(agent, revision).card for revision in revisions]
    _check_degrade(name, degrade, cards, state.degrades.get(PERSON, Degrade()))
    reason = visible(" ".join(degrade.reason.split()))
    notes = [Note(f"The reason is cut to {MAX_REASON} characters.")] if len(reason) > MAX_REASON else []
    degrade = replace(
        degrade,
        unavailable=degrade.unavailable or not (degrade.skills or degrade.calls_per_minute or degrade.drained),
        skills=tuple(dict.fromkeys(degrade.skills)),
        reason=shorten(reason, MAX_REASON),
    )
    standing = state.degrades.get(PERSON)
    if adding and standing and (standing.until is None or standing.until > publisher.store.now()):
        asked, degrade = degrade, patches.added_to(standing, degrade)
        if replace(degrade, reason=asked.reason) != asked:
            afresh = Give("replace", purpose="to start afresh")
            notes.append(Note(f"This adds to the degrade that {name} already has", (afresh,)))
    _check_drain(name, degrade, cards, standing or Degrade())
    before, after = (
        overlaid(cards[0], each) for each in (state, replace(state, degrades=state.degrades | {PERSON: degrade}))
    )
    notes += map(Note, _enforcement_notes(cards[0], patches.effective(cards[0], degrade), replicas))
    notes += map(Note, patches.what_clients_notice(cards[0], degrade, enforced=bool(replicas)))
    return DegradePreview(name, degrade, state.contracts[-1], before, after, notes)
