"""A card as official clients read it. Our reader forgives much that they skip or refuse."""

import re

from cardwatch.cards import spellings
from cardwatch.cards.document import Json, JsonObject, child_path, leaves, path_keys
from cardwatch.cards.members import fold
from cardwatch.cards.shapes import misfits

# The shape of a 1.0 card. A list holds the shape of its items, and "*" stands for every key of a map.
_REQUIREMENTS = [{"schemes": {"*": {"list": [str]}}}]
_FLOW = {"tokenUrl": str, "refreshUrl": str, "scopes": {"*": str}}
_FLOWS = {
    "authorizationCode": {**_FLOW, "authorizationUrl": str, "pkceRequired": bool},
    "clientCredentials": _FLOW,
    "deviceCode": {**_FLOW, "deviceAuthorizationUrl": str},
    "implicit": {"authorizationUrl": str, "refreshUrl": str, "scopes": {"*": str}},
    "password": _FLOW,
}
_SCHEME = {
    "apiKeySecurityScheme": {"description": str, "location": str, "name": str},
    "httpAuthSecurityScheme": {"description": str, "scheme": str, "bearerFormat": str},
    "oauth2SecurityScheme": {"description": str, "flows": _FLOWS, "oauth2MetadataUrl": str},
    "openIdConnectSecurityScheme": {"description": str, "openIdConnectUrl": str},
    "mtlsSecurityScheme": {"description": str},
}
_SKILL = {
    **dict.fromkeys(("id", "name", "description"), str),
    **{name: [str] for name in ("tags", "examples", "inputModes", "outputModes")},
    "securityRequirements": _REQUIREMENTS,
}
CARD_SHAPE = {
    **dict.fromkeys(("name", "description", "version", "documentationUrl", "iconUrl"), str),
    "supportedInterfaces": [dict.fromkeys(("url", "protocolBinding", "tenant", "protocolVersion"), str)],
    "provider": {"url": str, "organization": str},
    "capabilities": {
        **dict.fromkeys(("streaming", "pushNotifications", "extendedAgentCard"), bool),
        "extensions": [{"uri": str, "description": str, "required": bool, "params": dict}],
    },
    "securitySchemes": {"*": _SCHEME},
    "securityRequirements": _REQUIREMENTS,
    "defaultInputModes": [str],
    "defaultOutputModes": [str],
    "skills": [_SKILL],
    "signatures": [{"protected": str, "signature": str, "header": dict}],
}
# Of each group, protobuf refuses a second member, and that includes the same one in its other spelling.
_GROUPS = {
    **dict.fromkeys(_SCHEME, "scheme"),
    **dict.fromkeys(_FLOWS, "flow"),
    **{name: name for name in ("documentationUrl", "iconUrl", "streaming", "pushNotifications", "extendedAgentCard")},
}
_WRAPPERS = frozenset(map(fold, spellings.SCHEME_WRAPPERS))
_LEGACY_ENDPOINTS = ("url", "preferredTransport", "additionalInterfaces")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_PROTOCOL = re.compile(r"\s*v?[\d.]+(\+[\w.]+)?\s*")
# What the 0.3 Python SDK demands, in the terms of `misfits`. It takes words and numbers for flags.
_SECURITY_03 = [{"*": [str]}]
_SKILL_03 = {
    **dict.fromkeys(("id!", "name!", "description!"), str),
    **{name: [str] for name in ("tags!", "examples", "inputModes", "outputModes")},
    "security": _SECURITY_03,
}
_FLOWS_03 = {name: {"scopes!": {"*": str}} for name in _FLOWS if name != "deviceCode"}
_CARD_03 = {
    **dict.fromkeys(("name!", "description!", "version!", "url!", "documentationUrl", "iconUrl"), str),
    "additionalInterfaces": [{"url!": str, "transport!": str}],
    "provider": {"organization!": str, "url!": str},
    "capabilities!": {"extensions": [{"uri!": str, "description": str, "params": dict}]},
    "securitySchemes": {"*": {"description": str, "flows": _FLOWS_03}},
    "security": _SECURITY_03,
    "defaultInputModes!": [str],
    "defaultOutputModes!": [str],
    "skills!": [_SKILL_03],
}
REQUIRED_OF_A_SKILL = ("id", "name", "description", "tags")


