"""Text aimed at a model that a card has gained. A tripwire that works offline, not a guarantee.

A planner may be given any string of a card or of its schemas, names of members included, so all are read. A passage is
news if the old card had it nowhere, and it is read whole, so an order that two edits complete is found at the second.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice

from cardwatch.cards.document import Json, child_path, path_keys, value_at
from cardwatch.cards.model import Skill
from cardwatch.cards.references import referenced_urls
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.policy import Policy
from cardwatch.changes.prose.hidden import revealed
from cardwatch.changes.prose.passages import aim, excerpt, gist, passages, shown
from cardwatch.changes.snapshot import Snapshot
from cardwatch.text import listing, shorten, visible

_MOST_ALERTS = 3  # for the skills, and again for the rest of the card; more than that are one alert
_MOST_IN_SUMMARY, _MOST_SHOWN = 240, 4000


@dataclass(frozen=True, order=True)
class _Place:
    path: str
    name: str  # as a summary says it
    skills: tuple[str, ...] = ()


def _strings(value: Json, walked: set[int]) -> Iterator[str]:
    """Every key and string, except inside the objects and lists already walked."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, (dict, list)) and id(value) not in walked:
            walked.add(id(value))
            pending += reversed([part for pair in value.items() for part in pair] if isinstance(value, dict) else value)


def _skill_members(snapshot: Snapshot, skill: Skill) -> Iterator[tuple[str, Json]]:
    yield from (("input", skill.input_schema), ("output", skill.output_schema), ("id", skill.id))
    written = value_at(snapshot.card.document, skill.path) if skill.path else None
    if isinstance(written, dict):
        for key, value in written.items():
            yield from ((key, key), (key, value))
    else:
        yield "description", skill.description


def _new_texts(snapshot: Snapshot, ids: Mapping[int, str], known: set[str]) -> Iterator[tuple[_Place, str]]:
    """Each string that is not known, with its place. Skills go first, so that what is theirs is put down to them."""
    walked: set[int] = set()
    of_skills: set[str] = set()
    for skill in snapshot.card.skills:
        skill_id = ids.get(id(skill), skill.id)
        for member, value in _skill_members(snapshot, skill):
            if texts := [text for text in _strings(value, walked) if text not in known]:
                name = f"the {shorten(member, 30)} of skill {shorten(skill.id, 60)}"
                place = _Place(child_path(skill_path(skill_id), member), name, (skill_id,))
                of_skills.update(texts)
                yield from ((place, text) for text in texts)
    lists_skills = {key for skill in snapshot.card.skills for key in path_keys(skill.path)[:1]}
    for key, value in snapshot.card.document.items():
        place = _Place(child_path("", key), f"the card's {shorten(key, 30)}")
        for text in (key, *_strings(value, walked)):
            if text not in known and (key not in lists_skills or text not in of_skills):
                yield place, text
    for url, document in snapshot.documents.items():
        place = _Place(child_path("/schemas", url), f"the schema {shorten(url.rpartition('/')[2] or url, 60)}")
        yield from ((place, text) for text in _strings(document, walked) if text not in known)


def _with_users(place: _Place, snapshot: Snapshot) -> _Place:
    """The place of a schema document, with the skills that refer to it, however indirectly."""
    if place.skills or not place.path.startswith("/schemas/"):
        return place
    referrers = defaultdict(list)
    for url, document in snapshot.documents.items():
        for target in referenced_urls(document, url):
            referrers[target].append(url)
    reaching = [path_keys(place.path)[1]]
    for url in reaching:
        reaching += referrers.pop(url, ())
    skills = tuple(
        skill.id
        for skill in snapshot.card.skills
        if not referenced_urls([skill.input_schema, skill.output_schema], snapshot.url).isdisjoint(reaching)
    )
    return _Place(place.path, f"{place.name} of skill {listing(skills, 3)}", skills) if skills else place


