"""Walks two schemas together, and lists each place where one may refuse what the other lets a peer send."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cardwatch.cards.document import Json, JsonObject
from cardwatch.proofs.schemas import causes
from cardwatch.proofs.schemas.causes import Cause
from cardwatch.proofs.schemas.constraints import (
    KEYWORDS_OF,
    KINDS,
    cases,
    declared,
    in_place,
    kind_of,
    only,
    place_of,
    required,
    stated,
)
from cardwatch.proofs.schemas.table import Atoms, SchemaTable, all_of
from cardwatch.proofs.schemas.variants import Variant, pairs
from cardwatch.proofs.schemas.violations import Part, at, conditions, known_members, own_violations, parts, without

_MAX_SITES = 3000
_MAX_VISITS = 24  # a definition that is used in many places is reported in the nearest few
_OF_PARTS = {
    "object": ("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "dependentSchemas"),
    "array": ("items", "prefixItems", "unevaluatedItems"),
}
_BEARING_ON = {
    kind: frozenset({"const", "enum", "format", "not", "if", *KEYWORDS_OF[kind], *_OF_PARTS.get(kind, ())})
    for kind in KINDS
}

_Values = dict[str, Json]  # by their text
_Variants = list[Variant]
_CLOSING = ("additionalProperties", "unevaluatedProperties")


class _Site(NamedTuple):
    place: str
    sent: list[Json]
    accepted: list[Json]
    embed: Callable[[Json], Json]  # turns a demand on the value here into one on the whole
    trail: frozenset[object] = frozenset()
    certain: bool = True  # the two sides describe the same thing, rather than the nearest of several
    kinds: tuple[str, ...] = KINDS
    premises: tuple[Json, ...] = ()  # conditions of the accepting side, which are among `sent` without belonging to it


class Suspect(NamedTuple):
    """A possible gap. It is a real one if some value meets the demands."""

    place: str
    cause: Cause
    demands: list[Json]
    embed: Callable[[Json], Json]
    claim: tuple[Json, Json] | None = None  # if the first of these covers the second, there is no gap
    missing: bool = False  # the gap is a member that only the accepting side requires


class Field(NamedTuple):
    """A member that only the accepting side declares."""

    parent: str
    name: str
    required: bool
    schema: Json

    @property
    def place(self) -> str:
        return place_of(self.parent, self.name)


@dataclass
class Differences:
    suspects: list[Suspect] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)
    formats: list[tuple[str, Cause]] = field(default_factory=list)
    unforeseen: dict[int, JsonObject] = field(default_factory=dict)
    """By the id() of a sent subschema: the optional members that it lets through unseen, with their new schemas."""
    shut_out: dict[int, JsonObject] = field(default_factory=dict)
    """The same, for the optional members that a sent subschema has no room for because it is closed."""


class _Walk:
    def __init__(self, table: SchemaTable) -> None:
        self._table = table
        self._visits: Counter[object] = Counter()
        self.found = Differences()

    def visit(self, site: _Site) -> Iterator[_Site]:
        table = self._table
        sent, accepted = ([Variant(table, case) for case in cases(table, side)] for side in (site.sent, site.accepted))
        sent_kinds, accepted_kinds = _all_kinds(sent), _all_kinds(accepted)
        if not accepted_kinds:
            self._suspect(site, causes.CLOSED if site.place.endswith("*") else causes.REFUSED, site.sent)
            return
        sent_values, accepted_values = _all_values(sent), _all_values(accepted)
        same_types = sent_values is not None or sent_kinds <= accepted_kinds
        if same_types and self._unlisted(site, sent_values, accepted_values, site.kinds):
            return
        if lost := [kind for kind in site.kinds if kind in sent_kinds - accepted_kinds]:
            self._suspect(site, causes.of_type(sent_kinds, accepted_kinds), [*site.sent, {"kinds": lost}])
        if any("oneOf" in atom for each in accepted for atom in each.atoms):
            self._overlaps(site, sent, accepted)
        for kind in [kind for kind in site.kinds if kind in sent_kinds and kind in accepted_kinds]:
            yield from self._pair(site, sent, accepted, kind, bool(lost))

    def _pair(self, site: _Site, sent: _Variants, accepted: _Variants, kind: str, retyped: bool) -> Iterator[_Site]:
        """Compares each variant of one kind that may be sent with the variant that would accept it."""
        givers, takers = _of_kind(sent, kind), _of_kind(accepted, kind)
        if len(takers) == 1 and all(_BEARING_ON[kind].isdisjoint(atom) for atom in takers[0].atoms):
            return
        if self._unlisted(site, _all_values(givers, kind), _all_values(takers, kind), (kind,)):
            return
        refusal = {"not": all_of(site.accepted)}
        guard = [only(kind), *([refusal] if len(takers) > 1 else [])]
        for giver, taker, certain in pairs(givers, takers):
            if taker is None:
                self._suspect(site, causes.of_variant(giver.label(kind)), [*giver.atoms, only(kind), refusal])
                continue
            if retyped and not giver.identity:  # where anything went, the new type says it all
                continue
            key = kind, giver.identity, taker.identity
            self._visits[key] += kind == "object"
            if key not in site.trail and self._visits[key] <= _MAX_VISITS:
                inner = site._replace(trail=site.trail | {key}, certain=site.certain and certain)
                yield from self._compare(inner, giver, taker, kind, guard)

    def _suspect(self, site: _Site, cause: Cause, demands: list[Json]) -> None:
        self.found.suspects.append(Suspect(site.place, cause, demands, site.embed))

    def _unlisted(self, site: _Site, sent: _Values | None, accepted: _Values | None, kinds: tuple[str, ...]) -> bool:
        """Whether the accepting side lists its values, and the sending side seems to have others."""
        if accepted is None or (sent is not None and sent.keys() <= accepted.keys()):
            return False
        demands = [*site.sent, {"kinds": list(kinds), "not": {"enum": list(accepted.values())}}]
        if sent is not None:
            demands[-1] = {"enum": [value for text, value in sent.items() if text not in accepted]}
        claim = (all_of(site.accepted), all_of(site.sent)) if len(kinds) > 1 else None
        self.found.suspects.append(Suspect(site.place, causes.of_values(sent, accepted), demands, site.embed, claim))
        return True

    def _overlaps(self, site: _Site, sent: _Variants, accepted: _Variants) -> None:
        table = self._table
        unions = {id(branches): branches for each in accepted for branches in stated(each.atoms, "oneOf")}
        before = {id(branches): branches for each in sent for branches in stated(each.atoms, "oneOf")}
        unchanged = {table.text(branch) for branches in before.values() for branch in branches}
        for branches in unions.values():
            variants = [(branch, Variant(table, table.atoms([branch]) or [])) for branch in branches]
            variants.sort(key=lambda each: table.text(each[0]) in unchanged)
            both = [
                {"allOf": [first, second]}
                for number, (first, one) in enumerate(variants)
                if table.text(first) not in unchanged
                for second, other in variants[number + 1 :]
                if not one.excludes(other)
            ]
            if both:
                self._suspect(site, causes.OVERLAP, [*site.sent, {"anyOf": both}])

    def _compare(self, site: _Site, giver: Variant, taker: Variant, kind: str, guard: list[Json]) -> Iterator[_Site]:
        table, sent, accepted = self._table, giver.atoms, taker.atoms
        members = [part for part in parts(table, sent, accepted, kind) if not table.implied(part.accepted, part.sent)]
        if kind == "array":  # no item is sent beyond the end
            members = [part for part in members if all(part.key < most for most in stated(sent, "maxItems"))]
        needed = set(required(accepted))
        unseen = [part for part in members if part.unforeseen and part.key not in needed]
        if kind == "object" and declared(accepted) != declared(sent):
            self._fields(site, sent, accepted, unseen)
        context = [*sent, *guard, *([without(*(str(part.key) for part in unseen))] if unseen else [])]
        self._keywords(site, giver, accepted, kind, context)
        for part in members:
            if not part.unforeseen and False not in part.sent:
                embed = _embedding(site, context, part.key)
                yield _Site(part.place(site.place), part.sent, part.accepted, embed, site.trail, site.certain)
        if stated(accepted, "if") or stated(accepted, "dependentSchemas"):
            yield from self._branches(site, sent, accepted, kind, context)

    def _branches(self, site: _Site, sent: Atoms, accepted: Atoms, kind: str, context: list[Json]) -> Iterator[_Site]:
        """A site for each condition under which the accepting side asks for more than the sending side does."""
        table = self._table
        given = [(table.text(when), then) for atom in sent for when, _, then in conditions(atom, kind)]
        for when, _, then in (each for atom in accepted for each in conditions(atom, kind)):
            before = [schema for text, schema in given if text == table.text(when)]
            if not table.implied([then], before):
                embed = _embedding(site, context, None)
                inner = site._replace(sent=[*sent, when, *before], accepted=[then], embed=embed)
                yield inner._replace(kinds=(kind,), premises=(*site.premises, when))

    def _keywords(self, site: _Site, giver: Variant, accepted: Atoms, kind: str, context: list[Json]) -> None:
        table, sent = self._table, giver.atoms
        excluded = {each.identity for atom in sent for each in own_violations(atom, kind)}
        claim = None
        if kind not in ("object", "array"):
            claim = all_of(site.accepted), all_of([*sent, {"type": "number" if kind == "fraction" else kind}])
        for atom in accepted:
            for violation in own_violations(atom, kind):
                if violation.identity not in excluded:
                    place = site.place if violation.member is None else place_of(site.place, violation.member)
                    cause, missing = causes.of_violation(violation, sent, atom), violation.member is not None
                    alone = claim or ({"not": violation.demand}, all_of([*sent, {"type": kind}]))
                    sure = violation.keyword in ("uniqueItems", "propertyNames", "required", "dependentRequired")
                    demands, test = [*context, violation.demand], None if sure else alone
                    self.found.suspects.append(Suspect(place, cause, demands, site.embed, test, missing))
        if kind in ("string", "integer", "fraction"):
            for name in sorted(set(stated(accepted, "format")) - set(stated(sent, "format"))):
                values = giver.values or {}
                if not values or not all(table.accepts({"format": name}, v, formats=True) for v in values.values()):
                    self.found.formats.append((site.place, causes.of_keyword("format", sent, name)))

    def _fields(self, site: _Site, sent: Atoms, accepted: Atoms, unseen: list[Part]) -> None:
        foreign = set(map(id, in_place(self._table, self._table.atoms(site.premises) or []))) if unseen else set()
        if unseen and (hosts := [atom for atom in reversed(sent) if id(atom) not in foreign]):
            names = set(declared(accepted))
            host = max(hosts, key=lambda atom: len(names.intersection(atom.get("properties", ()))))
            additions = {str(part.key): all_of(part.accepted) for part in unseen}
            self.found.unforeseen.setdefault(id(host), {}).update(additions)
        if site.certain:
            self._added_members(site, sent, accepted)

    def _added_members(self, site: _Site, sent: Atoms, accepted: Atoms) -> None:
        needed = set(required(accepted))
        schemas = {name: schema for members in stated(accepted, "properties") for name, schema in members.items()}
        for host in (atom for atom in sent if any(atom.get(keyword) is False for keyword in _CLOSING)):
            optional = sorted(schemas.keys() - needed - host.get("properties", {}).keys())
            if optional and "patternProperties" not in host:
                self.found.shut_out.setdefault(id(host), {}).update({name: schemas[name] for name in optional})
        banned = {name for members in stated(accepted, "properties") for name in members if members[name] is False}
        for name in sorted(schemas.keys() - known_members(self._table, sent) - banned):
            self.found.fields.append(Field(site.place, name, name in needed, schemas[name]))


def _embedding(site: _Site, context: list[Json], key: str | int | None) -> Callable[[Json], Json]:
    return lambda demand: site.embed({"allOf": [*context, demand if key is None else at(key, demand)]})


def _of_kind(variants: _Variants, kind: str) -> _Variants:
    return [variant for variant in variants if kind in variant.kinds]


def _all_kinds(variants: _Variants) -> set[str]:
    return {kind for variant in variants for kind in variant.kinds}


def _all_values(variants: _Variants, kind: str | None = None) -> _Values | None:
    """The values that the variants list, or None if one of them allows others too."""
    values: _Values = {}
    for variant in variants:
        if variant.values is None and (kind or variant.kinds != ["null"]):
            return None
        values |= {"null": None} if variant.values is None else variant.values
    if all(variant.values is None for variant in variants):
        return None
    return {text: value for text, value in values.items() if kind in (None, kind_of(value))}


def differences(table: SchemaTable, sent: Json, accepted: Json) -> Differences:
    """Nearest places first."""
    walk = _Walk(table)
    waiting = deque([_Site("", [sent], [accepted], lambda demand: demand)])
    for _ in range(_MAX_SITES):
        waiting += walk.visit(waiting.popleft())
        if not waiting:
            break
    return walk.found
