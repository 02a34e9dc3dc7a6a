"""The filter that `/` opens: words, terms such as `status:ok`, and `!` before either to invert it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


FieldTest = Callable[[str], Callable[[Item], bool]]
"""From what was typed after a field's colon, a test of one item."""


class Term(NamedTuple):
    field: str  # empty for a plain word
    value: str
    inverted: bool


def parse_query(text: str, fields: Iterable[str]) -> list[Term]:
    """A term that is still being typed matches everything, and a colon after any other word is just text."""
    terms, known = [], set(fields)
    for word in text.casefold().split():
        bare = word.removeprefix("!")
        field, colon, value = bare.partition(":")
        if not (colon and field in known):
            field, value = "", bare
        if value:
            terms.append(Term(field, value, bare != word))
    return terms


def starting(read: Callable[[Item], Iterable[str]]) -> FieldTest[Item]:
    """A field that matches when one of an item's values starts with one of those typed, as in `status:ok,paused`."""

    def test(typed: str) -> Callable[[Item], bool]:
        prefixes = tuple(filter(None, typed.split(",")))

        def matches(item: Item) -> bool:
            for value in read(item):  # noqa: SIM110  (twice as fast as any(), and this runs for each row on each key)
                if value.casefold().startswith(prefixes):
                    return True
            return False

        return matches

    return test


def containing(read: Callable[[Item], str]) -> FieldTest[Item]:
    return lambda typed: lambda item: typed in read(item).casefold()


def matching(items: Sequence[Item], terms: Iterable[Term], fields: Mapping[str, FieldTest[Item]]) -> Sequence[Item]:
    for term in terms:
        test = fields[term.field](term.value)
        items = [item for item in items if test(item) != term.inverted]
    return items
