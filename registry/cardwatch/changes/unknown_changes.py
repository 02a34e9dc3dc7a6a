"""Changes to whatever the reader left: unknown members, an extension's params, and values that others hide.

Each is `review`, unless `values` shows that it does not count or that it only offers more.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from cardwatch.cards.document import Json, child_path, fingerprint, leaves, shadowed_members, value_at
from cardwatch.cards.model import Card, Part, Parts, Skill
from cardwatch.cards.read_extensions import UNDERSTOOD
from cardwatch.cards.urls import exact_origin, host_of, is_url, normalise
from cardwatch.changes.change import Change, area_of, change, skill_path
from cardwatch.changes.policy import Policy
from cardwatch.changes.snapshot import Snapshot
from cardwatch.changes.values import Fact, checksum, facts, only_moves_on, only_offers_more, place_named
from cardwatch.text import listing, shorten

Left = list[tuple[str, Json]]  # values with their pointers
_POSITION = re.compile(r"/\d+(?=/|$)")
_WRAPPER = re.compile(r"^/\w+Security_?Scheme(?=/)", re.IGNORECASE)
_MOST_NAMED = 20
_MOST_SKILLS_APART = 3


def _left(*unread: Mapping[str, Json]) -> Left:
    return [pair for each in unread for pair in each.items()]


def _card_left(card: Card) -> Left:
    """A member is the same one inside an envelope and out of it."""
    if not card.envelopes:
        return _left(card.unknown)
    wrapped = ((at, next((each for each in card.envelopes if at.startswith(each + "/")), "")) for at in card.unknown)
    return [(at.removeprefix(envelope), card.unknown[at]) for at, envelope in wrapped]


def _shadowed(snapshot: Snapshot) -> Left:
    members = shadowed_members(snapshot.body) if snapshot.card.duplicate_members else []
    return [(child_path("", name), value) for name, value in members]


def _facts(left: Left) -> set[Fact]:
    return {fact for at, value in left for fact in facts(value, at[:2] + _POSITION.sub("", at[2:]))}


def _differing(old: Json, new: Json) -> tuple[Json, Json]:
    """Two objects with just one of the members that they share, so that neither passes for an empty one."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old, new
    same = [key for key in old if key in new and old[key] == new[key] and repr(old[key]) == repr(new[key])]
    left_out = set(same[1:])
    before, after = ({key: value for key, value in each.items() if key not in left_out} for each in (old, new))
    for key in before.keys() & after.keys() - set(same):
        before[key], after[key] = _differing(before[key], after[key])
    return before, after


def _addresses(card: Card) -> set[str]:
    return {fingerprint(normalise(url)) for url in (*(each.url for each in card.endpoints), *card.other_urls)}


def _schema_targets(card: Card) -> set[str]:
    """The members of the card that skills' schemas refer to, which are compared as schemas."""
    pending = list({id(s): s for skill in card.skills for s in (skill.input_schema, skill.output_schema)}.values())
    targets: set[str] = set()
    while pending:
        for path, value in leaves(pending.pop()):
            if path.endswith("/$ref") and str(value).startswith("#/") and value[1:] not in targets:
                targets.add(value[1:])
                pending.append(value_at(card.document, value[1:]))
    return targets


def _parts(card: Card) -> Parts:
    parts: Parts = defaultdict(list, {("extensions", uri): [] for uri in UNDERSTOOD})
    for (kind, name), unread in card.parts.items():
        if kind == "securitySchemes":  # its members are the same in the 0.3 layout and inside a 1.0 wrapper
            unread = [{_WRAPPER.sub("", at): value for at, value in each.items()} for each in unread]
        parts[kind, normalise(name) if kind == "endpoints" else name] += unread
    for each in card.extensions:
        parts["extensions", each.uri].append({} if each.params is None else {"/params": each.params})
    return dict(parts)


def _renamed_schemes(old: Card, new: Card) -> dict[Part, Part]:
    """New part to old part."""
    gone = {replace(each, name="", path=""): name for name, each in old.schemes.items() if name not in new.schemes}
    return {
        ("securitySchemes", name): ("securitySchemes", gone[plain])
        for name, each in new.schemes.items()
        if name not in old.schemes and (plain := replace(each, name="", path="")) in gone
    }


