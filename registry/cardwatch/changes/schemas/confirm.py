"""The second opinion: the `jsonschema` library, on a schema as its author wrote it and under its own draft."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema_rs
from jsonschema import ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from cardwatch.cards.document import Json
from cardwatch.cards.references import Flattener, flattened
from cardwatch.cards.schema_drafts import UNSTATED, draft_of
from cardwatch.changes.schemas.shapes import below, matches, place_of
from cardwatch.text import shorten

_VALIDATORS = {
    4: validators.Draft4Validator,
    6: validators.Draft6Validator,
    7: validators.Draft7Validator,
    2019: validators.Draft201909Validator,
}


def _pattern(_validator: Any, pattern: str, value: Json, _schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str):
        try:
            found = bool(re.search(pattern, value))
        except re.error:  # JSON Schema has syntax that Python lacks, such as \p{L}
            found = matches(pattern, value)
        if not found:
            yield ValidationError(f"{value!r} does not match {pattern!r}")


@cache
def _validator_class(draft: int) -> Any:
    base = _VALIDATORS.get(draft, validators.Draft202012Validator)
    return validators.extend(base, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _is_current(schema: Json) -> bool:
    try:
        return jsonschema_rs.meta.is_valid(schema)
    except ValueError:  # a lone surrogate
        return False


class Checker:
    def __init__(self, schema: Json) -> None:
        draft = draft_of(schema)
        if isinstance(schema, dict):
            schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
        if draft == UNSTATED and not _is_current(schema):
            schema = flattened(schema, Flattener())
        self._validator = _validator_class(draft)(schema, registry=Registry())  # an empty registry fetches nothing

    def accepts(self, value: Json) -> bool | None:
        """None if the schema cannot be evaluated for this value."""
        try:
            return bool(self._validator.is_valid(value))
        except Exception:  # an unresolved reference, endless recursion, or a keyword of the wrong type
            return None

    def objection(self, value: Json) -> tuple[str, ValidationError] | None:
        """Where and why the value is refused."""
        error = best_match(self._validator.iter_errors(value))
        if error is None:
            return None
        place = ""
        for key in error.absolute_path:
            place = place_of(place, key) if isinstance(key, str) else below(place, "[]")
        return place, error

    def rejection(self, value: Json) -> str | None:
        if (objection := self.objection(value)) is None:
            return None
        place, error = objection
        return shorten(f"{place}: {error.message}" if place else error.message, 300)