def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda match: "_" + match[0].lower(), name)


_CAMEL = {_snake(name): name for path, _ in leaves(CARD_SHAPE) for name in path_keys(path)}


def is_text(value: Json) -> bool:
    """Protobuf refuses half a surrogate pair, as is left where a text is cut in the middle of an emoji."""
    return isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value))


def _passes_for_empty(value: Json, shape: Json) -> bool:
    """Protobuf looks for an object's members in a string or a list of words, and does not mind finding none."""
    if not isinstance(shape, dict) or "*" in shape or not isinstance(value, (str, list)):
        return False
    names = {*shape, *map(_snake, shape)}
    return all(isinstance(each, str) and each not in names for each in value)


def _kept(value: Json, shape: Json, path: str, refused: list[str]) -> Json:
    """As much of the value as fits the shape. Protobuf takes camelCase and snake_case, and of two the last."""
    fits = is_text(value) if shape is str else isinstance(value, shape if isinstance(shape, type) else type(shape))
    if not fits:
        if not _passes_for_empty(value, shape):
            refused.append(path)
        return None
    if isinstance(shape, list):
        return [item for each in value if (item := _kept(each, shape[0], path, refused)) is not None]
    if not isinstance(shape, dict):
        return value
    if "*" in shape:
        return {key: _kept(each, shape["*"], child_path(path, key), refused) for key, each in value.items()}
    return _kept_members(value, shape, path, refused)


def _kept_members(value: JsonObject, shape: JsonObject, path: str, refused: list[str]) -> JsonObject:
    kept: JsonObject = {}
    groups: list[str] = []
    for key, each in value.items():
        name = key if key in shape else _CAMEL.get(key, "")
        if name in shape:
            kept[name] = None if each is None else _kept(each, shape[name], f"{path}/{name}", refused)
            if name in _GROUPS and each is not None:
                refused += [f"{path}/{name}"] if _GROUPS[name] in groups else []
                groups.append(_GROUPS[name])
    return kept


def _with_requirements(owner: Json) -> Json:
    legacy = owner.get("security") if isinstance(owner, dict) else None
    if legacy is None or "securityRequirements" in owner:
        return owner
    if isinstance(legacy, list):
        legacy = [
            {"schemes": {name: {"list": scopes} for name, scopes in each.items()}} if isinstance(each, dict) else None
            for each in legacy
        ]
    return {**owner, "securityRequirements": legacy or []}


def _wrapped(scheme: Json) -> Json:
    if not isinstance(scheme, dict) or isinstance(scheme.get("type"), (list, dict)):
        return None
    wrapper = spellings.WRAPPER_OF_KIND.get(str(scheme.get("type")))
    flows = scheme.get("flows")
    if wrapper and isinstance(flows, dict):
        offered = [name for name in spellings.FLOWS_SAFEST_FIRST if flows.get(name) is not None]
        scheme = {**scheme, "flows": {offered[0]: flows[offered[0]]}} if len(offered) > 1 else scheme
    return {wrapper: {**scheme, "location": scheme.get("in", scheme.get("location"))}} if wrapper else scheme


def _legacy_interfaces(document: JsonObject) -> list[Json]:
    main = {"url": document["url"], "transport": document.get("preferredTransport", "JSONRPC")}
    more, version = document.get("additionalInterfaces") or [], document.get("protocolVersion", "0.3.0")
    return [
        {"url": each.get("url"), "protocolBinding": each.get("transport"), "protocolVersion": version}
        if isinstance(each, dict)
        else None
        for each in [main, *(more if isinstance(more, list) else [None])]
    ]


