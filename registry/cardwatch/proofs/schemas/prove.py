"""The prover: safe when coverage is proved, breaking when a witness is confirmed, otherwise review."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from cardwatch.cards.document import Json, JsonObject, fingerprint, leaves
from cardwatch.proofs.interface import REWORDED, UNDECIDED, SchemaChange, Side
from cardwatch.proofs.schemas.annotations import annotation_changes
from cardwatch.proofs.schemas.confirm import Checker
from cardwatch.proofs.schemas.inclusion import includes
from cardwatch.proofs.schemas.renames import renames
from cardwatch.proofs.schemas.solver import Solver
from cardwatch.proofs.schemas.table import SAFE_INTEGER, SchemaTable, all_of
from cardwatch.proofs.schemas.walk import Suspect, differences
from cardwatch.text import listing, shorten

MAX_PLACES = 25  # for each rule
_MAX_WITNESS = 100_000
_ATTEMPTS = 6
_BEFORE_PROOF = 2


class _Rules(NamedTuple):
    gap: str
    missing: str
    slack: str


_RULES = {
    "input": _Rules("input-narrowed", "input-required-added", "input-widened"),
    "output": _Rules("output-widened", "output-widened", "output-narrowed"),
}
_STILL_FITS = {"input": "every request that was valid still is", "output": "every reply is one that was valid before"}


def _is_small(value: Json) -> bool:
    """Values share their parts, so one that is cheap to build can be vast when written out."""
    room, waiting = _MAX_WITNESS, [value]
    while waiting and room > 0:
        value = waiting.pop()
        room -= len(value) + 1 if isinstance(value, (str, list, dict)) else 1
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return room > 0


class _Comparison:
    """One side sends values and the other accepts them: for input the old schema sends, for output the new one."""

    def __init__(self, table: SchemaTable, written: Sequence[Json], reduced: Sequence[JsonObject], side: Side) -> None:
        self._table, self._side, self._rules = table, side, _RULES[side]
        self._sent_is_old = side == "input"
        order = 1 if self._sent_is_old else -1
        self._written = written[::order]
        self._sent, self._accepted = reduced[::order]
        self._solver = Solver(table)
        self._backward = differences(table, self._accepted, self._sent)
        if side == "output" and self._backward.shut_out:
            # Callers are taken to pass over a new optional member of a reply, even where the old object was closed.
            self._accepted = table.amended(self._accepted, self._backward.shut_out)
        self._forward = differences(table, self._sent, self._accepted)

    def changes(self) -> list[SchemaChange]:
        found = self._gaps()
        found += self._formats(whole=not found)
        for lesser in (self._fields(), self._slack()):
            taken = {change.place for change in found}
            found += [change for change in lesser if change.place not in taken]
        if found or includes(self._table, self._sent, self._accepted):
            return self._with_renames(found)
        return [SchemaChange(self._rules.slack, "", _STILL_FITS[self._side])]

    def _with_renames(self, found: list[SchemaChange]) -> list[SchemaChange]:
        """The break at the name that the accepting side requires stands for what happened at the other name too."""
        for wanted, other in renames(self._table, self._forward.fields, self._backward.fields):
            if wanted.required and any(each.proof and each.place == wanted.place for each in found):
                words = (
                    f", in place of `{other.name}`" if self._sent_is_old else f", and `{other.name}` takes its place"
                )
                found = [
                    replace(each, cause=each.cause + words) if each.place == wanted.place else each
                    for each in found
                    if each.place != other.place
                ]
        return found

    def _gaps(self) -> list[SchemaChange]:
        verdicts = map(self._examine, self._forward.suspects)
        # A witness is usually quick to find, while a proof that is bound to fail can take very long.
        found = list(islice(verdicts, _BEFORE_PROOF))
        if not any(change.proof for change, _ in found) and includes(self._table, self._accepted, self._sent):
            return []
        breaks = [change for change, _ in found if change.proof]
        for change, dismissed in verdicts:
            found.append((change, dismissed))
            breaks += [change] if change.proof else []
            if len(breaks) > 2 * MAX_PLACES:
                break
        broken = {change.place for change in breaks}
        doubts = [change for change, dismissed in found if change.place not in broken and not dismissed()]
        return breaks + doubts if breaks else self._without_witness(doubts)

    def _without_witness(self, doubts: list[SchemaChange]) -> list[SchemaChange]:
        if any(includes(self._table, self._accepted, sent) for sent in self._foreseen()):
            # The same member may be declared by one variant and unforeseen by another.
            places = tuple(field.place for field in self._forward.fields)
            return [doubt for doubt in doubts if places and doubt.place.startswith(places)]
        return self._any_break() or doubts or [SchemaChange(UNDECIDED, "", self._why_undecided())]

    def _examine(self, suspect: Suspect) -> tuple[SchemaChange, Callable[[], object]]:
        """A break, or else a doubt and a test of whether it can be dismissed."""
        words = suspect.cause.words(sent_is_old=self._sent_is_old)
        doubt, claim = SchemaChange(UNDECIDED, suspect.place, words), suspect.claim
        if not self._is_possible(suspect):
            return doubt, lambda: claim is None or self._table.covers(*claim)
        proof = self._witness(suspect.embed(all_of(suspect.demands)))
        rule = self._rules.missing if suspect.missing else self._rules.gap
        return SchemaChange(rule, suspect.place, words, proof) if proof else doubt, lambda: False

    def _foreseen(self) -> Iterator[JsonObject]:
        """The sent schema, given that a newly declared optional member is sent as declared, or else not at all."""
        if unforeseen := self._forward.unforeseen:
            yield self._table.amended(self._sent, unforeseen)
            yield self._unchanged_senders

    @cached_property
    def _unchanged_senders(self) -> JsonObject:
        never = {host: dict.fromkeys(members, False) for host, members in self._forward.unforeseen.items()}
        return self._table.amended(self._sent, never) if never else self._sent

    def _why_undecided(self) -> str:
        if self._table.unresolved:
            return "the schema changed, and it has a `$ref` that leads nowhere"
        return "the schema changed, and neither a proof nor a witness was found"

    def _is_possible(self, suspect: Suspect) -> bool:
        return any(True for _ in self._solver.find(suspect.demands))

    @cached_property
    def _checkers(self) -> list[Checker]:
        return [Checker(schema) for schema in self._written]

    def _witness(self, demand: Json, sent: JsonObject | None = None) -> list[Json]:
        sender, receiver = self._checkers
        for value in islice(self._solver.find([sent or self._sent, demand]), _ATTEMPTS):
            if _is_small(value) and sender.accepts(value) and receiver.accepts(value) is False:
                return [value]
        return []

    def _any_break(self) -> list[SchemaChange]:
        """A search without a lead, for what the walk cannot pin down."""
        for value in self._witness({"not": self._accepted}, self._unchanged_senders):
            if objection := self._checkers[1].objection(value):
                place, error = objection
                verb = "now refuses values that were valid" if self._sent_is_old else "no longer rules out some values"
                return [SchemaChange(self._rules.gap, place, f"`{error.validator or 'false'}` {verb}", [value])]
        return []

    def _formats(self, *, whole: bool) -> list[SchemaChange]:
        found = [
            SchemaChange("schema-format-changed", place, cause.words(sent_is_old=self._sent_is_old))
            for place, cause in self._forward.formats
        ]
        table = self._table
        # The walk does not look inside `contains`, `not` or `propertyNames`.
        hidden = whole and not found and '"format"' in fingerprint(table.document(self._accepted))
        if hidden and table.covers(self._accepted, self._unchanged_senders, formats=True) is False:
            return [SchemaChange("schema-format-changed", "", "a `format` is newly asserted")]
        return found

    def _fields(self) -> Iterator[SchemaChange]:
        added, removed = (self._forward, self._backward)[:: 1 if self._sent_is_old else -1]
        for field in removed.fields:
            yield SchemaChange(f"{self._side}-field-removed", field.place, "no longer declared")
        for field in added.fields:
            words = "a new field" if field.required else "a new optional field"
            yield SchemaChange(f"{self._side}-field-added", field.place, words)

    def _slack(self) -> Iterator[SchemaChange]:
        """The gaps of the opposite direction, so that an edit and its undoing have the same place."""
        if self._table.unresolved:
            return
        backward = self._backward
        possible = (suspect for suspect in backward.suspects if self._is_possible(suspect))
        causes = [(suspect.place, suspect.cause) for suspect in islice(possible, 2 * MAX_PLACES)] + backward.formats
        for place, cause in causes:
            yield SchemaChange(self._rules.slack, place, cause.words(sent_is_old=not self._sent_is_old))


def _tidy(changes: Iterable[SchemaChange]) -> list[SchemaChange]:
    """One change for each rule and place, since that pair identifies an alert."""
    rules: dict[str, dict[str, list[SchemaChange]]] = {}
    for change in changes:
        rules.setdefault(change.rule, {}).setdefault(change.place, []).append(change)
    tidy = []
    for rule, places in rules.items():
        groups = list(places.values())
        for group in groups[:MAX_PLACES]:
            group.sort(key=lambda change: change.cause)
            cause = "; ".join(dict.fromkeys(change.cause for change in group))
            tidy.append(SchemaChange(rule, group[0].place, cause, group[0].proof))
        if rest := groups[MAX_PLACES:]:
            names = listing(group[0].place for group in rest)
            words, causes = f"further places changed, among them {names}", {c.cause for group in rest for c in group}
            tidy.append(SchemaChange(rule, "…", words, rest[0][0].proof, further=tuple(sorted(causes))))
    return tidy


def _speaks_of_large_integers(schemas: Json) -> bool:
    return any(
        abs(leaf) > SAFE_INTEGER if isinstance(leaf, (int, float)) else leaf in ("int64", "uint64")
        for _, leaf in leaves(schemas, indexed=False)
    )


def _invalid(table: SchemaTable, reduced: Sequence[Json]) -> SchemaChange | None:
    for age, schema in zip(("old", "new"), reduced, strict=True):
        try:
            table.canonical(schema)
        except ValueError as error:
            fault = shorten(str(error).partition("\n")[0], 200)
            return SchemaChange(UNDECIDED, "", f"the {age} schema is not valid JSON Schema: {fault}")
    return None


def compare(old: Json, new: Json, side: Side) -> list[SchemaChange]:
    safe_integers = str(SAFE_INTEGER) in fingerprint([old, new]) and not _speaks_of_large_integers([old, new])
    table, whole = SchemaTable(safe_integers=safe_integers), SchemaTable(annotations=True, safe_integers=safe_integers)
    reduced = table.add(old, new)
    annotated = whole.add(old, new) if table.annotated else reduced
    if annotated[0] == annotated[1]:
        return [SchemaChange(REWORDED, "", "only wording or layout changed")]
    if invalid := _invalid(table, reduced):
        return [invalid]
    found = _Comparison(table, (old, new), reduced, side).changes() if reduced[0] != reduced[1] else []
    if table.annotated:
        taken, harmless = {change.place for change in found}, _RULES[side].slack
        noted = annotation_changes(whole, annotated[0], annotated[1], side)
        found += [change for change in noted if change.rule != harmless or change.place not in taken]
    return _tidy(found) or [SchemaChange(REWORDED, "", "the schema is written differently and means the same")]


def rejections(schema: Json, values: Sequence[Json]) -> list[str | None]:
    checker = Checker(schema)
    return [checker.rejection(value) for value in values]


def examples(schema: Json) -> list[Json]:
    """One small value that the schema accepts, or none. The list is there because null is a value too."""
    table, checker = SchemaTable(), Checker(schema)
    (root,) = table.add(schema)
    table.canonical(root)  # raises if the schema is invalid
    given = table.hints(table.atoms([root]) or [])
    found = [*given, *islice(Solver(table).find([root]), _ATTEMPTS)]
    return list(islice((value for value in found if _is_small(value) and checker.accepts(value)), 1))
