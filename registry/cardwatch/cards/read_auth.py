"""What a card says a caller must present, in every spelling."""

import re
from collections.abc import Iterator
from dataclasses import replace

from cardwatch.cards import spellings
from cardwatch.cards.document import Json, leaves
from cardwatch.cards.members import Members, fold
from cardwatch.cards.model import Flow, Requirement, Scheme
from cardwatch.cards.urls import URL_IN_TEXT

DELEGATION = "delegation"
"""The scheme of a peer card: a token minted for the card's audience."""

UNSPECIFIED = "credentials"
"""The kind of a scheme about which the card says only that there is one."""

_KIND_IN_PROSE = re.compile(r"^no(ne| auth)|bearer|api[ _-]?key|oauth|jwt|basic|mtls|x402", re.IGNORECASE)
_FLOWS = ("authorizationCode", "clientCredentials", "deviceCode", "implicit", "password")


def _kind(written: str) -> str:
    """Of a sentence, such as 'API key in a header', only the word that names a kind counts."""
    folded = fold(written)
    if " " in written.strip() and folded not in spellings.SCHEME_KINDS:
        named = _KIND_IN_PROSE.search(written)
        folded = fold(named[0]) if named else UNSPECIFIED
    return spellings.SCHEME_KINDS.get(folded, folded)


def _other_urls(body: Members) -> tuple[str, ...]:
    mentions = (value for path, value in leaves(body.raw) if fold(path.rpartition("/")[2]) in spellings.AUTH_URLS)
    return tuple(url for value in mentions if isinstance(value, str) for url in URL_IN_TEXT.findall(value))


def _unwrap_case(members: Members, name: str) -> Members:
    """The JS SDK leaks its in-memory layout: {name: {"$case": KEY, "value": V}} means {KEY: V}."""
    leaked = members.child(name)
    case = leaked.peek("$case")
    if not isinstance(case, str):
        return members
    leaked.take("$case")
    return members.adopt(Members({case: leaked.take("value")}, members.path, members.findings))


def _flows(body: Members) -> Iterator[Flow]:
    flows = _unwrap_case(body.child("flows"), "flow")
    for name in _FLOWS:
        if flows.key(name):
            flow = flows.child(name)
            scopes = flow.take("scopes") if isinstance(flow.peek("scopes"), (dict, list)) else ()
            flow.text("refreshUrl")  # it reaches the model among the scheme's other URLs
            yield Flow(
                name,
                flow.text("tokenUrl"),
                flow.text("authorizationUrl", "deviceAuthorizationUrl"),
                bool(flow.flag("pkceRequired")),
                tuple(map(str, scopes)),
            )


def _scheme(name: str, outer: Members) -> Scheme:
    body = _unwrap_case(outer, "scheme")
    wrapper = next((wrapper for wrapper in spellings.SCHEME_WRAPPERS if body.key(wrapper)), None)
    if wrapper is None:
        return _scheme_of_kind(_kind(body.text("type", "method")), name, body, outer)
    if "type" in outer.raw:  # the 0.3 layout beside the 1.0 one is compared with the card's 0.3 half
        _scheme_of_kind(_kind(outer.text("type")), name, outer, outer)
    return _scheme_of_kind(spellings.SCHEME_WRAPPERS[wrapper], name, body.child(wrapper), outer)


def _scheme_of_kind(kind: str, name: str, body: Members, outer: Members) -> Scheme:
    if kind in ("http", ""):
        kind = _kind(body.text("scheme")) or kind
    if not kind:
        kind = "oauth2" if body.key("flows") else "apiKey" if body.key("in", "location") else _kind(name)
    location, parameter = body.text("in", "location").lower(), body.text(*spellings.AUTH_HEADER)
    if kind == "apiKey":
        location, parameter = location or ("header" if parameter else ""), parameter or body.text("name")
    elif parameter.lower() == "authorization":
        parameter = ""
    flows = tuple(_flows(body))
    if not flows and (token_url := body.text("tokenUrl", "tokenEndpoint")):
        flows = (Flow("", token_url),)
    issuer_url = body.text("openIdConnectUrl", "oauth2MetadataUrl")
    return Scheme(
        name or outer.text("id") or kind, kind, location, parameter, issuer_url, flows, outer.path, _other_urls(body)
    )


def _scheme_from(owner: Members, label: str, path: str, item: "Members | Json") -> Scheme | None:
    if isinstance(item, Members):
        return _scheme(label, item)
    if isinstance(item, str):
        return Scheme(label or item, _kind(item), path=path)
    owner.leave(path, item)
    return None


def _add(schemes: dict[str, Scheme], scheme: Scheme) -> str:
    name = f"{scheme.name}-{len(schemes) + 1}" if scheme.name in schemes else scheme.name
    schemes[name] = replace(scheme, name=name)
    return name


def _scopes(value: Json) -> frozenset[str]:
    if isinstance(value, dict):
        value = value.get("list")
    if isinstance(value, str):
        value = value.split()
    return frozenset(map(str, value)) if isinstance(value, list) else frozenset()


def _holds_only_scopes(value: Json) -> bool:
    if isinstance(value, dict):
        return value.keys() <= {"list"} and _holds_only_scopes(value.get("list") or [])
    return isinstance(value, (list, str))


def _requirement(entry: Members, wrapped_expected: bool) -> Requirement:
    inner = entry.raw.get("schemes")
    wrapped = isinstance(inner, dict) and len(entry.raw) == 1
    named = inner if wrapped and isinstance(inner, dict) else entry.raw
    standard = wrapped == wrapped_expected and all(isinstance(v, dict if wrapped else list) for v in named.values())
    if named and not standard:
        message = "this requirement mixes the 0.3 and 1.0 spellings; official SDKs lose its scheme or scopes"
        entry.note("nonstandard-security", entry.path, message)
    holder = entry.child("schemes") if wrapped else entry
    for name, scopes in named.items():
        if _holds_only_scopes(scopes):
            holder.take(name)
    return {name: _scopes(scopes) for name, scopes in named.items()}


