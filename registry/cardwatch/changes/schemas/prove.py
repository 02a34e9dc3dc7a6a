"""The prover: safe when coverage is proved, breaking when a witness is confirmed, otherwise review."""

from collections.abc import Sequence

import jsonschema_rs

from cardwatch.cards.document import Json
from cardwatch.changes.proofs import SchemaChange, Side


def _covers(wider: Json, narrower: Json) -> bool:
    forms = [jsonschema_rs.canonicalize(schema, offline=True) for schema in (wider, narrower)]
    return forms[0].covers(forms[1]) == jsonschema_rs.canonical.Containment.YES


def rejections(schema: Json, values: Sequence[Json]) -> list[str | None]:
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    return [next((error.message for error in validator.iter_errors(value)), None) for value in values]


def compare(old: Json, new: Json, side: Side) -> list[SchemaChange]:
    sent, accepted = (old, new) if side == "input" else (new, old)
    if _covers(accepted, sent):
        return [SchemaChange("input-widened" if side == "input" else "output-narrowed", "", "every value still fits")]
    blanks = {"string": "x", "integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}
    witness = {name: blanks.get(sent["properties"][name].get("type")) for name in sent.get("required", ())}
    if not rejections(sent, [witness])[0] and (cause := rejections(accepted, [witness])[0]):
        return [SchemaChange("input-narrowed" if side == "input" else "output-widened", "", cause, [witness])]
    return [SchemaChange("schema-undecided", "", "the schema changed")]


def _sketch(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return "x"
    for keyword in ("examples", "enum"):
        if schema.get(keyword):
            return schema[keyword][0]
    if schema.get("type") == "object" or "required" in schema:
        return {name: _sketch(schema.get("properties", {}).get(name)) for name in schema.get("required", ())}
    blanks = {"integer": schema.get("minimum", 1), "number": schema.get("minimum", 1), "boolean": True, "array": []}
    return schema.get("const", schema.get("default", blanks.get(str(schema.get("type")), "x")))


def examples(schema: Json) -> list[Json]:
    value = _sketch(schema)
    return [] if rejections(schema, [value])[0] else [value]