def _describe(root: str, lost: list[Fact], gained: list[Fact]) -> str:
    values: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, found in enumerate((lost, gained)):
        for fact in found:
            values[fact.path][side].append(shorten(fact.value, 60))
    said = []
    for path, (before, after) in sorted(values.items())[:3]:
        was, now = listing(before, 3), listing(after, 3)
        how = f"went from {was} to {now}" if was and now else f"lost {was}" if was else f"gained {now}"
        said.append(f"{shorten(root + path, 120)} {'changed' if was == now else how}")
    return "; ".join(said) + (f"; and {len(values) - 3} more" if len(values) > 3 else "")


def _rule(lost: list[Fact], gained: list[Fact]) -> str:
    if not gained:
        return "unknown-member-removed"
    return "unknown-url-changed" if any(is_url(f.value[1:]) for f in gained) else "unknown-contract-changed"


def _finding(rule: str, path: str, root: str, lost: list[Fact], gained: list[Fact], *skills: str) -> Change:
    """Its value holds only what counts, so a live value beside it is not news at each poll."""
    paths = sorted({root + fact.path for fact in lost + gained})[:_MOST_NAMED]
    after = [*paths, checksum(lost) + checksum(gained)]
    return change(rule, path, _describe(root, lost, gained), *skills, after=after)


def _gathered(changes: Iterable[Change]) -> Iterator[Change]:
    """One member that changes in many skills has one cause, and is one finding."""
    groups: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for each in changes:
        groups[each.rule, each.path.rpartition("/")[2]].append(each)
    for (rule, member), group in groups.items():
        if len(group) <= _MOST_SKILLS_APART:
            yield from group
            continue
        path, skills = skill_path("*", member), sorted({each.skills[0] for each in group})
        after = [path, checksum([Fact(each.path, "", str(each.after)) for each in group])]
        yield change(rule, path, f"in {len(skills):,} skills, such as: {group[0].summary}", *skills, after=after)


