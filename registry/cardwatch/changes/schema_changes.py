"""Changes to the input and output schemas of skills."""

import time
from collections.abc import Iterator

from cardwatch.cards.document import Json, fingerprint
from cardwatch.cards.model import Skill
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.proofs import Prover, SchemaChange, Side
from cardwatch.changes.snapshot import Snapshot
from cardwatch.text import listing

CARD_TIME_LIMIT = 20.0


class SchemaComparer:
    """Compares the schemas of two snapshots, each distinct pair once and all within one time limit."""

    def __init__(self, old: Snapshot, new: Snapshot, prover: Prover) -> None:
        self._old, self._new, self._prover = old, new, prover
        self._same_documents = fingerprint(old.documents) == fingerprint(new.documents)
        self._same_rest = fingerprint(old.card.unknown) == fingerprint(new.card.unknown)
        self._deadline = time.monotonic() + CARD_TIME_LIMIT
        self._known: dict[tuple[str, str, Side], list[SchemaChange]] = {}

    def changes(self, old: Skill, new: Skill) -> Iterator[Change]:
        sides: list[tuple[Side, Json, Json]] = [
            ("input", old.input_schema, new.input_schema),
            ("output", old.output_schema, new.output_schema),
        ]
        for side, before, after in sides:
            if before is None and after is None:
                continue
            key = fingerprint(before), fingerprint(after), side
            if key not in self._known:
                unchanged = key[0] == key[1] and ("$ref" not in key[0] or (self._same_documents and self._same_rest))
                self._known[key] = [] if unchanged else self._compare(before, after, side)
            for found in self._known[key]:
                place = f"`{found.place}`: " if found.place else ""
                path = skill_path(old.id, side, *([found.place] if found.place else []))
                summary = f"{old.id} {side}: {place}{found.cause}"
                yield change(found.rule, path, summary, old.id, after=found.cause, proof=tuple(found.proof))

    def _compare(self, before: Json, after: Json, side: Side) -> list[SchemaChange]:
        if after is None:
            return [SchemaChange("schema-removed", "", "the schema is gone")]
        if before is None:
            return [SchemaChange(f"{side}-schema-added", "", "a schema is now declared")]
        if time.monotonic() > self._deadline:
            return [
                SchemaChange("schema-undecided", "", f"the card's proofs passed the limit of {CARD_TIME_LIMIT:g} s")
            ]
        (old, old_missing), (new, new_missing) = self._old.resolve(before), self._new.resolve(after)
        if fingerprint(old) == fingerprint(new):
            return []
        if new_missing - old_missing:
            return [SchemaChange("schema-undecided", "", f"{listing(sorted(new_missing))} was not fetched")]
        if old_missing - new_missing and fingerprint(before) == fingerprint(after):
            return [SchemaChange("schema-reworded", "", "the schema could be fetched for the first time")]
        return self._prover.compare(old, new, side)
