"""The keywords of JSON Schema, and how drafts 4 to 2019-09 are said in 2020-12."""

from collections.abc import Callable

from cardwatch.cards.document import Json, JsonObject

UNSTATED = 9999  # read as the latest draft, and older spellings are understood too
_DRAFTS = {"draft-04": 4, "draft-06": 6, "draft-07": 7, "2019-09": 2019, "2020-12": 2020}

MAPS_OF_SCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas"})
LISTS_OF_SCHEMAS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_SINGLE_SCHEMAS = frozenset(
    {"additionalProperties", "propertyNames", "unevaluatedProperties", "items", "contains", "unevaluatedItems"}
    | {"not", "if", "then", "else"}
)
APPLICATORS = MAPS_OF_SCHEMAS | LISTS_OF_SCHEMAS | _SINGLE_SCHEMAS

_RESPELLED = frozenset({"exclusiveMinimum", "exclusiveMaximum", "items", "dependencies"})
_INTRODUCED = {
    6: ("const", "contains", "propertyNames"),
    7: ("if", "then", "else"),
    2019: (
        *("dependentRequired", "dependentSchemas", "minContains", "maxContains"),
        *("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"),
    ),
    2020: ("prefixItems", "$dynamicRef"),
}
_UNKNOWN_IN = {
    draft: {keyword for since, keywords in _INTRODUCED.items() if since > draft for keyword in keywords}
    for draft in (*_DRAFTS.values(), UNSTATED)
}
_UNKNOWN_IN[2019] |= {"dependencies"}
_UNKNOWN_IN[2020] |= {"dependencies", "$recursiveRef"}


def draft_of(schema: Json, inherited: int = UNSTATED) -> int:
    stated = schema.get("$schema") if isinstance(schema, dict) else None
    if not isinstance(stated, str):
        return inherited
    return next((draft for name, draft in _DRAFTS.items() if name in stated), inherited)


def own_id(schema: Json, draft: int) -> str:
    """The address that a schema gives itself, if any."""
    if not isinstance(schema, dict) or (draft <= 7 and "$ref" in schema):
        return ""
    address = schema.get("id" if draft == 4 else "$id")
    return address.partition("#")[0] if isinstance(address, str) else ""


def map_subschemas(schema: JsonObject, change: Callable[[Json], Json]) -> JsonObject:
    """A copy of a 2020-12 schema with each direct subschema changed."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SINGLE_SCHEMAS:
            copy[keyword] = change(value)
        elif keyword in MAPS_OF_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: change(member) for name, member in value.items()}
        elif keyword in LISTS_OF_SCHEMAS and isinstance(value, list):
            copy[keyword] = [change(item) for item in value]
    return copy


def modernised(schema: JsonObject, draft: int) -> JsonObject:
    """A copy whose own keywords mean in 2020-12 what they meant in their draft. Subschemas are left alone."""
    if draft <= 7 and "$ref" in schema:
        return {key: schema[key] for key in ("$ref", "title", "description") if key in schema}
    copy = dict(schema)
    for keyword in _UNKNOWN_IN[draft].intersection(schema):
        del copy[keyword]
    if _RESPELLED.isdisjoint(copy):
        return copy
    if draft in (4, UNSTATED):
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(copy.get(flag), bool) and copy.pop(flag) and bound in copy:
                copy[flag] = copy.pop(bound)
    if draft != 2020 and isinstance(copy.get("items"), list):
        if leading := copy.pop("items"):
            copy["prefixItems"] = leading
        if "additionalItems" in copy:
            copy["items"] = copy.pop("additionalItems")
    if isinstance(copy.get("dependencies"), dict):
        for name, needed in copy.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
            if isinstance(known := copy.get(keyword, {}), dict):
                copy[keyword] = {name: needed, **known}
    return copy