def as_sdk_reads(document: JsonObject) -> tuple[JsonObject, list[str]]:
    """What the official Python SDK keeps of a card, in the 1.0 layout, and the members for which it refuses it."""
    upgraded = dict(_with_requirements(document))
    refused = ["/skills"] if document.get("skills", []) is None else []
    if "supportedInterfaces" not in document and document.get("url"):
        upgraded["supportedInterfaces"] = _legacy_interfaces(document)
    if isinstance(skills := document.get("skills"), list):
        upgraded["skills"] = [_with_requirements(each) if isinstance(each, dict) else None for each in skills]
    if isinstance(schemes := document.get("securitySchemes"), dict):
        upgraded["securitySchemes"] = {name: _wrapped(each) for name, each in schemes.items()}
    capabilities = document.get("capabilities", {})
    if document.get("supportsAuthenticatedExtendedCard") and isinstance(capabilities, dict):
        upgraded["capabilities"] = {"extendedAgentCard": True, **capabilities}
    kept = _kept(upgraded, CARD_SHAPE, "", refused)
    kept["securitySchemes"] = {name: each for name, each in (kept.get("securitySchemes") or {}).items() if each}
    for interface in kept.get("supportedInterfaces") or ():
        # The SDK passes over `1.0-draft`, and speaks 0.3 to `1.0.0-rc1`, which comes before 1.0.
        if not _PLAIN_PROTOCOL.fullmatch(interface.get("protocolVersion") or ""):
            interface.pop("protocolVersion", None)
    return kept, refused


def _without(owner: JsonObject, *names: str) -> JsonObject:
    dropped = set(map(fold, names))
    return {key: value for key, value in owner.items() if fold(key) not in dropped}


def _has(owner: JsonObject, name: str) -> bool:
    return any(fold(key) == fold(name) and value is not None for key, value in owner.items())


def refused_by_03(document: JsonObject) -> list[str]:
    """The members for which the 0.3 Python SDK refuses a card. It reads snake_case too, and requires more than 1.0."""
    return sorted(set(misfits({_CAMEL.get(key, key): value for key, value in document.items()} | document, _CARD_03)))


def _one_requirement_list(document: JsonObject, kept: str, dropped: str, *, always: bool) -> JsonObject:
    def chosen(owner: Json) -> Json:
        return _without(owner, dropped) if isinstance(owner, dict) and (always or _has(owner, kept)) else owner

    half: JsonObject = chosen(document)
    return {**half, "skills": list(map(chosen, half["skills"]))} if isinstance(half.get("skills"), list) else half


def current_half(document: JsonObject) -> JsonObject:
    """The card without the 0.3 members that a 1.0 member outranks."""
    half = _one_requirement_list(document, "securityRequirements", "security", always=False)
    if isinstance(half.get("capabilities"), dict) and _has(half["capabilities"], "extendedAgentCard"):
        half = _without(half, "supportsAuthenticatedExtendedCard")
    return _without(half, *_LEGACY_ENDPOINTS) if _has(half, "supportedInterfaces") else half


def legacy_half(document: JsonObject, *, alone: bool) -> JsonObject:
    """The card with its 0.3 members put first. If `alone`, as a 0.3 client has it, with no 1.0 member instead."""
    half = _one_requirement_list(document, "security", "securityRequirements", always=alone)
    if isinstance(schemes := half.get("securitySchemes"), dict):
        flat = {
            name: _without(each, *_WRAPPERS) if isinstance(each, dict) and "type" in each else each
            for name, each in schemes.items()
        }
        half = {**half, "securitySchemes": flat}
    if alone and isinstance(half.get("capabilities"), dict):
        half = {**half, "capabilities": _without(half["capabilities"], "extendedAgentCard")}
    return _without(half, "supportedInterfaces") if alone else half
