"""Faults in a card as a document, by the rules of its own dialect."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

from cardwatch.cards.destinations import standard_binding
from cardwatch.cards.document import Json, child_path, value_at
from cardwatch.cards.lint_schemas import SCHEMAS
from cardwatch.cards.lint_secrets import leak_findings
from cardwatch.cards.members import fold
from cardwatch.cards.model import Card, Dialect, Endpoint, Finding
from cardwatch.cards.references import is_meta_schema
from cardwatch.cards.schema_errors import in_json_spelling
from cardwatch.cards.urls import as_ip, host_of, is_http, is_local, split
from cardwatch.text import shorten

LINT_RULES = {
    "missing-member": "A member that the card's dialect requires is absent.",
    "wrong-type": "A member has the wrong type. It is read for what it plainly means, or else skipped.",
    "invalid-member": "A member has a value that the card's dialect does not allow.",
    "duplicate-member": "A JSON key appears twice, and readers disagree on which counts.",
    "duplicate-skill": "Two skills have one id.",
    "nonstandard-spelling": "A member is in snake_case, which only some clients read.",
    "nonstandard-security": "A requirement mixes the 0.3 and 1.0 spellings.",
    "home-made": "The card follows no known layout.",
    "no-endpoint": "The card does not say where to send calls.",
    "listen-address": "An endpoint is 0.0.0.0 or [::], which nobody can call.",
    "local-endpoint": "An endpoint is localhost, which only its own machine can call.",
    "placeholder-endpoint": "An endpoint was never filled in, or is no address.",
    "internal-endpoint": "An endpoint's name resolves only inside one cluster or private network.",
    "relative-endpoint": "An endpoint is a path with no host, which most clients cannot call.",
    "uncallable-endpoint": "An endpoint has a scheme such as `file:`, over which no client sends calls.",
    "method-in-endpoint": "An endpoint ends in a method's path, which clients add themselves.",
    "nonstandard-binding": "A standard binding is spelled in a way that clients do not match.",
    "legacy-security": "A 1.0 card states a requirement as `security`, which is 0.3's name for it.",
    "tool-name": "A tool's name has a character or a length that many clients refuse.",
    "no-description": "A tool has no description, so a model cannot tell when to use it.",
    "insecure-endpoint": "An endpoint is plain http.",
    "invalid-schema": "A skill's schema is not valid JSON Schema.",
    "undefined-scheme": "A requirement names a security scheme that the card does not define.",
    "secret": "Some text looks like a credential.",
    "instructions": "Some text reads like a system prompt.",
    "content-type": "The card is not served as JSON.",
    "no-cors": "Browsers may not read the card.",
    "no-etag": "The card has no ETag, so every poll fetches all of it.",
    "no-304": "The server ignores its own ETag.",
    "long-max-age": "Caches may keep the card for over 15 minutes, and so hide a change or a degrade.",
    "version-in-query": "The card's URL is versioned by query string, which caches get wrong.",
    "old-file-name": "The card is served only as agent.json.",
    "schema-unreachable": "A schema behind `$ref` cannot be fetched.",
}
_SEVERITIES = ("error", "warning", "note")
_PLACEHOLDER = re.compile(r"[<>{}\s]|\$[A-Z]|REPLACE|TODO|(?i://(www\.)?your[-_]|changeme|placeholder\.)")
_EXAMPLE_HOST = re.compile(r"(^|\.)(example\.(com|org|net)|example|invalid)$")
_INTERNAL_HOST = re.compile(r"\.(svc|local|localdomain|internal|lan|consul|home\.arpa)$")
_NOT_FOR_CALLS = ("file", "data", "javascript", "about", "blob")
_METHOD = re.compile(r"(/v1)?/(message(:|%3A|/)(send|stream)|tasks/(send|sendSubscribe|get))/?$", re.IGNORECASE)
_BINDING_MEMBERS = ("protocolBinding", "transport")
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_MOST_FROM_THE_SCHEMA = 200


@cache
def _validator(dialect: Dialect) -> Any:
    import jsonschema_rs

    return jsonschema_rs.validator_for(SCHEMAS[dialect], offline=True)


def _dialect_findings(card: Card) -> Iterator[Finding]:
    if card.dialect == Dialect.HOME_MADE:
        yield Finding("home-made", "warning", "", "the card follows no known layout; A2A clients may not read it")
        return
    with suppress(ValueError):  # a lone surrogate cannot cross into Rust
        if _validator(card.dialect).is_valid(card.document):
            return
    from jsonschema import Draft202012Validator

    errors = Draft202012Validator(SCHEMAS[card.dialect]).iter_errors(card.document)
    for error in islice(errors, _MOST_FROM_THE_SCHEMA):
        path = "".join(child_path("", key) for key in error.absolute_path)
        rule, expected, found = str(error.validator), error.validator_value, error.instance
        if rule == "required" and isinstance(expected, list) and isinstance(found, dict):
            spelled = {fold(key): key for key in found}
            for name in (name for name in expected if name not in found):
                if key := spelled.get(fold(name)):
                    yield Finding("nonstandard-spelling", "warning", child_path(path, key), f"write this as {name}")
                else:
                    message = "MCP requires it" if card.dialect == Dialect.MCP else f"a {card.dialect} card requires it"
                    yield Finding("missing-member", "error", child_path(path, name), message)
        elif rule == "type":
            types = " or ".join(expected) if isinstance(expected, list) else expected
            yield Finding("wrong-type", "warning", path, f"expected a value of type {types}")
        else:
            title = error.schema.get("title") if isinstance(error.schema, dict) else None
            message = f"expected {title}" if title else shorten(in_json_spelling(error.message), 160)
            yield Finding("invalid-member", "error", path, message)


def _unreachable(endpoint: Endpoint, served_at: str) -> tuple[str, str, str] | None:
    url, host = shorten(endpoint.url), host_of(endpoint.url)
    if not _PLACEHOLDER.search(endpoint.url):
        if _INTERNAL_HOST.search(host or host_of(f"//{endpoint.url}")):
            inside = bool(_INTERNAL_HOST.search(host_of(served_at)))
            message = f"only callers inside the same cluster or network can resolve {url}"
            return None if inside else ("internal-endpoint", "warning", message)
        if endpoint.url.startswith(("/", "./", "../")):
            return "relative-endpoint", "error", f"'{url}' is relative; clients need the whole address"
        if host or endpoint.binding == "GRPC":
            return None
    return "placeholder-endpoint", "error", f"'{url}' is a placeholder, not an address"


def _endpoint_finding(endpoint: Endpoint, first: Endpoint, served_at: str) -> tuple[str, str, str] | None:
    url, host = shorten(endpoint.url), host_of(endpoint.url)
    address = as_ip(host)
    if split(endpoint.url).scheme in _NOT_FOR_CALLS:
        return "uncallable-endpoint", "error", f"no client sends calls to {url}"
    if address and address.is_unspecified:
        return "listen-address", "error", f"{url} is an address to listen on; no caller can reach it"
    if is_local(endpoint.url):
        if not served_at or not is_local(served_at):
            return "local-endpoint", "error" if served_at else "warning", f"only the agent's own machine can call {url}"
        if split(served_at).port not in (split(endpoint.url).port, split(first.url).port):  # or it is a standby
            message = f"{url} names another port than the card is served on; is it a container's?"
            return "local-endpoint", "warning", message
    elif unreachable := _unreachable(endpoint, served_at):
        return unreachable
    elif is_http(endpoint.url) and split(endpoint.url).scheme == "http":
        if not served_at.startswith("https:"):
            return "insecure-endpoint", "warning", f"{url} is unencrypted"
        message = f"{url} is unencrypted behind a card served over https; a proxy may be leaking its inner scheme"
        return "insecure-endpoint", "error", message
    elif _EXAMPLE_HOST.search(host):
        return "placeholder-endpoint", "note", f"{url} is on a domain reserved for examples"
    return None


def _schema_findings(card: Card) -> Iterator[Finding]:
    for skill in card.skills:
        for side, schema in (("input", skill.input_schema), ("output", skill.output_schema)):
            if isinstance(schema, dict) and (fault := _schema_fault(schema)):
                message = f"the {side} schema of {shorten(skill.id)}: {fault}"
                yield Finding("invalid-schema", "error", skill.path, message)


def _schema_fault(schema: dict[str, Json]) -> str:
    import jsonschema_rs

    # An unknown `$schema` would be fetched, so such a schema is read as 2020-12.
    known = is_meta_schema(str(schema.get("$schema", "")))
    try:
        jsonschema_rs.meta.validate(schema if known else {key: v for key, v in schema.items() if key != "$schema"})
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return shorten(str(error).partition("\n")[0], 160)
    return ""


def _auth_findings(card: Card) -> Iterator[Finding]:
    for path, requirements in [("", card.requirements), *((skill.path, skill.requirements) for skill in card.skills)]:
        for name in sorted({name for requirement in requirements for name in requirement} - card.schemes.keys()):
            message = f"the scheme '{shorten(name)}' is required but not defined"
            yield Finding("undefined-scheme", "error", path, message)


def _method_findings(card: Card) -> Iterator[Finding]:
    """A JSON-RPC service may be mounted at /message/send, but a colon there is always a REST method's."""
    for endpoint in card.endpoints:
        method = _METHOD.search(split(endpoint.url).path)
        if method and (method[3] in (":", "%3A", "%3a") or endpoint.binding == "HTTP+JSON"):
            message = f"it ends in {method[0]}, the path of one method; give the address before that"
            yield Finding("method-in-endpoint", "error", endpoint.path, message)


