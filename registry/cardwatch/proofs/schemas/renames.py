"""Which member of an object took the place of which."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from cardwatch.cards.members import fold
from cardwatch.proofs.schemas.table import SchemaTable
from cardwatch.proofs.schemas.walk import Field


def renames(table: SchemaTable, ours: list[Field], theirs: list[Field]) -> Iterator[tuple[Field, Field]]:
    """Of the members that only one side declares: those that differ in spelling, or are alone in taking some values."""
    clues: list[Callable[[Field], str]] = [lambda each: fold(each.name), lambda each: table.text(each.schema)]
    paired: set[str] = set()
    for clue in clues:
        alike: dict[tuple[str, str], tuple[dict[str, Field], dict[str, Field]]] = defaultdict(lambda: ({}, {}))
        for side, fields in enumerate((ours, theirs)):
            for each in fields:
                if each.place not in paired:
                    alike[each.parent, clue(each)][side][each.name] = each
        for one, other in alike.values():
            if len(one) == len(other) == 1 and one.keys() != other.keys():
                (first,), (second,) = one.values(), other.values()
                paired |= {first.place, second.place}
                yield first, second
