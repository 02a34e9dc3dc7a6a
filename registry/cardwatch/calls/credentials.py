"""Which credentials go with a call. Each goes only to the origin that it was given for."""

from collections.abc import Mapping
from dataclasses import replace

from cardwatch.calls.protocols import Protocol
from cardwatch.cards.model import Card, Scheme, Skill
from cardwatch.errors import CardwatchError, Do, Step
from cardwatch.net.access import Access, parse_header
from cardwatch.net.contacts import is_plain
from cardwatch.store.settings import Settings
from cardwatch.text import shorten


def access_for(protocol: Protocol, settings: Settings, given: Mapping[str, str]) -> Access:
    """Headers given now outrank remembered ones, which outrank those that fetch the card."""
    access = settings.access_at(protocol.origin)
    last_of_each = {name.lower(): (name, reference) for name, reference in (*access.headers, *given.items())}
    if "authorization" in last_of_each:  # a token or a signature would overwrite it
        access = replace(access, oauth=None, aws_sigv4="")
    return replace(access, headers=tuple(last_of_each.values()))


def token_steps(name: str, schemes: list[Scheme]) -> tuple[Step, ...]:
    """A token service that the card names is offered. It gets our secret only once the operator has chosen it."""
    urls = [flow.token_url for scheme in schemes for flow in scheme.flows if flow.name == "clientCredentials"]
    purpose = "with {}, the token service that the card names, if you trust it"
    return tuple(Do("edit", name, "oauth", purpose.format(shorten(url, 200))) for url in urls if is_plain(url))[:1]


def required_schemes(card: Card, skill: Skill) -> list[Scheme]:
    """Those of the first alternative; none if a caller may also come without credentials."""
    alternatives = skill.requirements or card.requirements
    if not alternatives or not all(alternatives):
        return []
    return [card.schemes.get(name, Scheme(name, "")) for name in alternatives[0]]


def placeholder(scheme: Scheme) -> tuple[str, str] | None:
    """The header that a scheme asks for, with a variable for its value."""
    if scheme.kind == "mutualTLS" or scheme.location in ("query", "cookie"):
        return None
    if scheme.kind != "apiKey":
        return "Authorization", "Basic env:CREDENTIALS" if scheme.kind == "basic" else "Bearer env:TOKEN"
    try:
        name, _ = parse_header(f"{scheme.parameter or 'X-API-Key'}=env:API_KEY")
    except CardwatchError:
        return None
    # The name is the peer's text: one with `=` in it would otherwise choose the variable or file.
    return None if "=" in scheme.parameter else (name, "env:API_KEY")