def _binding_findings(card: Card) -> Iterator[Finding]:
    holders = [each.path.rpartition("/")[0] for each in card.endpoints]
    paths = ["/preferredTransport", *(f"{holder}/{name}" for holder in holders if holder for name in _BINDING_MEMBERS)]
    for path in paths if card.dialect.official else ():
        written = value_at(card.document, path)
        if isinstance(written, str) and standard_binding(written) != written:
            message = f"write '{written}' as {standard_binding(written)}; clients match it exactly"
            yield Finding("nonstandard-binding", "error", path, message)


def _legacy_security_findings(card: Card) -> Iterator[Finding]:
    """A dual card needs it for its 0.3 clients."""
    for path in ["", *(skill.path for skill in card.skills)] if card.dialect == Dialect.V1 else ():
        if value_at(card.document, f"{path}/security"):
            doubled = value_at(card.document, f"{path}/securityRequirements")
            message = "1.0 calls this securityRequirements, and its clients may skip it under this name"
            yield Finding("legacy-security", "note" if doubled else "warning", f"{path}/security", message)


def _tool_findings(card: Card) -> Iterator[Finding]:
    for tool in card.skills:
        if not _TOOL_NAME.fullmatch(tool.id):
            message = f"'{shorten(tool.id)}' is not 1 to 128 letters, digits, dots, hyphens and underscores"
            yield Finding("tool-name", "warning", f"{tool.path}/name", message)
        if not tool.description.strip():
            yield Finding("no-description", "note", tool.path, f"the tool {shorten(tool.id)} has no description")


