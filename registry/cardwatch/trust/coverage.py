"""Which served values a signature leaves out, apart from those that mean the same as being absent."""

from cardwatch.cards.document import Json, JsonObject, child_path, path_keys
from cardwatch.cards.members import fold
from cardwatch.trust.recipes import DEFAULTS_03
from cardwatch.trust.signatures import unsigned_part

_FALSE_WHEN_ABSENT = ("required", "pkcerequired", "statetransitionhistory", "supportsauthenticatedextendedcard")


def _is_default(path: str, value: Json) -> bool:
    *parents, name = (fold(key) for key in path_keys(path))
    # In these places even an empty value changes a schema, or who may call.
    if any(key in ("params", "parameters", "security", "securityrequirements") or "schema" in key for key in parents):
        return False
    if parents[:1] == ["securityschemes"] and len(parents) <= 2 and value == {}:
        return False
    if value is False:
        return name in _FALSE_WHEN_ABSENT
    return value in (None, "", [], {}) or DEFAULTS_03.get(path[1:]) == value


def _survey(value: Json, path: str, covered: set[str]) -> tuple[bool, list[str]]:
    """Whether anything here is signed, and the topmost paths of what is not."""
    if not isinstance(value, (dict, list)) or not value:
        return path in covered, [] if path in covered or _is_default(path, value) else [path]
    children = value.items() if isinstance(value, dict) else enumerate(value)
    surveyed = [_survey(child, child_path(path, key), covered) for key, child in children]
    signed = any(signed for signed, _ in surveyed)
    unsigned = [each for _, paths in surveyed for each in paths]
    return signed, [path] if unsigned and path and not signed else unsigned


def unsigned_paths(document: JsonObject, covered: set[str]) -> tuple[str, ...]:
    return tuple(_survey(unsigned_part(document), "", covered)[1])
