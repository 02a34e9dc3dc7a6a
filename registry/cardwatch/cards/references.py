"""Schemas behind `$ref`: finding the documents they name, and folding those in."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from cardwatch.cards.document import Json, JsonObject, value_at
from cardwatch.cards.model import Card
from cardwatch.cards.urls import join

if TYPE_CHECKING:
    from referencing._core import Resolver

MAX_REFERENCES = 256
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_DATA = ("const", "enum", "default", "examples", "example")
_UNNAMED_CARD = "https://card.invalid/"


def _walk(schema: Json, base: str) -> Iterator[tuple[JsonObject, str]]:
    """Every subschema, with the base URL that its references are relative to."""
    if isinstance(schema, list):
        for item in schema:
            yield from _walk(item, base)
    elif isinstance(schema, dict):
        if isinstance(schema.get("$id"), str):
            base = join(base, schema["$id"])
        yield schema, base
        for keyword, value in schema.items():
            if keyword not in _DATA and isinstance(value, (dict, list)):
                named = keyword in _MAPS_OF_SCHEMAS
                yield from _walk(list(value.values()) if named and isinstance(value, dict) else value, base)


def _is_meta_schema(url: str) -> bool:
    return url.startswith(("https://json-schema.org/draft", "http://json-schema.org/draft"))


def referenced_urls(schema: Json, base: str) -> set[str]:
    """The other documents that a schema names. Those it embeds under their `$id` do not count."""
    named, embedded = set(), set()
    for subschema, at in _walk(schema, base):
        if "$id" in subschema:
            embedded.add(at.partition("#")[0])
        reference = subschema.get("$ref")
        if isinstance(reference, str) and reference and not reference.startswith("#"):
            named.add(join(at, reference).partition("#")[0])
    return {url for url in named - embedded if not _is_meta_schema(url)}


def card_references(card: Card, base: str) -> set[str]:
    schemas = {id(schema): schema for skill in card.skills for schema in (skill.input_schema, skill.output_schema)}
    return {url for schema in schemas.values() if schema for url in referenced_urls(schema, base)}


def _map_subschemas(schema: JsonObject, change: Callable[[Json], Json]) -> JsonObject:
    def changed(keyword: str, value: Json) -> Json:
        if keyword in _DATA:
            return value
        if keyword in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            return {name: change(member) for name, member in value.items()}
        return [change(item) for item in value] if isinstance(value, list) else change(value)

    return {keyword: changed(keyword, value) for keyword, value in schema.items()}


def _points_into_card(schema: Json, card: JsonObject) -> bool:
    references = (str(subschema.get("$ref")) for subschema, _ in _walk(schema, ""))
    return any(
        reference.startswith("#/") and value_at(schema, reference[1:]) is None and value_at(card, reference[1:])
        for reference in references
    )


class _Bundler:
    """Copies each target of a reference under the root's `$defs`, and points the reference there."""

    def __init__(self, card: JsonObject) -> None:
        self._card = card
        self._names: dict[int, str] = {}
        self.pending: list[tuple[str, Json, Resolver[Json]]] = []
        self.missing: set[str] = set()

    def rewrite(self, schema: Json, resolver: "Resolver[Json]", *, entered: bool = False) -> Json:
        from referencing.jsonschema import DRAFT202012

        if not isinstance(schema, dict):
            return schema
        if not entered and isinstance(schema.get("$id"), str):
            resolver = resolver.in_subresource(DRAFT202012.create_resource(schema))
        kept = {key: value for key, value in schema.items() if key not in ("$id", "$schema", "$defs", "definitions")}
        copy = _map_subschemas(kept, lambda subschema: self.rewrite(subschema, resolver))
        if isinstance(copy.get("$ref"), str) and not _is_meta_schema(copy["$ref"]):
            copy["$ref"] = self._local(copy["$ref"], resolver)
        return copy

    def _local(self, reference: str, resolver: "Resolver[Json]") -> str:
        target, resolver = self.resolve(reference, resolver)
        if target is None:
            self.missing.add(reference)
            return reference
        if id(target) not in self._names:
            self._names[id(target)] = name = f"ref{len(self._names) + 1}"
            self.pending.append((name, target, resolver))
        return f"#/$defs/{self._names[id(target)]}"

    def resolve(self, reference: str, resolver: "Resolver[Json]") -> tuple[Json, "Resolver[Json]"]:
        from referencing.exceptions import Unresolvable

        try:
            resolved = resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError, AttributeError):  # the last three: a malformed schema
            return value_at(self._card, reference[1:]) if reference.startswith("#/") else None, resolver
        return resolved.contents, resolved.resolver


def bundle(schema: Json, base: str, documents: Mapping[str, Json], card: JsonObject) -> tuple[Json, set[str]]:
    """The schema with only local references, and the references that could not be followed."""
    if not isinstance(schema, dict) or not (referenced_urls(schema, base) or _points_into_card(schema, card)):
        return schema, set()
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    base = base or _UNNAMED_CARD
    everything = {**documents, base: schema}
    resolver = Registry().with_resources((url, DRAFT202012.create_resource(doc)) for url, doc in everything.items())
    at = resolver.resolver(base)
    bundler, root, entered = _Bundler(card), schema, False
    if schema.keys() - {"$schema"} == {"$ref"} and isinstance(schema["$ref"], str):
        target, target_at = bundler.resolve(schema["$ref"], at)
        if isinstance(target, dict):
            root, at, entered = target, target_at, True
    try:
        bundled = bundler.rewrite(root, at, entered=entered)
        while bundler.pending:
            name, target, target_at = bundler.pending.pop()
            bundled.setdefault("$defs", {})[name] = bundler.rewrite(target, target_at, entered=True)
    except ValueError:  # an `$id` that is no URL
        return schema, {"$id"}
    if draft := root.get("$schema", schema.get("$schema")):
        bundled["$schema"] = draft
    return bundled, bundler.missing