class UnknownComparer:
    def __init__(self, old: Snapshot, new: Snapshot, policy: Policy, found: Iterable[Change]) -> None:
        """`found` is what the other rules have said; an address that they alert on is not reported twice."""
        self._snapshots, self._old, self._new, self._policy = (old, new), old.card, new.card, policy
        self._found = found

    @cached_property
    def _reported(self) -> set[str]:
        alerts = (each for each in self._found if area_of(each) == "destinations")
        return {value for each in alerts if each.after for value in str(each.after).split("\n")}

    def _is_reported(self, fact: Fact) -> bool:
        text = fact.value.strip('"')
        return (exact_origin(text) if is_url(text) else text) in self._reported

    @cached_property
    def _endpoints(self) -> tuple[set[str], set[str]]:
        return _addresses(self._old), _addresses(self._new)

    @cached_property
    def _schemas(self) -> tuple[str, ...]:
        return tuple(target + "/" for card in (self._old, self._new) for target in _schema_targets(card))

    def changes(self, pairs: list[tuple[Skill, Skill]]) -> Iterator[Change]:
        yield from self._by_member(_card_left(self._old), _card_left(self._new), "")
        yield from _gathered(
            each
            for was, now in pairs
            if was.unknown or now.unknown
            for each in self._by_member(_left(was.unknown), _left(now.unknown), skill_path(was.id), was.id)
        )
        yield from _gathered(self._new_skill_changes(pairs))
        yield from self._part_changes()
        old, new = map(_shadowed, self._snapshots)
        yield from self._by_member(old, new, "/duplicates")

    @cached_property
    def _known_places(self) -> set[str]:
        named = (place_named(Fact("", "", str(value))) for _, value in leaves(self._old.document))
        return {"", host_of(self._snapshots[0].served_at), *named}

    def _new_skill_changes(self, pairs: list[tuple[Skill, Skill]]) -> Iterator[Change]:
        """A new skill is more on offer, except for a host or an account that the card never named."""
        paired = {id(now) for _, now in pairs}
        for skill in (each for each in self._new.skills if id(each) not in paired):
            root = skill_path(skill.id)
            gained = [
                fact
                for fact in sorted(_facts(_left(skill.unknown)))
                if place_named(fact) not in self._known_places
                and not (self._is_reported(fact) or self._policy.ignores(root + fact.path))
            ]
            if gained:
                yield _finding(_rule([], gained), f"{root}/{gained[0].path.split('/')[1]}", root, [], gained, skill.id)

    def _is_claimed(self, fact: Fact, root: str, ours: set[str], theirs: set[str]) -> bool:
        """Whether the operator ignores it, or it is an endpoint or a schema, which have rules of their own."""
        if self._policy.ignores(root + fact.path):
            return True
        return not root and (fact.value in ours - theirs or f"{fact.path}/".startswith(self._schemas))

    def _unexplained(self, old: Left, new: Left, root: str) -> tuple[list[Fact], list[Fact]]:
        before, after, (was, now) = _facts(old), _facts(new), self._endpoints
        places: dict[tuple[str, str], tuple[list[Fact], list[Fact]]] = defaultdict(lambda: ([], []))
        for side, (differing, ours, theirs) in enumerate(((before - after, was, now), (after - before, now, was))):
            for fact in sorted(differing):
                if not self._is_claimed(fact, root, ours, theirs):
                    places[fact.path, fact.item][side].append(fact)
        left = [(lost, gained) for lost, gained in places.values() if not self._is_explained(lost, gained, root)]
        return [fact for lost, _ in left for fact in lost], [fact for _, gained in left for fact in gained]

    def _is_explained(self, lost: list[Fact], gained: list[Fact], root: str) -> bool:
        if gained and len(lost) <= len(gained) and all(map(self._is_reported, gained)):
            return True
        if lost:
            return len(lost) == len(gained) == 1 and only_moves_on(lost[0], gained[0])
        if root == "/duplicates":  # some parsers take the first of two members, so this one replaces a value
            return False
        return all(only_offers_more(fact) or (not root and fact.value in self._endpoints[1]) for fact in gained)

    def _differs(self, old: Left, new: Left, root: str) -> bool:
        if fingerprint(old) == fingerprint(new):
            return False
        was, now = (
            {(path, repr(leaf)) for at, value in left for path, leaf in leaves(value, at, indexed=False)}
            for left in (old, new)
        )
        return any(not self._policy.ignores(root + path) for path, _ in was ^ now)

    def _by_member(self, old: Left, new: Left, root: str, *skills: str) -> Iterator[Change]:
        if old == new and fingerprint(old) == fingerprint(new):
            return
        members: dict[str, tuple[Left, Left]] = defaultdict(lambda: ([], []))
        for side, left in enumerate((old, new)):
            for at, value in left:
                members["/" + at.split("/")[1]][side].append((at, value))
        for member, (before, after) in sorted(members.items()):
            if before == after and repr(before) == repr(after):
                continue
            if len(before) == len(after) == 1 and (at := before[0][0]) == after[0][0]:
                before, after = ([(at, each)] for each in _differing(before[0][1], after[0][1]))
            path = root + member
            lost, gained = self._unexplained(before, after, root)
            if lost or gained:
                yield _finding(_rule(lost, gained), path, root, lost, gained, *skills)
            elif self._differs(before, after, root):
                yield change("unknown-member-changed", path, f"{shorten(path, 200)} changed", *skills)

    def _part_changes(self) -> Iterator[Change]:
        """A part that came or went is claimed whole by the rule that says so."""
        before, renamed = _parts(self._old), _renamed_schemes(self._old, self._new)
        required = {each.uri for each in self._new.extensions if each.required}
        for (kind, name), unread in _parts(self._new).items():
            earlier = before.get(renamed.get((kind, name), (kind, name)))
            if earlier is None or fingerprint(earlier) == fingerprint(unread):
                continue
            old, new = _left(*earlier), _left(*unread)
            path = child_path("" if kind == "members" else f"/{kind}", name)
            lost, gained = self._unexplained(old, new, path)
            rule, quiet_rule = _rule(lost, gained), "unknown-member-changed"
            if kind == "extensions":
                rule = "required-extension-changed" if name in required else "extension-params-changed"
                quiet_rule = "extension-changed"
            if name in required and not (lost or gained):  # every caller uses it, so more on offer may be more to do
                gained = [f for f in sorted(_facts(new) - _facts(old)) if not self._policy.ignores(path + f.path)]
            if lost or gained:
                yield _finding(rule, path, path, lost, gained)
            elif name not in UNDERSTOOD and self._differs(old, new, path):
                yield change(quiet_rule, path, f"{shorten(name, 200)} changed")
