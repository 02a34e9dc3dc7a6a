"""A schema that reaches many shared types, cut down to its required members and those on the way to each edit.

A value that has none of the members that were cut meets the excerpt exactly when it meets the whole schema. So a
witness for the excerpts is one for the schemas. Nothing is proved safe in this way: for that, each edited type
is proved whole, once for all the skills that hold it as a plain member or item.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.references import PROSE, Flattener
from cardwatch.changes.shared_schemas import PAIRS_PER_DEFINITION, Outline, Pair

_MOST_EDITS = 16
_LONGEST_WAY = 24
_Way = tuple[str | None, ...]  # names of members; None is a step through another keyword
_HOLDING = PROSE | {
    "default",
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
}
_TOO_FAR: _Way = (None,) * (_LONGEST_WAY + 1)


def _members(definition: Json) -> JsonObject:
    members = definition.get("properties") if isinstance(definition, dict) else None
    return members if isinstance(members, dict) else {}


def _required(definition: Json) -> list[Json]:
    names = definition.get("required") if isinstance(definition, dict) else None
    return names if isinstance(names, list) else []


def _outlines(definition: Json) -> dict[str | None, Outline]:
    """Of each member, and under None of the rest."""
    members = _members(definition)
    rest = definition | {"properties": {}} if members else definition
    return {None: Outline(rest), **{name: Outline(schema) for name, schema in members.items()}}


def _names_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names_in(each)


def _only_holds(schema: Json) -> bool:
    """Whether the types that it refers to alone decide on their values, so that an edit is as safe here as there."""
    if not Outline(schema).targets:
        return True
    keywords = schema.keys() - PROSE - {"default"}
    if keywords == {"anyOf"} and isinstance(schema["anyOf"], list):
        branches = [each for each in schema["anyOf"] if each != {"type": "null"}]
        return len(branches) == 1 and _only_holds(branches[0])
    inner = [*_members(schema).values(), schema.get("items"), schema.get("additionalProperties")]
    plain = keywords <= _HOLDING and not isinstance(schema.get("items"), list)
    return keywords == {"$ref"} or (plain and all(map(_only_holds, inner)))


@dataclass
class Excerpt:
    wanted: set[str | None]
    _cut: set[str] = field(default_factory=set)

    def trim(self, definition: Json) -> Json:
        members, wanted = _members(definition), self.wanted.union(map(str, _required(definition)))
        if members.keys() <= wanted:
            return definition
        self._cut |= members.keys() - wanted
        return definition | {"properties": {name: schema for name, schema in members.items() if name in wanted}}

    def speaks_for_the_whole(self, witness: Json) -> bool:
        return self._cut.isdisjoint(_names_in(witness))


class Excerpts:
    def __init__(self, old: Flattener, new: Flattener) -> None:
        self._old, self._new = old.definitions, new.definitions
        self._edited: dict[Pair, set[str | None]] = {}  # the members that bear on the edit
        self._ways: dict[Pair, dict[Pair, _Way]] = {}  # from each pair, the shortest to each edited one
        self._targets: dict[Pair, list[Pair]] = {}

    def between(self, old: str, new: str) -> Excerpt | None:
        """None if no small excerpt holds every edit."""
        self._explore((old, new))
        ways = self._ways[old, new]
        if len(ways) > _MOST_EDITS or any(len(way) > _LONGEST_WAY for way in ways.values()):
            return None
        return Excerpt({name for edit, way in ways.items() for name in (*way, *self._edited[edit])})

    def is_safe(self, root: Pair, is_proved: Callable[[Pair], bool], known: dict[Pair, bool]) -> bool:
        """Whether every edit lies within a type that `is_proved` safe. `known` keeps the answers for the next root."""
        reached, seen, safe = [root], {root}, True
        for pair in reached:
            if pair in known or not self._ways[pair]:
                safe = known.get(pair, True)
            elif self._edited[pair] or not _only_holds(self._new.get(pair[1])):
                safe = is_proved(pair)
            else:
                reached += (fresh := [each for each in self._targets[pair] if each not in seen])
                seen.update(fresh)
            if not safe:
                break
        known.update({pair: safe for pair in reached if self._ways[pair] and pair not in known})
        return safe

    def _explore(self, root: Pair) -> None:
        referrers: dict[Pair, list[tuple[str | None, Pair]]] = defaultdict(list)
        waiting = [root]
        while waiting:
            if (pair := waiting.pop()) not in self._ways:
                links = self._links(pair)
                self._targets[pair] = list(dict.fromkeys(target for _, target in links))
                for name, target in links:
                    referrers[target].append((name, pair))
                    waiting.append(target)
        news = deque((target, edit) for target in referrers for edit in self._ways[target])
        while news:
            target, edit = news.popleft()
            for name, referrer in referrers[target]:
                ways, way = self._ways[referrer], (name, *self._ways[target][edit])[: len(_TOO_FAR)]
                if len(way) < len(ways[edit]) if edit in ways else len(ways) <= _MOST_EDITS:
                    ways[edit] = way
                    news.append((referrer, edit))

    def _links(self, pair: Pair) -> list[tuple[str | None, Pair]]:
        """What two definitions refer to in the same places. It also notes whether they were edited themselves."""
        old, new = self._old.get(pair[0]), self._new.get(pair[1])
        before, after = _outlines(old), _outlines(new)
        both = [name for name in before if name in after]
        edited = before.keys() ^ after.keys() | {name for name in both if before[name].text != after[name].text}
        self._edited[pair] = edited | set(map(str, _required(old))) ^ set(map(str, _required(new)))
        self._ways[pair] = {pair: ()} if edited else {}
        unmatched = any(len(before[name].targets) != len(after[name].targets) for name in both)
        if unmatched or len(self._ways) > PAIRS_PER_DEFINITION * (len(self._old) + len(self._new)):
            self._ways[pair] = {pair: _TOO_FAR}
            return []
        return [(name, each) for name in both for each in zip(before[name].targets, after[name].targets, strict=True)]