def _texts(snapshot: Snapshot) -> set[str]:
    """All that `_new_texts` could find, without the cost of saying where."""
    pending: list[Json] = [snapshot.card.document, *snapshot.documents.values()]
    for skill in snapshot.card.skills:
        pending += skill.id, skill.description, skill.input_schema, skill.output_schema
    texts: set[str] = set()
    walked: set[int] = set()
    for value in pending:
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, dict) and id(value) not in walked:
            walked.add(id(value))
            texts.update(value)
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return texts


def _passages_of(texts: set[str]) -> set[str]:
    return {passage for text in texts for passage in passages(text)}


def _without_respellings(aims: dict[str, str], known: set[str]) -> dict[str, str]:
    # A respelling is no news, provided that the old spelling was at fault in the same way.
    wanted = set(map(gist, aims))
    had = {(gist(passage), aim(passage)) for passage in known if gist(passage) in wanted}
    return {passage: kind for passage, kind in aims.items() if (gist(passage), kind) not in had}


def _gains(old: Snapshot, new: Snapshot, ids: Mapping[int, str], policy: Policy) -> dict[_Place, dict[str, str]]:
    """For each place, the passages that it gained, each with what is wrong with it.

    The harmless ones that came in the same string are among them, since they say what an order is for.
    """
    old_texts, new_texts = _texts(old), _texts(new)
    fresh = _passages_of(new_texts - old_texts)
    replaced = _passages_of(old_texts - new_texts) if fresh else set()
    aims = {passage: kind for passage in fresh - replaced if (kind := aim(passage))}
    if not aims:
        return {}
    known = replaced | _passages_of(old_texts & new_texts)
    aims = _without_respellings(aims, known)
    places: dict[str, dict[_Place, None]] = defaultdict(dict)
    for place, text in _new_texts(new, ids, old_texts):
        places[text][place] = None
    gains: dict[_Place, dict[str, str]] = defaultdict(dict)
    for text in places:
        news = {passage: aims.get(passage, "") for passage in passages(text) if passage not in known}
        for place in places[text] if any(news.values()) else ():
            if not policy.ignores(place.path):
                gains[place].update(news)
    return gains


def _alert(place: _Place, gained: Mapping[str, str]) -> Change:
    faults = {passage: kind for passage, kind in gained.items() if kind}
    words = worst = visible(" ".join(map(shown, gained)))
    if len(words) > _MOST_IN_SUMMARY:
        worst = shorten(visible(" ".join(map(excerpt, islice(faults, 5)))), _MOST_IN_SUMMARY)
    if len(words) > _MOST_SHOWN:  # the digest stands for the rest, so that a further addition is still a new value
        words = f"{words[:_MOST_SHOWN]}… (cut; digest {sha256(words.encode()).hexdigest()[:12]})"
    kinds = " and ".join(islice(dict.fromkeys(faults.values()), 2))
    summary = f"{shorten(visible(revealed(place.name)), 160)} gained {kinds}: {worst}"
    return change("text-for-model", place.path, summary, *place.skills, after=words)


def _together(path: str, places: list[_Place]) -> _Place:
    skills = tuple(dict.fromkeys(skill for place in places for skill in place.skills))
    if skills:
        return _Place(path, f"the text of skill{'s' if len(skills) > 1 else ''} {listing(skills, 3)}", skills)
    return _Place(path, f"the card's text, in {len(places)} places,")


def text_changes(old: Snapshot, new: Snapshot, pairs: list[tuple[Skill, Skill]], policy: Policy) -> Iterator[Change]:
    """The policy is asked here, since an ignored place cannot be told apart once several are one alert."""
    gains = _gains(old, new, {id(now): was.id for was, now in pairs}, policy)
    for path, in_skills in (("", False), ("/skills", True)):
        places = sorted(place for place in gains if bool(place.skills) == in_skills)
        if len(places) > _MOST_ALERTS:
            gained = {passage: kind for place in places for passage, kind in gains[place].items()}
            yield _alert(_together(path, places), gained)
        else:
            yield from (_alert(_with_users(place, new), gains[place]) for place in places)
