"""Changes to the input and output schemas of skills."""

import re
import time
from collections.abc import Iterator
from functools import cached_property
from zlib import crc32

from cardwatch.cards.document import Json, fingerprint
from cardwatch.cards.model import Skill
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.proofs import Prover, SchemaChange, Side
from cardwatch.changes.snapshot import Snapshot
from cardwatch.text import listing

CARD_TIME_LIMIT = 20.0
_REFERENCE = re.compile(r'"\$(ref|dynamicRef)"')
_POINTER = re.compile(r'"#/([^/"]+)')  # its first step, which may be a member of the card


class SchemaComparer:
    """Compares the schemas of two snapshots, each distinct pair once and all within one time limit."""

    def __init__(self, old: Snapshot, new: Snapshot, prover: Prover) -> None:
        self._old, self._new, self._prover = old, new, prover
        self._deadline = time.monotonic() + CARD_TIME_LIMIT
        self._known: dict[tuple[str, str, Side], list[SchemaChange]] = {}
        self._fingerprints: dict[int, str] = {}
        self._checksums: dict[str, int] = {}

    def _fingerprint(self, schema: Json) -> str:
        """Thousands of skills may share one large schema. The snapshots keep it alive, so its id() stays its own."""
        if id(schema) not in self._fingerprints:
            self._fingerprints[id(schema)] = fingerprint(schema)
        return self._fingerprints[id(schema)]

    def _checksum(self, new_schema: Json) -> int:
        key = self._fingerprint(new_schema)
        if key not in self._checksums:
            self._checksums[key] = crc32(fingerprint(self._new.resolve(new_schema)[0]).encode())
        return self._checksums[key]

    @cached_property
    def _same_documents(self) -> bool:
        return fingerprint(self._old.documents) == fingerprint(self._new.documents)

    def _is_unchanged(self, before: str, after: str) -> bool:
        """Whether that is certain without following any reference."""
        if before != after or (_REFERENCE.search(before) and not self._same_documents):
            return False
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
                self._known[key] = [] if self._is_unchanged(*key[:2]) else self._compare(before, after, side)
            for found in self._known[key]:
                place = f"`{found.place}`: " if found.place else ""
                path = skill_path(old.id, side, *([found.place] if found.place else []))
                summary = f"{old.id} {side}: {place}{found.cause}"
                state = found.cause
                if found.rule == "schema-undecided" and not found.place:
                    # Such a cause says little, and a further edit must still reopen the alert.
                    state += f" (schema {self._checksum(after):08x})"
                yield change(found.rule, path, summary, old.id, after=state, proof=tuple(found.proof))

    def _compare(self, before: Json, after: Json, side: Side) -> list[SchemaChange]:
        if after is None:
            return [SchemaChange("schema-removed", "", "the schema is gone")]
        if before is None:
            return [SchemaChange(f"{side}-schema-added", "", "a schema is now declared")]
        (old, old_missing), (new, new_missing) = self._old.resolve(before), self._new.resolve(after)
        if fingerprint(old) == fingerprint(new):
            return []
        if new_missing - old_missing:
            return [SchemaChange("schema-undecided", "", f"{listing(sorted(new_missing))} was not fetched")]
        if old_missing - new_missing and fingerprint(before) == fingerprint(after):
            return [SchemaChange("schema-reworded", "", "the schema could be fetched for the first time")]
        if time.monotonic() > self._deadline:
            return [SchemaChange("schema-undecided", "", f"the card's proofs took more than {CARD_TIME_LIMIT:g} s")]
        return self._prover.compare(old, new, side)