def _as_saved(finding: Finding, card: Card) -> Finding:
    if finding.path.startswith("/tools/"):
        return replace(finding, path=card.tools_at + finding.path.removeprefix("/tools"))
    return finding


def _without_secrets(findings: list[Finding], leaks: list[Finding]) -> Iterator[Finding]:
    """A finding that would quote a value with a secret in it says only what its rule says."""
    steps = [leak.path.split("/") for leak in leaks if leak.rule == "secret"]
    holding = {"/".join(path[:length]) for path in steps for length in range(2, len(path) + 1)}
    return (replace(each, message=LINT_RULES[each.rule]) if each.path in holding else each for each in findings)


def ordered(findings: list[Finding]) -> list[Finding]:
    """Worst first, one for each rule and place."""
    distinct: dict[object, Finding] = {}
    for each in findings:
        distinct.setdefault((each.rule, each.path, each.rule == "wrong-type" or each.message), each)
    return sorted(distinct.values(), key=lambda finding: _SEVERITIES.index(finding.severity))


def lint_card(card: Card, served_at: str = "") -> list[Finding]:
    findings = [*card.findings, *_dialect_findings(card), *_schema_findings(card), *_auth_findings(card)]
    findings += [*_method_findings(card), *_binding_findings(card), *_legacy_security_findings(card)]
    for endpoint in card.endpoints:
        if found := _endpoint_finding(endpoint, card.endpoints[0], served_at):
            findings.append(Finding(found[0], found[1], endpoint.path, found[2]))
    if not card.endpoints and card.dialect not in (Dialect.PEER_CARD, Dialect.MCP):
        findings.append(Finding("no-endpoint", "warning", "", "the card does not say where to send calls"))
    leaks = list(leak_findings(card.document))
    if card.dialect == Dialect.MCP:
        findings += _tool_findings(card)
        leaks = [each for each in leaks if each.rule != "instructions"]  # a server's text is meant for a model
    return ordered([_as_saved(each, card) for each in (*_without_secrets(findings, leaks), *leaks)])
