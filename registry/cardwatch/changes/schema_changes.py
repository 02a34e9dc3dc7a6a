"""Changes to the input and output schemas of skills."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from zlib import crc32

from cardwatch.cards.bundles import Bundle, Trim
from cardwatch.cards.document import Json, fingerprint
from cardwatch.cards.model import Skill
from cardwatch.cards.references import PROSE, referenced_urls
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.excerpts import Excerpts
from cardwatch.changes.groups import schema_cause
from cardwatch.changes.rules import RULES, Level
from cardwatch.changes.shared_schemas import Difference, Pair, SharedDifferences
from cardwatch.changes.snapshot import Snapshot
from cardwatch.proofs.interface import (
    CARD_TIME_LIMIT,
    OUT_OF_TIME,
    REWORDED,
    UNDECIDED,
    Prover,
    SchemaChange,
    Side,
    unfinished,
)
from cardwatch.text import listing

MAX_BUNDLED = 16 * 1024 * 1024  # characters of shared definitions that one card may send to the prover
BUNDLED_FREELY = 256 * 1024  # beyond this, a schema is first compared by an excerpt
_REFERENCE = re.compile(r'"\$(ref|dynamicRef)"')
_POINTER = re.compile(r'"#/([^/"]+)')  # its first step, which may be a member of the card
_SAYS_NOTHING = {"type": "object", "properties": {}, "required": [], "additionalProperties": True}

_Found = tuple[SchemaChange, str]  # with the state that an alert keeps


def _checksum(text: str) -> str:
    return f"{crc32(text.encode()):08x}"


def _takes_any_arguments(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return schema is True
    said = schema.keys() - PROSE - {"$schema"}
    return all(keyword in _SAYS_NOTHING and schema[keyword] == _SAYS_NOTHING[keyword] for keyword in said)


def _of_arguments(schema: Json) -> Json:
    """A tool's arguments are an object, whether or not its schema says so."""
    return {"type": "object", **schema} if isinstance(schema, dict) and "type" not in schema else schema


def _are_harmless(found: list[SchemaChange]) -> bool:
    return not any(RULES[each.rule].level.at_least(Level.REVIEW) for each in found)


