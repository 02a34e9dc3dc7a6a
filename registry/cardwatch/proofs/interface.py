"""What the rules ask of a prover. The work itself is in `schemas`, and runs in a process that can be killed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from cardwatch.cards.document import Json

Side = Literal["input", "output"]

PROOF_TIME_LIMIT = 2.0
CARD_TIME_LIMIT = 20.0
OUT_OF_TIME = f"the card's proofs took more than {CARD_TIME_LIMIT:g} s"
UNDECIDED = "schema-undecided"
REWORDED = "schema-reworded"

UNCHECKED = "it could not be checked"
"""How a rejection begins when the prover gave no answer, so that the value may well be valid."""


@dataclass(frozen=True)
class SchemaChange:
    rule: str
    place: str  # such as passengers[].age; empty for the value as a whole
    cause: str  # such as "maximum 120 -> 99"
    proof: Sequence[Json] = ()  # the witness, boxed because null is one too
    unfinished: bool = False  # the check could not run to its end, so it is worth trying again
    further: Sequence[str] = ()  # if it stands for the places beyond the limit, their distinct causes
    partial: bool = False  # only an excerpt was compared, so the schema may be broken at other places too


def unfinished(cause: str) -> SchemaChange:
    return SchemaChange(UNDECIDED, "", cause, unfinished=True)


class Prover(Protocol):
    def compare(self, old: Json, new: Json, side: Side) -> list[SchemaChange]:
        """How a self-contained schema changed, for those who send (input) or receive (output) its values."""

    def rejections(self, schema: Json, values: Sequence[Json]) -> list[str | None]:
        """For each value, why the schema refuses it, or None."""