def _lists_schemes(security: Json) -> bool:
    """Some cards put the schemes themselves where their names belong."""
    return isinstance(security, list) and any(
        isinstance(each, dict) and isinstance(each.get("type"), str) for each in security
    )


def _listed_requirements(owner: Members, name: str) -> Iterator[Requirement]:
    for _, path, item in owner.entries(name):
        if isinstance(item, Members):
            yield _requirement(item, name == "securityRequirements")
        elif isinstance(item, str):
            yield {item: frozenset()}
        else:
            owner.leave(path, item)


def read_requirements(owner: Members) -> tuple[Requirement, ...]:
    """The alternatives of a card or a skill."""
    requirements: list[Requirement] = []
    for name in ("securityRequirements", "security"):
        value = owner.peek(name)
        if isinstance(value, dict):
            owner.wrong_type((name,), "a list")
            only_scopes = all(isinstance(scopes, list) or scopes == {} for scopes in value.values())
            if value and only_scopes and "schemes" not in value:
                owner.take(name)
                requirements = requirements or [{scheme: _scopes(scopes) for scheme, scopes in value.items()}]
        elif value is not None and not _lists_schemes(value):
            found = list(_listed_requirements(owner, name))
            requirements = requirements or found
    if scopes := owner.texts("requiredScopes"):
        if requirements:
            owner.put_back("requiredScopes")
        requirements = requirements or [{DELEGATION: frozenset(scopes)}]
    return tuple(requirements)


def _listed_schemes(block: Members) -> list[Scheme | None]:
    """A scheme that is only named takes its addresses and its header from the block around the list."""
    shared = _scheme("shared", block)
    block.put_back("type", "method", "scheme", "in", "location", *spellings.AUTH_HEADER)
    found = []
    for entry in block.entries(*spellings.AUTH_LIST):
        scheme = _scheme_from(block, *entry)
        if scheme and isinstance(entry[2], str):
            scheme = replace(scheme, flows=shared.flows, other_urls=shared.other_urls)
            if scheme.kind == "apiKey" and shared.parameter:
                block.take(*spellings.AUTH_HEADER)
                scheme = replace(scheme, location="header", parameter=shared.parameter)
        found.append(scheme)
    return found


def _informal_schemes(scope: Members) -> tuple[list[Scheme], bool]:
    """The schemes of a 0.1, capability-list or home-made block, and whether one of them is required."""
    if not scope.key(*spellings.AUTH_BLOCK, *spellings.AUTH_REQUIRED, "authSchemes", "authType", "security"):
        return [], False
    names = spellings.AUTH_BLOCK if scope.key(*spellings.AUTH_BLOCK) else ("security",)
    block = scope.child(*names)
    required = block.flag("required") if block.key("required") else scope.flag(*spellings.AUTH_REQUIRED)
    if isinstance(scope.peek(*names), bool):
        required = scope.take(*names)
    found: list[Scheme | None] = []
    if block.key(*spellings.AUTH_LIST):
        found += _listed_schemes(block)
    elif block.key("type", "scheme", "method"):
        found.append(_scheme("", block))
    elif not block.raw:
        for name in (*spellings.AUTH_BLOCK, "authSchemes", "authType", "security"):
            value = scope.peek(name)
            if _lists_schemes(value) if name == "security" else isinstance(value, (list, str)):
                quiet = scope.adopt(Members({name: scope.take(name)}, scope.path, []))
                found += [_scheme_from(scope, *entry) for entry in quiet.entries(name)]
    schemes = [scheme for scheme in found if scheme and scheme.kind]
    if required and not schemes:
        schemes = [Scheme(UNSPECIFIED, UNSPECIFIED, path=block.path)]
    return schemes, required is not False


def _add_formal_schemes(schemes: dict[str, Scheme], scope: Members) -> None:
    if isinstance(scope.peek("securitySchemes"), list):
        scope.wrong_type(("securitySchemes",), "a map of names to schemes")
    for label, path, item in scope.entries("securitySchemes"):
        if scheme := _scheme_from(scope, label, path, item):
            name = _add(schemes, scheme)
            if isinstance(item, Members):
                item.part = ("securitySchemes", name)


def read_auth(scopes: list[Members], audience: str) -> tuple[dict[str, Scheme], tuple[Requirement, ...]]:
    schemes: dict[str, Scheme] = {}
    requirements: list[Requirement] = []
    for scope in scopes:
        _add_formal_schemes(schemes, scope)
        requirements += read_requirements(scope)
    if audience or any(DELEGATION in requirement for requirement in requirements):
        schemes.setdefault(DELEGATION, Scheme(DELEGATION, "bearer", path="/audience"))
        requirements = requirements or [{DELEGATION: frozenset()}]
    stated = bool(requirements)
    parents = [scope.child(name) for scope in scopes for name in ("capabilities", "communication") if scope.key(name)]
    for scope in scopes + parents:
        informal, required = _informal_schemes(scope)
        if stated and informal:  # outranked here, but it is all that a 0.1 client reads
            kinds = [scheme.kind for scheme in informal]
            scope.set_apart(("members", "authentication"), {"schemes": kinds, "required": required})
        for scheme in informal:
            name = "" if scheme.kind in spellings.NO_AUTH else _add(schemes, scheme)
            if required and not stated:
                requirements.append({name: frozenset()} if name else {})
    return schemes, tuple(requirements) if any(requirements) else ()