class SchemaComparer:
    """Compares the schemas of two snapshots, each distinct pair once and all within one limit of time and size."""

    def __init__(self, old: Snapshot, new: Snapshot, prover: Prover) -> None:
        # A document that is seen for the first time stands for what it was, and so hides no change beside it.
        self._first_seen = new.documents.keys() - old.documents.keys()
        self._old = replace(old, documents={**new.documents, **old.documents}) if self._first_seen else old
        self._new, self._prover = new, prover
        self._waited, self._bundled, self._excerpted = 0.0, 0, 0
        self._known: dict[tuple[str, str, Side], list[_Found]] = {}
        self._safe: dict[Side, dict[Pair, bool]] = {"input": {}, "output": {}}
        self._fingerprints: dict[int, tuple[Json, str]] = {}

    def _fingerprint(self, value: Json) -> str:
        """Thousands of skills may share one large schema. Each entry holds on to it, so its id() stays its own."""
        if id(value) not in self._fingerprints:
            self._fingerprints[id(value)] = value, fingerprint(value)
        return self._fingerprints[id(value)][1]

    @cached_property
    def _same_documents(self) -> bool:
        old, new = self._old, self._new
        same = self._fingerprint(old.documents) == self._fingerprint(new.documents)
        return same and not self._first_seen and (old.url == new.url or not new.documents)

    @cached_property
    def _documents_checksum(self) -> str:
        return _checksum(self._fingerprint(self._new.documents))

    @cached_property
    def _shared(self) -> SharedDifferences:
        return SharedDifferences(self._old.bundler.flattener, self._new.bundler.flattener)

    @cached_property
    def _excerpts(self) -> Excerpts:
        return Excerpts(self._old.bundler.flattener, self._new.bundler.flattener)

    def _is_unchanged(self, before: str, after: str) -> bool:
        """Whether that is certain without following any reference."""
        if before != after or (_REFERENCE.search(before) and not self._same_documents):
            return False
        if '"#/' not in before:
            return True
        cards = self._old.card.document, self._new.card.document
        return not any(member in card for member in set(_POINTER.findall(before)) for card in cards)

    def changes(self, old: Skill, new: Skill) -> Iterator[Change]:
        sides: list[tuple[Side, Json, Json]] = [
            ("input", old.input_schema, new.input_schema),
            ("output", old.output_schema, new.output_schema),
        ]
        for side, before, after in sides:
            if before is None and after is None:
                continue
            key = self._fingerprint(before), self._fingerprint(after), side
            if key not in self._known:
                was, now = map(_of_arguments, (before, after)) if new.is_tool and side == "input" else (before, after)
                changes = [] if self._is_unchanged(*key[:2]) else self._compare(was, now, side)
                self._known[key] = [(found, self._state(found, after)) for found in changes]
            for found, state in self._known[key]:
                place = f"`{found.place}`: " if found.place else ""
                path = skill_path(old.id, side, *([found.place] if found.place else []))
                summary, proof = f"{old.id} {side}: {place}{found.cause}", tuple(found.proof)
                each = change(found.rule, path, summary, old.id, after=state, proof=proof, unfinished=found.unfinished)
                yield replace(each, cause=schema_cause(found, side) if new.is_tool else "", partial=found.partial)

    def _state(self, found: SchemaChange, after: Json) -> str:
        """A cause that says little gets a checksum, since a further edit must still reopen the alert."""
        if found.rule != UNDECIDED or found.place:
            return found.cause
        if not found.unfinished:
            return f"{found.cause} (schema {_checksum(fingerprint(self._new.resolve(after)[0]))})"
        text = self._fingerprint(after)  # and not the cause, which may differ at each attempt
        return f"unfinished (schema {_checksum(text + self._documents_checksum if _REFERENCE.search(text) else text)})"

    def _compare(self, before: Json, after: Json, side: Side) -> list[SchemaChange]:
        if side == "input" and None in (before, after) and _takes_any_arguments(after if before is None else before):
            return [SchemaChange("input-widened", "", "any arguments are taken, with the schema as without it")]
        if after is None:
            return [SchemaChange("schema-removed", "", "the schema is gone")]
        if before is None:
            return [SchemaChange(f"{side}-schema-added", "", "a schema is now declared")]
        try:
            found = self._compare_referred(before, after, side)
        except ValueError as error:
            return [unfinished(f"the schema's references could not be followed: {error}")]
        if not found and self._first_seen and self._first_seen & referenced_urls(before, self._old.url):
            return [SchemaChange(REWORDED, "", "the schema could be fetched for the first time")]
        return found

    def _compare_referred(self, before: Json, after: Json, side: Side) -> list[SchemaChange]:
        if not any(_REFERENCE.search(self._fingerprint(each)) for each in (before, after)):
            same = self._fingerprint(before) == self._fingerprint(after)
            return [] if same else self._proved(before, after, side)
        olds, news = self._old.bundler, self._new.bundler
        old_root, new_root = olds.root(before), news.root(after)
        difference = self._shared.between(old_root, new_root) if old_root and new_root else Difference.OTHER
        if difference is Difference.NONE:
            return []
        if difference is Difference.PROSE:
            return [SchemaChange(REWORDED, "", "only wording or layout changed")]
        crowded = self._bundled > BUNDLED_FREELY
        if old_root and new_root and crowded and (found := self._in_excerpt((old_root, new_root), side)):
            return found
        if (old_root or new_root) and self._bundled > MAX_BUNDLED:
            return [unfinished(f"the card's changed schemas pass the limit of {MAX_BUNDLED // 1024**2} MiB")]
        old, new = olds.bundle(before), news.bundle(after)
        self._bundled += old.size + new.size
        return [] if fingerprint(old.schema) == fingerprint(new.schema) else self._compare_bundles(old, new, side)

    def _in_excerpt(self, root: Pair, side: Side) -> list[SchemaChange]:
        """The changes in an excerpt, if they stand for the whole. One that is still being proved is waited for."""
        excerpt = self._excerpts.between(*root)
        if excerpt is None or self._excerpted > MAX_BUNDLED:
            return []
        old, new = self._bundles(root, excerpt.trim)
        self._excerpted += old.size + new.size
        found = [replace(each, partial=True) for each in self._compare_bundles(old, new, side)]
        witnesses = [witness for each in found for witness in each.proof]
        if witnesses or any(each.unfinished for each in found):
            return found if all(map(excerpt.speaks_for_the_whole, witnesses)) else []
        if _are_harmless(found) and self._excerpts.is_safe(root, partial(self._is_safe, side=side), self._safe[side]):
            return [replace(each, partial=False) for each in found]
        return []

    def _is_safe(self, types: Pair, side: Side) -> bool:
        if self._bundled > MAX_BUNDLED:
            return False
        old, new = self._bundles(types)
        self._bundled += old.size + new.size
        return _are_harmless(self._compare_bundles(old, new, side))

    def _bundles(self, types: Pair, trim: Trim | None = None) -> tuple[Bundle, Bundle]:
        return self._old.bundler.bundle_of(types[0], trim), self._new.bundler.bundle_of(types[1], trim)

    def _compare_bundles(self, old: Bundle, new: Bundle, side: Side) -> list[SchemaChange]:
        unfetched = unfinished(f"{listing(sorted(new.unfetched))} was not fetched")
        if new.unfetched - old.unfetched:
            return [unfetched]
        if lost := new.missing - old.missing:
            return [SchemaChange(UNDECIDED, "", f"the `$ref` {listing(sorted(lost))} leads nowhere")]
        found = self._proved(old.schema, new.schema, side)
        if new.unfetched and any(each.rule != REWORDED for each in found):
            return [unfetched, *(each for each in found if each.rule != UNDECIDED or each.place)]
        return found

    def _proved(self, old: Json, new: Json, side: Side) -> list[SchemaChange]:
        if self._waited > CARD_TIME_LIMIT:  # only a prover that blocks is waited for; a session keeps its own time
            return [unfinished(OUT_OF_TIME)]
        started = time.monotonic()
        found = self._prover.compare(old, new, side)
        self._waited += time.monotonic() - started
        return found


def schema_changes(
    before: Snapshot, after: Snapshot, prover: Prover, pairs: list[tuple[Skill, Skill]]
) -> Iterator[Change]:
    schemas = SchemaComparer(before, after, prover)
    for pair in pairs:
        yield from schemas.changes(*pair)
